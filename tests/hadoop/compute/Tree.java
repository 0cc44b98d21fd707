import java.io.IOException;
import java.util.List;
import java.util.Random;
import java.util.TreeMap;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FSDataOutputStream;
import org.apache.hadoop.fs.FileStatus;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.permission.AclEntry;
import org.apache.hadoop.fs.permission.FsPermission;
import org.apache.hadoop.hdfs.DistributedFileSystem;
import org.apache.hadoop.util.StringUtils;

/** Makes, changes and describes the trees of the migration example. */
public class Tree {
  private static final int MIB = 1 << 20;
  private static DistributedFileSystem fs;

  public static void main(String[] arguments) throws IOException {
    Path top = new Path(arguments[1]);
    fs = (DistributedFileSystem) top.getFileSystem(new Configuration());
    switch (arguments[0]) {
      case "fill" -> fill(top);
      case "fill-with-extras" -> fillWithExtras(top);
      case "change" -> change(top);
      case "describe" -> describe(fs.getFileStatus(top), ".");
      default -> throw new IllegalArgumentException(arguments[0]);
    }
    System.out.flush();
    // An orderly exit would close the file that is to stay open.
    Runtime.getRuntime().halt(0);
  }

  private static void write(Path file, int length, int seed, int replication, long blockSize) throws IOException {
    byte[] bytes = new byte[length];
    new Random(seed).nextBytes(bytes);
    try (FSDataOutputStream out = fs.create(file, true, 4096, (short) replication, blockSize)) {
      out.write(bytes);
    }
  }

  private static void write(Path file, int length, int seed) throws IOException {
    write(file, length, seed, 3, 128 * MIB);
  }

  private static void fill(Path top) throws IOException {
    write(new Path(top, "large"), 9 * MIB + 17, 1, 2, 2 * MIB);
    write(new Path(top, "empty"), 0, 0);
    write(new Path(top, "größe 1/日本"), 513, 2);
    for (int n = 0; n < 20; n++) {
      write(new Path(top, "table/day=" + n % 4 + "/part-" + n), 1000 + n, n);
    }
    fs.setOwner(top, "carol", "staff");
    fs.setPermission(top, new FsPermission((short) 0700));
    fs.modifyAclEntries(top, AclEntry.parseAclSpec("user:dave:--x", true));
    Path shared = new Path(top, "shared");
    fs.mkdirs(new Path(shared, "nothing"));
    fs.setPermission(shared, new FsPermission((short) 01770));
    fs.modifyAclEntries(shared, AclEntry.parseAclSpec("user:bob:r-x,default:group:audit:r--", true));
    Path report = new Path(shared, "report");
    write(report, 70_000, 3);
    fs.setOwner(report, "alice", "finance");
    fs.setXAttr(report, "user.origin", new byte[] {0, 1, -1});
    fs.setTimes(report, 1_000_000_000_123L, 1_100_000_000_000L);
  }

  private static void change(Path top) throws IOException {
    // Only its checksum tells that this one has changed.
    write(new Path(top, "table/day=0/part-0"), 1000, 99);
    write(new Path(top, "table/day=4/part-20"), 5, 20);
    fs.delete(new Path(top, "table/day=1"), true);
    fs.setPermission(new Path(top, "empty"), new FsPermission((short) 0600));
  }

  private static void fillWithExtras(Path top) throws IOException {
    for (String name : List.of("zone", "striped", "limited", "history", "cold")) {
      fs.mkdirs(new Path(top, name));
    }
    fs.createEncryptionZone(new Path(top, "zone"), "secret");
    try (FSDataOutputStream out = fs.create(new Path(top, "zone/inner/note"))) {
      out.writeBytes("in plain text");
    }
    fs.enableErasureCodingPolicy("XOR-2-1-1024k");
    fs.setErasureCodingPolicy(new Path(top, "striped"), "XOR-2-1-1024k");
    write(new Path(top, "striped/stays"), 100, 1);
    write(new Path(top, "striped/moves"), 100, 1);
    fs.rename(new Path(top, "striped/moves"), new Path(top, "moved"));
    fs.setQuota(new Path(top, "limited"), 100, 1L << 40);
    fs.allowSnapshot(new Path(top, "history"));
    fs.createSnapshot(new Path(top, "history"));
    fs.setStoragePolicy(new Path(top, "cold"), "COLD");
    fs.create(new Path(top, "open\nname")).hflush();
  }

  private static void describe(FileStatus status, String name) throws IOException {
    Path path = status.getPath();
    TreeMap<String, String> xattrs = new TreeMap<>();
    fs.getXAttrs(path).forEach((key, value) -> xattrs.put(key, StringUtils.byteToHexString(value)));
    System.out.printf("%s %s %s %s", name, status.getPermission(), fs.getAclStatus(path), xattrs);
    if (status.isDirectory()) {
      System.out.println();
      for (FileStatus entry : fs.listStatus(path)) {
        describe(entry, name + "/" + entry.getPath().getName());
      }
    } else {
      System.out.printf(" %d %d", status.getLen(), status.getModificationTime());
      System.out.printf(" %d %d %s%n", status.getReplication(), status.getBlockSize(), fs.getFileChecksum(path));
    }
  }
}

package trimaran.differential;

import static trimaran.support.Cluster.inodePath;
import static trimaran.support.Cluster.recover;

import java.io.IOException;
import java.util.EnumSet;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.stream.Stream;
import org.apache.hadoop.fs.FSDataOutputStream;
import org.apache.hadoop.fs.FileStatus;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.permission.FsPermission;
import org.apache.hadoop.hdfs.DFSOutputStream;
import org.apache.hadoop.hdfs.DistributedFileSystem;
import org.apache.hadoop.hdfs.client.HdfsDataOutputStream.SyncFlag;
import org.apache.hadoop.hdfs.client.HdfsDataOutputStream;
import org.apache.hadoop.hdfs.protocol.HdfsFileStatus;
import org.apache.hadoop.io.IOUtils;

/** One episode's directory on one cluster. Paths are relative to it: "" or "/a/b". */
final class Tree {
  /** A file that stays open from one call to a later one. */
  private record Held(FSDataOutputStream out, Path inode) {}

  /** Something done to an open file. */
  interface Writing {
    void run(FSDataOutputStream out) throws IOException;
  }

  final Side side;
  final DistributedFileSystem admin;
  private final String root;
  private final Map<Integer, Held> held = new HashMap<>();

  Tree(Side side, String root) throws IOException {
    this.side = side;
    this.admin = side.as(Side.SUPERUSER);
    this.root = root;
    admin.mkdirs(path(""), new FsPermission((short) 0777));
    admin.setOwner(path(""), "alice", "staff");
  }

  Path path(String relative) {
    return new Path(root + relative);
  }

  private static Path inodeOf(FSDataOutputStream out) {
    return inodePath(((DFSOutputStream) out.getWrappedStream()).getFileId());
  }

  /** After a failure, such as a full quota, recovers the file so that its state is settled. */
  void use(FSDataOutputStream out, Writing writing) throws IOException {
    try {
      writing.run(out);
    } catch (IOException e) {
      IOUtils.closeStream(out);
      recover(admin, inodeOf(out));
      throw e;
    }
  }

  boolean isHeld(int slot) {
    return held.containsKey(slot);
  }

  /** Writes and flushes, then keeps the file open in {@code slot}. */
  String hold(int slot, FSDataOutputStream opened, byte[] data) throws IOException {
    use(opened, out -> {
      out.write(data);
      // Otherwise the listed length would depend on which flush happened to reach the namenode.
      ((HdfsDataOutputStream) out).hsync(EnumSet.of(SyncFlag.UPDATE_LENGTH));
    });
    held.put(slot, new Held(opened, inodeOf(opened)));
    return "open at " + opened.getPos();
  }

  /** Carries on with the file in {@code slot}, unless it was deleted or recovered meanwhile. */
  Object resume(int slot, byte[] data, boolean close) throws IOException {
    Held file = held.remove(slot);
    if (!admin.exists(file.inode()) || admin.isFileClosed(file.inode())) {
      // How a write would fail now depends on whether datanodes have heard yet.
      IOUtils.closeStream(file.out());
      return false;
    }
    if (!close) {
      return hold(slot, file.out(), data);
    }
    return finish(file.out(), data);
  }

  String finish(FSDataOutputStream opened, byte[] data) throws IOException {
    use(opened, out -> {
      out.write(data);
      out.close();
    });
    return "closed at " + opened.getPos();
  }

  Outcome status(String relative) {
    return Outcome.of(() -> Show.status(admin.getFileStatus(path(relative))));
  }

  /** Everything that a client can learn about one path, by aspect. */
  Map<String, Outcome> describe(String relative) {
    Path path = path(relative);
    Map<String, Outcome> facts = new LinkedHashMap<>();
    Outcome status = status(relative);
    facts.put("status", status);
    if (status.threw()) {
      return facts;
    }
    facts.put("acl", Outcome.of(() -> Show.acl(admin.getAclStatus(path))));
    facts.put("xattrs", Outcome.of(() -> Show.xattrs(admin.getXAttrs(path))));
    facts.put("summary", Outcome.of(() -> Show.summary(admin.getContentSummary(path))));
    if (status.value().startsWith("directory")) {
      facts.put("quota usage", Outcome.of(() -> Show.usage(admin.getQuotaUsage(path))));
      facts.put("children", Outcome.of(() -> Stream.of(admin.listStatus(path))
          .map(child -> child.getPath().getName())
          .toList()));
    } else {
      facts.put("blocks", Outcome.of(
          () -> Show.blocks(admin.getClient().getLocatedBlocks(path.toString(), 0, 1L << 40))));
      facts.put("content", Outcome.of(() -> Show.content(admin, path)));
      facts.put("checksum", Outcome.of(() -> admin.getFileChecksum(path)));
      facts.put("composite CRC", Outcome.of(() -> side.compositeCrc(path)));
    }
    return facts;
  }

  /** Adds {@code relative}, if it exists, and all beneath it. */
  void walk(String relative, Map<String, FileStatus> found) throws IOException {
    if (admin.getClient().getFileInfo(root + relative) instanceof FileStatus top) {
      walk(relative, top, found);
    }
  }

  private void walk(String relative, FileStatus status, Map<String, FileStatus> found)
      throws IOException {
    found.put(relative, status);
    if (status.isDirectory() && ((HdfsFileStatus) status).getChildrenNum() > 0) {
      for (FileStatus child : admin.listStatus(path(relative))) {
        walk(relative + "/" + child.getPath().getName(), child, found);
      }
    }
  }

  void remove() throws IOException {
    held.values().forEach(file -> IOUtils.closeStream(file.out()));
    admin.delete(path(""), true);
  }
}

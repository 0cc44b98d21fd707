import java.io.FileNotFoundException;
import java.io.IOException;
import java.util.ArrayList;
import java.util.EnumMap;
import java.util.EnumSet;
import java.util.List;
import java.util.Map;
import java.util.stream.Collectors;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileStatus;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.QuotaUsage;
import org.apache.hadoop.fs.RemoteIterator;
import org.apache.hadoop.fs.StorageType;
import org.apache.hadoop.hdfs.DistributedFileSystem;
import org.apache.hadoop.hdfs.protocol.HdfsFileStatus;
import org.apache.hadoop.hdfs.protocol.OpenFileEntry;
import org.apache.hadoop.hdfs.protocol.OpenFilesIterator.OpenFilesType;

/**
 * Lists what in a tree of HDFS will not carry over to Trimaran. It only reads, and needs HDFS's superuser.
 *
 * <p>It runs on Hadoop's own client, so it reaches any cluster that DistCp does, secured or not.
 */
public class Preflight {
  private static final String USAGE = "usage: java -cp \"$(hadoop classpath)\" Preflight.java PATH";
  // Java itself exits with 1 if it cannot compile or run this.
  private static final int FOUND_EXIT_CODE = 3;
  private static final int UNCHECKED_EXIT_CODE = 2;
  private static final byte NO_STORAGE_POLICY = 0;
  private static final byte HOT_STORAGE_POLICY = 7;

  private enum Kind {
    ENCRYPTION("encryption zone", "The copy is stored in plain text. Copy it apart, with -skipcrccheck, or leave it."),
    ERASURE_CODING("erasure coding", "The copy is replicated, and takes more space."),
    QUOTA("quota", "DistCp copies no quota. Set each again after the last copy."),
    SNAPSHOTS("snapshots", "Only the present state is copied."),
    STORAGE_POLICY("storage policy", "It is not copied, and would not affect where Trimaran puts blocks."),
    SYMLINK("symbolic link", "Trimaran has none."),
    OPEN_FILE("open file", "Its last block may be left out. Close it before the last copy."),
    UNCHECKED("unchecked", "It was deleted or renamed during the check. Check again in safe mode.");

    final String label;
    final String advice;

    Kind(String label, String advice) {
      this.label = label;
      this.advice = advice;
    }
  }

  private final DistributedFileSystem fs;
  private final Map<Kind, Long> counts = new EnumMap<>(Kind.class);

  private Preflight(DistributedFileSystem fs) {
    this.fs = fs;
  }

  public static void main(String[] arguments) {
    if (arguments.length != 1 || arguments[0].startsWith("-")) {
      System.err.println(USAGE);
      System.exit(UNCHECKED_EXIT_CODE);
    }
    try {
      Path top = new Path(arguments[0]);
      if (!(top.getFileSystem(new Configuration()) instanceof DistributedFileSystem fs)) {
        throw new IOException("it is not on HDFS; give an hdfs:// URI, or set HADOOP_CONF_DIR");
      }
      System.exit(new Preflight(fs).check(top) ? 0 : FOUND_EXIT_CODE);
    } catch (IOException | RuntimeException error) {
      System.err.println("Cannot check " + arguments[0] + ": " + error.getMessage());
      System.exit(UNCHECKED_EXIT_CODE);
    }
  }

  /** Returns whether everything carries over. */
  private boolean check(Path top) throws IOException {
    FileStatus status = fs.getFileStatus(top);
    // First, since it refuses anyone but the superuser, whose walk alone is complete.
    reportOpenFiles(status.getPath().toUri().getPath());
    visit(status, null);
    counts.forEach((kind, count) -> System.err.printf("%s (%d): %s%n", kind.label, count, kind.advice));
    if (counts.isEmpty()) {
      System.err.println("Everything carries over.");
    }
    return counts.isEmpty();
  }

  private void reportOpenFiles(String top) throws IOException {
    RemoteIterator<OpenFileEntry> files = fs.listOpenFiles(EnumSet.of(OpenFilesType.ALL_OPEN_FILES), top);
    while (files.hasNext()) {
      OpenFileEntry file = files.next();
      // HDFS matches a prefix of the text, so it gives /ab for /a.
      if (top.equals("/") || (file.getFilePath() + "/").startsWith(top + "/")) {
        report(Kind.OPEN_FILE, file.getFilePath(), file.getClientName());
      }
    }
  }

  /** What is inherited is reported only where it begins. `parent` is null at the top. */
  private void visit(FileStatus status, FileStatus parent) throws IOException {
    Path path = status.getPath();
    String name = path.toUri().getPath();
    if (status.isSymlink()) {
      report(Kind.SYMLINK, name, status.getSymlink().toString());
      return;
    }
    if (status.isEncrypted() && (parent == null || !parent.isEncrypted())) {
      report(Kind.ENCRYPTION, name, "key " + fs.getEZForPath(path).getKeyName());
    }
    if (status.isErasureCoded() && (parent == null || !parent.isErasureCoded())) {
      report(Kind.ERASURE_CODING, name, ((HdfsFileStatus) status).getErasureCodingPolicy().getName());
    }
    if (storagePolicy(status) != storagePolicy(parent) && storagePolicy(status) != HOT_STORAGE_POLICY) {
      report(Kind.STORAGE_POLICY, name, fs.getStoragePolicy(path).getName());
    }
    if (status.isDirectory()) {
      visitDirectory(status, name);
    }
  }

  private void visitDirectory(FileStatus directory, String name) throws IOException {
    Path snapshots = new Path(directory.getPath(), ".snapshot");
    int kept = directory.isSnapshotEnabled() ? fs.listStatus(snapshots).length : 0;
    if (kept > 0) {
      report(Kind.SNAPSHOTS, name, kept + " kept");
    }
    List<String> quotas = quotas(fs.getQuotaUsage(directory.getPath()));
    if (!quotas.isEmpty()) {
      report(Kind.QUOTA, name, String.join(" ", quotas));
    }
    RemoteIterator<FileStatus> entries = fs.listStatusIterator(directory.getPath());
    while (entries.hasNext()) {
      FileStatus entry = entries.next();
      try {
        visit(entry, directory);
      } catch (FileNotFoundException gone) {
        report(Kind.UNCHECKED, entry.getPath().toUri().getPath(), "gone");
      }
    }
  }

  private static byte storagePolicy(FileStatus status) {
    byte id = status == null ? NO_STORAGE_POLICY : ((HdfsFileStatus) status).getStoragePolicy();
    return id == NO_STORAGE_POLICY ? HOT_STORAGE_POLICY : id;
  }

  private static List<String> quotas(QuotaUsage usage) {
    List<String> quotas = new ArrayList<>();
    // The root always has the largest.
    if (usage.getQuota() >= 0 && usage.getQuota() < Long.MAX_VALUE) {
      quotas.add("names=" + usage.getQuota());
    }
    if (usage.getSpaceQuota() >= 0) {
      quotas.add("bytes=" + usage.getSpaceQuota());
    }
    for (StorageType type : StorageType.getTypesSupportingQuota()) {
      if (usage.getTypeQuota(type) >= 0) {
        quotas.add(type + "=" + usage.getTypeQuota(type));
      }
    }
    return quotas;
  }

  private void report(Kind kind, String path, String detail) {
    counts.merge(kind, 1L, Long::sum);
    System.out.println(kind.label + "\t" + escaped(path) + "\t" + escaped(detail));
  }

  /** A name cannot then pass for another line or column. */
  private static String escaped(String text) {
    return text.codePoints()
        .mapToObj(c -> c == '\\' || Character.isISOControl(c) ? String.format("\\u%04x", c) : Character.toString(c))
        .collect(Collectors.joining());
  }
}

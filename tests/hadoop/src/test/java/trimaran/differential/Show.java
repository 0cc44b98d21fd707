package trimaran.differential;

import java.io.IOException;
import java.util.HexFormat;
import java.util.Map;
import java.util.TreeMap;
import java.util.stream.Stream;
import java.util.zip.CRC32;
import org.apache.hadoop.fs.ContentSummary;
import org.apache.hadoop.fs.FSDataInputStream;
import org.apache.hadoop.fs.FileStatus;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.QuotaUsage;
import org.apache.hadoop.fs.StorageType;
import org.apache.hadoop.fs.permission.AclStatus;
import org.apache.hadoop.hdfs.protocol.HdfsFileStatus;
import org.apache.hadoop.hdfs.protocol.LocatedBlocks;

/** Results as text, without what two clusters may choose freely: ids, clocks and datanodes. */
final class Show {
  /** Modification times are set below this. Any change then shows, as it moves them to "now". */
  static final long PAST = 1_000_000_000L;
  /** Access times are set above this, so that reads, which update them lazily, leave them be. */
  static final long FUTURE = 5_000_000_000_000L;

  private Show() {}

  static String status(FileStatus status) {
    HdfsFileStatus hdfs = (HdfsFileStatus) status;
    return "%s %o%s %s:%s length=%d replication=%d block=%d children=%d policy=%d mtime=%s atime=%s"
        .formatted(
            status.isDirectory() ? "directory" : "file",
            status.getPermission().toShort(),
            status.hasAcl() ? "+" : "",
            status.getOwner(),
            status.getGroup(),
            status.getLen(),
            status.getReplication(),
            status.getBlockSize(),
            hdfs.getChildrenNum(),
            hdfs.getStoragePolicy(),
            time(status.getModificationTime()),
            time(status.getAccessTime()));
  }

  private static String time(long millis) {
    return millis < PAST || millis >= FUTURE ? Long.toString(millis) : "now";
  }

  static String listing(FileStatus[] entries, Path listed) {
    String own = listed.toUri().getPath();
    return Stream.of(entries)
        .map(entry -> entry.getPath().toUri().getPath().substring(own.length()) + " " + status(entry))
        .toList()
        .toString();
  }

  /** Leaves out usage by storage type: HDFS's count drifts, even below zero. */
  static String usage(QuotaUsage usage) {
    return "names=%d/%d space=%d/%d diskQuota=%d"
        .formatted(
            usage.getFileAndDirectoryCount(),
            usage.getQuota(),
            usage.getSpaceConsumed(),
            usage.getSpaceQuota(),
            usage.getTypeQuota(StorageType.DISK));
  }

  static String summary(ContentSummary summary) {
    return "directories=%d files=%d length=%d %s"
        .formatted(
            summary.getDirectoryCount(), summary.getFileCount(), summary.getLength(), usage(summary));
  }

  static String acl(AclStatus acl) {
    return "%s %o".formatted(acl, acl.getPermission().toShort());
  }

  static String xattrs(Map<String, byte[]> attributes) {
    Map<String, String> sorted = new TreeMap<>();
    attributes.forEach((name, value) -> sorted.put(name, hex(value)));
    return sorted.toString();
  }

  static String hex(byte[] value) {
    return value == null ? "null" : "0x" + HexFormat.of().formatHex(value);
  }

  static String blocks(LocatedBlocks located) {
    return "length=%d open=%b blocks=%s"
        .formatted(
            located.getFileLength(),
            located.isUnderConstruction(),
            located.getLocatedBlocks().stream()
                .map(block -> block.getStartOffset() + "+" + block.getBlockSize())
                .toList());
  }

  static String content(FileSystem fs, Path file) throws IOException {
    try (FSDataInputStream in = fs.open(file)) {
      byte[] data = in.readAllBytes();
      CRC32 crc = new CRC32();
      crc.update(data);
      return "%d bytes, CRC %08x".formatted(data.length, crc.getValue());
    }
  }
}

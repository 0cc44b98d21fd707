package trimaran.features;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.FileNotFoundException;
import java.io.IOException;
import org.apache.hadoop.fs.ContentSummary;
import org.apache.hadoop.fs.FSDataOutputStream;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.QuotaUsage;
import org.apache.hadoop.fs.StorageType;
import org.apache.hadoop.hdfs.protocol.DSQuotaExceededException;
import org.apache.hadoop.hdfs.protocol.HdfsConstants;
import org.apache.hadoop.hdfs.protocol.NSQuotaExceededException;
import org.apache.hadoop.hdfs.protocol.QuotaByStorageTypeExceededException;
import org.junit.jupiter.api.Test;
import trimaran.support.ClusterCase;

/** Quotas on names, space and storage types. */
class QuotaTest extends ClusterCase {
  private static final long KEEP = HdfsConstants.QUOTA_DONT_SET;
  private static final long CLEAR = HdfsConstants.QUOTA_RESET;

  @Test
  void aNameQuotaCountsTheDirectoryItself() throws IOException {
    Path limited = mkdir("limited");
    fs.setQuota(limited, 3, KEEP);
    write("limited/a/file", 0);
    assertRefused(
        NSQuotaExceededException.class,
        () -> mkdir("limited/a/b"),
        "The NameSpace quota (directories and files)", "quota=3 file count=4");
    assertRefused(NSQuotaExceededException.class, () -> write("limited/other", 0));
    assertTrue(fs.rename(path("limited/a/file"), path("limited/file")));
    fs.delete(path("limited/a"), true);
    mkdir("limited/b");
    assertEquals(3, fs.getQuotaUsage(limited).getFileAndDirectoryCount());
  }

  @Test
  void aMoveMustFitWhole() throws IOException {
    Path limited = mkdir("limited");
    write("tree/file", 1000);
    fs.setQuota(limited, 2, KEEP);
    assertRefused(NSQuotaExceededException.class, () -> fs.rename(path("tree"), limited));
    fs.setQuota(limited, 3, 2999);
    assertRefused(DSQuotaExceededException.class, () -> fs.rename(path("tree"), limited));
    fs.setQuota(limited, KEEP, 3000);
    assertTrue(fs.rename(path("tree"), limited));
    assertEquals(3000, fs.getQuotaUsage(limited).getSpaceConsumed());
  }

  @Test
  void anOpenBlockIsChargedInFull() throws IOException {
    fs.setQuota(dir, KEEP, 3 * BLOCK + 299);
    try (FSDataOutputStream out = create(fs, path("first"))) {
      out.write(new byte[100]);
      out.hflush();
      assertEquals(3 * BLOCK, fs.getQuotaUsage(dir).getSpaceConsumed());
    }
    assertEquals(300, fs.getQuotaUsage(dir).getSpaceConsumed());
    assertRefused(DSQuotaExceededException.class, () -> write("second", 1), "DiskSpace quota");
  }

  @Test
  void appendAndReplicationAreCharged() throws IOException {
    Path file = write("file", 100);
    fs.setQuota(dir, KEEP, 399);
    assertRefused(DSQuotaExceededException.class, () -> fs.append(file));
    assertRefused(DSQuotaExceededException.class, () -> fs.setReplication(file, (short) 4));
    assertTrue(fs.isFileClosed(file));
    assertEquals(3, status(file).getReplication());
  }

  @Test
  void aStorageTypeQuotaBindsFilesWithAPolicy() throws IOException {
    fs.setStoragePolicy(dir, "HOT");
    fs.setQuotaByStorageType(dir, StorageType.DISK, 3 * BLOCK);
    write("first", 100);
    QuotaUsage usage = fs.getQuotaUsage(dir);
    assertEquals(3 * BLOCK, usage.getTypeQuota(StorageType.DISK));
    assertEquals(300, usage.getTypeConsumed(StorageType.DISK));
    assertRefused(QuotaByStorageTypeExceededException.class, () -> write("second", 1));
  }

  @Test
  void quotasAreSetBelowUsageAndClearedSeparately() throws IOException {
    mkdir("a/b");
    fs.setQuota(dir, 1, 5000);
    fs.setQuota(dir, KEEP, CLEAR);
    ContentSummary summary = fs.getContentSummary(dir);
    assertEquals(1, summary.getQuota());
    assertEquals(-1, summary.getSpaceQuota());
    fs.setQuota(dir, CLEAR, KEEP);
    mkdir("c");
    assertEquals(-1, fs.getQuotaUsage(dir).getQuota());
  }

  @Test
  void onlyTheSuperuserSetsQuotasAndOnlyOnDirectories() throws IOException {
    fs.setOwner(dir, "bob", null);
    assertDenied(() -> as("bob").setQuota(dir, 10, KEEP), "Superuser privilege is required");
    assertRefused(
        "org.apache.hadoop.fs.PathIsNotDirectoryException",
        () -> fs.setQuota(write("file", 0), 10, KEEP));
    assertRefused(FileNotFoundException.class, () -> fs.setQuota(path("missing"), 10, KEEP));
  }
}

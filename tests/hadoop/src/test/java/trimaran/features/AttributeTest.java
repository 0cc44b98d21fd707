package trimaran.features;

import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static trimaran.support.Cluster.await;
import static trimaran.support.Cluster.bytes;

import java.io.FileNotFoundException;
import java.io.IOException;
import java.util.EnumSet;
import java.util.List;
import org.apache.hadoop.HadoopIllegalArgumentException;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.XAttrSetFlag;
import org.apache.hadoop.hdfs.DistributedFileSystem;
import org.apache.hadoop.hdfs.protocol.BlockStoragePolicy;
import org.apache.hadoop.hdfs.protocol.HdfsConstants;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import trimaran.support.ClusterCase;

/** Extended attributes, access times and storage policies. */
class AttributeTest extends ClusterCase {
  private Path file;

  @BeforeEach
  void makeFile() throws IOException {
    file = write("file", 10);
  }

  @Test
  void xattrsAreSetReplacedListedAndRemoved() throws IOException {
    fs.setXAttr(file, "user.a", bytes(3));
    fs.setXAttr(file, "user.a", bytes(4));
    fs.setXAttr(file, "user.empty", null);
    assertArrayEquals(bytes(4), fs.getXAttr(file, "user.a"));
    assertArrayEquals(new byte[0], fs.getXAttr(file, "user.empty"));
    assertThat(fs.listXAttrs(file)).containsExactlyInAnyOrder("user.a", "user.empty");
    fs.removeXAttr(file, "user.a");
    fs.rename(file, path("moved"));
    assertThat(fs.getXAttrs(path("moved"))).containsOnlyKeys("user.empty");
  }

  @Test
  void xattrFlagsAndMissingNamesAreEnforced() throws IOException {
    fs.setXAttr(file, "user.a", bytes(3), EnumSet.of(XAttrSetFlag.CREATE));
    assertRefused(
        IOException.class,
        () -> fs.setXAttr(file, "user.a", bytes(3), EnumSet.of(XAttrSetFlag.CREATE)),
        "already exists");
    assertRefused(
        IOException.class,
        () -> fs.setXAttr(file, "user.b", bytes(3), EnumSet.of(XAttrSetFlag.REPLACE)),
        "does not exist");
    assertRefused(
        "org.apache.hadoop.hdfs.protocol.XAttrNotFoundException",
        () -> fs.getXAttr(file, "user.b"),
        "At least one of the attributes provided was not found");
    assertRefused(IOException.class, () -> fs.removeXAttr(file, "user.b"), "No matching attributes");
  }

  @Test
  void xattrNamespacesHaveTheirOwnAudiences() throws IOException {
    DistributedFileSystem bob = as("bob");
    fs.setXAttr(file, "user.a", bytes(3));
    fs.setXAttr(file, "trusted.b", bytes(3));
    assertEquals(List.of("user.a"), bob.listXAttrs(file));
    assertDenied(() -> bob.getXAttr(file, "trusted.b"));
    assertDenied(() -> bob.setXAttr(file, "user.a", bytes(1)));
    assertDenied(() -> fs.setXAttr(file, "system.c", bytes(1)));
    assertDenied(() -> fs.setXAttr(file, "security.c", bytes(1)));
    chmod(file, 0600);
    assertDenied(() -> bob.getXAttr(file, "user.a"));
  }

  @Test
  void readingAFileRenewsAnOldAccessTime() throws IOException {
    fs.setTimes(file, 1000, 2000);
    assertEquals(2000, status(file).getAccessTime());
    long before = System.currentTimeMillis();
    assertContent(bytes(10), file);
    await("a new access time", () -> status(file).getAccessTime() >= before);
    assertEquals(1000, status(file).getModificationTime());
  }

  @Test
  void readingLeavesARecentAccessTimeAlone() throws IOException {
    long recent = System.currentTimeMillis() - 60_000;
    fs.setTimes(file, -1, recent);
    assertContent(bytes(10), file);
    assertEquals(recent, status(file).getAccessTime());
  }

  @Test
  void theHotStoragePolicyIsTheDefaultAndCanBeSet() throws IOException {
    assertThat(fs.getAllStoragePolicies()).extracting(BlockStoragePolicy::getName).contains("HOT");
    assertEquals("HOT", fs.getStoragePolicy(file).getName());
    fs.setStoragePolicy(dir, "HOT");
    assertEquals(HdfsConstants.HOT_STORAGE_POLICY_ID, status(file).getStoragePolicy());
    fs.unsetStoragePolicy(dir);
    assertEquals("HOT", fs.getStoragePolicy(file).getName());
    assertRefused(
        HadoopIllegalArgumentException.class, () -> fs.setStoragePolicy(dir, "TEPID"), "TEPID");
    assertRefused(FileNotFoundException.class, () -> fs.setStoragePolicy(path("missing"), "HOT"));
  }
}

package trimaran.basics;

import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNotEquals;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static trimaran.support.Cluster.bytes;

import java.io.FileNotFoundException;
import java.io.IOException;
import java.util.List;
import java.util.stream.Stream;
import org.apache.hadoop.fs.ContentSummary;
import org.apache.hadoop.fs.FSDataOutputStream;
import org.apache.hadoop.fs.FileAlreadyExistsException;
import org.apache.hadoop.fs.FsServerDefaults;
import org.apache.hadoop.fs.FsStatus;
import org.apache.hadoop.fs.InvalidPathException;
import org.apache.hadoop.fs.ParentNotDirectoryException;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.PathIsNotEmptyDirectoryException;
import org.apache.hadoop.hdfs.protocol.DatanodeInfo;
import org.apache.hadoop.hdfs.protocol.HdfsConstants.DatanodeReportType;
import org.apache.hadoop.hdfs.protocol.HdfsFileStatus;
import org.apache.hadoop.security.UserGroupInformation;
import org.apache.hadoop.util.DataChecksum;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import trimaran.support.ClusterCase;

/** Making, inspecting and deleting directories and files. */
class NamespaceTest extends ClusterCase {
  @Test
  void mkdirsMakesAncestorsAndAcceptsAnExistingDirectory() throws IOException {
    Path leaf = mkdir("a/b/c");
    assertTrue(fs.mkdirs(leaf));
    assertEquals(List.of("b"), names(path("a")));
    HdfsFileStatus status = status(path("a/b"));
    assertTrue(status.isDirectory());
    assertEquals(1, status.getChildrenNum());
    assertEquals(0, status.getLen());
    assertEquals(0, status.getReplication());
    assertEquals("755", octalMode(leaf));
  }

  @Test
  void implicitAncestorsStayWritableByTheirOwner() throws IOException {
    assertTrue(fs.mkdirs(path("a/b"), mode(0444)));
    assertEquals("744", octalMode(path("a")));
    assertEquals("444", octalMode(path("a/b")));
  }

  @Test
  void mkdirsRefusesFilesAndMissingParents() throws IOException {
    Path file = write("file", 0);
    assertRefused(FileAlreadyExistsException.class, () -> fs.mkdirs(file));
    assertRefused(ParentNotDirectoryException.class, () -> fs.mkdirs(path("file/sub")));
    assertRefused(FileNotFoundException.class, () -> fs.mkdir(path("no/sub"), mode(0755)));
    assertEquals(List.of("file"), names(dir));
  }

  @ParameterizedTest
  @ValueSource(strings = {"/a/../b", "/a/./b", "/a:b", "/a//b"})
  void theServerRefusesMalformedPaths(String tail) throws IOException {
    assertRefused(InvalidPathException.class, () -> namenode().mkdirs(dir + tail, mode(0755), true));
    assertEquals(List.of(), names(dir));
  }

  @Test
  void statDescribesAFile() throws IOException {
    long before = System.currentTimeMillis();
    HdfsFileStatus status = status(write("a/file", 1234));
    assertTrue(status.isFile());
    assertEquals(1234, status.getLen());
    assertEquals(BLOCK, status.getBlockSize());
    assertEquals(3, status.getReplication());
    assertEquals(mode(0644), status.getPermission());
    assertEquals(UserGroupInformation.getCurrentUser().getShortUserName(), status.getOwner());
    assertEquals("supergroup", status.getGroup());
    assertThat(status.getModificationTime()).isBetween(before, System.currentTimeMillis());
    assertThat(status.getAccessTime()).isBetween(before, status.getModificationTime());
    assertFalse(status.isEncrypted() || status.isErasureCoded() || status.isSymlink());
  }

  @Test
  void aMissingPathIsAnEmptyAnswerNotAnError() throws IOException {
    String missing = path("missing").toString();
    assertNull(namenode().getFileInfo(missing));
    assertNull(namenode().getListing(missing, HdfsFileStatus.EMPTY_NAME, false));
    assertNull(namenode().getFileInfo(write("file", 0) + "/below"));
    assertRefused(FileNotFoundException.class, () -> fs.open(path("missing")), missing);
    assertRefused(FileNotFoundException.class, () -> fs.open(dir), "Path is not a file");
  }

  @Test
  void createRefusesWhatIsInTheWay() throws IOException {
    Path file = write("file", 10);
    assertRefused(FileAlreadyExistsException.class, () -> fs.create(file, false), "already exists");
    assertRefused(FileAlreadyExistsException.class, () -> fs.create(dir, true), "as a directory");
    assertRefused(ParentNotDirectoryException.class, () -> fs.create(path("file/sub")));
    assertRefused(FileNotFoundException.class, () -> fs.createFile(path("no/file")).build());
    assertContent(bytes(10), file);
  }

  @Test
  void overwritingMakesANewFile() throws IOException {
    Path file = write("file", 5000);
    long oldId = status(file).getFileId();
    try (FSDataOutputStream out = fs.create(file, true)) {
      out.write(bytes(7));
    }
    assertContent(bytes(7), file);
    assertNotEquals(oldId, status(file).getFileId());
  }

  @Test
  void deleteNeedsRecursionForAFullDirectory() throws IOException {
    write("tree/a/file", 10);
    assertRefused(
        PathIsNotEmptyDirectoryException.class, () -> fs.delete(path("tree"), false), "non empty");
    assertTrue(fs.delete(mkdir("empty"), false));
    assertTrue(fs.delete(path("tree"), true));
    assertFalse(fs.delete(path("tree"), true));
    assertFalse(fs.exists(path("tree/a/file")));
    assertEquals(List.of(), names(mkdir("tree")));
  }

  @Test
  void theRootCannotBeDeleted() throws IOException {
    assertFalse(fs.delete(new Path("/"), true));
    assertTrue(fs.exists(dir));
  }

  @Test
  void addingOrRemovingAChildTouchesItsParent() throws IOException {
    fs.setTimes(dir, 1000, -1);
    Path child = mkdir("child");
    assertThat(status(dir).getModificationTime()).isGreaterThan(1000);
    fs.setTimes(dir, 1000, -1);
    fs.delete(child, false);
    assertThat(status(dir).getModificationTime()).isGreaterThan(1000);
  }

  @Test
  void setOwnerLeavesAnAbsentFieldAlone() throws IOException {
    Path file = write("file", 0);
    fs.setOwner(file, "alice", "eng");
    fs.setOwner(file, "bob", null);
    assertEquals("bob:eng", status(file).getOwner() + ":" + status(file).getGroup());
    fs.setOwner(file, null, "staff");
    assertEquals("bob:staff", status(file).getOwner() + ":" + status(file).getGroup());
  }

  @Test
  void setTimesLeavesMinusOneAlone() throws IOException {
    Path file = write("file", 0);
    fs.setTimes(file, 1000, 2000);
    fs.setTimes(file, 3000, -1);
    assertEquals(2000, status(file).getAccessTime());
    fs.setTimes(file, -1, 4000);
    assertEquals(3000, status(file).getModificationTime());
    assertEquals(4000, status(file).getAccessTime());
  }

  @Test
  void setReplicationAppliesToFilesOnly() throws IOException {
    Path file = write("file", 100);
    assertTrue(fs.setReplication(file, (short) 2));
    assertEquals(2, status(file).getReplication());
    assertEquals(200, fs.getContentSummary(file).getSpaceConsumed());
    assertFalse(fs.setReplication(dir, (short) 2));
    assertRefused(IOException.class, () -> fs.setReplication(file, (short) 0), "minimum");
    assertRefused(IOException.class, () -> fs.setReplication(file, (short) 513), "maximum");
  }

  @Test
  void settersRefuseAMissingPath() {
    Path missing = path("missing");
    assertRefused(FileNotFoundException.class, () -> chmod(missing, 0700));
    assertRefused(FileNotFoundException.class, () -> fs.setOwner(missing, "bob", null));
    assertRefused(FileNotFoundException.class, () -> fs.setTimes(missing, 1, 1));
    assertRefused(FileNotFoundException.class, () -> fs.getContentSummary(missing));
  }

  @Test
  void contentSummariesFollowEveryChange() throws IOException {
    write("a/one", 100);
    write("a/b/two", BLOCK + 1);
    mkdir("c");
    assertSummary(dir, 4, 2, BLOCK + 101);
    assertSummary(path("a/one"), 0, 1, 100);
    fs.rename(path("a/b"), path("c"));
    assertSummary(path("a"), 1, 1, 100);
    assertSummary(path("c"), 2, 1, BLOCK + 1);
    fs.delete(path("c"), true);
    assertSummary(dir, 2, 1, 100);
  }

  private void assertSummary(Path path, long directories, long files, long length)
      throws IOException {
    ContentSummary summary = fs.getContentSummary(path);
    assertEquals(directories, summary.getDirectoryCount());
    assertEquals(files, summary.getFileCount());
    assertEquals(length, summary.getLength());
    assertEquals(3 * length, summary.getSpaceConsumed());
    assertEquals(-1, summary.getQuota());
    assertEquals(-1, summary.getSpaceQuota());
  }

  @Test
  void dfAddsUpTheDatanodes() throws IOException {
    FsStatus status = fs.getStatus();
    assertThat(status.getRemaining()).isPositive().isLessThanOrEqualTo(status.getCapacity());
    assertThat(status.getUsed()).isBetween(0L, status.getCapacity());
    DatanodeInfo[] live = fs.getDataNodeStats(DatanodeReportType.LIVE);
    assertThat(live.length).isGreaterThanOrEqualTo(3);
    assertEquals(status.getCapacity(), Stream.of(live).mapToLong(DatanodeInfo::getCapacity).sum());
  }

  @Test
  void serverDefaultsAreHadoops() throws IOException {
    FsServerDefaults defaults = namenode().getServerDefaults();
    assertEquals(128L * MIB, defaults.getBlockSize());
    assertEquals(3, defaults.getReplication());
    assertEquals(512, defaults.getBytesPerChecksum());
    assertEquals(65536, defaults.getWritePacketSize());
    assertEquals(DataChecksum.Type.CRC32C, defaults.getChecksumType());
    assertFalse(defaults.getEncryptDataTransfer());
  }
}

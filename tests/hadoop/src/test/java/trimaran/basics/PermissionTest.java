package trimaran.basics;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static trimaran.support.Cluster.bytes;

import java.io.FileNotFoundException;
import java.io.IOException;
import org.apache.hadoop.fs.Options.Rename;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.permission.FsAction;
import org.apache.hadoop.hdfs.DistributedFileSystem;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import trimaran.support.ClusterCase;

/** Owners, groups and modes, as several users. */
class PermissionTest extends ClusterCase {
  private DistributedFileSystem alice;
  private DistributedFileSystem bob;
  private DistributedFileSystem carol;
  private Path home;
  private Path file;

  @BeforeEach
  void giveAliceAHome() throws IOException {
    alice = as("alice");
    bob = as("bob");
    carol = as("carol");
    home = mkdir("home");
    fs.setOwner(home, "alice", "staff");
    file = write(alice, path("home/file"), bytes(10));
  }

  @Test
  void aNewEntryTakesItsMakerAndItsParentsGroup() throws IOException {
    chmod(home, 0777);
    carol.mkdirs(path("home/a/b"));
    assertEquals("carol", status(path("home/a")).getOwner());
    assertEquals("staff", status(path("home/a/b")).getGroup());
  }

  @Test
  void onlyTheFirstMatchingClassCounts() throws IOException {
    chmod(file, 0640);
    assertArrayEquals(bytes(10), read(bob, file));
    assertDenied(
        () -> carol.open(file),
        "Permission denied: user=carol, access=READ, inode=\"" + file + "\":alice:staff:-rw-r-----");
    chmod(file, 0004);
    assertDenied(() -> alice.open(file));
    assertDenied(() -> bob.open(file));
    assertArrayEquals(bytes(10), read(carol, file));
  }

  @Test
  void everyAncestorNeedsExecute() throws IOException {
    chmod(home, 0744);
    assertDenied(() -> bob.getFileStatus(file), "access=EXECUTE");
    assertDenied(() -> bob.getFileStatus(path("home/missing")));
    assertDenied(() -> bob.listStatus(home), "access=READ_EXECUTE");
    chmod(home, 0711);
    assertEquals(10, bob.getFileStatus(file).getLen());
    assertDenied(() -> bob.listStatus(home));
  }

  @Test
  void changingADirectoryNeedsWriteOnIt() throws IOException {
    Path bobs = write(bob, path("bobs"), bytes(0));
    assertDenied(() -> bob.mkdirs(path("home/a/b")), "access=WRITE");
    assertDenied(() -> bob.create(path("home/new")));
    assertDenied(() -> bob.delete(file, false));
    assertDenied(() -> bob.rename(file, path("out")));
    assertDenied(() -> bob.rename(bobs, path("home/in")));
    assertDenied(() -> bob.rename(bobs, path("home/in"), Rename.NONE));
    chmod(home, 0775);
    assertDenied(() -> bob.create(file, true));
    assertTrue(bob.delete(file, false));
  }

  @Test
  void aRecursiveCallChecksEveryDirectoryBeneath() throws IOException {
    chmod(home, 0777);
    write("home/sub/locked/file", 0);
    chmod(path("home/sub"), 0777);
    chmod(path("home/sub/locked"), 0700);
    assertDenied(() -> bob.delete(home, true));
    assertDenied(() -> bob.getContentSummary(home));
    assertTrue(fs.exists(file));
    chmod(path("home/sub/locked"), 0777);
    assertEquals(2, bob.getContentSummary(home).getFileCount());
    assertTrue(bob.delete(home, true));
  }

  @Test
  void onlyTheOwnerChangesModeAndGroup() throws IOException {
    chmod(file, 0666);
    assertDenied(() -> bob.setPermission(file, mode(0777)), "is not the owner");
    assertDenied(() -> bob.setOwner(file, null, "staff"));
    assertDenied(() -> alice.setOwner(file, null, "guests"), "does not belong to guests");
    assertDenied(() -> alice.setOwner(file, "bob", null), "not a super user");
    alice.setOwner(file, "alice", "eng");
    alice.setPermission(file, mode(0751));
    assertEquals("eng", status(file).getGroup());
    assertEquals("751", octalMode(file));
  }

  @Test
  void timesAndReplicationNeedWriteOnTheFile() throws IOException {
    assertDenied(() -> bob.setTimes(file, 1, 1));
    assertDenied(() -> bob.setReplication(file, (short) 2));
    chmod(file, 0664);
    bob.setTimes(file, 1, 1);
    assertTrue(bob.setReplication(file, (short) 2));
    assertEquals(1, status(file).getModificationTime());
  }

  @Test
  void accessAnswersWithoutActing() throws IOException {
    alice.access(file, FsAction.READ_WRITE);
    bob.access(file, FsAction.READ);
    assertDenied(() -> bob.access(file, FsAction.WRITE));
    assertRefused(FileNotFoundException.class, () -> bob.access(path("missing"), FsAction.READ));
  }

  @Test
  void theSupergroupPassesEveryCheck() throws IOException {
    chmod(home, 0);
    chmod(file, 0);
    DistributedFileSystem root2 = as("root2");
    assertArrayEquals(bytes(10), read(root2, file));
    root2.setOwner(file, "carol", "guests");
    assertTrue(root2.delete(home, true));
  }

  @Test
  void aUserWithNoGroupsIsOther() throws IOException {
    DistributedFileSystem stranger = as("no-such-account");
    assertArrayEquals(bytes(10), read(stranger, file));
    chmod(file, 0660);
    assertDenied(() -> stranger.open(file));
  }
}

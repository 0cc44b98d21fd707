package trimaran.features;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static trimaran.support.Cluster.bytes;

import java.io.IOException;
import java.util.List;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.permission.AclEntry;
import org.apache.hadoop.fs.permission.FsAction;
import org.apache.hadoop.hdfs.DistributedFileSystem;
import org.apache.hadoop.hdfs.protocol.AclException;
import org.apache.hadoop.security.UserGroupInformation;
import org.apache.hadoop.security.authorize.AuthorizationException;
import org.junit.jupiter.api.Test;
import trimaran.support.ClusterCase;

/** The sticky bit, proxy users, protected directories and ACLs. */
class AccessTest extends ClusterCase {
  private static List<AclEntry> acl(String spec) {
    return AclEntry.parseAclSpec(spec, true);
  }

  /** The entries beyond those that the mode holds. */
  private String entries(Path path) throws IOException {
    List<AclEntry> entries = fs.getAclStatus(path).getEntries();
    return entries.stream().map(AclEntry::toString).collect(Collectors.joining(","));
  }

  @Test
  void theStickyBitKeepsEntriesForTheirOwners() throws IOException {
    fs.setOwner(dir, "carol", null);
    chmod(dir, 01777);
    DistributedFileSystem alice = as("alice");
    DistributedFileSystem bob = as("bob");
    Path file = write(alice, path("file"), bytes(0));
    assertDenied(() -> bob.delete(file, false), "Permission denied by sticky bit");
    assertDenied(() -> bob.rename(file, path("taken")), "sticky bit");
    assertTrue(alice.rename(file, path("moved")));
    assertTrue(as("carol").delete(path("moved"), false));
  }

  private DistributedFileSystem proxy(String user, String through) throws IOException {
    return as(
        UserGroupInformation.createProxyUser(user, UserGroupInformation.createRemoteUser(through)));
  }

  @Test
  void aProxyActsAsTheUsersItWasGiven() throws IOException {
    assertEquals("bob", status(write(proxy("bob", "gateway"), path("file"), bytes(1))).getOwner());
    Class<?> refusal = AuthorizationException.class;
    assertRefused(refusal, () -> proxy("carol", "gateway").exists(dir), "not allowed to impersonate");
    assertRefused(refusal, () -> proxy("bob", "alice").exists(dir), "not allowed to impersonate");
  }

  @Test
  void aProtectedDirectoryGoesOnlyWhenEmpty() throws IOException {
    Path keep = new Path("/protected/keep");
    fs.mkdirs(new Path(keep, "child"));
    assertDenied(() -> fs.delete(keep, true), "non-empty protected directory");
    assertDenied(() -> fs.delete(keep.getParent(), true), "non-empty protected subdirectory");
    assertDenied(() -> fs.rename(keep, path("moved")), "protected");
    assertTrue(fs.delete(new Path(keep, "child"), true));
    assertTrue(fs.delete(keep.getParent(), true));
  }

  @Test
  void namedEntriesGrantAndTheMaskLimits() throws IOException {
    Path file = write("file", 10);
    fs.setAcl(file, acl("user::rw-,user:carol:rw-,group::---,group:eng:r--,other::---"));
    assertEquals("user:carol:rw-,group::---,group:eng:r--", entries(file));
    assertEquals("660", octalMode(file));
    assertTrue(status(file).hasAcl());
    as("carol").access(file, FsAction.READ_WRITE);
    assertArrayEquals(bytes(10), read(as("alice"), file));
    assertDenied(() -> as("bob").open(file));

    chmod(file, 0640);
    assertEquals("user:carol:rw-,group::---,group:eng:r--", entries(file));
    assertDenied(() -> as("carol").access(file, FsAction.WRITE));
  }

  @Test
  void aMatchingEntryDeniesEvenWhatOthersMayDo() throws IOException {
    Path file = write("file", 10);
    fs.modifyAclEntries(file, acl("user:carol:---,group:eng:---"));
    assertDenied(() -> as("carol").open(file));
    assertDenied(() -> as("alice").open(file));
    assertArrayEquals(bytes(10), read(as("bob"), file));
  }

  @Test
  void entriesCanBeRemovedSinglyOrAllAtOnce() throws IOException {
    Path sub = mkdir("sub");
    fs.modifyAclEntries(sub, acl("user:bob:rwx,user:alice:r--,default:user:bob:r--"));
    fs.removeAclEntries(sub, AclEntry.parseAclSpec("user:bob", false));
    fs.removeDefaultAcl(sub);
    assertEquals("user:alice:r--,group::r-x", entries(sub));
    fs.removeAcl(sub);
    assertEquals("", entries(sub));
    assertEquals("755", octalMode(sub));
    assertFalse(status(sub).hasAcl());
  }

  @Test
  void defaultsAreInheritedAndOverrideTheUmask() throws IOException {
    Path top = mkdir("top");
    fs.modifyAclEntries(top, acl("default:user:bob:rwx"));
    String defaults = "default:user::rwx,default:user:bob:rwx,default:group::r-x,"
        + "default:mask::rwx,default:other::r-x";
    assertEquals(defaults, entries(top));
    Path sub = mkdir("top/sub");
    assertEquals("user:bob:rwx,group::r-x," + defaults, entries(sub));
    assertEquals("775", octalMode(sub));
    Path file = write("top/sub/file", 0);
    assertEquals("user:bob:rwx,group::r-x", entries(file));
    assertEquals("664", octalMode(file));
    assertTrue(fs.rename(write("outside", 0), top));
    assertEquals("", entries(path("top/outside")));
  }

  @Test
  void unfitAclsAreRefused() throws IOException {
    Path file = write("file", 0);
    Class<?> unfit = AclException.class;
    assertRefused(unfit, () -> fs.setAcl(file, acl("user:bob:rwx")), "entries are required");
    assertRefused(
        unfit, () -> fs.modifyAclEntries(file, acl("default:user:bob:rwx")), "only directories");
    assertRefused(unfit, () -> fs.modifyAclEntries(file, acl("user:bob:rwx,user:bob:r--")));
    String many = IntStream.range(0, 29).mapToObj("user:u%d:r--"::formatted)
        .collect(Collectors.joining(","));
    assertRefused(unfit, () -> fs.modifyAclEntries(file, acl(many)), "exceeds maximum of 32");
    assertDenied(() -> as("bob").modifyAclEntries(file, acl("user:bob:rwx")));
    assertEquals("", entries(file));
  }
}

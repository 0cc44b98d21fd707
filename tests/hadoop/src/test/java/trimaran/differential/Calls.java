package trimaran.differential;

import static trimaran.support.Cluster.await;

import java.io.IOException;
import java.util.ArrayList;
import java.util.EnumSet;
import java.util.List;
import java.util.TreeSet;
import java.util.function.Function;
import org.apache.hadoop.fs.FSDataOutputStream;
import org.apache.hadoop.fs.FileStatus;
import org.apache.hadoop.fs.Options.Rename;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.StorageType;
import org.apache.hadoop.fs.XAttrSetFlag;
import org.apache.hadoop.fs.permission.AclEntry;
import org.apache.hadoop.fs.permission.FsAction;
import org.apache.hadoop.fs.permission.FsPermission;
import org.apache.hadoop.hdfs.DistributedFileSystem;
import org.apache.hadoop.hdfs.protocol.HdfsConstants;
import trimaran.support.Cluster;

/** The calls that are compared, and how often each is drawn. */
final class Calls {
  private static final int BLOCK = 4096;
  /** Files that one episode can hold open at once. */
  private static final int SLOTS = 2;

  /** A kind of call. Its weight is relative to the others'. */
  record Kind(String name, int weight, boolean mutates, Function<Calls, Call> draw) {}

  static final List<Kind> KINDS = List.of(
      new Kind("mkdirs", 90, true, Calls::mkdirs),
      new Kind("create", 110, true, Calls::create),
      new Kind("append", 15, true, Calls::append),
      new Kind("hold-open", 15, true, Calls::holdOpen),
      new Kind("recoverLease", 8, true, Calls::recoverLease),
      new Kind("truncate", 10, true, Calls::truncate),
      new Kind("concat", 10, true, Calls::concat),
      new Kind("rename", 50, true, Calls::rename),
      new Kind("rename2", 50, true, Calls::rename2),
      new Kind("delete", 35, true, Calls::delete),
      new Kind("setPermission", 45, true, Calls::setPermission),
      new Kind("setOwner", 35, true, Calls::setOwner),
      new Kind("setTimes", 45, true, Calls::setTimes),
      new Kind("setReplication", 15, true, Calls::setReplication),
      new Kind("setQuota", 12, true, Calls::setQuota),
      new Kind("setTypeQuota", 4, true, Calls::setTypeQuota),
      new Kind("setStoragePolicy", 6, true, Calls::setStoragePolicy),
      new Kind("unsetStoragePolicy", 6, true, Calls::unsetStoragePolicy),
      new Kind("setAcl", 20, true, Calls::setAcl),
      new Kind("modifyAclEntries", 30, true, Calls::modifyAclEntries),
      new Kind("removeAclEntries", 15, true, Calls::removeAclEntries),
      new Kind("removeDefaultAcl", 10, true, Calls::removeDefaultAcl),
      new Kind("removeAcl", 10, true, Calls::removeAcl),
      new Kind("setXAttr", 45, true, Calls::setXattr),
      new Kind("removeXAttr", 15, true, Calls::removeXattr),
      query("getFileStatus", 30, Picker::existing, (fs, p) -> Show.status(fs.getFileStatus(p))),
      query("listStatus", 30, Picker::existing, (fs, p) -> Show.listing(fs.listStatus(p), p)),
      query("getContentSummary", 25, Picker::existing,
          (fs, p) -> Show.summary(fs.getContentSummary(p))),
      query("getQuotaUsage", 15, Picker::existing, (fs, p) -> Show.usage(fs.getQuotaUsage(p))),
      query("getAclStatus", 20, Picker::existing, (fs, p) -> Show.acl(fs.getAclStatus(p))),
      query("getXAttrs", 15, Picker::existing, (fs, p) -> Show.xattrs(fs.getXAttrs(p))),
      query("listXAttrs", 10, Picker::existing, (fs, p) -> new TreeSet<>(fs.listXAttrs(p))),
      query("getStoragePolicy", 5, Picker::existing, (fs, p) -> fs.getStoragePolicy(p).getName()),
      query("isFileClosed", 8, Picker::file, (fs, p) -> fs.isFileClosed(p) ? "closed" : "open"),
      query("read", 20, Picker::file, Show::content),
      query("getFileChecksum", 5, Picker::file, DistributedFileSystem::getFileChecksum),
      new Kind("getXAttr", 10, false, Calls::getXattr),
      new Kind("access", 30, false, Calls::access));

  private interface Query {
    Object run(DistributedFileSystem fs, Path path) throws IOException;
  }

  private interface Command {
    void run(DistributedFileSystem fs, Path path) throws IOException;
  }

  private final Picker pick;
  private final Tree reference;
  private final List<Attribute> attributes = new ArrayList<>();

  Calls(Picker pick, Tree reference) {
    this.pick = pick;
    this.reference = reference;
  }

  private static Kind query(String name, int weight, Function<Picker, String> path, Query query) {
    return new Kind(name, weight, false, calls -> calls.ask(path.apply(calls.pick), "", query));
  }

  private Call call(String path, String arguments, Call.Action action) {
    return new Call(pick.user(path), List.of(path), arguments, action);
  }

  private Call ask(String path, String arguments, Query query) {
    return call(path, arguments, (fs, tree) -> query.run(fs, tree.path(path)));
  }

  private Call tell(String path, Object arguments, Command command) {
    return ask(path, arguments.toString(), (fs, target) -> {
      command.run(fs, target);
      return "done";
    });
  }

  private Call mkdirs() {
    String path = pick.percent(80) ? pick.fresh() : pick.fresh() + "/a/b";
    FsPermission mode = pick.mode();
    boolean parents = pick.percent(75);
    return ask(path, mode + " parents=" + parents,
        (fs, target) -> parents ? fs.mkdirs(target, mode) : fs.mkdir(target, mode));
  }

  /** Random arguments for creating a file. */
  private record Creation(
      FsPermission mode, boolean overwrite, boolean parents, short replication, long blockSize) {
    FSDataOutputStream open(DistributedFileSystem fs, Path file) throws IOException {
      return parents
          ? fs.create(file, mode, overwrite, 4096, replication, blockSize, null)
          : fs.createNonRecursive(file, mode, overwrite, 4096, replication, blockSize, null);
    }
  }

  private Creation creation() {
    return new Creation(pick.mode(), pick.percent(50), pick.percent(75), replication(),
        pick.percent(85) ? BLOCK : BLOCK / 2);
  }

  private short replication() {
    return (short) (pick.percent(60) ? 1 : 2 + pick.below(2));
  }

  private Call create() {
    String path = pick.percent(85) ? pick.fresh() : pick.file();
    Creation creation = creation();
    byte[] data = pick.percent(50) ? new byte[0] : pick.data(BLOCK * 3 / 2);
    return call(path, creation + " bytes=" + data.length,
        (fs, tree) -> tree.finish(creation.open(fs, tree.path(path)), data));
  }

  private Call append() {
    String path = pick.file();
    boolean newBlock = pick.percent(25);
    byte[] data = pick.data(BLOCK);
    return call(path, "newBlock=" + newBlock + " bytes=" + data.length,
        (fs, tree) -> tree.finish(fs.append(tree.path(path), newBlock), data));
  }

  /** Opens a file and leaves it open for other calls to meet, or writes on, or closes it. */
  private Call holdOpen() {
    int slot = pick.below(SLOTS);
    byte[] data = pick.data(BLOCK);
    String arguments = "slot=" + slot + " bytes=" + data.length;
    if (reference.isHeld(slot)) {
      boolean close = pick.percent(60);
      return new Call(Side.SUPERUSER, List.of(), arguments + (close ? " close" : " write on"),
          (fs, tree) -> tree.resume(slot, data, close));
    }
    if (pick.percent(40)) {
      String path = pick.file();
      return call(path, arguments + " append",
          (fs, tree) -> tree.hold(slot, fs.append(tree.path(path)), data));
    }
    String path = pick.fresh();
    Creation creation = creation();
    return call(path, arguments + " " + creation,
        (fs, tree) -> tree.hold(slot, creation.open(fs, tree.path(path)), data));
  }

  /** Whether recovery ends within the call or after it is the server's choice. */
  private Call recoverLease() {
    return tell(pick.file(), "", Cluster::recover);
  }

  private Call truncate() {
    String path = pick.path(status -> status.getLen() > 0);
    int size = (int) pick.length(path);
    long length = switch (pick.below(6)) {
      case 0 -> size;
      case 1 -> size + 1;
      case 2, 3 -> size / BLOCK * BLOCK;
      default -> pick.below(size + 1);
    };
    return ask(path, "length=" + length, (fs, target) -> {
      if (fs.truncate(target, length)) {
        return "done at once";
      }
      await("the truncation of " + target, () -> fs.isFileClosed(target));
      return "done by recovery";
    });
  }

  private Call concat() {
    String target = pick.fileWithSiblings();
    List<String> beside = pick.filesBeside(target);
    List<String> paths = new ArrayList<>(List.of(target));
    for (int count = pick.percent(75) ? 1 : 2; count > 0; count--) {
      paths.add(beside.isEmpty() || pick.percent(10) ? pick.file() : pick.oneOf(beside));
    }
    return new Call(pick.user(target), paths, "", (fs, tree) -> {
      fs.concat(tree.path(target), paths.stream().skip(1).map(tree::path).toArray(Path[]::new));
      return "done";
    });
  }

  private Call rename() {
    String source = pick.removable();
    String target = pick.percent(65) ? pick.fresh() : pick.existing();
    return new Call(pick.user(source), List.of(source, target), "",
        (fs, tree) -> fs.rename(tree.path(source), tree.path(target)));
  }

  private Call rename2() {
    String source = pick.removable();
    String target = pick.percent(65) ? pick.fresh() : pick.existing();
    Rename option = pick.oneOf(List.of(Rename.NONE, Rename.OVERWRITE, Rename.TO_TRASH));
    return new Call(pick.user(source), List.of(source, target), option.name(), (fs, tree) -> {
      fs.rename(tree.path(source), tree.path(target), option);
      return "done";
    });
  }

  private Call delete() {
    boolean recursive = pick.percent(50);
    return ask(pick.removable(), "recursive=" + recursive, (fs, p) -> fs.delete(p, recursive));
  }

  private Call setPermission() {
    FsPermission mode = pick.mode();
    return tell(pick.existing(), mode, (fs, p) -> fs.setPermission(p, mode));
  }

  private Call setOwner() {
    String owner = pick.percent(50) ? pick.someone() : null;
    String group = owner == null || pick.percent(50) ? pick.group() : null;
    return tell(pick.existing(), owner + ":" + group, (fs, p) -> fs.setOwner(p, owner, group));
  }

  private Call setTimes() {
    long modified = pick.percent(20) ? -1 : pick.below((int) Show.PAST);
    long accessed = pick.percent(50) ? -1 : Show.FUTURE + pick.below(1000);
    return tell(pick.existing(), "mtime=" + modified + " atime=" + accessed,
        (fs, p) -> fs.setTimes(p, modified, accessed));
  }

  private Call setReplication() {
    short replication = pick.percent(5) ? 0 : replication();
    return ask(pick.file(), "replication=" + replication,
        (fs, p) -> fs.setReplication(p, replication));
  }

  /** Mostly the superuser's, as nobody else may make this call. */
  private Call privileged(Call call) {
    return pick.percent(70)
        ? new Call(Side.SUPERUSER, call.paths(), call.arguments(), call.action())
        : call;
  }

  private Call setQuota() {
    long names = pick.quota(80);
    long space = pick.quota(50 * BLOCK);
    return privileged(tell(pick.directory(), "names=" + names + " space=" + space,
        (fs, p) -> fs.setQuota(p, names, space)));
  }

  /** Never within reach, because HDFS would enforce it against a count that drifts. */
  private Call setTypeQuota() {
    long space = pick.percent(25) ? HdfsConstants.QUOTA_RESET : (1L << 40) + pick.below(100);
    return privileged(tell(pick.directory(), "DISK=" + space,
        (fs, p) -> fs.setQuotaByStorageType(p, StorageType.DISK, space)));
  }

  private Call setStoragePolicy() {
    String policy = pick.percent(90) ? "HOT" : "NO_SUCH_POLICY";
    return tell(pick.existing(), policy, (fs, p) -> fs.setStoragePolicy(p, policy));
  }

  private Call unsetStoragePolicy() {
    return tell(pick.existing(), "", DistributedFileSystem::unsetStoragePolicy);
  }

  private Call setAcl() {
    String path = pick.existing();
    List<AclEntry> entries = pick.aclEntries(path, true);
    if (pick.percent(85)) {
      String base = "user::rwx,group::" + pick.action().SYMBOL + ",other::" + pick.action().SYMBOL;
      entries.addAll(AclEntry.parseAclSpec(base, true));
    }
    return tell(path, entries, (fs, p) -> fs.setAcl(p, entries));
  }

  private Call modifyAclEntries() {
    String path = pick.existing();
    List<AclEntry> entries = pick.aclEntries(path, true);
    return tell(path, entries, (fs, p) -> fs.modifyAclEntries(p, entries));
  }

  private String withAcl() {
    return pick.percent(75) ? pick.path(FileStatus::hasAcl) : pick.existing();
  }

  private Call removeAclEntries() {
    String path = withAcl();
    List<AclEntry> entries = pick.aclEntries(path, false);
    return tell(path, entries, (fs, p) -> fs.removeAclEntries(p, entries));
  }

  private Call removeDefaultAcl() {
    return tell(withAcl(), "", DistributedFileSystem::removeDefaultAcl);
  }

  private Call removeAcl() {
    return tell(withAcl(), "", DistributedFileSystem::removeAcl);
  }

  /** An extended attribute of a path. */
  private record Attribute(String path, String name) {}

  /** With the given chance, one that an earlier call tried to set. */
  private Attribute attribute(int percentRepeated) {
    return !attributes.isEmpty() && pick.percent(percentRepeated)
        ? pick.oneOf(attributes)
        : new Attribute(pick.existing(), pick.xattrName());
  }

  private Call setXattr() {
    Attribute attribute = attribute(25);
    attributes.add(attribute);
    String name = attribute.name();
    byte[] value = pick.percent(10) ? null : pick.data(8);
    EnumSet<XAttrSetFlag> flags = pick.percent(70)
        ? EnumSet.allOf(XAttrSetFlag.class)
        : EnumSet.of(pick.oneOf(List.of(XAttrSetFlag.values())));
    return tell(attribute.path(), name + "=" + Show.hex(value) + " " + flags,
        (fs, p) -> fs.setXAttr(p, name, value, flags));
  }

  private Call removeXattr() {
    Attribute attribute = attribute(85);
    return tell(attribute.path(), attribute.name(), (fs, p) -> fs.removeXAttr(p, attribute.name()));
  }

  private Call getXattr() {
    Attribute attribute = attribute(85);
    String name = attribute.name();
    return ask(attribute.path(), name, (fs, p) -> Show.hex(fs.getXAttr(p, name)));
  }

  private Call access() {
    FsAction action = pick.action();
    return tell(pick.existing(), action, (fs, p) -> fs.access(p, action));
  }
}

package trimaran.differential;

import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.NavigableMap;
import java.util.SplittableRandom;
import java.util.TreeMap;
import java.util.function.Predicate;
import org.apache.hadoop.fs.FileStatus;
import org.apache.hadoop.fs.permission.AclEntry;
import org.apache.hadoop.fs.permission.FsAction;
import org.apache.hadoop.fs.permission.FsPermission;
import org.apache.hadoop.hdfs.protocol.HdfsConstants;

/** Random arguments that mostly make sense for the tree as it stands, and sometimes do not. */
final class Picker {
  private static final List<String> NAMES =
      List.of("a", "b", "c", "d", "e", "f", "g", "A", "ab", "a b", "a.b", "é", "日本", "%2F");
  private static final List<String> GROUPS = List.of("staff", "eng", "guests");
  private static final List<Integer> COMMON_MODES =
      List.of(0777, 0777, 0775, 0755, 0755, 0770, 0750, 0700, 01777, 0666, 0644);

  private final SplittableRandom random;
  /** The reference cluster's tree. Sorted, so that a seed always picks the same paths. */
  private final NavigableMap<String, FileStatus> known = new TreeMap<>();

  Picker(SplittableRandom random) {
    this.random = random;
  }

  static String parent(String path) {
    return path.substring(0, Math.max(0, path.lastIndexOf('/')));
  }

  /** Reads again what a successful call on {@code path} may have changed. */
  void refresh(Tree tree, String path) throws IOException {
    String top = path;
    while (!top.isEmpty() && !known.containsKey(parent(top))) {
      top = parent(top);
    }
    known.remove(top);
    known.subMap(top + "/", top + (char) ('/' + 1)).clear();
    tree.walk(top, known);
  }

  int below(int bound) {
    return random.nextInt(bound);
  }

  boolean percent(int chance) {
    return below(100) < chance;
  }

  <T> T oneOf(List<T> choices) {
    return choices.get(below(choices.size()));
  }

  private List<String> matching(Predicate<FileStatus> wanted) {
    return known.keySet().stream().filter(path -> wanted.test(known.get(path))).toList();
  }

  String path(Predicate<FileStatus> wanted) {
    List<String> choices = matching(wanted);
    return choices.isEmpty() || percent(6) ? wild() : oneOf(choices);
  }

  /** Of either kind, or missing, or beneath a file or a missing directory. */
  private String wild() {
    String path = oneOf(matching(status -> true));
    for (int depth = below(3); depth > 0; depth--) {
      path += "/" + oneOf(NAMES);
    }
    return path;
  }

  String existing() {
    return path(status -> true);
  }

  String file() {
    return path(FileStatus::isFile);
  }

  String directory() {
    return path(FileStatus::isDirectory);
  }

  /** Probably not taken yet. */
  String fresh() {
    // Files tend to gather, which gives concat something to join.
    return (percent(30) ? parent(file()) : directory()) + "/" + oneOf(NAMES);
  }

  /** The episode's own directory has to outlive it. */
  String removable() {
    String path = percent(60) ? file() : existing();
    return path.isEmpty() ? fresh() : path;
  }

  List<String> filesBeside(String file) {
    return matching(status -> status.isFile() && status.getLen() > 0).stream()
        .filter(other -> !other.equals(file) && parent(other).equals(parent(file)))
        .toList();
  }

  /** Prefers a file that has others to be concatenated with. */
  String fileWithSiblings() {
    String file = file();
    for (int tries = 0; tries < 20 && filesBeside(file).isEmpty(); tries++) {
      file = file();
    }
    return file;
  }

  long length(String file) {
    return known.containsKey(file) ? known.get(file).getLen() : 0;
  }

  /** Often the owner of the path, or of its nearest ancestor, so that enough calls succeed. */
  String user(String path) {
    if (percent(35)) {
      return Side.SUPERUSER;
    }
    String nearest = path;
    while (!known.containsKey(nearest)) {
      nearest = parent(nearest);
    }
    String owner = known.get(nearest).getOwner();
    return percent(55) && Side.USERS.contains(owner) ? owner : someone();
  }

  String someone() {
    return oneOf(Side.USERS);
  }

  String group() {
    return oneOf(GROUPS);
  }

  FsPermission mode() {
    return new FsPermission((short) (percent(85) ? oneOf(COMMON_MODES) : below(02000)));
  }

  byte[] data(int bound) {
    byte[] data = new byte[percent(25) ? 512 * below(bound / 512 + 1) : below(bound)];
    random.nextBytes(data);
    return data;
  }

  String xattrName() {
    String space = percent(85) ? "user" : oneOf(List.of("trusted", "trusted", "system", "security"));
    return space + "." + oneOf(List.of("a", "a", "a", "b", "é"));
  }

  /** Default entries go mostly to directories, which alone accept them. */
  List<AclEntry> aclEntries(String path, boolean withPermissions) {
    boolean directory = known.containsKey(path) && known.get(path).isDirectory();
    List<AclEntry> entries = new ArrayList<>();
    for (int count = 1 + below(3); count > 0; count--) {
      String scope = percent(directory ? 40 : 3) ? "default:" : "";
      String subject = percent(75)
          ? oneOf(List.of("user:" + someone(), "group:" + group()))
          : oneOf(List.of("user:", "group:", "mask:", "other:"));
      String permission = withPermissions ? ":" + action().SYMBOL : "";
      entries.add(AclEntry.parseAclEntry(scope + subject + permission, withPermissions));
    }
    return entries;
  }

  FsAction action() {
    return percent(40) ? FsAction.ALL : oneOf(List.of(FsAction.values()));
  }

  /** Unchanged, cleared, or a limit that an episode can reach. */
  long quota(int bound) {
    return switch (below(5)) {
      case 0 -> HdfsConstants.QUOTA_DONT_SET;
      case 1 -> HdfsConstants.QUOTA_RESET;
      default -> 1 + below(bound);
    };
  }
}

package trimaran.differential;

import java.io.IOException;
import java.util.List;
import java.util.Optional;
import org.apache.hadoop.fs.FileStatus;
import org.apache.hadoop.fs.Path;

/**
 * The two cases in which HDFS destroys or leaves things that Trimaran does not. Each is recognised
 * narrowly, counted, and then made good, so that the episode can go on comparing.
 */
record Deliberate(Tree reference, Tree subject) {
  private static final List<String> CREATING = List.of("mkdirs", "create", "hold-open");

  /** Names the difference, if this call showed one. */
  Optional<String> realign(Calls.Kind kind, Call call, Outcome expected, Outcome actual)
      throws IOException {
    if (CREATING.contains(kind.name()) && isOverLimit(expected) && expected.agreesWith(actual)) {
      return undoRefusedCreation(call.paths().get(0));
    }
    if (kind.name().equals("rename2") && expected.succeeded() && isStuckAt(call, actual)) {
      call.action().run(subject.admin, subject);
      return Optional.of("HDFS renamed over another user's entry in a sticky directory");
    }
    return Optional.empty();
  }

  private static boolean isOverLimit(Outcome outcome) {
    return outcome.value().contains("NSQuotaExceeded") || outcome.value().contains("FSLimitException");
  }

  private boolean isStuckAt(Call call, Outcome actual) throws IOException {
    Path target = subject.path(call.paths().get(1));
    if (!actual.message().contains("sticky bit") || !subject.admin.exists(target)) {
      return false;
    }
    FileStatus parent = subject.admin.getFileStatus(target.getParent());
    return parent.getPermission().getStickyBit()
        && !call.user().equals(parent.getOwner())
        && !call.user().equals(subject.admin.getFileStatus(target).getOwner());
  }

  private Optional<String> undoRefusedCreation(String path) throws IOException {
    if (!has(reference, path) && has(subject, path)
        && subject.admin.getFileStatus(subject.path(path)).isFile()) {
      subject.admin.delete(subject.path(path), false);
      return Optional.of("a refused create deleted the old file on HDFS");
    }
    String leftover = null;
    for (String above = Picker.parent(path); !has(subject, above); above = Picker.parent(above)) {
      leftover = has(reference, above) ? above : leftover;
    }
    if (leftover == null) {
      return Optional.empty();
    }
    // Making it too moves the parent's time as HDFS has moved it.
    subject.admin.mkdirs(subject.path(leftover));
    for (Tree tree : List.of(reference, subject)) {
      tree.admin.delete(tree.path(leftover), true);
    }
    return Optional.of("a refused call left parent directories on HDFS");
  }

  private static boolean has(Tree tree, String path) throws IOException {
    return tree.admin.exists(tree.path(path));
  }
}

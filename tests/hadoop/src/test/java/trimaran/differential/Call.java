package trimaran.differential;

import java.io.IOException;
import java.util.List;
import org.apache.hadoop.hdfs.DistributedFileSystem;

/** One call with all its random choices made, so that both clusters get the same. */
record Call(String user, List<String> paths, String arguments, Action action) {
  /** Sends the call through {@code fs}, the user's client. */
  interface Action {
    Object run(DistributedFileSystem fs, Tree tree) throws IOException;
  }

  Outcome sendTo(Tree tree) {
    return Outcome.of(() -> action.run(tree.side.as(user), tree));
  }

  @Override
  public String toString() {
    return "%s %s as %s".formatted(paths.stream().map(p -> "'" + p + "'").toList(), arguments, user);
  }
}

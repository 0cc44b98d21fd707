package trimaran.differential;

import java.io.IOException;
import trimaran.support.Cluster;

/**
 * What a call gave: a value in printable form, or an exception's class. Messages are shown but
 * never compared.
 */
record Outcome(String value, boolean threw, String message) {
  /** A call to a cluster. */
  interface Attempt {
    Object run() throws IOException;
  }

  static Outcome of(Attempt attempt) {
    try {
      return new Outcome(String.valueOf(attempt.run()), false, "");
    } catch (IOException | RuntimeException e) {
      String message = String.valueOf(e.getMessage()).lines().findFirst().orElse("");
      return new Outcome(Cluster.exceptionClass(e), true, message);
    }
  }

  boolean agreesWith(Outcome other) {
    return threw == other.threw && value.equals(other.value);
  }

  boolean succeeded() {
    return !threw && !value.equals("false");
  }

  /** Coarse enough that one bug's differences look alike. */
  String kind() {
    return threw || value.equals("true") || value.equals("false") ? value : "a value";
  }

  @Override
  public String toString() {
    return threw ? "threw " + value + ": " + message : value;
  }
}

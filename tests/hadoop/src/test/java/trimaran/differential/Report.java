package trimaran.differential;

import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.function.Supplier;

/** Counts and differences, from all episodes. */
final class Report {
  private static final class Tally {
    int calls;
    int successes;
  }

  private final Map<String, Tally> tallies = new TreeMap<>();
  private final Tally mutations = new Tally();
  private final Tally all = new Tally();
  private final Map<String, Integer> differences = new TreeMap<>();
  private final Map<String, Integer> deliberate = new TreeMap<>();
  private int paths;

  synchronized void count(Calls.Kind kind, boolean succeeded) {
    Tally own = tallies.computeIfAbsent(kind.name(), name -> new Tally());
    for (Tally tally : kind.mutates() ? List.of(own, all, mutations) : List.of(own, all)) {
      tally.calls++;
      tally.successes += succeeded ? 1 : 0;
    }
  }

  synchronized void countDeliberate(String difference) {
    deliberate.merge(difference, 1, Integer::sum);
  }

  synchronized void countPaths(int compared) {
    paths += compared;
  }

  /** Prints the first difference with each signature, and counts the rest. */
  void differ(String signature, Supplier<String> details) {
    boolean first;
    synchronized (this) {
      first = differences.merge(signature, 1, Integer::sum) == 1;
    }
    if (first) {
      System.out.println("DIFFERENCE in " + details.get());
    }
  }

  synchronized Map<String, Integer> differences() {
    return new TreeMap<>(differences);
  }

  synchronized boolean everSucceeded(Calls.Kind kind) {
    return tallies.getOrDefault(kind.name(), new Tally()).successes > 0;
  }

  synchronized double shareOfMutationsThatSucceeded() {
    return (double) mutations.successes / mutations.calls;
  }

  @Override
  public synchronized String toString() {
    StringBuilder text = new StringBuilder("%-20s %8s %10s%n".formatted("call", "sent", "succeeded"));
    tallies.forEach((name, tally) -> text.append(row(name, tally)));
    text.append(row("all mutations", mutations)).append(row("all calls", all));
    text.append("%d paths agree in the final trees%n".formatted(paths));
    deliberate.forEach((what, times) -> text.append("by design %d x: %s%n".formatted(times, what)));
    differences.forEach((what, times) -> text.append("differed %d x: %s%n".formatted(times, what)));
    return text.toString();
  }

  private static String row(String name, Tally tally) {
    return "%-20s %8d %10d%n".formatted(name, tally.calls, tally.successes);
  }
}

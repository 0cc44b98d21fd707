package trimaran.differential;

import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assertions.assertEquals;

import java.io.IOException;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import trimaran.support.Cluster;

/**
 * Sends the same seeded calls to a reference cluster (REFERENCE_CONF_DIR) and to the subject
 * (HADOOP_CONF_DIR), and compares what comes back. The README lists the options.
 */
class DifferentialTest {
  /** Enough to hide the waits for block recovery, which HDFS starts on a heartbeat. */
  private static final int PARALLEL_EPISODES = 12;

  private final long seed = Long.getLong("differential.seed", 1);
  private final int calls = Integer.getInteger("differential.calls", 4000);
  private final int maxDifferences = Integer.getInteger("differential.differences", 10);
  private final Integer onlyEpisode = Integer.getInteger("differential.episode");
  private final List<String> skipped =
      List.of(System.getProperty("differential.skip", "").split(","));
  private final Report report = new Report();

  @Test
  @Timeout(value = 1, unit = TimeUnit.HOURS)
  void bothClustersAgree() throws Exception {
    List<Calls.Kind> kinds =
        Calls.KINDS.stream().filter(kind -> !skipped.contains(kind.name())).toList();
    List<Calls.Kind> deck =
        kinds.stream().flatMap(kind -> Collections.nCopies(kind.weight(), kind).stream()).toList();
    IntStream episodes = onlyEpisode != null
        ? IntStream.of(onlyEpisode)
        : IntStream.range(0, (calls + Episode.CALLS - 1) / Episode.CALLS);

    ExecutorService pool = Executors.newFixedThreadPool(PARALLEL_EPISODES);
    try (Side reference = new Side("reference", Cluster.requireEnv("REFERENCE_CONF_DIR"));
        Side subject = new Side("subject", Cluster.requireEnv("HADOOP_CONF_DIR"))) {
      List<Callable<Void>> tasks = episodes.<Callable<Void>>mapToObj(number -> () -> {
        run(number, deck, reference, subject);
        return null;
      }).toList();
      for (Future<Void> episode : pool.invokeAll(tasks)) {
        episode.get();
      }
    } finally {
      pool.shutdownNow();
      System.out.println("seed " + seed + "\n" + report);
    }

    assertEquals(Map.of(), report.differences(), "differences with seed " + seed);
    if (onlyEpisode == null) {
      assertThat(report.shareOfMutationsThatSucceeded()).isGreaterThanOrEqualTo(0.5);
      assertThat(kinds).as("every kind of call succeeds at times").allMatch(report::everSucceeded);
    }
  }

  private void run(int number, List<Calls.Kind> deck, Side reference, Side subject)
      throws IOException {
    if (report.differences().size() >= maxDifferences) {
      return;
    }
    // The directories differ in name, so that one cluster can play both parts.
    Tree left = new Tree(reference, "/differential/" + UUID.randomUUID());
    Tree right = new Tree(subject, "/differential/" + UUID.randomUUID());
    try {
      new Episode(seed, number, deck, left, right, report).run();
    } finally {
      left.remove();
      right.remove();
    }
  }
}

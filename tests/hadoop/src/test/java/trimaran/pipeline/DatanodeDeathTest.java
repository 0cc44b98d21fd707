package trimaran.pipeline;

import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static trimaran.support.Cluster.await;
import static trimaran.support.Cluster.bytes;
import static trimaran.support.Cluster.pause;

import java.io.IOException;
import java.io.OutputStream;
import java.util.Arrays;
import java.util.EnumSet;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.FutureTask;
import java.util.stream.Stream;
import org.apache.hadoop.fs.CreateFlag;
import org.apache.hadoop.fs.FSDataOutputStream;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.hdfs.DFSClient;
import org.apache.hadoop.hdfs.DFSOutputStream;
import org.apache.hadoop.hdfs.protocol.DatanodeInfo;
import org.apache.hadoop.hdfs.protocol.LastBlockWithStatus;
import org.apache.hadoop.hdfs.protocol.LocatedBlock;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import trimaran.support.ClusterCase;

/** A writer outlives the first, middle or last datanode of its pipeline, at every stage. */
class DatanodeDeathTest extends ClusterCase {
  private static final int PART = 200_001;
  /** Long enough for the client to send what it has queued. */
  private static final long IN_FLIGHT_MILLIS = 300;

  private final byte[] data = bytes(BLOCK + PART);
  private Path file;
  private DatanodeInfo victim;
  private Datanode process;

  @BeforeEach
  void requireSpares() {
    assertThat(Datanode.all().size()).as("datanodes").isGreaterThanOrEqualTo(5);
    file = path("file");
  }

  @AfterEach
  void restartTheVictim() throws IOException {
    if (process == null) {
      return;
    }
    process.start();
    int everyone = Datanode.all().size();
    Path probe = path("probe");
    await("a pipeline through every datanode", () -> {
      pause(200);
      try (FSDataOutputStream out = fs.create(probe, (short) everyone)) {
        out.write(1);
        out.hflush();
        return pipeline(out.getWrappedStream()).length == everyone;
      } catch (IOException e) {
        // A datanode that is half started can fail a write that has no spare to turn to.
        return false;
      }
    });
  }

  private static DatanodeInfo[] pipeline(OutputStream out) {
    return ((DFSOutputStream) out).getPipeline();
  }

  private Datanode choose(DatanodeInfo[] pipeline, int position) throws IOException {
    assertEquals(3, pipeline.length);
    victim = pipeline[position];
    process = Datanode.serving(victim);
    return process;
  }

  /** Runs {@code step} against a frozen victim, which dies while the step waits for it. */
  private void killDuring(Callable<?> step) throws Exception {
    process.freeze();
    FutureTask<?> running = new FutureTask<>(step);
    new Thread(running).start();
    pause(IN_FLIGHT_MILLIS);
    boolean finishedEarly = running.isDone();
    process.kill();
    running.get();
    assertFalse(finishedEarly, "bytes were acknowledged that one datanode never took");
  }

  /** Checks the first block, where the death happened, on each surviving replica. */
  private void assertSurvived(int length, int replicas) throws IOException {
    byte[] expected = Arrays.copyOf(data, length);
    assertEquals(length, status(file).getLen());
    assertContent(expected, file);
    await(replicas + " live replicas", () -> survivors().size() >= replicas);
    byte[] firstBlock = Arrays.copyOf(data, Math.min(length, BLOCK));
    for (DatanodeInfo holder : survivors()) {
      assertArrayEquals(firstBlock, readFirstBlock(file, holder), holder.toString());
    }
  }

  private List<DatanodeInfo> survivors() throws IOException {
    DatanodeInfo[] holders = blocks(file).get(0).getLocations();
    return Stream.of(holders).filter(holder -> !holder.equals(victim)).toList();
  }

  @ParameterizedTest
  @ValueSource(ints = {0, 1, 2})
  void duringSetUp(int position) throws IOException {
    Watcher killOnFirstBlock = reply -> {
      if (victim == null && reply instanceof LocatedBlock block) {
        choose(block.getLocations(), position).kill();
      }
    };
    try (DFSClient client = watchedClient(killOnFirstBlock);
        OutputStream out = client.create(file.toString(), false, (short) 3, BLOCK)) {
      out.write(data);
    }
    assertSurvived(data.length, 3);
  }

  @ParameterizedTest
  @ValueSource(ints = {0, 1, 2})
  void whileStreaming(int position) throws Exception {
    FSDataOutputStream out = create(fs, file);
    out.write(data, 0, PART);
    await("a pipeline", () -> pipeline(out.getWrappedStream()) != null);
    choose(pipeline(out.getWrappedStream()), position);
    killDuring(() -> {
      out.write(data, PART, BLOCK);
      out.close();
      return null;
    });
    // A stream that was never flushed carries on with two datanodes.
    assertSurvived(data.length, 2);
  }

  @ParameterizedTest
  @ValueSource(ints = {0, 1, 2})
  void afterHflush(int position) throws IOException {
    try (FSDataOutputStream out = create(fs, file)) {
      out.write(data, 0, PART);
      out.hflush();
      choose(pipeline(out.getWrappedStream()), position).kill();
      assertContent(Arrays.copyOf(data, PART), file);
      out.write(data, PART, 100);
      out.hflush();
      assertThat(pipeline(out.getWrappedStream())).hasSize(3).doesNotContain(victim);
      assertContent(Arrays.copyOf(data, PART + 100), file);
      out.write(data, PART + 100, BLOCK - 100);
    }
    assertSurvived(data.length, 3);
  }

  @ParameterizedTest
  @ValueSource(ints = {0, 1, 2})
  void duringAppend(int position) throws IOException {
    awaitReplicas(write(fs, file, Arrays.copyOf(data, PART)), 3);
    Watcher killOnReopening = reply -> {
      if (reply instanceof LastBlockWithStatus reopened) {
        choose(reopened.getLastBlock().getLocations(), position).kill();
      }
    };
    try (DFSClient client = watchedClient(killOnReopening);
        OutputStream out =
            client.append(file.toString(), 4096, EnumSet.of(CreateFlag.APPEND), null, null)) {
      out.write(data, PART, BLOCK);
    }
    assertSurvived(data.length, 3);
  }

  @ParameterizedTest
  @ValueSource(ints = {0, 1, 2})
  void duringClose(int position) throws Exception {
    // Whole chunks, all acknowledged: the only packet left to send is the last.
    int length = 400 * 512;
    FSDataOutputStream out = create(fs, file);
    out.write(data, 0, length);
    out.hflush();
    choose(pipeline(out.getWrappedStream()), position);
    killDuring(() -> {
      out.close();
      return null;
    });
    assertSurvived(length, 2);
  }
}

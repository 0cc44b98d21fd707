package trimaran.pipeline;

import static org.assertj.core.api.Assertions.assertThat;
import static trimaran.support.Cluster.bytes;
import static trimaran.support.Cluster.recover;

import java.io.BufferedReader;
import java.io.IOException;
import java.util.Arrays;
import org.apache.hadoop.fs.FSDataOutputStream;
import org.apache.hadoop.fs.Path;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import trimaran.support.Cluster;
import trimaran.support.ClusterCase;

/** What a writer had flushed before {@code kill -9} is there after lease recovery. */
class WriterDeathTest extends ClusterCase {
  private static final int RECORD = 10_001;
  private static final int LENGTH = 2000 * RECORD;

  /** The writer's process: prints its length after each flush, and never closes the file. */
  static final class Writer {
    private Writer() {}

    public static void main(String[] args) throws IOException {
      byte[] data = bytes(LENGTH);
      FSDataOutputStream out = create(Cluster.connect(Cluster.configuration()), new Path(args[0]));
      for (int at = 0; at < LENGTH; at += RECORD) {
        out.write(data, at, RECORD);
        out.hflush();
        System.out.println(out.getPos());
      }
      System.in.read();
    }
  }

  @ParameterizedTest
  @ValueSource(ints = {RECORD, BLOCK - RECORD, 2 * BLOCK + BLOCK / 2})
  void flushedBytesOutliveTheWriter(int killAfter) throws Exception {
    Path file = path("file");
    Process writer = new ProcessBuilder(
            System.getProperty("java.home") + "/bin/java", "-XX:TieredStopAtLevel=1",
            "-cp", System.getProperty("java.class.path"), Writer.class.getName(), file.toString())
        .redirectError(ProcessBuilder.Redirect.INHERIT)
        .start();
    int flushed = 0;
    try (BufferedReader progress = writer.inputReader()) {
      for (String line = progress.readLine(); line != null; line = progress.readLine()) {
        flushed = Integer.parseInt(line);
        if (flushed >= killAfter) {
          // Through the handle, which leaves the pipe open: later lines are promises too.
          writer.toHandle().destroyForcibly();
        }
      }
    } finally {
      writer.destroyForcibly().waitFor();
    }
    assertThat(flushed).isGreaterThanOrEqualTo(killAfter);

    recover(fs, file);
    int length = (int) status(file).getLen();
    assertThat(length).isGreaterThanOrEqualTo(flushed);
    assertContent(Arrays.copyOf(bytes(LENGTH), length), file);
  }
}

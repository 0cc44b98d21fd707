import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import org.apache.flink.core.fs.Path;
import org.apache.flink.core.fs.RecoverableFsDataOutputStream;
import org.apache.flink.core.fs.RecoverableWriter;
import org.apache.flink.runtime.fs.hdfs.HadoopFileSystem;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileSystem;

/**
 * Writes a file exactly once through Flink's recoverable writer, as its file sink does.
 *
 * <p>usage: ResumableFile begin|resume PATH LOCAL-CHECKPOINT LINES
 */
public class ResumableFile {
  public static void main(String[] arguments) throws IOException, InterruptedException {
    RecoverableWriter writer = new HadoopFileSystem(FileSystem.get(new Configuration())).createRecoverableWriter();
    var serializer = writer.getResumeRecoverableSerializer();
    var checkpoint = java.nio.file.Path.of(arguments[2]);
    int lines = Integer.parseInt(arguments[3]);

    if (arguments[0].equals("begin")) {
      RecoverableFsDataOutputStream out = writer.open(new Path(arguments[1]));
      write(out, 0, lines / 2);
      Files.write(checkpoint, serializer.serialize(out.persist()));
      write(out, lines / 2, lines - 1);
      out.sync();
      System.out.println("flushed beyond the checkpoint; waiting to be killed");
      Thread.sleep(Long.MAX_VALUE);
    } else {
      // This recovers the lease, truncates the file to the checkpoint and appends to it.
      var resumable = serializer.deserialize(serializer.getVersion(), Files.readAllBytes(checkpoint));
      RecoverableFsDataOutputStream out = writer.recover(resumable);
      write(out, lines / 2, lines);
      out.closeForCommit().commit();
    }
  }

  private static void write(RecoverableFsDataOutputStream out, int first, int end) throws IOException {
    for (int line = first; line < end; line++) {
      out.write(("line " + line + "\n").getBytes(StandardCharsets.UTF_8));
    }
  }
}

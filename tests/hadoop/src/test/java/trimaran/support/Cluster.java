package trimaran.support;

import java.io.File;
import java.io.IOException;
import java.io.InterruptedIOException;
import java.security.PrivilegedExceptionAction;
import java.time.Duration;
import java.util.Random;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.hdfs.DistributedFileSystem;
import org.apache.hadoop.hdfs.HdfsConfiguration;
import org.apache.hadoop.ipc.RemoteException;
import org.apache.hadoop.security.UserGroupInformation;

/** Reaching a cluster through its client configuration, whichever system serves it. */
public final class Cluster {
  private static final Duration PATIENCE = Duration.ofSeconds(60);

  /** Something to wait for. */
  public interface Condition {
    boolean holds() throws IOException;
  }

  private Cluster() {}

  public static String requireEnv(String name) {
    String value = System.getenv(name);
    if (value == null || value.isEmpty()) {
      throw new IllegalStateException(name + " is not set: see tests/hadoop/README.md");
    }
    return value;
  }

  public static Configuration configuration() {
    return configuration(requireEnv("HADOOP_CONF_DIR"));
  }

  public static Configuration configuration(String directory) {
    Configuration conf = new HdfsConfiguration();
    for (String name : new String[] {"core-site.xml", "hdfs-site.xml"}) {
      File file = new File(directory, name);
      if (!file.isFile()) {
        throw new IllegalStateException(file + " does not exist");
      }
      conf.addResource(new Path(file.getAbsolutePath()));
    }
    // Only back-offs change: stock clients sleep to find the active namenode and to close files.
    conf.setInt("dfs.client.failover.sleep.base.millis", 10);
    conf.setInt("dfs.client.block.write.locateFollowingBlock.initial.delay.ms", 5);
    conf.setInt("dfs.client.block.write.locateFollowingBlock.retries", 12);
    return conf;
  }

  /** A client of its own, so with its own leases, as the current user: the superuser. */
  public static DistributedFileSystem connect(Configuration conf) throws IOException {
    return (DistributedFileSystem) FileSystem.newInstance(conf);
  }

  public static DistributedFileSystem connect(Configuration conf, UserGroupInformation user)
      throws IOException {
    try {
      return user.doAs((PrivilegedExceptionAction<DistributedFileSystem>) () -> connect(conf));
    } catch (InterruptedException e) {
      throw new InterruptedIOException("interrupted while connecting as " + user);
    }
  }

  /** The class that the server named, whether or not the client unwrapped it. */
  public static String exceptionClass(Throwable thrown) {
    return thrown instanceof RemoteException remote
        ? remote.getClassName()
        : thrown.getClass().getName();
  }

  /** Noise that is the same for the same length. */
  public static byte[] bytes(int length) {
    byte[] data = new byte[length];
    new Random(length).nextBytes(data);
    return data;
  }

  public static void await(String what, Condition condition) throws IOException {
    long start = System.nanoTime();
    while (!condition.holds()) {
      if (System.nanoTime() - start > PATIENCE.toNanos()) {
        throw new IOException("waited " + PATIENCE.toSeconds() + " s for " + what);
      }
      pause(20);
    }
  }

  public static void pause(long millis) throws InterruptedIOException {
    try {
      Thread.sleep(millis);
    } catch (InterruptedException e) {
      throw new InterruptedIOException("interrupted while waiting");
    }
  }

  /** Takes a file from its writer and returns once it is closed. */
  public static void recover(DistributedFileSystem fs, Path file) throws IOException {
    if (!fs.recoverLease(file)) {
      await("the recovery of " + file, () -> fs.isFileClosed(file));
    }
  }

  public static Path inodePath(long id) {
    return new Path("/.reserved/.inodes/" + id);
  }
}

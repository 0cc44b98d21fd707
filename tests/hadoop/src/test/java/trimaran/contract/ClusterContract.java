package trimaran.contract;

import java.io.IOException;
import java.io.InputStream;
import java.util.Properties;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.contract.AbstractFSContract;
import trimaran.support.Cluster;

/** Binds Hadoop's contract tests to the cluster in HADOOP_CONF_DIR. */
final class ClusterContract extends AbstractFSContract {
  /** Small, so that the tests' small files span blocks. */
  static final int BLOCK_SIZE = 1024;

  ClusterContract(Configuration conf) {
    super(conf);
  }

  @Override
  public void init() throws IOException {
    super.init();
    Properties options = new Properties();
    try (InputStream in = getClass().getResourceAsStream("/contract-options.properties")) {
      options.load(in);
    }
    for (String option : options.stringPropertyNames()) {
      getConf().set(getConfKey(option), options.getProperty(option));
    }
  }

  @Override
  public FileSystem getTestFileSystem() throws IOException {
    Configuration conf = Cluster.configuration();
    conf.setInt("dfs.blocksize", BLOCK_SIZE);
    // Some files here have hundreds of blocks, and Hadoop runs these tests with two replicas too.
    conf.setInt("dfs.replication", 2);
    return FileSystem.get(conf);
  }

  @Override
  public String getScheme() {
    return "hdfs";
  }

  @Override
  public Path getTestPath() {
    return new Path("/test");
  }
}

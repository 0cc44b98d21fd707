package trimaran.differential;

import java.io.Closeable;
import java.io.IOException;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileChecksum;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.hdfs.DistributedFileSystem;
import org.apache.hadoop.security.UserGroupInformation;
import trimaran.support.Cluster;

/** One of the two clusters under comparison, with a client for each user. */
final class Side implements Closeable {
  /** Stands for whoever runs the test, who started both clusters. */
  static final String SUPERUSER = "(superuser)";
  static final List<String> USERS = List.of("alice", "bob", "carol", "root2");

  final String name;
  private final Map<String, DistributedFileSystem> clients = new HashMap<>();
  private final DistributedFileSystem compositeCrcClient;

  Side(String name, String confDir) throws IOException {
    this.name = name;
    Configuration conf = Cluster.configuration(confDir);
    conf.set("dfs.client.context", name);
    // Random modes should reach the server whole.
    conf.set("fs.permissions.umask-mode", "000");
    // An append can outrun replica reports, and a replacement for those replicas would then fail.
    conf.set("dfs.client.block.write.replace-datanode-on-failure.policy", "NEVER");
    clients.put(SUPERUSER, Cluster.connect(conf));
    for (String user : USERS) {
      clients.put(user, Cluster.connect(conf, UserGroupInformation.createRemoteUser(user)));
    }
    Configuration composite = new Configuration(conf);
    composite.set("dfs.checksum.combine.mode", "COMPOSITE_CRC");
    compositeCrcClient = Cluster.connect(composite);
  }

  DistributedFileSystem as(String user) {
    return clients.get(user);
  }

  FileChecksum compositeCrc(Path file) throws IOException {
    return compositeCrcClient.getFileChecksum(file);
  }

  @Override
  public void close() throws IOException {
    compositeCrcClient.close();
    for (DistributedFileSystem client : clients.values()) {
      client.getClient().closeAllFilesBeingWritten(true);
      client.close();
    }
  }
}

package trimaran.features;

import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static trimaran.support.Cluster.bytes;

import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.ha.HAServiceProtocol.HAServiceState;
import org.apache.hadoop.hdfs.DistributedFileSystem;
import org.junit.jupiter.api.Test;
import trimaran.support.ClusterCase;

/** Hadoop's other ways of choosing among namenodes. */
class ProviderTest extends ClusterCase {
  private DistributedFileSystem through(String provider) throws IOException {
    return client("dfs.client.failover.proxy.provider." + fs.getUri().getHost()
        + "=org.apache.hadoop.hdfs.server.namenode.ha." + provider);
  }

  @Test
  void anObserverClientSeesItsOwnWritesAndOthersAfterMsync() throws IOException {
    DistributedFileSystem observer = through("ObserverReadProxyProvider");
    for (int n = 0; n < 20; n++) {
      assertTrue(observer.mkdirs(path("own" + n)));
      assertTrue(observer.exists(path("own" + n)));
      mkdir("other" + n);
      observer.msync();
      assertTrue(observer.exists(path("other" + n)));
    }
  }

  /** Each new client sends its first call to all namenodes, and a second run of it would fail. */
  @Test
  void aHedgedMutationTakesEffectOnce() throws IOException {
    for (int n = 0; n < 5; n++) {
      Path file = write(through("RequestHedgingProxyProvider"), path("file"), bytes(10));
      assertTrue(through("RequestHedgingProxyProvider").rename(file, path("moved")));
      assertContent(bytes(10), path("moved"));
      assertTrue(through("RequestHedgingProxyProvider").delete(path("moved"), false));
    }
    assertEquals(List.of(), names(dir));
  }

  @Test
  void exactlyOneNamenodeSaysItIsActive() throws IOException {
    String service = fs.getUri().getHost();
    List<HAServiceState> states = new ArrayList<>();
    for (String namenode : fs.getConf().getTrimmedStrings("dfs.ha.namenodes." + service)) {
      String address = fs.getConf().get("dfs.namenode.rpc-address." + service + "." + namenode);
      states.add(client("fs.defaultFS=hdfs://" + address).getClient().getHAServiceState());
    }
    assertThat(states).hasSize(3).containsOnlyOnce(HAServiceState.ACTIVE);
  }
}

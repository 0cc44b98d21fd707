package trimaran.features;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static trimaran.support.Cluster.bytes;

import java.io.IOException;
import java.util.List;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.SafeModeAction;
import org.junit.jupiter.api.Test;
import trimaran.support.ClusterCase;

/** Manual safe mode. */
class SafeModeTest extends ClusterCase {
  private static final String REFUSAL = "org.apache.hadoop.hdfs.server.namenode.SafeModeException";

  @Test
  void safeModeRefusesChangesAndServesReads() throws IOException {
    Path file = write("file", 10);
    assertTrue(fs.setSafeMode(SafeModeAction.ENTER, true));
    try {
      assertTrue(as("bob").setSafeMode(SafeModeAction.GET, true));
      assertRefused(REFUSAL, () -> mkdir("sub"), "Name node is in safe mode");
      assertRefused(REFUSAL, () -> write("other", 0));
      assertRefused(REFUSAL, () -> fs.append(file));
      assertRefused(REFUSAL, () -> fs.delete(file, false));
      assertRefused(REFUSAL, () -> fs.rename(file, path("moved")));
      assertRefused(REFUSAL, () -> chmod(file, 0600));
      assertContent(bytes(10), file);
      assertEquals(List.of("file"), names(dir));
    } finally {
      assertFalse(fs.setSafeMode(SafeModeAction.LEAVE, true));
    }
    assertTrue(fs.delete(file, false));
  }

  @Test
  void onlyTheSuperuserEntersIt() throws IOException {
    assertDenied(() -> as("bob").setSafeMode(SafeModeAction.ENTER, true));
    assertFalse(fs.setSafeMode(SafeModeAction.GET, true));
  }
}

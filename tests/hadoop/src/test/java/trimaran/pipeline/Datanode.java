package trimaran.pipeline;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static trimaran.support.Cluster.await;

import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.NoSuchFileException;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.stream.Stream;
import org.apache.hadoop.hdfs.protocol.DatanodeInfo;
import trimaran.support.Cluster;

/** A datanode's process, through its directory in the dev cluster that TRIMARAN_DEV_DIR names. */
record Datanode(File home) {
  static List<Datanode> all() {
    File root = new File(Cluster.requireEnv("TRIMARAN_DEV_DIR"));
    return Stream.of(root.listFiles((parent, name) -> name.matches("dn[0-9]+")))
        .map(Datanode::new)
        .toList();
  }

  /** The layout does not record ports, so this asks Linux who listens on the transfer port. */
  static Datanode serving(DatanodeInfo info) throws IOException {
    for (Datanode datanode : all()) {
      if (datanode.listensOn(info.getXferPort())) {
        return datanode;
      }
    }
    throw new IOException("no datanode under TRIMARAN_DEV_DIR serves " + info);
  }

  private boolean listensOn(int port) throws IOException {
    Set<String> sockets = new HashSet<>();
    for (File table : List.of(new File("/proc/net/tcp"), new File("/proc/net/tcp6"))) {
      for (String line : table.exists() ? Files.readAllLines(table.toPath()) : List.<String>of()) {
        String[] columns = line.trim().split("\\s+");
        boolean listening = columns[3].equals("0A");
        if (listening && columns[1].endsWith(":%04X".formatted(port))) {
          sockets.add("socket:[" + columns[9] + "]");
        }
      }
    }
    File[] descriptors = new File("/proc/" + pid() + "/fd").listFiles();
    for (File descriptor : descriptors == null ? new File[0] : descriptors) {
      try {
        if (sockets.contains(Files.readSymbolicLink(descriptor.toPath()).toString())) {
          return true;
        }
      } catch (NoSuchFileException e) {
        // Closed since the listing, so it was not the listener.
      }
    }
    return false;
  }

  private String pid() throws IOException {
    return Files.readString(new File(home, "pid").toPath()).trim();
  }

  /** Stops the process where it is, so that packets sent to it stay unacknowledged. */
  void freeze() throws IOException {
    signal("STOP");
  }

  void kill() throws IOException {
    File descriptors = new File("/proc/" + pid() + "/fd");
    signal("KILL");
    // Its parent may be slow to reap it, but its sockets go at once.
    await("the death of " + home, () -> {
      String[] open = descriptors.list();
      return open == null || open.length == 0;
    });
  }

  private void signal(String name) throws IOException {
    Process kill = new ProcessBuilder("sh", "-c", "kill -" + name + " " + pid()).start();
    assertEquals(0, kill.onExit().join().exitValue(), "kill -" + name + " of " + home);
  }

  /** The process outlives the tests; whoever stops the cluster finds it by its pid file. */
  void start() throws IOException {
    new ProcessBuilder(new File(home, "start").getPath())
        .redirectErrorStream(true)
        .redirectOutput(ProcessBuilder.Redirect.appendTo(new File(home, "log")))
        .start();
  }
}

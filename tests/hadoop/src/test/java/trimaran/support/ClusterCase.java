package trimaran.support;

import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.Closeable;
import java.io.IOException;
import java.io.InputStream;
import java.lang.reflect.InvocationHandler;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Proxy;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.UUID;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FSDataInputStream;
import org.apache.hadoop.fs.FSDataOutputStream;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.permission.FsPermission;
import org.apache.hadoop.hdfs.DFSClient;
import org.apache.hadoop.hdfs.DistributedFileSystem;
import org.apache.hadoop.hdfs.protocol.ClientProtocol;
import org.apache.hadoop.hdfs.protocol.DatanodeInfo;
import org.apache.hadoop.hdfs.protocol.HdfsFileStatus;
import org.apache.hadoop.hdfs.protocol.LocatedBlock;
import org.apache.hadoop.hdfs.protocol.LocatedBlocks;
import org.apache.hadoop.security.AccessControlException;
import org.apache.hadoop.security.UserGroupInformation;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.function.Executable;

/**
 * Gives each test a superuser's client and an empty directory that anyone may write to.
 *
 * <p>The settings files put alice in staff and eng, bob in staff, carol in guests and root2 in
 * supergroup.
 */
public abstract class ClusterCase {
  protected static final int MIB = 1 << 20;
  /** The smallest block size that a namenode accepts by default. */
  protected static final int BLOCK = MIB;

  /** Sees a reply from the namenode before the client does. */
  protected interface Watcher {
    void see(Object reply) throws IOException;
  }

  protected DistributedFileSystem fs;
  protected Path dir;
  private final List<DistributedFileSystem> clients = new ArrayList<>();

  @BeforeEach
  protected void makeDirectory() throws IOException {
    fs = client();
    dir = new Path("/" + getClass().getSimpleName() + "-" + UUID.randomUUID());
    fs.mkdirs(dir);
    chmod(dir, 0777);
  }

  @AfterEach
  protected void removeDirectory() throws IOException {
    try {
      clients.forEach(client -> client.getClient().closeAllFilesBeingWritten(true));
      fs.delete(dir, true);
    } finally {
      for (DistributedFileSystem client : clients) {
        client.close();
      }
    }
  }

  /** Another superuser client, with settings given as KEY=VALUE. */
  protected DistributedFileSystem client(String... settings) throws IOException {
    return as(UserGroupInformation.getCurrentUser(), settings);
  }

  protected DistributedFileSystem as(String user, String... settings) throws IOException {
    return as(UserGroupInformation.createRemoteUser(user), settings);
  }

  protected DistributedFileSystem as(UserGroupInformation user, String... settings)
      throws IOException {
    Configuration conf = Cluster.configuration();
    for (String setting : settings) {
      String[] pair = setting.split("=", 2);
      conf.set(pair[0], pair[1]);
    }
    DistributedFileSystem client = Cluster.connect(conf, user);
    clients.add(client);
    return client;
  }

  protected ClientProtocol namenode() {
    return fs.getClient().getNamenode();
  }

  protected Path path(String name) {
    return new Path(dir, name);
  }

  protected Path mkdir(String name) throws IOException {
    assertTrue(fs.mkdirs(path(name)));
    return path(name);
  }

  /** Creates a file with three replicas of {@link #BLOCK}-sized blocks. */
  protected static FSDataOutputStream create(DistributedFileSystem client, Path file)
      throws IOException {
    return client.create(file, false, 4096, (short) 3, BLOCK);
  }

  protected static Path write(DistributedFileSystem client, Path file, byte[] data)
      throws IOException {
    try (FSDataOutputStream out = create(client, file)) {
      out.write(data);
    }
    return file;
  }

  /** Writes {@code Cluster.bytes(length)}. */
  protected Path write(String name, int length) throws IOException {
    return write(fs, path(name), Cluster.bytes(length));
  }

  protected static byte[] read(DistributedFileSystem client, Path file) throws IOException {
    try (FSDataInputStream in = client.open(file)) {
      return in.readAllBytes();
    }
  }

  /** A superuser's client whose namenode replies pass through {@code watcher} first. */
  protected DFSClient watchedClient(Watcher watcher) throws IOException {
    InvocationHandler handler = (proxy, method, arguments) -> {
      if (method.getDeclaringClass() == Closeable.class) {
        return null; // The connection belongs to fs.
      }
      try {
        Object reply = method.invoke(namenode(), arguments);
        watcher.see(reply);
        return reply;
      } catch (InvocationTargetException e) {
        throw e.getCause();
      }
    };
    Class<?>[] protocol = {ClientProtocol.class, Closeable.class};
    Object namenode = Proxy.newProxyInstance(getClass().getClassLoader(), protocol, handler);
    return new DFSClient(null, (ClientProtocol) namenode, fs.getConf(), null);
  }

  /** Reads from one datanode alone, where a client would fall back on the others. */
  protected byte[] readFirstBlock(Path file, DatanodeInfo holder) throws IOException {
    Watcher hideOthers = reply -> {
      if (reply instanceof LocatedBlocks located) {
        located.getLocatedBlocks().replaceAll(block -> {
          LocatedBlock narrowed = new LocatedBlock(block.getBlock(), new DatanodeInfo[] {holder});
          narrowed.setStartOffset(block.getStartOffset());
          return narrowed;
        });
      }
    };
    try (DFSClient client = watchedClient(hideOthers);
        InputStream in = client.open(file.toString())) {
      return in.readNBytes((int) blocks(file).get(0).getBlockSize());
    }
  }

  protected void assertContent(byte[] expected, Path file) throws IOException {
    assertArrayEquals(expected, read(fs, file), file.toString());
  }

  protected HdfsFileStatus status(Path path) throws IOException {
    return (HdfsFileStatus) fs.getFileStatus(path);
  }

  protected void chmod(Path path, int mode) throws IOException {
    fs.setPermission(path, mode(mode));
  }

  protected static FsPermission mode(int bits) {
    return new FsPermission((short) bits);
  }

  protected String octalMode(Path path) throws IOException {
    return Integer.toOctalString(status(path).getPermission().toShort());
  }

  protected List<String> names(Path directory) throws IOException {
    return Arrays.stream(fs.listStatus(directory)).map(entry -> entry.getPath().getName()).toList();
  }

  protected List<LocatedBlock> blocks(Path file) throws IOException {
    return namenode().getBlockLocations(file.toString(), 0, Long.MAX_VALUE / 2).getLocatedBlocks();
  }

  protected List<Long> blockSizes(Path file) throws IOException {
    return blocks(file).stream().map(LocatedBlock::getBlockSize).toList();
  }

  /** Closing a file waits for one replica's report only; the others follow. */
  protected void awaitReplicas(Path file, int count) throws IOException {
    Cluster.await(
        count + " replicas of " + file,
        () -> blocks(file).stream().allMatch(block -> block.getLocations().length == count));
  }

  /** Clients match the class by exact name, and scripts match on phrases in the message. */
  protected static void assertRefused(Class<?> type, Executable call, String... phrases) {
    assertRefused(type.getName(), call, phrases);
  }

  protected static void assertRefused(String className, Executable call, String... phrases) {
    Exception thrown = assertThrows(Exception.class, call);
    if (!Cluster.exceptionClass(thrown).equals(className)) {
      throw new AssertionError("expected " + className + " but got " + thrown, thrown);
    }
    for (String phrase : phrases) {
      assertThat(thrown.getMessage()).contains(phrase);
    }
  }

  protected static void assertDenied(Executable call, String... phrases) {
    assertRefused(AccessControlException.class, call, phrases);
  }
}

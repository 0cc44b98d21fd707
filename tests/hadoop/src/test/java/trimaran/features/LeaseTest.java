package trimaran.features;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNotEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static trimaran.support.Cluster.bytes;
import static trimaran.support.Cluster.recover;

import java.io.FileNotFoundException;
import java.io.IOException;
import java.util.List;
import org.apache.hadoop.fs.FSDataOutputStream;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.hdfs.DistributedFileSystem;
import org.apache.hadoop.hdfs.protocol.AlreadyBeingCreatedException;
import org.apache.hadoop.hdfs.protocol.ExtendedBlock;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import trimaran.support.ClusterCase;

/** One writer at a time, and taking a file from its writer. */
class LeaseTest extends ClusterCase {
  private static final String LEASE_EXPIRED =
      "org.apache.hadoop.hdfs.server.namenode.LeaseExpiredException";

  @Test
  void anOpenFileRefusesOtherWriters() throws IOException {
    Path file = path("file");
    create(fs, file);
    DistributedFileSystem other = client();
    Class<?> held = AlreadyBeingCreatedException.class;
    assertRefused(held, () -> other.append(file), "currently owned by");
    assertRefused(held, () -> other.create(file, false));
    assertRefused(held, () -> other.truncate(file, 0));
    assertRefused(held, () -> fs.append(file), "already the current lease holder");
  }

  @ParameterizedTest
  @ValueSource(ints = {0, 777, BLOCK, BLOCK + 777})
  void recoveryKeepsFlushedBytes(int length) throws IOException {
    Path file = path("file");
    FSDataOutputStream out = create(client(), file);
    out.write(bytes(length));
    out.hflush();
    recover(fs, file);
    assertEquals(length, status(file).getLen());
    assertContent(bytes(length), file);
    assertTrue(fs.recoverLease(file));
  }

  @Test
  void recoveryFencesTheOldWriter() throws IOException {
    Path file = path("file");
    FSDataOutputStream out = create(client(), file);
    out.write(bytes(777));
    out.hflush();
    recover(fs, file);
    assertThrows(IOException.class, () -> {
      out.write(new byte[100]);
      out.hflush();
    });
    assertContent(bytes(777), file);
    awaitReplicas(file, 3);
    try (FSDataOutputStream next = fs.append(file)) {
      next.write(1);
    }
    assertEquals(778, read(fs, file).length);
  }

  @Test
  void recoveryNeedsAFileThatTheCallerMayWrite() throws IOException {
    create(fs, path("file"));
    assertDenied(() -> as("bob").recoverLease(path("file")));
    assertRefused(FileNotFoundException.class, () -> fs.recoverLease(path("missing")));
    assertRefused(FileNotFoundException.class, () -> fs.isFileClosed(path("missing")));
  }

  @Test
  void onlyTheHolderAddsBlocksOrCloses() throws IOException {
    Path file = path("file");
    create(fs, file);
    long id = status(file).getFileId();
    assertRefused(LEASE_EXPIRED, () -> addBlock(file, "someone-else"));
    assertRefused(
        LEASE_EXPIRED, () -> namenode().complete(file.toString(), "someone-else", null, id));
    assertFalse(fs.isFileClosed(file));
  }

  @Test
  void aRepeatedAddBlockGetsTheSameBlockUntilItIsAbandoned() throws IOException {
    Path file = path("file");
    FSDataOutputStream out = create(fs, file);
    String holder = fs.getClient().getClientName();
    ExtendedBlock first = addBlock(file, holder);
    assertEquals(first, addBlock(file, holder));
    for (int repeat = 0; repeat < 2; repeat++) {
      namenode().abandonBlock(first, status(file).getFileId(), file.toString(), holder);
    }
    out.write(bytes(10));
    out.close();
    assertNotEquals(first, blocks(file).get(0).getBlock());
    assertContent(bytes(10), file);
  }

  @Test
  void recoveryDropsABlockThatWasNeverWritten() throws IOException {
    Path file = path("file");
    create(fs, file);
    addBlock(file, fs.getClient().getClientName());
    recover(client(), file);
    assertEquals(List.of(), blocks(file));
  }

  private ExtendedBlock addBlock(Path file, String holder) throws IOException {
    long id = status(file).getFileId();
    return namenode().addBlock(file.toString(), holder, null, null, id, null, null).getBlock();
  }
}

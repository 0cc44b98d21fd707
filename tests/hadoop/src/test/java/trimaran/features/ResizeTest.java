package trimaran.features;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static trimaran.support.Cluster.bytes;
import static trimaran.support.Cluster.recover;

import java.io.FileNotFoundException;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.List;
import org.apache.hadoop.HadoopIllegalArgumentException;
import org.apache.hadoop.fs.FSDataInputStream;
import org.apache.hadoop.fs.FSDataOutputStream;
import org.apache.hadoop.fs.FileAlreadyExistsException;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.hdfs.protocol.DatanodeInfo;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;
import trimaran.support.ClusterCase;

/** Append, truncate and concat. */
class ResizeTest extends ClusterCase {
  private Path writePrefix(byte[] data, int length) throws IOException {
    Path file = write(fs, path("file"), Arrays.copyOf(data, length));
    awaitReplicas(file, 3);
    return file;
  }

  private static void appendUpTo(FSDataOutputStream opened, byte[] data, int end)
      throws IOException {
    try (FSDataOutputStream out = opened) {
      out.write(data, (int) out.getPos(), end - (int) out.getPos());
    }
  }

  @ParameterizedTest
  @CsvSource({
    "0, 100", "100, 100", "100, 200", "100, 512", "100, 70000", "512, 513",
    "1048000, 1049000", "1048576, 1048577",
  })
  void appendResumesAnywhere(int before, int after) throws IOException {
    byte[] data = bytes(after);
    Path file = writePrefix(data, before);
    appendUpTo(fs.append(file), data, after);
    assertEquals(after, status(file).getLen());
    assertEquals((after + BLOCK - 1) / BLOCK, blocks(file).size());
    awaitReplicas(file, 3);
    assertContent(data, file);
  }

  @Test
  void manySmallAppendsReachEveryReplica() throws IOException {
    byte[] data = bytes(3000);
    Path file = writePrefix(data, 0);
    for (int end = 150; end <= data.length; end += 150) {
      appendUpTo(fs.append(file), data, end);
      awaitReplicas(file, 3);
    }
    for (DatanodeInfo holder : blocks(file).get(0).getLocations()) {
      assertArrayEquals(data, readFirstBlock(file, holder));
    }
  }

  @Test
  void appendCanStartANewBlock() throws IOException {
    byte[] data = bytes(300);
    Path file = writePrefix(data, 100);
    appendUpTo(fs.append(file, true), data, 300);
    assertEquals(List.of(100L, 200L), blockSizes(file));
    assertContent(data, file);
  }

  @ParameterizedTest
  @ValueSource(strings = {"CRC32", "NULL"})
  void anAppenderMayUseAnotherChecksum(String type) throws IOException {
    byte[] data = bytes(5000);
    Path file = writePrefix(data, 700);
    appendUpTo(client("dfs.checksum.type=" + type).append(file), data, data.length);
    assertContent(data, file);
  }

  @Test
  void aReaderFromBeforeAnAppendCarriesOn() throws IOException {
    byte[] data = bytes(2000);
    Path file = writePrefix(data, 700);
    try (FSDataInputStream in = fs.open(file)) {
      appendUpTo(fs.append(file), data, data.length);
      assertArrayEquals(Arrays.copyOf(data, 700), in.readNBytes(700));
    }
  }

  @Test
  void appendAndTruncateNeedAFileThatTheCallerMayWrite() throws IOException {
    Path file = write("file", 10);
    assertRefused(FileNotFoundException.class, () -> fs.append(path("missing")), "non-existent");
    assertRefused(FileAlreadyExistsException.class, () -> fs.append(dir), "as a directory");
    assertDenied(() -> as("bob").append(file));
    assertRefused(FileNotFoundException.class, () -> fs.truncate(dir, 0));
    assertRefused(HadoopIllegalArgumentException.class, () -> fs.truncate(file, 11), "larger file");
    assertDenied(() -> as("bob").truncate(file, 0));
  }

  @ParameterizedTest
  @ValueSource(ints = {0, BLOCK, 2 * BLOCK + 100})
  void truncateAtABoundaryIsImmediate(int length) throws IOException {
    byte[] data = bytes(2 * BLOCK + 100);
    Path file = writePrefix(data, data.length);
    assertTrue(fs.truncate(file, length));
    assertTrue(fs.isFileClosed(file));
    assertContent(Arrays.copyOf(data, length), file);
    assertEquals(3L * length, fs.getContentSummary(dir).getSpaceConsumed());
  }

  @ParameterizedTest
  @ValueSource(ints = {1, 512, BLOCK + 777})
  void truncateInsideABlockGoesThroughRecovery(int length) throws IOException {
    byte[] data = bytes(2 * BLOCK + 100);
    Path file = writePrefix(data, data.length);
    assertFalse(fs.truncate(file, length));
    // Flink asks for the lease in this window, which must not change the outcome.
    recover(client(), file);
    assertContent(Arrays.copyOf(data, length), file);
    awaitReplicas(file, 3);
    appendUpTo(fs.append(file), data, length + 1000);
    assertContent(Arrays.copyOf(data, length + 1000), file);
  }

  @Test
  void concatMovesBlocksInOrder() throws IOException {
    Path target = write("target", 100);
    fs.concat(target, new Path[] {write("b", BLOCK + 1), write("a", 200)});
    assertEquals(List.of("target"), names(dir));
    assertEquals(List.of(100L, (long) BLOCK, 1L, 200L), blockSizes(target));
    ByteBuffer all = ByteBuffer.allocate(BLOCK + 301);
    assertContent(all.put(bytes(100)).put(bytes(BLOCK + 1)).put(bytes(200)).array(), target);
    assertEquals(all.capacity(), fs.getContentSummary(dir).getLength());
  }

  @Test
  void concatRefusesUnfitSources() throws IOException {
    Path target = write("target", 100);
    Path good = write("good", 100);
    FSDataOutputStream open = create(fs, path("open"));
    open.write(1);
    open.hflush();
    try (FSDataOutputStream out = fs.create(path("larger-blocks"))) {
      out.write(1);
    }
    for (Path unfit : List.of(
        target, good, write("empty", 0), write("sub/far", 1), path("open"), path("larger-blocks"))) {
      assertRefused(
          HadoopIllegalArgumentException.class, () -> fs.concat(target, new Path[] {good, unfit}));
    }
    assertContent(bytes(100), target);
    assertContent(bytes(100), good);
  }
}

package trimaran.basics;

import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static trimaran.support.Cluster.bytes;

import java.io.EOFException;
import java.io.IOException;
import java.util.Arrays;
import java.util.EnumSet;
import java.util.List;
import java.util.Random;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.stream.IntStream;
import org.apache.hadoop.fs.CreateFlag;
import org.apache.hadoop.fs.FSDataInputStream;
import org.apache.hadoop.fs.FSDataOutputStream;
import org.apache.hadoop.fs.FileContext;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.hdfs.DistributedFileSystem;
import org.apache.hadoop.hdfs.protocol.DatanodeInfo;
import org.apache.hadoop.hdfs.protocol.LocatedBlock;
import org.apache.hadoop.hdfs.protocol.LocatedBlocks;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;
import trimaran.support.ClusterCase;

/** Writing through the pipeline and reading back. */
class DataTest extends ClusterCase {
  @ParameterizedTest
  @ValueSource(ints = {0, 1, 511, 512, 513, 64512, 64513, BLOCK - 1, BLOCK, BLOCK + 1, 5 * BLOCK})
  void filesComeBackAtEveryBoundary(int length) throws IOException {
    Path file = write("file", length);
    assertContent(bytes(length), file);
    assertEquals(length, status(file).getLen());
    assertEquals((length + BLOCK - 1) / BLOCK, blocks(file).size());
    assertTrue(fs.isFileClosed(file));
  }

  @Test
  void aFileContextWriterGetsTheServersDefaults() throws IOException {
    Path file = path("file");
    FileContext context = FileContext.getFileContext(fs.getConf());
    try (FSDataOutputStream out = context.create(file, EnumSet.of(CreateFlag.CREATE))) {
      out.write(bytes(130 * MIB));
    }
    assertEquals(List.of(128L * MIB, 2L * MIB), blockSizes(file));
    awaitReplicas(file, 3);
    assertContent(bytes(130 * MIB), file);
  }

  @ParameterizedTest
  @ValueSource(shorts = {1, 2, 3})
  void blockSizeAndReplicationAreEachFilesOwn(short replication) throws IOException {
    Path file = path("file");
    long blockSize = BLOCK + 512L * replication;
    try (FSDataOutputStream out = fs.create(file, false, 4096, replication, blockSize)) {
      out.write(bytes(2 * BLOCK));
    }
    assertEquals(replication, status(file).getReplication());
    assertEquals(blockSize, namenode().getPreferredBlockSize(file.toString()));
    assertEquals(List.of(blockSize, 2 * BLOCK - blockSize), blockSizes(file));
    awaitReplicas(file, replication);
    assertContent(bytes(2 * BLOCK), file);
  }

  @Test
  void moreReplicasThanDatanodesStillWrites() throws IOException {
    Path file = path("file");
    try (FSDataOutputStream out = fs.create(file, (short) 10)) {
      out.write(bytes(100));
    }
    assertEquals(10, status(file).getReplication());
    assertContent(bytes(100), file);
  }

  @Test
  void everyReplicaHoldsTheData() throws IOException {
    Path file = write("file", 300_000);
    awaitReplicas(file, 3);
    for (DatanodeInfo holder : blocks(file).get(0).getLocations()) {
      assertArrayEquals(bytes(300_000), readFirstBlock(file, holder), holder.toString());
    }
  }

  @ParameterizedTest
  @CsvSource({"CRC32C, 512", "CRC32, 512", "NULL, 512", "CRC32C, 4096", "CRC32, 64"})
  void anyChecksumIsReadableByAnyClient(String type, int chunk) throws IOException {
    byte[] data = bytes(BLOCK + 70_001);
    DistributedFileSystem writer =
        client("dfs.checksum.type=" + type, "dfs.bytes-per-checksum=" + chunk);
    Path file = write(writer, path("file"), data);
    assertContent(data, file);
    try (FSDataInputStream in = fs.open(file)) {
      assertRange(data, in, BLOCK - 777, 5000);
    }
  }

  @Test
  void aReaderMayDeclineChecksums() throws IOException {
    Path file = write("file", 200_001);
    fs.setVerifyChecksum(false);
    assertContent(bytes(200_001), file);
  }

  @Test
  void seeksAndPositionalReadsLandAnywhere() throws IOException {
    byte[] data = bytes(3 * BLOCK + 100);
    Random random = new Random(1);
    try (FSDataInputStream in = fs.open(write("file", data.length))) {
      for (int i = 0; i < 100; i++) {
        int offset = random.nextInt(data.length);
        int length = Math.min(data.length - offset, 1 + random.nextInt(1 << random.nextInt(21)));
        in.seek(offset);
        assertArrayEquals(Arrays.copyOfRange(data, offset, offset + length), in.readNBytes(length));
        assertRange(data, in, data.length - offset - length, length);
        assertEquals(offset + length, in.getPos());
      }
      in.seek(data.length);
      assertEquals(-1, in.read());
      assertThrows(EOFException.class, () -> in.seek(data.length + 1));
      assertThrows(EOFException.class, () -> in.readFully(data.length - 1, new byte[2]));
    }
  }

  private static void assertRange(byte[] data, FSDataInputStream in, int offset, int length)
      throws IOException {
    byte[] range = new byte[length];
    in.readFully(offset, range);
    assertArrayEquals(Arrays.copyOfRange(data, offset, offset + length), range);
  }

  @Test
  void locationsCoverOnlyTheRangeAskedFor() throws IOException {
    String file = write("file", 3 * BLOCK + 1).toString();
    LocatedBlocks middle = namenode().getBlockLocations(file, 2 * BLOCK - 1, 2);
    assertThat(middle.getLocatedBlocks())
        .extracting(LocatedBlock::getStartOffset)
        .containsExactly((long) BLOCK, 2L * BLOCK);
    assertEquals(3 * BLOCK + 1, middle.getFileLength());
    assertEquals(3 * BLOCK, middle.getLastLocatedBlock().getStartOffset());
    assertTrue(middle.isLastBlockComplete());
    assertEquals(0, namenode().getBlockLocations(file, 4 * BLOCK, 1).locatedBlockCount());
  }

  @Test
  void concurrentWritersKeepTheirBytesApart() throws Exception {
    ExecutorService pool = Executors.newFixedThreadPool(16);
    try {
      List<Future<Path>> files =
          IntStream.range(0, 48).mapToObj(n -> pool.submit(() -> write("f" + n, n * 9001))).toList();
      for (int n = 0; n < files.size(); n++) {
        assertContent(bytes(n * 9001), files.get(n).get());
      }
    } finally {
      pool.shutdownNow();
    }
  }
}

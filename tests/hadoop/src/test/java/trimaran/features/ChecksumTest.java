package trimaran.features;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static trimaran.support.Cluster.bytes;

import java.nio.ByteBuffer;
import java.security.MessageDigest;
import java.util.Arrays;
import java.util.zip.CRC32;
import java.util.zip.CRC32C;
import java.util.zip.Checksum;
import org.apache.hadoop.fs.FSDataOutputStream;
import org.apache.hadoop.fs.FileChecksum;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.hdfs.DistributedFileSystem;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;
import trimaran.support.ClusterCase;

/** File checksums, against values computed here from the bytes with the JDK alone. */
class ChecksumTest extends ClusterCase {
  private static final String COMPOSITE = "dfs.checksum.combine.mode=COMPOSITE_CRC";

  private static byte[] crc(String type, byte[] data, int from, int to) {
    Checksum crc = type.equals("CRC32") ? new CRC32() : new CRC32C();
    crc.update(data, from, to - from);
    return ByteBuffer.allocate(Integer.BYTES).putInt((int) crc.getValue()).array();
  }

  private static byte[] md5OfMd5sOfCrcs(String type, int chunk, byte[] data) throws Exception {
    MessageDigest md5 = MessageDigest.getInstance("MD5");
    // The client digests its whole buffer, unused end and all: 32 bytes, enough for two blocks.
    ByteBuffer perBlock = ByteBuffer.allocate(32);
    for (int block = 0; block < data.length; block += BLOCK) {
      int end = Math.min(data.length, block + BLOCK);
      for (int at = block; at < end; at += chunk) {
        md5.update(crc(type, data, at, Math.min(end, at + chunk)));
      }
      perBlock.put(md5.digest());
    }
    return md5.digest(perBlock.array());
  }

  /** The MD5 follows the chunk size and the chunks per block. */
  private static byte[] digest(FileChecksum checksum) {
    return Arrays.copyOfRange(checksum.getBytes(), Integer.BYTES + Long.BYTES, checksum.getLength());
  }

  @ParameterizedTest
  @CsvSource({
    "CRC32C, 512, 1", "CRC32C, 512, 512", "CRC32C, 512, 100001", "CRC32C, 512, 1148577",
    "CRC32C, 4096, 2097152", "CRC32, 512, 1148577",
  })
  void bothKindsMatchTheBytes(String type, int chunk, int length) throws Exception {
    byte[] data = bytes(length);
    DistributedFileSystem writer =
        client("dfs.checksum.type=" + type, "dfs.bytes-per-checksum=" + chunk);
    Path file = write(writer, path("file"), data);

    FileChecksum md5 = fs.getFileChecksum(file);
    int chunksPerBlock = length > BLOCK ? BLOCK / chunk : 0;
    assertEquals("MD5-of-" + chunksPerBlock + "MD5-of-" + chunk + type, md5.getAlgorithmName());
    assertArrayEquals(md5OfMd5sOfCrcs(type, chunk, data), digest(md5));

    FileChecksum composite = client(COMPOSITE).getFileChecksum(file);
    assertEquals("COMPOSITE-" + type, composite.getAlgorithmName());
    assertArrayEquals(crc(type, data, 0, length), composite.getBytes());
  }

  @ParameterizedTest
  @ValueSource(ints = {1, 512, 777, BLOCK, BLOCK + 777})
  void aPrefixHasTheChecksumOfThoseBytes(int length) throws Exception {
    byte[] prefix = Arrays.copyOf(bytes(2 * BLOCK), length);
    Path file = write("file", 2 * BLOCK);
    assertArrayEquals(
        md5OfMd5sOfCrcs("CRC32C", 512, prefix), digest(fs.getFileChecksum(file, length)));
    assertArrayEquals(
        crc("CRC32C", prefix, 0, length), client(COMPOSITE).getFileChecksum(file, length).getBytes());
  }

  @Test
  void howAFileGrewLeavesNoTrace() throws Exception {
    byte[] data = bytes(3000);
    Path file = write(fs, path("file"), Arrays.copyOf(data, 700));
    awaitReplicas(file, 3);
    try (FSDataOutputStream out = fs.append(file)) {
      for (int at = 700; at < data.length; at += 100) {
        out.write(data, at, 100);
        out.hflush();
      }
    }
    assertArrayEquals(md5OfMd5sOfCrcs("CRC32C", 512, data), digest(fs.getFileChecksum(file)));
  }
}

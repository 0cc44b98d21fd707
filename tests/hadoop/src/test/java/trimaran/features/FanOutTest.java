package trimaran.features;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static trimaran.support.Cluster.await;
import static trimaran.support.Cluster.bytes;
import static trimaran.support.Cluster.recover;

import java.io.BufferedOutputStream;
import java.io.DataOutputStream;
import java.io.IOException;
import java.net.Socket;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.EnumSet;
import java.util.List;
import org.apache.hadoop.crypto.CryptoProtocolVersion;
import org.apache.hadoop.fs.CreateFlag;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.StorageType;
import org.apache.hadoop.hdfs.protocol.DatanodeInfo;
import org.apache.hadoop.hdfs.protocol.HdfsFileStatus;
import org.apache.hadoop.hdfs.protocol.LocatedBlock;
import org.apache.hadoop.hdfs.protocol.datatransfer.BlockConstructionStage;
import org.apache.hadoop.hdfs.protocol.datatransfer.PacketHeader;
import org.apache.hadoop.hdfs.protocol.datatransfer.PipelineAck;
import org.apache.hadoop.hdfs.protocol.datatransfer.Sender;
import org.apache.hadoop.hdfs.protocol.proto.DataTransferProtos.BlockOpResponseProto;
import org.apache.hadoop.hdfs.protocol.proto.DataTransferProtos.Status;
import org.apache.hadoop.hdfs.server.datanode.CachingStrategy;
import org.apache.hadoop.io.EnumSetWritable;
import org.apache.hadoop.util.DataChecksum;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import trimaran.support.ClusterCase;

/** A writer that, like HBase's log, sends each packet to every datanode itself. */
class FanOutTest extends ClusterCase {
  private static final int CHUNK = 512;

  private final byte[] data = bytes(2 * BLOCK);
  private final List<Link> links = new ArrayList<>();
  private Path file;
  private LocatedBlock block;

  /** A one-datanode pipeline. */
  private final class Link {
    private final DataChecksum checksum =
        DataChecksum.newDataChecksum(DataChecksum.Type.CRC32C, CHUNK);
    private final Socket socket;
    private final DataOutputStream out;
    private int sent;
    private long sequence;

    Link(DatanodeInfo datanode) throws IOException {
      socket = new Socket(datanode.getIpAddr(), datanode.getXferPort());
      socket.setSoTimeout(30_000);
      out = new DataOutputStream(new BufferedOutputStream(socket.getOutputStream()));
      new Sender(out).writeBlock(
          block.getBlock(), StorageType.DISK, block.getBlockToken(), holder(), new DatanodeInfo[0],
          new StorageType[0], null, BlockConstructionStage.PIPELINE_SETUP_CREATE, 1, 0, 0, 0,
          checksum, CachingStrategy.newDropBehind(), false, false, null, null, new String[0]);
      assertEquals(
          Status.SUCCESS,
          BlockOpResponseProto.parseDelimitedFrom(socket.getInputStream()).getStatus());
    }

    /** Resends the partial chunk that the previous packet ended in. */
    void sendUpTo(int end) throws IOException {
      int start = sent / CHUNK * CHUNK;
      send(start, Arrays.copyOfRange(data, start, end), false);
      sent = end;
    }

    void finish() throws IOException {
      send(sent, new byte[0], true);
    }

    private void send(int offset, byte[] payload, boolean last) throws IOException {
      byte[] sums = new byte[checksum.getChecksumSize(payload.length)];
      checksum.calculateChunkedSums(payload, 0, payload.length, sums, 0);
      int length = Integer.BYTES + sums.length + payload.length;
      new PacketHeader(length, offset, sequence, last, payload.length, false).write(out);
      out.write(sums);
      out.write(payload);
      out.flush();
      PipelineAck ack = new PipelineAck();
      ack.readFields(socket.getInputStream());
      assertEquals(sequence++, ack.getSeqno());
      assertEquals(1, ack.getNumOfReplies());
      assertTrue(ack.isSuccess());
    }
  }

  private String holder() {
    return fs.getClient().getClientName();
  }

  @BeforeEach
  void open() throws IOException {
    file = path("log");
    HdfsFileStatus created = namenode().create(
        file.toString(), mode(0644), holder(),
        new EnumSetWritable<>(EnumSet.of(CreateFlag.CREATE, CreateFlag.SHOULD_REPLICATE)),
        false, (short) 3, BLOCK, CryptoProtocolVersion.supported(), null, null);
    block = namenode().addBlock(file.toString(), holder(), null, null, created.getFileId(), null, null);
    for (DatanodeInfo datanode : block.getLocations()) {
      links.add(new Link(datanode));
    }
    assertEquals(3, links.size());
  }

  @AfterEach
  void hangUp() throws IOException {
    for (Link link : links) {
      link.socket.close();
    }
  }

  @Test
  void theBlockIsReadableAsItGrowsPastTheBlockSize() throws IOException {
    for (int end : new int[] {100, 300, 5000, data.length}) {
      for (Link link : links) {
        link.sendUpTo(end);
      }
      assertContent(Arrays.copyOf(data, end), file);
    }
    for (Link link : links) {
      link.finish();
    }
    block.getBlock().setNumBytes(data.length);
    long id = status(file).getFileId();
    await("the close", () -> namenode().complete(file.toString(), holder(), block.getBlock(), id));
    assertEquals(List.of((long) data.length), blockSizes(file));
    assertContent(data, file);
  }

  @Test
  void recoveringItsOwnFileCutsUnevenReplicasToTheShortest() throws IOException {
    links.get(0).sendUpTo(9000);
    links.get(1).sendUpTo(700);
    links.get(2).sendUpTo(900);
    hangUp();
    recover(fs, file);
    assertEquals(700, status(file).getLen());
    awaitReplicas(file, 3);
    for (DatanodeInfo datanode : block.getLocations()) {
      assertArrayEquals(Arrays.copyOf(data, 700), readFirstBlock(file, datanode));
    }
  }
}

package trimaran.features;

import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static trimaran.support.Cluster.bytes;

import java.io.FileNotFoundException;
import java.io.IOException;
import java.util.Arrays;
import java.util.EnumSet;
import java.util.List;
import java.util.concurrent.FutureTask;
import java.util.concurrent.atomic.AtomicInteger;
import org.apache.hadoop.fs.FSDataOutputStream;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.RemoteIterator;
import org.apache.hadoop.hdfs.DistributedFileSystem;
import org.apache.hadoop.hdfs.client.HdfsDataInputStream;
import org.apache.hadoop.hdfs.client.HdfsDataOutputStream.SyncFlag;
import org.apache.hadoop.hdfs.client.HdfsDataOutputStream;
import org.apache.hadoop.hdfs.protocol.LocatedBlocks;
import org.apache.hadoop.hdfs.protocol.OpenFileEntry;
import org.apache.hadoop.hdfs.protocol.OpenFilesIterator.OpenFilesType;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import trimaran.support.ClusterCase;

/** Flushing, and what others see of a file while it is written. */
class OpenFileTest extends ClusterCase {
  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void eachFlushShowsExactlyTheBytesSoFar(boolean durable) throws IOException {
    byte[] data = bytes(2 * BLOCK + 10);
    Path file = path("file");
    DistributedFileSystem reader = as("bob");
    try (FSDataOutputStream out = create(fs, file)) {
      // Inside a chunk, again in it, at its end, with nothing new, and around a block's end.
      for (int end : new int[] {0, 1, 100, 512, 512, 513, 70_000, BLOCK, BLOCK + 1, data.length}) {
        out.write(data, (int) out.getPos(), end - (int) out.getPos());
        if (durable) {
          out.hsync();
        } else {
          out.hflush();
        }
        assertArrayEquals(Arrays.copyOf(data, end), read(reader, file));
        assertFalse(reader.isFileClosed(file));
      }
    }
    assertContent(data, file);
  }

  @Test
  void theListedLengthLagsUntilItIsUpdated() throws IOException {
    Path file = path("file");
    try (HdfsDataOutputStream out = (HdfsDataOutputStream) create(fs, file)) {
      out.write(new byte[100]);
      out.hflush();
      out.write(new byte[200]);
      out.hsync();
      assertEquals(100, status(file).getLen());
      try (HdfsDataInputStream in = (HdfsDataInputStream) fs.open(file)) {
        assertEquals(300, in.getVisibleLength());
      }
      out.hsync(EnumSet.of(SyncFlag.UPDATE_LENGTH));
      assertEquals(300, status(file).getLen());
      LocatedBlocks located = namenode().getBlockLocations(file.toString(), 0, 1);
      assertTrue(located.isUnderConstruction());
      assertFalse(located.isLastBlockComplete());
      assertEquals(0, located.getFileLength());
    }
  }

  @Test
  void aReaderRacingTheWriterSeesOnlyPrefixes() throws Exception {
    byte[] data = bytes(100_000);
    Path file = path("file");
    AtomicInteger flushed = new AtomicInteger();
    FSDataOutputStream opened = create(fs, file);
    FutureTask<Void> writer = new FutureTask<>(() -> {
      try (FSDataOutputStream out = opened) {
        for (int at = 0; at < data.length; at += 100) {
          out.write(data, at, 100);
          out.hflush();
          flushed.set(at + 100);
        }
      }
      return null;
    });
    new Thread(writer).start();
    do {
      int promised = flushed.get();
      byte[] seen = read(fs, file);
      assertThat(seen.length).isGreaterThanOrEqualTo(promised);
      assertArrayEquals(Arrays.copyOf(data, seen.length), seen);
    } while (!writer.isDone());
    writer.get();
    assertFalse(fs.listCorruptFileBlocks(dir).hasNext());
  }

  @Test
  void aWriterFollowsItsFileThroughARename() throws IOException {
    byte[] data = bytes(BLOCK + 100);
    try (FSDataOutputStream out = create(fs, path("old/file"))) {
      out.write(data, 0, 100);
      out.hflush();
      assertTrue(fs.rename(path("old"), path("new")));
      write("old/file", 5);
      out.write(data, 100, BLOCK);
    }
    assertContent(data, path("new/file"));
    assertContent(bytes(5), path("old/file"));
  }

  @Test
  void deletingOrOverwritingAnOpenFileEndsItsWriter() throws IOException {
    FSDataOutputStream deleted = create(fs, path("tree/file"));
    assertTrue(fs.delete(path("tree"), true));
    assertRefused(FileNotFoundException.class, deleted::close, "File does not exist");

    FSDataOutputStream replaced = create(fs, path("file"));
    client().create(path("file"), true).close();
    assertRefused(FileNotFoundException.class, replaced::close);
  }

  @Test
  void endBlockLeavesAShortBlockMidFile() throws IOException {
    byte[] data = bytes(3000);
    try (HdfsDataOutputStream out = (HdfsDataOutputStream) create(fs, path("file"))) {
      out.write(data, 0, 1000);
      out.hsync(EnumSet.of(SyncFlag.END_BLOCK));
      out.write(data, 1000, 2000);
    }
    assertEquals(List.of(1000L, 2000L), blockSizes(path("file")));
    assertContent(data, path("file"));
  }

  @Test
  void openFilesAreListedForTheSuperuser() throws IOException {
    write("closed", 10);
    FSDataOutputStream out = create(fs, path("sub/open"));
    RemoteIterator<OpenFileEntry> open = openFiles(fs);
    OpenFileEntry entry = open.next();
    assertEquals(path("sub/open").toString(), entry.getFilePath());
    assertEquals(status(path("sub/open")).getFileId(), entry.getId());
    assertEquals(fs.getClient().getClientName(), entry.getClientName());
    assertFalse(open.hasNext());
    assertDenied(() -> openFiles(as("bob")).hasNext());
    out.close();
    assertFalse(openFiles(fs).hasNext());
  }

  private RemoteIterator<OpenFileEntry> openFiles(DistributedFileSystem client) throws IOException {
    return client.listOpenFiles(EnumSet.of(OpenFilesType.ALL_OPEN_FILES), dir.toString());
  }
}

package trimaran.basics;

import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.util.List;
import java.util.TreeSet;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.apache.hadoop.fs.BlockLocation;
import org.apache.hadoop.fs.LocatedFileStatus;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.RemoteIterator;
import org.apache.hadoop.hdfs.protocol.DirectoryListing;
import org.apache.hadoop.hdfs.protocol.HdfsFileStatus;
import org.junit.jupiter.api.Test;
import trimaran.support.ClusterCase;

/** Order, pages and locations in listings. */
class ListingTest extends ClusterCase {
  private DirectoryListing page(Path path, String after) throws IOException {
    return namenode().getListing(path.toString(), after.getBytes(StandardCharsets.UTF_8), false);
  }

  private static List<String> namesIn(DirectoryListing page) {
    return Stream.of(page.getPartialListing()).map(HdfsFileStatus::getLocalName).toList();
  }

  @Test
  void namesSortAsSignedBytes() throws IOException {
    List<String> order = List.of("é", "日本", "😀", " ", "B", "a", "aé", "a b", "ab");
    for (String name : new TreeSet<>(order)) {
      mkdir(name);
    }
    assertEquals(order, names(dir));
    assertEquals(order.subList(2, order.size()), namesIn(page(dir, "日本")));
  }

  @Test
  void aLargeDirectoryComesInPages() throws IOException {
    List<String> all = IntStream.range(0, 1010).mapToObj("d%04d"::formatted).toList();
    for (String name : all) {
      mkdir(name);
    }
    DirectoryListing first = page(dir, "");
    assertEquals(all.subList(0, 1000), namesIn(first));
    assertEquals(10, first.getRemainingEntries());

    // The name that a page starts after need not exist any more.
    fs.delete(path("d0999"), false);
    DirectoryListing second = page(dir, "d0999");
    assertEquals(all.subList(1000, 1010), namesIn(second));
    assertFalse(second.hasMore());
    assertEquals(1009, names(dir).size());
  }

  @Test
  void aFileListsAsItself() throws IOException {
    Path file = write("file", 10);
    assertEquals(List.of(""), namesIn(page(file, "")));
    assertEquals(List.of("file"), names(file));
  }

  @Test
  void aLocatedListingCarriesEachFilesBlocks() throws IOException {
    mkdir("a-directory");
    write("b-empty", 0);
    awaitReplicas(write("c-data", BLOCK + 5), 3);
    RemoteIterator<LocatedFileStatus> entries = fs.listLocatedStatus(dir);
    assertTrue(entries.next().isDirectory());
    assertThat(entries.next().getBlockLocations()).isEmpty();
    BlockLocation[] located = entries.next().getBlockLocations();
    assertFalse(entries.hasNext());
    assertThat(located).extracting(BlockLocation::getOffset).containsExactly(0L, (long) BLOCK);
    assertThat(located).extracting(BlockLocation::getLength).containsExactly((long) BLOCK, 5L);
    for (BlockLocation block : located) {
      assertThat(block.getNames()).hasSize(3).doesNotHaveDuplicates();
      assertThat(block.getStorageIds()).hasSize(3);
      assertThat(block.getTopologyPaths()).allMatch(place -> place.startsWith("/"));
    }
  }
}

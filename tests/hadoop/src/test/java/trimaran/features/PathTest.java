package trimaran.features;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static trimaran.support.Cluster.bytes;
import static trimaran.support.Cluster.inodePath;

import java.io.FileNotFoundException;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import org.apache.hadoop.fs.FSDataInputStream;
import org.apache.hadoop.fs.FileStatus;
import org.apache.hadoop.fs.InvalidPathHandleException;
import org.apache.hadoop.fs.Options.HandleOpt;
import org.apache.hadoop.fs.PartialListing;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.PathHandle;
import org.apache.hadoop.fs.RemoteIterator;
import org.junit.jupiter.api.Test;
import trimaran.support.ClusterCase;

/** Other ways to reach files: by inode id, by handle, and many directories in one call. */
class PathTest extends ClusterCase {
  @Test
  void anInodePathFollowsItsFile() throws IOException {
    Path file = inodePath(status(write("old/file", 10)).getFileId());
    Path parent = inodePath(status(path("old")).getFileId());
    fs.rename(path("old"), path("new"));
    assertContent(bytes(10), file);
    assertContent(bytes(10), new Path(parent, "file"));
    assertEquals(status(dir).getFileId(), namenode().getFileInfo(parent + "/..").getFileId());
    write(fs, new Path(parent, "sibling"), bytes(0));
    assertEquals(List.of("file", "sibling"), names(path("new")));

    fs.delete(path("new"), true);
    assertRefused(FileNotFoundException.class, () -> fs.open(file));
    assertRefused(FileNotFoundException.class, () -> fs.open(new Path("/.reserved/.inodes/x")));
  }

  @Test
  void anInodePathStillNeedsTheWayThere() throws IOException {
    Path file = inodePath(status(write("locked/file", 10)).getFileId());
    chmod(path("locked"), 0700);
    assertDenied(() -> as("bob").open(file));
  }

  @Test
  void aRawPathIsThePlainOne() throws IOException {
    assertContent(bytes(10), new Path("/.reserved/raw" + write("file", 10)));
  }

  @Test
  void aHandleSurvivesOnlyWhatItAllows() throws IOException {
    FileStatus file = fs.getFileStatus(write("file", 10));
    PathHandle anywhere = fs.getPathHandle(file, HandleOpt.content());
    PathHandle exact = fs.getPathHandle(file, HandleOpt.exact());
    fs.rename(path("file"), path("moved"));
    write("file", 10);
    try (FSDataInputStream in = fs.open(anywhere)) {
      assertArrayEquals(bytes(10), in.readAllBytes());
    }
    assertThrows(InvalidPathHandleException.class, () -> fs.open(exact));
    fs.setTimes(path("moved"), 1000, -1);
    assertThrows(InvalidPathHandleException.class, () -> fs.open(anywhere));
  }

  @Test
  void aBatchedListingSpansPagesAndReportsEachFailure() throws IOException {
    List<Path> expected = new ArrayList<>();
    for (int n = 0; n < 1010; n++) {
      expected.add(mkdir("%s/%04d".formatted(n < 600 ? "a" : "b", n)));
    }
    expected.add(write("file", 0));
    List<Path> found = new ArrayList<>();
    List<Path> missing = new ArrayList<>();
    RemoteIterator<PartialListing<FileStatus>> parts = fs.batchedListStatusIterator(
        List.of(path("a"), path("missing"), mkdir("empty"), path("b"), path("file")));
    while (parts.hasNext()) {
      PartialListing<FileStatus> part = parts.next();
      try {
        part.get().forEach(entry -> found.add(Path.getPathWithoutSchemeAndAuthority(entry.getPath())));
      } catch (FileNotFoundException e) {
        missing.add(part.getListedPath());
      }
    }
    assertEquals(expected, found);
    assertEquals(List.of(path("missing")), missing);
  }
}

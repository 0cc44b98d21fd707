package trimaran.basics;

import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static trimaran.support.Cluster.bytes;

import java.io.IOException;
import java.util.List;
import org.apache.hadoop.fs.Options.Rename;
import org.apache.hadoop.fs.ParentNotDirectoryException;
import org.apache.hadoop.fs.Path;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import trimaran.support.ClusterCase;

/** The two renames: FileSystem's answers false where FileContext's throws. */
class RenameTest extends ClusterCase {
  @BeforeEach
  void makeTree() throws IOException {
    write("file", 0);
    write("other", 0);
    write("full/file", 0);
    mkdir("empty");
  }

  private void rename2(String source, String target, Rename option) throws IOException {
    fs.rename(path(source), path(target), option);
  }

  @Test
  void aMoveKeepsIdsAndDataAndTouchesBothParents() throws IOException {
    long id = status(write("full/sub/data", 100)).getFileId();
    fs.setTimes(path("full"), 1000, -1);
    fs.setTimes(path("empty"), 1000, -1);
    assertTrue(fs.rename(path("full/sub"), path("empty/moved")));
    assertFalse(fs.exists(path("full/sub")));
    assertEquals(id, status(path("empty/moved/data")).getFileId());
    assertContent(bytes(100), path("empty/moved/data"));
    assertThat(status(path("full")).getModificationTime()).isGreaterThan(1000);
    assertThat(status(path("empty")).getModificationTime()).isGreaterThan(1000);
  }

  @Test
  void renameMovesIntoAnExistingDirectory() throws IOException {
    assertTrue(fs.rename(path("full"), path("empty")));
    assertEquals(List.of("file"), names(path("empty/full")));
  }

  @ParameterizedTest
  @CsvSource({
    "missing, new, false",
    "file, file, true",
    "full, full, false",
    "full, full/below, false",
    "file, missing/new, false",
    "file, other, false",
    "full, file, false",
    "file, full, false",
  })
  void renameChangesNothing(String source, String target, boolean answer) throws IOException {
    assertEquals(answer, fs.rename(path(source), path(target)));
    assertUnchanged();
  }

  @ParameterizedTest
  @CsvSource({
    "missing, new, NONE, java.io.FileNotFoundException",
    "file, missing/new, NONE, java.io.FileNotFoundException",
    "file, file, OVERWRITE, org.apache.hadoop.fs.FileAlreadyExistsException",
    "file, other, NONE, org.apache.hadoop.fs.FileAlreadyExistsException",
    "full, empty, NONE, org.apache.hadoop.fs.FileAlreadyExistsException",
    "file, other/new, NONE, org.apache.hadoop.fs.ParentNotDirectoryException",
    "full, full/below, NONE, java.io.IOException",
    "file, empty, OVERWRITE, java.io.IOException",
    "empty, file, OVERWRITE, java.io.IOException",
    "empty, full, OVERWRITE, java.io.IOException",
  })
  void rename2Refuses(String source, String target, Rename option, String exception)
      throws IOException {
    assertRefused(exception, () -> rename2(source, target, option));
    assertUnchanged();
  }

  private void assertUnchanged() throws IOException {
    assertEquals(List.of("empty", "file", "full", "other"), names(dir));
    assertEquals(List.of("file"), names(path("full")));
  }

  @Test
  void rename2ReplacesAFileOrAnEmptyDirectory() throws IOException {
    write("new", 100);
    rename2("new", "file", Rename.OVERWRITE);
    assertContent(bytes(100), path("file"));
    rename2("full", "empty", Rename.OVERWRITE);
    assertEquals(List.of("empty", "file", "other"), names(dir));
    assertEquals(List.of("file"), names(path("empty")));
    assertEquals(3, fs.getContentSummary(dir).getFileCount());
  }

  @Test
  void theRootStaysPut() throws IOException {
    Path root = new Path("/");
    assertFalse(fs.rename(root, path("new")));
    assertRefused(IOException.class, () -> fs.rename(root, path("new"), Rename.NONE));
    assertRefused(IOException.class, () -> fs.rename(path("empty"), root, Rename.OVERWRITE));
  }

  @Test
  void renameRefusesAFileAsTheNewParent() {
    assertRefused(ParentNotDirectoryException.class, () -> fs.rename(path("file"), path("other/x")));
  }
}

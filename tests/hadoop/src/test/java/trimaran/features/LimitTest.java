package trimaran.features;

import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import org.apache.hadoop.HadoopIllegalArgumentException;
import org.apache.hadoop.fs.InvalidPathException;
import org.apache.hadoop.fs.Path;
import org.junit.jupiter.api.Test;
import trimaran.support.ClusterCase;

/** Each limit admits its last value and refuses the next. */
class LimitTest extends ClusterCase {
  private static final String LIMIT = "org.apache.hadoop.hdfs.protocol.FSLimitException$";
  /** As in settings/features.conf. */
  private static final int MAX_DIRECTORY_ITEMS = 1200;

  @Test
  void aNameHasAtMost255Bytes() throws IOException {
    Path longest = mkdir("é".repeat(127) + "x");
    String tooLong = "é".repeat(128);
    String refusal = LIMIT + "PathComponentTooLongException";
    assertRefused(refusal, () -> mkdir(tooLong), "limit=255 length=256");
    assertRefused(refusal, () -> write(tooLong, 0));
    assertRefused(refusal, () -> fs.rename(longest, path(tooLong)));
  }

  @Test
  void aPathHasAtMost1000Names() throws IOException {
    mkdir("d/".repeat(999));
    assertRefused(IOException.class, () -> mkdir("d/".repeat(1000)), "too long", "1000 levels");
  }

  @Test
  void aDirectoryHoldsALimitedNumberOfEntries() throws IOException {
    for (int n = 0; n < MAX_DIRECTORY_ITEMS; n++) {
      mkdir("full/" + n);
    }
    String refusal = LIMIT + "MaxDirectoryItemsExceededException";
    assertRefused(refusal, () -> mkdir("full/more"), "limit=" + MAX_DIRECTORY_ITEMS);
    assertRefused(refusal, () -> write("full/more", 0));
    assertRefused(refusal, () -> fs.rename(mkdir("outside"), path("full/more")));
    assertTrue(fs.rename(path("full/0"), path("full/renamed")));
  }

  @Test
  void xattrsAreLimitedInSizeAndNumber() throws IOException {
    fs.setXAttr(dir, "user.a", new byte[16383]);
    assertRefused(
        HadoopIllegalArgumentException.class,
        () -> fs.setXAttr(dir, "user.a", new byte[16384]),
        "The XAttr is too big");
    for (int n = 1; n < 32; n++) {
      fs.setXAttr(dir, "user.n" + n, null);
    }
    assertRefused(IOException.class, () -> fs.setXAttr(dir, "user.more", null), "limit of 32");
  }

  @Test
  void blockSizeAndReplicationHaveBounds() throws IOException {
    Path file = path("file");
    assertRefused(
        IOException.class,
        () -> fs.create(file, false, 4096, (short) 3, BLOCK - 512),
        "dfs.namenode.fs-limits.min-block-size");
    assertRefused(IOException.class, () -> fs.create(file, (short) 513), "exceeds maximum");
    assertFalse(fs.exists(file));
  }

  @Test
  void reservedNamesCannotBeTaken() {
    assertRefused(HadoopIllegalArgumentException.class, () -> mkdir(".snapshot"), "reserved name");
    assertRefused(InvalidPathException.class, () -> fs.create(new Path("/.reserved")));
  }
}

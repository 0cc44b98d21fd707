package trimaran.contract;

import java.io.IOException;
import org.apache.hadoop.fs.FileContext;
import org.apache.hadoop.fs.FileContextCreateMkdirBaseTest;
import org.apache.hadoop.fs.FileContextMainOperationsBaseTest;
import org.apache.hadoop.fs.FileContextPermissionBase;
import org.apache.hadoop.fs.FileContextTestHelper;
import org.apache.hadoop.fs.FileContextURIBase;
import org.apache.hadoop.fs.FileContextUtilBase;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.ipc.RemoteException;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.BeforeEach;
import trimaran.support.Cluster;

/** Hadoop's suites for the FileContext API, which takes its defaults from the server. */
final class FileContexts {
  private static final String ROOT = "/tmp/file-context";

  private FileContexts() {}

  private static FileContext connect() throws IOException {
    FileContext context = FileContext.getFileContext(Cluster.configuration());
    context.mkdir(context.getHomeDirectory(), FileContext.DEFAULT_PERM, true);
    return context;
  }

  static class MainOperations extends FileContextMainOperationsBaseTest {
    @BeforeAll
    static void connectOnce() throws IOException {
      fc = connect();
    }

    @Override
    protected FileContextTestHelper createFileContextHelper() {
      return new FileContextTestHelper(ROOT);
    }

    @Override
    protected Path getDefaultWorkingDirectory() {
      return fc.getHomeDirectory();
    }

    @Override
    protected IOException unwrapException(IOException e) {
      return e instanceof RemoteException remote ? remote.unwrapRemoteException() : e;
    }

    @Override
    protected boolean listCorruptedBlocksSupported() {
      return true;
    }
  }

  static class CreateMkdir extends FileContextCreateMkdirBaseTest {
    @BeforeAll
    static void connectOnce() throws IOException {
      fc = connect();
    }

    @Override
    protected FileContextTestHelper createFileContextHelper() {
      return new FileContextTestHelper(ROOT);
    }
  }

  static class Permission extends FileContextPermissionBase {
    @Override
    protected FileContext getFileContext() throws IOException {
      return connect();
    }

    @Override
    protected FileContextTestHelper getFileContextHelper() {
      return new FileContextTestHelper(ROOT);
    }
  }

  static class Uri extends FileContextURIBase {
    @BeforeEach
    @Override
    public void setUp() throws IOException {
      fc1 = connect();
      fc2 = connect();
    }
  }

  static class Util extends FileContextUtilBase {
    @BeforeEach
    @Override
    public void setUp() throws Exception {
      fc = connect();
      super.setUp();
    }
  }
}

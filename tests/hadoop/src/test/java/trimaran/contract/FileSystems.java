package trimaran.contract;

import static org.junit.jupiter.api.Assertions.assertDoesNotThrow;

import java.io.IOException;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FSMainOperationsBaseTest;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.FileSystemContractBaseTest;
import org.apache.hadoop.security.UserGroupInformation;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.function.Executable;
import trimaran.support.Cluster;

/** Hadoop's older suites for the FileSystem API. */
final class FileSystems {
  private FileSystems() {}

  static class Base extends FileSystemContractBaseTest {
    @BeforeEach
    void connect() throws IOException {
      Configuration conf = Cluster.configuration();
      conf.set("fs.permissions.umask-mode", TEST_UMASK);
      fs = Cluster.connect(conf);
    }

    @AfterEach
    @Override
    public void tearDown() throws Exception {
      super.tearDown();
      fs.close();
    }

    @Override
    protected String getDefaultWorkingDirectory() {
      return fs.getHomeDirectory().toUri().getPath();
    }
  }

  static class MainOperations extends FSMainOperationsBaseTest {
    private static final String USER = "ordinary";

    MainOperations() {
      super("/tmp/file-system");
    }

    @Override
    protected FileSystem createFileSystem() throws IOException {
      return Cluster.connect(Cluster.configuration());
    }

    /** For the two cases that expect to be denied, which a superuser never is. */
    private void asOrdinaryUser(Executable test) {
      FileSystem admin = fSys;
      assertDoesNotThrow(() -> {
        admin.setOwner(getTestRootPath(admin, "test"), USER, null);
        UserGroupInformation user = UserGroupInformation.createRemoteUser(USER);
        try (FileSystem ordinary = Cluster.connect(admin.getConf(), user)) {
          fSys = ordinary;
          test.execute();
        } finally {
          fSys = admin;
        }
      });
    }

    @Test
    @Override
    public void testListStatusThrowsExceptionForUnreadableDir() {
      asOrdinaryUser(super::testListStatusThrowsExceptionForUnreadableDir);
    }

    @Test
    @Override
    public void testGlobStatusThrowsExceptionForUnreadableDir() {
      asOrdinaryUser(super::testGlobStatusThrowsExceptionForUnreadableDir);
    }
  }
}

package trimaran.contract;

import java.io.IOException;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FSMainOperationsBaseTest;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.FileSystemContractBaseTest;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.security.UserGroupInformation;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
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
    private static final String ROOT = "/tmp/file-system";
    private static final String USER = "ordinary";

    MainOperations() {
      super(ROOT + "/work");
    }

    /** Two cases expect to be denied, which a superuser never is. */
    @Override
    protected FileSystem createFileSystem() throws IOException {
      Configuration conf = Cluster.configuration();
      try (FileSystem admin = Cluster.connect(conf)) {
        admin.mkdirs(new Path(ROOT));
        admin.setOwner(new Path(ROOT), USER, null);
      }
      return Cluster.connect(conf, UserGroupInformation.createRemoteUser(USER));
    }
  }
}

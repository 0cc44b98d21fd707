package trimaran.features;

import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNotEquals;
import static org.junit.jupiter.api.Assertions.assertNotNull;
import static org.junit.jupiter.api.Assertions.assertNull;

import java.io.IOException;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.util.Comparator;
import java.util.EnumSet;
import java.util.List;
import java.util.Set;
import java.util.stream.Stream;
import org.apache.hadoop.crypto.CryptoProtocolVersion;
import org.apache.hadoop.fs.CacheFlag;
import org.apache.hadoop.fs.CreateFlag;
import org.apache.hadoop.fs.Options.Rename;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.XAttr;
import org.apache.hadoop.fs.XAttrSetFlag;
import org.apache.hadoop.fs.permission.FsAction;
import org.apache.hadoop.hdfs.AddBlockFlag;
import org.apache.hadoop.hdfs.protocol.CacheDirectiveInfo;
import org.apache.hadoop.hdfs.protocol.CachePoolInfo;
import org.apache.hadoop.hdfs.protocol.ClientProtocol;
import org.apache.hadoop.hdfs.protocol.DatanodeInfo;
import org.apache.hadoop.hdfs.protocol.ErasureCodingPolicy;
import org.apache.hadoop.hdfs.protocol.ExtendedBlock;
import org.apache.hadoop.hdfs.protocol.HdfsConstants.DatanodeReportType;
import org.apache.hadoop.hdfs.protocol.HdfsConstants.ReencryptAction;
import org.apache.hadoop.hdfs.protocol.HdfsConstants.RollingUpgradeAction;
import org.apache.hadoop.hdfs.protocol.LocatedBlock;
import org.apache.hadoop.hdfs.protocol.OpenFilesIterator.OpenFilesType;
import org.apache.hadoop.hdfs.protocol.SystemErasureCodingPolicies;
import org.apache.hadoop.io.EnumSetWritable;
import org.apache.hadoop.io.Text;
import org.apache.hadoop.ipc.RemoteException;
import org.apache.hadoop.ipc.RpcNoSuchMethodException;
import org.apache.hadoop.security.token.Token;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;
import trimaran.support.ClusterCase;

/** Every method of ClientProtocol answers, or refuses with an error that a client can read. */
class ProtocolTest extends ClusterCase {
  /** These would change the whole cluster, so an ordinary user sends them and must be refused. */
  private static final Set<String> ADMINISTRATIVE = Set.of(
      "addCachePool", "addErasureCodingPolicies", "allowSnapshot", "disableErasureCodingPolicy",
      "enableErasureCodingPolicy", "finalizeUpgrade", "metaSave", "refreshNodes",
      "restoreFailedStorage", "rollEdits", "saveNamespace", "setBalancerBandwidth");

  static Stream<Method> methods() {
    return Stream.of(ClientProtocol.class.getMethods()).sorted(Comparator.comparing(Method::toString));
  }

  @ParameterizedTest
  @MethodSource("methods")
  void answersOrRefuses(Method method) throws Exception {
    Object[] arguments = new Object[method.getParameterCount()];
    for (int i = 0; i < arguments.length; i++) {
      arguments[i] = argument(method, i);
    }
    boolean administrative = ADMINISTRATIVE.contains(method.getName());
    ClientProtocol namenode = administrative ? as("carol").getClient().getNamenode() : namenode();
    try {
      method.invoke(namenode, arguments);
      assertFalse(administrative, "an ordinary user was let through");
    } catch (InvocationTargetException e) {
      // Anything local means a dropped connection or a reply that could not be decoded.
      assertThat(e.getCause()).isInstanceOf(RemoteException.class);
      RemoteException refusal = (RemoteException) e.getCause();
      assertThat(refusal.getClassName()).matches("(java|org[.]apache[.]hadoop)[.].+");
      assertNotEquals(RpcNoSuchMethodException.class.getName(), refusal.getClassName());
      assertThat(refusal.getMessage()).isNotBlank();
    }
    assertNotNull(namenode.getFileInfo("/"), "the connection still works");
  }

  /** Well formed, though often meaningless. Every string is a path that the test owns. */
  private Object argument(Method method, int index) throws IOException {
    String name = method.getName();
    ExtendedBlock block = new ExtendedBlock("no-such-pool", 1, 0, 1);
    String own = mkdir("own").toString();
    return switch (method.getParameterTypes()[index].getSimpleName()) {
      case "String" -> own;
      case "String[]" -> name.equals("getBatchedListing") || name.equals("concat")
          ? new String[] {own}
          : new String[0];
      case "long" -> 1L;
      case "int" -> 1;
      case "short" -> (short) 1;
      case "boolean" -> true;
      case "byte[]" -> new byte[0];
      case "List" -> List.of();
      case "EnumSet" -> switch (name) {
        case "listOpenFiles" -> EnumSet.of(OpenFilesType.ALL_OPEN_FILES);
        case "setXAttr" -> EnumSet.allOf(XAttrSetFlag.class);
        case "addBlock" -> EnumSet.noneOf(AddBlockFlag.class);
        default -> EnumSet.noneOf(CacheFlag.class);
      };
      case "EnumSetWritable" -> new EnumSetWritable<>(
          EnumSet.of(name.equals("append") ? CreateFlag.APPEND : CreateFlag.CREATE));
      case "CacheDirectiveInfo" -> name.equals("modifyCacheDirective")
          ? new CacheDirectiveInfo.Builder().setId(1L).build()
          : new CacheDirectiveInfo.Builder().setPath(dir).setPool("pool").build();
      case "CachePoolInfo" -> new CachePoolInfo("pool");
      case "CryptoProtocolVersion[]" -> CryptoProtocolVersion.supported();
      case "DatanodeID[]", "DatanodeInfo[]" -> new DatanodeInfo[0];
      case "DatanodeReportType" -> DatanodeReportType.ALL;
      case "ErasureCodingPolicy[]" ->
          new ErasureCodingPolicy[] {SystemErasureCodingPolicies.getPolicies().get(0)};
      case "ExtendedBlock" -> block;
      case "FsAction" -> FsAction.READ;
      case "FsPermission" -> mode(0755);
      case "LocatedBlock[]" -> new LocatedBlock[0];
      case "ReencryptAction" -> ReencryptAction.START;
      case "Rename[]" -> new Rename[] {Rename.NONE};
      case "RollingUpgradeAction" -> RollingUpgradeAction.QUERY;
      case "SafeModeAction" -> quietSafeModeAction(method.getParameterTypes()[index]);
      case "StorageType" -> null;
      case "Text" -> new Text("renewer");
      case "Token" -> new Token<>();
      case "XAttr" -> new XAttr.Builder().setNameSpace(XAttr.NameSpace.USER).setName("a").build();
      default -> throw new IllegalArgumentException("no sample for " + method + " at " + index);
    };
  }

  /** By name, because the wire's enum is deprecated in favour of FileSystem's. */
  private static Object quietSafeModeAction(Class<?> type) {
    return Stream.of(type.getEnumConstants())
        .filter(action -> action.toString().equals("SAFEMODE_GET"))
        .findAny()
        .orElseThrow();
  }

  @Test
  void callsMadeBehindTheUsersBackGetHarmlessAnswers() throws IOException {
    String path = dir.toString();
    assertNull(namenode().getEZForPath(path));
    assertNull(namenode().getErasureCodingPolicy(path));
    assertNull(namenode().getDelegationToken(new Text("renewer")));
    assertNull(namenode().getDataEncryptionKey());
    assertNull(namenode().rollingUpgrade(RollingUpgradeAction.QUERY));
    assertEquals(new Path("/"), namenode().getEnclosingRoot(path));
    assertFalse(fs.listEncryptionZones().hasNext());
    assertFalse(fs.listCachePools().hasNext());
    assertFalse(fs.listCacheDirectives(null).hasNext());
    assertThat(fs.getSnapshottableDirListing()).isNullOrEmpty();
    assertThat(fs.getSlowDatanodeStats()).isEmpty();
    assertEquals(0, namenode().getECBlockGroupStats().getCorruptBlockGroups());
    namenode().renewLease("no-such-client", null);
    fs.setErasureCodingPolicy(dir, "replication");
    fs.unsetErasureCodingPolicy(dir);
  }
}

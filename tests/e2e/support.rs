//! Running a test on a cluster, and the steps that many tests share.

use std::fmt::Debug;
use std::io::Write;
use std::num::NonZero;
use std::sync::LazyLock;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use tokio::process::Command;
use tokio::sync::Semaphore;
use trimaran_proto::ErrorKind;
use trimaran_proto::api::NamenodeStatus;
use trimaran_proto::hadoop::{Datanode, LocatedBlock};
use trimaran_tests::light::{Client, calls, is_refusal, read_replica};
use trimaran_tests::{Cluster, NAMENODES, Setup, System, eventually, programs};

pub const DATANODES: [&str; 3] = ["dn1", "dn2", "dn3"];
/// For the tests that are ignored by default, and for whole Java suites.
pub const LONG: Duration = Duration::from_secs(1800);
const SHORT: Duration = Duration::from_secs(240);

/// A cluster is six processes or more, and its clients are often JVMs.
static CLUSTERS: LazyLock<Semaphore> =
    LazyLock::new(|| Semaphore::new((std::thread::available_parallelism().map_or(1, NonZero::get) / 2).clamp(2, 8)));

pub fn on_cluster(test: impl AsyncFnOnce(&Cluster) -> Result<()>) {
    on_cluster_with(Setup::default(), test);
}

pub fn on_cluster_with(setup: Setup, test: impl AsyncFnOnce(&Cluster) -> Result<()>) {
    on_cluster_for(SHORT, setup, test);
}

/// Besides its own checks, a test fails if it outlasts `limit`, or if a node dies or panics.
pub fn on_cluster_for(limit: Duration, setup: Setup, test: impl AsyncFnOnce(&Cluster) -> Result<()>) {
    in_turn(async {
        let cluster = Cluster::start(System::Trimaran(programs::trimaran()?), setup).await?;
        let witness = Witness(&cluster);
        let checked = async {
            tokio::time::timeout(limit, test(&cluster)).await.with_context(|| format!("not done in {limit:?}"))??;
            let casualties = cluster.casualties();
            ensure!(casualties.is_empty(), "{casualties:?} died");
            cluster.nodes().iter().try_for_each(|node| {
                ensure!(!cluster.log(node).contains("panicked at"), "{node} panicked");
                Ok(())
            })
        };
        checked.await.inspect_err(|_| witness.show_logs())
    });
}

/// Runs a test that starts a cluster, once there is room for one.
pub fn in_turn(test: impl Future<Output = Result<()>>) {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().expect("a runtime");
    let outcome = runtime.block_on(async {
        let _room = CLUSTERS.acquire().await?;
        test.await
    });
    if let Err(error) = outcome {
        // Past the harness's capture, so that the cause stands beside the verdict and not only under the logs.
        let _ = writeln!(std::io::stderr(), "{}", error.to_string().lines().take(8).collect::<Vec<_>>().join("\n"));
        panic!("{error:?}");
    }
}

/// Shows the logs when an assertion fails, before the cluster's files go.
struct Witness<'a>(&'a Cluster);

impl Witness<'_> {
    fn show_logs(&self) {
        eprintln!("{}", self.0.log_tails());
    }
}

impl Drop for Witness<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.show_logs();
        }
    }
}

/// For tests that need the leader to stay put, however busy the machine is.
pub fn steady() -> Setup {
    Setup::default().set("trimaran.election-timeout=1s")
}

/// So little log is kept that a namenode soon needs a snapshot to catch up.
pub fn short_log() -> Setup {
    Setup::default().set("trimaran.checkpoint.log-bytes=65536")
}

pub fn ensure_refused<T: Debug>(outcome: Result<T>, kind: ErrorKind) -> Result<()> {
    match outcome {
        Err(error) if is_refusal(&error, kind) => Ok(()),
        other => bail!("expected {}, got {other:?}", kind.java_class()),
    }
}

/// Like `assert_eq!`, without printing kilobytes of noise.
#[track_caller]
pub fn assert_bytes(found: &[u8], expected: &[u8]) {
    let common = found.iter().zip(expected).take_while(|(a, b)| a == b).count();
    assert!(found == expected, "got {} bytes for {}; the first {common} agree", found.len(), expected.len());
}

/// The stock `hdfs dfs ARGS`, in a JVM set for short runs.
pub fn dfs(cluster: &Cluster, args: &[&str]) -> Command {
    let mut command = cluster.hdfs("dfs");
    command.env("HADOOP_OPTS", "-XX:+UseSerialGC -XX:TieredStopAtLevel=1").current_dir(cluster.scratch("")).args(args);
    command
}

pub fn sdk(cluster: &Cluster) -> Result<trimaran_client::Client> {
    Ok(trimaran_client::Client::from_conf_dir(cluster.conf_dir())?)
}

pub async fn describe(cluster: &Cluster, namenode: &str) -> Result<NamenodeStatus> {
    let (sdk, address) = (sdk(cluster)?, cluster.rpc_address(namenode)?.to_string());
    let index = sdk.config().namenodes.iter().position(|known| *known == address).context("an unknown namenode")?;
    Ok(sdk.describe_namenode(index).await?)
}

/// Waits until `namenode` has applied all that the leader has now.
pub async fn catch_up(cluster: &Cluster, namenode: &str) -> Result<()> {
    let goal = describe(cluster, cluster.leader().await?).await?.applied_index;
    eventually(&format!("{namenode} to apply entry {goal}"), async || {
        Ok(describe(cluster, namenode).await.is_ok_and(|status| status.applied_index >= goal))
    })
    .await
}

pub async fn await_log(cluster: &Cluster, node: &str, text: &str, times: usize) -> Result<()> {
    eventually(&format!("{node} to log {text:?}"), async || Ok(cluster.log(node).matches(text).count() >= times)).await
}

/// Kills the leader, waits for its successor, and returns the dead one.
pub async fn kill_leader(cluster: &Cluster) -> Result<&'static str> {
    let leader = cluster.leader().await?;
    cluster.kill(&[leader]).await?;
    cluster.leader().await?;
    Ok(leader)
}

/// Makes `heir` lead, by leaving it the only running namenode that has the newest entry.
pub async fn crown(cluster: &Cluster, heir: &str) -> Result<()> {
    let leader = cluster.leader().await?;
    if leader != heir {
        let third = NAMENODES.into_iter().find(|&other| other != leader && other != heir).context("no third")?;
        cluster.kill(&[third]).await?;
        let (mut client, marker) = (cluster.client()?, "/crowning");
        client.affirm(&calls::mkdirs(marker)).await?;
        client.affirm(&calls::delete(marker)).await?;
        cluster.kill(&[leader]).await?;
        cluster.restart(&[third]).await?;
    }
    ensure!(cluster.leader().await? == heir, "a namenode that lacks committed entries was elected");
    Ok(())
}

/// Makes directories under `/filler` until every running namenode has dropped the log that a
/// stopped one would need next. Returns how many it made.
pub async fn outrun(cluster: &Cluster) -> Result<usize> {
    let mut client = cluster.client()?;
    client.affirm(&calls::mkdirs("/filler")).await?;
    let needed = describe(cluster, cluster.leader().await?).await?.applied_index;
    let mut made = 0;
    for namenode in NAMENODES.into_iter().filter(|namenode| cluster.is_running(namenode)) {
        eventually("the log to be purged", async || {
            for _ in 0..50 {
                client.affirm(&calls::mkdirs(&format!("/filler/{made:0200}"))).await?;
                made += 1;
            }
            Ok(describe(cluster, namenode).await?.purged_index > needed)
        })
        .await?;
    }
    Ok(made)
}

/// The names of the nodes that serve as `datanodes`.
pub fn names_of(cluster: &Cluster, datanodes: &[Datanode]) -> Result<Vec<String>> {
    let serves = |node: &String, port| {
        cluster.listeners(node).is_ok_and(|addresses| addresses.iter().any(|address| u32::from(address.port()) == port))
    };
    let name = |datanode: &Datanode| {
        let node = cluster.nodes().into_iter().find(|node| serves(node, datanode.address.transfer_port));
        node.with_context(|| format!("no node serves as {datanode:?}"))
    };
    datanodes.iter().map(name).collect()
}

/// The pipeline without the member at this position.
pub fn without(mut located: LocatedBlock, member: usize) -> LocatedBlock {
    located.datanodes.remove(member);
    located.volumes.remove(member);
    located
}

/// Waits for a file to close, asking nothing but whether it has.
pub async fn await_closed(client: &mut Client, path: &str) -> Result<()> {
    eventually(&format!("{path} to close"), async || Ok(client.call(&calls::is_file_closed(path)).await?.verdict)).await
}

/// Takes a file from its writer, as HBase and Flink do.
pub async fn recover(client: &mut Client, path: &str) -> Result<()> {
    client.call(&calls::recover_lease(path, client.holder())).await?;
    await_closed(client, path).await
}

/// Checks that a closed file holds `expected`, on every replica that the namenode names.
pub async fn ensure_replicas_hold(client: &mut Client, path: &str, expected: &[u8]) -> Result<()> {
    let file = client.locate(path).await?;
    ensure!(!file.open && file.length == expected.len() as u64, "expected {} bytes in {file:?}", expected.len());
    for located in &file.blocks {
        let (start, length) = (located.offset as usize, located.block.length());
        ensure!(!located.datanodes.is_empty(), "{path} has a block with no replica");
        for datanode in &located.datanodes {
            let replica = read_replica(&Default::default(), datanode, &located.block, 0..length).await?;
            assert_bytes(&replica, &expected[start..start + length as usize]);
        }
    }
    Ok(())
}

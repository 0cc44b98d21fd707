//! The steps that tests of replicas share. They keep all their files in the root directory.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use trimaran_proto::api::{Block, CheckedBlock, ClusterStatus, ServiceState};
use trimaran_proto::hadoop::LocatedBlock;
use trimaran_proto::{BlockId, DatanodeId, VolumeId};
pub use trimaran_tests::health::block_files;
use trimaran_tests::health::{ensure_healthy, ensure_settled, live_replicas};
use trimaran_tests::light::Layout;
use trimaran_tests::simulated::{Fleet, Node, Shape};
use trimaran_tests::{Admin, Cluster, Setup, eventually, until_ok};

use crate::support::*;

/// Long enough for the leader's duties to have gone round several times.
pub const A_WHILE: Duration = Duration::from_millis(1500);
const HEARTBEAT_INTERVAL: Duration = Duration::from_millis(200);

/// Runs a test on namenodes that have only the simulated datanodes that it enlists.
pub fn on_fleet(setup: Setup, test: impl AsyncFnOnce(&Cluster, &Fleet, &Admin) -> Result<()>) {
    on_cluster_with(setup.datanodes(0), async |cluster| {
        test(cluster, &Fleet::new(cluster, HEARTBEAT_INTERVAL)?, &Admin::of(cluster)?).await
    });
}

/// Starts simulated datanodes, and waits until they can be given blocks.
pub async fn enlist<const N: usize>(fleet: &Fleet, admin: &Admin, shapes: [Shape; N]) -> Result<[Arc<Node>; N]> {
    let nodes = shapes.map(|shape| fleet.add(&shape));
    await_fresh(admin, &nodes.each_ref().map(|node| node.id())).await?;
    Ok(nodes)
}

pub fn alike<const N: usize>() -> [Shape; N] {
    std::array::from_fn(|_| Shape::default())
}

/// One replica on each of `nodes`.
pub fn on(nodes: &[&Arc<Node>]) -> Layout {
    Layout::on(nodes.iter().map(|node| node.ip()))
}

pub fn id_of(located: &LocatedBlock) -> BlockId {
    BlockId(located.block.id)
}

pub fn pipeline_of(located: &LocatedBlock) -> Result<Vec<DatanodeId>> {
    located.datanodes.iter().map(|datanode| Ok(datanode.address.uuid.parse()?)).collect()
}

/// The ids of real datanodes.
pub async fn ids_of(cluster: &Cluster, datanodes: &[impl AsRef<str>]) -> Result<Vec<DatanodeId>> {
    let (admin, mut ids) = (Admin::of(cluster)?, Vec::new());
    for datanode in datanodes {
        ids.push(admin.id_at(&cluster.transfer_address(datanode.as_ref())?).await?);
    }
    Ok(ids)
}

pub async fn await_fresh(admin: &Admin, datanodes: &[DatanodeId]) -> Result<()> {
    eventually("datanodes to be live", async || {
        let reports = admin.datanodes().await?;
        let fresh = reports.iter().filter(|report| report.live && !report.stale);
        Ok(fresh.filter(|report| datanodes.contains(&report.datanode.id)).count() == datanodes.len())
    })
    .await
}

pub async fn await_dead(admin: &Admin, datanode: DatanodeId) -> Result<()> {
    eventually("a datanode to be declared dead", async || Ok(!admin.datanode(datanode).await?.live)).await
}

pub async fn ensure_service(admin: &Admin, datanodes: &[DatanodeId], state: ServiceState) -> Result<()> {
    for &id in datanodes {
        let report = admin.datanode(id).await?;
        ensure!(report.service() == state, "{id} is {:?}, not {state:?}", report.service());
    }
    Ok(())
}

pub async fn await_service(admin: &Admin, datanodes: &[DatanodeId], state: ServiceState) -> Result<()> {
    until_ok("datanodes to change state", async || ensure_service(admin, datanodes, state).await).await
}

pub async fn await_status(admin: &Admin, what: &str, holds: impl Fn(&ClusterStatus) -> bool) -> Result<()> {
    until_ok(what, async || {
        let status = admin.status().await?;
        ensure!(holds(&status), "{status:?}");
        Ok(())
    })
    .await
}

/// Waits until each volume of `nodes` has been sent the last page of an audit since the journal was cleared.
pub async fn await_audits(fleet: &Fleet, nodes: &[Arc<Node>]) -> Result<()> {
    eventually("volumes to be audited", async || {
        let audited = fleet.audited();
        Ok(nodes.iter().flat_map(|node| node.volumes()).all(|volume| audited.contains(&volume)))
    })
    .await
}

pub async fn await_healthy(admin: &Admin) -> Result<Vec<CheckedBlock>> {
    until_ok("every block to be healthy", async || ensure_healthy(admin).await).await
}

/// Waits until all is healthy, and the running simulated datanodes hold just what the namenode believes.
pub async fn settle_fleet(fleet: &Fleet, admin: &Admin) -> Result<()> {
    let comparable = |(volume, block): (VolumeId, Block)| (volume, block.id, block.stamp, block.length);
    until_ok("the fleet to settle", async || {
        let blocks = ensure_healthy(admin).await?;
        let believed: BTreeSet<_> = blocks.iter().flat_map(live_replicas).map(comparable).collect();
        let running = fleet.nodes().into_iter().filter(|node| node.is_running());
        let held: BTreeSet<_> = running.flat_map(|node| node.replicas()).map(comparable).collect();
        let [phantom, orphan] = [believed.difference(&held).next(), held.difference(&believed).next()];
        ensure!(believed == held, "believed in but absent: {phantom:?}; held but unknown: {orphan:?}");
        Ok(())
    })
    .await
}

/// Waits until all is healthy, and the real datanodes, which must all run, hold nothing else.
pub async fn settle_disks(cluster: &Cluster) -> Result<()> {
    let admin = Admin::of(cluster)?;
    until_ok("the disks to settle", async || ensure_settled(&admin).await).await
}

/// Files of many sizes, whose replicas are both small and large.
pub struct Corpus(pub Vec<(String, Vec<u8>)>);

impl Corpus {
    pub async fn write(cluster: &Cluster, files: usize, layout: &Layout) -> Result<Self> {
        const LENGTHS: [usize; 6] = [1, 4096, 70_001, 900_000, 512, 2_200_000];
        let contents = |number: usize| trimaran_tests::fixtures::noise(number as u64, LENGTHS[number % LENGTHS.len()]);
        let files: Vec<_> = (0..files).map(|number| (format!("/file{number}"), contents(number))).collect();
        let mut client = cluster.client()?;
        for (path, data) in &files {
            client.write_blocks(path, data, layout).await?;
        }
        Ok(Self(files))
    }

    /// Reads each file once, from any replica.
    pub async fn read(&self, cluster: &Cluster) -> Result<()> {
        let mut client = cluster.client()?;
        for (path, data) in &self.0 {
            assert_bytes(&client.read_file(path).await?, data);
        }
        Ok(())
    }

    /// Reads every replica that readers are told of.
    pub async fn verify(&self, cluster: &Cluster) -> Result<()> {
        let mut client = cluster.client()?;
        for (path, data) in &self.0 {
            ensure_replicas_hold(&mut client, path, data).await?;
        }
        Ok(())
    }
}

/// Kills the leader, and starts it again once another leads.
pub async fn fail_over(cluster: &Cluster) -> Result<()> {
    cluster.restart(&[kill_leader(cluster).await?]).await
}

//! A datanode's disks and resources: added, lost, away for a while, and used up.

use std::fs;

use anyhow::{Result, ensure};
use futures_util::future::join_all;
use rustix::process::{Resource, Rlimit, getrlimit, prlimit, setrlimit};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use trimaran_proto::DatanodeId;
use trimaran_proto::transfer::wire::ReadBlock;
use trimaran_proto::transfer::{ClientHeader, Operation};
use trimaran_tests::fixtures::noise;
use trimaran_tests::light::Layout;
use trimaran_tests::{Admin, Cluster, Setup, eventually, throughout, until_ok};

use crate::damage::restless_scanner;
use crate::replicas::{A_WHILE, Corpus, await_healthy, await_status, ids_of, settle_disks};
use crate::support::*;

async fn await_volumes(admin: &Admin, datanode: DatanodeId, working: usize, failed: usize) -> Result<()> {
    until_ok("volumes to come or go", async || {
        let report = admin.datanode(datanode).await?;
        ensure!((report.volumes.len(), report.failed_volumes.len()) == (working, failed), "{report:?}");
        Ok(())
    })
    .await
}

fn ensure_no_damage_was_found(cluster: &Cluster) -> Result<()> {
    ensure!(!cluster.log("dn1").contains("damaged"), "a sound replica was called damaged");
    Ok(())
}

#[test]
fn the_replicas_of_a_lost_disk_are_made_again_and_a_new_disk_takes_its_place() {
    on_cluster_with(Setup::default().volumes(2), async |cluster| {
        let (admin, dn1) = (Admin::of(cluster)?, ids_of(cluster, &["dn1"]).await?[0]);
        let corpus = Corpus::write(cluster, 24, &Layout::replicated(3)).await?;
        settle_disks(cluster).await?;
        assert!(admin.datanode(dn1).await?.volumes.iter().all(|volume| volume.replicas > 0));

        let disk = cluster.volume_dir("dn1", 1);
        fs::rename(&disk, cluster.scratch("lost"))?;
        await_volumes(&admin, dn1, 1, 1).await?;
        corpus.read(cluster).await?;
        settle_disks(cluster).await?;

        fs::create_dir(&disk)?;
        cluster.relaunch(|setup| setup).await?;
        await_volumes(&admin, dn1, 1, 1).await?;
        fs::write(disk.join("FORMAT"), "")?;
        await_volumes(&admin, dn1, 2, 0).await?;
        settle_disks(cluster).await?;
        corpus.verify(cluster).await
    });
}

#[test]
fn d7_the_only_copies_on_a_volume_that_is_away_count_again_when_it_returns() {
    on_cluster_with(restless_scanner(Setup::default().datanodes(1).volumes(2)), async |cluster| {
        let (admin, dn1) = (Admin::of(cluster)?, ids_of(cluster, &["dn1"]).await?[0]);
        let corpus = Corpus::write(cluster, 24, &Layout::replicated(1)).await?;
        let (disk, away) = (cluster.volume_dir("dn1", 2), cluster.scratch("away"));
        fs::rename(&disk, &away)?;
        await_volumes(&admin, dn1, 1, 1).await?;
        await_status(&admin, "blocks to be missed", |status| status.missing > 0).await?;
        cluster.client()?.write_blocks("/meanwhile", b"meanwhile", &Layout::replicated(1)).await?;

        fs::rename(&away, &disk)?;
        await_volumes(&admin, dn1, 2, 0).await?;
        settle_disks(cluster).await?;
        corpus.verify(cluster).await?;
        ensure_no_damage_was_found(cluster)
    });
}

#[test]
fn d7_running_out_of_descriptors_costs_no_replica() {
    on_cluster_with(restless_scanner(Setup::default().datanodes(1)), async |cluster| {
        let corpus = Corpus::write(cluster, 12, &Layout::replicated(1)).await?;
        let (pid, maximum) = (Some(cluster.pid("dn1")?), getrlimit(Resource::Nofile).maximum);
        let usual = prlimit(pid, Resource::Nofile, Rlimit { current: Some(0), maximum })?;
        eventually("the scanner to fail", async || Ok(cluster.log("dn1").contains("cannot verify a replica"))).await?;
        tokio::time::sleep(A_WHILE).await;
        prlimit(pid, Resource::Nofile, usual)?;
        settle_disks(cluster).await?;
        corpus.verify(cluster).await?;
        ensure_no_damage_was_found(cluster)
    });
}

#[test]
fn a_datanode_with_no_working_volume_says_so_and_stops() {
    on_cluster_with(Setup::default().datanodes(1).volumes(2), async |cluster| {
        cluster.kill(&["dn1"]).await?;
        fs::remove_dir_all(cluster.volume_dir("dn1", 1))?;
        fs::remove_dir_all(cluster.volume_dir("dn1", 2).join("index"))?;
        assert!(!cluster.command(cluster.dir().join("dn1/start")).status().await?.success());
        assert!(cluster.log("dn1").contains("the datanode has no working volume"));
        Ok(())
    });
}

#[test]
fn o4_thousands_of_idle_and_stalled_streams_are_capped_and_expire_while_heartbeats_go_on() {
    const STALLED: usize = 50;
    const IDLE: usize = 1450;
    const EXCESS: usize = 1000;
    let setup = (Setup::default().datanodes(1))
        .set(&format!("dfs.datanode.max.transfer.threads={}", STALLED + IDLE))
        .set("dfs.client.socket-timeout=10s")
        .set("dfs.datanode.socket.write.timeout=10s")
        .set("dfs.heartbeat.interval=200ms")
        .set("dfs.namenode.stale.datanode.interval=5s");
    on_cluster_with(setup, async |cluster| {
        let maximum = getrlimit(Resource::Nofile).maximum;
        setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })?;
        let (mut client, admin, data) = (cluster.client()?, Admin::of(cluster)?, noise(1, 16 << 20));
        client.write_blocks("/file", &data, &Layout { block_bytes: data.len(), ..Layout::replicated(1) }).await?;
        let header = ClientHeader::new(client.locate("/file").await?.blocks[0].block.clone(), "stalled");
        let read = Operation::Read(ReadBlock { header, length: data.len() as u64, ..ReadBlock::default() });
        cluster.kill(&["dn1"]).await?;
        cluster.restart(&["dn1"]).await?;
        let (address, dn1) = (cluster.transfer_address("dn1")?, ids_of(cluster, &["dn1"]).await?[0]);

        let mut streams = Vec::new();
        for number in 0..STALLED + IDLE + EXCESS {
            let mut stream = until_ok("a connection", async || Ok(TcpStream::connect(&address).await?)).await?;
            if number < STALLED {
                stream.write_all(&read.encode()).await?;
            }
            streams.push(stream);
        }
        let (idle, excess) = streams[STALLED..].split_at_mut(IDLE);
        let await_end = async |stream: &mut TcpStream| assert!(!matches!(stream.read(&mut [0]).await, Ok(1)));
        join_all(excess.iter_mut().map(await_end)).await;
        assert!(idle.iter().all(|stream| stream.try_read(&mut [0]).is_err()), "the excess was not refused first");

        let stays_fresh = throughout(LONG, async || {
            ensure!(!admin.datanode(dn1).await?.stale, "the heartbeats stopped");
            Ok(())
        });
        let expiry = async {
            join_all(idle.iter_mut().map(await_end)).await;
            eventually("the stalled reads to end", async || Ok(admin.datanode(dn1).await?.streams == 0)).await
        };
        tokio::select! {
            outcome = stays_fresh => outcome?,
            outcome = expiry => outcome?,
        }
        assert!(cluster.peak_memory("dn1")? < 300 << 20);
        await_healthy(&admin).await?;
        ensure_replicas_hold(&mut client, "/file", &data).await
    });
}

//! A writer dies or stalls, and its file closes with every byte that it flushed.

use std::time::{Duration, Instant};

use anyhow::Result;
use tokio::time::{sleep, timeout};
use trimaran_proto::ErrorKind;
use trimaran_proto::hadoop::LocatedBlock;
use trimaran_tests::fixtures::noise;
use trimaran_tests::light::{BlockWriter, Client, calls, is_refusal};
use trimaran_tests::{Cluster, Setup, eventually};

use crate::support::*;

/// Well under the minute that a datanode's ordinary timeout would take.
const RECOVERY_PATIENCE: Duration = Duration::from_secs(30);
const SOFT_LIMIT: Duration = Duration::from_secs(2);

fn short_soft_limit() -> Setup {
    Setup::default().set(&format!("trimaran.lease-soft-limit={}s", SOFT_LIMIT.as_secs()))
}

/// Leaves `/file` as a dead writer would. Returns its bytes and its pipeline's nodes.
async fn abandon_file(cluster: &Cluster) -> Result<(Vec<u8>, Vec<String>)> {
    let data = noise(1, 100_001);
    let (_, writer) = cluster.client()?.create_flushed("/file", &data).await?;
    Ok((data, names_of(cluster, &writer.located.datanodes)?))
}

/// Asks to append to `/file` until its writer's lease has been taken.
async fn take_over(client: &mut Client) -> Result<()> {
    let busy = [ErrorKind::AlreadyBeingCreated, ErrorKind::RecoveryInProgress];
    eventually("the lease to lapse", async || match client.append_file("/file", b"more").await {
        Err(error) if busy.iter().any(|&kind| is_refusal(&error, kind)) => Ok(false),
        appended => appended.map(|()| true),
    })
    .await
}

#[test]
fn a_lease_holds_while_renewed_and_is_taken_after_the_soft_limit() {
    on_cluster_with(short_soft_limit().set("trimaran.election-timeout=1s"), async |cluster| {
        let (mut writer, mut rival) = (cluster.client()?, cluster.client()?);
        let _open = writer.create_flushed("/file", b"flushed ").await?;
        let start = Instant::now();
        while start.elapsed() < 2 * SOFT_LIMIT {
            writer.call(&calls::renew_lease(writer.holder())).await?;
            ensure_refused(rival.append_file("/file", b"early").await, ErrorKind::AlreadyBeingCreated)?;
            sleep(SOFT_LIMIT / 20).await;
        }
        take_over(&mut rival).await?;
        ensure_replicas_hold(&mut rival, "/file", b"flushed more").await
    });
}

#[test]
fn a_file_closes_unasked_after_the_hard_limit() {
    on_cluster_with(short_soft_limit().set("dfs.namenode.lease-hard-limit-sec=3"), async |cluster| {
        let (data, _) = abandon_file(cluster).await?;
        let mut client = cluster.client()?;
        await_closed(&mut client, "/file").await?;
        ensure_replicas_hold(&mut client, "/file", &data).await
    });
}

#[test]
fn l1_recovery_does_not_wait_for_a_dead_or_silent_datanode() {
    on_cluster(async |cluster| {
        let (data, pipeline) = abandon_file(cluster).await?;
        cluster.pause(&pipeline[..1]).await?;
        cluster.kill(&pipeline[1..2]).await?;
        let mut client = cluster.client()?;
        timeout(RECOVERY_PATIENCE, recover(&mut client, "/file")).await??;
        ensure_replicas_hold(&mut client, "/file", &data).await
    });
}

#[test]
fn l2_asking_again_and_again_does_not_restart_a_recovery() {
    on_cluster(async |cluster| {
        let (data, pipeline) = abandon_file(cluster).await?;
        // The silent datanode makes each attempt last longer than the gap between two requests.
        cluster.pause(&pipeline[2..]).await?;
        let mut client = cluster.client()?;
        let pester = async {
            let mut connection = cluster.connect(cluster.leader().await?).await?;
            loop {
                connection.send(&calls::recover_lease("/file", "impatient"));
                connection.flush().await?;
                sleep(Duration::from_millis(100)).await;
            }
        };
        tokio::select! {
            closed = timeout(RECOVERY_PATIENCE, await_closed(&mut client, "/file")) => closed??,
            failed = pester => return failed,
        }
        ensure_replicas_hold(&mut client, "/file", &data).await
    });
}

#[test]
fn l2_a_failed_recovery_is_retried_unasked() {
    on_cluster(async |cluster| {
        let (data, pipeline) = abandon_file(cluster).await?;
        cluster.kill(&pipeline).await?;
        let mut client = cluster.client()?;
        assert!(!client.call(&calls::recover_lease("/file", "once")).await?.verdict);
        cluster.restart(&pipeline).await?;
        await_closed(&mut client, "/file").await?;
        ensure_replicas_hold(&mut client, "/file", &data).await
    });
}

#[test]
fn l3_a_block_that_got_no_bytes_is_dropped() {
    on_cluster(async |cluster| {
        let (mut writer, mut client) = (cluster.client()?, cluster.client()?);
        writer.create("/no-block").await?;
        let lease = writer.create("/no-pipeline").await?;
        writer.call(&lease.add_block(None)).await?;
        let _open = writer.create_flushed("/no-bytes", &[]).await?;
        for path in ["/no-block", "/no-pipeline", "/no-bytes"] {
            recover(&mut client, path).await?;
            assert_eq!(client.locate(path).await?.blocks, [], "{path}");
        }

        let (lease, mut first) = writer.create_flushed("/second-block", b"first").await?;
        writer.call(&lease.add_block(Some(first.finish().await?))).await?;
        recover(&mut client, "/second-block").await?;
        assert_eq!(client.locate("/second-block").await?.blocks.len(), 1);
        ensure_replicas_hold(&mut client, "/second-block", b"first").await
    });
}

#[test]
fn l3_silent_datanodes_are_no_proof_that_a_block_is_empty() {
    on_cluster(async |cluster| {
        // The namenode has not been told of any of these bytes.
        let (data, pipeline) = abandon_file(cluster).await?;
        cluster.pause(&pipeline).await?;
        let mut client = cluster.client()?;
        let start = Instant::now();
        while start.elapsed() < Duration::from_secs(8) {
            assert!(!client.call(&calls::recover_lease("/file", "finder")).await?.verdict);
            sleep(Duration::from_millis(200)).await;
        }
        cluster.resume(&pipeline)?;
        await_closed(&mut client, "/file").await?;
        ensure_replicas_hold(&mut client, "/file", &data).await
    });
}

#[test]
fn l4_a_writer_that_wakes_after_recovery_is_fenced_out() {
    on_cluster(async |cluster| {
        let (mut stalled, mut client, data) = (cluster.client()?, cluster.client()?, noise(1, 5000));
        let (lease, mut writer) = stalled.create_flushed("/wal/log", &data).await?;
        client.affirm(&calls::rename("/wal", "/wal-splitting")).await?;
        recover(&mut client, "/wal-splitting/log").await?;
        ensure_replicas_hold(&mut client, "/wal-splitting/log", &data).await?;

        assert!(writer.write(b"too late").await.is_err(), "a flush was acknowledged after recovery");
        let block = writer.located.block;
        assert!(stalled.call(&lease.update_block_for_pipeline(block.clone())).await.is_err());
        ensure_refused(stalled.call(&lease.add_block(Some(block))).await, ErrorKind::LeaseExpired)?;
        ensure_refused(stalled.call(&lease.fsync(9000)).await, ErrorKind::LeaseExpired)?;
        ensure_replicas_hold(&mut client, "/wal-splitting/log", &data).await
    });
}

#[test]
fn l4_replicas_of_unequal_length_are_cut_to_one() {
    on_cluster(async |cluster| {
        let (mut stalled, mut client, data) = (cluster.client()?, cluster.client()?, noise(1, 3000));
        let lease = stalled.create("/file").await?;
        let located = stalled.call(&lease.add_block(None)).await?.block;
        // HBase writes to each datanode separately, and counts as acknowledged what all three have.
        let mut writers = Vec::new();
        for (member, length) in [3000, 1001, 2000].into_iter().enumerate() {
            let (datanodes, volumes) = (vec![located.datanodes[member].clone()], vec![located.volumes[member].clone()]);
            let mut writer = BlockWriter::create(LocatedBlock { datanodes, volumes, ..located.clone() }).await?;
            writer.write(&data[..length]).await?;
            writers.push(writer);
        }
        recover(&mut client, "/file").await?;
        for writer in &mut writers {
            assert!(writer.write(b"too late").await.is_err(), "a flush was acknowledged after recovery");
        }
        ensure_replicas_hold(&mut client, "/file", &data[..1001]).await
    });
}

#[test]
fn l5_close_succeeds_at_the_first_asking_even_after_a_failover() {
    on_cluster(async |cluster| {
        let mut client = cluster.client()?;
        for number in 0..30 {
            let (lease, mut writer) = client.create_flushed(&format!("/{number}"), b"data").await?;
            let last = writer.finish().await?;
            if number == 20 {
                kill_leader(cluster).await?;
            }
            client.affirm(&lease.complete(Some(last))).await?;
        }
        Ok(())
    });
}

#[test]
fn l5_a_file_whose_writer_gave_up_closing_can_be_listed_and_recovered() {
    on_cluster(async |cluster| {
        let (mut quitter, mut client) = (cluster.client()?, cluster.client()?);
        let (lease, mut writer) = quitter.create_flushed("/file", b"data").await?;
        let early = quitter.call(&lease.complete(Some(writer.located.block.clone()))).await?;
        assert!(!early.verdict, "a file closed before any replica was finalized");
        let open = client.call(&calls::open_files()).await?.files;
        assert!(matches!(&open[..], [file] if file.path == "/file" && file.holder == lease.holder), "{open:?}");

        writer.finish().await?;
        quitter.call(&calls::renew_lease(&lease.holder)).await?;
        recover(&mut client, "/file").await?;
        assert_eq!(client.call(&calls::open_files()).await?.files, []);
        ensure_replicas_hold(&mut client, "/file", b"data").await
    });
}

#[test]
fn l8_the_next_leader_finishes_a_block_recovery_and_a_truncate() {
    on_cluster(async |cluster| {
        let (data, pipeline) = abandon_file(cluster).await?;
        let mut client = cluster.client()?;
        client.write_file("/cut", &data).await?;
        cluster.pause(&pipeline).await?;
        assert!(!client.call(&calls::recover_lease("/file", "finder")).await?.verdict);
        assert!(!client.call(&calls::truncate("/cut", 777, "cutter")).await?.verdict);
        kill_leader(cluster).await?;
        // The dead leader's orders are still in the datanodes' sockets, and race with the new one's.
        cluster.resume(&pipeline)?;
        for (path, expected) in [("/file", &data[..]), ("/cut", &data[..777])] {
            await_closed(&mut client, path).await?;
            ensure_replicas_hold(&mut client, path, expected).await?;
        }
        Ok(())
    });
}

#[test]
fn l8_the_next_leader_gives_every_lease_a_fresh_period() {
    on_cluster_with(short_soft_limit(), async |cluster| {
        let _open = cluster.client()?.create_flushed("/file", b"flushed ").await?;
        sleep(SOFT_LIMIT).await;
        let failover = Instant::now();
        kill_leader(cluster).await?;
        let mut rival = cluster.client()?;
        take_over(&mut rival).await?;
        assert!(failover.elapsed() >= SOFT_LIMIT, "the lease was taken {:?} after the failover", failover.elapsed());
        ensure_replicas_hold(&mut rival, "/file", b"flushed more").await
    });
}

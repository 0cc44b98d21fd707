//! Deleted files and surplus replicas free their space, unless that would cost the last copy.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use trimaran_proto::BlockId;
use trimaran_proto::api::BlockPolicy;
use trimaran_proto::datanode::replica_report::Condition;
use trimaran_tests::light::{Layout, calls};
use trimaran_tests::simulated::{Fate, Fleet, Node, Step};
use trimaran_tests::{Admin, Cluster, Setup, eventually, throughout};

use crate::replicas::*;
use crate::support::*;

/// The large replicas on all disks.
fn files_on_disk(cluster: &Cluster) -> Result<usize> {
    DATANODES.iter().map(|datanode| Ok(block_files(&cluster.volume_dir(datanode, 1).to_string_lossy())?.len())).sum()
}

/// Writes files and deletes them. Returns how many of their replicas have files.
async fn write_and_delete(cluster: &Cluster) -> Result<usize> {
    let corpus = Corpus::write(cluster, 6, &Layout::replicated(3)).await?;
    let (mut client, files) = (cluster.client()?, files_on_disk(cluster)?);
    ensure!(files > 0, "no replica is large enough for a file");
    for (path, _) in &corpus.0 {
        client.affirm(&calls::delete(path)).await?;
    }
    Ok(files)
}

#[test]
fn deleted_files_free_their_space_unless_deletion_is_paused_or_delayed() {
    const DELAY: Duration = Duration::from_secs(3);
    // With a capacity, the space in use leaves out the volume's index.
    let setup = Setup::default().set("dfs.heartbeat.interval=200ms").set("trimaran.datanode.volume-capacity=1g");
    on_cluster_with(setup, async |cluster| {
        let admin = Admin::of(cluster)?;
        write_and_delete(cluster).await?;
        settle_disks(cluster).await?;
        assert_eq!((files_on_disk(cluster)?, admin.status().await?.usage.used), (0, 0));

        admin.pause_deletion(true).await?;
        let files = write_and_delete(cluster).await?;
        await_status(&admin, "deletions to be queued", |status| status.pending_deletions > 0).await?;
        // Neither a new leader's audit nor a datanode's restart ends the pause.
        fail_over(cluster).await?;
        cluster.kill(&["dn1"]).await?;
        cluster.restart(&["dn1"]).await?;
        await_fresh(&admin, &ids_of(cluster, &DATANODES).await?).await?;
        throughout(A_WHILE, async || {
            ensure!(files_on_disk(cluster)? == files, "a replica was deleted during the pause");
            Ok(())
        })
        .await?;
        assert!(admin.status().await?.policy.deletion_paused());
        admin.pause_deletion(false).await?;
        settle_disks(cluster).await?;

        admin.set_policy(BlockPolicy { deletion_delay_seconds: Some(DELAY.as_secs()), ..Default::default() }).await?;
        let mut client = cluster.client()?;
        client.write_blocks("/delayed", &[7; 1 << 20], &Layout::replicated(3)).await?;
        let deleted = Instant::now();
        client.affirm(&calls::delete("/delayed")).await?;
        eventually("the first replica to go", async || Ok(files_on_disk(cluster)? < 3)).await?;
        assert!(deleted.elapsed() >= DELAY, "a replica went after {:?}", deleted.elapsed());
        settle_disks(cluster).await
    });
}

#[test]
fn b2_two_leaders_that_trim_one_block_leave_it_a_copy() {
    const FILES: usize = 30;
    on_fleet(Setup::default(), async |cluster, fleet, admin| {
        let (nodes, mut client) = (enlist(fleet, admin, alike::<3>()).await?, cluster.client()?);
        fleet.set_fate(Step::Deletion, Fate::HOLD);
        // Otherwise every check of a survivor would wait behind the first deletion.
        admin.pause_deletion(true).await?;
        let mut blocks = Vec::new();
        for path in (0..FILES).map(|number| format!("/{number}")) {
            blocks.push(id_of(&fleet.write_file(&mut client, &path, &Layout::replicated(3)).await?));
            client.affirm(&calls::set_replication(&path, 1)).await?;
        }
        let surplus = 2 * FILES as u64;
        await_status(admin, "the surplus to be chosen", |status| status.pending_deletions == surplus).await?;
        admin.pause_deletion(false).await?;
        eventually("deletions to be ordered", async || Ok(fleet.orders(Step::Deletion).len() as u64 >= surplus))
            .await?;

        // The successor finds all three copies on the disks, and the fullest node would be the other one.
        kill_leader(cluster).await?;
        nodes[0].set_capacity(1 << 30);
        let ensure_copies = async || {
            ensure!(blocks.iter().all(|&block| !fleet.holders(block).is_empty()), "a block has no copy left");
            Ok(())
        };
        throughout(A_WHILE, ensure_copies).await?;
        fleet.set_fate(Step::Deletion, Fate::Repeat);
        settle_fleet(fleet, admin).await?;
        throughout(A_WHILE, ensure_copies).await
    });
}

/// Lowers a block from `N` replicas to one while deletion is paused. Returns it, and the datanode that is to keep it.
async fn trim_while_paused<const N: usize>(
    cluster: &Cluster,
    fleet: &Fleet,
    admin: &Admin,
) -> Result<(BlockId, Arc<Node>)> {
    let (_, mut client) = (enlist(fleet, admin, alike::<N>()).await?, cluster.client()?);
    let block = id_of(&fleet.write_file(&mut client, "/file", &Layout::replicated(N as u32)).await?);
    settle_fleet(fleet, admin).await?;
    admin.pause_deletion(true).await?;
    client.affirm(&calls::set_replication("/file", 1)).await?;
    await_status(admin, "the surplus to be chosen", |status| status.pending_deletions == N as u64 - 1).await?;
    Ok((block, fleet.node(pipeline_of(&client.locate("/file").await?.blocks[0])?[0])?))
}

#[test]
fn b2_a_surplus_replica_is_spared_when_the_survivor_is_lost_before_it_goes() {
    on_fleet(steady().quick_death(), async |cluster, fleet, admin| {
        let (block, survivor) = trim_while_paused::<3>(cluster, fleet, admin).await?;
        // The pause ends when the survivor is only disconnected, and not yet dead.
        survivor.stop();
        eventually("the survivor to be missed", async || Ok(admin.datanode(survivor.id()).await?.stale)).await?;
        admin.pause_deletion(false).await?;
        await_dead(admin, survivor.id()).await?;
        settle_fleet(fleet, admin).await?;
        assert_eq!(fleet.holders(block).iter().filter(|node| node.is_running()).count(), 1);
        Ok(())
    });
}

#[test]
fn b6_a_survivor_that_returns_with_rot_justifies_no_deletion() {
    on_fleet(steady(), async |cluster, fleet, admin| {
        let (id, survivor) = trim_while_paused::<2>(cluster, fleet, admin).await?;
        let (volume, block) = survivor.sound_replica(id).context("no replica")?;
        survivor.stop();
        eventually("the survivor to be missed", async || Ok(admin.datanode(survivor.id()).await?.stale)).await?;
        survivor.tamper(volume, block, Condition::Damaged);
        // An audit of a real datanode reads only its index, and so sees no rot.
        survivor.set_fate(Step::Audit, Fate::HOLD);
        fleet.restart(&survivor);
        await_fresh(admin, &[survivor.id()]).await?;
        admin.pause_deletion(false).await?;
        await_status(admin, "the queue to move on", |status| status.pending_deletions == 0).await?;
        assert!(fleet.nodes().iter().any(|node| node.sound_replica(id).is_some()), "the sound copy was deleted");
        Ok(())
    });
}

#[test]
fn trimming_keeps_the_one_replica_that_is_sound() {
    on_fleet(steady(), async |cluster, fleet, admin| {
        let (nodes, mut client) = (enlist(fleet, admin, alike::<3>()).await?, cluster.client()?);
        let mut blocks = Vec::new();
        for number in 0..12 {
            blocks.push(id_of(&fleet.write_file(&mut client, &format!("/{number}"), &Layout::replicated(3)).await?));
        }
        settle_fleet(fleet, admin).await?;
        // Whichever datanode the leader would keep, some blocks are rotten there and some are gone.
        for (number, &id) in blocks.iter().enumerate() {
            for (other, condition) in [(1, Condition::Damaged), (2, Condition::Absent)] {
                let node = &nodes[(number + other) % 3];
                let (volume, block) = node.sound_replica(id).context("no replica")?;
                node.tamper(volume, block, condition);
            }
            client.affirm(&calls::set_replication(&format!("/{number}"), 1)).await?;
        }
        settle_fleet(fleet, admin).await?;
        assert!(blocks.iter().all(|&block| fleet.holders(block).len() == 1));
        Ok(())
    });
}

//! Namenodes die, and nothing that was acknowledged is lost.

use std::cell::RefCell;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result};
use futures_util::future::join_all;
use tokio::io::AsyncReadExt;
use tokio::time::{sleep, timeout};
use trimaran_proto::ErrorKind;
use trimaran_tests::fixtures::{ensure_same, noise, write_file, write_tree};
use trimaran_tests::light::{Attempt, calls};
use trimaran_tests::process::succeed;
use trimaran_tests::{Admin, Cluster, NAMENODES, eventually, until_ok};

use crate::support::*;

/// A namenode holds a call for five seconds while it looks for a leader.
const REFUSAL_PATIENCE: Duration = Duration::from_secs(30);

/// Kills one leader in the middle of a file of several blocks, and the next among small files.
async fn copy_through_two_failovers(cluster: &Cluster, bytes: usize, block_size: &str, files: usize) -> Result<()> {
    write_file(&cluster.scratch("file"), bytes)?;
    write_tree(&cluster.scratch("tree"), files, |file| file * 997 % 40_000)?;
    let mut watcher = cluster.client()?;
    watcher.affirm(&calls::mkdirs("/in")).await?;
    let mut put = dfs(cluster, &[&format!("-Ddfs.blocksize={block_size}"), "-put", "-d", "file", "tree", "/in"]);
    let faults = async {
        eventually("the first block", async || {
            Ok(watcher.exists("/in/file").await? && !watcher.locate("/in/file").await?.blocks.is_empty())
        })
        .await?;
        let first = kill_leader(cluster).await?;
        cluster.restart(&[first]).await?;
        catch_up(cluster, first).await?;
        let mut copied = async || anyhow::Ok(watcher.call(&calls::content_summary("/in")).await?.summary.files);
        while copied().await? < 10 {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        let second = kill_leader(cluster).await?;
        cluster.restart(&[second]).await?;
        catch_up(cluster, second).await
    };
    tokio::try_join!(succeed(&mut put), faults)?;
    succeed(&mut dfs(cluster, &["-get", "/in", "back"])).await?;
    ensure_same(&cluster.scratch("file"), &cluster.scratch("back/file"))?;
    ensure_same(&cluster.scratch("tree"), &cluster.scratch("back/tree"))
}

#[test]
fn a_stock_client_copies_through_the_death_of_the_leader() {
    on_cluster(async |cluster| copy_through_two_failovers(cluster, 100_000_000, "4m", 400).await);
}

#[test]
#[ignore = "writes 10 GiB and 5,000 files"]
fn a_stock_client_copies_2_gib_and_5000_files_through_the_death_of_the_leader() {
    on_cluster_for(LONG, short_log(), async |cluster| copy_through_two_failovers(cluster, 2 << 30, "128m", 5000).await);
}

#[test]
fn a_killed_leader_catches_up_from_the_log() {
    on_cluster(async |cluster| {
        let mut client = cluster.client()?;
        client.write_file("/before", b"before").await?;
        let killed = kill_leader(cluster).await?;
        client.write_file("/after", b"after").await?;
        assert_eq!(describe(cluster, cluster.leader().await?).await?.purged_index, 0);

        cluster.restart(&[killed]).await?;
        catch_up(cluster, killed).await?;
        crown(cluster, killed).await?;
        ensure_replicas_hold(&mut client, "/before", b"before").await?;
        ensure_replicas_hold(&mut client, "/after", b"after").await
    });
}

#[test]
fn a_killed_leader_catches_up_from_a_snapshot() {
    on_cluster_with(short_log(), async |cluster| {
        let mut client = cluster.client()?;
        client.write_file("/doomed", b"doomed").await?;
        let killed = kill_leader(cluster).await?;
        client.affirm(&calls::delete("/doomed")).await?;
        client.write_file("/closed", b"closed").await?;
        let (lease, mut writer) = client.create_flushed("/open", b"open").await?;
        let fillers = outrun(cluster).await?;

        cluster.restart(&[killed]).await?;
        catch_up(cluster, killed).await?;
        // The snapshot has to survive a restart of its own.
        cluster.kill(&[killed]).await?;
        cluster.restart(&[killed]).await?;
        catch_up(cluster, killed).await?;
        crown(cluster, killed).await?;

        assert_eq!(client.list("/").await?, ["closed", "filler", "open"]);
        assert_eq!(client.list("/filler").await?.len(), fillers);
        client.close(&lease, Some(writer.finish().await?)).await?;
        ensure_replicas_hold(&mut client, "/closed", b"closed").await?;
        ensure_replicas_hold(&mut client, "/open", b"open").await
    });
}

#[test]
fn killing_every_process_loses_nothing_that_was_acknowledged() {
    on_cluster_with(short_log(), async |cluster| {
        let contents = |number: u64| noise(number, [0, 100, 5000, 300_000][number as usize % 4]);
        let acknowledged = RefCell::new(Vec::new());
        for round in 1..=3 {
            let flushed = format!("/flushed{round}");
            let _open = cluster.client()?.create_flushed(&flushed, &contents(2)).await?;
            let write = async |writer: u64| -> Result<()> {
                let mut client = cluster.client()?;
                for number in 0.. {
                    let path = format!("/{round}/{writer}/{number:0100}");
                    client.write_file(&format!("{path}.part"), &contents(number)).await?;
                    client.affirm(&calls::rename(&format!("{path}.part"), &path)).await?;
                    acknowledged.borrow_mut().push((path, number));
                }
                Ok(())
            };
            let crash = async {
                eventually("files to be written", async || Ok(acknowledged.borrow().len() >= round * 100)).await?;
                cluster.crash().await
            };
            tokio::select! {
                crashed = crash => crashed?,
                // The writers go on to the very end, and what they then fail with does not matter.
                () = async { join_all((0..8).map(write)).await; std::future::pending().await } => {}
            }

            cluster.launch().await?;
            let mut client = cluster.client()?;
            for (path, number) in acknowledged.clone().into_inner() {
                ensure_replicas_hold(&mut client, &path, &contents(number)).await.with_context(|| path.clone())?;
            }
            recover(&mut client, &flushed).await?;
            ensure_replicas_hold(&mut client, &flushed, &contents(2)).await?;
        }
        Ok(())
    });
}

async fn lone_namenode_refuses(cluster: &Cluster, survivor: &str, others: [&str; 2]) -> Result<()> {
    cluster.client()?.affirm(&calls::mkdirs("/before")).await?;
    cluster.kill(&others).await?;
    let mut connection = cluster.connect(survivor).await?;
    let (attempt, write) = (Attempt::fresh().retry(), calls::mkdirs("/during"));
    ensure_refused(timeout(REFUSAL_PATIENCE, connection.call_as(&attempt, &write)).await?, ErrorKind::Standby)?;
    ensure_refused(timeout(REFUSAL_PATIENCE, connection.call(&calls::status("/"))).await?, ErrorKind::Standby)?;

    cluster.restart(&others[..1]).await?;
    let mut client = cluster.client()?;
    client.affirm(&calls::mkdirs("/after")).await?;
    assert!(client.exists("/before").await?);
    Ok(())
}

#[test]
fn a_leader_without_followers_refuses_in_bounded_time() {
    on_cluster(async |cluster| {
        let (leader, followers) = cluster.roles().await?;
        lone_namenode_refuses(cluster, leader, followers).await
    });
}

#[test]
fn a_follower_on_its_own_refuses_in_bounded_time() {
    on_cluster(async |cluster| {
        let (leader, [survivor, other]) = cluster.roles().await?;
        lone_namenode_refuses(cluster, survivor, [leader, other]).await
    });
}

#[test]
fn a_read_of_located_blocks_finishes_with_every_namenode_down() {
    on_cluster(async |cluster| {
        write_file(&cluster.scratch("file"), 6 << 20)?;
        succeed(&mut dfs(cluster, &["-Ddfs.blocksize=1m", "-put", "file", "/file"])).await?;
        let mut cat = dfs(cluster, &["-cat", "/file"]).stdout(Stdio::piped()).spawn()?;
        let mut pipe = cat.stdout.take().context("no pipe")?;
        // The pipe is small, so the reader is now stuck in the first of six blocks.
        let mut read = vec![pipe.read_u8().await?];
        cluster.kill(&NAMENODES).await?;
        pipe.read_to_end(&mut read).await?;
        assert!(cat.wait().await?.success());
        assert_bytes(&read, &std::fs::read(cluster.scratch("file"))?);
        Ok(())
    });
}

#[test]
fn leaders_that_keep_stalling_are_given_longer_but_a_stuck_one_is_replaced() {
    const STALLS: u64 = 12;
    on_cluster(async |cluster| {
        let first_term = describe(cluster, cluster.leader().await?).await?.term;
        for round in 0..STALLS {
            let leader = cluster.leader().await?;
            cluster.pause(&[leader]).await?;
            // Long enough for an election at the usual timeout.
            sleep(Duration::from_millis(900)).await;
            cluster.resume(&[leader])?;
            cluster.client()?.affirm(&calls::mkdirs(&format!("/round{round}"))).await?;
        }
        let leader = cluster.leader().await?;
        let elections = describe(cluster, leader).await?.term - first_term;
        assert!(elections <= STALLS * 2 / 3, "{elections} elections");

        cluster.pause(&[leader]).await?;
        // Well before those elections are forgotten.
        let successor = timeout(Duration::from_secs(15), cluster.leader()).await.context("no successor")??;
        cluster.client_of(successor)?.affirm(&calls::mkdirs("/after")).await?;
        cluster.resume(&[leader])
    });
}

#[test]
fn a_leader_that_returns_before_its_datanodes_holds_a_new_block_for_them() {
    on_cluster_with(steady(), async |cluster| {
        let ((first, [second, _]), admin) = (cluster.roles().await?, Admin::of(cluster)?);
        cluster.pause(&DATANODES).await?;
        // To lose the lead ends a namenode's sessions.
        for heir in [second, first] {
            until_ok("a hand-over", async || admin.hand_over(heir).await).await?;
        }
        let mut client = cluster.client_of(first)?;
        let slow_return = async {
            sleep(Duration::from_secs(5)).await;
            cluster.resume(&DATANODES)
        };
        tokio::try_join!(client.write_file("/file", b"kept"), slow_return)?;
        assert_bytes(&client.read_file("/file").await?, b"kept");
        Ok(())
    });
}

#[test]
fn a_leader_that_slept_through_an_election_gives_no_stale_answer() {
    on_cluster(async |cluster| {
        cluster.client()?.affirm(&calls::mkdirs("/old")).await?;
        let sleeper = cluster.leader().await?;
        let mut connection = cluster.connect(sleeper).await?;
        connection.call(&calls::status("/old")).await?;
        cluster.pause(&[sleeper]).await?;
        cluster.client_of(cluster.leader().await?)?.affirm(&calls::rename("/old", "/new")).await?;

        // The call is waiting in its socket when it wakes.
        connection.send(&calls::status("/old"));
        connection.flush().await?;
        cluster.resume(&[sleeper])?;
        match connection.receive::<trimaran_proto::hadoop::StatusReply>().await {
            Ok((_, reply)) => assert_eq!(reply.status, None),
            refused => ensure_refused(refused, ErrorKind::Standby)?,
        }
        Ok(())
    });
}

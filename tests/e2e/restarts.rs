//! Stopping nodes on purpose: rolling restarts, and upgrades.

use std::cell::Cell;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;
use rustix::process::{Signal, kill_process};
use trimaran_tests::fixtures::noise;
use trimaran_tests::light::{calls, visible_length};
use trimaran_tests::{Admin, Cluster, NAMENODES, eventually, until_ok};

use crate::replicas::{await_healthy, ids_of};
use crate::support::*;

/// Sends SIGTERM, and runs the node again as a release that reads formats up to `format_max`.
async fn roll(cluster: &Cluster, node: &str, format_max: u32) -> Result<()> {
    cluster.expect_death(node);
    kill_process(cluster.pid(node)?, Signal::TERM)?;
    eventually("a node to stop", async || Ok(!cluster.is_running(node))).await?;
    ensure!(cluster.log(node).contains("node stopped"), "{node} did not stop in good order");
    start(cluster, node, format_max).spawn()?;
    eventually("a node to start", async || Ok(cluster.is_running(node))).await?;
    cluster.resume(&[node])?;
    if NAMENODES.contains(&node) {
        return catch_up(cluster, node).await;
    }
    let id = ids_of(cluster, &[node]).await?[0];
    eventually("a datanode to return", async || Ok(!Admin::of(cluster)?.datanode(id).await?.stale)).await
}

fn start(cluster: &Cluster, node: &str, format_max: u32) -> tokio::process::Command {
    let mut command = cluster.command(cluster.dir().join(node).join("start"));
    command.env("TRIMARAN_TEST_FORMAT_MAX", format_max.to_string()).kill_on_drop(false);
    command
}

async fn ensure_growing(cluster: &Cluster, path: &str) -> Result<()> {
    let last = cluster.client()?.locate(path).await?.last.context("it has no block yet")?;
    let lengths =
        async || try_join_all(last.datanodes.iter().map(|datanode| visible_length(datanode, &last.block))).await;
    let before = lengths().await?;
    tokio::time::sleep(Duration::from_millis(100)).await;
    let after = lengths().await?;
    ensure!(
        after.len() == 3 && after.iter().min() > before.iter().max(),
        "its replicas went from {before:?} to {after:?}"
    );
    Ok(())
}

/// With three datanodes, an open block has no spare to turn to.
#[test]
fn a_rolling_restart_fails_no_call_and_costs_an_open_block_no_replica() {
    on_cluster_with(steady().set("trimaran.datanode.drain-timeout=200ms"), async |cluster| {
        let (client, done) = (sdk(cluster)?, Cell::new(false));
        let log = async {
            let (mut writer, mut written) = (client.create(&"/log".parse()?).await?, Vec::new());
            while !done.get() {
                let record = noise(written.len() as u64, 100);
                writer.write_all(&record).await?;
                writer.hflush().await?;
                written.extend(record);
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
            writer.close().await?;
            anyhow::Ok(written)
        };
        let files = async {
            let mut light = cluster.client()?;
            for number in (0..).take_while(|_| !done.get()) {
                let path = format!("/file-{number}");
                client.write_file(&path.parse()?, b"contents").await?;
                assert_bytes(&client.read_file(&path.parse()?).await?, b"contents");
                light.affirm(&calls::delete(&path)).await?;
            }
            anyhow::Ok(())
        };
        let rolling = async {
            for node in NAMENODES.into_iter().chain(DATANODES) {
                roll(cluster, node, 1).await?;
                until_ok("the open block to grow on three datanodes", async || ensure_growing(cluster, "/log").await)
                    .await?;
            }
            done.set(true);
            anyhow::Ok(())
        };
        let (written, (), ()) = tokio::try_join!(log, files, rolling)?;
        assert!(NAMENODES.iter().any(|node| cluster.log(node).contains("handing over before stopping")));
        await_healthy(&Admin::of(cluster)?).await?;
        ensure_replicas_hold(&mut cluster.client()?, "/log", &written).await
    });
}

#[test]
fn a_datanode_that_is_told_to_stop_lets_its_writer_finish() {
    on_cluster(async |cluster| {
        let mut light = cluster.client()?;
        let (lease, mut writer) = light.create_flushed("/file", b"before ").await?;
        let id = ids_of(cluster, &["dn1"]).await?[0];
        cluster.expect_death("dn1");
        kill_process(cluster.pid("dn1")?, Signal::TERM)?;
        eventually("dn1 to drain", async || Ok(Admin::of(cluster)?.datanode(id).await?.stale)).await?;
        sdk(cluster)?.write_file(&"/other".parse()?, b"elsewhere").await?;
        assert_eq!(light.locate("/other").await?.blocks[0].datanodes.len(), 2);

        writer.write(b"after").await?;
        light.close(&lease, Some(writer.finish().await?)).await?;
        eventually("dn1 to stop", async || Ok(!cluster.is_running("dn1"))).await?;
        // The others' reports may still be on their way. With no spare datanode, only dn1's can make the third.
        eventually("three replicas", async || Ok(Admin::of(cluster)?.blocks("/file").await?[0].live == 3)).await
    });
}

/// A release build cannot pretend to be a later one.
#[cfg(debug_assertions)]
#[test]
fn m5_formats_advance_only_when_every_node_is_upgraded_and_the_operator_says_so() {
    use std::fs;

    use trimaran_client::api::{Nothing, request};
    use trimaran_tests::process::succeed;

    use crate::namenodes::admin;

    on_cluster_with(steady(), async |cluster| {
        let (client, nodes) = (sdk(cluster)?, [NAMENODES, DATANODES].concat());
        let finalize =
            async || client.call(request::Kind::FinalizeUpgrade(Nothing {})).await.map_err(|error| error.to_string());
        let version = |node: &str| fs::read_to_string(cluster.dir().join(node).join("data/VERSION"));
        cluster.client()?.write_file("/file", b"data").await?;

        roll(cluster, "nn1", 2).await?;
        assert!(finalize().await.unwrap_err().contains("upgrade it first"));
        roll(cluster, "nn1", 1).await?;
        for node in &nodes[..5] {
            roll(cluster, node, 2).await?;
        }
        assert!(finalize().await.unwrap_err().contains(&cluster.transfer_address("dn3")?));
        admin(cluster, "upgrade status").await?.expect(0, &["stores format 1", "has to wait"]);
        admin(cluster, "upgrade finalize --yes").await?.expect(1, &["has to wait", "(DN-"]);
        roll(cluster, "dn3", 2).await?;
        admin(cluster, "upgrade status").await?.expect(0, &["can still be downgraded"]);
        admin(cluster, "upgrade finalize").await?.expect(1, &["from 1 to 2", "--yes"]);
        assert!(nodes.iter().all(|node| version(node).unwrap().starts_with("1 trimaran")));

        admin(cluster, "upgrade finalize --yes").await?.expect(0, &["stores format 2"]);
        eventually("every node to take the new format", async || {
            Ok(nodes.iter().all(|node| version(node).unwrap().starts_with("2 trimaran")))
        })
        .await?;
        assert_bytes(&cluster.client()?.read_file("/file").await?, b"data");

        for node in ["nn1", "dn1"] {
            cluster.kill(&[node]).await?;
            let listing = async || {
                succeed(
                    cluster.command("find").arg(cluster.dir().join(node).join("data")).args(["-printf", "%p %s %T@\n"]),
                )
                .await
            };
            let before = listing().await?;
            assert!(!start(cluster, node, 1).status().await?.success());
            assert!(cluster.log(node).contains("nothing was changed"));
            assert_eq!(listing().await?, before);
        }
        Ok(())
    });
}

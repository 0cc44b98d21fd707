//! A call that is repeated takes effect once. Here a reply is "lost" by asking again regardless.

use std::io;

use anyhow::{Context, Result};
use trimaran_proto::ErrorKind;
use trimaran_proto::hadoop::{BlockReply, VerdictReply};
use trimaran_proto::transfer::Stage;
use trimaran_tests::fixtures::noise;
use trimaran_tests::light::{Attempt, BlockWriter, calls, is_refusal};
use trimaran_tests::{NAMENODES, eventually};

use crate::support::*;

fn attempts<const N: usize>() -> [Attempt; N] {
    let mut next = Attempt::fresh();
    std::array::from_fn(|_| next.advance())
}

#[test]
fn r1_a_call_repeated_at_the_next_leader_gets_its_first_reply() {
    on_cluster(async |cluster| {
        let mut client = cluster.client()?;
        for path in ["/appended", "/source", "/doomed", "/head", "/tail"] {
            client.write_file(path, path.as_bytes()).await?;
        }
        let (create, append) = (calls::create("/created", "holder"), calls::append("/appended", "holder"));
        let (rename, delete) = (calls::rename("/source", "/target"), calls::delete("/doomed"));
        let concat = calls::concat("/head", "/tail");
        let ids: [Attempt; 5] = attempts();
        let mut call_all = async |retry_count| {
            let id = |call: usize| Attempt { retry_count, ..ids[call].clone() };
            let created = client.call_as(id(0), &create).await?.status.context("no status")?;
            let appended = client.call_as(id(1), &append).await?.last.context("no last block")?;
            assert!(client.call_as(id(2), &rename).await?.verdict);
            assert!(client.call_as(id(3), &delete).await?.verdict);
            client.call_as(id(4), &concat).await?;
            anyhow::Ok((created, appended.block, appended.datanodes.len()))
        };
        let first = call_all(0).await?;
        kill_leader(cluster).await?;
        assert_eq!(call_all(1).await?, first);
        assert_eq!(client.list("/").await?, ["appended", "created", "head", "target"]);
        ensure_replicas_hold(&mut client, "/head", b"/head/tail").await
    });
}

#[test]
fn r2_a_repeated_idempotent_call_does_not_undo_a_later_change() {
    on_cluster(async |cluster| {
        let (mut slow, mut other, data) = (cluster.client()?, cluster.client()?, noise(1, 1000));
        other.write_file("/file", &data).await?;
        let (truncate, chmod) = (calls::truncate("/file", 600, "slow"), calls::set_permission("/file", 0o600));
        let mkdirs = calls::mkdirs("/directory");
        let ids: [Attempt; 3] = attempts();
        slow.call_as(ids[0].clone(), &truncate).await?;
        slow.call_as(ids[1].clone(), &chmod).await?;
        slow.call_as(ids[2].clone(), &mkdirs).await?;

        await_closed(&mut other, "/file").await?;
        other.append_file("/file", b"later").await?;
        other.call(&calls::set_permission("/file", 0o666)).await?;
        other.affirm(&calls::delete("/directory")).await?;

        slow.call_as(ids[0].retry(), &truncate).await?;
        slow.call_as(ids[1].retry(), &chmod).await?;
        slow.call_as(ids[2].retry(), &mkdirs).await?;
        assert_eq!(other.status("/file").await?.mode.0, 0o666);
        assert!(!other.exists("/directory").await?);
        ensure_replicas_hold(&mut other, "/file", &[&data[..600], b"later"].concat()).await
    });
}

#[test]
fn r2_a_repeated_call_that_was_refused_stays_refused() {
    on_cluster(async |cluster| {
        let mut client = cluster.client()?;
        client.write_file("/file", &[]).await?;
        let (attempt, create) = (Attempt::fresh(), calls::create("/file", "holder"));
        ensure_refused(client.call_as(attempt.clone(), &create).await, ErrorKind::AlreadyExists)?;
        client.affirm(&calls::delete("/file")).await?;
        ensure_refused(client.call_as(attempt.retry(), &create).await, ErrorKind::AlreadyExists)?;
        assert!(!client.exists("/file").await?);
        Ok(())
    });
}

#[test]
fn r3_losing_the_quorum_is_not_remembered_as_a_calls_outcome() {
    on_cluster(async |cluster| {
        cluster.client()?.affirm(&calls::mkdirs("/source")).await?;
        let (leader, followers) = cluster.roles().await?;
        let mut connection = cluster.connect(leader).await?;
        cluster.kill(&followers).await?;
        let (attempt, rename) = (Attempt::fresh(), calls::rename("/source", "/target"));
        ensure_refused(connection.call_as(&attempt, &rename).await, ErrorKind::Standby)?;

        cluster.restart(&followers).await?;
        eventually("the retry to be served", async || match connection.call_as(&attempt.retry(), &rename).await {
            Err(error) if is_refusal(&error, ErrorKind::Standby) => Ok(false),
            reply => reply?.verdict.then_some(true).context("the rename ran twice"),
        })
        .await?;
        assert_eq!(cluster.client()?.list("/").await?, ["target"]);
        Ok(())
    });
}

#[test]
fn r4_a_writers_calls_can_be_repeated_under_new_ids() {
    on_cluster(async |cluster| {
        let (mut client, data) = (cluster.client()?, noise(1, 3000));
        let lease = client.create("/file").await?;
        let abandoned = client.call(&lease.add_block(None)).await?.block.block;
        client.call(&lease.abandon_block(abandoned.clone())).await?;
        client.call(&lease.abandon_block(abandoned.clone())).await?;

        let first = client.call(&lease.add_block(None)).await?.block;
        kill_leader(cluster).await?;
        let again = client.call(&lease.add_block(None)).await?.block;
        assert_eq!((again.block.id, again.datanodes.len()), (first.block.id, 3));
        assert_ne!(again.block.id, abandoned.id);
        let mut writer = BlockWriter::create(again).await?;
        writer.write(&data[..1000]).await?;
        let previous = Some(writer.finish().await?);

        let second = client.call(&lease.add_block(previous.clone())).await?.block;
        let again = client.call(&lease.add_block(previous)).await?.block;
        assert_eq!((again.block.id, again.offset), (second.block.id, 1000));
        let mut writer = BlockWriter::create(again).await?;
        writer.write(&data[1000..2000]).await?;

        // Java repeats this one under the same id.
        let (old, located) = (writer.located.block.clone(), writer.located);
        let stamp = client.call(&lease.update_block_for_pipeline(old.clone())).await?.block.block.stamp;
        let mut writer = BlockWriter::resume(located, Stage::StreamingRecovery, stamp, 1000).await?;
        let (attempt, update) = (Attempt::fresh(), lease.update_pipeline(old, &writer.located));
        client.call_as(attempt.clone(), &update).await?;
        client.call_as(attempt.retry(), &update).await?;
        writer.write(&data[2000..]).await?;

        let complete = lease.complete(Some(writer.finish().await?));
        client.affirm(&complete).await?;
        client.affirm(&complete).await?;
        assert_eq!(client.locate("/file").await?.blocks.len(), 2);
        ensure_replicas_hold(&mut client, "/file", &data).await
    });
}

#[test]
fn r5_copies_of_a_call_in_flight_together_take_effect_once() {
    on_cluster_with(steady(), async |cluster| {
        let mut client = cluster.client()?;
        let mut connections = Vec::new();
        for namenode in NAMENODES {
            connections.push(cluster.connect(namenode).await?);
        }
        for round in 0..20 {
            client.affirm(&calls::mkdirs("/source")).await?;
            let (attempt, rename) = (Attempt::fresh().retry(), calls::rename("/source", &format!("/{round}")));
            for connection in &mut connections {
                connection.send_as(&attempt, &rename);
                connection.send_as(&attempt.retry(), &rename);
                connection.flush().await?;
            }
            for connection in &mut connections {
                for _ in 0..2 {
                    assert!(connection.receive::<VerdictReply>().await?.1.verdict, "a copy ran on its own");
                }
            }
        }
        assert_eq!(client.list("/").await?.len(), 20);
        Ok(())
    });
}

#[test]
fn r5_retry_records_travel_in_snapshots() {
    on_cluster_with(short_log(), async |cluster| {
        let mut client = cluster.client()?;
        let absent = kill_leader(cluster).await?;
        client.affirm(&calls::mkdirs("/twice")).await?;
        let (attempt, delete) = (Attempt::fresh(), calls::delete("/twice"));
        assert!(client.call_as(attempt.clone(), &delete).await?.verdict);
        client.affirm(&calls::mkdirs("/twice")).await?;
        outrun(cluster).await?;

        cluster.restart(&[absent]).await?;
        catch_up(cluster, absent).await?;
        crown(cluster, absent).await?;
        assert!(client.call_as(attempt.retry(), &delete).await?.verdict);
        assert!(client.exists("/twice").await?);
        Ok(())
    });
}

/// Whether `addBlock` was served. It may be put off, but never with an error that ends a client's retries.
fn served(outcome: Result<BlockReply>) -> Result<bool> {
    match outcome {
        Ok(reply) => Ok(reply.block.datanodes.len() == 3),
        Err(error) if error.is::<io::Error>() || is_refusal(&error, ErrorKind::Standby) => Ok(false),
        Err(error) => Err(error),
    }
}

#[test]
fn r6_a_starting_follower_never_denies_a_file_that_it_has_not_seen() {
    on_cluster_with(short_log(), async |cluster| {
        let (_, [follower, _]) = cluster.roles().await?;
        cluster.kill(&[follower]).await?;
        outrun(cluster).await?;
        let add_block = cluster.client()?.create("/file").await?.add_block(None);
        cluster.restart(&[follower]).await?;
        let (mut client, attempt) = (cluster.client_of(follower)?, Attempt::fresh().retry());
        eventually("addBlock", async || served(client.call_as(attempt.clone(), &add_block).await)).await
    });
}

#[test]
fn r6_a_lagging_follower_never_denies_a_file_that_it_has_not_seen() {
    on_cluster_with(steady(), async |cluster| {
        let (leader, [follower, _]) = cluster.roles().await?;
        let (mut writer, mut reader) = (cluster.client_of(follower)?, cluster.client_of(follower)?);
        assert!(!writer.exists("/file").await? && !reader.exists("/file").await?);
        cluster.pause(&[follower]).await?;
        let add_block = cluster.client_of(leader)?.create("/file").await?.add_block(None);
        // Both calls are sent before the follower wakes.
        let (added, exists, resumed) = tokio::join!(
            biased;
            writer.call_as(Attempt::fresh().retry(), &add_block),
            reader.exists("/file"),
            async { cluster.resume(&[follower]) },
        );
        resumed?;
        assert!(served(added)? && exists?);
        Ok(())
    });
}

//! The Rust SDK.

use std::time::Duration;

use anyhow::Result;
use futures_util::TryStreamExt;
use futures_util::future::try_join_all;
use tokio::time::timeout;
use trimaran_client::{Client, CreateOptions, Error, ErrorKind, FsPath, Mode};
use trimaran_tests::fixtures::noise;
use trimaran_tests::light::calls;
use trimaran_tests::{NAMENODES, Setup};

use crate::support::*;

fn path(text: &str) -> FsPath {
    text.parse().unwrap()
}

fn small_blocks() -> CreateOptions {
    CreateOptions { block_size: Some(1 << 20), ..CreateOptions::default() }
}

async fn write_in_small_blocks(client: &Client, path: &FsPath, data: &[u8]) -> Result<()> {
    let mut writer = client.create_with(path, small_blocks()).await?;
    writer.write(data).await?;
    Ok(writer.close().await?)
}

#[test]
fn files_of_every_awkward_length_come_back_unchanged() {
    on_cluster(async |cluster| {
        let client = sdk(cluster)?;
        for length in [0, 1, 511, 512, 513, 65_536, (1 << 20) - 1, 1 << 20, (1 << 20) + 1, 3_333_333] {
            let (file, data) = (path(&format!("/{length}")), noise(length as u64, length));
            write_in_small_blocks(&client, &file, &data).await?;
            assert_bytes(&client.read_file(&file).await?, &data);
            let middle = length / 3..length * 2 / 3;
            let read = client.open(&file).await?.read_range(middle.start as u64..middle.end as u64).await?;
            assert_bytes(&read, &data[middle]);
            ensure_replicas_hold(&mut cluster.client()?, file.as_str(), &data).await?;
        }
        Ok(())
    });
}

#[test]
fn the_namespace_can_be_changed_listed_and_guarded() {
    on_cluster_with(Setup::default().set("dfs.ls.limit=7"), async |cluster| {
        let client = sdk(cluster)?;
        let names: Vec<String> = (10..40).map(|number| number.to_string()).collect();
        try_join_all(names.iter().map(async |name| client.mkdirs(&path(&format!("/old/{name}"))).await)).await?;
        client.rename(&path("/old"), &path("/new")).await?;
        let listed: Vec<String> = client.list(&path("/new")).map_ok(|entry| entry.name.into()).try_collect().await?;
        assert_eq!(listed, names);
        assert_eq!(client.content_summary(&path("/new")).await?.directories, 31);
        assert_eq!(client.status(&path("/old")).await?, None);

        let mut config = client.config().clone();
        config.user = "alice".into();
        let alice = Client::new(config);
        assert_eq!(alice.delete(&path("/new/10"), false).await.unwrap_err().kind(), Some(ErrorKind::AccessDenied));
        client.set_mode(&path("/new"), Mode(0o777)).await?;
        assert!(alice.delete(&path("/new/10"), false).await?);
        assert_eq!(client.delete(&path("/new"), false).await.unwrap_err().kind(), Some(ErrorKind::DirectoryNotEmpty));
        assert!(client.delete(&path("/new"), true).await?);
        Ok(())
    });
}

#[test]
fn flushed_bytes_are_visible_and_an_idle_writer_keeps_its_lease() {
    on_cluster_with(steady().set("trimaran.lease-soft-limit=2s"), async |cluster| {
        let (client, file) = (sdk(cluster)?, path("/log"));
        let mut writer = client.create(&file).await?;
        writer.write(b"one ").await?;
        writer.hflush().await?;
        assert_bytes(&client.read_file(&file).await?, b"one ");

        tokio::time::sleep(Duration::from_secs(3)).await;
        ensure_refused(cluster.client()?.call(&calls::append("/log", "rival")).await, ErrorKind::AlreadyBeingCreated)?;
        writer.write(b"two").await?;
        writer.hsync().await?;
        assert_bytes(&client.read_file(&file).await?, b"one two");
        writer.close().await?;
        ensure_replicas_hold(&mut cluster.client()?, "/log", b"one two").await
    });
}

#[test]
fn callers_see_no_error_when_the_leader_dies() {
    on_cluster(async |cluster| {
        let client = sdk(cluster)?;
        let finished = std::cell::Cell::new(false);
        // Each step fails if it runs twice.
        let work = async |caller: usize| {
            let (draft, done) = (path(&format!("/{caller}.draft")), path(&format!("/{caller}")));
            while !finished.get() {
                client.write_file(&draft, b"data").await?;
                client.rename(&draft, &done).await?;
                assert!(client.delete(&done, false).await?);
            }
            anyhow::Ok(())
        };
        let faults = async {
            for _ in 0..3 {
                let killed = kill_leader(cluster).await?;
                cluster.restart(&[killed]).await?;
                catch_up(cluster, killed).await?;
            }
            finished.set(true);
            Ok(())
        };
        tokio::try_join!(try_join_all((0..8).map(work)), faults)?;
        assert!(cluster.client()?.list("/").await?.is_empty());
        Ok(())
    });
}

#[test]
fn with_two_namenodes_down_a_write_fails_clearly_at_its_deadline() {
    on_cluster(async |cluster| {
        let mut config = sdk(cluster)?.config().clone();
        config.call_timeout = Duration::from_secs(2);
        cluster.kill(&cluster.roles().await?.1).await?;
        let outcome = timeout(Duration::from_secs(30), Client::new(config).mkdirs(&path("/never"))).await?;
        assert!(matches!(outcome, Err(Error::Unavailable(_))), "{outcome:?}");
        Ok(())
    });
}

#[test]
fn an_open_reader_needs_no_namenode_and_only_one_datanode() {
    on_cluster(async |cluster| {
        let (client, file, data) = (sdk(cluster)?, path("/file"), noise(1, 5_000_000));
        write_in_small_blocks(&client, &file, &data).await?;
        let mut reader = client.open(&file).await?;
        cluster.kill(&[&NAMENODES[..], &DATANODES[1..]].concat()).await?;
        assert_bytes(&reader.read_to_end().await?, &data);
        Ok(())
    });
}

#[test]
fn a_writer_survives_the_death_of_any_member_of_its_pipeline() {
    on_cluster_with(Setup::default().datanodes(6), async |cluster| {
        let (client, mut light, data) = (sdk(cluster)?, cluster.client()?, noise(1, 2_500_000));
        for member in 0..3 {
            let file = format!("/{member}");
            let mut writer = client.create_with(&path(&file), small_blocks()).await?;
            writer.write(&data[..100_001]).await?;
            writer.hflush().await?;
            let pipeline = light.locate(&file).await?.last.unwrap().datanodes;
            let mut nodes = names_of(cluster, &pipeline)?;
            cluster.kill(&[nodes.remove(member)]).await?;
            writer.write(&data[100_001..]).await?;
            writer.close().await?;
            ensure_replicas_hold(&mut light, &file, &data).await?;
        }
        Ok(())
    });
}

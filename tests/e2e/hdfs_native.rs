//! The `hdfs-native` crate: an independent client that never sleeps, and tries each namenode once.

use ::hdfs_native::acl::AclEntry;
use ::hdfs_native::{Client, ClientBuilder, HdfsError, WriteOptions};
use anyhow::Result;
use bytes::Bytes;
use trimaran_tests::Cluster;
use trimaran_tests::fixtures::noise;

use crate::support::*;

fn builder(cluster: &Cluster) -> ClientBuilder {
    ClientBuilder::new().with_config_dir(cluster.conf_dir().to_string_lossy())
}

async fn write(client: &Client, path: &str, data: &[u8]) -> Result<()> {
    let mut writer = client.create(path, WriteOptions::default().block_size(1 << 20)).await?;
    writer.write_bytes(Bytes::copy_from_slice(data)).await?;
    Ok(writer.close().await?)
}

async fn read(client: &Client, path: &str) -> Result<Bytes> {
    let reader = client.read(path).await?;
    Ok(reader.read_range(0, reader.file_length()).await?)
}

#[test]
fn writes_appends_and_reads() {
    on_cluster(async |cluster| {
        let (client, data) = (builder(cluster).build()?, noise(1, 3_500_000));
        write(&client, "/file", &data[..1_500_001]).await?;
        // Within a chunk, up to a block's end, and on from there.
        for range in [1_500_001..1_500_002, 1_500_002..2 << 20, 2 << 20..data.len()] {
            let mut writer = client.append("/file").await?;
            writer.write_bytes(Bytes::copy_from_slice(&data[range])).await?;
            writer.close().await?;
        }
        client.append("/file").await?.close().await?;
        assert_bytes(&read(&client, "/file").await?, &data);
        assert_bytes(&client.read("/file").await?.read_range(1_048_000, 1001).await?, &data[1_048_000..1_049_001]);
        ensure_replicas_hold(&mut cluster.client()?, "/file", &data).await
    });
}

#[test]
fn lists_renames_and_deletes() {
    on_cluster(async |cluster| {
        let client = builder(cluster).build()?;
        client.mkdirs("/top/día", 0o755, true).await?;
        write(&client, "/top/día/one", b"one").await?;
        write(&client, "/top/two", b"second").await?;
        let taken = client.rename("/top/two", "/top/día/one", false).await;
        assert!(matches!(taken, Err(HdfsError::AlreadyExists(_))), "{taken:?}");
        client.rename("/top/two", "/top/día/one", true).await?;
        let listed: Vec<_> = client.list_status("/top", true).await?.into_iter().map(|s| (s.path, s.length)).collect();
        assert_eq!(listed, [("/top/día".into(), 0), ("/top/día/one".into(), 6)]);

        assert!(client.delete("/top", false).await.is_err());
        assert!(client.delete("/top", true).await?);
        assert!(matches!(client.get_file_info("/top").await, Err(HdfsError::FileNotFound(_))));
        Ok(())
    });
}

#[test]
fn an_acl_lets_another_user_in() {
    on_cluster(async |cluster| {
        let (client, alice) = (builder(cluster).build()?, builder(cluster).with_user("alice").build()?);
        write(&client, "/secret", b"secret").await?;
        client.set_permission("/secret", 0o600).await?;
        assert!(read(&alice, "/secret").await.is_err());

        let entry = AclEntry::new("user", "access", "r--", Some("alice".into()));
        client.modify_acl_entries("/secret", vec![entry.clone()]).await?;
        assert!(client.get_acl_status("/secret").await?.entries.contains(&entry));
        assert_bytes(&read(&alice, "/secret").await?, b"secret");

        client.remove_acl("/secret").await?;
        assert!(read(&alice, "/secret").await.is_err());
        Ok(())
    });
}

#[test]
fn carries_on_through_the_death_of_each_leader() {
    on_cluster(async |cluster| {
        let (client, data) = (builder(cluster).build()?, noise(1, 4_000_000));
        let mut writer = client.create("/file", WriteOptions::default().block_size(1 << 20)).await?;
        writer.write_bytes(Bytes::copy_from_slice(&data[..1_000_000])).await?;
        for (round, piece) in data.chunks(1_000_000).enumerate().skip(1) {
            let leader = cluster.leader().await?;
            cluster.kill(&[leader]).await?;
            // These calls arrive during the election.
            writer.write_bytes(Bytes::copy_from_slice(piece)).await?;
            write(&client, &format!("/{round}"), b"small").await?;
            cluster.restart(&[leader]).await?;
            catch_up(cluster, leader).await?;
        }
        writer.close().await?;
        assert_bytes(&read(&client, "/file").await?, &data);
        assert_eq!(client.list_status("/", false).await?.len(), 4);
        Ok(())
    });
}

//! Damaged storage is noticed, and is not made worse.

use std::os::unix::fs::FileExt;

use anyhow::Result;
use trimaran_proto::ErrorKind;
use trimaran_proto::hadoop::{CorruptBlocksReply, CorruptBlocksRequest};
use trimaran_tests::fixtures::noise;
use trimaran_tests::light::calls::{self, Call};
use trimaran_tests::{Cluster, eventually};

use crate::support::*;

fn flip(cluster: &Cluster, datanode: &str, block: i64, offset: u64) -> Result<()> {
    let path = cluster.dir().join(format!("{datanode}/data/blocks/{:02x}/blk_{block}", (block >> 8) as u8));
    let (file, mut byte) = (std::fs::File::options().read(true).write(true).open(path)?, [0]);
    file.read_exact_at(&mut byte, offset)?;
    Ok(file.write_all_at(&[!byte[0]], offset)?)
}

#[test]
fn rot_in_every_replica_is_an_error_is_listed_and_costs_no_other_bytes() {
    on_cluster(async |cluster| {
        let (mut light, data, rotten) = (cluster.client()?, noise(1, 3_000_000), 2_000_000);
        light.write_file("/file", &data).await?;
        let block = light.locate("/file").await?.blocks[0].block.id;
        DATANODES.into_iter().try_for_each(|datanode| flip(cluster, datanode, block, rotten))?;
        let (client, path) = (sdk(cluster)?, "/file".parse()?);
        assert!(client.read_file(&path).await.is_err());

        let page = |cookie| Call::new("listCorruptFileBlocks", CorruptBlocksRequest { path: "/".into(), cookie });
        let first: CorruptBlocksReply = light.call(&page(None)).await?;
        let second: CorruptBlocksReply = light.call(&page(Some(first.page.cookie))).await?;
        assert_eq!((first.page.paths, second.page.paths), (vec!["/file".into()], Vec::new()));
        assert_eq!(light.call(&calls::fs_stats()).await?.missing, 1);

        ensure_refused(light.call(&calls::truncate("/file", 1_000_000, "cutter")).await, ErrorKind::Io)?;
        assert_bytes(&client.open(&path).await?.read_range(0..1_000_000).await?, &data[..1_000_000]);
        Ok(())
    });
}

#[test]
fn a_namenode_that_has_lost_its_log_and_state_does_not_start() {
    on_cluster(async |cluster| {
        cluster.kill(&["nn1"]).await?;
        for part in ["log", "state"] {
            std::fs::remove_dir_all(cluster.dir().join("nn1/data").join(part))?;
        }
        assert!(!cluster.command(cluster.dir().join("nn1/start")).status().await?.success());
        eventually("the reason to be logged", async || Ok(cluster.log("nn1").contains("is missing"))).await?;
        cluster.client()?.write_file("/still-serving", b"yes").await
    });
}

//! Files whose blocks are on simulated datanodes. The namenode is told the same as by a real writer.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use futures_util::{StreamExt, TryStreamExt, stream};
use trimaran_proto::api::{
    self, AddUploadBlock, Call, Create, CreateMode, Origin, PublishUpload, RetryKey, UploadBlock, mutation, reply,
};
use trimaran_proto::datanode::replica_report::Condition;
use trimaran_proto::hadoop::LocatedBlock;
use trimaran_proto::link::Link;
use trimaran_proto::{ClientId, ErrorKind, InodeId, Mode};

use super::faults::{Fate, Step};
use super::fleet::Fleet;
use crate::cluster::superuser;
use crate::light::{Client, Layout};
use crate::{Cluster, wait_for};

const BLOCK_LENGTH: u64 = 1 << 20;
const BLOCKS_PER_FILE: u64 = 1000;
const CALLS_IN_FLIGHT: usize = 2000;
const PATIENCE: Duration = Duration::from_secs(600);
const RETRY_PAUSE: Duration = Duration::from_millis(200);

impl Fleet {
    /// Puts the block, with the stamp and length that `located` gives it, on each datanode of its pipeline.
    /// Only a finalized replica is reported.
    pub fn store(&self, located: &LocatedBlock, condition: Condition) -> Result<()> {
        let block = api::Block::from(&located.block);
        for (datanode, volume) in located.datanodes.iter().zip(&located.volumes) {
            let (node, volume) = (self.node(datanode.address.uuid.parse()?)?, volume.parse()?);
            node.tamper(volume, block, condition);
            if condition == Condition::Finalized {
                node.claim(volume, block);
            }
        }
        Ok(())
    }

    /// Writes and closes a file of one short block.
    pub async fn write_file(&self, client: &mut Client, path: &str, layout: &Layout) -> Result<LocatedBlock> {
        let lease = client.create_as(path, layout).await?;
        let mut located = client.add_block(&lease, None, layout).await?;
        located.block.length = Some(1000);
        self.store(&located, Condition::Finalized)?;
        client.close(&lease, Some(located.block.clone())).await?;
        Ok(located)
    }

    /// Makes files named `{prefix}0`, `{prefix}1` and so on, with `blocks` blocks in all, as fast as the leader
    /// can. Each datanode sends its reports together at the end.
    pub async fn load(&self, cluster: &Cluster, prefix: &str, blocks: u64, replication: u32) -> Result<()> {
        let leader = Link::new(cluster.rpc_address(cluster.leader().await?)?.to_string());
        self.set_fate(Step::Report, Fate::HOLD);
        let mut publications = Vec::new();
        for (number, first) in (0..blocks).step_by(BLOCKS_PER_FILE as usize).enumerate() {
            let file = Create {
                path: format!("{prefix}{number}").parse()?,
                mode: CreateMode { masked: Mode(0o644), unmasked: None },
                holder: "loader".into(),
                create_parents: true,
                replication: Some(replication),
                block_size: Some(BLOCK_LENGTH),
                ..Create::default()
            };
            let count = BLOCKS_PER_FILE.min(blocks - first);
            let upload = Some(self.upload_block(&leader, &file, None, 0).await?);
            let rest = stream::iter(1..count).map(|index| self.upload_block(&leader, &file, upload, index));
            rest.buffer_unordered(CALLS_IN_FLIGHT).map_ok(drop).try_collect::<()>().await?;
            publications.push(PublishUpload { file, upload, length: count * BLOCK_LENGTH, ..Default::default() });
        }
        self.set_fate(Step::Report, Fate::Pass);
        let nodes = self.nodes();
        let reported = async || Ok(nodes.iter().all(|node| !node.is_running() || node.has_reported()).then_some(()));
        wait_for("the reports of the loaded blocks", PATIENCE, reported).await?;
        for publication in publications {
            let key = RetryKey { client: ClientId::random(), call: 0 };
            ask(&leader, mutation::Kind::PublishUpload(publication), Some(key)).await?;
        }
        Ok(())
    }

    async fn upload_block(&self, leader: &Link, file: &Create, upload: Option<InodeId>, index: u64) -> Result<InodeId> {
        let (file, offset) = (file.clone(), index * BLOCK_LENGTH);
        let add = AddUploadBlock { file, upload, offset, length: BLOCK_LENGTH, excluded: Vec::new() };
        // A repeat only replaces the block, and a record of each outcome would double the work.
        let reply = ask(leader, mutation::Kind::AddUploadBlock(add), None).await?;
        let reply::Kind::UploadBlock(UploadBlock { upload, block: located }) = reply else { bail!("got {reply:?}") };
        let block = api::Block { length: BLOCK_LENGTH, ..located.block };
        for location in &located.locations {
            // Reports are held, so there is no need to wake the datanode.
            self.node(location.datanode.id)?.state.send_if_modified(|state| {
                state.disks.finalize(location.volume, block);
                false
            });
        }
        Ok(upload)
    }
}

/// Outlasts an election, after which the namenode forwards the calls.
async fn ask(leader: &Link, mutation: mutation::Kind, retry_key: Option<RetryKey>) -> Result<reply::Kind> {
    let origin = Origin { user: superuser()?.into(), ..Origin::default() };
    let (call, start) = (Call { tag: 0, origin, retry_key, request: mutation.into() }, Instant::now());
    loop {
        let may_pass = |kind| matches!(kind, ErrorKind::Standby | ErrorKind::Retriable) && start.elapsed() < PATIENCE;
        match leader.ask(call.clone()).await?.outcome.into_result() {
            Err(refusal) if may_pass(refusal.kind()) => tokio::time::sleep(RETRY_PAUSE).await,
            outcome => return Ok(outcome?),
        }
    }
}

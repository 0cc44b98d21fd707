//! Whether the blocks of the files in the root directory have just the replicas that they should.

use std::collections::BTreeSet;
use std::fs;

use anyhow::{Context, Result, ensure};
use trimaran_proto::api::checked_replica::State;
use trimaran_proto::api::{Block, CheckedBlock, ClusterStatus};
use trimaran_proto::{BlockId, VolumeId};

use crate::Admin;

/// Checks that every block has exactly the replicas that its file asks for, and that no work is left.
pub async fn ensure_healthy(admin: &Admin) -> Result<Vec<CheckedBlock>> {
    let mut blocks = Vec::new();
    for file in admin.check("/").await? {
        for block in file.blocks {
            let is_exact =
                block.live == file.status.replication && live_replicas(&block).count() == block.live as usize;
            let ailments = block.ailments;
            let ails = ailments.mis_replicated() || ailments.corrupt_replica() || ailments.missing();
            let wanted = file.status.replication;
            ensure!(block.complete && is_exact && !ails, "{} wants {wanted} replicas of {block:?}", file.status.name);
            blocks.push(block);
        }
    }
    let status = admin.status().await?;
    let ClusterStatus { under_replicated, over_replicated, mis_replicated, corrupt, missing, last_copies, .. } = status;
    let ailing = under_replicated + over_replicated + mis_replicated + corrupt + missing + last_copies;
    ensure!(ailing + status.volumes_recounting == 0, "every block is healthy, but the cluster says {status:?}");
    Ok(blocks)
}

pub fn live_replicas(block: &CheckedBlock) -> impl Iterator<Item = (VolumeId, Block)> {
    let live = block.replicas.iter().filter(|replica| replica.state() == State::Live);
    live.map(|replica| (replica.location.volume, block.block))
}

/// Checks that all is healthy, and that the real datanodes, which must all run, hold nothing else.
pub async fn ensure_settled(admin: &Admin) -> Result<()> {
    let believed: Vec<_> = ensure_healthy(admin).await?.iter().flat_map(live_replicas).collect();
    for report in admin.datanodes().await? {
        ensure!(report.live && !report.stale, "{report:?}");
        for volume in report.volumes {
            let ours = believed.iter().filter(|(holder, _)| *holder == volume.id);
            let ours: BTreeSet<BlockId> = ours.map(|(_, block)| block.id).collect();
            ensure!(volume.replicas == ours.len() as u64, "{} replicas belong on {volume:?}", ours.len());
            let orphans: Vec<_> = block_files(&volume.path)?.difference(&ours).copied().collect();
            ensure!(orphans.is_empty(), "{} has files of {orphans:?}", volume.path);
        }
    }
    let pending = admin.status().await?.pending_deletions;
    ensure!(pending == 0, "{pending} deletions are pending");
    Ok(())
}

/// The blocks that have a data or checksum file in a volume. Small replicas have none.
pub fn block_files(volume: &str) -> Result<BTreeSet<BlockId>> {
    let mut blocks = BTreeSet::new();
    for directory in fs::read_dir(format!("{volume}/blocks"))? {
        for file in fs::read_dir(directory?.path())? {
            let path = file?.path();
            let id = path.file_stem().and_then(|stem| stem.to_str()?.strip_prefix("blk_")?.parse().ok());
            blocks.insert(BlockId(id.with_context(|| format!("{path:?} belongs to no block"))?));
        }
    }
    Ok(blocks)
}

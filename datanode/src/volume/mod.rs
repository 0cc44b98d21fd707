//! A volume: one directory of replicas, with its index, its delete queue and its unsent reports.
//!
//! No async method of [`Volume`] blocks the runtime that calls it.

mod audit;
mod deletion;
mod early_sync;
mod examine;
mod extent;
mod files;
#[cfg(test)]
mod fuzz;
mod health;
mod incoming;
mod index;
mod record;
mod replica;
mod reports;
mod rules;
mod snapshot;
mod space;
mod sweep;
mod sync_mark;
mod table;
mod writer;

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use trimaran_proto::api::VolumeStatus;
use trimaran_proto::checksum::Checksum;
use trimaran_proto::data_dir::DataDir;
use trimaran_proto::transfer::Stage;
use trimaran_proto::{BlockId, ClusterId, GenStamp, VolumeId, api, hadoop};

pub use self::examine::{Depth, Finding};
use self::health::Health;
pub use self::health::check_directories;
pub use self::incoming::Incoming;
pub use self::index::{ALL_BLOCKS, Counter};
use self::index::{Changes, Durability, Index, Reach};
pub use self::record::{Record, State};
use self::replica::Storage;
pub use self::reports::Reports;
use self::rules::RecoveryStep;
pub use self::rules::{Claim, admit};
pub use self::snapshot::{Contents, Snapshot};
use self::space::Space;
use self::table::Table;
pub use self::writer::Writer;
use crate::config::Settings;
use crate::error::{Error, IndexError, ReplicaError, require};
use crate::threads::off_runtime;

const BLOCKS_DIR: &str = "blocks";
/// A replica whose writer has gone holds two descriptors and a little memory until it is recovered.
const OPEN_REPLICAS_MAX: usize = 16 << 10;
/// Only a datanode that clients reach and the leader does not gathers this many, at 56 bytes each.
const UNSENT_REPORTS_MAX: usize = 1 << 20;
/// How many records a long walk over the index takes at a time.
const PAGE_RECORDS: usize = 1000;

/// The cluster's id as requests spell it.
pub struct Pool(String);

impl Pool {
    pub fn of(cluster: ClusterId) -> Self {
        Self(cluster.to_string())
    }

    /// Refuses a block of another cluster, whose ids mean other bytes.
    pub fn block(&self, block: &hadoop::Block) -> Result<api::Block, ReplicaError> {
        require!(block.pool == self.0, "this datanode serves block pool {}, not {:?}", self.0, block.pool);
        Ok(block.into())
    }
}

pub struct Volume {
    path: PathBuf,
    table: Arc<Table>,
    health: Health,
    directory_bytes: u64,
    next_deletion: AtomicU64,
}

impl Volume {
    /// Blocks. The volume's stored reports join `reports`.
    pub fn open(dir: DataDir, reports: Arc<Reports>, settings: &Settings) -> Result<Arc<Self>, Error> {
        let (volume, path) = (dir.field("volume")?, dir.path().to_owned());
        let blocks_dir = path.join(BLOCKS_DIR);
        // The index may need the room to recover.
        space::release_reserve(&path)?;
        // `blocks` is made after the index, so a lost index is an error and not an empty volume.
        let is_new = !blocks_dir.try_exists()?;
        let index = Arc::new(Index::open(dir, is_new)?);
        if is_new && index.replicas() > 0 {
            return Err(Error::Missing(blocks_dir));
        }
        let directory_bytes = files::create_dirs(&blocks_dir)?;
        incoming::clear(&path)?;
        let health = Health::new(&path)?;
        let space = Arc::new(Space::new(&path, index.clone(), settings));
        space.measure()?;
        let next_deletion = index.counter(Counter::NextDeletion)?.into();
        reports.attach(volume, index.clone())?;
        let table = Table::new(Storage { volume, index, space, reports, blocks_dir, failed: Default::default() });
        Ok(Arc::new(Self { path, table, health, directory_bytes, next_deletion }))
    }

    pub fn id(&self) -> VolumeId {
        self.storage().volume
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn data_dir(&self) -> &DataDir {
        self.index().data_dir()
    }

    fn storage(&self) -> &Storage {
        &self.table.storage
    }

    fn index(&self) -> &Index {
        &self.storage().index
    }

    /// How many more bytes of replicas fit.
    pub fn room(&self) -> u64 {
        self.storage().space.room()
    }

    pub fn status(&self) -> VolumeStatus {
        VolumeStatus {
            id: self.id(),
            usage: self.storage().space.usage(self.directory_bytes),
            next_deletion: self.next_deletion.load(Ordering::Acquire),
            replicas: self.index().replicas(),
            path: self.path.to_string_lossy().as_ref().into(),
        }
    }

    pub async fn counter(self: &Arc<Self>, counter: Counter) -> Result<u64, IndexError> {
        let volume = self.clone();
        off_runtime(async move { volume.index().counter(counter) }).await
    }

    /// Syncs them.
    pub async fn store_counters(&self, values: &[(Counter, u64)]) -> Result<(), IndexError> {
        self.index().commit(Changes::counters(values), Durability::Synced).await
    }

    /// Takes the first committed records out of `ids`. There are none only at the end.
    ///
    /// It also ends `ids` after its last record. A walk that went on to newer replicas would never finish on a busy volume.
    pub async fn next_records(
        self: &Arc<Self>,
        ids: &mut Range<BlockId>,
    ) -> Result<Vec<(BlockId, Record)>, IndexError> {
        let (volume, wanted) = (self.clone(), ids.clone());
        let page = async move {
            let end = volume.index().last_record(wanted.clone())?.map_or(wanted.start, |last| BlockId(last.0 + 1));
            let records = volume.index().records(wanted.start..end).take(PAGE_RECORDS);
            records.collect::<Result<Vec<_>, _>>().map(|page| (page, end))
        };
        let (page, end) = off_runtime(page).await?;
        *ids = page.last().map_or(end, |(id, _)| BlockId(id.0 + 1))..end;
        Ok(page)
    }

    /// The replica's record as of its last packet, even if its bytes are damaged.
    pub async fn record(&self, block: BlockId) -> Result<Record, ReplicaError> {
        let handle = self.table.handle(block);
        match handle.lock().await.map(|mut locked| *locked.replica().record()) {
            Err(ReplicaError::Damaged(_)) => {
                off_runtime(async move { Ok(*handle.lock_record().await?.replica().record()) }).await
            }
            outcome => outcome,
        }
    }

    /// The replica of `block`, unless it is stale. A newer stamp is fine.
    pub async fn snapshot(&self, block: api::Block) -> Result<Snapshot, ReplicaError> {
        let snapshot = self.table.handle(block.id).lock().await?.replica().snapshot()?;
        require!(
            snapshot.record.stamp >= block.stamp,
            "the replica of {block} has the older stamp {}",
            snapshot.record.stamp
        );
        Ok(snapshot)
    }

    pub async fn write(&self, claim: Claim, sent_as: Checksum) -> Result<Writer, ReplicaError> {
        let Storage { space, reports, .. } = self.storage();
        // A recovering pipeline may have nothing left to add.
        let resumes = matches!(claim.stage, Stage::StreamingRecovery | Stage::CloseRecovery);
        require!(if resumes { space.has_reserve() } else { space.room() > 0 }, "the volume is full");
        require!(
            self.table.len() < OPEN_REPLICAS_MAX,
            "the volume has {OPEN_REPLICAS_MAX} open replicas, which is the limit"
        );
        require!(reports.backlog() < UNSENT_REPORTS_MAX, "no namenode has taken the last {UNSENT_REPORTS_MAX} reports");
        Writer::admit(self.table.handle(claim.block.id), space.clone(), claim, sent_as).await
    }

    /// Fails the stream that writes `block`, if there is one.
    pub async fn evict_writer(&self, block: BlockId) -> Result<(), ReplicaError> {
        let handle = self.table.handle(block);
        off_runtime(async move {
            let mut locked = handle.lock_record().await?;
            if locked.replica().has_writer() {
                locked.replica().revoke();
            }
            Ok(())
        })
        .await
    }

    /// Carries out one step of block recovery.
    pub async fn recover(
        &self,
        block: BlockId,
        recovery_id: GenStamp,
        finalize_at: Option<u64>,
    ) -> Result<Record, ReplicaError> {
        let handle = self.table.handle(block);
        off_runtime(async move {
            let mut locked = handle.lock_within(Reach::Disk).await?;
            let replica = locked.replica();
            let outcome = match rules::recovery_step(replica.record(), recovery_id, finalize_at)? {
                RecoveryStep::Repeat => Ok(()),
                RecoveryStep::Fence => replica.fence(recovery_id).await,
                RecoveryStep::FinalizeAt(length) => replica.finalize_at(length, recovery_id).await,
            };
            let record = *replica.record();
            locked.finish(outcome.map(|()| record))
        })
        .await
    }
}

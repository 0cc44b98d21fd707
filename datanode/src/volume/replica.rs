//! One replica, and every change to it. The caller holds its lock throughout.
//!
//! Invariant: the committed record never claims a byte that is neither in a synced file nor in an
//! extent committed with it or before. After a storage error this value must be dropped; loading it
//! again finds out what the disk holds.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use tokio_util::sync::CancellationToken;
use trimaran_proto::checksum::Checksum;
use trimaran_proto::datanode::replica_report::Condition;
use trimaran_proto::planted::Bug;
use trimaran_proto::transfer::Packet;
use trimaran_proto::{BlockId, GenStamp, VolumeId, api};

use super::extent::{Extent, Growth};
use super::files::{Files, Paths};
use super::index::{Changes, Durability, Index, Key, Reach};
use super::record::{Record, State};
use super::reports::Reports;
use super::snapshot::{Place, Snapshot};
use super::space::{Allotment, Space};
use crate::error::ReplicaError;

/// Up to this size, bytes go to the index, where one sync covers many replicas. Files need three
/// syncs of their own, but take each byte only once.
pub const EXTENT_BYTES_MAX: u64 = 128 << 10;
/// After this many extents or bytes, the files are synced and the extents dropped.
const JOURNAL_EXTENTS_MAX: u32 = 1024;
const JOURNAL_BYTES_MAX: usize = 4 << 20;

/// Where a volume's replicas are kept.
pub struct Storage {
    pub volume: VolumeId,
    pub index: Arc<Index>,
    pub space: Arc<Space>,
    pub reports: Arc<Reports>,
    pub blocks_dir: PathBuf,
    /// Cancelled when the volume fails.
    pub failed: CancellationToken,
}

/// One writer's right to add to a replica.
pub struct Grant {
    /// Cancelled under the replica's lock, so no byte is stored afterwards; or when the writer goes,
    /// or the volume fails.
    pub revoked: CancellationToken,
    pub visible: AtomicU64,
}

pub struct Replica {
    id: BlockId,
    storage: Arc<Storage>,
    /// As of the last packet.
    record: Record,
    committed: Record,
    /// All of a small replica. For one in a file, the bytes since the last commit, while they are few.
    recent: Option<Arc<Extent>>,
    files: Option<Files>,
    journal_bytes: usize,
    /// For the bytes beyond the committed length.
    allotment: Allotment,
    grant: Option<Arc<Grant>>,
}

impl Drop for Replica {
    fn drop(&mut self) {
        self.revoke();
    }
}

impl Replica {
    /// Reads only the record, which is enough to delete the replica.
    pub fn find(id: BlockId, storage: Arc<Storage>, reach: Reach) -> Result<Self, ReplicaError> {
        let record = storage.index.get(Key::Replica(id), reach, Record::decode)?.unwrap_or(Record::ABSENT);
        let allotment = Allotment::empty(storage.space.clone(), 0);
        Ok(Self {
            id,
            storage,
            allotment,
            record,
            committed: record,
            recent: None,
            files: None,
            journal_bytes: 0,
            grant: None,
        })
    }

    pub async fn load(id: BlockId, storage: Arc<Storage>, reach: Reach) -> Result<Self, ReplicaError> {
        let mut replica = Self::find(id, storage, reach)?;
        let Record { in_file, length, checksum, .. } = replica.record;
        if !in_file && replica.record.exists() {
            let extent = if length == 0 { Extent::default() } else { replica.extent(0, reach)? };
            if extent.offset != 0
                || extent.end() != length
                || extent.checksums.len() != checksum.size_for(length as usize)
            {
                return Err(ReplicaError::Damaged(format!("its extent does not hold {length} bytes")));
            }
            replica.recent = Some(Arc::new(extent));
        }
        // A growing replica stays in memory, so this one's writer was cut short.
        if replica.record.is_growing() {
            if reach == Reach::Memory {
                return Err(ReplicaError::Io(io::ErrorKind::WouldBlock.into()));
            }
            replica.salvage().await?;
        }
        Ok(replica)
    }

    async fn salvage(&mut self) -> Result<(), ReplicaError> {
        if self.record.in_file {
            let mut files = Files::open(&self.paths(), self.record.checksum)?;
            for number in 0..self.record.extents {
                let extent = self.extent(number, Reach::Disk)?;
                // The file's checksum of a partial chunk may be newer, and confirm more.
                files.write(extent.offset, &[&extent.data], extent.whole_checksums(self.record.checksum))?;
            }
            files.confirm_tail(&mut self.record)?;
            files.cut(self.record.length)?;
            self.files = Some(files);
        }
        tracing::info!(block = %self.record.block(self.id), length = self.record.length, "kept an interrupted replica");
        self.record.state = State::Interrupted;
        self.settle(false).await
    }

    fn extent(&self, number: u32, reach: Reach) -> Result<Extent, ReplicaError> {
        let extent = self.storage.index.get(Key::Extent(self.id, number), reach, Extent::decode)?;
        extent.ok_or_else(|| ReplicaError::Damaged(format!("its extent {number} is missing")))
    }

    pub fn record(&self) -> &Record {
        &self.record
    }

    pub fn paths(&self) -> Paths {
        Paths::of(&self.storage.blocks_dir, self.id)
    }

    pub fn snapshot(&self) -> Result<Snapshot, ReplicaError> {
        if !self.record.exists() {
            return Err(ReplicaError::NotFound(self.id));
        }
        let place = match &self.recent {
            Some(extent) if !self.record.in_file => Place::Index(extent.clone()),
            _ => Place::Files(self.paths()),
        };
        let writer = self.grant.as_ref().filter(|_| self.record.state == State::BeingWritten);
        let visible = writer.map_or(self.record.length, |grant| grant.visible.load(Ordering::Acquire));
        Ok(Snapshot { record: self.record, visible, place })
    }

    /// Whether a stream is adding to the replica.
    pub fn has_writer(&self) -> bool {
        self.record.state != State::Finalized && self.grant.as_ref().is_some_and(|grant| !grant.revoked.is_cancelled())
    }

    /// Stops the writer. What it had made visible stays so.
    pub fn revoke(&mut self) {
        if let Some(grant) = &self.grant {
            grant.revoked.cancel();
        }
    }

    fn revoke_for_recovery(&mut self) {
        if !Bug::NoFencing.is_planted() {
            self.revoke();
        }
    }

    /// Hands the replica to a new writer, which has seen `acked` bytes acked.
    pub fn grant(&mut self, acked: u64) -> Arc<Grant> {
        self.revoke();
        let visible = self.grant.as_ref().map_or(0, |grant| grant.visible.load(Ordering::Acquire));
        let visible = visible.max(acked).min(self.record.length).into();
        self.grant.insert(Arc::new(Grant { visible, revoked: self.storage.failed.child_token() })).clone()
    }

    /// Starts an absent replica. Nothing is stored until it has bytes, so this does not block.
    pub fn create(&mut self, state: State, stamp: GenStamp, sent_as: Checksum) {
        let checksum = if sent_as.crc().is_some() { sent_as } else { Checksum::DEFAULT };
        self.record = Record { state, stamp, checksum, recovery_id: self.record.recovery_id, ..Record::ABSENT };
        self.recent = Some(Arc::default());
    }

    /// The new stamp is synced before the writer hears of it, or a power cut would leave the replica stale.
    pub async fn restamp(&mut self, state: State, stamp: GenStamp) -> Result<(), ReplicaError> {
        self.revoke();
        if self.record.in_file && self.files.is_none() {
            self.files = Some(self.open_at(self.record.length)?);
        }
        (self.record.state, self.record.stamp) = (state, stamp);
        self.settle(state == State::Finalized).await
    }

    fn open_at(&self, length: u64) -> Result<Files, ReplicaError> {
        let mut files = Files::open(&self.paths(), self.record.checksum)?;
        files.cut(length)?;
        Ok(files)
    }

    /// The index keeps the bytes, as the files' first extent, until the files are synced.
    pub async fn move_to_file(&mut self) -> Result<(), ReplicaError> {
        let mut files = self.open_at(0)?;
        if let Some(extent) = self.recent.replace(Arc::new(Extent::empty_at(self.record.length))) {
            files.write(0, &[&extent.data], &extent.checksums)?;
        }
        (self.files, self.record.in_file) = (Some(files), true);
        self.commit(Changes::default(), Durability::Written, None).await
    }

    /// Adds the packets' new bytes. One of `flush`, `sync` and `close` must follow.
    pub fn add(&mut self, packets: &[Packet], sent_as: Checksum) -> Result<(), ReplicaError> {
        let end = packets.iter().map(Packet::end).max().unwrap_or(0);
        self.allotment.grow(end.saturating_sub(self.record.length))?;
        let growth = Growth::of(&mut self.record, packets, sent_as);
        if growth.parts.is_empty() {
            return Ok(());
        }
        if let Some(files) = &mut self.files {
            files.write(growth.offset, &growth.parts, &growth.checksums)?;
            files.sync_early(self.record.length - growth.offset)?;
            self.recent.take_if(|recent| self.record.length - recent.offset > EXTENT_BYTES_MAX);
        }
        if let Some(recent) = &mut self.recent {
            Arc::make_mut(recent).push(&growth, self.record.checksum);
        }
        Ok(())
    }

    pub fn drop_behind(&mut self) -> io::Result<()> {
        self.files.as_mut().map_or(Ok(()), Files::drop_behind)
    }

    /// Makes sure that the kernel has every byte.
    pub async fn flush(&mut self) -> Result<(), ReplicaError> {
        if self.record.in_file || self.record.length == self.committed.length {
            return Ok(());
        }
        let changes = self.whole_extent();
        self.commit(changes, Durability::Written, None).await
    }

    /// Makes every byte survive a power cut.
    pub async fn sync(&mut self) -> Result<(), ReplicaError> {
        let room = self.record.extents < JOURNAL_EXTENTS_MAX && self.journal_bytes < JOURNAL_BYTES_MAX;
        let Some(recent) = self.recent.take_if(|_| self.record.in_file && room) else {
            return self.settle(false).await;
        };
        let mut changes = Changes::default();
        if !recent.data.is_empty() {
            changes.entries.push((Key::Extent(self.id, self.record.extents), Some(recent.encode())));
            self.record.extents += 1;
            self.journal_bytes += recent.data.len();
        }
        self.recent = Some(Arc::new(Extent::empty_at(self.record.length)));
        self.commit(changes, Durability::Synced, None).await
    }

    /// Ends a stream. A copy is not reported: the client's recovery, which follows, restamps it.
    pub async fn close(&mut self, state: State) -> Result<(), ReplicaError> {
        let report = self.record.state != State::Copying;
        self.record.state = state;
        self.settle(report).await
    }

    /// Stops the writer for good.
    pub async fn fence(&mut self, recovery_id: GenStamp) -> Result<(), ReplicaError> {
        self.revoke_for_recovery();
        if self.record.state == State::Copying {
            self.discard(None).await?;
        }
        self.record.recovery_id = recovery_id;
        self.settle(false).await
    }

    pub async fn finalize_at(&mut self, length: u64, recovery_id: GenStamp) -> Result<(), ReplicaError> {
        self.revoke_for_recovery();
        let tail_crc = self.snapshot()?.open()?.tail_crc_at(length)?;
        if let Some(extent) = self.recent.as_mut().filter(|_| !self.record.in_file).map(Arc::make_mut) {
            extent.data.truncate(length as usize);
            extent.checksums.truncate(self.record.checksum.size_for(length as usize));
        }
        self.record =
            Record { state: State::Finalized, stamp: recovery_id, recovery_id, length, tail_crc, ..self.record };
        // The record shrinks first. A crash then leaves a file that is too long, which does no harm.
        // It is reported too, in case the answer to the order comes too late.
        self.settle(true).await?;
        if self.record.in_file {
            self.open_at(length)?;
        }
        Ok(())
    }

    /// Removes the replica, but not an unfinished recovery's fence. Returns whether it had files,
    /// whose directory the caller may want to sync.
    pub async fn discard(&mut self, report: Option<Condition>) -> Result<bool, ReplicaError> {
        self.revoke();
        // A power cut can leave files that the record does not know of.
        let had_files = self.paths().remove()?;
        if self.record.in_file && !had_files {
            // The files would come back with their directory.
            std::fs::metadata(self.paths().dir)?;
        }
        self.storage.reports.withdraw(self.storage.volume, self.id);
        let report = report.filter(|_| self.record.state != State::Absent);
        let recovery_id = if self.record.is_fenced() { self.record.recovery_id } else { GenStamp(0) };
        self.replace_with(Record { recovery_id, ..Record::ABSENT }, None);
        if self.record != self.committed || report.is_some() {
            self.commit(Changes::default(), Durability::Written, report).await?;
        }
        Ok(had_files)
    }

    fn replace_with(&mut self, record: Record, extent: Option<Extent>) {
        (self.record, self.recent, self.files, self.grant) = (record, extent.map(Arc::new), None, None);
    }

    /// Puts a small finalized copy in the replica's place. It blocks only if the replica has files.
    pub async fn install_extent(&mut self, record: Record, extent: Extent) -> Result<(), ReplicaError> {
        let Record { in_file: had_files, recovery_id, .. } = self.record;
        let entries = (record.length > 0).then(|| (Key::Extent(self.id, 0), Some(extent.encode())));
        let changes = Changes { entries: entries.into_iter().collect(), ..Changes::default() };
        self.replace_with(Record { recovery_id, extents: changes.entries.len() as u32, ..record }, Some(extent));
        self.commit(changes, Durability::Synced, Some(Condition::Finalized)).await?;
        if had_files {
            self.paths().remove()?;
        }
        Ok(())
    }

    /// Puts a large finalized copy, whose files are synced, in the replica's place.
    pub async fn install_files(&mut self, record: Record, staged: &Paths) -> Result<(), ReplicaError> {
        // The old record must never describe the new files.
        let durability = if self.record.exists() { Durability::Synced } else { Durability::Written };
        let record = Record { recovery_id: self.record.recovery_id, ..record };
        self.replace_with(Record { state: State::Copying, length: 0, tail_crc: 0, ..record }, None);
        self.commit(Changes::default(), durability, None).await?;
        if let Err(error) = staged.move_to(&self.paths()) {
            self.report(self.record.block(self.id), Condition::Absent).await?;
            self.discard(None).await?;
            return Err(error.into());
        }
        self.record = record;
        self.commit(Changes::default(), Durability::Synced, Some(Condition::Finalized)).await
    }

    /// Remembers and reports what the verification of a finalized replica found.
    pub async fn mark(&mut self, damaged: bool) -> Result<(), ReplicaError> {
        self.record.damaged = damaged;
        self.commit(Changes::default(), Durability::Written, Some(self.record.condition())).await
    }

    /// Reports without storing the record, which may be ahead of what is synced.
    pub async fn report(&self, block: api::Block, condition: Condition) -> Result<(), ReplicaError> {
        self.store(Changes::default(), Durability::Written, Some((block, condition))).await
    }

    /// Syncs the bytes where they finally belong, and then the record.
    async fn settle(&mut self, report: bool) -> Result<(), ReplicaError> {
        let mut changes = Changes::default();
        if self.record.in_file {
            self.files.as_mut().map_or(Ok(()), Files::sync)?;
            (self.record.extents, self.journal_bytes) = (0, 0);
            self.recent = Some(Arc::new(Extent::empty_at(self.record.length)));
            self.files.take_if(|_| !self.record.is_growing() && self.record.state != State::Copying);
        } else {
            changes = self.whole_extent();
        }
        self.commit(changes, Durability::Synced, report.then_some(Condition::Finalized)).await
    }

    /// Stores a small replica's bytes again if they have changed.
    fn whole_extent(&mut self) -> Changes {
        self.record.extents = (self.record.length > 0).into();
        let changed =
            self.recent.iter().filter(|extent| !extent.data.is_empty() && extent.end() != self.committed.length);
        Changes {
            entries: changed.map(|extent| (Key::Extent(self.id, 0), Some(extent.encode()))).collect(),
            ..Changes::default()
        }
    }

    async fn commit(
        &mut self,
        mut changes: Changes,
        durability: Durability,
        report: Option<Condition>,
    ) -> Result<(), ReplicaError> {
        let Self { id, record, committed, .. } = *self;
        changes.entries.push((Key::Replica(id), (record != Record::ABSENT).then(|| record.encode())));
        changes.entries.extend((record.extents..committed.extents).map(|number| (Key::Extent(id, number), None)));
        changes.used_bytes = record.length as i64 - committed.length as i64;
        changes.replicas = i64::from(record.exists()) - i64::from(committed.exists());
        self.store(changes, durability, report.map(|condition| (record.block(id), condition))).await?;
        self.committed = record;
        self.allotment.clear();
        Ok(())
    }

    async fn store(
        &self,
        mut changes: Changes,
        durability: Durability,
        report: Option<(api::Block, Condition)>,
    ) -> Result<(), ReplicaError> {
        let Storage { volume, index, reports, .. } = &*self.storage;
        let report = report.map(|(block, condition)| reports.prepare(*volume, block, condition, &mut changes));
        index.commit(changes, durability).await?;
        if let Some(report) = report {
            reports.enqueue(report);
        }
        Ok(())
    }
}

//! A copy of a complete block on its way into a volume.
//!
//! Invariant: it is kept apart, in memory or under `incoming/`, until all of it is verified and synced.
//! So a copy that fails costs the volume nothing, not even a damaged replica.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::{fs, io};

use trimaran_proto::api;
use trimaran_proto::checksum::{Checksum, crcs};

use super::examine::Depth;
use super::extent::Extent;
use super::files::{Files, Paths};
use super::record::{Record, State};
use super::replica::EXTENT_BYTES_MAX;
use super::space::Allotment;
use super::table::Locked;
use super::{Volume, rules};
use crate::error::{ReplicaError, require};
use crate::threads::off_runtime;
use crate::throttle::Throttle;

const INCOMING_DIR: &str = "incoming";

/// Removes the copies that were under way when the volume was last open.
pub fn clear(volume_dir: &Path) -> io::Result<()> {
    let dir = volume_dir.join(INCOMING_DIR);
    fs::create_dir_all(&dir)?;
    fs::read_dir(dir)?.try_for_each(|entry| fs::remove_file(entry?.path()))
}

pub struct Incoming {
    volume: Arc<Volume>,
    block: api::Block,
    /// Of the bytes so far.
    record: Record,
    allotment: Allotment,
    /// All of a small copy.
    extent: Extent,
    staged: Option<Staged>,
}

struct Staged {
    paths: Paths,
    files: Option<Files>,
}

impl Drop for Staged {
    fn drop(&mut self) {
        let (paths, files) = (self.paths.clone(), self.files.take());
        // What this misses goes when the volume is next opened.
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            runtime.spawn_blocking(move || drop((files, paths.remove())));
        }
    }
}

impl Volume {
    /// The length of what a copy of `block` would replace. If none is needed, what is here has been reported.
    pub async fn place_for_copy(self: &Arc<Self>, block: api::Block) -> Result<Option<u64>, ReplicaError> {
        let mut record = self.record(block.id).await?;
        if record.exists() && !rules::yields_to_copy(&Record { damaged: false, ..record }, false, block)? {
            self.examine(block.id, None, Depth::Bytes(&Throttle::new(None)), |_| true).await?;
            record = self.record(block.id).await?;
        }
        let handle = self.table.handle(block.id);
        let has_writer = handle.lock().await.is_ok_and(|mut locked| locked.replica().has_writer());
        let needed = rules::yields_to_copy(&record, has_writer, block)?;
        let room = self.room() + self.storage().space.credit_for(record.length);
        require!(!needed || block.length <= room, "the volume is full");
        Ok(needed.then_some(record.length))
    }
}

impl Incoming {
    pub fn new(
        volume: Arc<Volume>,
        block: api::Block,
        checksum: Checksum,
        replaced: u64,
    ) -> Result<Self, ReplicaError> {
        require!(checksum.crc().is_some(), "the source has no checksums");
        let in_file = Self::is_large(block);
        let record = Record { state: State::Finalized, stamp: block.stamp, checksum, in_file, ..Record::ABSENT };
        let allotment = Allotment::empty(volume.storage().space.clone(), replaced);
        Ok(Self { volume, block, record, allotment, extent: Extent::default(), staged: None })
    }

    /// Whether a copy of `block` goes to files, so that `add` blocks.
    pub fn is_large(block: api::Block) -> bool {
        block.length > EXTENT_BYTES_MAX
    }

    /// The bytes so far.
    pub fn length(&self) -> u64 {
        self.record.length
    }

    /// Adds the next chunks, which have been verified. Whatever lies beyond the block is left out.
    pub fn add(&mut self, data: &[u8], checksums: &[u8]) -> Result<(), ReplicaError> {
        let Record { checksum, length: offset, .. } = self.record;
        require!(checksum.chunk_start(offset) == offset, "the source sent part of a chunk, and then more");
        let (kept, mut recomputed) = (data.len().min((self.block.length - offset) as usize), Vec::new());
        let (data, checksums) = if kept < data.len() {
            checksum.compute(&data[..kept], &mut recomputed);
            (&data[..kept], &recomputed[..])
        } else {
            (data, checksums)
        };
        self.allotment.grow(data.len() as u64)?;
        if self.record.in_file {
            let files = self.files()?;
            files.write(offset, &[data], checksums)?;
            files.write_through(offset + data.len() as u64)?;
        } else {
            self.extent.data.extend_from_slice(data);
            self.extent.checksums.extend_from_slice(checksums);
        }
        self.record.length += data.len() as u64;
        let partial = checksum.chunk_start(self.record.length) != self.record.length;
        self.record.tail_crc = crcs(checksums).next_back().filter(|_| partial).unwrap_or(0);
        Ok(())
    }

    fn files(&mut self) -> io::Result<&mut Files> {
        // Two leaders may each have ordered the same copy.
        static COPIES: AtomicU64 = AtomicU64::new(0);
        let Staged { paths, files } = self.staged.get_or_insert_with(|| {
            let name = format!("{}-{}", self.block.id, COPIES.fetch_add(1, Ordering::Relaxed));
            Staged { paths: Paths::named(self.volume.path.join(INCOMING_DIR), &name), files: None }
        });
        match files {
            Some(files) => Ok(files),
            None => Ok(files.insert(Files::open(paths, self.record.checksum)?)),
        }
    }

    /// Makes the copy the volume's replica, synced and reported, unless a better one has come meanwhile.
    pub async fn install(mut self) -> Result<(), ReplicaError> {
        require!(self.record.length == self.block.length, "the source sent only {} bytes", self.record.length);
        let handle = self.volume.table.handle(self.block.id);
        // The common case needs no disk, and so no thread.
        if !self.record.in_file
            && let Ok(mut locked) = handle.lock().await
            && locked.replica().record().state == State::Absent
        {
            return self.take_place(locked).await;
        }
        off_runtime(async move {
            if self.record.in_file {
                self.files()?.sync_contents()?;
            }
            self.take_place(handle.lock_despite_damage().await?.0).await
        })
        .await
    }

    async fn take_place(self, mut locked: Locked<'_>) -> Result<(), ReplicaError> {
        let replica = locked.replica();
        let present = *replica.record();
        let outcome = if !rules::yields_to_copy(&present, replica.has_writer(), self.block)? {
            replica.report(present.block(self.block.id), present.condition()).await
        } else if let Some(staged) = &self.staged {
            replica.install_files(self.record, &staged.paths).await
        } else {
            replica.install_extent(self.record, self.extent).await
        };
        locked.finish(outcome)
    }
}

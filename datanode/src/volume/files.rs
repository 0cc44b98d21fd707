//! The data file and the checksum file of a large replica. Everything here blocks.

use std::fs::{self, File, OpenOptions};
use std::io::{self, IoSlice};
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Advice, AtFlags};
use rustix::io::Errno;
use trimaran_proto::BlockId;
use trimaran_proto::checksum::{CRC_BYTES, Checksum, Crc, crcs};
use trimaran_proto::data_dir::{create_dir_durably, sync_dir};
use trimaran_proto::planted::Bug;

use super::early_sync::EarlySync;
use super::extent::checksum_position;
use super::record::Record;
use crate::error::ReplicaError;

/// Write-back starts whenever this much has gathered, so the sync at close has little left to do.
const WRITE_BACK_BYTES: u64 = 2 << 20;
/// What stays cached of a replica that is dropped behind its writer, and so all of a small one.
const CACHED_TAIL_BYTES: u64 = 8 << 20;
/// How much is read at a time when checking an unsynced tail.
const SCAN_BYTES: usize = 1 << 20;

/// Makes every directory that a replica's files can be in, so that writers need not.
/// Returns the space that they take.
pub fn create_dirs(blocks_dir: &Path) -> io::Result<u64> {
    create_dir_durably(blocks_dir)?;
    numbered_dirs(blocks_dir).try_for_each(fs::create_dir_all)?;
    sync_dir(blocks_dir)?;
    numbered_dirs(blocks_dir).map(|dir| Ok(fs::metadata(dir)?.len())).sum()
}

pub fn numbered_dirs(blocks_dir: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let blocks_dir = blocks_dir.to_owned();
    (0..=u8::MAX).map(move |number| numbered_dir(&blocks_dir, number))
}

fn numbered_dir(blocks_dir: &Path, number: u8) -> PathBuf {
    blocks_dir.join(format!("{number:02x}"))
}

#[derive(Clone, Debug)]
pub struct Paths {
    pub dir: PathBuf,
    pub data: PathBuf,
    pub checksums: PathBuf,
}

impl Paths {
    /// Neighbouring blocks share one of 256 directories, so that one sync serves their deletions.
    pub fn of(blocks_dir: &Path, block: BlockId) -> Self {
        Self::named(numbered_dir(blocks_dir, (block.0 >> 8) as u8), &block.to_string())
    }

    pub fn named(dir: PathBuf, name: &str) -> Self {
        Self { data: dir.join(name), checksums: dir.join(format!("{name}.crc")), dir }
    }

    /// The block that a file of this name would belong to.
    pub fn block_named(name: &str) -> Option<BlockId> {
        name.strip_suffix(".crc").unwrap_or(name).strip_prefix("blk_")?.parse().ok().map(BlockId)
    }

    /// Finds a missing or short file. A missing directory is no verdict on the replica, since it may come back.
    pub fn check_sizes(&self, record: &Record) -> Result<(), ReplicaError> {
        let dir = File::open(&self.dir)?;
        let checksum_bytes = checksum_position(record.checksum, record.length);
        for (path, needed) in [(&self.data, record.length), (&self.checksums, checksum_bytes)] {
            let name = path.file_name().unwrap_or_default();
            let flaw = match rustix::fs::statat(&dir, name, AtFlags::empty()).map(|status| status.st_size as u64) {
                Ok(size) if size >= needed => continue,
                Ok(size) => format!("has {size} bytes of {needed}"),
                Err(Errno::NOENT) => "is missing".into(),
                Err(errno) => return Err(io::Error::from(errno).into()),
            };
            return Err(ReplicaError::Damaged(format!("{} {flaw}", name.display())));
        }
        Ok(())
    }

    /// Replaces whatever is at `target`, durably.
    pub fn move_to(&self, target: &Self) -> io::Result<()> {
        fs::rename(&self.data, &target.data)?;
        fs::rename(&self.checksums, &target.checksums)?;
        sync_dir(&target.dir)
    }

    /// Returns whether there was anything to remove.
    pub fn remove(&self) -> io::Result<bool> {
        let mut removed = false;
        for path in [&self.data, &self.checksums] {
            match fs::remove_file(path) {
                Ok(()) => removed = true,
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                Err(error) => return Err(error),
            }
        }
        Ok(removed)
    }
}

/// Open for writing.
pub struct Files {
    data: File,
    checksums: File,
    checksum: Checksum,
    /// Until the first sync.
    unsynced_dir: Option<PathBuf>,
    written_back: u64,
    dropped: u64,
    early_sync: EarlySync,
}

impl Files {
    /// Opens the files as they are, or creates them.
    pub fn open(paths: &Paths, checksum: Checksum) -> io::Result<Self> {
        let open = |path| OpenOptions::new().read(true).write(true).create(true).truncate(false).open(path);
        let (data, checksums) = (open(&paths.data)?, open(&paths.checksums)?);
        let (unsynced_dir, early_sync) = (Some(paths.dir.clone()), EarlySync::new(paths.data.clone()));
        Ok(Self { data, checksums, checksum, unsynced_dir, written_back: 0, dropped: 0, early_sync })
    }

    /// Durably drops whatever lies beyond `length`, lest a later crash take it for new bytes.
    pub fn cut(&mut self, length: u64) -> Result<(), ReplicaError> {
        let stored = self.data.metadata()?.len();
        if stored < length {
            return Err(ReplicaError::Damaged(format!("its file has {stored} bytes of {length}")));
        }
        let checksum_bytes = self.checksum.size_for(length as usize) as u64;
        if stored > length || self.checksums.metadata()?.len() > checksum_bytes {
            self.data.set_len(length)?;
            self.checksums.set_len(checksum_bytes)?;
            self.sync()?;
        }
        self.written_back = length - length % WRITE_BACK_BYTES;
        Ok(())
    }

    /// Data goes first: if the process dies between the two, the old checksums still match a prefix.
    pub fn write(&mut self, offset: u64, parts: &[&[u8]], checksums: &[u8]) -> io::Result<()> {
        let mut slices: Vec<_> = parts.iter().filter(|part| !part.is_empty()).map(|part| IoSlice::new(part)).collect();
        let (mut unwritten, mut end) = (&mut slices[..], offset);
        while !unwritten.is_empty() {
            let written = rustix::io::retry_on_intr(|| rustix::io::pwritev(&self.data, unwritten, end))?;
            if written == 0 {
                return Err(io::ErrorKind::WriteZero.into());
            }
            IoSlice::advance_slices(&mut unwritten, written);
            end += written as u64;
        }
        self.checksums.write_all_at(checksums, checksum_position(self.checksum, offset))?;
        self.start_write_back(end - end % WRITE_BACK_BYTES)
    }

    /// Not for background jobs: the sync would inherit their priority, and the last one is waited for.
    pub fn sync_early(&mut self, new_bytes: u64) -> io::Result<()> {
        self.early_sync.note_written(new_bytes)
    }

    fn start_write_back(&mut self, end: u64) -> io::Result<()> {
        if end <= self.written_back {
            return Ok(());
        }
        let start = std::mem::replace(&mut self.written_back, end);
        self.write_back(start..end, libc::SYNC_FILE_RANGE_WRITE)
    }

    fn write_back(&self, range: Range<u64>, flags: libc::c_uint) -> io::Result<()> {
        let (start, length) = (range.start as i64, (range.end - range.start) as i64);
        // SAFETY: the call takes no pointer, and `self.data` keeps the descriptor open.
        match unsafe { libc::sync_file_range(self.data.as_raw_fd(), start, length, flags) } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    }

    /// Waits for the disk to take the bytes up to `end`, and frees their pages. No sync then queues behind them.
    pub fn write_through(&mut self, end: u64) -> io::Result<()> {
        self.write_back(self.dropped..end, libc::SYNC_FILE_RANGE_WRITE | libc::SYNC_FILE_RANGE_WAIT_AFTER)?;
        self.written_back = end;
        self.drop_up_to(end)
    }

    /// Frees the cached pages that write-back has finished with. The kernel keeps any that it has not.
    pub fn drop_behind(&mut self) -> io::Result<()> {
        self.drop_up_to(self.written_back.saturating_sub(CACHED_TAIL_BYTES))
    }

    fn drop_up_to(&mut self, end: u64) -> io::Result<()> {
        if end > self.dropped {
            self.dropped = end;
            rustix::fs::fadvise(&self.data, 0, end.try_into().ok(), Advice::DontNeed)?;
        }
        Ok(())
    }

    pub fn sync_contents(&mut self) -> io::Result<()> {
        self.data.sync_data()?;
        self.early_sync.finish()?;
        self.checksums.sync_data()
    }

    pub fn sync(&mut self) -> io::Result<()> {
        self.sync_contents()?;
        self.unsynced_dir.take().filter(|_| !Bug::NoDirectorySync.is_planted()).map_or(Ok(()), |dir| sync_dir(&dir))
    }

    /// Advances `record` over the bytes beyond it that the disk holds and the checksums confirm.
    pub fn confirm_tail(&mut self, record: &mut Record) -> io::Result<()> {
        // After a failed sync the page cache shows bytes that the disk never got.
        self.sync()?;
        for file in [&self.data, &self.checksums] {
            rustix::fs::fadvise(file, 0, None, Advice::DontNeed)?;
        }
        let chunk_bytes = self.checksum.chunk_bytes();
        let covered = self.checksums.metadata()?.len() / CRC_BYTES as u64 * chunk_bytes as u64;
        let end = self.data.metadata()?.len().min(covered);
        let step = SCAN_BYTES.next_multiple_of(chunk_bytes);
        for offset in (self.checksum.chunk_start(record.length)..end).step_by(step) {
            let mut data = vec![0; step.min((end - offset) as usize)];
            let mut checksums = vec![0; self.checksum.size_for(data.len())];
            self.data.read_exact_at(&mut data, offset)?;
            self.checksums.read_exact_at(&mut checksums, checksum_position(self.checksum, offset))?;
            for ((chunk, stored), start) in
                data.chunks(chunk_bytes).zip(crcs(&checksums)).zip((offset..).step_by(chunk_bytes))
            {
                let confirmed = confirmed_prefix(record.crc(), chunk, stored);
                if start + confirmed as u64 > record.length {
                    record.length = start + confirmed as u64;
                    record.tail_crc = if confirmed < chunk_bytes { stored } else { 0 };
                }
                if confirmed < chunk_bytes {
                    return Ok(());
                }
            }
        }
        Ok(())
    }
}

/// How much of `chunk` has the CRC `stored`, which may date from when the chunk was shorter.
fn confirmed_prefix(crc: Crc, chunk: &[u8], stored: u32) -> usize {
    if crc.of(chunk) == stored {
        return chunk.len();
    }
    let mut running = 0;
    let matches = |byte: &u8| {
        running = crc.extend(running, &[*byte]);
        running == stored
    };
    chunk.iter().position(matches).map_or(0, |last| last + 1)
}

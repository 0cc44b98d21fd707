//! Free space, and the reserve that lets a full volume still delete.
//!
//! RocksDB needs room to record a deletion. So a preallocated file is given up when space runs low,
//! and no replica grows until it is back.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use parking_lot::Mutex;
use rustix::fs::FallocateFlags;
use rustix::io::Errno;
use trimaran_proto::api::Usage;

/// Room for the index to flush its memory and start a new log. Small file systems keep less.
const RESERVE_BYTES: u64 = 256 << 20;
const RESERVE_SHARE_DIVISOR: u64 = 16;

pub struct Space {
    dir: PathBuf,
    /// What the operator keeps for other uses.
    withheld: u64,
    capacity: AtomicU64,
    remaining: AtomicU64,
    has_reserve: AtomicBool,
    measuring: Mutex<()>,
}

/// The gap between the two limits keeps the reserve from coming and going.
fn wants_reserve(has_reserve: bool, available: u64, reserve: u64) -> bool {
    available >= if has_reserve { reserve } else { 3 * reserve }
}

impl Space {
    /// Starts without the reserve, so that the index has room to recover.
    pub fn new(dir: &Path, withheld: u64) -> io::Result<Self> {
        let (capacity, remaining, has_reserve, measuring) = Default::default();
        let space = Self { dir: dir.into(), withheld, capacity, remaining, has_reserve, measuring };
        space.release()?;
        Ok(space)
    }

    /// Blocks.
    pub fn measure(&self) -> io::Result<()> {
        let _measuring = self.measuring.lock();
        let status = rustix::fs::statvfs(&self.dir)?;
        let (capacity, mut available) = (status.f_blocks * status.f_frsize, status.f_bavail * status.f_frsize);
        let reserve = RESERVE_BYTES.min(capacity / RESERVE_SHARE_DIVISOR);
        let had_reserve = !self.is_full();
        match (had_reserve, wants_reserve(had_reserve, available, reserve)) {
            (true, false) => {
                tracing::warn!(dir = ?self.dir, available, "the volume is full; it takes no writes until space is freed");
                self.release()?;
            }
            (false, true) => {
                match rustix::fs::fallocate(File::create(self.reserve_path())?, FallocateFlags::empty(), 0, reserve) {
                    // Without preallocation, the margin below is all the protection there is.
                    Ok(()) | Err(Errno::OPNOTSUPP) => self.has_reserve.store(true, Ordering::Relaxed),
                    Err(error) => return Err(error.into()),
                }
                available -= reserve;
            }
            (false, false) if self.capacity.load(Ordering::Relaxed) == 0 => {
                let needed = 3 * reserve;
                tracing::warn!(dir = ?self.dir, available, needed, "the volume is too full to take any writes");
            }
            _ => {}
        }
        let remaining = if self.is_full() { 0 } else { available.saturating_sub(reserve.max(self.withheld)) };
        self.capacity.store(capacity.saturating_sub(self.withheld), Ordering::Relaxed);
        self.remaining.store(remaining, Ordering::Relaxed);
        Ok(())
    }

    pub fn is_full(&self) -> bool {
        !self.has_reserve.load(Ordering::Relaxed)
    }

    pub fn usage(&self, used: u64) -> Usage {
        Usage {
            capacity: self.capacity.load(Ordering::Relaxed),
            used,
            remaining: self.remaining.load(Ordering::Relaxed),
        }
    }

    fn release(&self) -> io::Result<()> {
        self.has_reserve.store(false, Ordering::Relaxed);
        match fs::remove_file(self.reserve_path()) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
            _ => Ok(()),
        }
    }

    fn reserve_path(&self) -> PathBuf {
        self.dir.join("reserve")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn moving_the_reserve_does_not_reverse_the_decision() {
        let reserve = 10;
        for available in 0..50 {
            if !wants_reserve(true, available, reserve) {
                assert!(!wants_reserve(false, available + reserve, reserve));
            }
            if wants_reserve(false, available, reserve) {
                assert!(wants_reserve(true, available - reserve, reserve));
            }
        }
    }
}

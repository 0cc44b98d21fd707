//! Syncing a large file in the background while it is written.
//!
//! A virtual disk may hold everything in its host's cache until it is told to flush. Without this the disk would
//! idle while a block arrives, and the writer would then idle while the whole block is flushed.
//! Nothing relies on these syncs: whoever needs the bytes to be durable still syncs them.

use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::thread::{self, JoinHandle};

const INTERVAL_BYTES: u64 = 32 << 20;

pub struct EarlySync {
    path: PathBuf,
    unsynced_bytes: u64,
    /// At most one at a time.
    running: Option<JoinHandle<io::Result<()>>>,
}

impl EarlySync {
    pub fn new(path: PathBuf) -> Self {
        Self { path, unsynced_bytes: 0, running: None }
    }

    /// Starts a sync if enough has gathered. It fails if the one before failed, and never waits for the disk.
    pub fn note_written(&mut self, bytes: u64) -> io::Result<()> {
        self.unsynced_bytes += bytes;
        if self.unsynced_bytes < INTERVAL_BYTES || self.running.as_ref().is_some_and(|sync| !sync.is_finished()) {
            return Ok(());
        }
        self.finish()?;
        // Linux reports a failed write-back once to each open file, so sharing the writer's would hide it there.
        let start = |file: File| thread::Builder::new().name("early-sync".into()).spawn(move || file.sync_data());
        // A lack of descriptors or threads costs only speed.
        self.running = File::open(&self.path).and_then(start).ok();
        Ok(())
    }

    /// Waits for the last sync, and counts bytes anew.
    pub fn finish(&mut self) -> io::Result<()> {
        self.unsynced_bytes = 0;
        let joined = self.running.take().map_or(Ok(Ok(())), JoinHandle::join);
        joined.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_syncs_once_enough_is_written_and_passes_on_a_failure() {
        // This file cannot be synced.
        let mut early = EarlySync::new("/dev/null".into());
        early.note_written(INTERVAL_BYTES - 1).unwrap();
        early.finish().unwrap();
        early.note_written(INTERVAL_BYTES - 1).unwrap();
        early.note_written(1).unwrap();
        assert_eq!(early.finish().unwrap_err().kind(), io::ErrorKind::InvalidInput);
    }
}

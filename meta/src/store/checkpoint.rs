//! A copy of the stored state in a directory of its own: what one namenode sends another.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use rocksdb::{DB, Options, ReadOptions};
use trimaran_proto::data_dir::{create_dir_durably, sync_dir};

use super::database::read_header;

/// The files are removed when this is dropped.
#[derive(Debug)]
pub struct Checkpoint {
    dir: PathBuf,
}

impl Checkpoint {
    pub(super) fn at(dir: PathBuf) -> Self {
        Self { dir }
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// The name and size of each file.
    pub fn files(&self) -> io::Result<Vec<(String, u64)>> {
        let describe = |entry: fs::DirEntry| Ok((entry.file_name().to_string_lossy().into(), entry.metadata()?.len()));
        fs::read_dir(&self.dir)?.map(|entry| describe(entry?)).collect()
    }

    /// Reads every record against its checksum, so that one namenode's damage cannot spread to
    /// another, and returns Raft's position.
    pub fn verify(&self) -> io::Result<Bytes> {
        let db = DB::open_for_read_only(&Options::default(), &self.dir, false).map_err(io::Error::other)?;
        let mut uncached = ReadOptions::default();
        uncached.fill_cache(false);
        let mut cursor = db.raw_iterator_opt(uncached);
        cursor.seek_to_first();
        while cursor.valid() {
            cursor.next();
        }
        cursor.status().map_err(io::Error::other)?;
        Ok(read_header(&db)?.ok_or_else(|| io::Error::other("the checkpoint has no header"))?.raft_position)
    }

    /// Makes a durable copy for RocksDB to open. Table files never change, so they are shared.
    pub(super) fn copy_to(&self, dir: &Path) -> io::Result<()> {
        create_dir_durably(dir)?;
        for (name, _) in self.files()? {
            let (from, to) = (self.dir.join(&name), dir.join(&name));
            if name.ends_with(".sst") {
                fs::hard_link(from, &to)?;
            } else {
                fs::copy(from, &to)?;
            }
            File::open(to)?.sync_all()?;
        }
        sync_dir(dir)
    }
}

impl Drop for Checkpoint {
    fn drop(&mut self) {
        // Unlinking gigabytes takes a while. What this leaves behind goes at the next start.
        let dir = std::mem::take(&mut self.dir);
        let _ = std::thread::Builder::new().spawn(move || fs::remove_dir_all(dir));
    }
}

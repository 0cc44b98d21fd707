//! Reading and copying a database of the state that is not open. Everything here blocks.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use bytes::Bytes;
use rocksdb::{DB, Options, ReadOptions};
use rustix::fs::Advice;
use trimaran_proto::data_dir::{create_dir_durably, sync_dir};

use super::database::read_header;

fn open(dir: &Path) -> io::Result<DB> {
    DB::open_for_read_only(&Options::default(), dir, false).map_err(io::Error::other)
}

/// Raft's position, if any layer has been stored.
pub fn position(dir: &Path) -> io::Result<Option<Bytes>> {
    Ok(read_header(&open(dir)?)?.map(|header| header.raft_position))
}

/// Which founding of the cluster the state comes from, if it has stored that.
pub fn founding(dir: &Path) -> io::Result<Option<u64>> {
    Ok(read_header(&open(dir)?)?.and_then(|header| header.globals.founding))
}

/// Reads every record against its checksum, and returns Raft's position.
pub fn verify(dir: &Path) -> io::Result<Option<Bytes>> {
    let (db, mut uncached) = (open(dir)?, ReadOptions::default());
    uncached.fill_cache(false);
    let mut cursor = db.raw_iterator_opt(uncached);
    cursor.seek_to_first();
    while cursor.valid() {
        cursor.next();
    }
    cursor.status().map_err(io::Error::other)?;
    Ok(read_header(&db)?.map(|header| header.raft_position))
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Tables {
    /// They never change, so a link will do.
    Shared,
    Copied,
}

/// Makes a durable copy for RocksDB to open.
pub(super) fn copy(from: &Path, to: &Path, tables: Tables) -> io::Result<()> {
    create_dir_durably(to)?;
    for entry in fs::read_dir(from)? {
        let name = entry?.file_name();
        let (from, to) = (from.join(&name), to.join(&name));
        if tables == Tables::Shared && from.extension().is_some_and(|extension| extension == "sst") {
            fs::hard_link(from, &to)?;
        } else {
            fs::copy(from, &to)?;
        }
        let file = File::open(to)?;
        file.sync_all()?;
        if tables == Tables::Copied {
            // What is verified next must be what the disk has.
            rustix::fs::fadvise(file, 0, None, Advice::DontNeed)?;
        }
    }
    sync_dir(to)
}

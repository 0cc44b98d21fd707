//! A volume's RocksDB, and the two threads that write to it in groups.
//!
//! Invariant: changes reach the write-ahead log in one order, so a sync covers all that came before.
//! After one failed write or sync nothing more is acknowledged, since a later success proves nothing.

use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread::JoinHandle;

use parking_lot::Mutex;
use rocksdb::{
    BlockBasedIndexType, BlockBasedOptions, Cache, ColumnFamily, ColumnFamilyDescriptor, DB, DBCompressionType,
    DBRecoveryMode, IteratorMode, LogLevel, Options, ReadOptions, ReadTier, WriteBatch,
};
use tokio::sync::{mpsc, oneshot, watch};
use trimaran_proto::BlockId;
use trimaran_proto::data_dir::DataDir;
use trimaran_proto::planted::Bug;

use super::record::Record;
use super::sync_mark::SyncMark;
use crate::error::{Error, IndexError, ReplicaError};

const CACHE_BYTES: usize = 64 << 20;
const MEMTABLE_BYTES: usize = 32 << 20;
/// Bounds the replay after a crash.
const LOG_BYTES_MAX: u64 = 96 << 20;
const OPEN_FILES_MAX: i32 = 512;
/// With the largest extents, a group is 32 MiB.
const GROUP_COMMITS_MAX: usize = 256;

pub const ALL_BLOCKS: Range<BlockId> = BlockId(0)..BlockId(i64::MAX);

#[derive(Clone, Copy, Debug)]
pub enum Key {
    Replica(BlockId),
    Extent(BlockId, u32),
    Report(u64),
    Counter(Counter),
}

#[derive(Clone, Copy, Debug)]
pub enum Counter {
    /// The highest Raft term that any namenode has shown.
    Term,
    NextDeletion,
    UsedBytes,
    Replicas,
    /// The block id that the scanner verifies next.
    ScanPosition,
    /// When its pass began, in milliseconds since 1970.
    ScanStarted,
}

const REPLICAS: &str = "replicas";
const EXTENTS: &str = "extents";
const REPORTS: &str = "reports";
const COUNTERS: &str = rocksdb::DEFAULT_COLUMN_FAMILY_NAME;

impl Key {
    fn locate<T>(self, visit: impl FnOnce(&str, &[u8]) -> T) -> T {
        match self {
            Self::Replica(block) => visit(REPLICAS, &block.0.to_be_bytes()),
            Self::Extent(block, number) => {
                visit(EXTENTS, &[&block.0.to_be_bytes()[..], &number.to_be_bytes()].concat())
            }
            Self::Report(number) => visit(REPORTS, &number.to_be_bytes()),
            Self::Counter(Counter::Term) => visit(COUNTERS, b"term"),
            Self::Counter(Counter::NextDeletion) => visit(COUNTERS, b"next-deletion"),
            Self::Counter(Counter::UsedBytes) => visit(COUNTERS, b"used-bytes"),
            Self::Counter(Counter::Replicas) => visit(COUNTERS, b"replicas"),
            Self::Counter(Counter::ScanPosition) => visit(COUNTERS, b"scan-position"),
            Self::Counter(Counter::ScanStarted) => visit(COUNTERS, b"scan-started"),
        }
    }
}

/// Changes that are stored together or not at all.
#[derive(Default)]
pub struct Changes {
    /// No value deletes the key.
    pub entries: Vec<(Key, Option<Vec<u8>>)>,
    pub used_bytes: i64,
    pub replicas: i64,
}

impl Changes {
    pub fn counters(values: &[(Counter, u64)]) -> Self {
        let entries = values.iter().map(|(counter, value)| (Key::Counter(*counter), Some(value.to_be_bytes().into())));
        Self { entries: entries.collect(), ..Self::default() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Durability {
    /// Survives the death of the process.
    Written,
    /// Survives a power cut.
    Synced,
}

/// Whether a look-up may wait for the disk. If not, it fails with `WouldBlock` where it would have to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    Memory,
    Disk,
}

struct Commit {
    changes: Changes,
    done: oneshot::Sender<Result<(), IndexError>>,
}

struct Database {
    db: DB,
    memory_only: ReadOptions,
    anywhere: ReadOptions,
    /// Held while writing, so that the totals are logged in the order they change.
    writing: Mutex<()>,
    obsolete: Mutex<Vec<Key>>,
    used_bytes: AtomicU64,
    replicas: AtomicU64,
    sync_mark: SyncMark,
    failure: watch::Sender<Option<IndexError>>,
    /// Stays locked until RocksDB has closed.
    dir: DataDir,
}

pub struct Index {
    database: Arc<Database>,
    /// One for each durability, so that a flush never queues behind a sync. Each caller waits for
    /// its commit, which bounds the queues.
    queues: Vec<mpsc::UnboundedSender<Commit>>,
    threads: Vec<JoinHandle<()>>,
}

impl Index {
    pub fn open(dir: DataDir, create: bool) -> Result<Self, Error> {
        let mut memory_only = ReadOptions::default();
        memory_only.set_read_tier(ReadTier::BlockCache);
        let db = open_database(&dir, create).map_err(IndexError::from)?;
        SyncMark::check(dir.path(), db.latest_sequence_number())?;
        let database = Arc::new(Database {
            db,
            sync_mark: SyncMark::open(dir.path())?,
            replicas: AtomicU64::new(0),
            memory_only,
            anywhere: ReadOptions::default(),
            writing: Mutex::default(),
            obsolete: Mutex::default(),
            used_bytes: AtomicU64::new(0),
            failure: watch::Sender::new(None),
            dir,
        });
        let mut index = Self { database, queues: Vec::new(), threads: Vec::new() };
        index.database.used_bytes.store(index.counter(Counter::UsedBytes)?, Ordering::Relaxed);
        let replicas = match index.stored_counter(Counter::Replicas)? {
            Some(replicas) => replicas,
            None => index
                .records(ALL_BLOCKS)
                .map(|entry| entry.map(|(_, record)| u64::from(record.exists())))
                .sum::<Result<_, _>>()?,
        };
        index.database.replicas.store(replicas, Ordering::Relaxed);
        for (durability, name) in [(Durability::Written, "index-write"), (Durability::Synced, "index-sync")] {
            let ((queue, commits), database) = (mpsc::unbounded_channel(), index.database.clone());
            index.queues.push(queue);
            index
                .threads
                .push(std::thread::Builder::new().name(name.into()).spawn(move || database.work(commits, durability))?);
        }
        Ok(index)
    }

    pub fn get<T>(
        &self,
        key: Key,
        reach: Reach,
        decode: fn(&[u8]) -> Result<T, ReplicaError>,
    ) -> Result<Option<T>, ReplicaError> {
        let database = &self.database;
        let options = if reach == Reach::Memory { &database.memory_only } else { &database.anywhere };
        match key.locate(|family, key| database.db.get_pinned_cf_opt(database.family(family), key, options)) {
            Ok(value) => value.map(|value| decode(&value)).transpose(),
            Err(error) if error.kind() == rocksdb::ErrorKind::Incomplete => {
                Err(ReplicaError::Io(io::ErrorKind::WouldBlock.into()))
            }
            Err(error) if error.kind() == rocksdb::ErrorKind::Corruption && matches!(key, Key::Extent(..)) => {
                Err(ReplicaError::Damaged(error.into_string()))
            }
            Err(error) => Err(IndexError::from(error).into()),
        }
    }

    pub fn counter(&self, counter: Counter) -> Result<u64, IndexError> {
        Ok(self.stored_counter(counter)?.unwrap_or(0))
    }

    fn stored_counter(&self, counter: Counter) -> Result<Option<u64>, IndexError> {
        let value = Key::Counter(counter).locate(|_, key| self.database.db.get(key))?;
        value.map(|value| number(&value)).transpose()
    }

    /// The committed records of a range of ids that are not negative, in order. It blocks.
    pub fn records(&self, ids: Range<BlockId>) -> impl Iterator<Item = Result<(BlockId, Record), IndexError>> {
        self.records_from(IteratorMode::Start, ids)
    }

    /// The highest id among those records. It blocks.
    pub fn last_record(&self, ids: Range<BlockId>) -> Result<Option<BlockId>, IndexError> {
        self.records_from(IteratorMode::End, ids).next().map(|last| Ok(last?.0)).transpose()
    }

    fn records_from(
        &self,
        side: IteratorMode<'static>,
        ids: Range<BlockId>,
    ) -> impl Iterator<Item = Result<(BlockId, Record), IndexError>> {
        let mut options = ReadOptions::default();
        options.fill_cache(false);
        options.set_iterate_range(ids.start.0.to_be_bytes()..ids.end.max(ids.start).0.to_be_bytes());
        self.database.db.iterator_cf_opt(self.database.family(REPLICAS), options, side).map(|entry| {
            let (key, value) = entry?;
            let id = BlockId(number(&key)? as i64);
            Ok((id, Record::decode(&value).map_err(|error| IndexError(format!("{id}: {error}")))?))
        })
    }

    /// Every stored report, oldest first.
    pub fn reports(&self) -> impl Iterator<Item = Result<(u64, Box<[u8]>), IndexError>> {
        self.database.db.iterator_cf(self.database.family(REPORTS), IteratorMode::Start).map(|entry| {
            let (key, value) = entry?;
            Ok((number(&key)?, value))
        })
    }

    pub async fn commit(&self, changes: Changes, durability: Durability) -> Result<(), IndexError> {
        let (done, outcome) = oneshot::channel();
        let _ = self.queues[durability as usize].send(Commit { changes, done });
        outcome.await.map_err(|_| IndexError("its writer has stopped".into()))?
    }

    /// Deletes keys along with the next commit.
    pub fn delete_in_passing(&self, keys: impl IntoIterator<Item = Key>) {
        self.database.obsolete.lock().extend(keys);
    }

    pub fn data_dir(&self) -> &DataDir {
        &self.database.dir
    }

    pub fn used_bytes(&self) -> u64 {
        self.database.used_bytes.load(Ordering::Relaxed)
    }

    pub fn replicas(&self) -> u64 {
        self.database.replicas.load(Ordering::Relaxed)
    }

    /// Waits for a write to fail.
    pub async fn failure(&self) -> IndexError {
        let mut failure = self.database.failure.subscribe();
        loop {
            if let Some(error) = failure.borrow_and_update().clone() {
                return error;
            }
            let _ = failure.changed().await;
        }
    }
}

impl Drop for Index {
    fn drop(&mut self) {
        self.queues.clear();
        for thread in self.threads.drain(..) {
            let _ = thread.join();
        }
    }
}

impl Database {
    fn family(&self, name: &str) -> &ColumnFamily {
        self.db.cf_handle(name).expect("every family was opened")
    }

    fn work(&self, mut commits: mpsc::UnboundedReceiver<Commit>, durability: Durability) {
        let mut group = Vec::new();
        while commits.blocking_recv_many(&mut group, GROUP_COMMITS_MAX) > 0 {
            let outcome = self.store(&group, durability);
            if let Err(error) = &outcome {
                self.failure.send_replace(Some(error.clone()));
            }
            for commit in group.drain(..) {
                let _ = commit.done.send(outcome.clone());
            }
        }
    }

    fn store(&self, group: &[Commit], durability: Durability) -> Result<(), IndexError> {
        if let Some(error) = self.failure.borrow().clone() {
            return Err(error);
        }
        let mut batch = WriteBatch::default();
        let mut add = |key: Key, value: Option<&[u8]>| {
            key.locate(|family, key| match value {
                Some(value) => batch.put_cf(self.family(family), key, value),
                None => batch.delete_cf(self.family(family), key),
            });
        };
        for (key, value) in group.iter().flat_map(|commit| &commit.changes.entries) {
            add(*key, value.as_deref());
        }
        let writing = self.writing.lock();
        for key in std::mem::take(&mut *self.obsolete.lock()) {
            add(key, None);
        }
        let growth = |of: fn(&Changes) -> i64| group.iter().map(|commit| of(&commit.changes)).sum::<i64>();
        for (counter, total, growth) in [
            (Counter::UsedBytes, &self.used_bytes, growth(|changes| changes.used_bytes)),
            (Counter::Replicas, &self.replicas, growth(|changes| changes.replicas)),
        ] {
            if growth != 0 {
                let sum = total.load(Ordering::Relaxed).saturating_add_signed(growth);
                total.store(sum, Ordering::Relaxed);
                add(Key::Counter(counter), Some(&sum.to_be_bytes()));
            }
        }
        self.db.write(batch)?;
        drop(writing);
        if durability == Durability::Synced && !Bug::NoBlockSync.is_planted() {
            // Unlike a write with the sync flag, this lets the other thread write meanwhile.
            let sequence = self.db.latest_sequence_number();
            self.db.flush_wal(true)?;
            self.sync_mark.advance(sequence);
        }
        Ok(())
    }
}

fn number(bytes: &[u8]) -> Result<u64, IndexError> {
    bytes.try_into().map(u64::from_be_bytes).map_err(|_| IndexError(format!("{bytes:?} is not a stored number")))
}

fn open_database(dir: &DataDir, create: bool) -> Result<DB, rocksdb::Error> {
    let mut options = Options::default();
    options.create_if_missing(create);
    options.create_missing_column_families(create);
    // A power cut may tear the unsynced end of the log anywhere.
    options.set_wal_recovery_mode(DBRecoveryMode::PointInTime);
    options.set_max_total_wal_size(LOG_BYTES_MAX);
    options.set_max_open_files(OPEN_FILES_MAX);
    // One thread writes at a time.
    options.set_allow_concurrent_memtable_write(false);
    options.set_log_level(LogLevel::Warn);
    options.set_keep_log_file_num(4);
    let cache = Cache::new_lru_cache(CACHE_BYTES);
    let families = [COUNTERS, REPLICAS, EXTENTS, REPORTS].map(|name| {
        let mut table = BlockBasedOptions::default();
        table.set_block_cache(&cache);
        table.set_cache_index_and_filter_blocks(true);
        // The whole filter of a large file would not fit in a shard of the cache, and be read for each look-up.
        table.set_index_type(BlockBasedIndexType::TwoLevelIndexSearch);
        table.set_partition_filters(true);
        table.set_pin_top_level_index_and_filter(true);
        table.set_bloom_filter(10.0, false);
        let mut family = Options::default();
        family.set_block_based_table_factory(&table);
        family.set_write_buffer_size(MEMTABLE_BYTES);
        family.set_compression_type(if name == EXTENTS { DBCompressionType::None } else { DBCompressionType::Lz4 });
        ColumnFamilyDescriptor::new(name, family)
    });
    DB::open_cf_descriptors(&options, dir.path().join("index"), families)
}

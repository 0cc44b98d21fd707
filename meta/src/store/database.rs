//! The RocksDB under the layers, and reading it at one stored index.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use prost::Message;
use rocksdb::{BlockBasedIndexType, BlockBasedOptions, DB, DBCompressionType, IngestExternalFileOptions, LogLevel};
use rocksdb::{Options, ReadOptions, Snapshot, WriteBatch, WriteOptions};

use super::key::Key;
use super::layer::Layer;
use super::pages::Pages;
use super::records::{Globals, Header};
use super::tables::{AllCaches, DirectoryTotals, Entries, HEADER_KEY, RetryPages, Table, stored_key};
use super::young::YoungKeys;
use crate::fatal::{OrStop, stop_node};

pub fn options(cache_bytes: usize) -> Options {
    let mut tables = BlockBasedOptions::default();
    // Indexes and filters live in the cache too, in partitions, so memory does not grow with the files.
    tables.set_block_cache(&rocksdb::Cache::new_lru_cache(cache_bytes));
    tables.set_cache_index_and_filter_blocks(true);
    tables.set_index_type(BlockBasedIndexType::TwoLevelIndexSearch);
    tables.set_partition_filters(true);
    tables.set_pin_top_level_index_and_filter(true);
    tables.set_pin_l0_filter_and_index_blocks_in_cache(true);
    tables.set_bloom_filter(10.0, false);
    let mut options = Options::default();
    options.set_block_based_table_factory(&tables);
    options.set_compression_type(DBCompressionType::Lz4);
    // A layer adds about three files, of which a look-up reads one.
    options.set_level_zero_file_num_compaction_trigger(16);
    // About what those files hold. Each compaction of them rewrites this much.
    options.set_max_bytes_for_level_base(64 << 20);
    options.set_max_background_jobs(
        std::thread::available_parallelism().map_or(2, |cores| (cores.get() / 4).max(2)) as i32
    );
    options.set_bytes_per_sync(1 << 20);
    options.set_log_level(LogLevel::Warn);
    options.set_keep_log_file_num(2);
    options
}

pub struct Database {
    db: DB,
    options: Options,
    // After `db`, so that it is closed before its directory goes.
    dir: Directory,
}

struct Directory {
    path: PathBuf,
    retired: AtomicBool,
}

impl Drop for Directory {
    fn drop(&mut self) {
        if *self.retired.get_mut() {
            let _ = fs::remove_dir_all(&self.path);
        }
    }
}

impl Database {
    pub fn open(path: &Path, options: &Options, create: bool) -> io::Result<Arc<Self>> {
        let mut options = options.clone();
        options.create_if_missing(create);
        let db = DB::open(&options, path).map_err(io::Error::other)?;
        Ok(Arc::new(Self { db, options, dir: Directory { path: path.into(), retired: false.into() } }))
    }

    pub fn path(&self) -> &Path {
        &self.dir.path
    }

    /// Removes the files once the last view of them is gone.
    pub fn retire(&self) {
        self.dir.retired.store(true, Ordering::Relaxed);
    }

    /// Adds a layer and its header, atomically and durably. Ingesting sorted files skips the
    /// memtable, which costs more than all the rest of an edit.
    pub fn store(&self, layer: &Layer, header: &Header, scratch: &Path) -> Result<(), rocksdb::Error> {
        let mut moving = IngestExternalFileOptions::default();
        moving.set_move_files(true);
        self.db.ingest_external_file_opts(&moving, layer.write_files(header, scratch, &self.options)?)?;
        if header.globals.retry_generation != layer.began.retry_generation {
            self.forget_retry_generations_below(header.globals.retry_generation - 1)?;
        }
        Ok(())
    }

    /// Nothing reads these any more, so a crash that undoes this does no harm.
    fn forget_retry_generations_below(&self, kept: u32) -> Result<(), rocksdb::Error> {
        let mut batch = WriteBatch::default();
        batch.delete_range(vec![RetryPages::PREFIX], [&[RetryPages::PREFIX][..], &kept.to_be_bytes()].concat());
        let mut unlogged = WriteOptions::default();
        unlogged.disable_wal(true);
        self.db.write_opt(batch, &unlogged)?;
        self.db.flush()
    }

    pub fn checkpoint(&self, dir: &Path) -> Result<(), rocksdb::Error> {
        rocksdb::checkpoint::Checkpoint::new(&self.db)?.create_checkpoint(dir)
    }

    pub fn header(&self) -> io::Result<Option<Header>> {
        read_header(&self.db)
    }
}

pub fn read_header(db: &DB) -> io::Result<Option<Header>> {
    let bytes = db.get_pinned(HEADER_KEY).map_err(io::Error::other)?;
    Ok(bytes.map(|bytes| Header::decode(&*bytes)).transpose()?)
}

struct Reader<'a> {
    options: ReadOptions,
    snapshot: Snapshot<'a>,
}

self_cell::self_cell!(
    struct Pinned {
        owner: Arc<Database>,
        #[covariant]
        dependent: Reader,
    }
);

/// The database as one stored layer left it. Its caches can never be stale: the next layer gets new ones.
pub struct Base {
    pinned: Pinned,
    caches: AllCaches,
    pub pages: Pages,
    young: Arc<YoungKeys>,
}

impl Base {
    /// `globals` are those that the database holds.
    pub fn new(database: Arc<Database>, globals: Globals) -> Arc<Self> {
        Self::pin(database, YoungKeys::new(globals).into())
    }

    /// The base once `layer`, which ended with `globals`, has been stored.
    pub fn after(&self, layer: &Layer, globals: Globals) -> Arc<Self> {
        let database = self.database().clone();
        let next = if self.young.add(&layer.changes) {
            Self::pin(database, self.young.clone())
        } else {
            Self::new(database, globals)
        };
        // Directories that hold something are few, and every edit beneath one needs both of its records.
        self.pass_on::<DirectoryTotals>(layer, &next, |_| true);
        let totals = DirectoryTotals::cache(&next.caches);
        self.pass_on::<Entries>(layer, &next, |inode| inode.is_directory() && totals.contains_key(&inode.id));
        next
    }

    /// Gives `next`, which nobody reads yet, the wanted records of this cache as `layer` leaves them, and those of `layer`.
    fn pass_on<T: Table>(&self, layer: &Layer, next: &Self, is_wanted: impl Fn(&T::Value) -> bool) {
        let (changes, cache) = (T::changes(&layer.changes), T::cache(&next.caches));
        // The newest go first, since a cache that is full favours what it already holds.
        for (key, value) in changes {
            if let Some(value) = value.as_ref().filter(|value| is_wanted(value)) {
                cache.insert(key.clone(), value.clone());
            }
        }
        let cached =
            T::cache(&self.caches).iter().filter(|(key, value)| is_wanted(value) && !changes.contains_key(key));
        cached.for_each(|(key, value)| cache.insert(key, value));
    }

    fn pin(database: Arc<Database>, young: Arc<YoungKeys>) -> Arc<Self> {
        let pinned = Pinned::new(database, |database| {
            let (snapshot, mut options) = (database.db.snapshot(), ReadOptions::default());
            options.set_snapshot(&snapshot);
            Reader { options, snapshot }
        });
        Arc::new(Self { pinned, caches: AllCaches::default(), pages: Pages::default(), young })
    }

    pub fn database(&self) -> &Arc<Database> {
        self.pinned.borrow_owner()
    }

    /// Absence is not cached: filters answer it quickly, and the name is usually about to be created.
    pub fn get<T: Table>(&self, key: &T::Key) -> Option<Arc<T::Value>> {
        let cache = T::cache(&self.caches);
        cache.get(key).or_else(|| self.read::<T>(key).inspect(|value| cache.insert(key.clone(), value.clone())))
    }

    /// As `get`, but it adds nothing to the cache.
    pub fn get_once<T: Table>(&self, key: &T::Key) -> Option<Arc<T::Value>> {
        T::cache(&self.caches).peek(key).or_else(|| self.read::<T>(key))
    }

    fn read<T: Table>(&self, key: &T::Key) -> Option<Arc<T::Value>> {
        if self.young.rules_out::<T>(key) {
            return None;
        }
        let mut bytes = Vec::with_capacity(64);
        stored_key::<T>(key, &mut bytes);
        let found = self.database().db.get_pinned_opt(bytes, &self.pinned.borrow_dependent().options);
        found.or_stop("read the state").map(|value| decode::<T>(&value))
    }

    /// The records from `start` up to but excluding `end`.
    pub fn scan<T: Table>(
        &self,
        start: &T::Key,
        end: &T::Key,
    ) -> impl Iterator<Item = (T::Key, Arc<T::Value>)> + use<'_, T> {
        let (mut start_bytes, mut end_bytes) = (Vec::new(), Vec::new());
        stored_key::<T>(start, &mut start_bytes);
        stored_key::<T>(end, &mut end_bytes);
        self.scan_bytes::<T>(start_bytes, end_bytes)
    }

    pub fn scan_all<T: Table>(&self) -> impl Iterator<Item = (T::Key, Arc<T::Value>)> + use<'_, T> {
        self.scan_bytes::<T>(vec![T::PREFIX], vec![T::PREFIX + 1])
    }

    fn scan_bytes<T: Table>(
        &self,
        start: Vec<u8>,
        end: Vec<u8>,
    ) -> impl Iterator<Item = (T::Key, Arc<T::Value>)> + use<'_, T> {
        let mut options = ReadOptions::default();
        options.set_iterate_upper_bound(end);
        let mut cursor = self.pinned.borrow_dependent().snapshot.raw_iterator_opt(options);
        cursor.seek(start);
        std::iter::from_fn(move || {
            let Some((key, value)) = cursor.item() else {
                cursor.status().or_stop("scan the state");
                return None;
            };
            let key = T::Key::take(&mut &key[1..]).unwrap_or_else(|| stop_node("decode a key", format!("{key:?}")));
            let value = decode::<T>(value);
            cursor.next();
            Some((key, value))
        })
    }
}

fn decode<T: Table>(bytes: &[u8]) -> Arc<T::Value> {
    Arc::new(T::Value::decode(bytes).or_stop("decode a record"))
}

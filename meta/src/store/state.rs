//! The whole state at one applied index, and the only ways to read and change it.

use std::iter::Peekable;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use trimaran_proto::{BlockId, GenStamp, InodeId, Timestamp};

use super::database::{Base, Database};
use super::layer::Layer;
use super::pages::EntryKey;
use super::records::{Globals, Header};
use super::tables::{Entries, EntryName, Table};

/// Cheap to clone; a clone never sees later changes.
#[derive(Clone)]
pub struct State {
    pub globals: Globals,
    pub applied_index: u64,
    /// The time of the batch that is being applied.
    pub now: Timestamp,
    /// Counts calls that change a table, so that apply can check that a refusal changed none.
    pub writes: u64,
    directory_epoch: u64,
    pub(super) active: Layer,
    /// Waiting to be stored, oldest first.
    pub(super) frozen: Vec<Arc<Layer>>,
    pub(super) base: Arc<Base>,
}

/// The counters of a new cluster, which start where HDFS's do.
fn first_globals() -> Globals {
    Globals {
        next_inode: InodeId::ROOT,
        next_block: BlockId((1 << 30) + 1),
        next_stamp: GenStamp(1001),
        ..Globals::default()
    }
}

fn unused_epoch() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

impl State {
    pub(super) fn new(database: Arc<Database>, header: Option<&Header>) -> Self {
        let globals = header.map_or_else(first_globals, |header| header.globals);
        let applied_index = header.map_or(0, |header| header.applied_index);
        let active = Layer { began: globals, ..Layer::default() };
        Self {
            globals,
            applied_index,
            now: Timestamp(0),
            writes: 0,
            directory_epoch: unused_epoch(),
            active,
            frozen: Vec::new(),
            base: Base::new(database, globals),
        }
    }

    /// Shared only with states of the same history, since when no directory's entry was changed or removed.
    /// It is not stored, and differs between namenodes.
    pub fn directory_epoch(&self) -> u64 {
        self.directory_epoch
    }

    pub fn begin_directory_epoch(&mut self) {
        self.directory_epoch = unused_epoch();
    }

    pub(super) fn freeze(&mut self) -> Arc<Layer> {
        let next = Layer { began: self.globals, ..Layer::default() };
        let frozen = Arc::new(std::mem::replace(&mut self.active, next));
        self.frozen.push(frozen.clone());
        frozen
    }

    /// Newest first.
    fn layers(&self) -> impl Iterator<Item = &Layer> {
        std::iter::once(&self.active).chain(self.frozen.iter().rev().map(Arc::as_ref))
    }

    /// The answer, if the layers alone can give it.
    fn recent<T: Table>(&self, key: &T::Key) -> Option<Option<Arc<T::Value>>> {
        self.layers().find_map(|layer| match T::changes(&layer.changes).get(key) {
            Some(change) => Some(change.clone()),
            None => T::is_newer(key, &layer.began).then_some(None),
        })
    }

    pub fn get<T: Table>(&self, key: &T::Key) -> Option<Arc<T::Value>> {
        self.recent::<T>(key).unwrap_or_else(|| self.base.get::<T>(key))
    }

    /// As `get`, for a record that is about to be written and so is not worth caching.
    pub fn get_once<T: Table>(&self, key: &T::Key) -> Option<Arc<T::Value>> {
        self.recent::<T>(key).unwrap_or_else(|| self.base.get_once::<T>(key))
    }

    /// The records in `range`, in order. Every key in it must be at least as new as its start.
    pub fn scan<T: Table>(&self, range: Range<T::Key>) -> Scan<'_, T> {
        self.scan_above(range, |range| self.base.scan::<T>(&range.start, &range.end))
    }

    pub fn scan_all<T: Table>(&self) -> Scan<'_, T> {
        let recent = self.layers().map(|layer| {
            source::<T>(T::changes(&layer.changes).iter().map(|(key, value)| (key.clone(), value.clone())))
        });
        Scan {
            sources: recent
                .chain([source::<T>(self.base.scan_all::<T>().map(|(key, value)| (key, Some(value))))])
                .collect(),
        }
    }

    /// The entries of one directory from `start` on, kept ready for whoever lists it next.
    pub fn list(&self, start: EntryKey) -> Scan<'_, Entries> {
        let end = (InodeId(start.0.0 + 1), EntryName::default());
        self.scan_above(start..end, |Range { start, end }| {
            self.base.pages.scan(start, move |from| self.base.scan::<Entries>(from, &end))
        })
    }

    fn scan_above<'a, T: Table, I>(
        &'a self,
        range: Range<T::Key>,
        stored: impl FnOnce(Range<T::Key>) -> I,
    ) -> Scan<'a, T>
    where
        I: Iterator<Item = (T::Key, Arc<T::Value>)> + 'a,
    {
        let mut sources: Vec<Source<'_, T>> = Vec::new();
        for layer in self.layers() {
            let changes = T::changes(&layer.changes).range(range.clone());
            let mut changes = source::<T>(changes.map(|(key, value)| (key.clone(), value.clone())));
            sources.extend(changes.peek().is_some().then_some(changes));
            if T::is_newer(&range.start, &layer.began) {
                return Scan { sources };
            }
        }
        sources.push(source::<T>(stored(range).map(|(key, value)| (key, Some(value)))));
        Scan { sources }
    }

    pub fn put<T: Table>(&mut self, key: T::Key, value: impl Into<Arc<T::Value>>) {
        self.writes += 1;
        T::changes_mut(&mut self.active.changes).insert(key, Some(value.into()));
    }

    pub fn delete<T: Table>(&mut self, key: T::Key) {
        self.writes += 1;
        let changes = T::changes_mut(&mut self.active.changes);
        if T::is_newer(&key, &self.active.began) {
            changes.remove(&key);
        } else {
            changes.insert(key, None);
        }
    }

    /// Changes a record in place, starting from the default if there is none.
    pub fn update<T: Table, R>(&mut self, key: T::Key, change: impl FnOnce(&mut T::Value) -> R) -> R {
        if let Some(Some(value)) = T::changes_mut(&mut self.active.changes).get_mut(&key) {
            self.writes += 1;
            return change(Arc::make_mut(value));
        }
        let mut value = self.get_once::<T>(&key).unwrap_or_default();
        let result = change(Arc::make_mut(&mut value));
        self.put::<T>(key, value);
        result
    }
}

type Change<T> = (<T as Table>::Key, Option<Arc<<T as Table>::Value>>);
type Source<'a, T> = Peekable<Box<dyn Iterator<Item = Change<T>> + 'a>>;

fn source<'a, T: Table>(changes: impl Iterator<Item = Change<T>> + 'a) -> Source<'a, T> {
    (Box::new(changes) as Box<dyn Iterator<Item = Change<T>>>).peekable()
}

/// Merges the layers and the base. Of equal keys, the newest source's counts.
pub struct Scan<'a, T: Table> {
    sources: Vec<Source<'a, T>>,
}

impl<T: Table> Iterator for Scan<'_, T> {
    type Item = (T::Key, Arc<T::Value>);

    fn next(&mut self) -> Option<Self::Item> {
        if let [only] = &mut self.sources[..] {
            return only.find_map(|(key, value)| Some((key, value?)));
        }
        loop {
            let heads = self.sources.iter_mut().enumerate();
            let heads = heads.filter_map(|(position, source)| Some((position, &source.peek()?.0)));
            let (newest, _) = heads.min_by_key(|&(_, key)| key)?;
            let (key, value) = self.sources[newest].next()?;
            for older in &mut self.sources[newest + 1..] {
                older.next_if(|(hidden, _)| *hidden == key);
            }
            if let Some(value) = value {
                return Some((key, value));
            }
        }
    }
}

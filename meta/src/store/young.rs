//! Which names have been stored in young directories.
//!
//! Most new names go into directories that were made lately, and asking RocksDB whether one is taken
//! costs as much as the rest of the edit. A Bloom filter of all that has been stored in them says no sooner.

use std::convert::Infallible;
use std::hash::BuildHasher;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

use super::records::Globals;
use super::tables::{AllChanges, Changes, ChangesVisitor, DirectoryTotals, Entries, Table};

/// 16 MiB, which at `KEYS_MAX` mistakes about one absent key in a hundred for present.
const WORDS: usize = 2 << 20;
const KEYS_MAX: usize = 8 << 20;

/// Bits are only ever set, so bases of different ages can share one.
pub struct YoungKeys {
    /// A directory is young if it was made after this.
    since: Globals,
    words: Box<[AtomicU64]>,
    keys: AtomicUsize,
    hasher: foldhash::quality::RandomState,
}

impl YoungKeys {
    pub fn new(since: Globals) -> Self {
        Self { since, words: (0..WORDS).map(|_| 0.into()).collect(), keys: 0.into(), hasher: Default::default() }
    }

    /// The word for a key, and the four bits of it that stand for the key. `None` if the key is not young.
    fn place<T: Table>(&self, key: &T::Key) -> Option<(&AtomicU64, u64)> {
        let covered = [Entries::PREFIX, DirectoryTotals::PREFIX].contains(&T::PREFIX) && T::is_newer(key, &self.since);
        let hash = covered.then(|| self.hasher.hash_one(key))?;
        Some((&self.words[(hash >> 32) as usize % WORDS], (0..4).fold(0, |bits, n| bits | 1 << (hash >> (6 * n) & 63))))
    }

    pub fn rules_out<T: Table>(&self, key: &T::Key) -> bool {
        self.place::<T>(key).is_some_and(|(word, bits)| word.load(Ordering::Relaxed) & bits != bits)
    }

    /// Called by one thread, before any view can see the changes as stored. Returns whether there is room for more.
    pub fn add(&self, changes: &AllChanges) -> bool {
        let Ok(()) = changes.visit(&mut &*self);
        self.keys.load(Ordering::Relaxed) < KEYS_MAX
    }
}

impl ChangesVisitor for &YoungKeys {
    type Error = Infallible;

    fn visit<T: Table>(&mut self, changes: &Changes<T>) -> Result<(), Infallible> {
        // A table's young keys are its highest.
        let mut added = 0;
        for (word, bits) in changes.keys().rev().map_while(|key| self.place::<T>(key)) {
            word.store(word.load(Ordering::Relaxed) | bits, Ordering::Relaxed);
            added += 1;
        }
        self.keys.fetch_add(added, Ordering::Relaxed);
        Ok(())
    }
}

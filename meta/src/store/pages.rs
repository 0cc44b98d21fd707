//! Runs of directory entries, kept decoded. Reading them from RocksDB costs three times the rest of a listing.

use std::sync::Arc;

use foldhash::quality::RandomState;
use quick_cache::Weighter;
use quick_cache::sync::Cache;

use super::records::Inode;
use super::tables::{Entries, Table};

pub type EntryKey = <Entries as Table>::Key;

/// One page of a listing, with the entry before it and the one after.
const PAGE_ENTRIES: usize = 1024;
/// About 50 MiB.
const ENTRIES_CACHED: u64 = 200_000;
/// The cache is split by hash, and each part has to hold many pages.
const PARTS: usize = 8;

type Page = Arc<[(EntryKey, Arc<Inode>)]>;

#[derive(Clone)]
struct ByEntries;

impl Weighter<EntryKey, Page> for ByEntries {
    fn weight(&self, _: &EntryKey, page: &Page) -> u64 {
        1 + page.iter().map(|(_, inode)| inode.weight()).sum::<u64>()
    }
}

/// By the key at which each page starts.
pub struct Pages(Cache<EntryKey, Page, ByEntries, RandomState>);

impl Default for Pages {
    fn default() -> Self {
        let mut options = quick_cache::OptionsBuilder::new();
        let options = options.shards(PARTS).estimated_items_capacity(4096).weight_capacity(ENTRIES_CACHED).build();
        Self(Cache::with_options(
            options.expect("both capacities are set"),
            ByEntries,
            RandomState::default(),
            Default::default(),
        ))
    }
}

impl Pages {
    /// A directory's entries from `start` on. `read` gives them from any key on, the slow way.
    pub fn scan<I>(
        &self,
        start: EntryKey,
        read: impl Fn(&EntryKey) -> I,
    ) -> impl Iterator<Item = (EntryKey, Arc<Inode>)>
    where
        I: Iterator<Item = (EntryKey, Arc<Inode>)>,
    {
        let load = move |start: &EntryKey| {
            self.0.get(start).unwrap_or_else(|| {
                let page: Page = read(start).take(PAGE_ENTRIES).collect();
                self.0.insert(start.clone(), page.clone());
                page
            })
        };
        let (mut page, mut position) = (load(&start), 0);
        std::iter::from_fn(move || {
            // The next page starts with this one's last entry.
            if position == PAGE_ENTRIES {
                (page, position) = (load(&page[position - 1].0), 1);
            }
            let entry = page.get(position)?.clone();
            position += 1;
            Some(entry)
        })
    }
}

//! The tables: each one's prefix byte, key and value.

use std::marker::PhantomData;
use std::sync::Arc;

use foldhash::quality::RandomState;
use quick_cache::Weighter;
use trimaran_proto::api::QuarantinedReplica;
use trimaran_proto::{BlockId, ClientId, DatanodeId, InodeId, Timestamp, VolumeId};

pub use super::key::EntryName;
use super::key::Key;
use super::records::{
    Block, DeleteQueue, Detached, Finalized, Globals, Hosts, Inode, Lease, Link, Namenodes, QueuedDeletion,
};
use super::records::{Recount, Registration, RetryPage, Totals};

/// One table's part of a layer. `None` hides a record in the layers below. A copy shares all that
/// neither side changes, which is what lets a view outlive the next edit.
pub type Changes<T> = imbl::OrdMap<<T as Table>::Key, Option<Arc<<T as Table>::Value>>>;

/// What RocksDB has under the keys that were looked up lately.
pub type Cache<T> = quick_cache::sync::Cache<<T as Table>::Key, Arc<<T as Table>::Value>, ByWeight<T>, RandomState>;

pub struct ByWeight<T>(PhantomData<fn() -> T>);

impl<T> Clone for ByWeight<T> {
    fn clone(&self) -> Self {
        Self(PhantomData)
    }
}

impl<T: Table> Weighter<T::Key, Arc<T::Value>> for ByWeight<T> {
    fn weight(&self, _: &T::Key, value: &Arc<T::Value>) -> u64 {
        T::weight(value)
    }
}

pub trait Table: Sized + 'static {
    const PREFIX: u8;
    type Key: Key;
    type Value: prost::Message + Clone + Default + 'static;

    /// Whether the key holds an id that was not yet issued at `then`, and so had no record.
    fn is_newer(key: &Self::Key, then: &Globals) -> bool;
    fn changes(tables: &AllChanges) -> &Changes<Self>;
    fn changes_mut(tables: &mut AllChanges) -> &mut Changes<Self>;
    fn cache(caches: &AllCaches) -> &Cache<Self>;

    /// A record's share of the cache.
    fn weight(_: &Self::Value) -> u64 {
        1
    }
}

/// Something done to each table's changes, in the order of their prefixes.
pub trait ChangesVisitor {
    type Error;
    fn visit<T: Table>(&mut self, changes: &Changes<T>) -> Result<(), Self::Error>;
}

macro_rules! tables {
    ($($(#[$doc:meta])* $prefix:literal $table:ident $field:ident: $key:ty => $value:ty,
       cached: $cached:expr, $(weight: $weight:path,)? newer: $newer:expr;)*) => {
        $(
            $(#[$doc])*
            pub struct $table;

            impl Table for $table {
                const PREFIX: u8 = $prefix;
                type Key = $key;
                type Value = $value;

                fn is_newer(key: &$key, then: &Globals) -> bool {
                    let newer: fn(&$key, &Globals) -> bool = $newer;
                    newer(key, then)
                }

                fn changes(tables: &AllChanges) -> &Changes<Self> {
                    &tables.$field
                }

                fn changes_mut(tables: &mut AllChanges) -> &mut Changes<Self> {
                    &mut tables.$field
                }

                fn cache(caches: &AllCaches) -> &Cache<Self> {
                    &caches.$field
                }

                $(fn weight(value: &$value) -> u64 {
                    $weight(value)
                })?
            }
        )*

        #[derive(Clone, Default)]
        pub struct AllChanges {
            $($field: Changes<$table>,)*
        }

        impl AllChanges {
            pub fn records(&self) -> usize {
                0 $(+ self.$field.len())*
            }

            pub fn visit<V: ChangesVisitor>(&self, visitor: &mut V) -> Result<(), V::Error> {
                $(visitor.visit::<$table>(&self.$field)?;)*
                Ok(())
            }
        }

        pub struct AllCaches {
            $($field: Cache<$table>,)*
        }

        impl Default for AllCaches {
            fn default() -> Self {
                Self { $($field: {
                    let weighter = ByWeight(PhantomData);
                    Cache::<$table>::with($cached, $cached, weighter, RandomState::default(), Default::default())
                },)* }
            }
        }
    };
}

/// The key of the header, which comes before every table.
pub const HEADER_KEY: &[u8] = &[0];

// `cached` is the number of records kept decoded, at roughly 300 bytes each. A larger one counts by its `weight`.
tables! {
    /// Inodes by parent and name, so that a rename moves one record and a listing is one scan.
    1 Entries entries: (InodeId, EntryName) => Inode,
        cached: 300_000, weight: Inode::weight, newer: |key, then| key.0 >= then.next_inode;
    /// Where each inode's entry is, for open files and `/.reserved/.inodes`.
    2 Links links: InodeId => Link,
        cached: 20_000, newer: |key, then| *key >= then.next_inode;
    3 DirectoryTotals totals: InodeId => Totals,
        cached: 100_000, newer: |key, then| *key >= then.next_inode;
    /// A file's blocks by offset.
    4 FileBlocks file_blocks: (InodeId, u64) => BlockId,
        cached: 1_000, newer: |key, then| key.0 >= then.next_inode;
    5 Blocks blocks: BlockId => Block,
        cached: 100_000, newer: |key, then| *key >= then.next_block;
    /// The blocks whose records name a volume, each with what that last reported as finalized, or zeros.
    6 VolumeBlocks volume_blocks: (VolumeId, BlockId) => Finalized,
        cached: 1_000, newer: |key, then| key.1 >= then.next_block;
    /// The open files.
    7 Leases leases: InodeId => Lease,
        cached: 20_000, newer: |key, then| *key >= then.next_inode;
    8 DetachedInodes detached: u64 => Detached,
        cached: 1_000, newer: |key, then| *key >= then.next_detached;
    9 Datanodes datanodes: DatanodeId => Registration,
        cached: 20_000, newer: |_, _| false;
    10 DeleteQueues delete_queues: VolumeId => DeleteQueue,
        cached: 100_000, newer: |_, _| false;
    11 Deletions deletions: (VolumeId, u64) => QueuedDeletion,
        cached: 1_000, newer: |_, _| false;
    /// By generation, client, and call id over 64.
    12 RetryPages retry_pages: (u32, (ClientId, u32)) => RetryPage,
        cached: 1_000, newer: |key, then| key.0 > then.retry_generation;
    /// The complete blocks that have no good replica.
    13 MissingBlocks missing_blocks: BlockId => (),
        cached: 1_000, newer: |key, then| *key >= then.next_block;
    /// The blocks that need repair, by urgency.
    14 Repairs repairs: (u32, BlockId) => (),
        cached: 1_000, newer: |key, then| key.1 >= then.next_block;
    15 Recounts recounts: VolumeId => Recount,
        cached: 1_000, newer: |_, _| false;
    /// How many datanodes of each rack are alive and in service.
    16 Racks racks: EntryName => u32,
        cached: 1_000, newer: |_, _| false;
    /// At most one record, under 0.
    17 HostLists host_lists: u32 => Hosts,
        cached: 1_000, newer: |_, then| then.hosts_version == 0;
    /// Exactly one record, under 0.
    18 NamenodeLists namenode_lists: u32 => Namenodes,
        cached: 1_000, newer: |_, _| false;
    /// By a node's name: its certificates from before this time are void.
    19 Revocations revocations: EntryName => Timestamp,
        cached: 1_000, newer: |_, _| false;
    20 Quarantined quarantined: (BlockId, VolumeId) => QuarantinedReplica,
        cached: 1_000, newer: |_, _| false;
}

/// The key as RocksDB has it.
pub fn stored_key<T: Table>(key: &T::Key, bytes: &mut Vec<u8>) {
    bytes.clear();
    bytes.push(T::PREFIX);
    key.put(bytes);
}

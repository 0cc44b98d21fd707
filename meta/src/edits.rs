//! What the edit log holds: the messages of `schema/edits.proto`.

use trimaran_proto::Name;

pub use generated::*;

use crate::config::Settings;
// The generated code finds its sibling package here.
use crate::store::records;

mod generated {
    tonic::include_proto!("trimaran.edits");
}

/// The first byte of every batch. It names what its edits do, and a namenode that does not know it stops.
pub const BATCH_VERSION: u8 = 1;

impl From<&Settings> for Rules {
    fn from(settings: &Settings) -> Self {
        Self {
            block_size: settings.block_size,
            replication: settings.replication,
            replication_max: settings.replication_max,
            block_size_min: settings.block_size_min,
            blocks_per_file_max: settings.blocks_per_file_max,
            name_bytes_max: settings.name_bytes_max,
            directory_entries_max: settings.directory_entries_max,
            xattrs_max: settings.xattrs_max,
            xattr_bytes_max: settings.xattr_bytes_max,
            listing_entries_max: settings.listing_entries_max.max(1),
            access_time_precision_millis: settings.access_time_precision.as_millis().try_into().unwrap_or(i64::MAX),
            protected_directories: settings.protected_directories.clone(),
        }
    }
}

impl From<duty::Kind> for Edit {
    fn from(kind: duty::Kind) -> Self {
        Self { duty: Some(Box::new(Duty { kind: Some(kind) })), ..Self::default() }
    }
}

impl Caller {
    pub fn is_in(&self, group: &str) -> bool {
        self.groups.iter().any(|ours: &Name| ours.as_str() == group)
    }
}

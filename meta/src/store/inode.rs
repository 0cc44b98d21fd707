//! Reading an inode's record.

use prost::Message;
use trimaran_proto::api::{AclEntry, Xattr};

use super::records::{Extras, File, Inode};

/// Roughly what a cached inode takes.
const ORDINARY_BYTES: u64 = 300;

impl Inode {
    pub fn is_directory(&self) -> bool {
        self.file.is_none()
    }

    pub fn acl(&self) -> &[AclEntry] {
        self.extras.as_ref().map_or(&[], |extras| &extras.acl)
    }

    pub fn xattrs(&self) -> &[Xattr] {
        self.extras.as_ref().map_or(&[], |extras| &extras.xattrs)
    }

    pub fn own_storage_policy(&self) -> Option<u32> {
        self.extras.as_ref()?.storage_policy
    }

    /// Its share of a cache, counted in ordinary inodes. Extended attributes can make one very large.
    pub fn weight(&self) -> u64 {
        1 + self.extras.as_ref().map_or(0, |extras| extras.encoded_len() as u64 / ORDINARY_BYTES)
    }

    /// Whether the two would give every caller the same answers.
    pub fn guards_like(&self, other: &Self) -> bool {
        self.mode == other.mode && self.owner == other.owner && self.group == other.group && self.acl() == other.acl()
    }

    /// A copy with changed extras, which take no space when there are none.
    pub fn with_extras(&self, change: impl FnOnce(&mut Extras)) -> Self {
        let mut inode = self.clone();
        let mut extras = inode.extras.take().unwrap_or_default();
        change(&mut extras);
        Self { extras: Some(extras).filter(|extras| **extras != Extras::default()), ..inode }
    }

    pub fn with_file(&self, file: File) -> Self {
        Self { file: Some(file), ..self.clone() }
    }
}

impl File {
    /// Where its incomplete block starts, if it has one.
    fn incomplete_from(&self) -> Option<u64> {
        self.last.filter(|last| !last.complete).map(|last| last.offset)
    }

    /// The bytes in complete blocks.
    pub fn complete_length(&self) -> u64 {
        self.incomplete_from().unwrap_or(self.length)
    }

    /// What counts against quotas: every replica, and a full block for one that is being written.
    pub fn space(&self) -> u64 {
        let length = self.incomplete_from().map_or(self.length, |offset| offset.wrapping_add(self.block_size));
        length.wrapping_mul(self.replication.into())
    }
}

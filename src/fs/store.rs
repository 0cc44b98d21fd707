//! What the cluster and the local disk have in common, so that one copy serves both directions.

use std::fmt::Display;

use anyhow::{Result, ensure};
use bytes::Bytes;
use trimaran_client::{Mode, Name, Timestamp};

use super::report::fault;

pub const NOT_FOUND: &str = "No such file or directory";
pub const EXISTS: &str = "File exists";
pub const NOT_A_DIRECTORY: &str = "Is not a directory";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    File,
    Directory,
    /// A local pipe, socket or device.
    Special,
}

/// An owner or a group, as the place it comes from knows it.
#[derive(Clone, Debug)]
pub enum Account {
    Named(Name),
    LocalId(u32),
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub kind: Kind,
    /// The device and inode, by which a circle of symbolic links is noticed.
    pub identity: (u64, u64),
    pub mode: Mode,
    pub owner: Account,
    pub group: Account,
    pub modified: Timestamp,
    pub accessed: Timestamp,
}

impl Entry {
    pub fn is_directory(&self) -> bool {
        self.kind == Kind::Directory
    }
}

/// A path in the cluster or on the local disk. It displays as the user typed it.
pub trait Location: Clone + Display {
    type Reader;
    type Writer;

    /// What a copy of it is called inside a directory. A root has no name.
    fn name(&self) -> Result<Option<String>>;
    fn child(&self, name: &str) -> Result<Self>;
    fn parent(&self) -> Self;
    /// Whether it was typed with a slash at the end.
    fn names_a_directory(&self) -> bool;

    async fn entry(&self) -> Result<Option<Entry>>;
    async fn children(&self) -> Result<Vec<Result<(Self, Entry)>>>;
    async fn open(&self) -> Result<Self::Reader>;
    async fn read(&self, reader: &mut Self::Reader) -> Result<Option<Bytes>>;

    /// Needs its parent. Accepts a directory that exists.
    async fn make_directory(&self, mode: Mode) -> Result<()>;
    /// Needs its parent, and refuses a file that exists.
    async fn create(&self, mode: Mode) -> Result<Self::Writer>;
    async fn write(&self, writer: &mut Self::Writer, data: Bytes) -> Result<()>;
    async fn close(&self, writer: Self::Writer) -> Result<()>;
    /// Sets the times and mode, and the owner and group as far as this user may.
    async fn set_attributes(&self, like: &Entry) -> Result<()>;
    async fn rename(&self, target: &Self, overwrite: bool) -> Result<()>;
    /// Makes all that was written at or beneath this place survive a power cut.
    async fn make_durable(&self) -> Result<()>;
    async fn remove_file(&self) -> Result<()>;

    async fn existing(&self) -> Result<Entry> {
        self.entry().await?.ok_or_else(|| fault(self, NOT_FOUND))
    }
}

/// The last argument of `put`, `get` or `mv`.
pub struct Destination<T> {
    path: T,
    is_directory: bool,
}

impl<T: Location> Destination<T> {
    /// Checks that `path` can take this many sources.
    pub async fn check(path: T, sources: usize) -> Result<Self> {
        let entry = path.entry().await?;
        let is_directory = entry.as_ref().is_some_and(Entry::is_directory);
        if sources > 1 || path.names_a_directory() {
            ensure!(is_directory, fault(&path, if entry.is_some() { NOT_A_DIRECTORY } else { NOT_FOUND }));
        } else if entry.is_none() {
            let parent = path.parent().entry().await?.ok_or_else(|| fault(&path, NOT_FOUND))?;
            ensure!(parent.is_directory(), fault(path.parent(), NOT_A_DIRECTORY));
        }
        Ok(Self { path, is_directory })
    }

    /// Where `source` goes: inside a directory that exists, or else at the path itself.
    pub fn target_of(&self, source: &impl Location) -> Result<T> {
        match if self.is_directory { source.name()? } else { None } {
            Some(name) => self.path.child(&name),
            None => Ok(self.path.clone()),
        }
    }
}

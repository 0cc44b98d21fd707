//! What an operation is given, and how it can stop short.

use trimaran_proto::{FsError, InodeId, Name, Timestamp};

use crate::edits::{Caller, Findings, Rules};

#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub caller: &'a Caller,
    pub now: Timestamp,
    pub rules: &'a Rules,
    pub findings: Option<&'a Findings>,
    /// The entries that a permission check on a tree may look at before it asks for a longer walk.
    pub walk_max: usize,
}

impl Context<'_> {
    /// About a millisecond of work, which every other caller waits for.
    pub const SHORT_WALK: usize = 2000;
}

/// Why an operation changed nothing.
#[derive(Debug)]
pub enum Halt {
    Refused(FsError),
    Ask(Question),
}

/// Something that only the leader can find out. It then proposes the mutation again.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Question {
    /// May the caller do this to everything in a large tree?
    Tree { root: InodeId, check: TreeCheck },
    /// Has this holder let its lease pass the soft limit?
    Lease { file: InodeId, holder: Name },
    /// Is a report of the file's last block on its way?
    Replicas,
}

/// The ways in which HDFS checks the directories beneath a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TreeCheck {
    Delete,
    ContentSummary,
    QuotaUsage,
}

impl From<FsError> for Halt {
    fn from(error: FsError) -> Self {
        Self::Refused(error)
    }
}

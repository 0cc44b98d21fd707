//! Why an operation failed.

use std::io;

use trimaran_proto::{ErrorKind, FsError, FsPath};

use crate::SiteError;

/// The result of an operation.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an operation failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The cluster refused the call, which changed nothing.
    #[error(transparent)]
    Refused(#[from] FsError),
    /// No namenode gave a final answer in time. A mutation may have taken effect, once.
    #[error("no namenode could serve the call: {0}")]
    Unavailable(String),
    /// The datanodes could not store or supply a block.
    #[error("{path}: {problem}")]
    Transfer {
        /// The file that the block belongs to.
        path: FsPath,
        /// What went wrong, with each datanode that was tried.
        problem: String,
    },
    /// The site files cannot be used.
    #[error(transparent)]
    Site(#[from] SiteError),
    /// The namenode's reply was of the wrong kind for the call.
    #[error("the namenode sent a reply that does not fit the call")]
    UnexpectedReply,
}

impl Error {
    /// The kind of a refusal; `None` for any other failure.
    pub fn kind(&self) -> Option<ErrorKind> {
        match self {
            Self::Refused(refusal) => Some(refusal.kind()),
            _ => None,
        }
    }
}

impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        let kind = match error.kind() {
            Some(ErrorKind::NotFound) => io::ErrorKind::NotFound,
            Some(ErrorKind::AlreadyExists) => io::ErrorKind::AlreadyExists,
            Some(ErrorKind::AccessDenied) => io::ErrorKind::PermissionDenied,
            _ => io::ErrorKind::Other,
        };
        Self::new(kind, error)
    }
}

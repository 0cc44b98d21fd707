//! What stops a datanode, and what fails one operation.

use std::io;

use trimaran_proto::BlockId;
use trimaran_proto::checksum::ChecksumError;
use trimaran_proto::data_dir::DataDirError;

/// Why a datanode cannot start or carry on.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    DataDir(#[from] DataDirError),
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Index(#[from] IndexError),
    #[error("{0:?} is not the host:port of a namenode")]
    NamenodeAddress(String),
    #[error("the datanode listens on every address, and its host name {0:?} resolves to none to give clients")]
    NoAddress(String),
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("the replica index failed: {0}")]
pub struct IndexError(pub(crate) String);

impl From<rocksdb::Error> for IndexError {
    fn from(error: rocksdb::Error) -> Self {
        Self(error.into_string())
    }
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum ReplicaError {
    #[error("Replica not found for {0}")]
    NotFound(BlockId),
    /// Nothing was changed.
    #[error("{0}")]
    Refused(String),
    #[error("the stored replica is damaged: {0}")]
    Damaged(String),
    #[error("disk error: {0}")]
    Io(#[from] io::Error),
    #[error(transparent)]
    Index(#[from] IndexError),
}

impl From<ChecksumError> for ReplicaError {
    fn from(error: ChecksumError) -> Self {
        Self::Damaged(error.to_string())
    }
}

/// Returns a [`ReplicaError::Refused`] unless the condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::error::ReplicaError::Refused(format!($($message)+)));
        }
    };
}
pub(crate) use require;

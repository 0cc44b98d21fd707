//! How a transfer fails, and whose fault it is.

use std::io;

use super::wire::{Response, Status};
use crate::checksum::ChecksumError;

#[derive(Debug, thiserror::Error)]
pub enum TransferError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("the peer closed the connection")]
    Closed,
    #[error("the peer did not respond in time")]
    TimedOut,
    #[error("the peer broke the transfer protocol: {0}")]
    Protocol(String),
    #[error("transfer operation {0} is not supported")]
    Unsupported(u8),
    #[error("the datanode answered {}: {message:?}", status.as_str_name())]
    Refused { status: Status, message: String },
    #[error(transparent)]
    Checksum(#[from] ChecksumError),
}

impl TransferError {
    /// Whether the bytes themselves were bad, so that a reader should report the replica.
    pub fn is_corruption(&self) -> bool {
        matches!(self, Self::Checksum(ChecksumError::Mismatch { .. }))
    }

    /// Fails unless `status` is SUCCESS. An unknown status is an error too.
    pub(super) fn check(status: i32, message: &str) -> Result<(), Self> {
        match Status::try_from(status).unwrap_or(Status::Error) {
            Status::Success => Ok(()),
            status => Err(Self::Refused { status, message: message.into() }),
        }
    }
}

impl From<prost::DecodeError> for TransferError {
    fn from(error: prost::DecodeError) -> Self {
        Self::Protocol(error.to_string())
    }
}

impl From<tokio::time::error::Elapsed> for TransferError {
    fn from(_: tokio::time::error::Elapsed) -> Self {
        Self::TimedOut
    }
}

#[derive(Debug, thiserror::Error)]
#[error("datanode {culprit} of the pipeline failed: {cause}")]
pub struct PipelineError {
    /// The position in the pipeline of the datanode to drop, from 0.
    pub culprit: usize,
    pub cause: TransferError,
}

/// A failure of the connection itself is laid on the datanode at its other end.
impl From<TransferError> for PipelineError {
    fn from(cause: TransferError) -> Self {
        Self { culprit: 0, cause }
    }
}

impl Response {
    pub fn check(&self) -> Result<(), TransferError> {
        TransferError::check(self.status, self.message())
    }
}

//! The request that opens each exchange: a version, an opcode and one message.

use prost::Message;

use super::error::TransferError;
use super::wire::{ChecksumBlock, ChecksumKind, Chunking, ClientHeader, ReadBlock, Subject, TransferBlock, WriteBlock};
use crate::checksum::{Checksum, ChecksumError, Crc};
use crate::hadoop;

const VERSION: u16 = 28;
const WRITE: u8 = 80;
const READ: u8 = 81;
const CHECKSUM: u8 = 85;
const TRANSFER: u8 = 86;

#[derive(Clone, Debug, PartialEq)]
pub enum Operation {
    Write(WriteBlock),
    Read(ReadBlock),
    Checksum(ChecksumBlock),
    Transfer(TransferBlock),
}

impl Operation {
    pub(super) const PREFIX_BYTES: usize = 3;

    pub fn encode(&self) -> Vec<u8> {
        fn framed(opcode: u8, message: &impl Message) -> Vec<u8> {
            [&VERSION.to_be_bytes()[..], &[opcode], &message.encode_length_delimited_to_vec()].concat()
        }
        match self {
            Self::Write(message) => framed(WRITE, message),
            Self::Read(message) => framed(READ, message),
            Self::Checksum(message) => framed(CHECKSUM, message),
            Self::Transfer(message) => framed(TRANSFER, message),
        }
    }

    /// How to decode the message that follows `prefix`.
    pub(super) fn decoder([high, low, opcode]: [u8; Self::PREFIX_BYTES]) -> Result<Decoder, TransferError> {
        match (u16::from_be_bytes([high, low]), opcode) {
            (VERSION, WRITE) => Ok(|bytes| Message::decode(bytes).map(Self::Write)),
            (VERSION, READ) => Ok(|bytes| Message::decode(bytes).map(Self::Read)),
            (VERSION, CHECKSUM) => Ok(|bytes| Message::decode(bytes).map(Self::Checksum)),
            (VERSION, TRANSFER) => Ok(|bytes| Message::decode(bytes).map(Self::Transfer)),
            (VERSION, other) => Err(TransferError::Unsupported(other)),
            (other, _) => Err(TransferError::Protocol(format!("expected version {VERSION}, not {other}"))),
        }
    }
}

type Decoder = fn(&[u8]) -> Result<Operation, prost::DecodeError>;

impl ClientHeader {
    /// A header with the empty token of a cluster without security. HDFS takes a writer with an
    /// empty `client` for a datanode.
    pub fn new(block: hadoop::Block, client: &str) -> Self {
        Self { subject: Subject { block, token: Some(hadoop::Token::default()) }, client: client.into() }
    }
}

impl From<Checksum> for Chunking {
    fn from(checksum: Checksum) -> Self {
        let kind = match checksum.crc() {
            None => ChecksumKind::Null,
            Some(Crc::Crc32) => ChecksumKind::Crc32,
            Some(Crc::Crc32c) => ChecksumKind::Crc32c,
        };
        Self { kind: kind.into(), chunk_bytes: checksum.chunk_bytes() as u32 }
    }
}

impl TryFrom<Chunking> for Checksum {
    type Error = ChecksumError;

    fn try_from(chunking: Chunking) -> Result<Self, ChecksumError> {
        let crc = match ChecksumKind::try_from(chunking.kind).map_err(|_| ChecksumError::UnknownKind(chunking.kind))? {
            ChecksumKind::Null => None,
            ChecksumKind::Crc32 => Some(Crc::Crc32),
            ChecksumKind::Crc32c => Some(Crc::Crc32c),
        };
        Self::new(crc, chunking.chunk_bytes)
    }
}

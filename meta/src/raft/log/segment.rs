//! One file of the log: frames that each begin on a block boundary.
//!
//! Invariant: a block is written at most once after the file is filled with zeros, unless its frame
//! was torn. So a torn write cannot harm a frame that was synced.

use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use prost::Message;
use rustix::fs::OFlags;
use trimaran_proto::planted::Bug;

use crate::raft::wire::Records;

pub const BLOCK_BYTES: usize = 4096;
/// A frame that starts inside this many bytes may run past them.
pub const SEGMENT_BYTES: u64 = 8 << 20;

const VERSION: u8 = 1;
/// The version and three zeros, the length of the records, the salt, and the checksum.
const HEADER_BYTES: usize = 20;
const CHECKSUM_AT: usize = 16;

pub struct Segment {
    pub number: u64,
    pub path: PathBuf,
    /// In every frame, and secret from users: bytes that they put in an entry cannot pass for a frame.
    pub salt: u64,
    file: File,
}

pub fn segment_path(dir: &Path, number: u64) -> PathBuf {
    dir.join(format!("{number:012}.log"))
}

/// Makes a file of synced zeros. Syncing a write over them changes no metadata, and is twice as fast.
pub fn preallocate(path: &Path) -> io::Result<()> {
    let mut file = File::create(path)?;
    let zeros = vec![0; 1 << 20];
    (0..SEGMENT_BYTES >> 20).try_for_each(|_| file.write_all(&zeros))?;
    file.sync_all()?;
    Ok(rustix::fs::fadvise(&file, 0, None, rustix::fs::Advice::DontNeed)?)
}

/// Memory that begins on a block boundary, as direct I/O demands.
#[derive(Default)]
pub struct Blocks(Vec<u8>);

impl Blocks {
    fn get(&mut self, bytes: usize) -> &mut [u8] {
        if self.0.len() < bytes + BLOCK_BYTES {
            self.0 = vec![0; bytes + BLOCK_BYTES];
        }
        let start = self.0.as_ptr().align_offset(BLOCK_BYTES);
        &mut self.0[start..start + bytes]
    }
}

/// Where a frame lies in its segment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Extent {
    pub offset: u64,
    pub bytes: usize,
}

impl Extent {
    pub fn end(self) -> u64 {
        self.offset + self.bytes as u64
    }
}

impl Segment {
    /// Opens the file for direct I/O where its file system has that. It costs less, and after a failed
    /// sync the page cache would show bytes that the disk lacks.
    pub fn open(path: &Path, number: u64, salt: u64) -> io::Result<Self> {
        let file = OpenOptions::new().read(true).write(true).open(path)?;
        match rustix::fs::fcntl_setfl(&file, if Bug::NoLogSync.is_planted() { OFlags::empty() } else { OFlags::DIRECT })
        {
            Ok(()) | Err(rustix::io::Errno::INVAL) => Ok(Self { number, path: path.into(), salt, file }),
            Err(error) => Err(error.into()),
        }
    }

    /// Writes a frame and returns once it is durable.
    pub fn write_frame(&self, offset: u64, records: &Records, blocks: &mut Blocks) -> io::Result<Extent> {
        let length = records.encoded_len();
        let frame = blocks.get((HEADER_BYTES + length).next_multiple_of(BLOCK_BYTES));
        frame[..4].copy_from_slice(&[VERSION, 0, 0, 0]);
        frame[4..8].copy_from_slice(&u32::try_from(length).map_err(io::Error::other)?.to_be_bytes());
        frame[8..CHECKSUM_AT].copy_from_slice(&self.salt.to_be_bytes());
        records.encode_raw(&mut &mut frame[HEADER_BYTES..]);
        frame[HEADER_BYTES + length..].fill(0);
        let checksum = checksum(offset, frame, length);
        frame[CHECKSUM_AT..HEADER_BYTES].copy_from_slice(&checksum);
        self.file.write_all_at(frame, offset)?;
        if !Bug::NoLogSync.is_planted() {
            self.file.sync_data()?;
        }
        Ok(Extent { offset, bytes: frame.len() })
    }

    pub fn read_frame(&self, extent: Extent) -> io::Result<Records> {
        let mut blocks = Blocks::default();
        let bytes = blocks.get(extent.bytes);
        self.file.read_exact_at(bytes, extent.offset)?;
        let frame = parse_frame(bytes, extent.offset).filter(|frame| frame.salt == self.salt);
        Ok(Records::decode(frame.ok_or_else(|| self.damaged(extent.offset))?.records)?)
    }

    /// Syncs first: a frame that only the drive's cache holds must not count as logged.
    pub fn read_all<'a>(&self, blocks: &'a mut Blocks) -> io::Result<&'a [u8]> {
        self.file.sync_data()?;
        let bytes = blocks.get(self.file.metadata()?.len() as usize / BLOCK_BYTES * BLOCK_BYTES);
        self.file.read_exact_at(bytes, 0)?;
        Ok(bytes)
    }

    pub fn damaged(&self, offset: u64) -> io::Error {
        let path = self.path.display();
        io::Error::new(io::ErrorKind::InvalidData, format!("the edit log is damaged at byte {offset} of {path}"))
    }
}

pub struct Frame<'a> {
    pub extent: Extent,
    pub salt: u64,
    pub records: &'a [u8],
}

/// The whole and unharmed frame that `bytes` begins with, given that they lie at `offset`.
pub fn parse_frame(bytes: &[u8], offset: u64) -> Option<Frame<'_>> {
    let header = bytes.first_chunk::<HEADER_BYTES>().filter(|header| header[0] == VERSION)?;
    let length = u32::from_be_bytes(*header[4..].first_chunk()?) as usize;
    let records = bytes.get(HEADER_BYTES..HEADER_BYTES + length)?;
    let extent = Extent { offset, bytes: (HEADER_BYTES + length).next_multiple_of(BLOCK_BYTES) };
    let salt = u64::from_be_bytes(*header[8..].first_chunk()?);
    (header[CHECKSUM_AT..] == checksum(offset, bytes, length)).then_some(Frame { extent, salt, records })
}

/// Covers the offset too, so that a frame written to the wrong place is not believed.
fn checksum(offset: u64, frame: &[u8], length: usize) -> [u8; 4] {
    let mut digest = crc_fast::Digest::new(crc_fast::CrcAlgorithm::Crc32Iscsi);
    digest.update(&offset.to_be_bytes());
    digest.update(&frame[..CHECKSUM_AT]);
    digest.update(&frame[HEADER_BYTES..HEADER_BYTES + length]);
    (digest.finalize() as u32).to_be_bytes()
}

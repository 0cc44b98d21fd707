//! Writing a file.
//!
//! Invariant: only `close` closes a file, and only if every operation before it ran to success.

mod block_stream;
mod blocks;
mod lease;

use std::fmt;

use bytes::{Buf, BufMut, Bytes, BytesMut};
use trimaran_proto::api::{self, OpenFile, mutation};
use trimaran_proto::checksum::Checksum;
use trimaran_proto::transfer::PacketHeader;
use trimaran_proto::{FsPath, Mode};

use self::block_stream::WINDOW_PACKETS;
use self::blocks::Blocks;
use self::lease::Lease;
use crate::client::expect_reply;
use crate::{Client, Error, Result};

/// Whole chunks. Large enough that system calls and acks cost little, small enough to stay in a core's cache.
const PACKET_BYTES: u64 = 256 << 10;

/// How to create a file.
#[derive(Clone, Debug)]
pub struct CreateOptions {
    /// Replace a file that is there.
    pub overwrite: bool,
    /// Make missing ancestors. On by default.
    pub create_parents: bool,
    /// Before the umask.
    pub mode: Mode,
    /// The client's setting, or else the namenode's, when absent.
    pub replication: Option<u32>,
    /// The client's setting, or else the namenode's, when absent.
    pub block_size: Option<u64>,
}

impl Default for CreateOptions {
    fn default() -> Self {
        Self { overwrite: false, create_parents: true, mode: Mode(0o666), replication: None, block_size: None }
    }
}

/// An open file. Its bytes are safe once [`close`](Self::close) or [`hsync`](Self::hsync) has returned.
///
/// Dropping it leaves the file open until its lease is recovered, as a crash would. After an operation
/// fails or is cancelled, every later one fails.
#[must_use = "a file stays open until `close` returns"]
pub struct FileWriter {
    blocks: Blocks,
    block_size: u64,
    /// Where `buffer` starts in its block; always the start of a chunk.
    offset: u64,
    /// Less than a packet. After a flush it keeps the unfinished chunk, which is sent again.
    buffer: BytesMut,
    /// Set for as long as an operation runs, so one that does not succeed leaves it set.
    broken: bool,
    _lease: Lease,
}

impl Client {
    /// Creates a file that does not exist yet, and its missing ancestors.
    pub async fn create(&self, path: &FsPath) -> Result<FileWriter> {
        self.create_with(path, CreateOptions::default()).await
    }

    /// Creates a file.
    pub async fn create_with(&self, path: &FsPath, options: CreateOptions) -> Result<FileWriter> {
        let holder = lease::new_holder();
        let create = api::Create {
            path: path.clone(),
            mode: self.config().create_mode(options.mode),
            holder: holder.clone(),
            create_parents: options.create_parents,
            overwrite: options.overwrite,
            replication: options.replication.or(self.config().replication),
            block_size: options.block_size.or(self.config().block_size),
            ..Default::default()
        };
        let status = expect_reply!(self.call(mutation::Kind::Create(create)).await?, Status)?;
        if status.block_size == 0 {
            return Err(Error::Transfer { path: path.clone(), problem: "a block size of 0 can hold no data".into() });
        }
        Ok(FileWriter {
            _lease: Lease::keep(self.clone(), holder.clone()),
            blocks: Blocks::new(self.clone(), OpenFile { path: path.clone(), id: Some(status.id), holder }),
            block_size: status.block_size,
            offset: 0,
            buffer: BytesMut::new(),
            broken: false,
        })
    }

    /// Creates a file that does not exist yet, writes `data` to it and closes it.
    pub async fn write_file(&self, path: &FsPath, data: &[u8]) -> Result<()> {
        let mut writer = self.create(path).await?;
        writer.write(data).await?;
        writer.close().await
    }
}

impl FileWriter {
    /// Writes all of `data`. It returns once the bytes are queued.
    pub async fn write(&mut self, data: &[u8]) -> Result<()> {
        self.write_buf(data).await
    }

    /// As [`write`](Self::write), without copying whole packets out of a [`Bytes`].
    pub async fn write_buf(&mut self, mut data: impl Buf + Send) -> Result<()> {
        self.begin()?;
        while data.has_remaining() {
            let packet_bytes = PACKET_BYTES.min(self.block_size - self.offset) as usize;
            let packet = if self.buffer.is_empty() && data.remaining() >= packet_bytes {
                data.copy_to_bytes(packet_bytes)
            } else {
                self.buffer.put((&mut data).take(packet_bytes - self.buffer.len()));
                if self.buffer.len() < packet_bytes {
                    break;
                }
                self.buffer.split().freeze()
            };
            self.send(packet).await?;
            if self.offset == self.block_size {
                self.blocks.finish_block().await?;
                self.offset = 0;
            }
        }
        self.broken = false;
        Ok(())
    }

    /// Makes all bytes so far visible to new readers, and safe from the crash of any process.
    pub async fn hflush(&mut self) -> Result<()> {
        self.flush(false).await
    }

    /// As [`hflush`](Self::hflush), and safe from a power cut too.
    pub async fn hsync(&mut self) -> Result<()> {
        self.flush(true).await
    }

    /// Syncs every byte to every datanode of its pipeline, and closes the file.
    pub async fn close(mut self) -> Result<()> {
        self.begin()?;
        let rest = self.buffer.split().freeze();
        if !rest.is_empty() {
            self.send(rest).await?;
        }
        self.blocks.finish_block().await?;
        self.blocks.complete().await
    }

    fn begin(&mut self) -> Result<()> {
        if std::mem::replace(&mut self.broken, true) {
            let problem = "an earlier write failed or was cancelled, so the file is unfinished".into();
            return Err(Error::Transfer { path: self.blocks.file.path.clone(), problem });
        }
        Ok(())
    }

    async fn send(&mut self, packet: Bytes) -> Result<()> {
        let header = PacketHeader { offset: self.offset as i64, ..PacketHeader::default() };
        self.offset += packet.len() as u64;
        self.blocks.send(header, packet, WINDOW_PACKETS).await
    }

    async fn flush(&mut self, sync: bool) -> Result<()> {
        self.begin()?;
        // Otherwise all that was written is in finished blocks, which are synced.
        if self.blocks.is_streaming() || !self.buffer.is_empty() {
            let packet = self.buffer.split().freeze();
            let header = PacketHeader { offset: self.offset as i64, sync: sync.then_some(true), ..Default::default() };
            self.blocks.send(header, packet.clone(), 0).await?;
            let whole_chunks = Checksum::DEFAULT.chunk_start(packet.len() as u64);
            self.buffer.extend_from_slice(&packet[whole_chunks as usize..]);
            self.offset += whole_chunks;
        }
        self.broken = false;
        Ok(())
    }
}

impl fmt::Debug for FileWriter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("FileWriter").field(&self.blocks.file).finish()
    }
}

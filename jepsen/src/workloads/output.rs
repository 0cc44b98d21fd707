//! An open file, written through the SDK or as Hadoop's client would, though without its pipeline recovery.

use anyhow::{Context, Result, bail};
use trimaran_client::{self as sdk, CreateOptions, FileWriter, FsPath};
use trimaran_proto::hadoop::Block;
use trimaran_proto::transfer;
use trimaran_tests::light::calls::{self, Lease};
use trimaran_tests::light::{self, BlockWriter, Layout};

use super::caller::{Caller, Client, Stage};
use crate::contents::FILE_BYTES_MAX;
use crate::history::{Answer, Call, FileCall, Flush, Id, WriterId};

/// The least that a cluster allows by default.
const BLOCK_BYTES: u64 = 1 << 20;

pub(super) fn create_options(replication: u32) -> CreateOptions {
    CreateOptions { replication: Some(replication), block_size: Some(BLOCK_BYTES), ..CreateOptions::default() }
}

#[derive(Clone, Copy)]
pub enum Opening {
    Create { replication: u32 },
    Append,
}

pub struct Writer<'a> {
    pub caller: Caller<'a>,
    id: WriterId,
    path: String,
    position: u64,
    /// Gone once it has been closed, or a write has not been done.
    output: Option<Output>,
}

enum Output {
    Sdk(FileWriter),
    Hadoop(Box<Blocks>),
}

impl<'a> Writer<'a> {
    pub async fn open(mut caller: Caller<'a>, path: &str, opening: Opening) -> Option<Self> {
        let (stage, id, mut output) = (caller.stage, caller.stage.new_writer(), None);
        let open = async |client: &mut Client| {
            let (opened, length) = match client {
                Client::Sdk(client) => open_through_sdk(client, &FsPath::parse(path)?, opening).await?,
                Client::Hadoop(client) => Blocks::open(stage, client, path, opening).await?,
            };
            output = Some(opened);
            Ok(Answer::Length(length))
        };
        let Answer::Length(position) = caller.perform(path, Call::File(FileCall::Open(id)), open).await? else {
            return None;
        };
        Some(Self { caller, id, path: path.into(), position, output })
    }

    pub fn is_usable(&self) -> bool {
        self.output.is_some() && self.position <= FILE_BYTES_MAX
    }

    /// Does nothing unless it [is usable](Self::is_usable).
    pub async fn write(&mut self, bytes: u64, then: Flush) {
        let is_usable = self.is_usable();
        let Some(output) = self.output.take_if(|_| is_usable) else { return };
        let (stage, end) = (self.caller.stage, FILE_BYTES_MAX.min(self.position + bytes));
        let data = self.id.bytes(std::mem::replace(&mut self.position, end)..end);
        let write = async |client: &mut Client| {
            self.output = match (output, client) {
                (Output::Sdk(writer), _) => write_through_sdk(writer, data, then).await?,
                (Output::Hadoop(blocks), Client::Hadoop(client)) => blocks.write(stage, client, data, then).await?,
                (Output::Hadoop(_), Client::Sdk(_)) => bail!("a caller has changed its interface"),
            };
            Ok(Answer::Yes)
        };
        self.caller.perform(&self.path, Call::File(FileCall::Write { writer: self.id, end, then }), write).await;
    }
}

async fn open_through_sdk(client: &sdk::Client, path: &FsPath, opening: Opening) -> Result<(Output, u64)> {
    let writer = match opening {
        Opening::Create { replication } => client.create_with(path, create_options(replication)).await?,
        Opening::Append => client.append(path).await?,
    };
    let length = writer.position();
    Ok((Output::Sdk(writer), length))
}

async fn write_through_sdk(mut writer: FileWriter, data: &[u8], then: Flush) -> Result<Option<Output>> {
    writer.write_all(data).await?;
    match then {
        Flush::Hflush => writer.hflush().await?,
        Flush::Hsync => writer.hsync().await?,
        Flush::Close => return Ok(writer.close().await.map(|()| None)?),
    }
    Ok(Some(Output::Sdk(writer)))
}

/// It never renews its lease, so a slow one also races the lease's expiry.
struct Blocks {
    lease: Lease,
    finished: Option<Block>,
    streaming: Option<BlockWriter>,
}

impl Blocks {
    async fn open(stage: &Stage, client: &mut light::Client, path: &str, opening: Opening) -> Result<(Output, u64)> {
        let (lease, last, length) = match opening {
            Opening::Create { replication } => {
                let layout = Layout { block_bytes: BLOCK_BYTES as usize, ..Layout::replicated(replication) };
                let lease = client.create_as(path, &layout).await?;
                stage.note_issued(Id::Inode(lease.file_id.context("create gave no id")?), path);
                (lease, None, 0)
            }
            Opening::Append => {
                let reply = client.call(&calls::append(path, client.holder())).await?;
                let status = reply.status.context("append gave no status")?;
                (client.lease(path, status.id), reply.last, status.length)
            }
        };
        let mut streaming = None;
        if let Some(last) = last {
            let held = last.block.length();
            let writer = client.restamp(&lease, last, transfer::Stage::Append, held).await?;
            stage.note_issued(Id::Stamp(writer.located.block.stamp), path);
            streaming = Some(writer);
        }
        Ok((Output::Hadoop(Box::new(Self { lease, finished: None, streaming })), length))
    }

    async fn write(
        mut self: Box<Self>,
        stage: &Stage,
        client: &mut light::Client,
        mut data: &[u8],
        then: Flush,
    ) -> Result<Option<Output>> {
        while !data.is_empty() {
            let mut writer = match self.streaming.take() {
                Some(writer) => writer,
                None => self.add_block(stage, client).await?,
            };
            let room = (BLOCK_BYTES - writer.located.block.length()) as usize;
            let (part, rest) = data.split_at(room.min(data.len()));
            writer.write(part).await?;
            if part.len() == room {
                self.finished = Some(writer.finish().await?);
            } else {
                self.streaming = Some(writer);
            }
            data = rest;
        }
        match (then, &mut self.streaming) {
            (Flush::Hsync, Some(writer)) => writer.sync().await?,
            (Flush::Close, Some(writer)) => self.finished = Some(writer.finish().await?),
            _ => {}
        }
        if then == Flush::Close {
            return client.close(&self.lease, self.finished).await.map(|()| None);
        }
        Ok(Some(Output::Hadoop(self)))
    }

    async fn add_block(&self, stage: &Stage, client: &mut light::Client) -> Result<BlockWriter> {
        let located = client.call(&self.lease.add_block(self.finished.clone())).await?.block;
        stage.note_issued(Id::Block(located.block.id), &self.lease.path);
        stage.note_issued(Id::Stamp(located.block.stamp), &self.lease.path);
        BlockWriter::create(located).await
    }
}

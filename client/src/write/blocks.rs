//! An open file as the namenode sees it: a run of blocks, of which the last may be streaming.

use std::time::Duration;

use bytes::Bytes;
use tokio::time::{Instant, sleep};
use trimaran_proto::api::{self, Block, LocatedBlock, Location, OpenFile, mutation, query};
use trimaran_proto::checksum::Checksum;
use trimaran_proto::transfer::wire::TransferBlock;
use trimaran_proto::transfer::{
    ClientHeader, Operation, PacketHeader, Pipeline, PipelineError, Stage, Target, WriteBlock,
};
use trimaran_proto::{DatanodeId, ErrorKind, hadoop};

use super::block_stream::{BlockStream, Sender};
use crate::client::expect_reply;
use crate::{Client, Error, Result};

/// Each failure excludes a datanode; more than this is not a few bad machines.
const FAILURES_MAX: usize = 8;
/// How long a blamed datanode gets none of this file's blocks, as in Hadoop.
const EXCLUDE_FOR: Duration = Duration::from_secs(600);
/// The namenode itself waits for datanodes' reports before it says "not yet", so this can be short.
const REPORT_PAUSE: Duration = Duration::from_millis(20);

pub(super) struct Blocks {
    client: Client,
    pub file: OpenFile,
    /// The last finished block, with its final length.
    previous: Option<Block>,
    current: Option<OpenBlock>,
    excluded: Vec<(DatanodeId, Instant)>,
}

struct OpenBlock {
    located: LocatedBlock,
    /// How many datanodes its first pipeline had.
    width: usize,
    stream: BlockStream,
}

impl Blocks {
    pub fn new(client: Client, file: OpenFile) -> Self {
        Self { client, file, previous: None, current: None, excluded: Vec::new() }
    }

    pub fn is_streaming(&self) -> bool {
        self.current.is_some()
    }

    /// Queues a packet, in a new block if need be, and waits until at most `unacked_max` are unacked.
    pub async fn send(&mut self, header: PacketHeader, data: Bytes, unacked_max: usize) -> Result<()> {
        let mut open = match self.current.take() {
            Some(open) => open,
            None => self.open_block().await?,
        };
        open.stream.push(header, data);
        let mut problems = Vec::new();
        while let Err(error) = open.stream.drain_to(unacked_max).await {
            self.recover(&mut open, error, &mut problems).await?;
        }
        if header.last {
            self.previous = Some(Block { length: open.stream.bytes_sent, ..open.located.block });
        } else {
            self.current = Some(open);
        }
        Ok(())
    }

    fn failure(&self, problem: String) -> Error {
        Error::Transfer { path: self.file.path.clone(), problem }
    }

    /// Ends the block that is streaming, if any, and waits until every datanode has synced it.
    pub async fn finish_block(&mut self) -> Result<()> {
        let Some(open) = &self.current else { return Ok(()) };
        let offset = open.stream.bytes_sent as i64;
        self.send(PacketHeader { offset, last: true, sync: Some(true), ..Default::default() }, Bytes::new(), 0).await
    }

    /// Closes the file, whose blocks must all be finished.
    pub async fn complete(&self) -> Result<()> {
        let complete = api::Complete { file: self.file.clone(), last: self.previous };
        let closed = || async {
            let reply = self.client.call(mutation::Kind::Complete(complete.clone())).await?;
            Ok(expect_reply!(reply, Verdict)?.then_some(()))
        };
        self.once_reported(closed).await
    }

    async fn add_block(&self) -> Result<LocatedBlock> {
        let excluded = self.excluded_ids();
        let add = api::AddBlock { file: self.file.clone(), previous: self.previous, excluded, ..Default::default() };
        let added = || async {
            match self.client.call(mutation::Kind::AddBlock(add.clone())).await {
                Err(error) if error.kind() == Some(ErrorKind::NotReplicatedYet) => Ok(None),
                reply => expect_reply!(reply?, Block).map(Some),
            }
        };
        self.once_reported(added).await
    }

    /// Repeats `attempt`, each time as a new call, while it gives `None` because a block is not yet reported.
    async fn once_reported<T, F: Future<Output = Result<Option<T>>>>(&self, attempt: impl Fn() -> F) -> Result<T> {
        let (started, patience) = (Instant::now(), self.client.config().call_timeout);
        loop {
            if let Some(done) = attempt().await? {
                return Ok(done);
            }
            if started.elapsed() > patience {
                return Err(
                    self.failure(format!("no datanode reported a block in {patience:?}; the file is still open"))
                );
            }
            sleep(REPORT_PAUSE).await;
        }
    }

    async fn open_block(&mut self) -> Result<OpenBlock> {
        self.excluded.retain(|(_, since)| since.elapsed() < EXCLUDE_FOR);
        let mut problems = Vec::new();
        while problems.len() < FAILURES_MAX {
            let located = match self.add_block().await {
                // No datanode is left, and why the others were excluded is the real story.
                Err(error) if error.kind() == Some(ErrorKind::Io) && !problems.is_empty() => {
                    problems.push(error.to_string());
                    break;
                }
                added => added?,
            };
            let request = WriteBlock::create(self.header(located.block).await?, Checksum::DEFAULT);
            match self.set_up(&located.locations, request).await {
                Ok(sender) => {
                    return Ok(OpenBlock { width: located.locations.len(), located, stream: BlockStream::new(sender) });
                }
                Err(error) => problems.push(self.exclude(&located, &error)),
            }
            let abandon = api::AbandonBlock { file: self.file.clone(), block: located.block.id };
            self.client.mutate(mutation::Kind::AbandonBlock(abandon)).await?;
        }
        Err(self.failure(problems.join("; ")))
    }

    /// Carries on without the blamed datanode, under a new stamp that makes its replica stale.
    async fn recover(
        &mut self,
        open: &mut OpenBlock,
        mut error: PipelineError,
        problems: &mut Vec<String>,
    ) -> Result<()> {
        let (block, holder) =
            (Block { length: open.stream.bytes_acked, ..open.located.block }, self.file.holder.clone());
        loop {
            problems.push(self.exclude(&open.located, &error));
            let blamed = culprit(&open.located, &error).cloned();
            let survivors = &mut open.located.locations;
            survivors.retain(|location| Some(location) != blamed.as_ref());
            if let Err(error) = self.add_replacement(block, survivors).await {
                tracing::warn!(path = ?self.file.path, %error, "cannot replace a datanode");
            }
            if !is_enough(survivors.len(), open.width) || problems.len() >= FAILURES_MAX {
                return Err(self.failure(format!("too few datanodes are left: {}", problems.join("; "))));
            }
            let restamp = api::UpdateBlockForPipeline { block, holder: holder.clone() };
            let restamped = self.client.call(mutation::Kind::UpdateBlockForPipeline(restamp)).await?;
            let stamp = expect_reply!(restamped, Block)?.block.stamp;
            // This stage also reopens a replica that the last packet had already finalized.
            let (header, sent) = (self.header(block).await?, open.stream.bytes_sent);
            let request = WriteBlock::resume(header, Checksum::DEFAULT, Stage::StreamingRecovery, stamp.0, sent);
            match self.set_up(survivors, request).await {
                Ok(sender) => {
                    let datanodes = survivors.iter().map(|location| location.datanode.id).collect();
                    let update = api::UpdatePipeline { block: Block { stamp, ..block }, holder, datanodes };
                    self.client.mutate(mutation::Kind::UpdatePipeline(update)).await?;
                    open.located.block.stamp = stamp;
                    open.stream.resume(sender);
                    return Ok(());
                }
                Err(next) => error = next,
            }
        }
    }

    /// Has a survivor copy its replica to a spare datanode, if there is one, which then joins `survivors`.
    async fn add_replacement(&self, block: Block, survivors: &mut Vec<Location>) -> Result<()> {
        let Some(source) = survivors.first() else { return Ok(()) };
        let ids: Vec<_> = survivors.iter().map(|location| location.datanode.id).collect();
        let (file, excluded) = (self.file.clone(), self.excluded_ids());
        let get = api::GetAdditionalDatanodes { file, block, survivors: ids.clone(), excluded, count: 1 };
        let offered = expect_reply!(self.client.call(query::Kind::AdditionalDatanodes(get)).await?, Block)?.locations;
        let Some(spare) = offered.into_iter().find(|location| !ids.contains(&location.datanode.id)) else {
            return Ok(());
        };
        let copy = Operation::Transfer(TransferBlock::new(self.header(block).await?, &[spare.clone().into()]));
        let copied = self.client.dialer().call(&source.datanode.clone().into(), &copy, 2).await;
        copied.and_then(|(_, response)| response.check()).map_err(|error| self.failure(error.to_string()))?;
        survivors.push(spare);
        Ok(())
    }

    async fn header(&self, block: Block) -> Result<ClientHeader> {
        Ok(ClientHeader::new(hadoop::Block::new(self.client.cluster().await?, block), &self.file.holder))
    }

    async fn set_up(&self, locations: &[Location], request: WriteBlock) -> Result<Sender, PipelineError> {
        let targets: Vec<Target> = locations.iter().cloned().map(Target::from).collect();
        let pipeline = Pipeline::open(self.client.dialer(), &targets, request).await?;
        Ok(Sender::start(pipeline, self.client.dialer().clone(), self.client.config().datanode_timeout / 2))
    }

    /// Keeps the blamed datanode out of this file's pipelines, and says what it did.
    fn exclude(&mut self, located: &LocatedBlock, error: &PipelineError) -> String {
        self.excluded.extend(culprit(located, error).map(|location| (location.datanode.id, Instant::now())));
        let problem = blame(located, error);
        tracing::debug!(path = ?self.file.path, problem, "excluding a datanode");
        problem
    }

    fn excluded_ids(&self) -> Vec<DatanodeId> {
        self.excluded.iter().map(|(datanode, _)| *datanode).collect()
    }
}

/// As in Hadoop, a pipeline of three or more may not shrink to half its width.
fn is_enough(survivors: usize, width: usize) -> bool {
    survivors > if width >= 3 { width / 2 } else { 0 }
}

fn culprit<'a>(located: &'a LocatedBlock, error: &PipelineError) -> Option<&'a Location> {
    located.locations.get(error.culprit)
}

fn blame(located: &LocatedBlock, error: &PipelineError) -> String {
    let datanode =
        culprit(located, error).map_or("any datanode".into(), |location| location.datanode.transfer_address());
    format!("cannot write {} to {datanode}: {}", located.block, error.cause)
}

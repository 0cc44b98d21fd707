//! An open file as the namenode sees it: a run of blocks, of which the last may be streaming.

use std::time::Duration;

use tokio::time::{Instant, sleep};
use trimaran_proto::api::{self, Block, LocatedBlock, Location, OpenFile, mutation};
use trimaran_proto::checksum::Checksum;
use trimaran_proto::transfer::{ClientHeader, Pipeline, PipelineError, Target, WriteBlock};
use trimaran_proto::{DatanodeId, ErrorKind, hadoop};

use super::block_stream::BlockStream;
use crate::client::expect_reply;
use crate::{Client, Error, Result};

/// Each failure excludes a datanode; more than this is not a few bad machines.
const SET_UP_TRIES_MAX: usize = 8;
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
    stream: BlockStream,
}

impl Blocks {
    pub fn new(client: Client, file: OpenFile) -> Self {
        Self { client, file, previous: None, current: None, excluded: Vec::new() }
    }

    pub fn is_streaming(&self) -> bool {
        self.current.is_some()
    }

    /// The stream of the last block, which is added first if need be.
    pub async fn stream(&mut self) -> Result<&mut BlockStream> {
        let block = match self.current.take() {
            Some(block) => block,
            None => self.open_block().await?,
        };
        Ok(&mut self.current.insert(block).stream)
    }

    /// Names the block and the datanode behind a failure of the stream.
    pub fn explain(&self, error: PipelineError) -> Error {
        self.failure(self.current.as_ref().map_or_else(|| error.to_string(), |open| blame(&open.located, &error)))
    }

    fn failure(&self, problem: String) -> Error {
        Error::Transfer { path: self.file.path.clone(), problem }
    }

    pub async fn finish_block(&mut self, length: u64) -> Result<()> {
        if let Some(open) = &mut self.current {
            let block = Block { length, ..open.located.block };
            open.stream.finish(length).await.map_err(|error| self.explain(error))?;
            (self.previous, self.current) = (Some(block), None);
        }
        Ok(())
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
        let excluded = self.excluded.iter().map(|(datanode, _)| *datanode).collect();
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
        let (cluster, dialer) = (self.client.cluster().await?, self.client.dialer().clone());
        self.excluded.retain(|(_, since)| since.elapsed() < EXCLUDE_FOR);
        let mut problems = Vec::new();
        while problems.len() < SET_UP_TRIES_MAX {
            let located = match self.add_block().await {
                // No datanode is left, and why the others were excluded is the real story.
                Err(error) if error.kind() == Some(ErrorKind::Io) && !problems.is_empty() => {
                    problems.push(error.to_string());
                    break;
                }
                added => added?,
            };
            let targets: Vec<Target> = located.locations.iter().cloned().map(Target::from).collect();
            let header = ClientHeader::new(hadoop::Block::new(cluster, located.block), &self.file.holder);
            let error = match Pipeline::open(&dialer, &targets, WriteBlock::create(header, Checksum::DEFAULT)).await {
                Ok(pipeline) => {
                    let stream = BlockStream::start(pipeline, dialer, self.client.config().datanode_timeout / 2);
                    return Ok(OpenBlock { located, stream });
                }
                Err(error) => error,
            };
            problems.push(blame(&located, &error));
            tracing::debug!(path = ?self.file.path, problem = problems.last(), "abandoning a block");
            self.excluded.extend(culprit(&located, &error).map(|location| (location.datanode.id, Instant::now())));
            let abandon = api::AbandonBlock { file: self.file.clone(), block: located.block.id };
            self.client.mutate(mutation::Kind::AbandonBlock(abandon)).await?;
        }
        Err(self.failure(problems.join("; ")))
    }
}

fn culprit<'a>(located: &'a LocatedBlock, error: &PipelineError) -> Option<&'a Location> {
    located.locations.get(error.culprit)
}

fn blame(located: &LocatedBlock, error: &PipelineError) -> String {
    let datanode =
        culprit(located, error).map_or("any datanode".into(), |location| location.datanode.transfer_address());
    format!("cannot write {} to {datanode}: {}", located.block, error.cause)
}

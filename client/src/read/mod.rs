//! Reading a file. All locations are fetched when it is opened, so reading needs no namenode.

mod visible_length;

use std::collections::HashSet;
use std::fmt;
use std::ops::Range;
use std::time::Duration;

use bytes::Bytes;
use tokio::time::timeout;
use trimaran_proto::api::{self, LocatedBlock, LocatedBlocks, mutation, query};
use trimaran_proto::transfer::{BlockReader, ClientHeader, TransferError};
use trimaran_proto::{ClusterId, DatanodeId, FsPath, hadoop};

use crate::client::expect_reply;
use crate::{Client, Error, Result};

/// How datanodes know this reader in their logs.
const READER_NAME: &str = "sdk_reader";
/// A report of a bad replica must not hold up a read for long while the namenodes are down.
const REPORT_TIMEOUT: Duration = Duration::from_secs(1);

/// A file as it was when opened. Every byte is checked against its checksum before it is handed out.
/// Reads can be cancelled, and can be tried again after an error.
pub struct FileReader {
    client: Client,
    cluster: ClusterId,
    path: FsPath,
    /// In order, and without gaps.
    blocks: Vec<LocatedBlock>,
    position: u64,
    source: Option<Source>,
    /// Datanodes that have failed this reader, which are tried last.
    suspects: HashSet<DatanodeId>,
}

/// A replica that is streaming from `position` up to `end`, both counted in the file.
struct Source {
    reader: BlockReader,
    datanode: api::Datanode,
    end: u64,
}

impl Client {
    /// Opens a file. If it is being written, the reader sees at least what was flushed before this call.
    pub async fn open(&self, path: &FsPath) -> Result<FileReader> {
        let (cluster, located) = tokio::try_join!(self.cluster(), self.block_locations(path, 0..i64::MAX as u64))?;
        let mut blocks = located.blocks;
        if let Some(mut last) = located.last.filter(|_| !located.last_is_complete) {
            let length = visible_length::of(self.config(), cluster, &last).await;
            last.block.length = length.map_err(|problem| Error::Transfer { path: path.clone(), problem })?;
            blocks.retain(|block| block.block.id != last.block.id);
            blocks.push(last);
        }
        let (client, path) = (self.clone(), path.clone());
        Ok(FileReader { client, cluster, path, blocks, position: 0, source: None, suspects: HashSet::new() })
    }

    /// The whole of a file, in memory.
    pub async fn read_file(&self, path: &FsPath) -> Result<Vec<u8>> {
        self.open(path).await?.read_to_end().await
    }

    /// The blocks that overlap `range`, and where their replicas are.
    pub async fn block_locations(&self, path: &FsPath, range: Range<u64>) -> Result<LocatedBlocks> {
        let (offset, length) = (range.start, range.end.saturating_sub(range.start));
        let get = api::GetBlockLocations { path: path.clone(), offset, length };
        expect_reply!(self.call(query::Kind::BlockLocations(get)).await?, Blocks)
    }
}

fn end_of(block: &LocatedBlock) -> u64 {
    block.offset + block.block.length
}

impl FileReader {
    /// The length of the file when it was opened.
    pub fn length(&self) -> u64 {
        self.blocks.last().map_or(0, end_of)
    }

    /// Where the next read starts.
    pub fn position(&self) -> u64 {
        self.position
    }

    /// Moves to `position`. Past the end, reads give nothing.
    pub fn seek(&mut self, position: u64) {
        if position != self.position {
            (self.position, self.source) = (position, None);
        }
    }

    /// The next bytes, or `None` at the end of the file.
    pub async fn read(&mut self) -> Result<Option<Bytes>> {
        self.read_before(u64::MAX).await
    }

    /// All the bytes from here on.
    pub async fn read_to_end(&mut self) -> Result<Vec<u8>> {
        self.read_range(self.position..u64::MAX).await
    }

    /// Seeks, and reads as much of `range` as the file has.
    pub async fn read_range(&mut self, range: Range<u64>) -> Result<Vec<u8>> {
        self.seek(range.start);
        let mut bytes = Vec::new();
        while let Some(data) = self.read_before(range.end).await? {
            bytes.extend_from_slice(&data);
        }
        Ok(bytes)
    }

    async fn read_before(&mut self, limit: u64) -> Result<Option<Bytes>> {
        let index = self.blocks.partition_point(|block| end_of(block) <= self.position);
        let Some(block) = self.blocks.get(index).filter(|_| self.position < limit) else { return Ok(None) };
        let (end, name) = (end_of(block).min(limit), block.block);
        let mut problems = Vec::new();
        let mut data = self.read_any_replica(index, end, &mut problems).await;
        if data.is_none() && self.relocate(index).await {
            problems.clear();
            data = self.read_any_replica(index, end, &mut problems).await;
        }
        let Some(data) = data else {
            let causes = if problems.is_empty() { "it has no live replica".into() } else { problems.join("; ") };
            return Err(Error::Transfer { path: self.path.clone(), problem: format!("cannot read {name}: {causes}") });
        };
        self.position += data.len() as u64;
        Ok(Some(data))
    }

    /// Goes on with the replica in use, and then tries each one afresh: a stream may only have idled out.
    async fn read_any_replica(&mut self, index: usize, end: u64, problems: &mut Vec<String>) -> Option<Bytes> {
        let LocatedBlock { block, offset, .. } = self.blocks[index];
        // The source is out of `self` while it is read, so a cancelled read cannot leave it ahead of `position`.
        if let Some(source) = self.source.take().filter(|source| source.end == end) {
            let datanode = source.datanode.clone();
            match self.read_from(source).await {
                Ok(data) => return Some(data),
                Err(error) => self.suspect(&datanode, block, &error).await,
            }
        }
        let mut locations = self.blocks[index].locations.clone();
        locations.sort_by_key(|location| self.suspects.contains(&location.datanode.id));
        for api::Location { datanode, .. } in locations {
            let header = ClientHeader::new(hadoop::Block::new(self.cluster, block), READER_NAME);
            let range = self.position.checked_sub(offset)?..end - offset;
            let read = match BlockReader::open(self.client.dialer(), &datanode.clone().into(), header, range).await {
                Ok(reader) => self.read_from(Source { reader, datanode: datanode.clone(), end }).await,
                Err(error) => Err(error),
            };
            let error = match read {
                Ok(data) => return Some(data),
                Err(error) => error,
            };
            self.suspect(&datanode, block, &error).await;
            problems.push(format!("{}: {error}", datanode.transfer_address()));
        }
        None
    }

    /// Tries the datanode last from now on, and tells the namenode if its replica is corrupt.
    async fn suspect(&mut self, datanode: &api::Datanode, block: api::Block, error: &TransferError) {
        self.suspects.insert(datanode.id);
        if error.is_corruption() {
            tracing::warn!(path = ?self.path, %block, datanode = datanode.transfer_address(), "a replica is corrupt");
            let report = api::ReportBadReplicas { replicas: vec![api::BadReplica { block, datanode: datanode.id }] };
            let _ = timeout(REPORT_TIMEOUT, self.client.mutate(mutation::Kind::ReportBadReplicas(report))).await;
        }
    }

    async fn read_from(&mut self, mut source: Source) -> Result<Bytes, TransferError> {
        let data = source.reader.next().await?.ok_or(TransferError::Closed)?;
        self.source = (self.position + (data.len() as u64) < source.end).then_some(source);
        Ok(data)
    }

    /// Asks where a block is now, and says whether anything has changed. Another file may have taken
    /// the path, so only the same block counts.
    async fn relocate(&mut self, index: usize) -> bool {
        let known = &mut self.blocks[index];
        let located = self.client.block_locations(&self.path, known.offset..end_of(known)).await;
        let fresh =
            located.into_iter().flat_map(|located| located.blocks).find(|fresh| fresh.block.id == known.block.id);
        let Some(fresh) = fresh else { return false };
        let moved = fresh.locations.iter().any(|location| !known.locations.contains(location));
        known.locations = fresh.locations;
        moved
    }
}

impl fmt::Debug for FileReader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FileReader").field("path", &self.path).field("position", &self.position).finish_non_exhaustive()
    }
}

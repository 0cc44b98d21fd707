//! A writer and a reader that send exactly what a test says.

use std::ops::Range;

use trimaran_proto::checksum::Checksum;
use trimaran_proto::hadoop;
use trimaran_proto::transfer::{
    BlockReader, ClientHeader, Dialer, PacketHeader, Pipeline, PipelineError, Stage, Target, TransferError, WriteBlock,
};

use crate::cluster::{CLUSTER, Node};

/// A replica of the first size stays in the index; one of the second is in a file.
pub const SIZES: [usize; 2] = [3_000, 700_300];

pub fn sample(length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(1).fill(&mut bytes);
    bytes
}

pub fn header(id: i64, stamp: u64, length: usize) -> ClientHeader {
    ClientHeader::new(hadoop::Block { pool: CLUSTER.to_string(), id, stamp, length: Some(length as u64) }, "test")
}

pub fn targets<'a>(nodes: impl IntoIterator<Item = &'a Node>) -> Vec<Target> {
    nodes.into_iter().map(Node::target).collect()
}

pub struct Stream {
    pub pipeline: Pipeline,
    sequence: i64,
}

impl Stream {
    pub async fn open(targets: &[Target], request: WriteBlock) -> Result<Self, PipelineError> {
        Ok(Self { pipeline: Pipeline::open(&Dialer::default(), targets, request).await?, sequence: 0 })
    }

    /// Creates a block with stamp 1.
    pub async fn create(targets: &[Target], id: i64) -> Result<Self, PipelineError> {
        Self::open(targets, WriteBlock::create(header(id, 1, 0), Checksum::DEFAULT)).await
    }

    pub async fn resume(
        targets: &[Target],
        id: i64,
        stage: Stage,
        stamps: [u64; 2],
        lengths: [usize; 2],
    ) -> Result<Self, PipelineError> {
        let header = header(id, stamps[0], lengths[0]);
        Self::open(targets, WriteBlock::resume(header, Checksum::DEFAULT, stage, stamps[1], lengths[1] as u64)).await
    }

    /// Sends `range` of `data` in packets of Java's size, and waits for their acks.
    pub async fn send(&mut self, data: &[u8], range: Range<usize>, sync: bool) -> Result<(), PipelineError> {
        let parts = data[range.clone()].chunks(64_512).zip(range.clone().step_by(64_512));
        let header = |offset: usize, part: &[u8]| PacketHeader {
            offset: offset as i64,
            sync: Some(sync && offset + part.len() == range.end),
            ..PacketHeader::default()
        };
        self.exchange(parts.map(|(part, offset)| (header(offset, part), part)).collect()).await
    }

    /// As Java flushes: the partial chunk before `range` is sent again.
    pub async fn flush(&mut self, data: &[u8], range: Range<usize>, sync: bool) {
        self.send(data, range.start / 512 * 512..range.end, sync).await.unwrap();
    }

    /// As every client appends: the first packet only fills the partial chunk.
    pub async fn append(&mut self, data: &[u8], range: Range<usize>) {
        let boundary = range.start.next_multiple_of(512).min(range.end);
        self.send(data, range.start..boundary, false).await.unwrap();
        self.send(data, boundary..range.end, false).await.unwrap();
    }

    pub async fn close(&mut self, length: usize) -> Result<(), PipelineError> {
        self.exchange(vec![(PacketHeader { offset: length as i64, last: true, ..PacketHeader::default() }, &[])]).await
    }

    pub async fn exchange(&mut self, mut packets: Vec<(PacketHeader, &[u8])>) -> Result<(), PipelineError> {
        for (header, _) in &mut packets {
            self.sequence += 1;
            header.sequence = self.sequence;
        }
        // If the send fails, so does the next ack, and it may name the culprit.
        let _ = self.pipeline.packets.send(&packets).await;
        for (header, _) in packets {
            assert_eq!(self.pipeline.acks.next().await?, header.sequence);
        }
        Ok(())
    }
}

/// Writes and closes a block with stamp 1.
pub async fn write(targets: &[Target], id: i64, data: &[u8]) {
    let mut stream = Stream::create(targets, id).await.unwrap();
    stream.flush(data, 0..data.len(), false).await;
    stream.close(data.len()).await.unwrap();
}

pub async fn read(node: &Node, id: i64, stamp: u64, range: Range<usize>) -> Result<Vec<u8>, TransferError> {
    let (range, mut bytes) = (range.start as u64..range.end as u64, Vec::new());
    let mut reader =
        BlockReader::open(&Dialer::default(), &node.target().datanode, header(id, stamp, 0), range).await?;
    reader.read_to_end(&mut bytes).await?;
    Ok(bytes)
}

pub async fn assert_holds<'a>(nodes: impl IntoIterator<Item = &'a Node>, id: i64, stamp: u64, data: &[u8]) {
    for node in nodes {
        assert!(read(node, id, stamp, 0..data.len()).await.unwrap() == data, "block {id} differs");
    }
}

//! Blocks, written and read as the Java client does, but with no recovery of its own.

use std::net::SocketAddr;
use std::ops::Range;

use anyhow::{Result, ensure};
use trimaran_proto::checksum::Checksum;
use trimaran_proto::hadoop::{Block, Datanode, LocatedBlock};
use trimaran_proto::transfer::{BlockReader, ClientHeader, Dialer, PacketHeader, Pipeline, Stage, Target, WriteBlock};

use super::calls;
use super::connection::Connection;

const PACKET_BYTES: usize = 63 << 10;
/// As many as the Java client allows itself.
const PACKETS_IN_FLIGHT: usize = 80;
const CLIENT_NAME: &str = "light";

pub struct BlockWriter {
    /// Its length is what has been acked.
    pub located: LocatedBlock,
    pipeline: Pipeline,
    sequence: i64,
}

impl BlockWriter {
    /// Sets up the pipeline of a new block.
    pub async fn create(mut located: LocatedBlock) -> Result<Self> {
        let request = WriteBlock::create(ClientHeader::new(located.block.clone(), CLIENT_NAME), Checksum::DEFAULT);
        located.block.length = Some(0);
        Self::open(located, request).await
    }

    /// Sets up a pipeline that moves existing replicas to `new_stamp`. They may hold up to `sent` bytes.
    pub async fn resume(mut located: LocatedBlock, stage: Stage, new_stamp: u64, sent: u64) -> Result<Self> {
        let header = ClientHeader::new(located.block.clone(), CLIENT_NAME);
        located.block.stamp = new_stamp;
        Self::open(located, WriteBlock::resume(header, Checksum::DEFAULT, stage, new_stamp, sent)).await
    }

    /// The connection is never reused, though Trimaran allows that: no stock client does it.
    async fn open(located: LocatedBlock, request: WriteBlock) -> Result<Self> {
        let targets = Target::list(located.datanodes.clone(), located.volumes.clone());
        let pipeline = Pipeline::open(&Dialer::default(), &targets, request).await?;
        Ok(Self { located, pipeline, sequence: 0 })
    }

    /// Writes `data` and waits for its acks, as `hflush` does.
    pub async fn write(&mut self, mut data: &[u8]) -> Result<()> {
        let chunk_bytes = Checksum::DEFAULT.chunk_bytes();
        let mut room = match self.located.block.length() as usize % chunk_bytes {
            0 => PACKET_BYTES,
            used => chunk_bytes - used,
        };
        while !data.is_empty() {
            let mut packets = Vec::new();
            while !data.is_empty() && packets.len() < PACKETS_IN_FLIGHT {
                packets.extend(data.split_off(..room.min(data.len())));
                room = PACKET_BYTES;
            }
            self.send(&packets, PacketHeader::default()).await?;
        }
        Ok(())
    }

    /// Has every datanode sync what was written, as `hsync` does.
    pub async fn sync(&mut self) -> Result<()> {
        self.send(&[&[]], PacketHeader { sync: Some(true), ..Default::default() }).await
    }

    /// Finalizes the replicas, and returns the block to commit.
    pub async fn finish(&mut self) -> Result<Block> {
        self.send(&[&[]], PacketHeader { last: true, ..Default::default() }).await?;
        Ok(self.located.block.clone())
    }

    async fn send(&mut self, packets: &[&[u8]], flags: PacketHeader) -> Result<()> {
        let (mut offset, mut headed) = (self.located.block.length() as i64, Vec::new());
        for (sequence, &data) in (self.sequence..).zip(packets) {
            headed.push((PacketHeader { offset, sequence, ..flags }, data));
            offset += data.len() as i64;
        }
        let sent = self.pipeline.packets.send(&headed).await;
        // The acks are read first because one may name the datanode that broke the send.
        for data in packets {
            let acked = self.pipeline.acks.next().await?;
            ensure!(acked == self.sequence, "packet {} was acked as {acked}", self.sequence);
            self.sequence += 1;
            self.located.block.length = Some(self.located.block.length() + data.len() as u64);
        }
        Ok(sent?)
    }
}

/// Reads a range of one replica, verifying its checksums.
pub async fn read_replica(dialer: &Dialer, datanode: &Datanode, block: &Block, range: Range<u64>) -> Result<Vec<u8>> {
    let mut data = Vec::new();
    let header = ClientHeader::new(block.clone(), CLIENT_NAME);
    BlockReader::open(dialer, datanode, header, range).await?.read_to_end(&mut data).await?;
    Ok(data)
}

/// How much of an open replica may be read.
pub async fn visible_length(datanode: &Datanode, block: &Block) -> Result<u64> {
    let address = SocketAddr::new(datanode.address.ip.parse()?, datanode.address.rpc_port.try_into()?);
    let mut connection = Connection::open(address, CLIENT_NAME).await?;
    Ok(connection.call(&calls::replica_visible_length(block.clone())).await?.number)
}

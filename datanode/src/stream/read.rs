//! Operation 81: sending a range of a replica.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::time::{Duration, Instant};

use prost::Message;
use rustix::net::SendFlags;
use trimaran_proto::BlockId;
use trimaran_proto::checksum::Checksum;
use trimaran_proto::transfer::wire::{ReadBlock, ReadStart, ReadStatus, Response};
use trimaran_proto::transfer::{Connection, Outbound, PacketHeader, TransferError};

use super::context::{Context, Failure};
use crate::error::{ReplicaError, require};
use crate::volume::{Snapshot, State};

/// Java asks for the rest of the block however little it wants, and waits for a whole packet. So
/// packets start small, and double up to a size at which system calls no longer matter.
const PACKET_BYTES_FIRST: usize = 64 << 10;
const PACKET_BYTES_MAX: usize = 512 << 10;
/// Up to this size, copying into one write is cheaper than `sendfile` between two.
const COPIED_BYTES_MAX: u64 = 16 << 10;
/// A socket holds the pages that were sent until they are read, and the kernel drops only those that nobody holds.
const DROP_LAG_BYTES: u64 = 16 << 20;
/// A reader may know of bytes that another datanode has and this one is about to get.
const GROWTH_WAIT: Duration = Duration::from_secs(3);
const GROWTH_POLL: Duration = Duration::from_millis(10);

pub struct Reading {
    block: BlockId,
    snapshot: Snapshot,
    /// Widened to whole chunks.
    range: Range<u64>,
    with_checksums: bool,
    drop_behind: bool,
}

impl Reading {
    pub async fn prepare(context: &Context, request: &ReadBlock) -> Result<Self, ReplicaError> {
        let block = context.pool.block(&request.header.subject.block)?;
        let started = Instant::now();
        loop {
            let snapshot = context.volumes.snapshot(block).await?;
            let (stored, checksum) = (snapshot.record.length, snapshot.record.checksum);
            // A negative length asks for all that is visible.
            let end = match i64::try_from(request.length) {
                Ok(_) => request.offset.saturating_add(request.length),
                Err(_) => snapshot.visible.max(request.offset),
            };
            if end <= stored {
                let range = checksum.chunk_start(request.offset)
                    ..stored.min(end.next_multiple_of(checksum.chunk_bytes() as u64));
                let drop_behind = request.caching.is_some_and(|caching| caching.drop_behind());
                let with_checksums = request.with_checksums();
                return Ok(Self { block: block.id, snapshot, range, with_checksums, drop_behind });
            }
            let may_grow = snapshot.record.state == State::BeingWritten && started.elapsed() < GROWTH_WAIT;
            require!(may_grow, "cannot read {block} from {} to {end}: the replica has {stored} bytes", request.offset);
            tokio::time::sleep(GROWTH_POLL).await;
        }
    }

    /// Whether sending will wait for the disk.
    pub fn blocks(&self) -> bool {
        self.snapshot.record.in_file
    }

    pub async fn send(self, context: &Context, connection: &mut Connection) -> Result<(), Failure> {
        let (_counted, block) = (context.count_stream(), self.block);
        self.stream(context, connection).await.inspect_err(|failure| context.note(block, failure))
    }

    async fn stream(self, context: &Context, connection: &mut Connection) -> Result<(), Failure> {
        connection.set_patience(context.settings.write_timeout);
        let contents = match self.snapshot.open() {
            Ok(contents) => contents,
            Err(error) => return Err(Failure::from(error).answer(connection).await),
        };
        let stored_as = contents.record.checksum;
        let crc = stored_as.crc().filter(|_| self.with_checksums);
        let checksum = Checksum::new(crc, stored_as.chunk_bytes() as u32).map_err(ReplicaError::from)?;
        let start = ReadStart { chunking: checksum.into(), offset: self.range.start };
        let mut unsent = Response { read: Some(start), ..Response::default() }.encode_length_delimited_to_vec();
        let mut header = PacketHeader::default();
        let sizes = std::iter::successors(Some(PACKET_BYTES_FIRST), |size| Some(PACKET_BYTES_MAX.min(size * 2)));
        for piece in contents.pieces(self.range.clone(), sizes) {
            let size = piece.end - piece.start;
            if self.drop_behind && piece.start > self.range.start + DROP_LAG_BYTES {
                contents.uncache(self.range.start..piece.start - DROP_LAG_BYTES);
            }
            (header.offset, header.data_bytes) = (piece.start as i64, size as i32);
            header.put(checksum.size_for(size as usize), &mut unsent);
            header.sequence += 1;
            if self.with_checksums {
                contents.checksums(piece.clone(), &mut unsent)?;
            }
            match contents.file().filter(|_| size > COPIED_BYTES_MAX) {
                Some(file) => {
                    send_file(&mut connection.outbound, &unsent, file, piece).await?;
                    unsent.clear();
                }
                None => unsent.extend_from_slice(&contents.data(piece)?),
            }
        }
        PacketHeader { offset: self.range.end as i64, data_bytes: 0, last: true, ..header }.put(0, &mut unsent);
        connection.outbound.send(&unsent).await?;
        connection.set_patience(context.settings.socket_timeout);
        connection.inbound.message::<ReadStatus>().await?;
        if self.drop_behind {
            contents.uncache(self.range);
        }
        Ok(())
    }
}

async fn send_file(outbound: &mut Outbound, mut head: &[u8], file: &File, range: Range<u64>) -> Result<(), Failure> {
    while !head.is_empty() {
        let sent = outbound
            .send_with(|socket| Ok(rustix::net::send(socket, head, SendFlags::MORE | SendFlags::NOSIGNAL)?))
            .await?;
        head = &head[sent..];
    }
    let mut offset = range.start;
    while offset < range.end {
        let count = (range.end - offset) as usize;
        match outbound.send_with(|socket| Ok(rustix::fs::sendfile(socket, file, Some(&mut offset), count)?)).await {
            Ok(0) => return Err(ReplicaError::Damaged(format!("its file ends at {offset}")).into()),
            Ok(_) => {}
            Err(TransferError::Io(error)) if !is_hang_up(&error) => return Err(ReplicaError::Io(error).into()),
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
}

/// `sendfile` reports the socket's errors and the disk's alike.
fn is_hang_up(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::BrokenPipe | io::ErrorKind::ConnectionReset | io::ErrorKind::TimedOut)
}

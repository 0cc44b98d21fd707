//! Reading a range of a block. No byte is handed out before its checksum is verified.

use std::net::SocketAddr;
use std::ops::Range;

use bytes::Bytes;

use super::connection::Connection;
use super::dialer::{Dialer, address_of};
use super::error::TransferError;
use super::operation::Operation;
use super::wire::{ClientHeader, ReadBlock, ReadStatus, Status};
use crate::checksum::Checksum;
use crate::hadoop;

pub struct BlockReader {
    dialer: Dialer,
    address: SocketAddr,
    /// Gone once the range has been read, or after an error.
    connection: Option<Connection>,
    checksum: Checksum,
    /// Where the next packet must start.
    position: u64,
    unread: Range<u64>,
}

impl BlockReader {
    pub async fn open(
        dialer: &Dialer,
        datanode: &hadoop::Datanode,
        header: ClientHeader,
        range: Range<u64>,
    ) -> Result<Self, TransferError> {
        let length = range.end.saturating_sub(range.start);
        let request = Operation::Read(ReadBlock { header, offset: range.start, length, with_checksums: None });
        let (connection, response) = dialer.call(datanode, &request, 0).await?;
        response.check()?;
        let start = response.read.filter(|start| start.offset <= range.start);
        let start = start.ok_or_else(|| TransferError::Protocol(format!("a read of {range:?} got {response:?}")))?;
        Ok(Self {
            dialer: dialer.clone(),
            address: address_of(datanode)?,
            connection: Some(connection),
            checksum: start.chunking.try_into()?,
            position: start.offset,
            unread: range,
        })
    }

    /// The next bytes of the range, or `None` after its end. After an error, every call fails.
    pub async fn next(&mut self) -> Result<Option<Bytes>, TransferError> {
        if self.unread.is_empty() {
            return Ok(None);
        }
        let data = self.read_packet().await.inspect_err(|_| self.connection = None)?;
        if self.unread.is_empty() {
            // The bytes are good whatever becomes of the connection.
            let _ = self.finish().await;
        }
        Ok(Some(data))
    }

    /// Appends the rest of the range to `output`.
    pub async fn read_to_end(&mut self, output: &mut Vec<u8>) -> Result<(), TransferError> {
        while let Some(data) = self.next().await? {
            output.extend_from_slice(&data);
        }
        Ok(())
    }

    async fn read_packet(&mut self) -> Result<Bytes, TransferError> {
        let packet = self.connection.as_mut().ok_or(TransferError::Closed)?.inbound.packet().await?;
        let (start, end) = (packet.offset(), packet.end());
        if start != self.position || end <= self.unread.start {
            return Err(TransferError::Protocol(format!(
                "expected data at {}, not {:?}",
                self.position,
                packet.header()
            )));
        }
        self.checksum.verify(packet.data(), packet.checksums(), start)?;
        let wanted = self.unread.start..self.unread.end.min(end);
        (self.position, self.unread.start) = (end, wanted.end);
        Ok(packet.into_data().slice((wanted.start - start) as usize..(wanted.end - start) as usize))
    }

    /// Takes the closing packet and answers it, which readies the connection for another operation.
    async fn finish(&mut self) -> Result<(), TransferError> {
        let mut connection = self.connection.take().ok_or(TransferError::Closed)?;
        if connection.inbound.packet().await?.header().last {
            let status = if self.checksum.crc().is_some() { Status::ChecksumOk } else { Status::Success };
            connection.outbound.send_message(&ReadStatus { status: status.into() }).await?;
            self.dialer.keep(self.address, connection);
        }
        Ok(())
    }
}

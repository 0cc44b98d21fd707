//! File statuses and block locations, written straight into a reply.
//!
//! These make up nearly all the bytes that a namenode sends. Building `hadoop::FileStatus` and encoding
//! that would cost more than finding the files.

use trimaran_proto::ClusterId;
use trimaran_proto::api::{self, StorageType};

const VARINT: u32 = 0;
const DELIMITED: u32 = 2;

/// Appends the fields of one protocol buffer. Field numbers are those of `hadoop.proto`.
pub struct Fields<'a> {
    output: &'a mut Vec<u8>,
    cluster: ClusterId,
}

impl<'a> Fields<'a> {
    pub fn new(output: &'a mut Vec<u8>, cluster: ClusterId) -> Self {
        Self { output, cluster }
    }

    #[inline]
    fn varint(&mut self, mut value: u64) {
        while value >= 0x80 {
            self.output.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.output.push(value as u8);
    }

    #[inline]
    pub fn number(&mut self, field: u32, value: impl Into<u64>) {
        self.varint((field << 3 | VARINT).into());
        self.varint(value.into());
    }

    #[inline]
    pub fn bytes(&mut self, field: u32, bytes: impl AsRef<[u8]>) {
        self.varint((field << 3 | DELIMITED).into());
        self.varint(bytes.as_ref().len() as u64);
        self.output.extend_from_slice(bytes.as_ref());
    }

    #[inline]
    pub fn message(&mut self, field: u32, contents: impl FnOnce(&mut Self)) {
        self.varint((field << 3 | DELIMITED).into());
        self.delimited(contents);
    }

    /// Leaves one byte for the length, and moves the contents up if it needs more.
    #[inline]
    pub fn delimited(&mut self, contents: impl FnOnce(&mut Self)) {
        let start = self.output.len();
        self.output.push(0);
        contents(self);
        match self.output.len() - start - 1 {
            length @ ..0x80 => self.output[start] = length as u8,
            length => {
                let (mut prefix, size) = ([0; 10], prost::length_delimiter_len(length));
                prost::encoding::encode_varint(length as u64, &mut &mut prefix[..]);
                self.output.splice(start..=start, prefix[..size].iter().copied());
            }
        }
    }

    pub fn status(&mut self, field: u32, status: &api::FileStatus) {
        self.message(field, |out| {
            out.number(1, if status.is_directory { 1_u32 } else { 2 });
            out.bytes(2, status.name.as_str());
            out.number(3, status.length);
            out.message(4, |mode| mode.number(1, status.mode.0));
            out.bytes(5, status.owner.as_str());
            out.bytes(6, status.group.as_str());
            out.number(7, status.modified.0 as u64);
            out.number(8, status.accessed.0 as u64);
            out.number(10, status.replication);
            out.number(11, status.block_size);
            status.locations.iter().for_each(|located| out.blocks(12, located));
            out.number(13, status.id.0);
            out.number(14, status.children.min(i32::MAX as u64));
            out.number(16, status.storage_policy);
            out.number(18, status.has_acl);
        });
    }

    pub fn blocks(&mut self, field: u32, located: &api::LocatedBlocks) {
        self.message(field, |out| {
            out.number(1, located.length);
            located.blocks.iter().for_each(|block| out.block(2, block));
            out.number(3, located.open);
            located.last.iter().for_each(|block| out.block(4, block));
            out.number(5, located.last_is_complete);
        });
    }

    pub fn block(&mut self, field: u32, located: &api::LocatedBlock) {
        let api::LocatedBlock { block, offset, locations, corrupt } = located;
        self.message(field, |out| {
            out.message(1, |out| {
                out.bytes(1, out.cluster.text());
                out.number(2, block.id.0 as u64);
                out.number(3, block.stamp.0);
                out.number(4, block.length);
            });
            out.number(2, *offset);
            out.number(4, *corrupt);
            // Without security the token's four fields are there, and empty.
            out.message(5, |token| (1..=4).for_each(|field| token.bytes(field, "")));
            for api::Location { datanode, volume } in locations {
                out.message(3, |out| out.datanode(datanode));
                out.number(6, false);
                out.number(7, StorageType::Disk as u32);
                out.bytes(8, volume.text());
            }
        });
    }

    fn datanode(&mut self, datanode: &api::Datanode) {
        self.message(1, |out| {
            out.bytes(1, datanode.ip.as_str());
            out.bytes(2, datanode.host.as_str());
            out.bytes(3, datanode.id.text());
            out.number(4, datanode.transfer_port);
            out.number(5, datanode.http_port);
            out.number(6, datanode.rpc_port);
        });
        self.bytes(8, datanode.rack.as_str());
    }
}

#[cfg(test)]
mod tests {
    use prost::Message;
    use trimaran_proto::{BlockId, DatanodeId, GenStamp, Timestamp, VolumeId, hadoop};

    use super::*;

    #[test]
    fn writes_what_the_schema_reads_at_every_size_of_length() {
        let datanode =
            api::Datanode { id: DatanodeId(0xabc), ip: "10.0.0.1".into(), rack: "/r".into(), ..Default::default() };
        let block = api::Block { id: BlockId(-7), stamp: GenStamp(1001), length: 1 << 40 };
        for replicas in [0, 1, 3, 400] {
            let locations = vec![api::Location { datanode: datanode.clone(), volume: VolumeId(5) }; replicas];
            let last = Some(api::LocatedBlock { block, locations, ..Default::default() });
            let locations = Some(api::LocatedBlocks { last, ..Default::default() }.into());
            let status =
                api::FileStatus { name: "é".into(), modified: Timestamp(-1), locations, ..Default::default() };
            let mut output = Vec::new();
            Fields::new(&mut output, ClusterId(9)).delimited(|reply| reply.status(1, &status));

            let read = hadoop::StatusReply::decode_length_delimited(&output[..]).unwrap().status.unwrap();
            assert_eq!((read.name.as_str(), read.modified), ("é", -1));
            let last = read.locations.unwrap().last.unwrap();
            assert_eq!(last.block, hadoop::Block::new(ClusterId(9), block));
            assert_eq!(last.datanodes, vec![hadoop::Datanode::from(datanode.clone()); replicas]);
            assert_eq!(last.volumes, vec!["DS-0000000000000005"; replicas]);
        }
    }
}

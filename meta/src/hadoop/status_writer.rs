//! File statuses and block locations, written straight into a reply.
//!
//! These make up nearly all the bytes that a namenode sends. Building `hadoop::FileStatus` and encoding
//! that would cost more than finding the files. Field numbers are those of `hadoop.proto`.

use trimaran_proto::ClusterId;
use trimaran_proto::api::{self, StorageType};
use trimaran_proto::rpc::Fields;

pub fn write_status(out: &mut Fields<'_>, cluster: ClusterId, field: u32, status: &api::FileStatus) {
    out.message(field, |out| {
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
        status.locations.iter().for_each(|located| write_blocks(out, cluster, 12, located));
        out.number(13, status.id.0);
        out.number(14, status.children.min(i32::MAX as u64));
        out.number(16, status.storage_policy);
        out.number(18, status.has_acl);
    });
}

pub fn write_blocks(out: &mut Fields<'_>, cluster: ClusterId, field: u32, located: &api::LocatedBlocks) {
    out.message(field, |out| {
        out.number(1, located.length);
        located.blocks.iter().for_each(|block| write_block(out, cluster, 2, block));
        out.number(3, located.open);
        located.last.iter().for_each(|block| write_block(out, cluster, 4, block));
        out.number(5, located.last_is_complete);
    });
}

pub fn write_block(out: &mut Fields<'_>, cluster: ClusterId, field: u32, located: &api::LocatedBlock) {
    let api::LocatedBlock { block, offset, locations, corrupt } = located;
    out.message(field, |out| {
        out.message(1, |out| {
            out.bytes(1, cluster.text());
            out.number(2, block.id.0 as u64);
            out.number(3, block.stamp.0);
            out.number(4, block.length);
        });
        out.number(2, *offset);
        out.number(4, *corrupt);
        // Without security the token's four fields are there, and empty.
        out.message(5, |token| (1..=4).for_each(|field| token.bytes(field, "")));
        for api::Location { datanode, volume } in locations {
            out.message(3, |out| write_datanode(out, datanode));
            out.number(6, false);
            out.number(7, StorageType::Disk as u32);
            out.bytes(8, volume.text());
        }
    });
}

fn write_datanode(out: &mut Fields<'_>, datanode: &api::Datanode) {
    out.message(1, |out| {
        out.bytes(1, datanode.ip.as_str());
        out.bytes(2, datanode.host.as_str());
        out.bytes(3, datanode.id.text());
        out.number(4, datanode.transfer_port);
        out.number(5, datanode.http_port);
        out.number(6, datanode.rpc_port);
    });
    out.bytes(8, datanode.rack.as_str());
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
            Fields::new(&mut output).delimited(|reply| write_status(reply, ClusterId(9), 1, &status));

            let read = hadoop::StatusReply::decode_length_delimited(&output[..]).unwrap().status.unwrap();
            assert_eq!((read.name.as_str(), read.modified), ("é", -1));
            let last = read.locations.unwrap().last.unwrap();
            assert_eq!(last.block, hadoop::Block::new(ClusterId(9), block));
            assert_eq!(last.datanodes, vec![hadoop::Datanode::from(datanode.clone()); replicas]);
            assert_eq!(last.volumes, vec!["DS-0000000000000005"; replicas]);
        }
    }
}

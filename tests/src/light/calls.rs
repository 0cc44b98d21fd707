//! The calls that tests and benchmarks make, each with the type of its reply.

use std::marker::PhantomData;

use bytes::Bytes;
use trimaran_proto::Mode;
use trimaran_proto::hadoop::*;

pub const BLOCK_BYTES: i64 = 128 << 20;
pub const REPLICATION: u32 = 3;
const CREATE_FLAG: u32 = 1;
const APPEND_FLAG: u32 = 4;

/// A request `Q` that is answered with an `R`.
pub struct Call<Q, R = ()> {
    pub protocol: &'static str,
    pub method: &'static str,
    pub request: Q,
    reply: PhantomData<R>,
}

impl<Q, R> Call<Q, R> {
    pub fn new(method: &'static str, request: Q) -> Self {
        Self { protocol: CLIENT_PROTOCOL, method, request, reply: PhantomData }
    }
}

fn on_path<R>(method: &'static str, path: &str) -> Call<PathRequest, R> {
    Call::new(method, PathRequest { path: path.into() })
}

pub fn role() -> Call<(), RoleReply> {
    Call::new("getHAServiceState", ())
}

pub fn fs_stats() -> Call<(), FsStatsReply> {
    Call::new("getFsStats", ())
}

pub fn live_datanodes() -> Call<ChoiceRequest, DatanodesReply> {
    const LIVE: u32 = 2;
    Call::new("getDatanodeReport", ChoiceRequest { choice: LIVE, leader_only: None })
}

pub fn status(path: &str) -> Call<PathRequest, StatusReply> {
    on_path("getFileInfo", path)
}

pub fn content_summary(path: &str) -> Call<PathRequest, ContentSummaryReply> {
    on_path("getContentSummary", path)
}

pub fn is_file_closed(path: &str) -> Call<PathRequest, VerdictReply> {
    on_path("isFileClosed", path)
}

pub fn listing(path: &str, start_after: &str) -> Call<ListingRequest, ListingReply> {
    let start_after = Bytes::copy_from_slice(start_after.as_bytes());
    Call::new("getListing", ListingRequest { path: path.into(), start_after, with_locations: false })
}

pub fn locations(path: &str) -> Call<BlockLocationsRequest, BlocksReply> {
    Call::new("getBlockLocations", BlockLocationsRequest { path: path.into(), offset: 0, length: 1 << 60 })
}

pub fn open_files() -> Call<OpenFilesRequest, OpenFilesReply> {
    const ALL: u32 = 1;
    Call::new("listOpenFiles", OpenFilesRequest { start_after: 0, kinds: vec![ALL], path: Some("/".into()) })
}

pub fn mkdirs(path: &str) -> Call<MkdirsRequest, VerdictReply> {
    Call::new("mkdirs", MkdirsRequest { path: path.into(), masked: Mode(0o755), create_parents: true, unmasked: None })
}

pub fn rename(source: &str, target: &str) -> Call<RenameRequest, VerdictReply> {
    Call::new("rename", RenameRequest { source: source.into(), target: target.into(), ..Default::default() })
}

/// Hadoop's `rename2`, which does not move into a directory, and throws where `rename` answers false.
pub fn rename_exactly(source: &str, target: &str) -> Call<RenameRequest> {
    Call::new("rename2", RenameRequest { overwrite: Some(false), ..rename(source, target).request })
}

/// Recursive.
pub fn delete(path: &str) -> Call<PathFlagRequest, VerdictReply> {
    Call::new("delete", PathFlagRequest { path: path.into(), flag: true })
}

pub fn concat(target: &str, source: &str) -> Call<ConcatRequest> {
    Call::new("concat", ConcatRequest { target: target.into(), sources: vec![source.into()] })
}

pub fn truncate(path: &str, length: i64, holder: &str) -> Call<TruncateRequest, VerdictReply> {
    Call::new("truncate", TruncateRequest { path: path.into(), length, holder: holder.into() })
}

pub fn set_replication(path: &str, replication: u32) -> Call<PathNumberRequest, VerdictReply> {
    Call::new("setReplication", PathNumberRequest { path: path.into(), number: replication })
}

pub fn set_permission(path: &str, mode: u32) -> Call<SetPermissionRequest> {
    Call::new("setPermission", SetPermissionRequest { path: path.into(), mode: Mode(mode) })
}

pub fn set_owner(path: &str, owner: &str) -> Call<SetOwnerRequest> {
    Call::new("setOwner", SetOwnerRequest { path: path.into(), owner: Some(owner.into()), group: None })
}

/// Makes missing parents, and does not overwrite.
pub fn create(path: &str, holder: &str) -> Call<CreateRequest, StatusReply> {
    let request = CreateRequest {
        path: path.into(),
        masked: Mode(0o644),
        holder: holder.into(),
        flags: CREATE_FLAG,
        create_parents: true,
        replication: REPLICATION,
        block_size: BLOCK_BYTES,
        ..Default::default()
    };
    Call::new("create", request)
}

pub fn append(path: &str, holder: &str) -> Call<AppendRequest, AppendReply> {
    Call::new("append", AppendRequest { path: path.into(), holder: holder.into(), flags: Some(APPEND_FLAG) })
}

pub fn recover_lease(path: &str, holder: &str) -> Call<PathNameRequest, VerdictReply> {
    Call::new("recoverLease", PathNameRequest { path: path.into(), name: holder.into() })
}

pub fn renew_lease(holder: &str) -> Call<HolderRequest> {
    Call::new("renewLease", HolderRequest { holder: holder.into() })
}

/// For a datanode's RPC port.
pub fn replica_visible_length(block: Block) -> Call<BlockRequest, NumberReply> {
    let call = Call::new("getReplicaVisibleLength", BlockRequest { block, holder: None });
    Call { protocol: CLIENT_DATANODE_PROTOCOL, ..call }
}

/// A file that `holder` has open. Without an id it is found by its path.
#[derive(Clone, Debug)]
pub struct Lease {
    pub path: String,
    pub holder: String,
    pub file_id: Option<u64>,
}

impl Lease {
    pub fn add_block(&self, previous: Option<Block>) -> Call<AddBlockRequest, BlockReply> {
        let Self { path, holder, file_id } = self.clone();
        Call::new("addBlock", AddBlockRequest { path, holder, previous, file_id, ..Default::default() })
    }

    pub fn abandon_block(&self, block: Block) -> Call<AbandonBlockRequest> {
        let Self { path, holder, file_id } = self.clone();
        Call::new("abandonBlock", AbandonBlockRequest { block, path, holder, file_id })
    }

    pub fn fsync(&self, last_block_length: u64) -> Call<FsyncRequest> {
        let Self { path, holder, file_id } = self.clone();
        Call::new("fsync", FsyncRequest { path, holder, last_block_length: Some(last_block_length as i64), file_id })
    }

    pub fn complete(&self, last: Option<Block>) -> Call<CompleteRequest, VerdictReply> {
        let Self { path, holder, file_id } = self.clone();
        Call::new("complete", CompleteRequest { path, holder, last, file_id })
    }

    pub fn update_block_for_pipeline(&self, block: Block) -> Call<BlockRequest, BlockReply> {
        Call::new("updateBlockForPipeline", BlockRequest { block, holder: Some(self.holder.clone()) })
    }

    /// Tells the namenode that `old_block` has become `new`.
    pub fn update_pipeline(&self, old_block: Block, new: &LocatedBlock) -> Call<UpdatePipelineRequest> {
        let datanodes = new.datanodes.iter().map(|datanode| datanode.address.clone()).collect();
        let (holder, new_block) = (self.holder.clone(), new.block.clone());
        Call::new("updatePipeline", UpdatePipelineRequest { holder, old_block, new_block, datanodes })
    }
}

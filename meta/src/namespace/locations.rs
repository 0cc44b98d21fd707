//! Where a file's bytes are.

use std::ops::Range;

use trimaran_proto::api::{GetBlockLocations, ListMissingBlocks, LocatedBlock, LocatedBlocks, MissingBlocks};
use trimaran_proto::{BlockId, FsError, InodeId, Timestamp};

use super::context::Context;
use super::permission::{Purpose, READ};
use super::resolve::Resolved;
use super::{attributes, file_blocks, xattr};
use crate::blocks;
use crate::store::State;
use crate::store::records::File;
use crate::store::tables::{self, Blocks};

pub struct Opened {
    pub blocks: LocatedBlocks,
    /// The read should be followed by a `note_access`.
    pub access_time_is_stale: bool,
    pub modified: Timestamp,
}

pub fn get(state: &State, context: Context<'_>, request: &GetBlockLocations) -> Result<Opened, FsError> {
    // In this one call HDFS looks for the file before it checks the way there.
    let resolved = Resolved::new(state, &request.path)?;
    resolved.check_directories(Purpose::Read)?;
    let (inode, file) = resolved.file()?;
    context.caller.check_way(&resolved)?;
    xattr::check_readable(context.caller, inode)?;
    context.caller.check_target(&resolved, READ)?;
    Ok(Opened {
        blocks: of_range(state, inode.id, &file, request.offset..request.offset.saturating_add(request.length.max(1))),
        modified: inode.modified,
        access_time_is_stale: attributes::is_access_time_stale(context.rules, context.now, inode),
    })
}

pub fn list_missing(
    state: &State,
    context: Context<'_>,
    request: &ListMissingBlocks,
) -> Result<MissingBlocks, FsError> {
    context.caller.check_superuser()?;
    let after =
        state.scan::<tables::MissingBlocks>(BlockId(request.start_after.0.saturating_add(1))..BlockId(i64::MAX));
    let under = after.filter_map(|(id, _)| {
        let path = Resolved::by_id(state, state.get_once::<Blocks>(&id)?.file).ok()??.path;
        path.starts_with(&request.under).then(|| (id, path.to_string()))
    });
    let (ids, paths): (Vec<_>, _) = under.take(context.rules.listing_entries_max as usize).unzip();
    Ok(MissingBlocks { paths, last: ids.last().copied().unwrap_or(request.start_after) })
}

fn locate(state: &State, offset: u64, id: BlockId) -> Option<LocatedBlock> {
    state.get::<Blocks>(&id).map(|block| blocks::locate(state, id, &block, offset))
}

/// The blocks that hold any of `bytes`, which is not empty.
pub(super) fn of_range(state: &State, inode: InodeId, file: &File, bytes: Range<u64>) -> LocatedBlocks {
    let mut located = LocatedBlocks { length: file.complete_length(), open: file.open, ..LocatedBlocks::default() };
    let Some(last) = file.last else { return located };
    located.last = locate(state, last.offset, last.id);
    located.last_is_complete = last.complete;
    if bytes.start < last.offset {
        let earlier = file_blocks::blocks_in(
            state,
            inode,
            file_blocks::block_holding(state, inode, file, bytes.start)..bytes.end.min(last.offset),
        );
        located.blocks.extend(earlier.filter_map(|(offset, id)| locate(state, offset, id)));
    }
    // As in HDFS, a last block that has no recorded bytes is listed too.
    if bytes.end > last.offset && (bytes.start < file.length || file.length == 0) {
        located.blocks.extend(located.last.clone());
    }
    located
}

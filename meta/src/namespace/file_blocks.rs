//! A file's list of blocks, by offset.

use std::ops::Range;

use trimaran_proto::{BlockId, InodeId};

use crate::blocks;
use crate::store::State;
use crate::store::records::File;
use crate::store::tables::FileBlocks;

/// The blocks of a file that start within `offsets`.
pub(super) fn blocks_in(state: &State, file: InodeId, offsets: Range<u64>) -> impl Iterator<Item = (u64, BlockId)> {
    state.scan::<FileBlocks>((file, offsets.start)..(file, offsets.end)).map(|((_, offset), id)| (offset, *id))
}

/// Frees up to `limit` of those blocks, and returns them.
pub(super) fn free_blocks(state: &mut State, file: InodeId, offsets: Range<u64>, limit: usize) -> Vec<(u64, BlockId)> {
    let freed: Vec<_> = blocks_in(state, file, offsets).take(limit).collect();
    for &(offset, id) in &freed {
        state.delete::<FileBlocks>((file, offset));
        blocks::free(state, id);
    }
    freed
}

/// The offset of the block that holds the byte at `position`, which is inside the file.
pub(super) fn block_holding(state: &State, inode: InodeId, file: &File, position: u64) -> u64 {
    let last_from = |from| blocks_in(state, inode, from..position + 1).last().map(|(offset, _)| offset);
    if position == 0 {
        return 0;
    }
    // Only a writer that ignores the block size makes the second scan necessary.
    last_from(position.saturating_sub(file.block_size)).or_else(|| last_from(0)).unwrap_or(0)
}

//! What must hold of any state, checked the slow way.

use std::collections::BTreeSet;

use trimaran_proto::{BlockId, InodeId, VolumeId};

use crate::store::State;
use crate::store::records::{Inode, Usage};
use crate::store::tables::*;

#[derive(Default)]
struct Seen {
    inodes: usize,
    open: usize,
    blocks: usize,
    replicas: BTreeSet<(VolumeId, BlockId)>,
    under_replicated: u64,
}

fn children(state: &State, id: InodeId) -> Scan<'_> {
    Box::new(state.scan::<Entries>((id, EntryName::default())..(InodeId(id.0 + 1), EntryName::default())))
}

type Scan<'a> = Box<dyn Iterator<Item = ((InodeId, EntryName), std::sync::Arc<Inode>)> + 'a>;

/// Returns the tree's usage, and its directories.
fn check_tree(state: &State, inode: &Inode, seen: &mut Seen) -> (Usage, Vec<Inode>) {
    seen.inodes += 1;
    if !inode.is_directory() {
        check_file(state, inode, seen);
        return (Usage::of(inode), Vec::new());
    }
    let (mut usage, mut directories, mut count) = (Usage::default(), Vec::new(), 0);
    for ((_, name), child) in children(state, inode.id) {
        let link = state.get::<Links>(&child.id).unwrap();
        assert_eq!((link.parent, &link.name), (inode.id, &name.0));
        let (child_usage, beneath) = check_tree(state, &child, seen);
        (usage, count) = (usage + child_usage, count + 1);
        directories.extend(beneath);
    }
    let totals = state.get::<DirectoryTotals>(&inode.id).unwrap_or_default();
    assert_eq!((totals.usage, totals.children), (usage, count));
    assert!(totals.mixed_access || directories.iter().all(|directory| directory.guards_like(inode)));
    directories.push(inode.clone());
    (usage + Usage::of(inode), directories)
}

fn check_file(state: &State, inode: &Inode, seen: &mut Seen) {
    let (file, mut length, mut last) = (inode.file.unwrap(), 0, None);
    let blocks: Vec<_> = state.scan::<FileBlocks>((inode.id, 0)..(inode.id, u64::MAX)).collect();
    for ((_, offset), id) in &blocks {
        assert!(last.is_none_or(|(_, _, complete)| complete), "only the last block is incomplete");
        let block = state.get::<Blocks>(id).unwrap();
        assert_eq!((*offset, block.file, block.replication), (length, inode.id, file.replication));
        assert!(if block.is_complete() { block.length > 0 } else { file.open });
        seen.replicas.extend(block.replicas.iter().map(|replica| (replica.volume, **id)));
        seen.under_replicated += u64::from(block.is_complete() && block.good_replicas() < block.replication as usize);
        (length, last) = (length + block.length, Some((**id, *offset, block.is_complete())));
    }
    assert_eq!((file.length, file.blocks), (length, blocks.len() as u64));
    assert_eq!(file.last.map(|last| (last.id, last.offset, last.complete)), last);
    assert_eq!(file.open, state.get::<Leases>(&inode.id).is_some());
    seen.open += usize::from(file.open);
    seen.blocks += blocks.len();
}

/// For a state with nothing left to reclaim: the tree agrees with itself, and no record lies outside it.
pub fn check(state: &State) {
    let mut seen = Seen::default();
    check_tree(state, &children(state, InodeId(0)).next().unwrap().1, &mut seen);
    let (first, end) = (InodeId(0), InodeId(u64::MAX));
    assert_eq!(state.scan::<Entries>((first, EntryName::default())..(end, EntryName::default())).count(), seen.inodes);
    assert_eq!(state.scan::<Links>(first..end).count(), seen.inodes);
    assert!(state.scan::<DirectoryTotals>(first..end).all(|(id, _)| state.get::<Links>(&id).is_some()));
    assert_eq!(state.scan::<Leases>(first..end).count(), seen.open);
    assert_eq!(state.scan::<FileBlocks>((first, 0)..(end, 0)).count(), seen.blocks);
    assert_eq!(state.scan::<Blocks>(BlockId(0)..BlockId(i64::MAX)).count(), seen.blocks);
    let indexed = state.scan::<VolumeBlocks>((VolumeId(0), BlockId(0))..(VolumeId(u64::MAX), BlockId(0)));
    assert_eq!(indexed.map(|(key, _)| key).collect::<BTreeSet<_>>(), seen.replicas);
    assert_eq!(state.globals.under_replicated_blocks, seen.under_replicated);
    for (_, deletion) in state.scan::<Deletions>((VolumeId(0), 0)..(VolumeId(u64::MAX), 0)) {
        let live = state.get::<Blocks>(&deletion.block);
        assert!(live.is_none_or(|block| deletion.up_to < block.stamp), "a current replica is queued for deletion");
    }
}

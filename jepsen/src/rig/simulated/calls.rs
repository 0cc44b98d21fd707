//! The kernel's FUSE calls, turned into calls on the tree.

use std::ffi::OsStr;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use fuser::{
    Errno, FallocateFlags, FileAttr, FileHandle, FileType, Filesystem, FopenFlags, Generation, INodeNo, LockOwner,
    Mode, OpenFlags, Owner, RenameFlags, ReplyAttr, ReplyCreate, ReplyData, ReplyDirectory, ReplyEmpty, ReplyEntry,
    ReplyOpen, ReplyStatfs, ReplyWrite, Request, SecurityContext, SetAttr, WriteFlags,
};
use parking_lot::Mutex;

use super::content::Content;
use super::state::State;
use super::tree::{Ino, Slot, Tree};
use crate::rig::node::DISK_BYTES;

/// Every change passes through the kernel, and a power cut mounts anew, so its caches never go stale.
const CACHE_TIME: Duration = Duration::from_secs(3600);
/// The page cache then goes on showing what a failed sync has lost, as it does on a real disk.
const OPEN_FLAGS: FopenFlags = FopenFlags::FOPEN_KEEP_CACHE;
const BLOCK_BYTES: u32 = 4096;

pub struct Calls(pub Arc<Mutex<State>>);

/// Passes the value of a successful `$outcome` to `$success`, and an error to `$reply`.
macro_rules! answer {
    ($reply:ident, $outcome:expr, |$value:pat_param| $success:expr) => {
        match $outcome {
            Ok($value) => $success,
            Err(error) => $reply.error(error),
        }
    };
}

fn slot(dir: INodeNo, name: &OsStr) -> Slot {
    (dir.0, name.into())
}

fn attributes(tree: &mut Tree, ino: Ino) -> Result<FileAttr, Errno> {
    let inode = tree.inode(ino)?;
    Ok(FileAttr {
        ino: INodeNo(ino),
        size: inode.length(),
        blocks: inode.length().div_ceil(512),
        atime: UNIX_EPOCH,
        mtime: UNIX_EPOCH,
        ctime: UNIX_EPOCH,
        crtime: UNIX_EPOCH,
        kind: if inode.content.is_some() { FileType::RegularFile } else { FileType::Directory },
        perm: inode.mode,
        nlink: inode.links,
        uid: 0,
        gid: 0,
        rdev: 0,
        blksize: BLOCK_BYTES,
        flags: 0,
    })
}

impl Calls {
    fn on_disk<T>(&self, call: impl FnOnce(&mut Tree) -> Result<T, Errno>) -> Result<T, Errno> {
        call(self.0.lock().working()?)
    }

    fn enter(&self, reply: ReplyEntry, found: Result<Ino, Errno>) {
        let found = found.and_then(|ino| attributes(&mut self.0.lock().tree, ino));
        answer!(reply, found, |found| reply.entry(&CACHE_TIME, &found, Generation(0)));
    }
}

impl Filesystem for Calls {
    fn lookup(&self, _: &Request, dir: INodeNo, name: &OsStr, reply: ReplyEntry) {
        let found = self.0.lock().tree.find(&slot(dir, name));
        self.enter(reply, found);
    }

    fn getattr(&self, _: &Request, ino: INodeNo, _: Option<FileHandle>, reply: ReplyAttr) {
        answer!(reply, attributes(&mut self.0.lock().tree, ino.0), |found| reply.attr(&CACHE_TIME, &found));
    }

    fn setattr(&self, _: &Request, ino: INodeNo, changes: SetAttr, _: Option<FileHandle>, _: bool, reply: ReplyAttr) {
        let changed = self.on_disk(|tree| {
            changes.size.map_or(Ok(()), |length| tree.resize(ino.0, length))?;
            if let Some(mode) = changes.mode {
                tree.inode(ino.0)?.mode = mode.bits();
            }
            attributes(tree, ino.0)
        });
        answer!(reply, changed, |changed| reply.attr(&CACHE_TIME, &changed));
    }

    fn mkdir(
        &self,
        _: &Request,
        dir: INodeNo,
        name: &OsStr,
        mode: Mode,
        _: Mode,
        _: Owner,
        _: &[SecurityContext<'_>],
        reply: ReplyEntry,
    ) {
        self.enter(reply, self.on_disk(|tree| tree.create(slot(dir, name), None, mode.bits())));
    }

    fn create(
        &self,
        _: &Request,
        dir: INodeNo,
        name: &OsStr,
        mode: Mode,
        _: Mode,
        _: OpenFlags,
        _: bool,
        _: Owner,
        _: &[SecurityContext<'_>],
        reply: ReplyCreate,
    ) {
        let made = self.on_disk(|tree| {
            let ino = tree.create(slot(dir, name), Some(Content::default()), mode.bits())?;
            attributes(tree, ino)
        });
        answer!(reply, made, |made| {
            let handle = FileHandle(self.0.lock().open(made.ino.0, Vec::new()));
            reply.created(&CACHE_TIME, &made, Generation(0), handle, OPEN_FLAGS)
        });
    }

    fn link(&self, _: &Request, ino: INodeNo, dir: INodeNo, name: &OsStr, reply: ReplyEntry) {
        self.enter(reply, self.on_disk(|tree| tree.link(ino.0, slot(dir, name))).map(|()| ino.0));
    }

    fn unlink(&self, _: &Request, dir: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        answer!(reply, self.on_disk(|tree| tree.remove(slot(dir, name))), |()| reply.ok());
    }

    fn rmdir(&self, request: &Request, dir: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        self.unlink(request, dir, name, reply);
    }

    fn rename(
        &self,
        _: &Request,
        dir: INodeNo,
        name: &OsStr,
        new_dir: INodeNo,
        new_name: &OsStr,
        flags: RenameFlags,
        _: Option<Owner>,
        reply: ReplyEmpty,
    ) {
        // The kernel itself sees to NOREPLACE.
        if !flags.difference(RenameFlags::RENAME_NOREPLACE).is_empty() {
            return reply.error(Errno::EINVAL);
        }
        answer!(reply, self.on_disk(|tree| tree.rename(slot(dir, name), slot(new_dir, new_name))), |()| reply.ok());
    }

    fn open(&self, _: &Request, ino: INodeNo, _: OpenFlags, _: bool, reply: ReplyOpen) {
        let mut state = self.0.lock();
        answer!(reply, state.tree.inode(ino.0), |_| reply
            .opened(FileHandle(state.open(ino.0, Vec::new())), OPEN_FLAGS));
    }

    fn read(
        &self,
        _: &Request,
        ino: INodeNo,
        _: FileHandle,
        offset: u64,
        bytes: u32,
        _: OpenFlags,
        _: Option<LockOwner>,
        reply: ReplyData,
    ) {
        let read = self.on_disk(|tree| Ok(tree.content(ino.0)?.read(offset, bytes.into())));
        answer!(reply, read, |read| reply.data(&read));
    }

    fn write(
        &self,
        _: &Request,
        ino: INodeNo,
        _: FileHandle,
        offset: u64,
        data: &[u8],
        _: WriteFlags,
        _: OpenFlags,
        _: Option<LockOwner>,
        reply: ReplyWrite,
    ) {
        let written = self.on_disk(|tree| {
            tree.extend(ino.0, offset + data.len() as u64)?;
            tree.content(ino.0).map(|content| content.write(offset, data))
        });
        answer!(reply, written, |()| reply.written(data.len() as u32));
    }

    fn fallocate(
        &self,
        _: &Request,
        ino: INodeNo,
        _: FileHandle,
        offset: u64,
        bytes: u64,
        flags: FallocateFlags,
        reply: ReplyEmpty,
    ) {
        let allocated = self.on_disk(|tree| match flags {
            FallocateFlags::FALLOC_FL_KEEP_SIZE => Ok(()),
            _ if flags.is_empty() => tree.extend(ino.0, offset + bytes),
            _ => Err(Errno::EOPNOTSUPP),
        });
        answer!(reply, allocated, |()| reply.ok());
    }

    fn fsync(&self, _: &Request, _: INodeNo, handle: FileHandle, _: bool, reply: ReplyEmpty) {
        self.0.lock().sync(handle.0, reply);
    }

    fn release(
        &self,
        _: &Request,
        _: INodeNo,
        handle: FileHandle,
        _: OpenFlags,
        _: Option<LockOwner>,
        _: bool,
        reply: ReplyEmpty,
    ) {
        self.0.lock().close(handle.0);
        reply.ok();
    }

    fn opendir(&self, _: &Request, dir: INodeNo, _: OpenFlags, reply: ReplyOpen) {
        let mut state = self.0.lock();
        let names: Vec<_> = state.tree.list(dir.0).map(|(name, ino)| (name.to_owned(), ino)).collect();
        let listing = names.into_iter().map(|(name, ino)| Ok((name, ino, attributes(&mut state.tree, ino)?.kind)));
        answer!(reply, listing.collect::<Result<_, Errno>>(), |listing| {
            reply.opened(FileHandle(state.open(dir.0, listing)), FopenFlags::empty())
        });
    }

    fn readdir(&self, _: &Request, _: INodeNo, handle: FileHandle, offset: u64, mut reply: ReplyDirectory) {
        answer!(reply, self.0.lock().handle(handle.0), |handle| {
            for (next, (name, ino, kind)) in (1..).zip(&handle.listing).skip(offset as usize) {
                if reply.add(INodeNo(*ino), next, *kind, name) {
                    break;
                }
            }
            reply.ok()
        });
    }

    fn fsyncdir(&self, _: &Request, _: INodeNo, handle: FileHandle, _: bool, reply: ReplyEmpty) {
        self.0.lock().sync(handle.0, reply);
    }

    fn releasedir(&self, _: &Request, _: INodeNo, handle: FileHandle, _: OpenFlags, reply: ReplyEmpty) {
        self.0.lock().close(handle.0);
        reply.ok();
    }

    fn statfs(&self, _: &Request, _: INodeNo, reply: ReplyStatfs) {
        let [all, free] = [DISK_BYTES, self.0.lock().tree.free_bytes()].map(|bytes| bytes / u64::from(BLOCK_BYTES));
        reply.statfs(all, free, free, all, free, BLOCK_BYTES, 255, BLOCK_BYTES);
    }
}

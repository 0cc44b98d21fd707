//! A file system that keeps only what POSIX promises.
//!
//! Invariant: a name outlasts a power cut for certain only once its directory is synced. Syncing
//! a file does nothing for its name. A rename is atomic, and changes of one name keep their order.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};

use fastrand::Rng;
use fuser::Errno;

use super::content::Content;

pub type Ino = u64;
pub const ROOT: Ino = 1;

/// A name in a directory.
pub type Slot = (Ino, OsString);
type Names = BTreeMap<Slot, Ino>;
/// What one call did to the names. `None` removes one.
type Change = Vec<(Slot, Option<Ino>)>;

pub struct Inode {
    /// Absent for a directory.
    pub content: Option<Content>,
    pub mode: u16,
    pub links: u32,
}

impl Inode {
    pub fn length(&self) -> u64 {
        self.content.as_ref().map_or(0, Content::length)
    }
}

pub struct Tree {
    inodes: BTreeMap<Ino, Inode>,
    next: Ino,
    current: Names,
    durable: Names,
    unsynced: Vec<Change>,
    capacity: u64,
    /// The lengths of the files that have a name.
    used: u64,
}

impl Tree {
    pub fn new(capacity: u64) -> Self {
        let (current, durable, unsynced, used) = Default::default();
        let inodes = [(ROOT, Inode { content: None, mode: 0o755, links: 1 })].into();
        Self { inodes, next: ROOT + 1, current, durable, unsynced, capacity, used }
    }

    pub fn free_bytes(&self) -> u64 {
        self.capacity.saturating_sub(self.used)
    }

    pub fn inode(&mut self, ino: Ino) -> Result<&mut Inode, Errno> {
        self.inodes.get_mut(&ino).ok_or(Errno::ENOENT)
    }

    pub fn content(&mut self, ino: Ino) -> Result<&mut Content, Errno> {
        self.inode(ino)?.content.as_mut().ok_or(Errno::EISDIR)
    }

    pub fn find(&self, slot: &Slot) -> Result<Ino, Errno> {
        self.current.get(slot).copied().ok_or(Errno::ENOENT)
    }

    pub fn list(&self, dir: Ino) -> impl Iterator<Item = (&OsStr, Ino)> {
        self.current.range(slots_of(dir)).map(|((_, name), &ino)| (name.as_os_str(), ino))
    }

    pub fn resize(&mut self, ino: Ino, length: u64) -> Result<(), Errno> {
        let before = self.content(ino)?.length();
        if self.inode(ino)?.links > 0 {
            if length.saturating_sub(before) > self.free_bytes() {
                return Err(Errno::ENOSPC);
            }
            self.used = self.used - before + length;
        }
        self.content(ino)?.resize(length);
        Ok(())
    }

    /// Makes the file at least this long.
    pub fn extend(&mut self, ino: Ino, length: u64) -> Result<(), Errno> {
        let length = length.max(self.content(ino)?.length());
        self.resize(ino, length)
    }

    pub fn create(&mut self, slot: Slot, content: Option<Content>, mode: u16) -> Result<Ino, Errno> {
        let ino = self.next;
        self.next += 1;
        self.inodes.insert(ino, Inode { content, mode, links: 0 });
        self.link(ino, slot).map(|()| ino)
    }

    pub fn link(&mut self, ino: Ino, slot: Slot) -> Result<(), Errno> {
        if self.current.contains_key(&slot) {
            return Err(Errno::EEXIST);
        }
        self.change(vec![(slot, Some(ino))])
    }

    pub fn remove(&mut self, slot: Slot) -> Result<(), Errno> {
        self.ensure_empty(self.find(&slot)?)?;
        self.change(vec![(slot, None)])
    }

    pub fn rename(&mut self, from: Slot, to: Slot) -> Result<(), Errno> {
        let ino = self.find(&from)?;
        self.find(&to).map_or(Ok(()), |replaced| self.ensure_empty(replaced))?;
        self.change(vec![(to, Some(ino)), (from, None)])
    }

    fn ensure_empty(&self, ino: Ino) -> Result<(), Errno> {
        self.list(ino).next().map_or(Ok(()), |_| Err(Errno::ENOTEMPTY))
    }

    fn change(&mut self, change: Change) -> Result<(), Errno> {
        for (slot, ino) in &change {
            if let &Some(ino) = ino {
                self.inode(ino)?.links += 1;
            }
            if let Some(replaced) = set(&mut self.current, slot.clone(), *ino) {
                let replaced = self.inode(replaced)?;
                replaced.links -= 1;
                self.used -= if replaced.links == 0 { replaced.length() } else { 0 };
            }
        }
        self.unsynced.push(change);
        Ok(())
    }

    pub fn sync(&mut self, ino: Ino) -> Result<(), Errno> {
        match &mut self.inode(ino)?.content {
            Some(content) => content.sync(),
            None => self.persist(|change| change.iter().any(|((dir, _), _)| *dir == ino)),
        }
        Ok(())
    }

    /// Makes the chosen changes durable, and with them the earlier changes of the same names.
    fn persist(&mut self, mut is_chosen: impl FnMut(&Change) -> bool) {
        let mut touched = BTreeSet::new();
        let (kept, mut left): (Vec<_>, Vec<_>) = self.unsynced.drain(..).rev().partition(|change| {
            let keep = is_chosen(change) || change.iter().any(|(slot, _)| touched.contains(slot));
            touched.extend(change.iter().filter(|_| keep).map(|(slot, _)| slot.clone()));
            keep
        });
        for (slot, ino) in kept.into_iter().rev().flatten() {
            set(&mut self.durable, slot, ino);
        }
        left.reverse();
        self.unsynced = left;
    }

    /// Frees the files that are not `open`, and that not even a power cut could bring back.
    pub fn sweep(&mut self, open: impl Iterator<Item = Ino>) {
        let unsynced = self.unsynced.iter().flatten().filter_map(|(_, ino)| *ino);
        let wanted: BTreeSet<Ino> = self.durable.values().copied().chain(unsynced).chain(open).collect();
        self.inodes.retain(|ino, inode| inode.links > 0 || inode.content.is_none() || wanted.contains(ino));
    }

    pub fn lose_power(&mut self, rng: &mut Rng) {
        let odds = [0.0, 0.1, 0.5, 0.9][rng.usize(..4)];
        self.persist(|_| rng.f64() < odds);
        self.unsynced.clear();
        self.durable = reachable(&self.durable);
        self.current = self.durable.clone();
        self.inodes.iter_mut().for_each(|(&ino, inode)| inode.links = (ino == ROOT).into());
        for ino in self.current.values() {
            self.inodes.entry(*ino).and_modify(|inode| inode.links += 1);
        }
        self.inodes.retain(|_, inode| inode.links > 0);
        self.inodes.values_mut().flat_map(|inode| &mut inode.content).for_each(|file| file.lose_power(rng, odds));
        self.used = self.inodes.values().map(Inode::length).sum();
    }
}

fn slots_of(dir: Ino) -> std::ops::Range<Slot> {
    (dir, OsString::new())..(dir + 1, OsString::new())
}

/// Returns what the name stood for before.
fn set(names: &mut Names, slot: Slot, ino: Option<Ino>) -> Option<Ino> {
    match ino {
        Some(ino) => names.insert(slot, ino),
        None => names.remove(&slot),
    }
}

fn reachable(names: &Names) -> Names {
    let (mut found, mut dirs) = (Names::new(), vec![ROOT]);
    while let Some(dir) = dirs.pop() {
        for (slot, &ino) in names.range(slots_of(dir)) {
            if found.insert(slot.clone(), ino).is_none() {
                dirs.push(ino);
            }
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Every listing of the root that some power cut leaves after `story`.
    fn outcomes(story: impl Fn(&mut Tree) -> Result<(), Errno>) -> Vec<String> {
        let listings = (0..200).map(|seed| {
            let mut tree = Tree::new(100);
            story(&mut tree).unwrap();
            tree.sweep([].into_iter());
            tree.lose_power(&mut Rng::with_seed(seed));
            tree.list(ROOT).map(|(name, _)| name.to_str().unwrap()).collect::<String>()
        });
        listings.collect::<BTreeSet<_>>().into_iter().collect()
    }

    fn at(name: &str) -> Slot {
        (ROOT, name.into())
    }

    fn synced_file(tree: &mut Tree, name: &str) -> Result<Ino, Errno> {
        let file = tree.create(at(name), Some(Content::default()), 0o644)?;
        tree.sync(file).map(|()| file)
    }

    #[test]
    fn a_name_is_safe_only_once_its_directory_is_synced() {
        assert_eq!(outcomes(|tree| synced_file(tree, "a").map(drop)), ["", "a"]);
        assert_eq!(outcomes(|tree| synced_file(tree, "a").and_then(|_| tree.sync(ROOT))), ["a"]);
    }

    #[test]
    fn a_rename_is_all_or_nothing_and_a_removal_may_be_undone() {
        let kept = |tree: &mut Tree| synced_file(tree, "a").and_then(|_| tree.sync(ROOT));
        assert_eq!(outcomes(|tree| kept(tree).and_then(|()| tree.rename(at("a"), at("b")))), ["a", "b"]);
        assert_eq!(outcomes(|tree| kept(tree).and_then(|()| tree.remove(at("a")))), ["", "a"]);
    }

    #[test]
    fn space_runs_out_and_comes_back() {
        let mut tree = Tree::new(100);
        let [a, b] = ["a", "b"].map(|name| synced_file(&mut tree, name).unwrap());
        tree.extend(a, 80).unwrap();
        assert_eq!(tree.extend(b, 30).map_err(Errno::code), Err(libc::ENOSPC));
        tree.remove(at("a")).unwrap();
        tree.extend(b, 30).unwrap();
        assert_eq!(tree.free_bytes(), 70);
    }
}

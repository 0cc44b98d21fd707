//! Who may do what to one inode, or along one path. Programs match on these messages.

use trimaran_proto::api::acl_entry::Tag;
use trimaran_proto::{ErrorKind, FsError, FsPath, refusal};

use super::resolve::Resolved;
use crate::edits::Caller;
use crate::store::State;
use crate::store::records::Inode;

pub const READ: u32 = 4;
pub const WRITE: u32 = 2;
pub const EXECUTE: u32 = 1;

const ACCESS_NAMES: [&str; 8] =
    ["NONE", "EXECUTE", "WRITE", "WRITE_EXECUTE", "READ", "READ_EXECUTE", "READ_WRITE", "ALL"];

/// What a path is looked up for, which decides how a file in the middle of it is refused.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Read,
    Change,
    Create,
}

impl Caller {
    /// POSIX's rule: the first class that names the caller decides. With an ACL, the mode's group bits are its mask.
    pub fn may(&self, inode: &Inode, access: u32) -> bool {
        let grants = |bits: u32| bits & access == access;
        if self.exempt {
            return true;
        }
        if self.user == inode.owner {
            return grants(inode.mode.owner());
        }
        let mut entries = inode.acl().iter().filter(|entry| !entry.is_default).peekable();
        if entries.peek().is_none() {
            return grants(if self.is_in(&inode.group) { inode.mode.group() } else { inode.mode.other() });
        }
        let mut in_a_group = false;
        for entry in entries {
            let granted = grants(entry.access & inode.mode.group());
            match entry.tag() {
                Tag::User if entry.name() == self.user.as_str() => return granted,
                Tag::Group if self.is_in(entry.name.as_deref().unwrap_or(&inode.group)) => {
                    if granted {
                        return true;
                    }
                    in_a_group = true;
                }
                _ => {}
            }
        }
        !in_a_group && grants(inode.mode.other())
    }

    pub fn denied(&self, inode: &Inode, path: &str, access: u32) -> FsError {
        let (user, access) = (&self.user, ACCESS_NAMES[access as usize & 7]);
        refusal!(AccessDenied, "Permission denied: user={user}, access={access}, inode={}", describe(inode, path))
    }

    /// Whether the sticky bit keeps the caller from removing `child` from `directory`.
    pub fn is_stuck(&self, directory: &Inode, child: &Inode) -> bool {
        self.minds_sticky_bit(directory) && self.user != child.owner
    }

    pub fn minds_sticky_bit(&self, directory: &Inode) -> bool {
        directory.mode.is_sticky() && !self.exempt && self.user != directory.owner
    }

    pub fn stuck(&self, (directory, directory_path): (&Inode, &str), (child, path): (&Inode, &str)) -> FsError {
        let (user, child, directory) = (&self.user, describe(child, path), describe(directory, directory_path));
        refusal!(AccessDenied, "Permission denied by sticky bit: user={user}, path={child}, parent={directory}")
    }

    pub fn check_superuser(&self) -> Result<(), FsError> {
        if self.exempt {
            return Ok(());
        }
        Err(refusal!(AccessDenied, "Access denied for user {}. Superuser privilege is required", self.user))
    }

    /// Resolves a path whose directories the caller may pass through.
    pub fn resolve<'a>(&self, state: &State, path: &'a FsPath, purpose: Purpose) -> Result<Resolved<'a>, FsError> {
        let resolved = Resolved::new(state, path)?;
        if resolved.raw && purpose != Purpose::Read {
            self.check_superuser()?;
        }
        self.check_way(&resolved)?;
        resolved.check_directories(purpose)?;
        Ok(resolved)
    }

    /// Checks that the caller may enter each directory above the target.
    pub fn check_way(&self, resolved: &Resolved<'_>) -> Result<(), FsError> {
        let directories = resolved.ancestors().iter().take_while(|inode| inode.is_directory()).count();
        (0..directories).try_for_each(|depth| self.check_at(resolved, depth, EXECUTE))
    }

    /// Resolves a path as `resolve` does, and checks `access` to its target if there is one.
    pub fn resolve_for<'a>(&self, state: &State, path: &'a FsPath, access: u32) -> Result<Resolved<'a>, FsError> {
        let resolved = self.resolve(state, path, if access & WRITE == 0 { Purpose::Read } else { Purpose::Change })?;
        self.check_target(&resolved, access)?;
        Ok(resolved)
    }

    /// Resolves a path whose target exists and is the caller's. Turning permissions off does not lift this.
    pub fn resolve_owned<'a>(&self, state: &State, path: &'a FsPath) -> Result<Resolved<'a>, FsError> {
        let resolved = self.resolve(state, path, Purpose::Change)?;
        self.check_owner(&resolved)?;
        Ok(resolved)
    }

    pub fn check_owner(&self, resolved: &Resolved<'_>) -> Result<(), FsError> {
        let inode =
            resolved.target().ok_or_else(|| refusal!(NotFound, "Directory/File does not exist {}", resolved.path))?;
        if self.superuser || self.user == inode.owner {
            return Ok(());
        }
        Err(refusal!(AccessDenied, "Permission denied. user={} is not the owner of inode={}", self.user, resolved.path))
    }

    fn check_at(&self, resolved: &Resolved<'_>, depth: usize, access: u32) -> Result<(), FsError> {
        let inode = &resolved.inodes[depth];
        if self.may(inode, access) { Ok(()) } else { Err(self.denied(inode, resolved.path_at(depth), access)) }
    }

    pub fn check_target(&self, resolved: &Resolved<'_>, access: u32) -> Result<(), FsError> {
        resolved.target().map_or(Ok(()), |_| self.check_at(resolved, resolved.inodes.len() - 1, access))
    }

    /// Checks that the caller may add to the deepest directory above the target.
    pub fn check_may_add(&self, resolved: &Resolved<'_>) -> Result<(), FsError> {
        resolved.ancestors().len().checked_sub(1).map_or(Ok(()), |depth| self.check_at(resolved, depth, WRITE))
    }

    /// Checks that the caller may take the target out of its parent, if there is a parent.
    pub fn check_may_remove(&self, resolved: &Resolved<'_>) -> Result<(), FsError> {
        let Some(parent) = resolved.parent() else { return Ok(()) };
        let depth = resolved.ancestors().len() - 1;
        if let Some(target) = resolved.target().filter(|target| self.is_stuck(parent, target)) {
            return Err(self.stuck((parent, resolved.path_at(depth)), (target, resolved.path.as_str())));
        }
        self.check_at(resolved, depth, WRITE)
    }
}

impl Resolved<'_> {
    /// Refuses a path that has a file in the middle.
    pub fn check_directories(&self, purpose: Purpose) -> Result<(), FsError> {
        if self.missing == 0 || self.deepest().is_directory() {
            return Ok(());
        }
        let kind = if purpose == Purpose::Create { ErrorKind::ParentNotDirectory } else { ErrorKind::AccessDenied };
        Err(FsError::new(kind, format!("{} (is not a directory)", self.path_at(self.inodes.len() - 1))))
    }
}

fn describe(inode: &Inode, path: &str) -> String {
    let kind = if inode.is_directory() { 'd' } else { '-' };
    format!("\"{path}\":{}:{}:{kind}{}", inode.owner, inode.group, inode.mode)
}

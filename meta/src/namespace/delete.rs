//! Deleting. A tree of any size is unlinked in one step, and `reclaim` frees it afterwards.

use trimaran_proto::api::Delete;
use trimaran_proto::{FsError, refusal};

use super::context::{Context, Halt, TreeCheck};
use super::permission::Purpose;
use super::resolve::Resolved;
use super::{reclaim, subtree, tree};
use crate::edits::Rules;
use crate::store::State;

pub fn delete(state: &mut State, context: Context<'_>, request: &Delete) -> Result<bool, Halt> {
    let resolved = context.caller.resolve(state, &request.path, Purpose::Change)?;
    context.caller.check_may_remove(&resolved)?;
    subtree::check(state, context, &resolved, TreeCheck::Delete)?;
    if !request.recursive && has_children(state, &resolved) {
        return Err(refusal!(DirectoryNotEmpty, "`{} is non empty': Directory is not empty", resolved.path).into());
    }
    check_unprotected(state, context.rules, &resolved)?;
    let Some(inode) = resolved.target().filter(|_| !resolved.path.is_root()) else { return Ok(false) };
    tree::detach(state, context.now, &resolved);
    reclaim::discard(state, inode);
    Ok(true)
}

pub(super) fn has_children(state: &State, resolved: &Resolved<'_>) -> bool {
    resolved.target().is_some_and(|inode| tree::beneath(state, inode).children > 0)
}

/// Refuses to remove or move a protected directory that is not empty, or anything above one.
pub(super) fn check_unprotected(state: &State, rules: &Rules, resolved: &Resolved<'_>) -> Result<(), FsError> {
    for protected in rules.protected_directories.iter().filter(|protected| protected.starts_with(&resolved.path)) {
        if has_children(state, &Resolved::new(state, protected)?) {
            let kind = if *protected == *resolved.path { "directory" } else { "subdirectory" };
            return Err(refusal!(AccessDenied, "Cannot delete/rename non-empty protected {kind} {protected}"));
        }
    }
    Ok(())
}

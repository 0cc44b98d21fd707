//! Permission checks on every directory of a tree.
//!
//! A tree whose directories are all guarded alike needs no walk. Any other is walked here if that is
//! short; if not, the leader walks a view beforehand, and apply takes its word while it still holds.

use std::sync::Arc;

use trimaran_proto::{FsError, InodeId};

use super::context::{Context, Halt, Question, TreeCheck};
use super::permission::{EXECUTE, READ, WRITE};
use super::resolve::{Resolved, children_after};
use super::tree::totals;
use crate::edits::{Caller, TreeFinding};
use crate::store::State;
use crate::store::records::Inode;

pub(super) fn check(
    state: &State,
    context: Context<'_>,
    resolved: &Resolved<'_>,
    check: TreeCheck,
) -> Result<(), Halt> {
    let Some(root) = resolved.target().filter(|root| root.is_directory() && !context.caller.exempt) else {
        return Ok(());
    };
    match context.findings.and_then(|findings| findings.tree.as_ref()).filter(|found| found.root == root.id) {
        // It was so at some moment during this call, which is all that a refusal needs.
        Some(TreeFinding { refusal: Some(refusal), .. }) => return Err(refusal.clone().into()),
        Some(found) if found.access_changed == totals(state, root.id).access_changed => return Ok(()),
        _ => {}
    }
    match walk(state, context.caller, (root.clone(), resolved.path.to_string()), check, context.walk_max) {
        Some(verdict) => Ok(verdict?),
        None => Err(Halt::Ask(Question::Tree { root: root.id, check })),
    }
}

/// Answers `Question::Tree`, however long that takes. `None` if the tree is gone.
pub fn examine(state: &State, caller: &Caller, root: InodeId, check: TreeCheck) -> Option<TreeFinding> {
    let resolved = Resolved::by_id(state, root).ok()??;
    let verdict = walk(state, caller, (resolved.target()?.clone(), resolved.path.to_string()), check, usize::MAX)?;
    Some(TreeFinding { root, access_changed: totals(state, root).access_changed, refusal: verdict.err() })
}

/// `None` if it would have to look at more than `budget` entries.
fn walk(
    state: &State,
    caller: &Caller,
    root: (Arc<Inode>, String),
    check: TreeCheck,
    mut budget: usize,
) -> Option<Result<(), FsError>> {
    let access = if check == TreeCheck::Delete { READ | WRITE | EXECUTE } else { READ | EXECUTE };
    let mut directories = vec![root];
    while let Some((directory, path)) = directories.pop() {
        let beneath = totals(state, directory.id);
        if beneath.children == 0 && check == TreeCheck::Delete {
            continue;
        }
        if !caller.may(&directory, access) {
            return Some(Err(caller.denied(&directory, &path, access)));
        }
        let sticky = check != TreeCheck::ContentSummary && caller.minds_sticky_bit(&directory);
        if !sticky && !beneath.mixed_access {
            continue;
        }
        for (name, child) in children_after(state, directory.id, "") {
            budget = budget.checked_sub(1)?;
            let child_path = || format!("{}/{name}", path.trim_end_matches('/'));
            if sticky && caller.is_stuck(&directory, &child) {
                return Some(Err(caller.stuck((&directory, &path), (&child, &child_path()))));
            }
            if child.is_directory() {
                directories.push((child, child_path()));
            }
        }
    }
    Some(Ok(()))
}

//! Renaming, in both of Hadoop's styles. It moves one record, however much lies beneath.

use std::borrow::Cow;

use trimaran_proto::api::{Rename, RenameStyle};
use trimaran_proto::{FsError, refusal};

use super::context::{Context, Halt, TreeCheck};
use super::permission::Purpose;
use super::resolve::Resolved;
use super::{delete, limits, quota, reclaim, subtree, tree};
use crate::store::State;
use crate::store::records::Usage;

pub fn rename(state: &mut State, context: Context<'_>, request: &Rename) -> Result<bool, Halt> {
    let Context { caller, rules, now, .. } = context;
    let style = request.style();
    limits::check_path_length(&request.target)?;
    let source = caller.resolve(state, &request.source, Purpose::Change)?;
    let mut target = caller.resolve(state, &request.target, Purpose::Create)?;
    if style == RenameStyle::IntoDirectory && target.target().is_some_and(|inode| inode.is_directory()) {
        target = Resolved::walk(state, Cow::Owned(target.path.join(source.name())?))?;
    }
    delete::check_unprotected(state, rules, &source)?;
    caller.check_may_remove(&source)?;
    if request.to_trash() {
        subtree::check(state, context, &source, TreeCheck::Delete)?;
    }
    caller.check_way(&target)?;
    caller.check_may_add(&target)?;

    match obstacle(state, &source, &target, style == RenameStyle::Overwrite) {
        None => {}
        Some(_) if style == RenameStyle::IntoDirectory => {
            return Ok(source.path == target.path && source.target().is_some() && !source.path.is_root());
        }
        Some(obstacle) => return Err(obstacle.into()),
    }
    if target.target().is_some() {
        // Replacing an entry removes it. HDFS forgets the sticky bit here, and lets anyone do so.
        caller.check_may_remove(&target)?;
    }
    limits::check_name(rules, &target, target.ancestors().len() - 1, target.name())?;
    let shared = source.ancestors().iter().zip(target.ancestors()).take_while(|(a, b)| a.id == b.id).count();
    if shared < source.ancestors().len().max(target.ancestors().len()) {
        limits::check_entries(state, rules, &target)?;
    }
    let inode = source.deepest();
    let replaced = target.target().map_or_else(Usage::default, |replaced| Usage::of(replaced));
    quota::check(state, &target, shared, tree::tree_usage(state, inode) - replaced)?;

    if let Some(replaced) = target.target() {
        tree::detach(state, now, &target);
        reclaim::discard(state, replaced);
    }
    let beneath = tree::detach(state, now, &source);
    tree::attach(state, now, target.ancestors(), target.name(), inode.clone(), beneath);
    Ok(true)
}

/// What the old style answers false to, and the new style throws.
fn obstacle(state: &State, source: &Resolved<'_>, target: &Resolved<'_>, overwrite: bool) -> Option<FsError> {
    let (from, to) = (&source.path, &target.path);
    let Some(inode) = source.target() else { return Some(refusal!(NotFound, "rename source {from} is not found.")) };
    Some(match target.target() {
        _ if from.is_root() => refusal!(Io, "rename source cannot be the root"),
        _ if from == to => refusal!(AlreadyExists, "The source {from} and destination {to} are the same"),
        _ if to.starts_with(from) => refusal!(Io, "Rename destination {to} is a directory or file under source {from}"),
        _ if to.is_root() => refusal!(Io, "rename destination cannot be the root"),
        Some(other) if other.is_directory() != inode.is_directory() => {
            refusal!(Io, "Source {from} and destination {to} must both be directories")
        }
        Some(_) if !overwrite => refusal!(AlreadyExists, "rename destination {to} already exists"),
        Some(_) if delete::has_children(state, target) => {
            refusal!(Io, "rename destination directory is not empty: {to}")
        }
        None if target.parent().is_none() => refusal!(NotFound, "rename destination parent {to} not found."),
        _ => return None,
    })
}

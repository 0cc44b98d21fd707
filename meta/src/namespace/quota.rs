//! Quotas, and the summaries that `du` and `count` show. All cost one look-up for each directory on the path.
//!
//! Every volume is a disk, so all space counts as that storage type's, whatever the policy.

use trimaran_proto::api::{ContentSummary, SetQuota, StorageType, StorageTypeUsage};
use trimaran_proto::{FsError, FsPath, refusal};

use super::context::{Context, Halt, TreeCheck};
use super::permission::Purpose;
use super::resolve::Resolved;
use super::{subtree, tree};
use crate::store::State;
use crate::store::records::{Extras, Inode, StorageTypeQuota, Usage};

const CLEAR: i64 = -1;

fn type_quota(extras: &Extras, storage_type: StorageType) -> Option<u64> {
    extras.storage_type_quotas.iter().find(|quota| quota.storage_type() == storage_type).map(|quota| quota.space)
}

/// Checks that the ancestors of `resolved`, but for the first `spared`, can take `growth`.
pub(super) fn check(state: &State, resolved: &Resolved<'_>, spared: usize, growth: Usage) -> Result<(), FsError> {
    check_exchange(state, resolved, spared, (Usage::default(), growth))
}

/// Checks that no ancestor of the target, which is a file, is already over its name quota.
pub(super) fn check_names(state: &State, resolved: &Resolved<'_>) -> Result<(), FsError> {
    let file = Usage { files: 1, ..Usage::default() };
    check_exchange(state, resolved, 0, (file, file))
}

fn check_exchange(
    state: &State,
    resolved: &Resolved<'_>,
    spared: usize,
    (freed, growth): (Usage, Usage),
) -> Result<(), FsError> {
    for (depth, directory) in resolved.ancestors().iter().enumerate().skip(spared).rev() {
        let Some(extras) = &directory.extras else { continue };
        let after = tree::tree_usage(state, directory) - freed + growth;
        let exceeded =
            |quota: Option<u64>, after: i64, growth: i64| quota.filter(|&quota| growth > 0 && after as u64 > quota);
        let path = || resolved.path_at(depth);
        if let Some(quota) = exceeded(extras.name_quota, after.names(), growth.names()) {
            return Err(refusal!(
                NameQuotaExceeded,
                "The NameSpace quota (directories and files) of directory {} is exceeded: quota={quota} file count={}",
                path(),
                after.names()
            ));
        }
        let space = after.space;
        if let Some(quota) = exceeded(extras.space_quota, space, growth.space) {
            return Err(refusal!(
                SpaceQuotaExceeded,
                "The DiskSpace quota of {} is exceeded: quota = {quota} B but diskspace consumed = {space} B",
                path()
            ));
        }
        if let Some(quota) = exceeded(type_quota(extras, StorageType::Disk), space, growth.space) {
            return Err(refusal!(
                StorageTypeQuotaExceeded,
                "Quota by storage type : DISK on path : {} is exceeded. quota = {quota} B but space consumed = {space} B",
                path()
            ));
        }
    }
    Ok(())
}

/// Checks that the target of `resolved` can become `inode`.
pub(super) fn check_replacement(state: &State, resolved: &Resolved<'_>, inode: &Inode) -> Result<(), FsError> {
    check(state, resolved, 0, Usage::of(inode) - Usage::of(resolved.deepest()))
}

pub fn set(state: &mut State, context: Context<'_>, request: &SetQuota) -> Result<(), FsError> {
    context.caller.check_superuser()?;
    let resolved = context.caller.resolve(state, &request.path, Purpose::Change)?;
    let (names, space) = (request.names, request.space);
    if let Some(illegal) = names.into_iter().chain(space).find(|&quota| quota < CLEAR) {
        return Err(refusal!(IllegalArgument, "Illegal value for nsQuota or ssQuota : {illegal}"));
    }
    if request.storage_type.is_some() && names.is_some() {
        return Err(refusal!(IllegalArgument, "A quota by storage type cannot come with a name quota"));
    }
    let directory =
        resolved.target().ok_or_else(|| refusal!(NotFound, "Directory does not exist: {}", resolved.path))?;
    if !directory.is_directory() {
        return Err(refusal!(NotADirectory, "`{}': Is not a directory", resolved.path));
    }
    let directory = directory.with_extras(|extras| {
        if let Some(names) = names {
            extras.name_quota = names.try_into().ok();
        }
        match (space.map(|space| u64::try_from(space).ok()), request.storage_type) {
            (None, _) => {}
            (Some(space), None) => extras.space_quota = space,
            (Some(space), Some(storage_type)) => {
                extras.storage_type_quotas.retain(|quota| quota.storage_type != storage_type);
                extras.storage_type_quotas.extend(space.map(|space| StorageTypeQuota { storage_type, space }));
            }
        }
    });
    tree::replace(state, &resolved, directory);
    Ok(())
}

pub fn content_summary(state: &State, context: Context<'_>, path: &FsPath) -> Result<ContentSummary, Halt> {
    summarize(state, context, path, TreeCheck::ContentSummary)
}

pub fn quota_usage(state: &State, context: Context<'_>, path: &FsPath) -> Result<ContentSummary, Halt> {
    summarize(state, context, path, TreeCheck::QuotaUsage)
}

fn summarize(state: &State, context: Context<'_>, path: &FsPath, check: TreeCheck) -> Result<ContentSummary, Halt> {
    let resolved = context.caller.resolve(state, path, Purpose::Read)?;
    let inode = resolved.existing()?;
    subtree::check(state, context, &resolved, check)?;
    let usage = tree::tree_usage(state, inode);
    let no_extras = Extras::default();
    let extras = inode.extras.as_deref().unwrap_or(&no_extras);
    let space = usage.space as u64;
    let by_type = |storage_type| StorageTypeUsage {
        storage_type: storage_type as i32,
        quota: type_quota(extras, storage_type),
        space: if storage_type == StorageType::Disk { space } else { 0 },
    };
    let types = [StorageType::Disk, StorageType::Ssd, StorageType::Archive, StorageType::Provided, StorageType::Nvdimm];
    Ok(ContentSummary {
        length: usage.length as u64,
        files: usage.files as u64,
        directories: usage.directories as u64,
        space,
        // HDFS's root always has a name quota, by default the largest.
        name_quota: extras.name_quota.or(resolved.path.is_root().then_some(i64::MAX as u64)),
        space_quota: extras.space_quota,
        storage_types: if extras.storage_type_quotas.is_empty() { Vec::new() } else { types.map(by_type).into() },
    })
}

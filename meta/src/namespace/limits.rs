//! Limits on paths, names, directories, blocks and replication, refused as HDFS refuses them.

use trimaran_proto::{FsError, FsPath, refusal};

use super::resolve::{RESERVED, Resolved};
use super::tree;
use crate::edits::Rules;
use crate::store::State;

const PATH_CHARACTERS_MAX: usize = 8000;
const PATH_DEPTH_MAX: usize = 1000;
/// Far above any real block, and low enough that no sum over a file's replicas overflows.
pub(super) const BLOCK_BYTES_MAX: u64 = 1 << 40;
/// For the name of a user or group, wherever it is stored.
pub(super) const PRINCIPAL_BYTES_MAX: usize = 1024;

pub(super) fn check_path_length(path: &FsPath) -> Result<(), FsError> {
    let text = path.as_str();
    let short = text.len() <= 2 * PATH_DEPTH_MAX;
    if short || (text.encode_utf16().count() <= PATH_CHARACTERS_MAX && path.components().count() <= PATH_DEPTH_MAX) {
        return Ok(());
    }
    Err(refusal!(Io, "Pathname too long.  Limit {PATH_CHARACTERS_MAX} characters, {PATH_DEPTH_MAX} levels."))
}

/// Checks a name for an entry of the directory at `depth`.
pub(super) fn check_name(rules: &Rules, resolved: &Resolved<'_>, depth: usize, name: &str) -> Result<(), FsError> {
    let (limit, length) = (rules.name_bytes_max as usize, name.len());
    if limit > 0 && length > limit {
        let directory = resolved.path_at(depth);
        return Err(refusal!(
            NameTooLong,
            "The maximum path component name limit of {name} in directory {directory} is exceeded: \
             limit={limit} length={length}"
        ));
    }
    if name == ".snapshot" || (depth == 0 && name == &RESERVED[1..]) {
        return Err(refusal!(InvalidArgument, "\"{name}\" is a reserved name."));
    }
    Ok(())
}

/// Checks that the deepest directory above the target can take one more entry.
pub(super) fn check_entries(state: &State, rules: &Rules, resolved: &Resolved<'_>) -> Result<(), FsError> {
    let Some(directory) = resolved.ancestors().last() else { return Ok(()) };
    let (limit, items) = (rules.directory_entries_max, tree::totals(state, directory.id).children);
    if items < limit {
        return Ok(());
    }
    let directory = resolved.path_at(resolved.ancestors().len() - 1);
    Err(refusal!(DirectoryFull, "The directory item limit of {directory} is exceeded: limit={limit} items={items}"))
}

pub(super) fn check_block_size(rules: &Rules, size: u64) -> Result<u64, FsError> {
    let least = rules.block_size_min.max(1);
    if size < least {
        let key = "dfs.namenode.fs-limits.min-block-size";
        return Err(refusal!(Io, "Specified block size {size} is less than configured minimum value {key}={least}"));
    }
    if size > BLOCK_BYTES_MAX {
        return Err(refusal!(Io, "Specified block size {size} is more than the maximum of {BLOCK_BYTES_MAX}"));
    }
    Ok(size)
}

pub(super) fn check_replication(rules: &Rules, replication: u32, path: &FsPath) -> Result<u32, FsError> {
    let fault = match replication {
        0 => "is less than the required minimum of 1".into(),
        _ if replication > rules.replication_max => format!("exceeds maximum of {}", rules.replication_max),
        _ => return Ok(replication),
    };
    Err(refusal!(Io, "Requested replication factor of {replication} {fault} for {path}"))
}

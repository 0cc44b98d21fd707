//! Storage policies. They are kept and reported; every volume is a disk, so none affects placement.

use trimaran_proto::api::SetStoragePolicy;
use trimaran_proto::api::StorageType::{self, Archive, Disk, Nvdimm, Provided, RamDisk, Ssd};
use trimaran_proto::{FsError, FsPath, refusal};

use super::context::Context;
use super::permission::{READ, WRITE};
use super::tree;
use crate::store::State;

pub struct Policy {
    pub id: u32,
    pub name: &'static str,
    pub preferred: &'static [StorageType],
    pub creation_fallback: &'static [StorageType],
    pub replication_fallback: &'static [StorageType],
}

pub const HOT: u32 = 7;
/// A file can get this one only when it is created, and then keeps it.
const LAZY_PERSIST: u32 = 15;

const fn policy(id: u32, name: &'static str, types: [&'static [StorageType]; 3]) -> Policy {
    Policy { id, name, preferred: types[0], creation_fallback: types[1], replication_fallback: types[2] }
}

/// HDFS's policies, under its ids.
pub static POLICIES: [Policy; 8] = [
    policy(1, "PROVIDED", [&[Provided, Disk]; 3]),
    policy(2, "COLD", [&[Archive], &[], &[]]),
    policy(5, "WARM", [&[Disk, Archive]; 3]),
    policy(HOT, "HOT", [&[Disk], &[], &[Archive]]),
    policy(10, "ONE_SSD", [&[Ssd, Disk]; 3]),
    policy(12, "ALL_SSD", [&[Ssd], &[Disk], &[Disk]]),
    policy(14, "ALL_NVDIMM", [&[Nvdimm], &[Disk], &[Disk]]),
    policy(LAZY_PERSIST, "LAZY_PERSIST", [&[RamDisk, Disk], &[Disk], &[Disk]]),
];

pub fn by_id(id: u32) -> Result<&'static Policy, FsError> {
    let found = POLICIES.iter().find(|policy| policy.id == id);
    found.ok_or_else(|| refusal!(InvalidArgument, "Cannot find a block policy with the id {id}"))
}

pub fn by_name(name: &str) -> Result<&'static Policy, FsError> {
    let found = POLICIES.iter().find(|policy| policy.name.eq_ignore_ascii_case(name));
    found.ok_or_else(|| refusal!(InvalidArgument, "Cannot find a block policy with the name {name}"))
}

pub fn set(state: &mut State, context: Context<'_>, request: &SetStoragePolicy) -> Result<(), FsError> {
    let policy = Some(request.policy).filter(|&id| id != 0);
    policy.map(by_id).transpose()?;
    let resolved = context.caller.resolve_for(state, &request.path, WRITE)?;
    let inode =
        resolved.target().ok_or_else(|| refusal!(NotFound, "File/Directory does not exist: {}", resolved.path))?;
    if !inode.is_directory() && [policy, inode.own_storage_policy()].contains(&Some(LAZY_PERSIST)) {
        return Err(refusal!(InvalidArgument, "Policy LAZY_PERSIST cannot be set or changed after file creation."));
    }
    tree::replace(state, &resolved, inode.with_extras(|extras| extras.storage_policy = policy));
    Ok(())
}

pub fn get(state: &State, context: Context<'_>, path: &FsPath) -> Result<u32, FsError> {
    let resolved = context.caller.resolve_for(state, path, READ)?;
    resolved.target().ok_or_else(|| refusal!(NotFound, "File/Directory does not exist: {}", resolved.path))?;
    Ok(Some(resolved.storage_policy()).filter(|&id| id != 0).unwrap_or(HOT))
}

//! The namespace: directories, files and their block lists, a file for each family of operations.
//!
//! Invariants:
//! - Every inode but the root has one parent, and parents lead to the root or to a detached inode.
//! - An operation makes all its checks before its first change, so a refusal leaves nothing to undo.
//! - Equal logs give equal trees: nothing here reads a clock, a setting or a random number.
//!
//! Checks come in the order in which HDFS makes them, so that both refuse with the same exception.

pub mod acl;
mod acl_edit;
pub mod append;
pub mod attributes;
pub mod concat;
mod context;
pub mod create;
pub mod delete;
mod file_blocks;
pub mod health;
mod last_block;
pub mod lease;
mod limits;
pub mod listing;
pub mod locations;
mod permission;
pub mod quota;
pub mod reclaim;
pub mod rename;
mod resolve;
pub mod restored;
pub mod status;
pub mod storage_policy;
pub mod subtree;
mod trails;
mod tree;
pub mod truncate;
pub mod upload;
pub mod write;
pub mod xattr;

pub use context::{Context, Halt, Question};

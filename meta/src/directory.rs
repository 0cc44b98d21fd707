//! A namenode's data directory, and how it comes to have a Raft id.
//!
//! Invariant: a Raft id is written only beside a log that was made for it. A namenode that has lost its log
//! therefore comes back under another id, and cannot break the promises that it made under the old one.

use std::io;
use std::path::Path;

use trimaran_proto::data_dir::{DataDir, DataDirError};
use trimaran_proto::{FsError, Name};

use crate::config::Config;
use crate::raft::{GROUP_SIZES, RaftNode};

pub const ROLE: &str = "namenode";
pub const RAFT_ID: &str = "raft-id";
/// Why the directory has no Raft id.
pub const STAGE: &str = "stage";
pub const RESTORING: &str = "restoring";
pub const BACKUP: &str = "backup";
/// In a backup: the id of the founding that its state goes back to.
pub const FOUNDING: &str = "founding";
/// Names the directory that an offline command is moving the data to.
pub const MOVING_TO: &str = "moving-to";
/// Names a namenode that was found serving a later history.
const SUPERSEDED_BY: &str = "superseded-by";
const FORMATTING: &str = "formatting";
const FOUNDER: &str = "founder";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0} is not the first of the cluster's namenodes. Only that one is formatted; the others start empty")]
    NotFirst(Name),
    #[error("{0} already holds a namenode's data; nothing was changed")]
    HoldsData(String),
    #[error("{0} is a backup; restore it into another directory")]
    IsBackup(String),
    #[error("a restore, recovery or rebuild in {0} was cut short; run it again")]
    CutShort(String),
    #[error(
        "the cluster has been restored on {0}, so this namenode's data is from a history that has ended. \
         Run `trimaran admin namenode rebuild`"
    )]
    Superseded(String),
    #[error("the site files list {0} namenodes, and a cluster has one, three or five")]
    GroupSize(usize),
    #[error(transparent)]
    DataDir(#[from] DataDirError),
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Refused(#[from] FsError),
}

pub fn shown(path: &Path) -> String {
    path.display().to_string()
}

pub fn draw_raft_id() -> io::Result<u64> {
    // Small enough for any reader of JSON.
    Ok(getrandom::u64().map_err(io::Error::other)? >> 12)
}

/// Claims an empty directory for this namenode, at `stage`.
pub fn claim(config: &Config, dir: &Path, stage: &str) -> Result<DataDir, Error> {
    let fields = [("cluster", config.cluster.to_string()), ("name", config.name.to_string()), (STAGE, stage.into())];
    DataDir::format(dir, ROLE, &fields)?;
    Ok(DataDir::open(dir, ROLE)?)
}

/// Opens the directory, formatting it if it is missing or empty.
pub fn open(config: &Config) -> Result<DataDir, Error> {
    let dir = if DataDir::is_formatted(&config.dir) {
        DataDir::open(&config.dir, ROLE)?
    } else {
        claim(config, &config.dir, FORMATTING)?
    };
    dir.expect_field("cluster", config.cluster)?;
    if dir.field::<String>(MOVING_TO).is_ok() {
        return Err(Error::CutShort(shown(&config.dir)));
    }
    if let Ok(successor) = dir.field(SUPERSEDED_BY) {
        return Err(Error::Superseded(successor));
    }
    match dir.field::<String>(STAGE).as_deref() {
        Ok(BACKUP) => return Err(Error::IsBackup(shown(&config.dir))),
        Ok(RESTORING) => return Err(Error::CutShort(shown(&config.dir))),
        Ok(FORMATTING) => {
            RaftNode::format(dir.path())?;
            dir.set_fields(&[(STAGE, None), (RAFT_ID, Some(draw_raft_id()?.to_string()))])?;
        }
        _ => {}
    }
    dir.expect_field("name", &config.name)?;
    Ok(dir)
}

/// Makes this namenode, which must have no data, the one that founds a new cluster.
pub fn format(config: &Config) -> Result<(), Error> {
    if config.members.first().is_none_or(|first| first.name != config.name) {
        return Err(Error::NotFirst(config.name.clone()));
    }
    if !GROUP_SIZES.contains(&config.members.len()) {
        return Err(Error::GroupSize(config.members.len()));
    }
    let dir = open(config)?;
    if !RaftNode::is_unused(dir.path())? {
        return Err(Error::HoldsData(shown(&config.dir)));
    }
    Ok(dir.set_fields(&[(FOUNDER, Some(true.to_string()))])?)
}

pub fn is_founder(dir: &DataDir) -> bool {
    dir.field(FOUNDER).unwrap_or(false)
}

/// Keeps the namenode from starting on this data again, even while `successor` is out of reach.
pub fn mark_superseded(dir: &DataDir, successor: &Name) -> Error {
    let successor = successor.escape_debug().to_string();
    dir.set_fields(&[(SUPERSEDED_BY, Some(successor.clone()))])
        .map_or_else(Error::from, |()| Error::Superseded(successor))
}

//! The nodes of the rig's cluster.

use std::fmt;

use serde::{Deserialize, Serialize};

pub const NAMENODES: usize = 3;
/// Two more than a block's replicas, so that pipelines and repair have somewhere to go.
pub const DATANODES: usize = 5;
/// Of each node's disk. Only what is written takes memory.
pub const DISK_BYTES: u64 = 1 << 30;

/// Each kind is numbered from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Node {
    Namenode(usize),
    Datanode(usize),
}

impl Node {
    pub fn namenodes() -> impl Iterator<Item = Self> {
        (0..NAMENODES).map(Self::Namenode)
    }

    pub fn datanodes() -> impl Iterator<Item = Self> {
        (0..DATANODES).map(Self::Datanode)
    }

    pub fn all() -> impl Iterator<Item = Self> {
        Self::namenodes().chain(Self::datanodes())
    }

    /// Its place in [`Node::all`].
    pub fn position(self) -> usize {
        match self {
            Self::Namenode(number) => number,
            Self::Datanode(number) => NAMENODES + number,
        }
    }

    /// The subcommand that runs it, which also names its directories.
    pub fn role(self) -> &'static str {
        match self {
            Self::Namenode(_) => "namenode",
            Self::Datanode(_) => "datanode",
        }
    }
}

impl fmt::Display for Node {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Namenode(number) => write!(out, "nn{}", number + 1),
            Self::Datanode(number) => write!(out, "dn{}", number + 1),
        }
    }
}

//! Proof that a run is in namespaces of its own.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use trimaran_tests::process::succeed;

use super::abilities::tool;

/// A process's mount and network namespaces.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Namespaces([PathBuf; 2]);

impl Namespaces {
    pub fn own() -> Result<Self> {
        Ok(Self([fs::read_link("/proc/self/ns/mnt")?, fs::read_link("/proc/self/ns/net")?]))
    }
}

/// Whatever mounts a disk, adds a link or changes a firewall asks for one of these.
pub struct Private(());

impl Private {
    /// Fails unless this process is the first of new namespaces, made by one that was in `outer`.
    pub fn confirm(outer: &Namespaces) -> Result<Self> {
        let shared = Namespaces::own()?.0.iter().any(|own| outer.0.contains(own));
        ensure!(!shared && std::process::id() == 1, "this run is not in namespaces of its own");
        Ok(Self(()))
    }

    /// Covers `dir` with an empty directory in memory, which only this run sees.
    pub async fn cover(&self, dir: &Path) -> Result<()> {
        fs::create_dir_all(dir)?;
        succeed(tool("mount").args(["-t", "tmpfs", "jepsen"]).arg(dir)).await.map(drop)
    }
}

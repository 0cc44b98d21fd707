//! The cluster's site files and credentials, as `trimaran init` writes them.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use tokio::process::Command;
use trimaran_tests::process::succeed;

use super::{Network, Node};

/// Timers are short, so that a run of half a minute sees leases expire, datanodes die, and scans and audits
/// go round. A datanode is dead after 5 s. Elections keep their default.
const SETTINGS: [&str; 12] = [
    "dfs.heartbeat.interval=300ms",
    "dfs.namenode.stale.datanode.interval=1500",
    "dfs.namenode.heartbeat.recheck-interval=1000",
    "trimaran.lease-soft-limit=2s",
    "dfs.namenode.lease-hard-limit-sec=8",
    "dfs.client.socket-timeout=3000",
    "trimaran.datanode.drain-timeout=1s",
    "dfs.namenode.fs-limits.min-block-size=4096",
    "dfs.blockreport.intervalMsec=15000",
    "dfs.datanode.scan.period.hours=15s",
    "dfs.datanode.directoryscan.interval=15s",
    "trimaran.checkpoint.log-bytes=2m",
];

pub struct Site(PathBuf);

impl Site {
    /// Each node keeps its data in `disks/NODE`. `settings` override the rig's own.
    pub async fn init(binary: &Path, dir: &Path, disks: &Path, network: &Network, settings: &[String]) -> Result<Self> {
        let hosts = |nodes: Vec<Node>| {
            nodes.into_iter().map(|node| network.address(node).to_string()).collect::<Vec<_>>().join(",")
        };
        let mut init = Command::new(binary);
        init.arg("init").arg(dir).arg("--state-dir").arg(disks.join("NODE"));
        init.args(["--namenodes", &hosts(Node::namenodes().collect())]);
        init.args(["--datanodes", &hosts(Node::datanodes().collect())]);
        init.args(network.trusted().map(|networks| format!("--trusted-networks={networks}")));
        init.args(SETTINGS.into_iter().chain(settings.iter().map(String::as_str)).flat_map(|it| ["--set", it]));
        succeed(&mut init).await?;

        let site = Self(dir.into());
        for node in Node::all() {
            fs::rename(dir.join(format!("hosts/{}/{}", network.address(node), node.role())), site.of(node))?;
            let file = site.of(node).join("hdfs-site.xml");
            fs::write(&file, fs::read_to_string(&file)?.replace("/NODE/", &format!("/{node}/")))?;
        }
        Ok(site)
    }

    pub fn of(&self, node: Node) -> PathBuf {
        self.0.join(node.to_string())
    }

    pub fn of_clients(&self) -> PathBuf {
        self.0.join("client")
    }
}

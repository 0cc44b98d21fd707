//! The nodes' addresses, and the switch between them.

use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tokio::sync::Mutex;
use trimaran_tests::process::succeed;

use super::abilities::tool;
use super::{Node, Private};

/// Packets from the first address to the second.
pub type Link = (Ipv4Addr, Ipv4Addr);

pub struct Network {
    subnet: [u8; 3],
    /// Absent on loopback.
    switch: Option<Switch>,
}

struct Switch {
    /// Holds a file for each node's network namespace.
    dir: PathBuf,
    /// A link is here once for each fault that cuts it.
    cut: Mutex<Vec<Link>>,
}

impl Network {
    /// Runs that go at once differ in their process ids, and so in their addresses.
    pub fn loopback() -> Self {
        let [.., high, low] = std::process::id().to_be_bytes();
        Self { subnet: [127, high.max(1), low], switch: None }
    }

    /// Gives each node a namespace on one bridge. The clients are on the bridge itself.
    pub async fn switched(_: &Private, dir: &Path) -> Result<Self> {
        let network = Self { subnet: [10, 77, 0], switch: Some(Switch { dir: dir.into(), cut: Mutex::default() }) };
        let mut script = format!(
            "ip link set lo up
             ip link add name switch up address 02:00:00:00:00:01 type bridge
             ip address add {}/24 dev switch\n",
            network.client()
        );
        for node in Node::all() {
            let address = network.address(node);
            script += &format!(
                "touch {node}
                 unshare --net={node} ip link add eth0 type veth peer name {node} netns 1
                 ip link set {node} up master switch
                 nsenter --net={node} sh -ec 'ip link set lo up; ip address add {address}/24 dev eth0; ip link set eth0 up'\n"
            );
        }
        succeed(tool("sh").args(["-ec", &script]).current_dir(dir)).await?;
        Ok(network)
    }

    fn host(&self, number: u8) -> Ipv4Addr {
        let [a, b, c] = self.subnet;
        Ipv4Addr::new(a, b, c, number)
    }

    pub fn address(&self, node: Node) -> Ipv4Addr {
        match node {
            Node::Namenode(number) => self.host(1 + number as u8),
            Node::Datanode(number) => self.host(11 + number as u8),
        }
    }

    pub fn client(&self) -> Ipv4Addr {
        self.host(100)
    }

    /// What the nodes must trust, beyond loopback.
    pub fn trusted(&self) -> Option<String> {
        self.switch.as_ref().map(|_| format!("{}/24", self.host(0)))
    }

    pub fn namespace(&self, node: Node) -> Option<PathBuf> {
        self.switch.as_ref().map(|switch| switch.dir.join(node.to_string()))
    }

    pub async fn cut(&self, links: &[Link]) -> Result<()> {
        self.change(|cut| cut.extend(links)).await
    }

    /// Undoes one [`Network::cut`]. A link that another fault has cut too stays so.
    pub async fn mend(&self, links: &[Link]) -> Result<()> {
        self.change(|cut| {
            for link in links {
                if let Some(position) = cut.iter().position(|other| other == link) {
                    cut.swap_remove(position);
                }
            }
        })
        .await
    }

    async fn change(&self, change: impl FnOnce(&mut Vec<Link>)) -> Result<()> {
        let mut cut = self.switch.as_ref().context("loopback cannot be partitioned")?.cut.lock().await;
        change(&mut cut);
        succeed(tool("nft").arg(rules(&cut))).await.map(drop)
    }
}

/// Replaces the table in one transaction. Nodes' packets pass `prerouting`, and the clients' pass `output`.
fn rules(cut: &[Link]) -> String {
    let mut rules = String::from("add table bridge jepsen; flush table bridge jepsen");
    for hook in ["prerouting", "output"] {
        rules += &format!("; add chain bridge jepsen {hook} {{ type filter hook {hook} priority 0; }}");
        for (from, to) in cut {
            rules += &format!("; add rule bridge jepsen {hook} ip saddr {from} ip daddr {to} drop");
        }
    }
    rules
}

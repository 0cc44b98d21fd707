//! The directory that `init` writes, and that `credentials` keeps up to date.
//!
//! Invariant: a node's directory is written only once the daemon's own readers have accepted its settings.

use std::fs;
use std::io::ErrorKind;
use std::net::ToSocketAddrs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use trimaran_client::ClientConfig;
use trimaran_peer::{Authority, Identity, Role};
use trimaran_proto::{ClusterId, Name};

use super::host::Host;
use super::roster::{Namenode, Roster};
use super::settings::Settings;
use crate::daemon::addresses::{self, Address};
use crate::daemon::{self, keys};

const TEMPLATE_DIR: &str = "template";
/// What a datanode leaves free on a disk that it shares with a namenode, which would stop on a full one.
const NAMENODE_ROOM: &str = "2g";

/// What clients have no use for.
const FOR_NODES: [&str; 10] = [
    keys::CLUSTER_ID,
    keys::CREDENTIALS,
    keys::TRUSTED_NETWORKS,
    keys::NAMENODE_DIR,
    keys::DATANODE_DIRS,
    keys::SUPERUSER,
    "hadoop.proxyuser",
    "trimaran.audit",
    "trimaran.backup",
    "trimaran.namenode",
];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Node {
    pub role: Role,
    pub name: Name,
    pub host: Host,
}

impl Node {
    pub fn namenode(namenode: &Namenode) -> Self {
        Self { role: Role::Namenode, name: namenode.name.as_str().into(), host: namenode.host.clone() }
    }

    pub fn datanode(host: &Host) -> Self {
        Self { role: Role::Datanode, name: format!("dn-{host}").into(), host: host.clone() }
    }
}

pub struct Home {
    pub dir: PathBuf,
    /// What every node's settings start from.
    pub template: Settings,
}

impl Home {
    pub fn open(dir: &Path) -> Result<Self> {
        let template = Settings::load(&dir.join(TEMPLATE_DIR));
        let template = template.with_context(|| format!("{} was not made by `trimaran init`", dir.display()))?;
        Ok(Self { dir: dir.into(), template })
    }

    pub fn cluster(&self) -> Result<ClusterId> {
        Ok(keys::cluster_id(&self.template.site())?)
    }

    pub fn roster(&self) -> Result<Roster> {
        Roster::read(&self.template.site())
    }

    pub fn authority_file(&self) -> PathBuf {
        self.dir.join("authority.pem")
    }

    pub fn authority(&self) -> Result<Authority> {
        Ok(Authority::open(&self.authority_file(), self.cluster()?)?)
    }

    pub fn client_dir(&self) -> PathBuf {
        self.dir.join("client")
    }

    pub fn node_dir(&self, node: &Node) -> PathBuf {
        self.dir.join(format!("hosts/{}/{}", node.host, node.role))
    }

    pub fn credentials_file(&self, node: &Node) -> PathBuf {
        self.node_dir(node).join(keys::DEFAULT_CREDENTIALS)
    }

    /// Those that have a directory here; namenodes first.
    pub fn nodes(&self) -> Result<Vec<Node>> {
        let mut nodes: Vec<Node> = self.roster()?.namenodes.iter().map(Node::namenode).collect();
        let hosts = self.dir.join("hosts");
        for entry in fs::read_dir(&hosts).with_context(|| format!("cannot read {}", hosts.display()))? {
            nodes.extend(entry?.file_name().to_str().and_then(|host| Some(Node::datanode(&host.parse().ok()?))));
        }
        nodes.retain(|node| self.node_dir(node).is_dir());
        nodes.sort();
        Ok(nodes)
    }

    pub fn find(&self, name: &str) -> Result<Node> {
        let node = self.nodes()?.into_iter().find(|node| *node.name == *name);
        node.with_context(|| {
            format!("{} has no node {name:?}; `trimaran credentials list` names them", self.dir.display())
        })
    }

    /// The settings of a new node, checked.
    pub fn settings_of(&self, node: &Node) -> Result<Settings> {
        let (mut settings, shared, listening) = (self.template.clone(), self.template.site(), node.host.listening());
        match node.role {
            Role::Namenode => {
                settings.remove(&[keys::DATANODE_DIRS]);
                settings.set(keys::NAMENODE_ID, &node.name);
                for key in [keys::NAMENODE_RPC_BIND, keys::NAMENODE_HTTP_BIND, keys::NAMENODE_PEER_BIND] {
                    if shared.text(key)?.is_none() {
                        settings.set(key, &listening);
                    }
                }
            }
            Role::Datanode => {
                settings.remove(&[keys::NAMENODE_DIR]);
                settings.set(keys::DATANODE_HOST, &node.host);
                if shared.text(keys::DATANODE_RESERVED)?.is_none() && self.sits_beside_namenode(node)? {
                    settings.set(keys::DATANODE_RESERVED, NAMENODE_ROOM);
                }
                for (key, port) in addresses::DATANODE_PORTS {
                    settings.set(
                        key,
                        listening.with_port(Address::read(&shared, key, addresses::EVERY_INTERFACE, port)?.port),
                    );
                }
            }
        }
        let check = || {
            settings.render()?;
            daemon::check(node.role, &settings.site())?;
            self.check_trusted(&node.host)
        };
        check().with_context(|| format!("{} on {} could not run", node.name, node.host))?;
        Ok(settings)
    }

    /// Whether a datanode has a volume next to a namenode's directory, as it has by default.
    fn sits_beside_namenode(&self, datanode: &Node) -> Result<bool> {
        let site = self.template.site();
        let (volumes, namenode_dirs) = (site.directories(keys::DATANODE_DIRS)?, site.directories(keys::NAMENODE_DIR)?);
        let is_beside = |volume: &PathBuf| namenode_dirs.iter().any(|dir| dir.parent() == volume.parent());
        Ok(volumes.iter().any(is_beside) && self.roster()?.namenodes.iter().any(|it| it.host == datanode.host))
    }

    /// Nodes are each other's clients. A name may not resolve yet, or to something else here than elsewhere.
    fn check_trusted(&self, host: &Host) -> Result<()> {
        let trusted = addresses::trusted_networks(&self.template.site())?;
        let found: Vec<_> = host.with_port(0).to_socket_addrs().into_iter().flatten().map(|it| it.ip()).collect();
        if !found.is_empty() && !found.iter().any(|ip| trusted.contains(*ip)) {
            ensure!(host.ip().is_none(), "{host} is not in the trusted networks");
            tracing::warn!("{host} resolves here to {}, which is not in the trusted networks", found[0]);
        }
        Ok(())
    }

    pub fn client_settings(&self) -> Result<Settings> {
        let mut settings = self.template.clone();
        settings.remove(&FOR_NODES);
        ClientConfig::from_site(&settings.site())?;
        Ok(settings)
    }

    pub fn write_template(&self) -> Result<()> {
        self.template.write(&self.dir.join(TEMPLATE_DIR))
    }

    pub fn issue(&self, authority: &Authority, node: &Node, validity: Duration) -> Result<Identity> {
        Ok(authority.issue(&self.credentials_file(node), node.role, &node.name, validity)?)
    }

    /// Brings every directory here into line with the template's namenodes, and keeps their other settings.
    pub fn spread_roster(&self) -> Result<()> {
        let (roster, shared) = (self.roster()?, [self.client_dir(), self.dir.join(TEMPLATE_DIR)]);
        for dir in self.nodes()?.iter().map(|node| self.node_dir(node)).chain(shared) {
            let mut settings = Settings::load(&dir)?;
            roster.apply(&mut settings);
            if dir == self.client_dir() {
                settings.remove(&[keys::NAMENODE_PEER]);
            }
            settings.amend(&dir)?;
        }
        Ok(())
    }

    pub fn remove(&self, node: &Node) -> Result<()> {
        let dir = self.node_dir(node);
        fs::remove_dir_all(&dir).with_context(|| format!("cannot remove {}", dir.display()))?;
        match dir.parent().map(fs::remove_dir) {
            Some(Err(error)) if error.kind() != ErrorKind::DirectoryNotEmpty => Err(error.into()),
            _ => Ok(()),
        }
    }
}

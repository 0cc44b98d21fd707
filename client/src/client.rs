//! The handle on a cluster, and its untyped calls.

use std::fmt;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use trimaran_proto::ClusterId;
use trimaran_proto::api::{NamenodeStatus, Nothing, Request, ServerDefaults, query, reply, request};
use trimaran_proto::transfer::Dialer;

use crate::namenodes::Namenodes;
use crate::{ClientConfig, Error, Result, SiteConfig};

/// Takes the one kind of reply that a call can have.
macro_rules! expect_reply {
    ($reply:expr, $kind:ident) => {
        match $reply {
            trimaran_proto::api::reply::Kind::$kind(inner) => Ok(inner),
            _ => Err($crate::Error::UnexpectedReply),
        }
    };
}
pub(crate) use expect_reply;

/// A handle on one cluster, as one user. Clones share their connections, which are made on first use.
#[derive(Clone)]
pub struct Client(Arc<Shared>);

struct Shared {
    config: ClientConfig,
    namenodes: Namenodes,
    dialer: Dialer,
    cluster: OnceLock<ClusterId>,
}

impl Client {
    /// A client with exactly this configuration.
    pub fn new(config: ClientConfig) -> Self {
        let (namenodes, dialer) = (Namenodes::new(&config), Dialer::new(config.datanode_timeout));
        Self(Arc::new(Shared { config, namenodes, dialer, cluster: OnceLock::new() }))
    }

    /// A client of the default cluster in the site files under `dir`.
    pub fn from_conf_dir(dir: impl AsRef<Path>) -> Result<Self> {
        Ok(Self::new(ClientConfig::from_site(&SiteConfig::load(dir)?)?))
    }

    /// A client of the cluster that `HADOOP_CONF_DIR` names.
    pub fn from_env() -> Result<Self> {
        let unset = || SiteConfig::default().error("HADOOP_CONF_DIR", "it names the directory of the site files");
        Self::from_conf_dir(SiteConfig::dir_from_env().ok_or_else(unset).map_err(Error::Site)?)
    }

    /// What this client was made with.
    pub fn config(&self) -> &ClientConfig {
        &self.0.config
    }

    /// Makes any call, through whichever namenode can serve it. A mutation takes effect at most once.
    pub async fn call(&self, request: impl Into<Request>) -> Result<reply::Kind> {
        self.0.namenodes.call(request.into()).await
    }

    /// Makes a call once, at the namenode with this index in [`ClientConfig::namenodes`].
    pub async fn call_namenode(&self, index: usize, request: impl Into<Request>) -> Result<reply::Kind> {
        self.0.namenodes.call_one(index, request.into()).await
    }

    /// How the namenode with this index sees itself and the cluster.
    pub async fn describe_namenode(&self, index: usize) -> Result<NamenodeStatus> {
        expect_reply!(self.call_namenode(index, request::Kind::DescribeNamenode(Nothing {})).await?, Namenode)
    }

    /// The cluster's id and its defaults for new files.
    pub async fn server_defaults(&self) -> Result<ServerDefaults> {
        expect_reply!(self.call(query::Kind::ServerDefaults(Nothing {})).await?, Defaults)
    }

    /// Datanodes know a block by this id as well as its own.
    pub(crate) async fn cluster(&self) -> Result<ClusterId> {
        if let Some(cluster) = self.0.cluster.get() {
            return Ok(*cluster);
        }
        // Callers ask side by side: in a queue, their deadlines would add up.
        let cluster = self.server_defaults().await?.cluster;
        Ok(*self.0.cluster.get_or_init(|| cluster))
    }

    pub(crate) fn dialer(&self) -> &Dialer {
        &self.0.dialer
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Client").field(self.config()).finish()
    }
}

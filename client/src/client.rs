//! The handle on a cluster, and its untyped calls.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use trimaran_proto::api::{NamenodeStatus, Nothing, Request, reply, request};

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
}

impl Client {
    /// A client with exactly this configuration.
    pub fn new(config: ClientConfig) -> Self {
        Self(Arc::new(Shared { namenodes: Namenodes::new(&config), config }))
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
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Client").field(self.config()).finish()
    }
}

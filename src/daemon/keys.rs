//! The keys that say where a node is and whom it talks to, and the readers that both daemons share.

use std::fmt::Display;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use trimaran_client::{SiteConfig, SiteError};
use trimaran_proto::ClusterId;

pub const DEFAULT_FS: &str = "fs.defaultFS";
pub const NAMESERVICES: &str = "dfs.nameservices";
pub const FAILOVER_PROVIDER: &str = "dfs.client.failover.proxy.provider";
pub const CREDENTIALS: &str = "trimaran.credentials";
pub const TRUSTED_NETWORKS: &str = "trimaran.trusted-networks";
pub const CLUSTER_ID: &str = "trimaran.cluster-id";
pub const SUPERUSER: &str = "trimaran.superuser";
pub const NAMENODES: &str = "dfs.ha.namenodes";
pub const NAMENODE_ID: &str = "dfs.ha.namenode.id";
pub const NAMENODE_DIR: &str = "dfs.namenode.name.dir";
pub const NAMENODE_RPC: &str = "dfs.namenode.rpc-address";
pub const NAMENODE_HTTP: &str = "dfs.namenode.http-address";
pub const NAMENODE_PEER: &str = "trimaran.namenode.peer-address";
pub const NAMENODE_RPC_BIND: &str = "dfs.namenode.rpc-bind-host";
pub const NAMENODE_HTTP_BIND: &str = "dfs.namenode.http-bind-host";
pub const NAMENODE_PEER_BIND: &str = "trimaran.namenode.peer-bind-host";
pub const DATANODE_DIRS: &str = "dfs.datanode.data.dir";
pub const DATANODE_TRANSFER: &str = "dfs.datanode.address";
pub const DATANODE_RPC: &str = "dfs.datanode.ipc.address";
pub const DATANODE_HTTP: &str = "dfs.datanode.http.address";
pub const DATANODE_HOST: &str = "dfs.datanode.hostname";
pub const DATANODE_RESERVED: &str = "dfs.datanode.du.reserved";
pub const DATANODE_RACK: &str = "trimaran.datanode.rack";

pub const DEFAULT_RACK: &str = "/default-rack";
pub const DEFAULT_CREDENTIALS: &str = "credentials.pem";
pub const USUAL_FAILOVER_PROVIDER: &str = "org.apache.hadoop.hdfs.server.namenode.ha.ConfiguredFailoverProxyProvider";

/// A comma or `${` in a file's name would mean something else in a site file.
const ESCAPED_IN_URI: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

pub const MILLISECOND: Duration = Duration::from_millis(1);
pub const SECOND: Duration = Duration::from_secs(1);
pub const MINUTE: Duration = Duration::from_secs(60);

/// Whether `key` is `family`, or that with a suffix such as `.NAMESERVICE.NAME`.
pub fn is_in_family(key: &str, family: &str) -> bool {
    key.strip_prefix(family).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

pub fn required<T, E: Display>(
    site: &SiteConfig,
    key: &str,
    parse: impl FnOnce(&str) -> Result<T, E>,
) -> Result<T, SiteError> {
    site.parsed(key, parse)?.ok_or_else(|| site.error(key, "this node needs it"))
}

/// What `read` finds under `key`, or else `default`. Zero is refused.
pub fn positive<T: Default + PartialEq>(
    site: &SiteConfig,
    key: &str,
    read: impl FnOnce(&SiteConfig, &str) -> Result<Option<T>, SiteError>,
    default: T,
) -> Result<T, SiteError> {
    match read(site, key)? {
        Some(value) if value == T::default() => Err(site.error(key, "it must be above zero")),
        value => Ok(value.unwrap_or(default)),
    }
}

/// A reader of times whose bare numbers count in `unit`.
pub fn time_in(unit: Duration) -> impl Fn(&SiteConfig, &str) -> Result<Option<Duration>, SiteError> {
    move |site, key| site.duration(key, unit)
}

pub fn cluster_id(site: &SiteConfig) -> Result<ClusterId, SiteError> {
    required(site, CLUSTER_ID, str::parse)
}

/// An absolute path, as [`SiteConfig::directories`] reads it back.
pub fn file_uri(path: &Path) -> String {
    format!("file://{}", percent_encode(path.as_os_str().as_bytes(), ESCAPED_IN_URI))
}

/// Relative to the configuration directory, unless [`super::load`] has made it absolute.
pub fn credentials_file(site: &SiteConfig) -> Result<PathBuf, SiteError> {
    match &site.directories(CREDENTIALS)?[..] {
        [] => Ok(DEFAULT_CREDENTIALS.into()),
        [file] => Ok(file.clone()),
        _ => Err(site.error(CREDENTIALS, "expected one file")),
    }
}

pub fn namenode_names(site: &SiteConfig, service: &str) -> Result<Vec<String>, SiteError> {
    let key = format!("{NAMENODES}.{service}");
    let names = site.list(&key)?;
    if names.is_empty() {
        return Err(site.error(&key, "it lists the namenodes"));
    }
    if names.iter().enumerate().any(|(at, name)| names[..at].contains(name)) {
        return Err(site.error(&key, "a namenode is listed twice"));
    }
    Ok(names)
}

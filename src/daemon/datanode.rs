//! From site files to a datanode's configuration.

use trimaran_client::{SiteConfig, SiteError};
use trimaran_datanode::{Config, Settings};

use super::keys::{self, MILLISECOND, SECOND, positive, time_in};
use super::security;

pub fn config(site: &SiteConfig) -> Result<Config, SiteError> {
    security::refuse_unsupported(site)?;
    let Ok([dir]) = <[_; 1]>::try_from(site.directories(keys::DATANODE_DIRS)?) else {
        return Err(site.error(keys::DATANODE_DIRS, "expected exactly one directory"));
    };
    Ok(Config {
        cluster: keys::cluster_id(site)?,
        dir,
        transfer_address: keys::listening_address(site, keys::DATANODE_TRANSFER)?,
        rpc_address: keys::listening_address(site, keys::DATANODE_RPC)?,
        http_address: keys::listening_address(site, keys::DATANODE_HTTP)?,
        host: site.text(keys::DATANODE_HOST)?.as_deref().unwrap_or("localhost").into(),
        rack: site.text(keys::DATANODE_RACK)?.as_deref().unwrap_or(keys::DEFAULT_RACK).into(),
        namenodes: keys::members(site)?.into_iter().map(|member| member.peer_address).collect(),
        settings: settings(site)?,
    })
}

fn settings(site: &SiteConfig) -> Result<Settings, SiteError> {
    let default = Settings::default();
    let time = |key, unit, default| positive(site, key, time_in(unit), default);
    let count =
        |key, default| positive(site, key, SiteConfig::integer::<u32>, default as u32).map(|count| count as usize);
    Ok(Settings {
        heartbeat_interval: time("dfs.heartbeat.interval", SECOND, default.heartbeat_interval)?,
        connections_max: count("dfs.datanode.max.transfer.threads", default.connections_max)?,
        socket_timeout: time("dfs.client.socket-timeout", MILLISECOND, default.socket_timeout)?,
        write_timeout: time("dfs.datanode.socket.write.timeout", MILLISECOND, default.write_timeout)?,
        reserved_bytes: site.size("dfs.datanode.du.reserved")?.unwrap_or(default.reserved_bytes),
    })
}

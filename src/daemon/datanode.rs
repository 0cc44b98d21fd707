//! From site files to a datanode's configuration.

use std::num::NonZeroU64;
use std::path::PathBuf;
use std::time::Duration;

use trimaran_client::{SiteConfig, SiteError, parse_duration};
use trimaran_datanode::{Config, Settings};
use trimaran_peer::Credentials;

use super::addresses::{self, Address};
use super::keys::{self, MILLISECOND, SECOND, positive, time_in};
use super::security;

const NO_LIMIT: Duration = Duration::from_hours(365 * 24);

pub fn config(site: &SiteConfig) -> Result<Config, SiteError> {
    security::refuse_unsupported(site)?;
    let dirs = site.directories(keys::DATANODE_DIRS)?;
    if dirs.is_empty() {
        return Err(site.error(keys::DATANODE_DIRS, "expected one directory for each volume"));
    }
    let nested = |(at, dir): (usize, &PathBuf)| dirs[..at].iter().any(|it| it.starts_with(dir) || dir.starts_with(it));
    if dirs.iter().enumerate().any(nested) {
        return Err(site.error(keys::DATANODE_DIRS, "a directory is listed twice, or lies inside another"));
    }
    let [transfer_address, rpc_address, http_address] = addresses::DATANODE_PORTS
        .map(|(key, port)| Address::read(site, key, addresses::EVERY_INTERFACE, port)?.resolve(site, key));
    let (cluster, transfer_address, rpc_address) = (keys::cluster_id(site)?, transfer_address?, rpc_address?);
    let host = site.text(keys::DATANODE_HOST)?.or_else(host_name);
    Ok(Config {
        cluster,
        dirs,
        transfer_address,
        rpc_address,
        http_address: http_address?,
        trusted: addresses::trusted_at(site, &[transfer_address, rpc_address])?,
        credentials: Credentials::of_datanode(keys::credentials_file(site)?, cluster),
        host: host.ok_or_else(|| site.error(keys::DATANODE_HOST, "this machine has no name"))?.into(),
        rack: site.text(keys::DATANODE_RACK)?.as_deref().unwrap_or(keys::DEFAULT_RACK).into(),
        namenodes: addresses::members(site)?.into_iter().map(|member| member.peer_address).collect(),
        settings: settings(site)?,
    })
}

fn host_name() -> Option<String> {
    let name = std::fs::read_to_string("/proc/sys/kernel/hostname").ok()?;
    Some(name.trim().to_owned()).filter(|name| !name.is_empty())
}

fn settings(site: &SiteConfig) -> Result<Settings, SiteError> {
    let default = Settings::default();
    let time = |key, unit, default| positive(site, key, time_in(unit), default);
    let count =
        |key, default| positive(site, key, SiteConfig::integer::<u32>, default as u32).map(|count| count as usize);
    // Zero stands for none.
    let optional = |key, default| Ok::<_, SiteError>(site.size(key)?.map_or(default, NonZeroU64::new));
    // As in HDFS, zero stands for no limit.
    let write_timeout =
        site.duration("dfs.datanode.socket.write.timeout", MILLISECOND)?.unwrap_or(default.write_timeout);
    let scan_bandwidth = optional("dfs.block.scanner.volume.bytes.per.second", default.scan_bandwidth)?;
    // As in HDFS, zero stands for the default, and less for never.
    let scan_period = site.parsed("dfs.datanode.scan.period.hours", |text| match text.parse::<i64>() {
        Ok(..0) => Ok(None),
        _ => parse_duration(text, Duration::from_hours(1)).map(Some),
    })?;
    Ok(Settings {
        heartbeat_interval: time("dfs.heartbeat.interval", SECOND, default.heartbeat_interval)?,
        connections_max: count("dfs.datanode.max.transfer.threads", default.connections_max)?,
        socket_timeout: time("dfs.client.socket-timeout", MILLISECOND, default.socket_timeout)?,
        drain_timeout: time("trimaran.datanode.drain-timeout", SECOND, default.drain_timeout)?,
        write_timeout: if write_timeout.is_zero() { NO_LIMIT } else { write_timeout },
        reserved_bytes: site.size(keys::DATANODE_RESERVED)?.unwrap_or(default.reserved_bytes),
        volume_capacity: optional("trimaran.datanode.volume-capacity", None)?.map(NonZeroU64::get),
        fetch_bandwidth: optional("dfs.datanode.data.transfer.bandwidthPerSec", default.fetch_bandwidth)?,
        scan_period: scan_period.flatten().filter(|period| !period.is_zero()).unwrap_or(default.scan_period),
        scan_bandwidth: scan_bandwidth.filter(|_| scan_period != Some(None)),
        directory_scan_interval: time("dfs.datanode.directoryscan.interval", SECOND, default.directory_scan_interval)?,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn zero_and_less_mean_what_they_do_in_hdfs() {
        let with = |key, value| {
            let mut site = SiteConfig::default();
            site.set(key, value);
            settings(&site).unwrap()
        };
        let scanning = |hours| {
            let settings = with("dfs.datanode.scan.period.hours", hours);
            settings.scan_bandwidth.map(|_| settings.scan_period)
        };
        assert_eq!(scanning("2"), Some(Duration::from_hours(2)));
        assert_eq!(scanning("0"), Some(Settings::default().scan_period));
        assert_eq!(scanning("-1"), None);
        assert_eq!(with("dfs.datanode.socket.write.timeout", "0").write_timeout, NO_LIMIT);
    }
}

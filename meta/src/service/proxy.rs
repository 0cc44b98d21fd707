//! Whether one user may act for another. Denied unless configured.

use std::net::IpAddr;

use ipnet::IpNet;
use trimaran_proto::{FsError, Name, refusal};

use crate::config::ProxyUser;

fn lists(list: &[Name], name: &str) -> bool {
    list.iter().any(|entry| entry.as_str() == "*" || entry.as_str() == name)
}

async fn lists_host(hosts: &[Name], address: &str) -> bool {
    let Ok(address) = address.parse::<IpAddr>() else { return lists(hosts, "*") };
    for host in hosts {
        let matches = match host.parse::<IpNet>() {
            _ if host.as_str() == "*" => true,
            Ok(range) => range.contains(&address),
            Err(_) => tokio::net::lookup_host((host.as_str(), 0))
                .await
                .into_iter()
                .flatten()
                .any(|found| found.ip() == address),
        };
        if matches {
            return true;
        }
    }
    false
}

/// Checks that `proxy`, which `allowed` describes, may act for `user` from `address`.
pub async fn check(
    (proxy, allowed): (&Name, Option<&ProxyUser>),
    (user, groups): (&Name, &[Name]),
    address: &str,
) -> Result<(), FsError> {
    let covers = |allowed: &&ProxyUser| {
        lists(&allowed.users, user)
            || lists(&allowed.groups, "*")
            || groups.iter().any(|group| lists(&allowed.groups, group))
    };
    let Some(allowed) = allowed.filter(covers) else {
        return Err(refusal!(ProxyDenied, "User: {proxy} is not allowed to impersonate {user}"));
    };
    if lists_host(&allowed.hosts, address).await {
        return Ok(());
    }
    Err(refusal!(ProxyDenied, "Unauthorized connection for super-user: {proxy} from IP {address}"))
}

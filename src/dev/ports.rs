//! Loopback ports that no other dev cluster can take.
//!
//! A TCP port is free until its node binds it, and again while that node is down. So `dev` binds the
//! UDP port of the same number for as long as it runs, and takes a TCP port only if it gets both.

use std::collections::BTreeMap;
use std::io;
use std::net::{Ipv4Addr, TcpListener, UdpSocket};
use std::ops::Range;

use anyhow::{Context, Result};

/// Below the ports that Linux gives to outgoing connections by default.
const USUAL_RANGE: Range<u16> = 10_000..32_768;
const TRIES_MAX: usize = 1000;

/// Claims a port for each name: the one in `ports`, or else a new one, which is added.
pub fn reserve(ports: &mut BTreeMap<String, u16>, names: impl Iterator<Item = String>) -> Result<Vec<UdpSocket>> {
    let range = candidates(&std::fs::read_to_string("/proc/sys/net/ipv4/ip_local_port_range").unwrap_or_default());
    let reserve_one = |name: String| {
        if let Some(&port) = ports.get(&name) {
            return claim(port).with_context(|| format!("cannot have port {port}, which this cluster uses for {name}"));
        }
        let unused =
            (0..TRIES_MAX).map(|_| fastrand::u16(range.clone())).filter(|port| !ports.values().any(|p| p == port));
        let (port, reservation) =
            { unused }.find_map(|port| Some((port, claim(port).ok()?))).context("cannot find a free loopback port")?;
        ports.insert(name, port);
        Ok(reservation)
    };
    names.map(reserve_one).collect()
}

fn claim(port: u16) -> io::Result<UdpSocket> {
    let reservation = UdpSocket::bind((Ipv4Addr::LOCALHOST, port))?;
    TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
    Ok(reservation)
}

/// Ports below the kernel's range for outgoing connections, if that leaves a few thousand.
fn candidates(ephemeral_range: &str) -> Range<u16> {
    match ephemeral_range.split_whitespace().next().and_then(|first| first.parse::<u16>().ok()) {
        Some(first @ 15_000..) => USUAL_RANGE.start..first.min(USUAL_RANGE.end),
        Some(first @ 5_000..) => 1024..first,
        _ => USUAL_RANGE,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reserved_port_is_refused_to_another_cluster() {
        let names = || std::iter::once("nn1.rpc".to_owned());
        let mut ports = BTreeMap::new();
        let _held = reserve(&mut ports, names()).unwrap();
        let error = reserve(&mut ports, names()).unwrap_err().to_string();
        assert!(error.contains(&ports["nn1.rpc"].to_string()), "{error}");
    }

    #[test]
    fn stays_below_the_ephemeral_range() {
        assert_eq!(
            ["32768\t60999\n", "20000 60999", "9000 65500"].map(candidates),
            [USUAL_RANGE, 10_000..20_000, 1024..9000]
        );
    }
}

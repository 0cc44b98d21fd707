//! What a datanode is told when it starts.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use trimaran_proto::{ClusterId, Name};

#[derive(Clone, Debug)]
pub struct Config {
    pub cluster: ClusterId,
    /// The volume.
    pub dir: PathBuf,
    /// Its IP address is the one that clients are given. If that is unspecified, `host` is resolved.
    pub transfer_address: SocketAddr,
    pub rpc_address: SocketAddr,
    /// Only advertised: nothing listens there yet.
    pub http_address: SocketAddr,
    pub host: Name,
    pub rack: Name,
    /// The peer port of every namenode, as `host:port`.
    pub namenodes: Vec<String>,
    pub settings: Settings,
}

#[derive(Clone, Debug)]
pub struct Settings {
    /// `dfs.heartbeat.interval`
    pub heartbeat_interval: Duration,
    /// `dfs.datanode.max.transfer.threads`: connections to the transfer port, and to the RPC port.
    pub connections_max: usize,
    /// `dfs.client.socket-timeout`: how long a writer or the next datanode may stay silent.
    pub socket_timeout: Duration,
    /// `dfs.datanode.socket.write.timeout`: how long a reader may take no data.
    pub write_timeout: Duration,
    /// `dfs.datanode.du.reserved`: bytes of the file system that are not offered for replicas.
    pub reserved_bytes: u64,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            heartbeat_interval: Duration::from_secs(3),
            connections_max: 4096,
            socket_timeout: Duration::from_secs(60),
            write_timeout: Duration::from_secs(480),
            reserved_bytes: 0,
        }
    }
}

//! Connections to datanodes, kept for a moment after use: making one costs more than a small read.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::connection::Connection;
use super::error::TransferError;
use super::operation::Operation;
use super::wire::Response;
use crate::hadoop;

/// Datanodes close a connection that is idle for four seconds.
const IDLE_TIME_MAX: Duration = Duration::from_secs(3);
/// For each datanode. Every idle connection takes one of its limited places.
const IDLE_CONNECTIONS_MAX: usize = 128;
/// Each datanode of a pipeline adds this share of the timeout, which is HDFS's 5 s at its 60 s.
const EXTENSION_DIVISOR: u32 = 12;

/// Clones share their idle connections.
#[derive(Clone)]
pub struct Dialer {
    timeout: Duration,
    idle: Arc<Mutex<HashMap<SocketAddr, Vec<Idle>>>>,
}

struct Idle {
    connection: Connection,
    since: Instant,
}

impl Default for Dialer {
    fn default() -> Self {
        Self::new(Duration::from_secs(60))
    }
}

impl Dialer {
    /// `timeout` is Hadoop's `dfs.client.socket-timeout`.
    pub fn new(timeout: Duration) -> Self {
        Self { timeout, idle: Arc::default() }
    }

    /// How long to wait for a chain of datanodes. Those nearer the tail give up sooner, so the one
    /// next to a silent datanode is the first to blame it.
    pub fn patience(&self, datanodes: usize) -> Duration {
        self.timeout + self.timeout / EXTENSION_DIVISOR * datanodes as u32
    }

    /// Sends `operation` and reads the response, whatever its status. `datanodes` is how many take part.
    pub async fn call(
        &self,
        datanode: &hadoop::Datanode,
        operation: &Operation,
        datanodes: usize,
    ) -> Result<(Connection, Response), TransferError> {
        let (address, request, patience) = (address_of(datanode)?, operation.encode(), self.patience(datanodes));
        let exchange = async |mut connection: Connection| {
            connection.set_patience(patience);
            connection.outbound.send(&request).await?;
            let response = connection.inbound.message().await?;
            Ok((connection, response))
        };
        if let Some(connection) = self.take_idle(address) {
            match exchange(connection).await {
                // The datanode may have closed it while it lay idle.
                Err(TransferError::Closed | TransferError::Io(_)) => {}
                outcome => return outcome,
            }
        }
        let stream = timeout(patience, TcpStream::connect(address)).await??;
        stream.set_nodelay(true)?;
        exchange(Connection::new(stream, patience)).await
    }

    fn take_idle(&self, address: SocketAddr) -> Option<Connection> {
        let mut idle = self.idle.lock();
        let connections = idle.get_mut(&address)?;
        let newest = connections.pop()?;
        if newest.since.elapsed() < IDLE_TIME_MAX {
            return Some(newest.connection);
        }
        connections.clear();
        None
    }

    /// Takes back a connection whose operation is over.
    pub(super) fn keep(&self, address: SocketAddr, mut connection: Connection) {
        connection.inbound.shrink();
        let mut idle = self.idle.lock();
        if !idle.contains_key(&address) {
            Self::expire(&mut idle);
        }
        let connections = idle.entry(address).or_default();
        if connections.len() < IDLE_CONNECTIONS_MAX {
            connections.push(Idle { connection, since: Instant::now() });
        }
    }

    /// Closes the connections that have been idle too long to use.
    pub fn close_expired(&self) {
        Self::expire(&mut self.idle.lock());
    }

    fn expire(idle: &mut HashMap<SocketAddr, Vec<Idle>>) {
        idle.retain(|_, connections| {
            connections.retain(|idle| idle.since.elapsed() < IDLE_TIME_MAX);
            !connections.is_empty()
        });
    }
}

pub(super) fn address_of(datanode: &hadoop::Datanode) -> Result<SocketAddr, TransferError> {
    let hadoop::DatanodeAddress { ip, transfer_port, .. } = &datanode.address;
    match (ip.parse(), u16::try_from(*transfer_port)) {
        (Ok(ip), Ok(port)) => Ok(SocketAddr::new(ip, port)),
        _ => Err(TransferError::Protocol(format!("{ip:?} with port {transfer_port} is no datanode address"))),
    }
}

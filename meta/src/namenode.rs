//! Running a namenode.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use tokio::net::TcpStream;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::server::Connected;
use trimaran_proto::net::{self, Addressee};
use trimaran_proto::rpc;
use trimaran_proto::watched::Watched;

use crate::audit_log::AuditLog;
use crate::cluster::hosts_files;
use crate::cluster::topology::Topology;
use crate::config::Config;
use crate::directory::{self, Error, RAFT_ID};
use crate::grpc::{Conversations, DatanodeSessions, GrpcPort, PeerPort};
use crate::hadoop::HadoopHandler;
use crate::raft::RaftNode;
use crate::revocations::{self, Revoked};
use crate::service::{Service, Via};
use crate::{backups, duties, superseded};

/// A few for each task of a large cluster's jobs.
const CLIENT_CONNECTIONS_MAX: usize = 50_000;
/// For a new connection to say anything at all.
const FIRST_BYTE_TIMEOUT: Duration = Duration::from_secs(20);
/// How long a silent namenode may keep clients of one that is starting waiting.
const SUCCESSOR_PATIENCE: Duration = Duration::from_millis(250);

/// Serves until `stop` completes, and then hands over the lead. A fault after start-up ends the process.
pub async fn run(config: Config, stop: impl Future<Output = ()>) -> Result<(), Error> {
    let topology = Topology::new(config.settings.topology.clone())?;
    // A mistake in them is better met now than when this namenode leads.
    hosts_files::read(&config.settings.hosts_files)?;
    let dir = Arc::new(directory::open(&config)?);
    let revoked = Revoked::read(&config.dir.join(revocations::FILE))?;
    let audit_log = config.settings.audit_log.as_ref().map(AuditLog::open).transpose()?;
    let raft = RaftNode::start(dir.field(RAFT_ID)?, dir.clone(), &config).await?;
    let (clients, peers) = (net::listen(config.rpc_address)?, net::listen(config.peer_address)?);
    // The log beyond that is applied once a leader has said how much of it is committed.
    let (rpc, peer, stored_index) = (config.rpc_address, config.peer_address, raft.applied_index());
    tracing::info!(name = %config.name, cluster = %config.cluster, %rpc, %peer, stored_index, "namenode started");

    let us = Addressee::with_raft_id(config.cluster, &config.name, raft.id);
    let for_us = move |request| us.check(request);
    let (credentials, trusted) = (config.credentials.clone(), config.trusted.clone());
    let service = Service::new(config, raft, topology, audit_log);
    let judge = Arc::downgrade(&service);
    credentials.heed_revocations(move |peer| {
        revoked.covers(&peer.name, peer.issued)
            || judge.upgrade().is_none_or(|it| it.is_revoked(&peer.name, peer.issued))
    });
    let sdk = GrpcPort::start(net::grpc_server().add_service(Conversations::server(service.clone(), Via::Client)));
    let for_namenodes = net::grpc_server()
        .add_service(InterceptedService::new(service.raft.server(), for_us.clone()))
        .add_service(InterceptedService::new(Conversations::server(service.clone(), Via::Peer), for_us));
    let for_datanodes = net::grpc_server().add_service(DatanodeSessions::server(service.clone()));
    let (sdk, hadoop) = (Arc::new(sdk), HadoopHandler(service.clone()));

    tokio::spawn(service.clone().follow_raft());
    tokio::spawn(duties::run(service.clone()));
    tokio::spawn(backups::run(service.clone()));
    for file in revocations::files(&service.config) {
        tokio::spawn(revocations::copy_to(service.clone(), file));
    }
    tokio::spawn(credentials.clone().follow_file());
    PeerPort::new(credentials, for_namenodes, for_datanodes).listen(peers);
    if let Ok(Some(successor)) = tokio::time::timeout(SUCCESSOR_PATIENCE, superseded::find_successor(&service)).await {
        return Err(directory::mark_superseded(&dir, &successor));
    }
    tokio::spawn(net::accept_each(clients, trusted, CLIENT_CONNECTIONS_MAX, move |stream, peer| {
        serve_client(stream, peer, hadoop.clone(), sdk.clone())
    }));
    let founding = async {
        if directory::is_founder(&dir) {
            service.found_cluster().await;
        } else if service.raft.is_empty() {
            tracing::info!(
                "this namenode has no data; it waits for a leader to take it in, or for the first namenode, formatted, to found the cluster"
            );
        }
        std::future::pending().await
    };
    let successor = tokio::select! {
        () = founding => None,
        () = stop => None,
        successor = superseded::await_successor(&service) => Some(successor),
    };
    let ending = successor.map(|successor| directory::mark_superseded(&dir, &successor));
    if ending.is_none() {
        service.step_aside().await;
    }
    service.audit_log.iter().for_each(AuditLog::close);
    tracing::info!("namenode stopped");
    ending.map_or(Ok(()), Err)
}

/// The SDK shares the Hadoop RPC port. HTTP/2 opens with `PRI`, and Hadoop RPC with `hrpc`.
async fn serve_client(stream: TcpStream, peer: SocketAddr, hadoop: HadoopHandler, sdk: Arc<GrpcPort<TcpStream>>) {
    let mut first = [0];
    match tokio::time::timeout(FIRST_BYTE_TIMEOUT, stream.peek(&mut first)).await {
        Ok(Ok(1)) if first == *b"P" => {
            let addresses = stream.connect_info();
            sdk.serve(Watched::new(stream, addresses)).await;
        }
        Ok(Ok(1)) => rpc::serve_connection(stream, peer, &hadoop).await,
        _ => {}
    }
}

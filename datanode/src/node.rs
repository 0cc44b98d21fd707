//! Starting a datanode: its directory, its ports, and the tasks that run for as long as it does.

use std::convert::Infallible;
use std::net::IpAddr;
use std::sync::Arc;

use tokio_util::task::AbortOnDropHandle;
use trimaran_proto::data_dir::{DataDir, Layout};
use trimaran_proto::{DatanodeId, VolumeId, api, net};

use crate::config::Config;
use crate::error::Error;
use crate::rpc::ClientCalls;
use crate::session::Sessions;
use crate::stream::Streams;
use crate::threads::off_runtime;
use crate::volume::Volume;

const LAYOUT: Layout = Layout { role: "datanode", version: 1 };

/// Claims `config.dir`, which must be empty or missing, for a new datanode of the cluster.
pub fn format(config: &Config) -> Result<(), Error> {
    let fields = [
        ("cluster", config.cluster.to_string()),
        ("datanode", DatanodeId::random().to_string()),
        ("volume", VolumeId::random().to_string()),
    ];
    Ok(DataDir::format(&config.dir, LAYOUT, &fields)?)
}

/// Serves a formatted directory. It returns only if it cannot start, or its index cannot be written.
pub async fn run(config: Config) -> Result<Infallible, Error> {
    let endpoint = |address: &String| net::grpc_endpoint(address).map_err(|_| Error::NamenodeAddress(address.clone()));
    let namenodes = config.namenodes.iter().map(endpoint).collect::<Result<Vec<_>, _>>()?;
    let (id, volume) = off_runtime(open(config.clone())).await?;
    let (transfer_port, rpc_port) = (net::listen(config.transfer_address)?, net::listen(config.rpc_address)?);
    let datanode = api::Datanode {
        id,
        ip: advertised_ip(&config).await?.to_string().into(),
        host: config.host,
        transfer_port: transfer_port.local_addr()?.port().into(),
        rpc_port: rpc_port.local_addr()?.port().into(),
        http_port: config.http_address.port().into(),
        rack: config.rack,
    };
    tracing::info!(%id, volume = %volume.id(), address = %datanode.transfer_address(), "the datanode is serving");

    let settings = config.settings;
    let streams = Arc::new(Streams::new(config.cluster, volume.clone(), settings.clone()));
    let calls = Arc::new(ClientCalls::new(config.cluster, volume.clone()));
    let sessions =
        Sessions::new(config.cluster, datanode, volume.clone(), streams.clone(), settings.heartbeat_interval);
    let limit = settings.connections_max;
    let serving = async move {
        tokio::join!(
            net::accept_each(transfer_port, limit, |socket, peer| streams.clone().serve(socket, peer)),
            net::accept_each(rpc_port, limit, |socket, peer| calls.clone().serve(socket, peer)),
            streams.tidy(),
        )
    };
    // These run on the runtime's workers. Here, each connection and report would cross threads.
    let _serving = AbortOnDropHandle::new(tokio::spawn(serving));
    let _sessions = sessions.start(namenodes);
    tokio::select! {
        error = volume.failure() => Err(error.into()),
        never = volume.watch_space() => match never {},
    }
}

async fn open(config: Config) -> Result<(DatanodeId, Arc<Volume>), Error> {
    let dir = DataDir::open(&config.dir, LAYOUT)?;
    dir.expect_field("cluster", config.cluster)?;
    Ok((dir.field("datanode")?, Volume::open(dir, config.settings.reserved_bytes)?))
}

async fn advertised_ip(config: &Config) -> Result<IpAddr, Error> {
    let listening = config.transfer_address.ip();
    if !listening.is_unspecified() {
        return Ok(listening);
    }
    let resolved = tokio::net::lookup_host((config.host.as_str(), 0)).await.into_iter().flatten();
    let reachable = resolved.map(|address| address.ip()).filter(|ip| ip.is_ipv4() || listening.is_ipv6());
    reachable.min_by_key(IpAddr::is_loopback).ok_or_else(|| Error::NoAddress(config.host.to_string()))
}

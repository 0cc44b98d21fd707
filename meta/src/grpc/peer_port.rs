//! The port for other namenodes and for datanodes. A certificate's role decides which services its connection has.

use std::io;
use std::net::SocketAddr;
use std::os::fd::AsFd;
use std::sync::Arc;

use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::{Builder, Handle};
use tonic::transport::server::Router;
use trimaran_peer::{Accepted, Credentials, Role, TlsStream};
use trimaran_proto::admission::TrustedNetworks;
use trimaran_proto::net;

use super::GrpcPort;
use crate::fatal::OrStop;

/// One for each datanode, and a handful for each other namenode. Those still shaking hands count.
const CONNECTIONS_MAX: usize = 20_000;

pub struct PeerPort {
    credentials: Credentials,
    for_namenodes: GrpcPort<TlsStream>,
    for_datanodes: GrpcPort<TlsStream>,
    /// Where Raft runs.
    home: Handle,
    /// Runs handshakes and datanodes' connections. Thousands come at once after an election, and Raft's heartbeats
    /// must not queue behind them.
    crowd: Handle,
}

impl PeerPort {
    pub fn new(credentials: Credentials, for_namenodes: Router, for_datanodes: Router) -> Self {
        let home = Handle::current();
        let workers = home.metrics().num_workers();
        let crowd = Builder::new_multi_thread().worker_threads(workers).thread_name("datanodes").enable_all().build();
        // It serves until the process ends, and a task may not drop a runtime.
        let crowd = Box::leak(Box::new(crowd.or_stop("start threads"))).handle().clone();
        let for_namenodes = GrpcPort::start(for_namenodes);
        let for_datanodes = {
            let _within = crowd.enter();
            GrpcPort::start(for_datanodes)
        };
        Self { credentials, for_namenodes, for_datanodes, home, crowd }
    }

    /// A socket is watched by the runtime that made it, so the listener moves to the crowd's.
    pub fn listen(self, listener: TcpListener) {
        let (crowd, port) = (self.crowd.clone(), Arc::new(self));
        crowd.spawn(async move {
            let listener = listener.into_std().and_then(TcpListener::from_std).or_stop("listen for peers");
            let serve = move |socket, address| port.clone().serve(socket, address);
            net::accept_each(listener, TrustedNetworks::everywhere(), CONNECTIONS_MAX, serve).await;
        });
    }

    async fn serve(self: Arc<Self>, socket: TcpStream, address: SocketAddr) {
        let Some(Accepted { peer, mut stream }) = self.credentials.accept(socket, address).await else { return };
        match peer.role {
            Role::Namenode => match self.bring_home(stream.get_mut().get_mut().0) {
                Ok(()) => self.for_namenodes.serve(stream).await,
                Err(error) => tracing::warn!(%error, "cannot accept a namenode's connection"),
            },
            Role::Datanode => self.for_datanodes.serve(stream).await,
        }
    }

    fn bring_home(&self, socket: &mut TcpStream) -> io::Result<()> {
        let _within = self.home.enter();
        *socket = TcpStream::from_std(socket.as_fd().try_clone_to_owned()?.into())?;
        Ok(())
    }
}

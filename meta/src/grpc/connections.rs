//! Handing accepted connections to a gRPC server, while they still count against their port's limit.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::sync::{mpsc, oneshot};
use tokio_stream::wrappers::ReceiverStream;
use tonic::transport::server::{Connected, Router, TcpConnectInfo};

use crate::fatal::OrStop;

#[derive(Clone)]
pub struct GrpcPort {
    accepted: mpsc::Sender<io::Result<Connection>>,
}

impl GrpcPort {
    pub fn start(router: Router) -> Self {
        let (accepted, incoming) = mpsc::channel(1);
        tokio::spawn(async { router.serve_with_incoming(ReceiverStream::new(incoming)).await.or_stop("serve gRPC") });
        Self { accepted }
    }

    /// Returns when the connection ends.
    pub async fn serve(self, stream: TcpStream) {
        let (open, ended) = oneshot::channel();
        let _ = self.accepted.send(Ok(Connection { stream, _open: open })).await;
        let _ = ended.await;
    }
}

struct Connection {
    stream: TcpStream,
    _open: oneshot::Sender<()>,
}

impl Connected for Connection {
    type ConnectInfo = TcpConnectInfo;

    fn connect_info(&self) -> TcpConnectInfo {
        self.stream.connect_info()
    }
}

impl AsyncRead for Connection {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(context, buffer)
    }
}

impl AsyncWrite for Connection {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        parts: &[io::IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write_vectored(context, parts)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}

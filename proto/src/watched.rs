//! A gRPC connection that can be ended, and whose end can be awaited, after a server or channel has taken it.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::sync::oneshot;
use tonic::transport::server::{Connected, TcpConnectInfo};

pub struct Watched<S> {
    stream: S,
    addresses: TcpConnectInfo,
    fate: Fate,
    open: Option<oneshot::Sender<()>>,
}

enum Fate {
    Unlimited,
    Until(BoxFuture<'static, String>),
    Ended(String),
}

impl<S> Watched<S> {
    pub fn new(stream: S, addresses: TcpConnectInfo) -> Self {
        Self { stream, addresses, fate: Fate::Unlimited, open: None }
    }

    /// Reads fail once `ending` gives a reason. HTTP/2 is always reading, so that ends the connection.
    pub fn until(self, ending: impl Future<Output = String> + Send + 'static) -> Self {
        Self { fate: Fate::Until(ending.boxed()), ..self }
    }

    pub fn get_mut(&mut self) -> &mut S {
        &mut self.stream
    }

    /// Completes when this is dropped.
    pub fn closed(&mut self) -> impl Future<Output = ()> + use<S> {
        let (open, closed) = oneshot::channel();
        self.open = Some(open);
        closed.map(drop)
    }
}

impl<S> Connected for Watched<S> {
    type ConnectInfo = TcpConnectInfo;

    fn connect_info(&self) -> TcpConnectInfo {
        self.addresses.clone()
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for Watched<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if let Fate::Until(ending) = &mut self.fate
            && let Poll::Ready(reason) = ending.poll_unpin(context)
        {
            self.fate = Fate::Ended(reason);
        }
        if let Fate::Ended(reason) = &self.fate {
            return Poll::Ready(Err(io::Error::new(io::ErrorKind::PermissionDenied, reason.clone())));
        }
        match Pin::new(&mut self.stream).poll_read(context, buffer) {
            // TLS makes an error of a peer that has simply stopped. HTTP/2 notices a cut message by itself.
            Poll::Ready(Err(error)) if error.kind() == io::ErrorKind::UnexpectedEof => Poll::Ready(Ok(())),
            outcome => outcome,
        }
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Watched<S> {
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
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}

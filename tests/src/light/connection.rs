//! One Hadoop RPC connection, with any number of calls in flight.

use std::net::SocketAddr;

use anyhow::{Context, Result, ensure};
use bytes::{Bytes, BytesMut};
use prost::Message;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use trimaran_proto::hadoop::CLIENT_PROTOCOL;
use trimaran_proto::rpc::frame;
use trimaran_proto::rpc::wire::connection_context::Users;
use trimaran_proto::rpc::wire::reply_header::Status;
use trimaran_proto::rpc::wire::{ConnectionContext, FrameHeader, MethodHeader, ReplyHeader};
use trimaran_proto::{ClientId, ErrorKind};

use super::calls::Call;

/// The Java client's limit.
const REPLY_BYTES_MAX: usize = 128 << 20;
const READ_BYTES: usize = 32 << 10;

/// A server's answer that a call failed.
#[derive(Debug, thiserror::Error)]
#[error("{class}: {message}")]
pub struct Refusal {
    pub class: String,
    pub message: String,
}

/// Whether `error` is a server's refusal of this kind.
pub fn is_refusal(error: &anyhow::Error, kind: ErrorKind) -> bool {
    error.downcast_ref::<Refusal>().is_some_and(|refusal| refusal.class == kind.java_class())
}

/// How a call identifies itself. Attempts that differ only in `retry_count` are the same call.
#[derive(Clone, Debug)]
pub struct Attempt {
    pub client_id: Bytes,
    pub call_id: i32,
    pub retry_count: i32,
}

impl Attempt {
    /// The first try of a new client's first call.
    pub fn fresh() -> Self {
        Self { client_id: Bytes::copy_from_slice(&ClientId::random().to_bytes()), call_id: 0, retry_count: 0 }
    }

    pub fn retry(&self) -> Self {
        Self { retry_count: self.retry_count + 1, ..self.clone() }
    }

    /// Returns this attempt, and moves on to the client's next call.
    pub fn advance(&mut self) -> Self {
        let next = Self { call_id: self.call_id + 1, ..self.clone() };
        std::mem::replace(self, next)
    }

    fn header(&self) -> FrameHeader {
        FrameHeader {
            encoding: Some(frame::PROTOBUF_ENCODING),
            operation: Some(0),
            call_id: self.call_id,
            client_id: self.client_id.clone(),
            retry_count: Some(self.retry_count),
        }
    }
}

pub struct Connection {
    stream: TcpStream,
    input: BytesMut,
    output: Vec<u8>,
    next: Attempt,
}

impl Connection {
    pub async fn open(address: SocketAddr, user: &str) -> Result<Self> {
        let stream = TcpStream::connect(address).await.with_context(|| format!("cannot connect to {address}"))?;
        stream.set_nodelay(true)?;
        let next = Attempt::fresh();
        Ok(Self { stream, input: BytesMut::new(), output: Self::greeting(user), next })
    }

    /// The bytes with which `user` opens a connection.
    pub fn greeting(user: &str) -> Vec<u8> {
        let mut output = [&frame::MAGIC[..], &[frame::VERSION, 0, frame::AUTH_NONE]].concat();
        let attempt = Attempt { call_id: frame::CALL_CONTEXT, retry_count: -1, ..Attempt::fresh() };
        let users = Users { effective: Some(user.into()), real: None };
        let context = ConnectionContext { users: Some(users), protocol: Some(CLIENT_PROTOCOL.into()) };
        frame::put(&mut output, |output| {
            frame::put_delimited(output, &attempt.header());
            frame::put_delimited(output, &context);
        });
        output
    }

    /// Queues a new call, and returns its id.
    pub fn send<Q: Message, R>(&mut self, call: &Call<Q, R>) -> i32 {
        let attempt = self.next.advance();
        self.send_as(&attempt, call);
        attempt.call_id
    }

    pub fn send_as<Q: Message, R>(&mut self, attempt: &Attempt, call: &Call<Q, R>) {
        let names = MethodHeader { method: call.method.into(), protocol: call.protocol.into(), protocol_version: 1 };
        frame::put(&mut self.output, |output| {
            frame::put_delimited(output, &attempt.header());
            frame::put_delimited(output, &names);
            frame::put_delimited(output, &call.request);
        });
    }

    /// Sends the queued calls in one write.
    pub async fn flush(&mut self) -> Result<()> {
        self.stream.write_all(&self.output).await?;
        self.output.clear();
        Ok(())
    }

    /// The next reply and the id of its call, or a [`Refusal`]. Flushes when it has to wait.
    pub async fn receive<R: Message + Default>(&mut self) -> Result<(i32, R)> {
        let mut reply = loop {
            if let Some(reply) = frame::split(&mut self.input, REPLY_BYTES_MAX)? {
                break reply;
            }
            self.flush().await?;
            if self.input.capacity() - self.input.len() < READ_BYTES / 4 {
                self.input.reserve(READ_BYTES);
            }
            if self.stream.read_buf(&mut self.input).await? == 0 {
                return Err(std::io::Error::from(std::io::ErrorKind::UnexpectedEof).into());
            }
        };
        let header = ReplyHeader::decode_length_delimited(&mut reply)?;
        if header.status != Status::Success as i32 {
            return Err(Refusal { class: header.exception_class().into(), message: header.message().into() }.into());
        }
        let body = R::decode_length_delimited(&mut reply)?;
        ensure!(reply.is_empty(), "a reply has {} bytes left over", reply.len());
        Ok((header.call_id as i32, body))
    }

    pub async fn call<Q: Message, R: Message + Default>(&mut self, call: &Call<Q, R>) -> Result<R> {
        let attempt = self.next.advance();
        self.call_as(&attempt, call).await
    }

    pub async fn call_as<Q: Message, R: Message + Default>(
        &mut self,
        attempt: &Attempt,
        call: &Call<Q, R>,
    ) -> Result<R> {
        self.send_as(attempt, call);
        let (call_id, reply) = self.receive().await.context(call.method)?;
        ensure!(call_id == attempt.call_id, "call {} was answered as call {call_id}", attempt.call_id);
        Ok(reply)
    }

    /// Makes all of `calls` with up to `window` in flight, and checks each reply as it comes.
    pub async fn call_all<Q: Message, R: Message + Default>(
        &mut self,
        window: usize,
        calls: impl IntoIterator<Item = Call<Q, R>>,
        mut check: impl FnMut(R) -> Result<()>,
    ) -> Result<()> {
        let mut calls = calls.into_iter();
        let mut in_flight = calls.by_ref().take(window).map(|call| self.send(&call)).fold(0, |count, _| count + 1);
        while in_flight > 0 {
            check(self.receive().await?.1)?;
            match calls.next() {
                Some(call) => _ = self.send(&call),
                None => in_flight -= 1,
            }
        }
        Ok(())
    }
}

//! How much of a block that is still being written may be read. Only its datanodes know, and they
//! answer over Hadoop RPC.

use std::io;

use bytes::{Bytes, BytesMut};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use prost::Message;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;
use trimaran_proto::api::{Datanode, LocatedBlock};
use trimaran_proto::rpc::frame;
use trimaran_proto::rpc::wire::reply_header::Status;
use trimaran_proto::rpc::wire::{ConnectionContext, FrameHeader, MethodHeader, ReplyHeader, connection_context};
use trimaran_proto::{ClientId, ClusterId, ErrorKind, hadoop};

use crate::ClientConfig;

/// Room for an error with a stack trace.
const REPLY_BYTES_MAX: usize = 64 << 10;

#[derive(Message)]
struct Question {
    #[prost(message, required, tag = "1")]
    block: hadoop::Block,
}

#[derive(Message)]
struct Answer {
    #[prost(int64, required, tag = "1")]
    length: i64,
}

/// Takes the first answer: a flushed byte has reached every datanode of the pipeline.
pub(super) async fn of(config: &ClientConfig, cluster: ClusterId, last: &LocatedBlock) -> Result<u64, String> {
    let request = &encode(&config.user, hadoop::Block::new(cluster, last.block));
    let mut answers = FuturesUnordered::new();
    for location in &last.locations {
        let asking = timeout(config.datanode_timeout, ask(&location.datanode, request));
        answers.push(async move { (location, asking.await.unwrap_or_else(|late| Err(late.into()))) });
    }
    let mut problems = Vec::new();
    while let Some((location, answer)) = answers.next().await {
        match answer {
            Ok(Some(length)) => return Ok(length),
            Ok(None) => {}
            Err(error) => problems.push(format!("{}: {error}", location.datanode.transfer_address())),
        }
    }
    // If no datanode has a replica, the writer has not set up its pipeline yet.
    if problems.is_empty() && !last.locations.is_empty() {
        return Ok(last.block.length);
    }
    let causes = if problems.is_empty() { "it has no live replica".into() } else { problems.join("; ") };
    Err(format!("cannot learn the length of {}, which is being written: {causes}", last.block))
}

/// The preamble, the context and the one call of a connection.
fn encode(user: &str, block: hadoop::Block) -> Vec<u8> {
    let client_id = Bytes::copy_from_slice(&ClientId::random().to_bytes());
    let header = |call_id| FrameHeader {
        encoding: Some(frame::PROTOBUF_ENCODING),
        operation: Some(0),
        call_id,
        client_id: client_id.clone(),
        retry_count: None,
    };
    let protocol = hadoop::CLIENT_DATANODE_PROTOCOL;
    let mut output = [&frame::MAGIC[..], &[frame::VERSION, 0, frame::AUTH_NONE]].concat();
    frame::put(&mut output, |output| {
        let users = Some(connection_context::Users { effective: Some(user.into()), real: None });
        frame::put_delimited(output, &header(frame::CALL_CONTEXT));
        frame::put_delimited(output, &ConnectionContext { users, protocol: Some(protocol.into()) });
    });
    frame::put(&mut output, |output| {
        let method = "getReplicaVisibleLength".into();
        frame::put_delimited(output, &header(0));
        frame::put_delimited(output, &MethodHeader { method, protocol: protocol.into(), protocol_version: 1 });
        frame::put_delimited(output, &Question { block });
    });
    output
}

/// `None` if the datanode has no replica.
async fn ask(datanode: &Datanode, request: &[u8]) -> io::Result<Option<u64>> {
    let port = u16::try_from(datanode.rpc_port).map_err(io::Error::other)?;
    let mut stream = TcpStream::connect((datanode.ip.as_str(), port)).await?;
    stream.write_all(request).await?;
    let mut input = BytesMut::with_capacity(256);
    let mut reply = loop {
        match frame::split(&mut input, REPLY_BYTES_MAX).map_err(io::Error::other)? {
            Some(reply) => break reply,
            None if stream.read_buf(&mut input).await? == 0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            None => {}
        }
    };
    let header = ReplyHeader::decode_length_delimited(&mut reply)?;
    if header.status == i32::from(Status::Success) {
        let length = Answer::decode_length_delimited(reply)?.length;
        return length.try_into().map(Some).map_err(|_| io::Error::other("its replica is waiting for recovery"));
    }
    if header.exception_class() == ErrorKind::ReplicaNotFound.java_class() {
        return Ok(None);
    }
    Err(io::Error::other(header.message()))
}

//! Bad input gets an error or a closed connection, and the servers keep running.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;
use trimaran_proto::hadoop::{CLIENT_DATANODE_PROTOCOL, CLIENT_PROTOCOL, PathRequest};
use trimaran_proto::rpc::frame;
use trimaran_proto::transfer::{ClientHeader, Dialer, PacketHeader, Pipeline, Target, WriteBlock};
use trimaran_proto::{ErrorKind, checksum::Checksum};
use trimaran_tests::fixtures::noise;
use trimaran_tests::light::calls::{self, Call};
use trimaran_tests::light::{Connection, Refusal};
use trimaran_tests::{Cluster, NAMENODES};

use crate::support::*;

/// Shorter than the time after which a server drops a caller for merely being silent.
const REACTION_PATIENCE: Duration = Duration::from_secs(15);

/// Each is wrong in its own way for one kind of port, and plain garbage for the others.
fn payloads() -> Vec<(&'static str, Vec<u8>)> {
    let after_greeting = |bytes: &[u8]| [&Connection::greeting("someone"), bytes].concat();
    let mut noisy_frame = Vec::new();
    frame::put(&mut noisy_frame, |output| output.extend([0xff; 100]));
    let transfer = |opcode: u8, rest: &[u8]| [&[0, 28, opcode], rest, &[0; 64]].concat();
    vec![
        ("noise", noise(1, 64 << 10)),
        ("zeros", vec![0; 4096]),
        ("an HTTP request", b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n".to_vec()),
        ("noise in HTTP/2", [&b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"[..], &noise(2, 4096)].concat()),
        ("another RPC version", [&b"hrpc\x07\0\0"[..], &[0; 64]].concat()),
        ("a huge first RPC frame", [&b"hrpc\x09\0\0"[..], &[0x7f; 64]].concat()),
        ("a 4 GiB RPC frame", after_greeting(&[0xff; 64])),
        ("an empty RPC frame", after_greeting(&[0; 4])),
        ("an undecodable RPC frame", after_greeting(&noisy_frame)),
        ("an unknown transfer operation", transfer(99, &[])),
        ("a 4 GiB transfer request", transfer(80, &[0xff, 0xff, 0xff, 0xff, 0x0f])),
        ("an empty write request", transfer(80, &[0])),
        ("an empty read request", transfer(81, &[0])),
    ]
}

/// Keeps our side open, so that it is the payload that the server reacts to.
async fn await_reaction(address: SocketAddr, payload: &[u8]) -> Result<()> {
    let mut stream = TcpStream::connect(address).await?;
    // A reset, during either step, is a reaction too.
    let exchange = async { stream.write_all(payload).await.and(stream.read_u8().await) };
    timeout(REACTION_PATIENCE, exchange).await.map(drop).context("neither an answer nor a closed connection")
}

async fn ensure_serving(cluster: &Cluster) -> Result<()> {
    let (mut client, data) = (cluster.client()?, noise(3, 100_000));
    client.write_file("/afterwards", &data).await?;
    for namenode in NAMENODES {
        ensure_replicas_hold(&mut cluster.client_of(namenode)?, "/afterwards", &data).await?;
    }
    Ok(())
}

#[test]
fn garbage_and_oversized_frames_stop_no_server_on_any_port() {
    on_cluster(async |cluster| {
        for node in cluster.nodes() {
            let addresses = cluster.listeners(&node)?;
            assert!(addresses.len() >= 2, "{node} listens on {addresses:?}");
            for address in addresses {
                assert!(address.ip().is_loopback(), "{node} listens on {address}");
                for (what, payload) in payloads() {
                    await_reaction(address, &payload)
                        .await
                        .with_context(|| format!("{what} to {node} at {address}"))?;
                }
            }
        }
        ensure_serving(cluster).await
    });
}

#[test]
fn an_unknown_method_is_refused_and_the_connection_lives_on() {
    on_cluster(async |cluster| {
        let mut ports = Vec::new();
        for namenode in NAMENODES {
            ports.push((cluster.rpc_address(namenode)?, CLIENT_PROTOCOL));
        }
        for datanode in cluster.client()?.call(&calls::live_datanodes()).await?.datanodes {
            let address = SocketAddr::new(datanode.address.ip.parse()?, datanode.address.rpc_port.try_into()?);
            ports.push((address, CLIENT_DATANODE_PROTOCOL));
        }
        assert_eq!(ports.len(), 6);
        for (address, served) in ports {
            let mut connection = Connection::open(address, "someone").await?;
            for (protocol, class) in [(served, "Method"), ("org.example.Nothing", "Protocol"), (served, "Method")] {
                let mut call = Call::<()>::new("makeCoffee", ());
                call.protocol = protocol;
                let refusal: Refusal = connection.call(&call).await.unwrap_err().downcast()?;
                assert_eq!(refusal.class, format!("org.apache.hadoop.ipc.RpcNoSuch{class}Exception"));
            }
        }
        Ok(())
    });
}

#[test]
fn malformed_paths_and_extreme_numbers_are_refused() {
    on_cluster(async |cluster| {
        let mut client = cluster.client()?;
        for path in ["", "relative", "/a//b", "/a/../b", "/a:b", &"/x".repeat(100_000)] {
            ensure_refused(client.call(&calls::mkdirs(path)).await, ErrorKind::InvalidPath)?;
        }
        for (replication, block_size) in [(0, 1 << 20), (u32::MAX, 1 << 20), (3, 0), (3, -1), (3, i64::MIN)] {
            let mut create = calls::create("/file", "holder");
            (create.request.replication, create.request.block_size) = (replication, block_size);
            ensure_refused(client.call(&create).await, ErrorKind::Io)?;
        }
        assert!(client.list("/").await?.is_empty());

        client.write_file("/file", b"data").await?;
        for length in [-1, i64::MIN, i64::MAX] {
            ensure_refused(client.call(&calls::truncate("/file", length, "holder")).await, ErrorKind::InvalidArgument)?;
        }
        // Each of these needs more than a path.
        for method in ["create", "addBlock", "complete", "rename", "updatePipeline", "concat", "setXAttr"] {
            let call = Call::<_, ()>::new(method, PathRequest { path: "/file".into() });
            let error = client.call(&call).await.err().with_context(|| format!("{method} succeeded"))?;
            assert!(error.is::<Refusal>(), "{error:?}");
        }
        ensure_replicas_hold(&mut client, "/file", b"data").await?;
        ensure_serving(cluster).await
    });
}

#[test]
fn a_damaged_or_misplaced_packet_is_never_acked() {
    on_cluster(async |cluster| {
        let mut client = cluster.client()?;
        let data = noise(4, 512);
        let mut right = Vec::new();
        Checksum::DEFAULT.compute(&data, &mut right);
        let wrong: Vec<u8> = right.iter().map(|byte| !byte).collect();
        let packets: [(i64, &[u8]); 5] = [(0, &wrong), (0, &[]), (512, &right), (-512, &right), (i64::MAX, &right)];
        for (number, (offset, checksums)) in packets.into_iter().enumerate() {
            let lease = client.create(&format!("/{number}")).await?;
            let located = client.call(&lease.add_block(None)).await?.block;
            let request = WriteBlock::create(ClientHeader::new(located.block, "writer"), Checksum::DEFAULT);
            let targets = Target::list(located.datanodes, located.volumes);
            let mut pipeline = Pipeline::open(&Dialer::default(), &targets, request).await?;
            pipeline.packets.send_checksummed(PacketHeader { offset, ..Default::default() }, checksums, &data).await?;
            let ack = timeout(REACTION_PATIENCE, pipeline.acks.next()).await?;
            assert!(ack.is_err(), "packet {number} was acked");
        }
        ensure_serving(cluster).await
    });
}

//! Bad requests get an error or a closed connection, and the datanode carries on.

use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use trimaran_datanode::Settings;
use trimaran_proto::checksum::Checksum;
use trimaran_proto::transfer::wire::{Ack, ReadBlock, Response};
use trimaran_proto::transfer::{Connection, Dialer, Operation, PacketHeader, Status, WriteBlock};

use crate::client::{Stream, assert_holds, header, sample, write};
use crate::cluster::{Node, PATIENCE};

async fn connect(node: &Node) -> TcpStream {
    TcpStream::connect(node.target().link()).await.unwrap()
}

fn create(id: i64) -> WriteBlock {
    WriteBlock::create(header(id, 1, 0), Checksum::DEFAULT)
}

#[tokio::test]
async fn bad_operations_are_answered_with_their_cause() {
    let node = Node::new().await;
    write(&[node.target()], 1, b"data").await;
    let (mut foreign, mut chunkless) = (create(2), create(2));
    foreign.header.subject.block.pool = "BP-other".into();
    chunkless.chunking.chunk_bytes = 0;
    let far = ReadBlock { header: header(1, 1, 0), offset: u64::MAX, length: 5, ..ReadBlock::default() };
    let cases = [
        (b"GET / HTTP/1.1\r\n\r\n".to_vec(), "expected version 28"),
        (vec![0, 28, 87], "not supported"),
        (vec![0, 28, 80, 0xff, 0xff, 0xff, 0xff, 0x07], "the limit is"),
        (vec![0, 28, 81, 2, 0xff, 0xff], "failed to decode"),
        (Operation::Write(foreign).encode(), "block pool"),
        (Operation::Write(chunkless).encode(), "checksum chunk"),
        (Operation::Write(WriteBlock { stage: 2, ..create(2) }).encode(), "stage"),
        (Operation::Read(far).encode(), "has 4 bytes"),
    ];
    for (request, cause) in cases {
        let mut connection = Connection::new(connect(&node).await, PATIENCE);
        connection.outbound.send(&request).await.unwrap();
        let error = connection.inbound.message::<Response>().await.unwrap().check().unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
    assert_holds([&node], 1, 1, b"data").await;
}

#[tokio::test]
async fn bad_packets_are_refused_and_not_stored() {
    let mut node = Node::new().await;
    let packet = |offset, data_bytes, body: &[u8]| {
        let mut bytes = Vec::new();
        PacketHeader { offset, data_bytes, ..PacketHeader::default() }
            .put(body.len().saturating_sub(data_bytes as usize), &mut bytes);
        [&bytes, body].concat()
    };
    let cases = [
        (vec![0x7f, 0, 0, 0, 0, 25], Status::Error),
        (vec![0, 0, 0, 3, 0, 0], Status::Error),
        (packet(-1, 0, b""), Status::Error),
        (packet(512, 0, b""), Status::Error),
        (packet(0, 1, b"x"), Status::Error),
        (packet(0, 1, b"crc?x"), Status::ErrorChecksum),
    ];
    for (id, (bytes, status)) in (1..).zip(cases) {
        let (mut connection, _) =
            Dialer::default().call(&node.target().datanode, &Operation::Write(create(id)), 1).await.unwrap();
        connection.outbound.send(&bytes).await.unwrap();
        assert_eq!(connection.inbound.message::<Ack>().await.unwrap().statuses, [status as i32], "case {id}");
        assert_eq!(node.recover(id, 2, None).await, "BEING_WRITTEN 1 0");
    }
}

#[tokio::test]
async fn damaged_streams_never_stop_the_datanode() {
    let (node, mut random, data) = (Node::new().await, fastrand::Rng::with_seed(4), sample(600));
    for id in 1..300 {
        let mut bytes = Operation::Write(create(id)).encode();
        for header in [
            PacketHeader { data_bytes: 600, ..Default::default() },
            PacketHeader { offset: 600, last: true, ..Default::default() },
        ] {
            let data = &data[..header.data_bytes as usize];
            header.put(Checksum::DEFAULT.size_for(data.len()), &mut bytes);
            Checksum::DEFAULT.compute(data, &mut bytes);
            bytes.extend(data);
        }
        bytes[random.usize(0..120)] = random.u8(..);
        let mut socket = connect(&node).await;
        socket.write_all(&bytes).await.unwrap();
        let _ = socket.shutdown().await;
        let _ = socket.read_to_end(&mut Vec::new()).await;
    }
    write(&[node.target()], 1 << 40, &data).await;
    assert_holds([&node], 1 << 40, 1, &data).await;
}

#[tokio::test]
async fn the_largest_packet_is_taken() {
    let (node, data) = (Node::new().await, sample(16_600_000));
    let mut stream = Stream::create(&[node.target()], 1).await.unwrap();
    stream.exchange(vec![(PacketHeader::default(), &data)]).await.unwrap();
    assert_holds([&node], 1, 1, &data).await;
}

#[tokio::test]
async fn connections_are_limited_and_idle_ones_expire() {
    let limited = Node::with(Settings { connections_max: 1, ..Settings::default() }).await;
    let _held = Stream::create(&[limited.target()], 1).await.unwrap();
    assert!(Stream::create(&[limited.target()], 2).await.is_err());
    let impatient = Node::with(Settings { socket_timeout: Duration::from_millis(50), ..Settings::default() }).await;
    let mut idle = connect(&impatient).await;
    assert_eq!(tokio::time::timeout(PATIENCE, idle.read(&mut [0])).await.unwrap().unwrap(), 0);
}

//! Write pipelines: every stage, partial chunks, and blame.

use std::time::Duration;

use trimaran_datanode::Settings;
use trimaran_proto::checksum::{Checksum, Crc};
use trimaran_proto::datanode::to_datanode::Kind;
use trimaran_proto::transfer::wire::{Response, TransferBlock};
use trimaran_proto::transfer::{
    Connection, Dialer, HEARTBEAT_SEQUENCE, Operation, PacketHeader, Pipeline, Stage, WriteBlock,
};

use crate::client::{SIZES, Stream, assert_holds, header, read, sample, targets, write};
use crate::cluster::{Node, PATIENCE};

#[tokio::test]
async fn blocks_of_every_size_reach_all_three_and_are_reported() {
    let mut nodes = Node::three().await;
    for (id, size) in (1..).zip([0, 1, 512, 4096, 128 << 10, (128 << 10) + 1, 9_000_001]) {
        let data = sample(size);
        write(&targets(&nodes), id, &data).await;
        assert_holds(&nodes, id, 1, &data).await;
        for node in &mut nodes {
            assert!(node.reports().await.1.contains(&(id, 1, size as u64)));
            node.order(Kind::ReportsCommitted(id as u64));
            assert_eq!(node.files(id)[0].exists(), size > 128 << 10);
        }
    }
    assert!(Stream::create(&targets(&nodes), 2).await.is_err());
}

#[tokio::test]
async fn one_connection_carries_many_writes() {
    let (nodes, dialer) = (Node::three().await, Dialer::default());
    for (id, size) in (1..).zip([10, 300_000, 10, 300_000]) {
        let (data, request) = (sample(size), WriteBlock::create(header(id, 1, 0), Checksum::DEFAULT));
        let mut pipeline = Pipeline::open(&dialer, &targets(&nodes), request).await.unwrap();
        let last = PacketHeader { offset: size as i64, sequence: 1, last: true, ..PacketHeader::default() };
        pipeline
            .packets
            .send(&[(PacketHeader::default(), &data), (PacketHeader::HEARTBEAT, &[]), (last, &[])])
            .await
            .unwrap();
        for sequence in [0, HEARTBEAT_SEQUENCE, 1] {
            assert_eq!(pipeline.acks.next().await.unwrap(), sequence);
        }
        pipeline.release(&dialer);
        assert_holds(&nodes, id, 1, &data).await;
    }
}

#[tokio::test]
async fn flushes_inside_a_chunk_are_readable_at_once() {
    let (nodes, data, mut random) = (Node::three().await, sample(400_000), fastrand::Rng::with_seed(2));
    let (mut stream, mut length) = (Stream::create(&targets(&nodes), 1).await.unwrap(), 0);
    for step in 0..60 {
        let end = length + if step == 40 { 200_000 } else { random.usize(0..900) };
        match step % 3 {
            0 => stream.append(&data, length..end).await,
            kind => stream.flush(&data, length..end, kind == 2).await,
        }
        length = end;
        assert_holds([&nodes[step % 3]], 1, 1, &data[..length]).await;
    }
    stream.close(length).await.unwrap();
    assert_holds(&nodes, 1, 1, &data[..length]).await;
}

#[tokio::test]
async fn thousands_of_tiny_packets_in_one_write_are_all_acked() {
    let (nodes, data) = (Node::three().await, sample(5000));
    let mut stream = Stream::create(&targets(&nodes), 1).await.unwrap();
    let packet =
        |offset: usize| (PacketHeader { offset: offset as i64, ..PacketHeader::default() }, &data[offset..=offset]);
    stream.exchange((0..data.len()).map(packet).collect()).await.unwrap();
    assert_holds(&nodes, 1, 1, &data).await;
}

#[tokio::test]
async fn appends_keep_the_replicas_own_checksums() {
    let nodes = Node::three().await;
    let crc32 = Checksum::new(Some(Crc::Crc32), 512).unwrap();
    for (id, (size, first)) in (1..).zip(SIZES.into_iter().zip([crc32, Checksum::NULL])) {
        let data = sample(size + 200_000);
        let mut stream = Stream::open(&targets(&nodes), WriteBlock::create(header(id, 1, 0), first)).await.unwrap();
        stream.flush(&data, 0..size, false).await;
        stream.close(size).await.unwrap();
        assert!(Stream::resume(&targets(&nodes), id, Stage::Append, [1, 2], [size - 1; 2]).await.is_err());
        // The first keeps the stamp, as hdfs-native and the Go client do.
        for (stage, stamp, range) in
            [(Stage::Append, 1, size..size + 7), (Stage::AppendRecovery, 2, size + 7..data.len())]
        {
            let mut stream = Stream::resume(&targets(&nodes), id, stage, [1, stamp], [range.start; 2]).await.unwrap();
            stream.append(&data, range.clone()).await;
            stream.close(range.end).await.unwrap();
            assert_holds(&nodes, id, stamp, &data[..range.end]).await;
        }
    }
}

#[tokio::test]
async fn a_writer_survives_the_death_of_any_member() {
    let (mut nodes, mut spare, mut id) = (Node::three().await, Node::new().await, 0);
    for (victim, size) in [0, 1, 2].into_iter().flat_map(|victim| SIZES.map(|size| (victim, size))) {
        id += 1;
        let (data, mut members) = (sample(size + 2000), targets(&nodes));
        let mut stream = Stream::create(&members, id).await.unwrap();
        stream.flush(&data, 0..size, false).await;
        nodes[victim].kill();
        let error = stream.send(&data, size / 512 * 512..size + 1000, false).await.unwrap_err();
        assert_eq!(error.culprit, victim, "{error}");
        assert_eq!(Stream::create(&members, 100 + id).await.err().unwrap().culprit, victim);

        members.remove(victim);
        let copy = Operation::Transfer(TransferBlock::new(header(id, 1, size), &[spare.target()]));
        Dialer::default().call(&members[0].datanode, &copy, 2).await.unwrap().1.check().unwrap();
        members.push(spare.target());
        let mut stream =
            Stream::resume(&members, id, Stage::StreamingRecovery, [1, 2], [size, size + 1000]).await.unwrap();
        stream.flush(&data, size..data.len(), false).await;
        stream.close(data.len()).await.unwrap();
        assert!(spare.reports().await.1.contains(&(id, 2, data.len() as u64)));
        spare.order(Kind::ReportsCommitted(id as u64));

        nodes[victim].start().await;
        assert!(read(&nodes[victim], id, 2, 0..1).await.is_err());
        assert_holds([&nodes[(victim + 1) % 3], &nodes[(victim + 2) % 3], &spare], id, 2, &data).await;
    }
}

#[tokio::test]
async fn close_recovery_finalizes_open_and_finalized_replicas_alike() {
    let (mut nodes, data) = (Node::three().await, sample(SIZES[1]));
    write(&[nodes[0].target()], 1, &data).await;
    assert_eq!(nodes[0].reports().await.1, [(1, 1, data.len() as u64)]);
    let mut old = Stream::create(&[nodes[1].target()], 1).await.unwrap();
    old.flush(&data, 0..data.len(), false).await;
    let copy = Operation::Transfer(TransferBlock::new(header(1, 1, data.len()), &[nodes[2].target()]));
    Dialer::default().call(&nodes[0].target().datanode, &copy, 2).await.unwrap().1.check().unwrap();
    Stream::resume(&targets(&nodes), 1, Stage::CloseRecovery, [1, 2], [data.len(); 2]).await.unwrap();
    for node in &mut nodes {
        assert!(node.reports().await.1.contains(&(1, 2, data.len() as u64)));
    }
    assert!(old.close(data.len()).await.is_err());
    assert_holds(&nodes, 1, 2, &data).await;
}

#[tokio::test]
async fn a_silent_last_member_is_blamed_and_not_its_neighbour() {
    let settings = Settings { socket_timeout: Duration::from_secs(2), ..Settings::default() };
    let (first, second) = (Node::new().await, Node::with(settings).await);
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mut members = targets([&first, &second, &second]);
    members[2].datanode.address.transfer_port = listener.local_addr().unwrap().port().into();
    let silent = async {
        let mut connection = Connection::new(listener.accept().await.unwrap().0, PATIENCE);
        connection.inbound.operation().await.unwrap();
        connection.outbound.send_message(&Response::default()).await.unwrap();
        connection
    };
    let (_held, stream) = tokio::join!(silent, Stream::create(&members, 1));
    assert_eq!(stream.unwrap().send(b"x", 0..1, false).await.unwrap_err().culprit, 2);
}

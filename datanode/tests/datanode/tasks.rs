//! Inspections, audits and evictions, and the order and limits of all tasks.

use futures_util::future::join_all;
use trimaran_proto::BlockId;
use trimaran_proto::datanode::task::Kind;
use trimaran_proto::datanode::{Audit, Inspect, Listed, RangeDigest, Reconcile, digest, task_answer, to_datanode};

use crate::client::{SIZES, Stream, assert_holds, sample, write};
use crate::cluster::Node;
use crate::steps::{HARMS, assert_starts, block, flip, inspect};

fn finalized(id: i64, stamp: u64, length: usize) -> Listed {
    Listed { id: BlockId(id), finalized: Some(block(id, stamp, length).into()) }
}

fn unfinished(id: i64) -> Listed {
    Listed { id: BlockId(id), finalized: None }
}

impl Node {
    async fn audit(&mut self, ranges: &[(i64, i64, &[Listed])]) -> String {
        let range = |&(start, end, listed): &(i64, i64, &[Listed])| RangeDigest {
            start: BlockId(start),
            end: BlockId(end),
            digest: digest(listed.iter().copied()),
        };
        self.perform(Kind::Audit(Audit { volume: self.volumes[0], ranges: ranges.iter().map(range).collect() })).await
    }

    fn reconcile(&self, listed: &[Listed]) -> Kind {
        let (start, end) = (BlockId(0), BlockId(i64::MAX));
        Kind::Reconcile(Reconcile { volume: self.volumes[0], start, end, replicas: listed.into() })
    }
}

#[tokio::test]
async fn an_inspection_vouches_only_for_exactly_the_block() {
    let mut node = Node::new().await;
    for (id, size) in (1..).zip(SIZES) {
        write(&[node.target()], id, &sample(size)).await;
        node.recover(id, 5, Some(size as u64)).await;
        node.news().await;
        let (volume, as_it_is) = (node.volumes[0], format!("FINALIZED {id} 5 {size}"));
        assert_eq!(node.perform(inspect(volume, block(id, 5, size))).await, "done");
        assert_eq!(node.news().await, [""; 0]);
        let loud = Inspect { volume, block: block(id, 5, size), always_report: true };
        assert_eq!(node.perform(Kind::Inspect(loud)).await, "done");
        assert_eq!(node.news().await, [as_it_is.as_str()]);
        for (expected, report) in [
            (block(id, 4, size), as_it_is.clone()),
            (block(id, 5, size - 1), as_it_is),
            (block(id, 6, 7), format!("DAMAGED {id} 6 7")),
            (block(id, 5, size + 1), format!("DAMAGED {id} 5 {}", size + 1)),
            (block(99, 5, size), "ABSENT 99".into()),
        ] {
            assert_starts(node.perform(inspect(volume, expected)).await, "failure");
            assert_eq!(node.news().await, [report]);
        }
    }
    let mut open = Stream::create(&[node.target()], 3).await.unwrap();
    open.flush(b"open", 0..4, true).await;
    for report in ["UNFINISHED 3 1 4", "DAMAGED 3 1 4"] {
        assert_starts(node.perform(inspect(node.volumes[0], block(3, 1, 4))).await, "failure");
        assert_eq!(node.news().await.last().unwrap(), report);
        node.restart().await;
    }
}

#[tokio::test]
async fn an_inspection_finds_every_harm_and_takes_back_a_verdict_that_no_longer_holds() {
    let (mut node, data) = (Node::new().await, sample(5_000_000));
    for (id, harm) in (1..).zip(HARMS) {
        write(&[node.target()], id, &data).await;
        harm(node.files(id));
        assert!(node.perform(inspect(node.volumes[0], block(id, 1, data.len()))).await.contains("is DAMAGED"));
        assert_eq!(node.news().await.last().unwrap(), &format!("DAMAGED {id} 1 5000000"));
    }
    // An audit reads no bytes, and must not make rot pass for a good replica.
    node.restart().await;
    node.news().await;
    assert_eq!(node.perform(node.reconcile(&[])).await, "done");
    let mut news = node.news().await;
    news.sort();
    assert_eq!(news, (1..=6).map(|id| format!("DAMAGED {id} 1 5000000")).collect::<Vec<_>>());

    flip(&node.files(1)[0], 4_999_999);
    assert_eq!(node.perform(inspect(node.volumes[0], block(1, 1, data.len()))).await, "done");
    assert!(node.news().await.contains(&"FINALIZED 1 1 5000000".into()));
}

#[tokio::test]
async fn b6_an_audit_corrects_deletions_that_were_not_done_and_replicas_that_were_lost() {
    let mut node = Node::new().await;
    for id in [1, 2, 12, 13, 14, 15] {
        write(&[node.target()], id, b"data").await;
    }
    let mut open = Stream::create(&[node.target()], 3).await.unwrap();
    open.flush(b"open", 0..4, true).await;
    node.restart().await;
    let _empty = Stream::create(&[node.target()], 17).await.unwrap();
    node.news().await;

    let right = [finalized(1, 1, 4), finalized(2, 1, 4), unfinished(3)];
    // 11 was lost, 12 should have gone, 13 missed an append, and 14 was closed unheard.
    let wrong = [finalized(11, 1, 4), finalized(13, 2, 9), unfinished(14), finalized(15, 1, 4), unfinished(17)];
    assert_eq!(node.audit(&[(10, 20, &wrong), (0, 10, &right), (20, i64::MAX, &[])]).await, "differing [0]");
    assert_eq!(node.audit(&[(2, 3, &right[1..2]), (15, 16, &wrong[3..4])]).await, "differing []");
    assert_eq!(node.perform(node.reconcile(&[&right[..], &wrong].concat())).await, "done");
    assert_eq!(node.news().await, ["FINALIZED 12 1 4", "DAMAGED 13 2 9", "FINALIZED 14 1 4", "ABSENT 11"]);

    for ranges in [[(0, 5, &[][..]), (4, 9, &[])], [(-1, 5, &[]), (5, 9, &[])], [(0, 5, &[]), (9, 6, &[])]] {
        assert_starts(node.audit(&ranges).await, "failure: an audit's ranges");
    }
    assert_starts(node.perform(node.reconcile(&[unfinished(1); 1001])).await, "failure: 1001 replicas");
}

#[tokio::test]
async fn reconciling_many_unknown_replicas_waits_for_the_leader_and_leaves_out_newer_ones() {
    const REPLICAS: i64 = 2600;
    let mut node = Node::new().await;
    let target = [node.target()];
    for first in (0..REPLICAS).step_by(100) {
        join_all((first..first + 100).map(|id| write(&target, id, b"x"))).await;
    }
    node.news().await;
    node.order_task(0, node.reconcile(&[]));
    while node.reports().await.1.iter().all(|(id, ..)| *id < 2000) {}
    // A repeat, of what has not been committed, shows that time has passed.
    loop {
        let (_, reports) = node.reports().await;
        assert!(reports.iter().all(|(id, ..)| *id <= 2000));
        if reports[0].0 == 0 {
            break;
        }
    }
    // If it took in the replicas that come meanwhile, it would never end on a busy volume.
    let mut newer = Stream::create(&target, REPLICAS).await.unwrap();
    newer.flush(b"open", 0..4, true).await;
    assert_eq!(node.outcome().await, "done");
    assert_eq!(node.news().await.len(), REPLICAS as usize);
}

#[tokio::test]
async fn a_task_waits_for_the_deletions_before_it() {
    let (mut node, data) = (Node::new().await, sample(SIZES[1]));
    write(&[node.target()], 1, &data).await;
    let deletions: Vec<_> = (1..=1000).rev().map(|id| (id, 1)).collect();
    node.order_deletions(0, &deletions);
    assert!(node.perform(inspect(node.volumes[0], block(1, 1, data.len()))).await.contains("is ABSENT"));
}

#[tokio::test]
async fn tasks_wait_for_their_reports_up_to_a_limit_and_hold_up_nothing() {
    let mut node = Node::new().await;
    (0..=512).for_each(|tag| node.order_task(tag, inspect(node.volumes[0], block(1, 1, 1))));
    let refusal = node.answer().await;
    assert_eq!(refusal.tag, 512);
    assert!(matches!(refusal.kind, Some(task_answer::Kind::Failure(cause)) if cause.contains("the limit")));
    assert_eq!(node.recover(9, 1000, None).await, "absent");
    node.delete(0, &[(9, 1)]).await;
    for _ in 0..512 {
        assert!(node.outcome().await.contains("is ABSENT"));
    }
    node.order(to_datanode::Kind::Task(Default::default()));
    assert_starts(node.outcome().await, "failure: this release does not know");
    assert!(node.perform(inspect(Default::default(), block(1, 1, 1))).await.contains("not a working volume"));
}

#[tokio::test]
async fn an_evicted_writer_blames_this_datanode_and_its_bytes_stay() {
    let (first, mut second, data) = (Node::new().await, Node::new().await, sample(2000));
    let mut stream = Stream::create(&[first.target(), second.target()], 1).await.unwrap();
    stream.flush(&data, 0..1024, false).await;
    for id in [1, 2] {
        assert_eq!(second.perform(Kind::EvictWriter(BlockId(id))).await, "done");
    }
    assert_eq!(stream.pipeline.acks.next().await.unwrap_err().culprit, 1);
    assert_holds([&first, &second], 1, 1, &data[..1024]).await;
}

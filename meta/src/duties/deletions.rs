//! Feeding each volume its delete queue, and trimming the queue behind it.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use trimaran_proto::VolumeId;
use trimaran_proto::datanode::to_datanode;

use crate::blocks::deletions;
use crate::edits::{DeletionsDone, duty};
use crate::service::{Leadership, Service};

const CHECK_INTERVAL: Duration = Duration::from_millis(200);
/// An order that is not done by then may have been lost with a connection.
const RESEND_AFTER: Duration = Duration::from_secs(5);

pub async fn run(service: &Service, leadership: &Leadership) {
    // For each volume: where its last order ended, and when that was sent.
    let mut sent = HashMap::<VolumeId, (u64, Instant)>::new();
    loop {
        tokio::time::sleep(CHECK_INTERVAL).await;
        let view = service.raft.view();
        if view.globals.pending_deletions == 0 {
            continue;
        }
        let mut trims = Vec::new();
        for (heartbeat, session) in service.datanodes.live() {
            for volume in &heartbeat.volumes {
                let (id, done) = (volume.id, volume.next_deletion);
                if deletions::holds_finished(&view, id, done) {
                    trims
                        .push(leadership.perform(duty::Kind::DeletionsDone(DeletionsDone { volume: id, below: done })));
                }
                let busy = sent.get(&id).is_some_and(|&(end, when)| done < end && when.elapsed() < RESEND_AFTER);
                // Safe mode is how an operator stops the cluster from destroying anything.
                if let Some(order) =
                    (!busy && !view.globals.safe_mode).then(|| deletions::next_order(&view, id, done)).flatten()
                {
                    sent.insert(id, (order.first + order.deletions.len() as u64, Instant::now()));
                    session.send(leadership.term, to_datanode::Kind::Deletions(order));
                }
            }
        }
        drop(view);
        join_all(trims).await;
    }
}

//! Feeding each volume its delete queue, and trimming the queue behind it.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use futures_util::future::{OptionFuture, join_all};
use futures_util::stream::FuturesUnordered;
use trimaran_proto::datanode::{Deletions, to_datanode};
use trimaran_proto::planted::Bug;
use trimaran_proto::{BlockId, Timestamp, VolumeId, api};

use super::tasks::Tasks;
use crate::blocks::census::{Census, Counted};
use crate::blocks::deletions;
use crate::edits::{DeletionsDone, Target, duty};
use crate::service::Leadership;
use crate::store::State;
use crate::store::records::QueuedDeletion;
use crate::store::tables::Blocks;

const CHECK_INTERVAL: Duration = Duration::from_millis(200);
/// A round over many volumes is followed by this many times its length in rest.
const REST: u32 = 10;
/// An order that is not done by then may have been lost with a connection.
const RESEND_AFTER: Duration = Duration::from_secs(5);
/// Settled at once.
const DOUBTS_PER_VOLUME: usize = 256;

pub async fn run(tasks: &Tasks<'_>, leadership: &Leadership) {
    let service = tasks.service;
    // For each volume: where its last order ended, and when that was sent.
    let mut sent = HashMap::<VolumeId, (u64, Instant)>::new();
    let mut worked = Duration::ZERO;
    let (mut doubted, mut settling) = (HashSet::new(), FuturesUnordered::new());
    loop {
        let next_round = tokio::time::Instant::now() + CHECK_INTERVAL.max(REST * std::mem::take(&mut worked));
        while let Ok(Some(block)) = tokio::time::timeout_at(next_round, settling.next()).await {
            doubted.remove(&block);
        }
        tokio::time::sleep_until(next_round).await;
        if service.raft.view().globals.pending_deletions == 0 {
            continue;
        }
        let mut trims = Vec::new();
        for (heartbeat, session) in service.datanodes.live() {
            tokio::task::consume_budget().await;
            let (view, began) = (service.raft.view(), Instant::now());
            for volume in &heartbeat.volumes {
                let (id, done) = (volume.id, volume.next_deletion);
                if deletions::holds_finished(&view, id, done) {
                    trims
                        .push(leadership.perform(duty::Kind::DeletionsDone(DeletionsDone { volume: id, below: done })));
                }
                let busy = sent.get(&id).is_some_and(|&(end, when)| done < end && when.elapsed() < RESEND_AFTER);
                let (order, doubts) = if busy { Default::default() } else { next_order(tasks, &view, id, done) };
                let new_doubts = doubts.into_iter().filter(|doubt| doubted.insert(doubt.block.id));
                settling.extend(new_doubts.map(|doubt| doubt.settle(tasks, leadership)));
                if let Some(order) = order {
                    sent.insert(id, (order.first + order.deletions.len() as u64, Instant::now()));
                    session.send(leadership.term, to_datanode::Kind::Deletions(order));
                }
            }
            worked += began.elapsed();
        }
        join_all(trims).await;
    }
}

/// The volume's next deletions that policy allows.
fn due(state: &State, volume: VolumeId, done: u64) -> impl Iterator<Item = (u64, Arc<QueuedDeletion>)> {
    let policy = state.globals.policy;
    // Safe mode too is how an operator stops the cluster from destroying anything.
    let allowed = !state.globals.safe_mode && !policy.deletion_paused();
    let delay = Duration::from_secs(policy.deletion_delay_seconds());
    let queue = allowed.then(|| deletions::pending(state, volume, done)).into_iter().flatten();
    queue.take_while(move |(_, queued)| delay.is_zero() || queued.queued <= Timestamp::now().minus(delay))
}

/// The deletions that can be ordered now, and the doubts that hold up those behind them.
fn next_order(tasks: &Tasks<'_>, state: &State, volume: VolumeId, done: u64) -> (Option<Deletions>, Vec<Doubt>) {
    let (mut order, mut doubts) = (None, Vec::new());
    for (number, queued) in due(state, volume, done) {
        doubts.extend(doubt(tasks, state, (volume, number), &queued));
        if doubts.is_empty() {
            let order = order.get_or_insert_with(|| Deletions { volume, first: number, deletions: Vec::new() });
            order.deletions.push(queued.order());
        } else if doubts.len() == DOUBTS_PER_VOLUME {
            break;
        }
    }
    (order, doubts)
}

/// A trimmed replica may be the last copy by now, as no survivor has been verified lately.
struct Doubt {
    block: api::Block,
    /// A connected one, if there is any.
    survivor: Option<Target>,
}

fn doubt(
    tasks: &Tasks<'_>,
    state: &State,
    (volume, number): (VolumeId, u64),
    queued: &QueuedDeletion,
) -> Option<Doubt> {
    let block = queued.spares_the_block().then(|| state.get_once::<Blocks>(&queued.block))??;
    block.replicas.iter().find(|replica| (replica.volume, replica.deletion) == (volume, Some(number)))?;
    let survives = |counted: &Counted| {
        counted.is_live() && !counted.replica.suspect() && tasks.service.datanodes.is_live(counted.replica.datanode)
    };
    let survivors: Vec<_> = Census::of(state, &block).those(survives).map(|counted| counted.replica.target()).collect();
    let is_safe = survivors.iter().any(|&survivor| tasks.has_verified(survivor, queued.block));
    (!is_safe && !Bug::UncheckedSurvivors.is_planted())
        .then(|| Doubt { block: block.named(queued.block), survivor: survivors.first().copied() })
}

impl Doubt {
    /// Either way the queue moves on. Repair trims a spared block again when it can.
    async fn settle(self, tasks: &Tasks<'_>, leadership: &Leadership) -> BlockId {
        let inspection = OptionFuture::from(self.survivor.map(|survivor| tasks.inspect(survivor, self.block, false)));
        if inspection.await != Some(true) {
            let _ = leadership.perform(duty::Kind::Spare(self.block.id)).await;
        }
        self.block.id
    }
}

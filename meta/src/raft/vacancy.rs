//! Standing for election early when the leader's process is gone.
//!
//! A follower that hears nothing waits out the leader's lease, and as long again in case the leader is only slow.
//! One whose connection is refused need not wait the second time. This cannot depose a leader that lives: openraft
//! sends no pre-vote, and grants none, while the lease lasts.

use std::sync::Arc;
use std::time::Duration;

use openraft::RaftNetworkFactory;
use openraft::async_runtime::WatchReceiver;
use openraft::errors::Fatal;
use tokio::time::{Instant, sleep};

use super::machine::Raft;
use super::network::{Connection, Network};
use super::patience::Elections;
use super::types::Types;
use super::wire::Member;

pub struct VacancyWatch {
    pub raft: Raft,
    pub network: Network,
    pub elections: Arc<Elections>,
    pub election_timeout: Duration,
}

impl VacancyWatch {
    pub async fn run(mut self) -> Result<(), Fatal<Types>> {
        let mut metrics = self.raft.server_metrics();
        loop {
            let leader = {
                let metrics = metrics.borrow_and_update();
                let leader = metrics.current_leader.filter(|&leader| leader != metrics.id);
                leader.and_then(|leader| Some((leader, metrics.membership_config.get_node(&leader)?.clone())))
            };
            // Once a vote is cast, Raft's own timers take over: a slow election must not be started again.
            tokio::select! {
                biased;
                changed = metrics.changed() => changed.map_err(|_| Fatal::Stopped)?,
                Some(fatal) = self.watch(leader) => return Err(fatal),
            }
        }
    }

    /// A refusal comes at once. A call that fails later has timed out, and its namenode may be only slow.
    async fn is_refused(&self, connection: &Connection) -> bool {
        let asked = Instant::now();
        connection.ping().await.is_err() && asked.elapsed() < 2 * self.election_timeout
    }

    async fn watch(&mut self, leader: Option<(u64, Member)>) -> Option<Fatal<Types>> {
        let (id, member) = leader?;
        let connection = self.network.new_client(id, &member).await;
        loop {
            sleep(self.election_timeout).await;
            while self.is_refused(&connection).await {
                self.elections.note_leader_gone();
                // At random, so that the followers seldom split the vote.
                sleep(self.election_timeout.mul_f64(fastrand::f64() / 3.0)).await;
                if let Err(fatal) = self.raft.trigger().elect(true).await {
                    return Some(fatal);
                }
            }
        }
    }
}

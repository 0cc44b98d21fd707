//! Waiting longer for a leader while elections follow one another.
//!
//! openraft's timeouts are fixed. On machines that answer more slowly than that, each leader would be deposed
//! before it had served. So this holds openraft's election timer back until the silence is longer.

use std::sync::Arc;
use std::time::Duration;

use openraft::async_runtime::WatchReceiver;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use super::machine::Raft;

/// How long an election counts as recent.
const WINDOW: Duration = Duration::from_secs(30);
/// A failover with a split vote is no sign of trouble.
const ELECTIONS_TOLERATED: usize = 2;
/// At the default timeout that is 4.8 s, about as long as a call is held.
const DOUBLINGS_MAX: usize = 5;

/// What this namenode has seen of leaders lately.
pub struct Elections(Mutex<Recent>);

struct Recent {
    terms_began: Vec<Instant>,
    /// When a leader or a new term was last heard of.
    heard: Instant,
}

impl Recent {
    fn note_new_term(&mut self, now: Instant) {
        self.terms_began.retain(|&began| now - began < WINDOW);
        self.terms_began.push(now);
        self.heard = now;
    }

    /// The silence that justifies an election. `None` leaves it to openraft.
    fn patience(&self, now: Instant, election_timeout: Duration) -> Option<Duration> {
        let elections = self.terms_began.iter().filter(|&&began| now - began < WINDOW).count();
        (elections > ELECTIONS_TOLERATED).then(|| election_timeout * (1 << elections.min(DOUBLINGS_MAX)))
    }
}

impl Default for Elections {
    fn default() -> Self {
        Self(Mutex::new(Recent { terms_began: Vec::new(), heard: Instant::now() }))
    }
}

impl Elections {
    pub fn note_leader_heard(&self) {
        self.0.lock().heard = Instant::now();
    }

    /// A leader has died or is handing over. Such elections say nothing of how slow the namenodes are.
    pub fn note_leader_gone(&self) {
        self.0.lock().terms_began.clear();
    }
}

pub struct Patience {
    pub raft: Raft,
    pub elections: Arc<Elections>,
    pub election_timeout: Duration,
}

impl Patience {
    /// Runs until Raft stops. `term` is the one that this namenode starts in.
    pub async fn run(self, mut term: u64) {
        let (mut metrics, timer, mut part) = (self.raft.server_metrics(), self.raft.runtime_config(), 1.0);
        loop {
            let newest = metrics.borrow_and_update().vote.leader_id.term;
            let (patience, silence) = {
                let (mut recent, now) = (self.elections.0.lock(), Instant::now());
                if newest > term {
                    recent.note_new_term(now);
                    // At random, so that the namenodes seldom split the vote.
                    part = 1.0 - fastrand::f64() / 4.0;
                }
                (recent.patience(now, self.election_timeout), now - recent.heard)
            };
            if let Some(patience) = patience.filter(|_| newest > term) {
                tracing::warn!(?patience, "elections follow one another; waiting longer for a silent leader");
            }
            term = term.max(newest);
            let may_stand = patience.is_none_or(|patience| silence >= patience.mul_f64(part));
            if may_stand != timer.is_elect_enabled() {
                timer.elect(may_stand);
            }
            tokio::select! {
                changed = metrics.changed() => if changed.is_err() { return },
                () = sleep(self.election_timeout.mul_f64(fastrand::f64())), if patience.is_some() => {}
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patience_doubles_up_to_a_limit_and_ends_once_the_elections_are_old() {
        let (mut recent, start) = (Elections::default().0.into_inner(), Instant::now());
        let at = |seconds| start + Duration::from_secs(seconds);
        let millis =
            |recent: &Recent, now| recent.patience(now, Duration::from_millis(150)).map(|wait| wait.as_millis());
        let growth = [0, 1, 2, 3, 4, 5].map(|second| {
            recent.note_new_term(at(second));
            millis(&recent, at(second))
        });
        assert_eq!(growth, [None, None, Some(1200), Some(2400), Some(4800), Some(4800)]);
        assert_eq!(
            [30, 31, 32, 33].map(|second| millis(&recent, at(second))),
            [Some(4800), Some(2400), Some(1200), None]
        );
    }
}

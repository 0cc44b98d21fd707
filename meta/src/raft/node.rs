//! This namenode as a member of the Raft group.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use openraft::async_runtime::WatchReceiver;
use openraft::raft::linearizable_read::LinearizerOption;
use openraft::{ServerState, SnapshotPolicy};
use tokio::sync::watch;
use trimaran_proto::api::{MESSAGE_BYTES_MAX, NamenodeAddress, StateDigest};
use trimaran_proto::data_dir::DataDir;
use trimaran_proto::planted::Bug;

use super::checkpoints::Checkpoints;
use super::lease::LeaseClock;
use super::log::{LogReader, LogStore};
use super::machine::{Raft, StateMachine};
use super::network::{AddressBook, Network, Traffic};
use super::patience::{Elections, Patience};
use super::server::RaftServer;
use super::types::Edits;
use super::vacancy::VacancyWatch;
use super::wire::Member;
use super::wire::peer_server::PeerServer;
use crate::apply::Verdict;
use crate::config::{Config, Settings};
use crate::fatal::{OrStop, stop_node};
use crate::store::{Checkpoint, Store, View, inspect};

pub const LOG_DIR: &str = "log";
pub const STATE_DIR: &str = "state";
const CHECKPOINT_POLL: Duration = Duration::from_millis(100);

/// Who leads, as far as this namenode knows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Leader {
    Unknown,
    Us,
    /// With its Raft id.
    Other(u64, NamenodeAddress),
}

pub struct RaftNode {
    pub id: u64,
    pub(super) raft: Raft,
    pub(super) election_timeout: Duration,
    digest: watch::Receiver<Option<StateDigest>>,
    log: LogReader,
    store: Store,
    applied: watch::Receiver<u64>,
    lease: LeaseClock,
    traffic: Arc<Traffic>,
    pub(super) elections: Arc<Elections>,
    pub(super) addresses: AddressBook,
}

fn raft_config(settings: &Settings) -> io::Result<openraft::Config> {
    let timeout = settings.election_timeout.as_millis() as u64;
    let config = openraft::Config {
        election_timeout_min: timeout,
        // Also the length of the leader's lease.
        election_timeout_max: 2 * timeout,
        heartbeat_interval: timeout / 3,
        heartbeat_min_interval: Some(timeout / 3),
        enable_pre_vote: Some(true),
        enable_local_lease_read: Some(true),
        quorum_loss_probe_interval: Some(4 * timeout),
        broadcast_submitted_on_append: Some(true),
        // `Checkpoints` decides both, by bytes.
        snapshot_policy: SnapshotPolicy::Never,
        max_in_snapshot_log_to_keep: u64::MAX,
        install_snapshot_timeout: 24 * 3600 * 1000,
        ..openraft::Config::default()
    };
    config.validate().map_err(|error| io::Error::other(format!("unusable election timeout: {error}")))
}

impl RaftNode {
    pub fn format(dir: &Path) -> io::Result<()> {
        LogStore::open(&dir.join(LOG_DIR)).map(drop)
    }

    /// Whether the directory of a stopped namenode has never been given a log entry or a snapshot.
    pub fn is_unused(dir: &Path) -> io::Result<bool> {
        let stored =
            dir.join(STATE_DIR).exists().then(|| inspect::position(&Store::database_in(&dir.join(STATE_DIR))?));
        Ok(stored.transpose()?.flatten().is_none()
            && (!dir.join(LOG_DIR).exists() || LogReader::open(&dir.join(LOG_DIR))?.last().is_none()))
    }

    pub async fn start(id: u64, dir: Arc<DataDir>, config: &Config) -> io::Result<Self> {
        let settings = &config.settings;
        let (log_dir, state_dir) = (dir.path().join(LOG_DIR), dir.path().join(STATE_DIR));
        if !LogStore::exists(&log_dir) {
            // It would vote as if it had promised nothing.
            return Err(io::Error::other(format!(
                "the edit log in {} is missing; rebuild this namenode from the others",
                log_dir.display()
            )));
        }
        let log = LogStore::open(&log_dir)?;
        let machine = StateMachine::open(&state_dir, settings.cache_bytes, Some(dir))?;
        let (digest, election_timeout) = (machine.digests(), settings.election_timeout);
        let (reader, store, applied) = (log.reader(), machine.store().clone(), machine.applied());
        let traffic = Arc::new(Traffic::default());
        let addresses = AddressBook(config.members.iter().map(Member::from).collect());
        let network = Network {
            cluster: config.cluster,
            credentials: config.credentials.clone(),
            addresses: addresses.clone(),
            traffic: traffic.clone(),
        };
        let raft = Raft::new(id, raft_config(settings)?.into(), network.clone(), log, machine);
        let raft = raft.await.map_err(io::Error::other)?;
        let elections = Arc::new(Elections::default());
        tokio::spawn(
            Patience { raft: raft.clone(), elections: elections.clone(), election_timeout }.run(reader.term()),
        );
        let vacancy = VacancyWatch { raft: raft.clone(), network, elections: elections.clone(), election_timeout };
        tokio::spawn(async { vacancy.run().await.or_stop("watch the leader") });
        let checkpoints = Checkpoints {
            raft: raft.clone(),
            log: reader.clone(),
            traffic: traffic.clone(),
            log_bytes: settings.checkpoint_log_bytes,
            period: settings.checkpoint_period,
        };
        tokio::spawn(async { checkpoints.run().await.or_stop("take a checkpoint") });
        Ok(Self {
            id,
            digest,
            election_timeout,
            raft,
            log: reader,
            store,
            applied,
            lease: LeaseClock::new(2 * settings.election_timeout),
            traffic,
            elections,
            addresses,
        })
    }

    /// Whether it has never been given a log entry or a snapshot. Raft's metrics cannot tell: they start out blank.
    pub fn is_empty(&self) -> bool {
        self.log.last().is_none() && self.applied_index() == 0
    }

    /// Right from the start, unlike the term in Raft's metrics.
    pub fn stored_term(&self) -> u64 {
        self.log.term()
    }

    pub fn server(&self) -> PeerServer<RaftServer> {
        let server =
            RaftServer { raft: self.raft.clone(), store: self.store.clone(), elections: self.elections.clone() };
        PeerServer::new(server).max_decoding_message_size(MESSAGE_BYTES_MAX)
    }

    /// Calls `changed` with the term and the leader, now and whenever either changes. Ends the process
    /// if Raft stops, rather than leave it up and unable to serve.
    pub async fn watch_leader(&self, mut changed: impl FnMut(u64, Leader)) -> ! {
        let mut metrics = self.raft.server_metrics();
        let mut known = None;
        loop {
            let now = {
                let metrics = metrics.borrow_watched();
                let other = metrics.current_leader.filter(|&leader| leader != metrics.id);
                let other = other.and_then(|leader| Some((leader, metrics.membership_config.get_node(&leader)?)));
                let leader = other
                    .map_or(Leader::Unknown, |(id, other)| Leader::Other(id, self.addresses.current(other).into()));
                (metrics.vote.leader_id.term, if metrics.state == ServerState::Leader { Leader::Us } else { leader })
            };
            if known.as_ref() != Some(&now) {
                changed(now.0, now.1.clone());
                known = Some(now);
            }
            if metrics.changed().await.is_err() {
                stop_node("replicate the log", format!("{:?}", self.raft.metrics().borrow_watched().running_state));
            }
        }
    }

    /// A checkpoint with all that has been applied here, and its index.
    pub async fn checkpoint(&self) -> (Arc<Checkpoint>, u64) {
        let goal = self.applied_index();
        loop {
            let current = self.raft.get_snapshot().await.or_stop("find a checkpoint");
            let current = current.and_then(|current| Some((current.snapshot, current.meta.last_log_id?.index)));
            if let Some(current) = current.filter(|&(_, index)| index >= goal) {
                return current;
            }
            // Ignored while an earlier one is being taken.
            self.raft.trigger().snapshot().await.or_stop("take a checkpoint");
            tokio::time::sleep(CHECKPOINT_POLL).await;
        }
    }

    pub fn digest(&self) -> Option<StateDigest> {
        *self.digest.borrow()
    }

    /// The state as it is here, which may be behind the cluster's.
    pub fn view(&self) -> View {
        self.store.view()
    }

    pub fn applied_index(&self) -> u64 {
        *self.applied.borrow()
    }

    pub fn purged_index(&self) -> u64 {
        self.raft.metrics().borrow_watched().purged.map_or(0, |id| id.index)
    }

    /// Tells of each entry applied from now on.
    pub fn watch_applied(&self) -> watch::Receiver<u64> {
        let mut applied = self.applied.clone();
        applied.mark_unchanged();
        applied
    }

    pub async fn await_applied(&self, index: u64) {
        self.applied.clone().wait_for(|&applied| applied >= index).await.map(drop).or_stop("apply the log");
    }

    /// Logs and applies a batch. `None` means that this namenode has ceased to lead, and that the
    /// batch may or may not take effect. Without a quorum this never returns.
    pub async fn propose(&self, batch: Bytes) -> Option<Vec<Verdict>> {
        self.raft.client_write(Edits(batch)).await.ok()?.data
    }

    /// On a leader that has a quorum's word for it: an index that covers every acknowledged edit.
    pub async fn read_index(&self) -> Option<u64> {
        if Bug::StaleLeaderReads.is_planted() {
            return Some(self.applied_index());
        }
        let option = LinearizerOption::new(Some(self.lease.trusted_age()), true);
        self.raft.get_local_read_linearizer(option).await.ok().map(|barrier| barrier.read_log_id().index())
    }

    /// A linearizable view, if the leader's lease gives one without waiting.
    pub fn leased_view(&self) -> Option<View> {
        let index = self.read_index().now_or_never()??;
        Some(self.view()).filter(|view| view.applied_index >= index)
    }

    /// Makes news of commits reach followers at once for a while.
    pub fn note_follower_read(&self) {
        self.traffic.note_follower_read();
    }
}

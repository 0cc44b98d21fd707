//! The sessions with the namenodes: heartbeats to all, reports to the leader, and its orders.
//!
//! Invariant: an order is carried out only after its term is stored as the highest seen.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet, VecDeque};
use std::convert::Infallible;
use std::error::Error as _;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use rustix::time::{ClockId, clock_gettime};
use tokio::sync::{mpsc, watch};
use tokio::time::{sleep, timeout};
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::task::AbortOnDropHandle;
use tonic::Streaming;
use tonic::transport::Endpoint;
use trimaran_peer::Credentials;
use trimaran_proto::data_dir::format_max;
use trimaran_proto::datanode::sessions_client::SessionsClient;
use trimaran_proto::datanode::{
    FromDatanode, Heartbeat, ReplicaReports, Task, TaskAnswer, ToDatanode, from_datanode, to_datanode,
};
use trimaran_proto::link::root_cause;
use trimaran_proto::net::{self, PeerDialer};
use trimaran_proto::{ClusterId, api};

use crate::deleter::Deleter;
use crate::revoked::Revoked;
use crate::stream::Streams;
use crate::tasks::Tasks;
use crate::volumes::Volumes;

/// Short, so that a restarted namenode hears from its datanodes at once; spread, so not all together.
const RECONNECT_MILLIS: std::ops::Range<u64> = 50..200;
const REPORTS_PER_MESSAGE_MAX: usize = 1000;
/// A leader that has not committed reports after this long gets them again.
const REPORT_PATIENCE: Duration = Duration::from_secs(5);
/// Beyond this, the session waits before it takes on more.
const UNSENT_MESSAGES_MAX: usize = 64;
/// Five that are configured and five that replace them, with room to spare.
const NAMENODES_MAX: usize = 16;
/// For blocks that were placed here just before the namenodes heard that this datanode is stopping.
const PLACEMENT_LAG: Duration = Duration::from_millis(750);
const LAST_REPORTS: Duration = Duration::from_millis(1500);

#[derive(Debug, thiserror::Error)]
enum Ending {
    #[error("cannot connect: {}", root_cause(.0))]
    Connect(#[from] tonic::transport::Error),
    #[error("{:?}: {:?}", .0.code(), .0.source().map_or(.0.message().into(), root_cause))]
    Status(#[from] tonic::Status),
    #[error("the namenode closed the session")]
    Closed,
    #[error("its cluster was founded again after this datanode joined; the replicas here are kept")]
    Refounded,
}

pub struct Sessions {
    pub cluster: ClusterId,
    pub credentials: Credentials,
    pub datanode: api::Datanode,
    pub volumes: Arc<Volumes>,
    pub streams: Arc<Streams>,
    pub deleter: Arc<Deleter>,
    pub tasks: Arc<Tasks>,
    pub heartbeat_interval: Duration,
    /// The peer addresses of the namenodes, as the leader gave them.
    pub named: watch::Sender<Vec<String>>,
    pub revoked: Arc<Revoked>,
    pub draining: AtomicBool,
}

/// What one namenode has said about itself and about our reports.
#[derive(Clone, Copy, Default, PartialEq)]
struct Standing {
    /// The term in which it leads, if it does.
    leads_in: Option<u64>,
    committed: u64,
}

#[derive(Clone)]
struct Outbox(mpsc::Sender<FromDatanode>);

impl Outbox {
    async fn send(&self, kind: from_datanode::Kind) -> Result<(), Ending> {
        self.0.send(FromDatanode { kind: Some(kind) }).await.map_err(|_| Ending::Closed)
    }
}

impl Sessions {
    /// Keeps a session with each configured namenode, and with each that the leader last named.
    pub async fn run(self: Arc<Self>, configured: Vec<String>) -> Infallible {
        let (mut named, mut sessions) = (self.named.subscribe(), HashMap::new());
        loop {
            let wanted: HashSet<_> =
                configured.iter().chain(&*named.borrow_and_update()).take(NAMENODES_MAX).cloned().collect();
            sessions.retain(|address, _| wanted.contains(address));
            for address in wanted {
                if let (Entry::Vacant(entry), Ok(namenode)) =
                    (sessions.entry(address.clone()), net::grpc_endpoint(&address))
                {
                    entry.insert(AbortOnDropHandle::new(tokio::spawn(self.clone().stay_joined(namenode))));
                }
            }
            let _ = named.changed().await;
        }
    }

    /// Asks the namenodes for no more blocks, lets the streams end, and sees the last reports off.
    pub async fn drain(&self, patience: Duration) {
        self.draining.store(true, Ordering::Relaxed);
        self.volumes.announce_change();
        sleep(PLACEMENT_LAG).await;
        self.streams.drain(patience).await;
        let _ = timeout(LAST_REPORTS, self.volumes.reports().settle(0)).await;
    }

    async fn stay_joined(self: Arc<Self>, namenode: Endpoint) {
        let mut complaint = String::new();
        loop {
            let Err(ending) = self.session(&namenode, &mut complaint).await;
            // Ten attempts a second must not fill the log.
            let reason = ending.to_string();
            if reason != complaint {
                tracing::warn!(namenode = %namenode.uri(), %reason, "no session with a namenode; trying again");
                complaint = reason;
            }
            sleep(Duration::from_millis(fastrand::u64(RECONNECT_MILLIS))).await;
        }
    }

    async fn session(&self, namenode: &Endpoint, complaint: &mut String) -> Result<Infallible, Ending> {
        let mut client = SessionsClient::new(self.credentials.dial(namenode.clone()).await?);
        let (outbox, unsent) = mpsc::channel(UNSENT_MESSAGES_MAX);
        let (outbox, standing) = (Outbox(outbox), watch::Sender::new(Standing::default()));
        let obey = async {
            let orders = client.join(ReceiverStream::new(unsent)).await?.into_inner();
            tracing::info!(namenode = %namenode.uri(), "joined a namenode");
            complaint.clear();
            self.obey(orders, &standing, &outbox).await
        };
        tokio::select! {
            biased;
            ending = obey => ending,
            ending = self.beat(&outbox) => ending,
            ending = self.report(standing.subscribe(), &outbox) => ending,
        }
    }

    /// Reads only memory, so that a stuck disk does not silence the datanode.
    async fn beat(&self, outbox: &Outbox) -> Result<Infallible, Ending> {
        let mut changes = self.volumes.subscribe();
        loop {
            let (volumes, failed_volumes) = self.volumes.status();
            let heartbeat = Heartbeat {
                cluster: self.cluster,
                datanode: self.datanode.clone(),
                volumes,
                streams: self.streams.in_progress(),
                uptime_seconds: clock_gettime(ClockId::Boottime).tv_sec.try_into().ok(),
                failed_volumes,
                founding: self.volumes.founding(),
                draining: self.draining.load(Ordering::Relaxed).then_some(true),
                format_max: Some(format_max()),
                release: Some(env!("CARGO_PKG_VERSION").into()),
                certificate_expires: self.credentials.identity().map(|identity| identity.expires),
            };
            outbox.send(from_datanode::Kind::Heartbeat(heartbeat)).await?;
            let _ = timeout(self.heartbeat_interval, changes.changed()).await;
        }
    }

    async fn report(&self, mut standing: watch::Receiver<Standing>, outbox: &Outbox) -> Result<Infallible, Ending> {
        let reports = self.volumes.reports();
        let mut added = reports.subscribe();
        // Each message's sequence number, the position it reaches in the queue, and when it was sent.
        let mut in_flight = VecDeque::<(u64, u64, Instant)>::new();
        let (mut sequence, mut position, mut term) = (0, 0, None);
        loop {
            let Standing { leads_in, committed } = *standing.borrow_and_update();
            while let Some(&(_, reached, _)) = in_flight.front().filter(|message| message.0 <= committed) {
                reports.retire_through(reached);
                in_flight.pop_front();
            }
            if leads_in != term || in_flight.front().is_some_and(|message| message.2.elapsed() >= REPORT_PATIENCE) {
                (term, position) = (leads_in, 0);
                in_flight.clear();
            }
            if term.is_some()
                && let Some((replicas, reached)) = reports.after(position, REPORTS_PER_MESSAGE_MAX)
            {
                (sequence, position) = (sequence + 1, reached);
                in_flight.push_back((sequence, position, Instant::now()));
                outbox.send(from_datanode::Kind::Reports(ReplicaReports { sequence, replicas })).await?;
                continue;
            }
            tokio::select! {
                _ = standing.changed() => {}
                _ = added.changed(), if term.is_some() => {}
                () = sleep(REPORT_PATIENCE), if !in_flight.is_empty() => {}
            }
        }
    }

    async fn obey(
        &self,
        mut orders: Streaming<ToDatanode>,
        standing: &watch::Sender<Standing>,
        outbox: &Outbox,
    ) -> Result<Infallible, Ending> {
        loop {
            let ToDatanode { term, founding, kind } = orders.message().await?.ok_or(Ending::Closed)?;
            // A namenode that knows of no founding has no state yet, and so nothing to say.
            let Some(founding) = founding else { continue };
            if !self.volumes.witness_founding(founding).await {
                return Err(Ending::Refounded);
            }
            let current = self.volumes.witness_term(term).await;
            match kind {
                // Reports are facts: a deposed leader cannot commit them, and they do it no harm.
                Some(to_datanode::Kind::Leading(leads)) => {
                    standing.send_modify(|now| now.leads_in = leads.then_some(term))
                }
                Some(to_datanode::Kind::ReportsCommitted(sequence)) => {
                    standing.send_modify(|now| now.committed = sequence)
                }
                Some(_) if !current => tracing::warn!(term, "ignoring an order from a deposed leader"),
                Some(to_datanode::Kind::Deletions(order)) => self.deleter.order(order).await,
                Some(to_datanode::Kind::Task(task)) => self.take_on(task, outbox).await?,
                Some(to_datanode::Kind::Arrangements(arrangements)) => {
                    self.revoked.note(arrangements.revocations);
                    self.named.send_replace(arrangements.namenodes);
                    self.volumes.raise_format(arrangements.format).await;
                }
                None => tracing::warn!("ignoring an order that this release does not know"),
            }
        }
    }

    async fn take_on(&self, Task { tag, kind }: Task, outbox: &Outbox) -> Result<(), Ending> {
        let answer = move |kind| from_datanode::Kind::Answer(TaskAnswer { tag, kind: Some(kind) });
        match self.tasks.admit(kind) {
            Ok(admitted) => {
                let outbox = outbox.clone();
                tokio::spawn(async move {
                    // The task keeps its place until its answer has one.
                    let (kind, _place) = admitted.run(outbox.0.closed()).await;
                    let _ = outbox.send(answer(kind)).await;
                });
                Ok(())
            }
            Err(refusal) => outbox.send(answer(refusal.into())).await,
        }
    }
}

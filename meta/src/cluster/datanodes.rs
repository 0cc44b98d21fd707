//! What the datanodes last said.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use parking_lot::{Mutex, RwLock};
use trimaran_proto::api::{DatanodeReport, LocatedBlocks, Location, Usage, VolumeStatus};
use trimaran_proto::datanode::Heartbeat;
use trimaran_proto::{DatanodeId, FsError, Timestamp, refusal};

use super::candidates::{Candidate, Candidates, Space};
use super::nearness::Reader;
use super::session::Session;
use crate::blocks::{deletions, registry};
use crate::store::State;
use crate::store::records::Registration;

/// Datanodes reconnect well within this. Until then, few datanodes here need not mean few alive.
const SETTLING_TIME: Duration = Duration::from_secs(3);
const RETURN_TIME: Duration = Duration::from_millis(700);
/// On machines so busy that leaders change for it, a return can take this long.
const SLOW_RETURN_TIME: Duration = Duration::from_secs(15);

/// Later datanodes of a pipeline cache only the tail of such a block. More than three replicas mean many readers.
const LARGE_BLOCK_BYTES: u64 = 16 << 20;

/// The candidates are listed again when there is news, and at this age, at which a datanode may have gone stale.
const CANDIDATES_AGE_MAX: Duration = Duration::from_millis(500);
/// But no sooner than this many times what it cost, since a large cluster always has news.
const CANDIDATES_REST: u32 = 50;
/// With fewer than this, it is never put off.
const FEW_DATANODES: usize = 64;

pub struct Datanodes {
    contacts: RwLock<HashMap<DatanodeId, Contact, foldhash::fast::RandomState>>,
    stale_after: Duration,
    started: Instant,
    settled_at: Mutex<Instant>,
    /// Until when one that was lost may well come back.
    awaited_until: Mutex<Instant>,
    /// Counts changes to `contacts`.
    news: AtomicU64,
    candidates: Mutex<Survey>,
}

struct Survey {
    candidates: Arc<Candidates>,
    /// The news and the version of the registry that it reflects.
    basis: (u64, u64),
    made: Instant,
    cost: Duration,
}

struct Contact {
    heartbeat: Arc<Heartbeat>,
    heard: Instant,
    /// When it last said that it was about to stop.
    drained: Option<Instant>,
    /// Absent once the stream has ended, which tells of a crash sooner than silence would.
    session: Option<Arc<Session>>,
}

impl From<&Heartbeat> for Registration {
    fn from(heartbeat: &Heartbeat) -> Self {
        Self {
            datanode: heartbeat.datanode.clone(),
            volumes: heartbeat.volumes.iter().map(|volume| volume.id).collect(),
            ..Self::default()
        }
    }
}

fn put_off(deadline: &Mutex<Instant>, from_now: Duration) {
    let mut deadline = deadline.lock();
    *deadline = (Instant::now() + from_now).max(*deadline);
}

impl Datanodes {
    pub fn new(stale_after: Duration) -> Self {
        let started = Instant::now();
        let candidates =
            Survey { candidates: Arc::default(), basis: (0, 0), made: started, cost: Duration::ZERO }.into();
        Self {
            contacts: RwLock::default(),
            stale_after,
            started,
            settled_at: (started + SETTLING_TIME).into(),
            awaited_until: (started + SETTLING_TIME).into(),
            news: 0.into(),
            candidates,
        }
    }

    fn is_fresh(&self, contact: &Contact) -> bool {
        contact.session.is_some() && !contact.heartbeat.draining() && contact.heard.elapsed() < self.stale_after
    }

    /// Refuses a second datanode under one id: a copied directory must not count as another replica.
    pub fn note_heartbeat(&self, session: &Arc<Session>, heartbeat: Heartbeat) -> Result<(), FsError> {
        let mut contacts = self.contacts.write();
        let (id, address) = (heartbeat.datanode.id, heartbeat.datanode.transfer_address());
        let known = contacts.get(&id).filter(|known| self.is_fresh(known));
        match known.map(|known| known.heartbeat.datanode.transfer_address()) {
            Some(other) if other != address => return Err(refusal!(Io, "datanode {id} is already running at {other}")),
            Some(_) => {}
            None if heartbeat.draining() => {}
            None => tracing::info!(%id, ?address, "a datanode is live"),
        }
        if self.has_just_lost_one() && !contacts.values().any(|contact| self.is_fresh(contact)) {
            // The first to return must not get the waiting blocks all to itself.
            put_off(&self.settled_at, SETTLING_TIME);
        }
        let drained = heartbeat.draining().then(Instant::now).or(contacts.get(&id).and_then(|known| known.drained));
        contacts.insert(
            id,
            Contact { heartbeat: heartbeat.into(), heard: Instant::now(), drained, session: Some(session.clone()) },
        );
        self.news.fetch_add(1, Ordering::Release);
        Ok(())
    }

    pub fn note_session_ended(&self, id: DatanodeId, session: &Arc<Session>) {
        let mut contacts = self.contacts.write();
        if contacts
            .get_mut(&id)
            .and_then(|contact| contact.session.take_if(|ours| Arc::ptr_eq(ours, session)))
            .is_some()
        {
            self.news.fetch_add(1, Ordering::Release);
            put_off(&self.awaited_until, SETTLING_TIME);
            tracing::warn!(%id, "lost the connection to a datanode");
        }
    }

    pub fn session(&self, id: DatanodeId) -> Option<Arc<Session>> {
        self.contacts.read().get(&id)?.session.clone()
    }

    /// Whether the datanode is connected, and is neither stale nor stopping.
    pub fn is_live(&self, id: DatanodeId) -> bool {
        self.contacts.read().get(&id).is_some_and(|contact| self.is_fresh(contact))
    }

    /// How long ago the datanode last said that it was about to stop.
    pub fn since_draining(&self, id: DatanodeId) -> Option<Duration> {
        Some(self.contacts.read().get(&id)?.drained?.elapsed())
    }

    /// How long the datanode has been silent, counted from this namenode's start at most.
    pub fn silence(&self, id: DatanodeId) -> Duration {
        self.contacts.read().get(&id).map_or(self.started, |contact| contact.heard).elapsed()
    }

    pub fn live(&self) -> Vec<(Arc<Heartbeat>, Arc<Session>)> {
        let contacts = self.contacts.read();
        let live = contacts.values().filter(|contact| self.is_fresh(contact));
        live.filter_map(|contact| Some((contact.heartbeat.clone(), contact.session.clone()?))).collect()
    }

    pub fn is_settling(&self) -> bool {
        Instant::now() < *self.settled_at.lock()
    }

    /// Says that this namenode has ended a session itself, so its datanode is about to return.
    pub fn expect_return(&self) {
        put_off(&self.settled_at, RETURN_TIME);
        put_off(&self.awaited_until, SLOW_RETURN_TIME);
    }

    pub fn has_just_lost_one(&self) -> bool {
        Instant::now() < *self.awaited_until.lock()
    }

    /// The live datanodes that are in service, and that `state` knows at their present address.
    pub fn candidates(&self, state: &State) -> Arc<Candidates> {
        let basis = (self.news.load(Ordering::Acquire), state.globals.registry_version);
        let mut known = self.candidates.lock();
        let age = known.made.elapsed();
        if (known.basis != basis || age > CANDIDATES_AGE_MAX)
            && (known.candidates.nodes.len() < FEW_DATANODES || age >= known.cost * CANDIDATES_REST)
        {
            let began = Instant::now();
            let mut candidates = Candidates::new(self.list_candidates(state));
            let rack = |id: &DatanodeId| {
                registry::find(state, *id).map(|known| (known.datanode.ip.clone(), known.datanode.rack.clone()))
            };
            candidates.racks_by_ip = self.contacts.read().keys().filter_map(rack).collect();
            let candidates = candidates.into();
            *known = Survey {
                candidates,
                basis,
                made: began,
                cost: began.elapsed().min(CANDIDATES_AGE_MAX / CANDIDATES_REST),
            };
        }
        known.candidates.clone()
    }

    fn list_candidates(&self, state: &State) -> Vec<Candidate> {
        let space = |volume: &VolumeStatus| {
            let Usage { capacity, used, remaining } = volume.usage;
            (
                volume.id,
                Space { capacity, used: used.saturating_sub(deletions::pending_bytes(state, volume.id)), remaining },
            )
        };
        let candidate = |contact: &Contact| {
            let Heartbeat { datanode, volumes, streams, .. } = &*contact.heartbeat;
            let known = registry::find(state, datanode.id).filter(|known| known.serves())?;
            let volumes = volumes.iter().filter(|volume| known.volumes.contains(&volume.id)).map(space).collect();
            let unmoved = (&known.datanode.ip, known.datanode.transfer_port) == (&datanode.ip, datanode.transfer_port);
            unmoved.then(|| Candidate { datanode: known.datanode.clone(), volumes, streams: *streams })
        };
        let mut live: Vec<_> =
            self.contacts.read().values().filter(|contact| self.is_fresh(contact)).filter_map(candidate).collect();
        fastrand::shuffle(&mut live);
        live
    }

    pub fn reports(&self, state: &State) -> Vec<DatanodeReport> {
        let registered: Vec<_> = registry::all(state).collect();
        let contacts = self.contacts.read();
        let report = |known: Arc<Registration>| {
            let contact = contacts.get(&known.datanode.id);
            let said = contact.filter(|_| !known.dead()).map(|contact| Heartbeat::clone(&contact.heartbeat));
            let Heartbeat { volumes, failed_volumes, streams, format_max, release, certificate_expires, .. } =
                said.unwrap_or_default();
            DatanodeReport {
                datanode: known.datanode.clone(),
                live: !known.dead(),
                stale: !contact.is_some_and(|contact| self.is_fresh(contact)),
                service: known.service().into(),
                maintenance_until: known.until,
                usage: volumes.iter().map(|volume| volume.usage).sum(),
                last_contact: contact.map(|contact| Timestamp::now().minus(contact.heard.elapsed())),
                silent_millis: contact.map(|contact| contact.heard.elapsed().as_millis() as u64),
                volumes,
                failed_volumes,
                streams,
                format_max,
                release,
                certificate_expires,
            }
        };
        registered.into_iter().map(report).collect()
    }

    /// Puts the nearest replicas first, and last those on datanodes that are stale or have left service.
    /// Equals are shuffled to spread the load, unless only the first of the pipeline has the block in memory.
    pub fn sort_for_reader(&self, state: &State, reader: &Reader<'_>, just_written: bool, located: &mut LocatedBlocks) {
        let contacts = self.contacts.read();
        let live = |location: &Location| contacts.get(&location.datanode.id).filter(|contact| self.is_fresh(contact));
        let has_left = |location: &Location| {
            registry::find(state, location.datanode.id).is_some_and(|known| !known.serves() && !known.is_leaving())
        };
        for block in located.blocks.iter_mut().chain(&mut located.last) {
            if !(just_written && block.block.length >= LARGE_BLOCK_BYTES && block.locations.len() <= 3) {
                fastrand::shuffle(&mut block.locations);
            }
            block.locations.sort_by_cached_key(|at| (live(at).is_none(), has_left(at), reader.distance(&at.datanode)));
        }
        // Readers take an open block's length from the first that answers, and a machine that has lost
        // power since may have lost flushed bytes.
        if let Some(open) = located.last.as_mut().filter(|_| !located.last_is_complete) {
            open.locations
                .sort_by_key(|location| Reverse(live(location).and_then(|live| live.heartbeat.uptime_seconds)));
        }
    }
}

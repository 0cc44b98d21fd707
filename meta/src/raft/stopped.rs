//! The log and state of a namenode that is not running: reading them, and starting a new history from them.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use openraft::type_config::alias::StoredMembershipOf;
use openraft::{EntryPayload, Membership};
use trimaran_proto::Timestamp;
use trimaran_proto::api::NamenodeAddress;

use super::log::{LogReader, LogStore};
use super::machine::StateMachine;
use super::node::{LOG_DIR, STATE_DIR};
use super::types::{Edits, Entry, Position, decode_position};
use super::wire;
use crate::apply::{founding_in, leap};
use crate::store::{State, Store, View, inspect};

const CACHE_BYTES: usize = 64 << 20;

pub struct Stopped {
    database: PathBuf,
    stored: Position,
    /// A backup has none. A damaged or missing one matters only to those who need it.
    log: Option<Result<LogReader, String>>,
}

fn open_log(dir: &Path) -> io::Result<LogReader> {
    let log_dir = dir.join(LOG_DIR);
    if !LogStore::exists(&log_dir) {
        return Err(io::Error::other(format!("the edit log in {} is missing", log_dir.display())));
    }
    LogReader::open(&log_dir)
}

/// Which founding the namenode in `dir` comes from. Its state may be damaged, or not yet stored.
fn founding_of(dir: &Path, log: &LogReader) -> io::Result<Option<u64>> {
    let stored = Store::database_in(&dir.join(STATE_DIR)).and_then(|database| inspect::founding(&database));
    let mut founding = stored.unwrap_or(None);
    if founding.is_none() && log.purged().is_none() {
        log.each_entry(.., |Entry { log_id, payload }| {
            if let (None, EntryPayload::Normal(Edits(bytes))) = (founding, payload) {
                founding = founding_in(log_id.leader_id.term, &bytes);
            }
            Ok(())
        })?;
    }
    Ok(founding)
}

impl Stopped {
    pub fn open(dir: &Path, is_backup: bool) -> io::Result<Self> {
        let database = Store::database_in(&dir.join(STATE_DIR))?;
        let stored: Position = inspect::position(&database)?.map(decode_position).transpose()?.unwrap_or_default();
        let log = (!is_backup).then(|| {
            let log = open_log(dir).map_err(|error| error.to_string())?;
            // RocksDB takes a manifest that has been cut short for an earlier state.
            match log.purged().filter(|purged| Some(purged.index) > stored.last_log_id.map(|id| id.index)) {
                Some(purged) => Err(format!(
                    "the state is damaged: it ends before entry {}, and the edit log starts after that",
                    purged.index
                )),
                None => Ok(log),
            }
        });
        Ok(Self { database, stored, log })
    }

    /// The state of this backup, carried on by the log of the namenode in `dir`.
    pub fn with_log_of(self, dir: &Path) -> io::Result<Self> {
        let (log, index) = (open_log(dir)?, self.stored_index());
        // Namenodes that were formatted again count terms and entries from the start again.
        if founding_of(dir, &log)?.zip(inspect::founding(&self.database)?).is_some_and(|(logs, ours)| logs != ours) {
            return Err(io::Error::other("the cluster was founded again between the backup and this edit log"));
        }
        // The log is often purged up to the very checkpoint that a backup was made of.
        let mut found = log.purged().map(Into::into);
        log.each_entry(index..=index, |entry| {
            found = Some(entry.log_id);
            Ok(())
        })?;
        if found.is_none() || found != self.stored.last_log_id {
            return Err(io::Error::other(format!(
                "the edit log does not hold entry {index}, at which the backup ends"
            )));
        }
        Ok(Self { log: Some(Ok(log)), ..self })
    }

    fn log(&self) -> io::Result<Option<&LogReader>> {
        self.log.as_ref().map(Result::as_ref).transpose().map_err(|damage| io::Error::other(damage.clone()))
    }

    pub fn stored_index(&self) -> u64 {
        self.stored.last_log_id.map_or(0, |id| id.index)
    }

    /// The term and index of the last entry.
    pub fn last(&self) -> io::Result<(u64, u64)> {
        let logged = self.log()?.and_then(LogReader::last);
        let ids = logged.into_iter().chain(self.stored.last_log_id.map(wire::LogId::from));
        Ok(ids.map(|id| (id.term, id.index)).max().unwrap_or_default())
    }

    pub fn verify(&self) -> io::Result<()> {
        self.verify_state()?;
        self.log().map(drop)
    }

    pub fn verify_state(&self) -> io::Result<()> {
        inspect::verify(&self.database).map(drop)
    }

    /// Gives `visit` the term and index of each entry, and its edits or else a description.
    pub fn each_entry(
        &self,
        indexes: RangeInclusive<u64>,
        mut visit: impl FnMut(u64, u64, Result<&[u8], String>) -> io::Result<()>,
    ) -> io::Result<()> {
        let log = self.log()?.ok_or_else(|| io::Error::other("there is no edit log here; a backup has none"))?;
        log.each_entry(indexes, |Entry { log_id, payload }| {
            let contents = match &payload {
                EntryPayload::Normal(Edits(bytes)) => Ok(&bytes[..]),
                EntryPayload::Membership(membership) => Err(format!("{membership:?}")),
                EntryPayload::Blank => Err("a new leader's first entry".into()),
            };
            visit(log_id.leader_id.term, log_id.index, contents)
        })
    }

    /// Returns the index to replay to.
    pub fn check_reachable(&self, to_index: Option<u64>) -> io::Result<u64> {
        let first = self.stored_index();
        let last = if to_index == Some(first) { first } else { self.last()?.1 };
        match to_index.unwrap_or(last) {
            0 => Err(io::Error::other("there is no state here")),
            index if (first..=last).contains(&index) => Ok(index),
            index => {
                Err(io::Error::other(format!("entry {index} is out of reach: this data covers {first} to {last}")))
            }
        }
    }

    /// Copies the state into `dir`, verifies it, and applies the log to it.
    pub fn replay(&self, dir: &Path, to_index: Option<u64>) -> io::Result<Replayed> {
        let (goal, state_dir) = (self.check_reachable(to_index)?, dir.join(STATE_DIR));
        Store::create_from(&self.database, &state_dir)?;
        let mut machine = StateMachine::open(&state_dir, CACHE_BYTES, None)?;
        let next = self.stored.last_log_id.map_or(0, |id| id.index + 1);
        if let Some(log) = (next <= goal).then(|| self.log()).transpose()?.flatten() {
            log.each_entry(next..=goal, |entry| machine.replay(entry))?;
        }
        Ok(Replayed(machine))
    }
}

pub struct Replayed(StateMachine);

impl Replayed {
    pub fn view(&self) -> View {
        self.0.store().view()
    }

    /// Applies `change` as the first entry of a far later term, with one voter, and writes a log that starts there.
    /// Datanodes that have seen that term heed no leader of the old history.
    pub fn refound(
        mut self,
        dir: &Path,
        (id, own): (u64, &NamenodeAddress),
        now: Timestamp,
        change: impl FnOnce(&mut State),
    ) -> io::Result<()> {
        let last = self.0.position().last_log_id.map(wire::LogId::from).unwrap_or_default();
        let first = wire::LogId { term: leap(last.term, now), index: last.index + 1 };
        let members = Membership::new(vec![BTreeSet::from([id])], BTreeMap::from([(id, own.into())]))
            .map_err(io::Error::other)?;
        let last_membership = StoredMembershipOf::<super::types::Types>::new(Some(first.into()), members);
        self.0.rewrite(Position { last_log_id: Some(first.into()), last_membership }, change)?;
        LogStore::create_after(
            &dir.join(LOG_DIR),
            first,
            wire::Vote { term: first.term, candidate: id, granted_by_quorum: false },
        )
    }
}

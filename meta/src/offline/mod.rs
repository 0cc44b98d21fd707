//! Working on the directory of a namenode that is stopped, or on a backup, which is such a directory without a log.
//!
//! Nothing here deletes a namenode's data: it is only ever set aside.

mod aside;

use std::fs;
use std::io::{self, Write};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde_json::json;
use trimaran_proto::api::{CheckedBlock, CheckedEntry, GetCheckedListing};
use trimaran_proto::data_dir::{DataDir, DataDirError, SET_ASIDE_PREFIX};
use trimaran_proto::{ClusterId, FsPath, Name, Timestamp};

use crate::apply::{arrangements, begin_epoch, decode_batch};
use crate::config::{Config, Settings};
use crate::directory::{self, BACKUP, Error, FOUNDING, RAFT_ID, RESTORING, ROLE, STAGE};
use crate::edits::{Caller, Rules};
use crate::namespace::{Context, health};
use crate::raft::Stopped;
use crate::revocations::{self, Revoked};
use crate::store::State;

const LOCK_PATIENCE: Duration = Duration::from_secs(1);

/// What a directory holds.
#[derive(Clone, Debug)]
pub struct Description {
    pub cluster: ClusterId,
    pub name: Name,
    /// Present for a backup.
    pub taken: Option<Timestamp>,
    /// For a backup. It differs between namenodes that were formatted again and those before them.
    pub founding: Option<u64>,
    /// The stored state is as of this log entry, so no earlier one can be recovered to.
    pub stored_index: u64,
    /// The last entry of the log, or why the log cannot be read. For a backup, the stored index.
    pub last_index: Result<u64, String>,
    /// The term of that entry. Of several namenodes' logs, that with the highest term, and then index, is the best.
    pub last_term: u64,
}

/// A namenode that prunes its backups locks each for a moment.
fn open(dir: &Path) -> Result<DataDir, Error> {
    let began = Instant::now();
    loop {
        match DataDir::open(dir, ROLE) {
            Err(DataDirError::InUse(_)) if began.elapsed() < LOCK_PATIENCE => std::thread::sleep(LOCK_PATIENCE / 50),
            Err(error) => return Err(error.into()),
            Ok(dir) => return aside::undo_unfinished(&dir).map(|()| dir),
        }
    }
}

/// Refuses a directory of another cluster.
fn open_own(config: &Config, dir: &Path) -> Result<DataDir, Error> {
    let dir = open(dir)?;
    dir.expect_field("cluster", config.cluster)?;
    Ok(dir)
}

fn read(dir: &DataDir) -> io::Result<Stopped> {
    let stopped = Stopped::open(dir.path(), dir.expect_field(STAGE, BACKUP).is_ok())?;
    // RocksDB takes a manifest that has been cut short for an earlier state.
    match (dir.field::<u64>("index"), stopped.stored_index()) {
        (Ok(index), found) if index != found => {
            Err(io::Error::other(format!("the backup is damaged: it was made at entry {index}, but ends at {found}")))
        }
        _ => Ok(stopped),
    }
}

pub fn describe(dir: &Path) -> Result<Description, Error> {
    let dir = open(dir)?;
    let stopped = read(&dir)?;
    let (last_term, last_index) = match stopped.last() {
        Ok((term, index)) => (term, Ok(index)),
        Err(error) => (0, Err(error.to_string())),
    };
    let (cluster, name) = (dir.field("cluster")?, dir.field::<String>("name")?.into());
    let taken = dir.field("taken").ok().map(Timestamp);
    let founding = dir.field(FOUNDING).ok();
    Ok(Description { cluster, name, taken, founding, stored_index: stopped.stored_index(), last_index, last_term })
}

/// Reads every record of the state and of the log against its checksum.
pub fn verify(dir: &Path) -> Result<(), Error> {
    let dir = open(dir)?;
    Ok(read(&dir)?.verify()?)
}

/// Writes a line of JSON for each edit and report in the log entries with these indexes.
pub fn dump_log(dir: &Path, indexes: RangeInclusive<u64>, output: &mut impl Write) -> Result<(), Error> {
    let dir = open(dir)?;
    Ok(read(&dir)?.each_entry(indexes, |term, index, entry| {
        let mut write = |time: Option<Timestamp>, user: Option<&str>, edit: String| {
            let line =
                json!({"index": index, "term": term, "time": time.map(|time| time.0), "user": user, "edit": edit});
            writeln!(output, "{line}")
        };
        let batch = match entry.map(decode_batch) {
            Ok(Ok(batch)) => batch,
            Ok(Err(unknown)) => return write(None, None, unknown.to_string()),
            Err(other) => return write(None, None, other),
        };
        batch.reports.iter().try_for_each(|reports| write(Some(batch.now), None, format!("{reports:?}")))?;
        batch.edits.iter().try_for_each(|edit| {
            let user = edit.caller.and_then(|at| batch.callers.get(at as usize)).map(|caller| caller.user.as_str());
            let mutation =
                edit.mutation.as_ref().and_then(|mutation| mutation.kind.as_ref()).map(|kind| format!("{kind:?}"));
            let duty = edit.duty.as_ref().and_then(|duty| duty.kind.as_ref()).map(|kind| format!("{kind:?}"));
            write(Some(batch.now), user, mutation.or(duty).unwrap_or_default())
        })
    })?)
}

/// Writes a line of JSON for each file and directory, as of `to_index` or else of the end of the log.
/// It works on a copy of the state under `TMPDIR`.
pub fn dump_namespace(dir: &Path, to_index: Option<u64>, output: &mut impl Write) -> Result<(), Error> {
    let (dir, scratch) = (open(dir)?, tempfile::tempdir()?);
    let replayed = read(&dir)?.replay(scratch.path(), to_index)?;
    write_tree(&replayed.view(), output)
}

fn write_tree(state: &State, output: &mut impl Write) -> Result<(), Error> {
    let (caller, rules) =
        (Caller { superuser: true, exempt: true, ..Caller::default() }, Rules::from(&Settings::default()));
    let context = Context { caller: &caller, now: Timestamp(0), rules: &rules, findings: None, walk_max: 0 };
    // One listing in progress for each level, so that memory goes by the depth.
    let mut listings =
        vec![GetCheckedListing { path: FsPath::root(), start_after: Name::default(), with_replicas: true }];
    while let Some(request) = listings.pop() {
        let page = health::list(state, context, &request)?.unwrap_or_default();
        if let Some(last) = page.entries.last().filter(|_| page.more) {
            listings.push(GetCheckedListing { start_after: last.status.name.clone(), ..request.clone() });
        }
        for entry in &page.entries {
            let path = request.path.join(&entry.status.name)?;
            writeln!(output, "{}", describe_entry(&path, entry))?;
            if entry.status.children > 0 {
                listings.push(GetCheckedListing { path, start_after: Name::default(), with_replicas: true });
            }
        }
    }
    Ok(())
}

fn describe_entry(path: &FsPath, CheckedEntry { status, open, blocks }: &CheckedEntry) -> serde_json::Value {
    let block = |CheckedBlock { block, replicas, .. }: &CheckedBlock| {
        let datanodes: Vec<_> = replicas.iter().map(|replica| replica.location.datanode.transfer_address()).collect();
        json!({"id": block.id.to_string(), "stamp": block.stamp.0, "length": block.length, "datanodes": datanodes})
    };
    json!({
        "path": path.as_str(), "type": if status.is_directory { "directory" } else { "file" }, "inode": status.id.0,
        "owner": status.owner.as_str(), "group": status.group.as_str(), "mode": format!("{:o}", status.mode.0),
        "modified": status.modified.0, "length": status.length, "replication": status.replication, "open": open,
        "blocks": blocks.iter().map(block).collect::<Vec<_>>(),
    })
}

/// Moves the namenode's data into a new directory inside its own, which it returns. The namenode then starts empty.
pub fn set_aside(config: &Config) -> Result<PathBuf, Error> {
    aside::replace(open_own(config, &config.dir)?, None)
}

/// Fails where [`set_aside`] would refuse.
pub fn check_set_aside(config: &Config) -> Result<(), Error> {
    open_own(config, &config.dir).map(drop)
}

/// What a restore starts from.
#[derive(Clone, Copy, Debug)]
pub struct Source<'a> {
    /// A backup, or a namenode's directory, which may be the one that is restored into.
    pub state: &'a Path,
    /// A namenode's directory, whose log carries a backup further.
    pub log: Option<&'a Path>,
    /// The last entry to keep, if not the last there is.
    pub to_index: Option<u64>,
}

/// Keeps every directory of a restore locked.
struct Prepared {
    own: Option<DataDir>,
    others: Vec<DataDir>,
    stopped: Stopped,
    index: u64,
    revoked: Revoked,
}

/// Every revocation that is on record in the directories of a restore, or beside its backups.
fn revocations_around<'a>(
    config: &Config,
    source: &Path,
    dirs: impl Iterator<Item = &'a DataDir>,
) -> io::Result<Revoked> {
    let (mut revoked, source) = (Revoked::default(), source.canonicalize()?);
    for dir in dirs {
        revoked.extend(Revoked::read(&dir.path().join(revocations::FILE))?);
    }
    for dir in source.parent().into_iter().chain(config.settings.backups.as_ref().map(|backups| backups.dir.as_path()))
    {
        revoked.extend(Revoked::read_beside_backups(dir, config.cluster)?);
    }
    Ok(revoked)
}

fn prepare(config: &Config, source: Source<'_>) -> Result<Prepared, Error> {
    let own = DataDir::is_formatted(&config.dir).then(|| open_own(config, &config.dir)).transpose()?;
    let own_path = own.as_ref().map(|own| own.path().canonicalize()).transpose()?;
    let is_own = |dir: &Path| own_path.is_some() && dir.canonicalize().ok() == own_path;
    let others = std::iter::once(source.state).chain(source.log).filter(|dir| !is_own(dir));
    let others = others.map(|dir| open_own(config, dir)).collect::<Result<Vec<_>, _>>()?;
    let state = if is_own(source.state) { own.as_ref() } else { others.first() };
    let mut stopped = read(state.expect("the source was opened above"))?;
    if let Some(dir) = source.log {
        stopped = stopped.with_log_of(dir)?;
    }
    let revoked = revocations_around(config, source.state, own.iter().chain(&others))?;
    Ok(Prepared { index: stopped.check_reachable(source.to_index)?, own, others, stopped, revoked })
}

/// The index that [`restore`] would reach. It reads the whole state against its checksums, and applies nothing.
pub fn check_restore(config: &Config, source: Source<'_>) -> Result<u64, Error> {
    let prepared = prepare(config, source)?;
    prepared.stopped.verify_state()?;
    Ok(prepared.index)
}

/// Makes this namenode the only voter of a new epoch, which the other configured namenodes join empty.
/// Its present data is set aside, but only once the new state is whole. Returns where to, if it had any.
pub fn restore(config: &Config, source: Source<'_>) -> Result<Option<PathBuf>, Error> {
    let Prepared { own, others: _locked, stopped, index, revoked } = prepare(config, source)?;
    let address = config.members.iter().find(|member| member.name == config.name);
    let address =
        address.ok_or_else(|| io::Error::other(format!("{} is not one of the cluster's namenodes", config.name)))?;
    let own = own.map_or_else(|| directory::claim(config, &config.dir, RESTORING), Ok)?;
    let had_data = own.expect_field(STAGE, RESTORING).is_err();
    // The prefix lets the namenode start beside what a failed attempt has left.
    let draft = config.dir.join(format!("{SET_ASIDE_PREFIX}draft"));
    let write_draft = || {
        aside::remove_durably(&draft)?;
        let dir = directory::claim(config, &draft, RESTORING)?;
        let (raft_id, replayed) = (directory::draw_raft_id()?, stopped.replay(&draft, Some(index))?);
        dir.raise_format(replayed.view().globals.format)?;
        let (now, mut revoking) = (Timestamp::now(), Ok(()));
        replayed.refound(&draft, (raft_id, address), now, |state| {
            begin_epoch(state, now, &config.members);
            revoking = revoked.iter().try_for_each(|revocation| arrangements::revoke(state, &revocation));
        })?;
        revoking?;
        Ok::<_, Error>(dir.set_fields(&[(STAGE, None), (RAFT_ID, Some(raft_id.to_string()))])?)
    };
    if let Err(error) = write_draft() {
        // The first error is the one to tell.
        let _ = aside::remove_durably(&draft);
        if !had_data {
            let _ = aside::remove_durably(&config.dir.join(aside::VERSION));
        }
        return Err(error);
    }
    let aside = aside::replace(own, Some(&draft))?;
    fs::remove_dir_all(draft)?;
    if !had_data {
        fs::remove_dir_all(&aside)?;
    }
    Ok(had_data.then_some(aside))
}

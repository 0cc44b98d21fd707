//! Copying the state to a backup directory, on a schedule and when asked, while serving.
//!
//! Invariant: a directory gets a backup's name only once it is whole, synced and verified. Only backups of the
//! same founding make way for it, or namenodes that were formatted by mistake would prune all that can undo that.

use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep_until};
use trimaran_proto::Timestamp;
use trimaran_proto::api::{Backup, Nothing, query};
use trimaran_proto::data_dir::{DataDir, create_dir_durably, sync_dir};

use crate::config::{BackupSettings, Config};
use crate::directory::{self, BACKUP, Error, FOUNDING, ROLE, STAGE};
use crate::raft::STATE_DIR;
use crate::service::Service;
use crate::store::{Checkpoint, Store};

const RETRY_INTERVAL: Duration = Duration::from_secs(60);
/// A namenode that keeps restarting must not push out the good backups, and one that has just started has other work.
const FIRST_DELAY: Duration = Duration::from_secs(60);

pub async fn run(service: Arc<Service>) {
    let Some(settings) = service.config.settings.backups.clone() else { return };
    let (config, dir) = (service.config.clone(), settings.dir.clone());
    let latest =
        tokio::task::spawn_blocking(move || own_backups(&config, &dir, |_| true).ok()?.pop()).await.ok().flatten();
    let age = latest.as_ref().map(|latest| Duration::from_millis((Timestamp::now().0 - latest.taken.0).max(0) as u64));
    let mut wait =
        age.map_or(Duration::ZERO, |age| settings.period.saturating_sub(age)).max(FIRST_DELAY.min(settings.period));
    service.backups.send_modify(|status| status.latest = latest);
    loop {
        tokio::select! {
            () = sleep_until(Instant::now() + wait.min(Duration::from_secs(365 * 24 * 3600))) => {}
            () = service.backup_asked.notified() => {}
        }
        service.backups.send_modify(|status| status.running = true);
        let made = back_up(&service, &settings).await;
        wait = if made.is_ok() { settings.period } else { RETRY_INTERVAL.min(settings.period) };
        match &made {
            Ok(backup) => tracing::info!(path = ?backup.path, "made a backup"),
            Err(error) => tracing::error!(%error, "cannot make a backup"),
        }
        service.backups.send_modify(|status| {
            status.running = false;
            status.failure = made.as_ref().err().map(ToString::to_string);
            status.latest = made.ok().or(status.latest.take());
        });
    }
}

async fn back_up(service: &Arc<Service>, settings: &BackupSettings) -> Result<Backup, Error> {
    // A namenode that is cut off would replace good backups with copies of one old state.
    service.call_as_superuser(query::Kind::Sync(Nothing {})).await?;
    let taken = Timestamp::now();
    let (checkpoint, applied_index) = service.raft.checkpoint().await;
    let (config, settings, globals) = (service.config.clone(), settings.clone(), service.raft.view().globals);
    let write = move || {
        let origin = Origin { taken, applied_index, format: globals.format, founding: globals.founding };
        // Half a backup must not keep a full disk full.
        let backup = write(&config, &settings.dir, &checkpoint, origin)
            .inspect_err(|_| drop(unfinished(&config, &settings.dir)))?;
        // Those from before a restore may be all that knows the blocks in quarantine.
        let is_spared = |old: &Backup| globals.quarantine.is_some_and(|quarantine| old.taken < quarantine.since);
        let mut earlier = own_backups(&config, &settings.dir, |found| found.field(FOUNDING).ok() == globals.founding)?;
        earlier.retain(|old| old.path != backup.path && !is_spared(old));
        for old in earlier.iter().rev().skip(settings.keep - 1) {
            // Renamed first, so that half a backup never has a backup's name.
            let doomed = unfinished(&config, &settings.dir)?;
            fs::rename(&old.path, &doomed)?;
            fs::remove_dir_all(doomed)?;
        }
        Ok(backup)
    };
    tokio::task::spawn_blocking(write).await.map_err(io::Error::other)?
}

/// A free name for work in progress. Whatever an earlier attempt left there goes.
fn unfinished(config: &Config, dir: &Path) -> io::Result<PathBuf> {
    let path = dir.join(format!(".unfinished-{}-{}", config.cluster, config.name));
    if path.exists() {
        fs::remove_dir_all(&path)?;
    }
    Ok(path)
}

/// Which state a backup is of.
struct Origin {
    taken: Timestamp,
    applied_index: u64,
    format: u32,
    founding: Option<u64>,
}

/// A namenode whose disk is full stops, and all of them would fill theirs in the same hour.
fn check_room(config: &Config, dir: &Path, checkpoint: &Checkpoint) -> io::Result<()> {
    if dir.metadata()?.dev() != config.dir.metadata()?.dev() {
        return Ok(());
    }
    let state_bytes: u64 = checkpoint.files()?.iter().map(|(_, bytes)| bytes).sum();
    // The backup, as much again for compactions, and the log of two checkpoints.
    let needed = state_bytes.saturating_add(config.settings.checkpoint_log_bytes).saturating_mul(2);
    let free = rustix::fs::statvfs(dir).map(|found| found.f_bavail.saturating_mul(found.f_frsize))?;
    if free < needed {
        let (dir, free, needed) = (dir.display(), free >> 20, needed >> 20);
        return Err(io::Error::other(format!(
            "{dir} shares the namenode's disk, which has {free} MiB free and needs {needed} for both"
        )));
    }
    Ok(())
}

fn write(config: &Config, dir: &Path, checkpoint: &Checkpoint, origin: Origin) -> Result<Backup, Error> {
    let Origin { taken, applied_index, format, founding } = origin;
    create_dir_durably(dir).map_err(|error| io::Error::new(error.kind(), format!("{}: {error}", dir.display())))?;
    let draft = unfinished(config, dir)?;
    check_room(config, dir, checkpoint)?;
    // It has every name and extended attribute, and may be on a share that others can read.
    DirBuilder::new().mode(0o700).create(&draft)?;
    let claimed = directory::claim(config, &draft, BACKUP)?;
    claimed.raise_format(format)?;
    claimed.set_fields(&[
        ("taken", Some(taken.0.to_string())),
        ("index", Some(applied_index.to_string())),
        (FOUNDING, founding.map(|id| id.to_string())),
    ])?;
    drop(claimed);
    Store::create_from(checkpoint.dir(), &draft.join(STATE_DIR))?;
    let time = jiff::Timestamp::from_millisecond(taken.0).map_err(io::Error::other)?.strftime("%Y%m%dT%H%M%S%.3fZ");
    let path = dir.join(format!("{}-{time}-{applied_index}", config.name));
    fs::rename(&draft, &path)?;
    sync_dir(dir)?;
    Ok(Backup { path: path.display().to_string(), taken, applied_index })
}

/// Oldest first. A backup that has been renamed, or is being read, is not among them, and so is never removed.
fn own_backups(config: &Config, dir: &Path, counts: impl Fn(&DataDir) -> bool) -> io::Result<Vec<Backup>> {
    let ours = |path: PathBuf| {
        let name = path.file_name()?.to_str()?.strip_prefix(&format!("{}-", config.name))?;
        let found = DataDir::open(&path, ROLE).ok().filter(&counts)?;
        found
            .expect_field("cluster", config.cluster)
            .and(found.expect_field("name", &config.name))
            .and(found.expect_field(STAGE, BACKUP))
            .ok()?;
        let (taken, applied_index) = (Timestamp(found.field("taken").ok()?), found.field("index").ok()?);
        name.ends_with(&format!("Z-{applied_index}")).then(|| Backup {
            path: path.display().to_string(),
            taken,
            applied_index,
        })
    };
    let paths = fs::read_dir(dir)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    let mut backups: Vec<_> = paths.into_iter().filter_map(ours).collect();
    backups.sort_by_key(|backup| backup.taken);
    Ok(backups)
}

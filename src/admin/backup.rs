//! Backups of the namenodes' state.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use trimaran_client::api::{Backup, BackupStatus, Nothing, request};
use trimaran_client::{Client, ErrorKind};
use trimaran_meta::offline::{self, Description};
use trimaran_proto::data_dir::DataDir;

use super::output::{moment, or_dash, say, say_table};
use super::recovery;
use super::survey::{Survey, client_of};
use super::wait::Patience;
use crate::process::complain;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Have a namenode make a backup in its trimaran.backup.dir, and wait for it
    Create {
        /// [default: the leader, or else another that has a backup directory]
        #[arg(long, value_name = "NAME")]
        namenode: Option<String>,
        #[command(flatten)]
        patience: Patience,
    },
    /// List the backups in a directory, oldest first
    List { dir: PathBuf },
    /// Read every record of a backup, or of a stopped namenode's directory, against its checksum
    Verify { path: PathBuf },
    /// Start the cluster again from a backup, or from data that was set aside
    Restore(recovery::RestoreArgs),
}

pub async fn run(command: Command, cluster: impl FnOnce() -> Result<Client>) -> Result<()> {
    match command {
        Command::Create { namenode, patience } => create(&cluster()?, namenode.as_deref(), &patience).await,
        Command::List { dir } => list(&dir),
        Command::Verify { path } => {
            offline::verify(&path).with_context(|| format!("{} cannot be used", path.display()))?;
            say(format_args!("{} is sound.", path.display()))
        }
        Command::Restore(args) => recovery::restore(&args).await,
    }
}

async fn create(client: &Client, name: Option<&str>, patience: &Patience) -> Result<()> {
    let (survey, leader, _) = Survey::with_leader(client).await?;
    let fitting = survey.members().filter(|(_, status)| name.is_none_or(|name| *status.name == *name));
    let chosen = fitting.max_by_key(|(_, status)| (status.backup.is_some(), status.is_leader));
    let (namenode, status) = chosen.with_context(|| format!("no namenode {} is in reach", name.unwrap_or_default()))?;
    let (name, client) = (&status.name, client_of(client.config(), [namenode.address.clone()]));
    let earlier = status.backup.as_ref().and_then(|backup| backup.latest.as_ref());
    let is_new = |backup: &Backup| Some(backup) != earlier && backup.applied_index >= leader.applied_index;

    let ask = async || match client.call_namenode(0, request::Kind::BackUp(Nothing {})).await {
        Err(busy) if busy.kind() == Some(ErrorKind::Retriable) => Err(busy.into()),
        outcome => Ok(outcome),
    };
    patience.until(ask).await??;
    let ended = async || {
        let status = client.describe_namenode(0).await?.backup.unwrap_or_default();
        ensure!(!status.running || status.latest.as_ref().is_some_and(is_new), "{name} is making the backup");
        Ok(status)
    };
    let BackupStatus { latest, failure, .. } = patience.until(ended).await?;
    match (latest.filter(is_new), failure) {
        (Some(backup), _) => {
            complain(format_args!("{name} has made and verified a backup, as of log entry {}:", backup.applied_index));
            say(backup.path)
        }
        (None, Some(failure)) => bail!("{name} could not make a backup: {failure}"),
        (None, None) => bail!("{name} restarted before it had made the backup"),
    }
}

fn list(dir: &Path) -> Result<()> {
    let (mut backups, mut unreadable) = (Vec::new(), 0);
    for entry in std::fs::read_dir(dir).with_context(|| format!("cannot list {}", dir.display()))? {
        let (path, name) = entry.map(|entry| (entry.path(), entry.file_name()))?;
        if name.as_encoded_bytes().starts_with(b".") || !DataDir::is_formatted(&path) {
            continue;
        }
        match offline::describe(&path) {
            Ok(description) => backups.extend(description.taken.map(|taken| (taken, path, description))),
            // It has just been pruned.
            Err(_) if !path.exists() => {}
            Err(error) => {
                complain(format_args!("{}: {error}", path.display()));
                unreadable += 1;
            }
        }
    }
    backups.sort_by_key(|&(taken, ..)| taken);
    let rows = backups.iter().map(|(taken, path, Description { cluster, name, founding, stored_index, .. })| {
        [
            path.display().to_string(),
            or_dash(moment(*taken)),
            name.to_string(),
            cluster.to_string(),
            or_dash(*founding),
            stored_index.to_string(),
        ]
    });
    say_table(&["PATH", "TAKEN", "NAMENODE", "CLUSTER", "FOUNDING"], &["INDEX"], rows)?;
    ensure!(unreadable == 0, "{unreadable} backup(s) cannot be read");
    Ok(())
}

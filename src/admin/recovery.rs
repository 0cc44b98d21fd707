//! Rebuilding, restoring and recovering a stopped namenode. These run on its host, and delete nothing.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use trimaran_client::{Client, ClientConfig};
use trimaran_meta::Config;
use trimaran_meta::offline::{self, Source};
use trimaran_proto::data_dir::DataDir;

use super::output::{Consent, listed, moment, say};
use super::survey::Survey;
use crate::daemon;

#[derive(clap::Args)]
pub struct Target {
    /// The directory of the stopped namenode's site files
    #[arg(long, value_name = "DIR")]
    conf: PathBuf,
    #[command(flatten)]
    consent: Consent,
}

#[derive(clap::Args)]
pub struct RestoreArgs {
    /// A backup, or a directory that was set aside
    path: PathBuf,
    /// For a directory that was set aside, the last log entry to keep
    #[arg(long, value_name = "N")]
    to_index: Option<u64>,
    #[command(flatten)]
    target: Target,
}

#[derive(clap::Args)]
pub struct RecoverArgs {
    /// The last log entry to keep, as `dump log` numbers them [default: the last there is]
    #[arg(long, value_name = "N")]
    to_index: Option<u64>,
    /// Apply the namenode's log to this backup, if its own state is damaged or is already past --to-index
    #[arg(long, value_name = "PATH")]
    backup: Option<PathBuf>,
    #[command(flatten)]
    target: Target,
}

impl Target {
    /// The namenode's configuration, and a client of the namenodes that it lists.
    fn load(&self) -> Result<(Config, Client)> {
        let config = daemon::namenode::config(&daemon::load(&self.conf)?)?;
        let owner = config.dir.ancestors().find_map(|dir| dir.metadata().ok()).map_or(0, |found| found.uid());
        ensure!(
            owner == 0 || !rustix::process::geteuid().is_root(),
            "run this as the user who owns {}, or the namenode could not use the result",
            config.dir.display()
        );
        let addresses = config.members.iter().map(|member| member.rpc_address.clone()).collect();
        let client = Client::new(ClientConfig::new(addresses, config.superuser.clone()));
        Ok((config, client))
    }
}

pub async fn rebuild(target: &Target) -> Result<()> {
    let (config, client) = target.load()?;
    let (name, dir) = (&config.name, config.dir.display());
    if !DataDir::is_formatted(&config.dir) {
        return say(format_args!("{dir} holds no namenode's data. Start {name}, and the others will fill it."));
    }
    offline::check_set_aside(&config)
        .with_context(|| format!("{name} has to be stopped, and its directory its own"))?;
    let needed = || format!("{name} may hold the only copy of some changes, so the others need a quorum without it");
    let survey = Survey::take(&client).await;
    ensure!(survey.has_quorum(), "{}. If they are lost for good, see `trimaran admin recover`", needed());
    let others = survey.client(&client).server_defaults().await.with_context(needed)?;
    ensure!(others.cluster == config.cluster, "the namenodes that answer belong to the cluster {}", others.cluster);
    target.consent.ask(format_args!(
        "The data of {name} will be set aside inside {dir}. Started again, {name} is filled by the others."
    ))?;
    let aside = offline::set_aside(&config)?;
    say(format_args!("Next, start {name} and run `trimaran admin wait`. Then you can remove {}.", aside.display()))
}

pub async fn restore(RestoreArgs { path, to_index, target }: &RestoreArgs) -> Result<()> {
    let (config, client) = target.load()?;
    refuse_while_led(&client).await?;
    let source = Source { state: path, log: None, to_index: *to_index };
    let index = offline::check_restore(&config, source).with_context(|| cannot_use(path))?;
    let taken = offline::describe(path)?.taken.and_then(moment).map(|taken| format!(", taken at {taken}"));
    say(format_args!("{} is sound{}.", path.display(), taken.unwrap_or_default()))?;
    begin_epoch(&config, source, index, &target.consent)
}

pub async fn recover(RecoverArgs { to_index, backup, target }: &RecoverArgs) -> Result<()> {
    let (config, client) = target.load()?;
    let (name, dir) = (&config.name, config.dir.as_path());
    refuse_while_led(&client).await?;
    ensure!(
        DataDir::is_formatted(dir),
        "{name} has no data. `trimaran admin backup restore` takes a backup, or a directory that was set aside"
    );
    let source =
        Source { state: backup.as_deref().unwrap_or(dir), log: backup.as_ref().map(|_| dir), to_index: *to_index };
    match offline::describe(dir) {
        Ok(found) => {
            let log = match &found.last_index {
                Ok(index) => format!("Its log ends at term {}, entry {index}", found.last_term),
                Err(damage) => format!("Its log cannot be used ({damage}), so use that for --to-index"),
            };
            say(format_args!("{name} has stored its state as of entry {}. {log}.", found.stored_index))?;
        }
        Err(error) if backup.is_none() => return Err(error).with_context(|| cannot_use(dir)),
        Err(_) => {}
    }
    let index = offline::check_restore(&config, source).with_context(|| cannot_use(source.state))?;
    say(
        "If several namenodes survive, run this on each without --yes. Use the one with the highest term, and then entry.",
    )?;
    begin_epoch(&config, source, index, &target.consent)
}

fn cannot_use(source: &Path) -> String {
    format!("cannot start again from {}", source.display())
}

/// Two histories that both serve would each take some of the clients.
async fn refuse_while_led(client: &Client) -> Result<()> {
    let survey = Survey::take(client).await;
    if let Some(leader) = survey.statuses().find(|status| status.is_leader) {
        bail!(
            "{} leads the cluster. To mend one namenode, use `trimaran admin namenode rebuild`; \
             to go back in time, stop every namenode first",
            leader.name
        );
    }
    let holding = survey.statuses().filter(|status| !status.is_empty).map(|status| &status.name);
    ensure!(!survey.has_quorum(), "{} are a majority, and may elect a leader; stop them first", listed(holding));
    Ok(())
}

fn begin_epoch(config: &Config, source: Source<'_>, index: u64, consent: &Consent) -> Result<()> {
    let name = &config.name;
    consent.ask(format_args!(
        "\n{name} will become the only voter, with the state as of log entry {index}. Any data that it has is set aside.\n\
         WARNING: every change after that entry is LOST, even if it was acknowledged to a client.\n\
         Blocks that were written since are kept, in quarantine. No other namenode may start on its old data."
    ))?;
    if let Some(aside) = offline::restore(config, source).with_context(|| cannot_use(source.state))? {
        say(format_args!("\nThe earlier data is in {}.", aside.display()))?;
    }
    say(format_args!(
        "\nNext:\n  1. Start {name}.\n  \
         2. For each other namenode that has data: stop it, and run `trimaran admin namenode rebuild`.\n  \
         3. Start the others, and run `trimaran admin wait`.\n  \
         4. Check the files with `trimaran fsck`, and then see `trimaran admin quarantine status`."
    ))
}

//! `mkdir`, `mv` and `rm`.

use anyhow::{Result, bail, ensure};

use super::remote::{Clusters, RemotePath};
use super::report::{Report, fault};
use super::store::{Destination, EXISTS, Location, NOT_A_DIRECTORY, NOT_FOUND};

#[derive(clap::Args)]
pub struct RmArgs {
    /// Accept a path that does not exist
    #[arg(short)]
    force: bool,
    /// Remove directories and all that they hold
    #[arg(short, short_alias = 'R')]
    recursive: bool,
    /// Delete at once, even if there is a trash; also spelt -skipTrash
    #[arg(long = "skipTrash", alias = "skip-trash")]
    skip_trash: bool,
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<String>,
}

pub async fn mkdir(directory: &RemotePath, parents: bool) -> Result<()> {
    match directory.entry().await? {
        Some(entry) if !entry.is_directory() => bail!(fault(directory, NOT_A_DIRECTORY)),
        Some(_) => ensure!(parents, fault(directory, EXISTS)),
        None if parents => directory.client.mkdirs(&directory.path).await?,
        None => {
            directory.parent().existing().await?;
            directory.make_directory(trimaran_client::Mode(0o777)).await?;
        }
    }
    Ok(())
}

pub async fn mv(clusters: &Clusters, sources: &[String], target: &str, report: &mut Report) -> Result<()> {
    let destination = Destination::check(clusters.resolve(target)?, sources.len()).await?;
    let move_one = async |source: &str, _: &mut Report| {
        let source = clusters.resolve(source)?;
        source.existing().await?;
        let target = destination.target_of(&source)?;
        ensure!(source.authority == target.authority, fault(&source, "Does not match target filesystem"));
        ensure!(target.entry().await?.is_none(), fault(&target, EXISTS));
        source.rename(&target, false).await
    };
    report.for_each(sources, move_one).await
}

pub async fn rm(clusters: &Clusters, args: &RmArgs, report: &mut Report) -> Result<()> {
    let remove_one = async |path: &str, report: &mut Report| {
        let item = clusters.resolve(path)?;
        let missing = || if args.force { Ok(()) } else { Err(fault(&item, NOT_FOUND)) };
        let Some(entry) = item.entry().await? else { return missing() };
        ensure!(args.recursive || !entry.is_directory(), fault(&item, "Is a directory"));
        ensure!(!item.path.is_root(), fault(&item, "The root cannot be removed"));
        if !args.skip_trash
            && (clusters.has_trash()? || item.client.server_defaults().await?.trash_interval_minutes > 0)
        {
            match item.client.move_to_trash(&item.path).await {
                Ok(Some(place)) => {
                    let (from, to) = (item.uri_of(&item.path), item.uri_of(&place));
                    return report.line(format_args!("Moved: '{from}' to trash at: {to}"));
                }
                Ok(None) => {}
                Err(error) if error.kind().is_none() => return Err(error.into()),
                Err(error) => bail!("Failed to move to trash: {item}: {error}. Consider using -skipTrash option"),
            }
        }
        if item.client.delete(&item.path, args.recursive).await? {
            report.line(format_args!("Deleted {item}"))
        } else {
            missing()
        }
    };
    report.for_each(&args.paths, remove_one).await
}

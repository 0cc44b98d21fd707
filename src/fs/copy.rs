//! Copying trees, many files at a time.
//!
//! Invariant: a file gets its final name only once it is whole and closed.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use futures_util::future::join_all;
use futures_util::stream::{FuturesUnordered, StreamExt};
use trimaran_proto::{ClientId, Mode};

use super::report::{Report, Stop, fault};
use super::store::{Destination, EXISTS, Entry, Kind, Location, NOT_A_DIRECTORY};
use crate::process;

/// Hadoop's suffix, which Spark and Hive know to skip.
const UNFINISHED_SUFFIX: &str = "._COPYING_";
/// How much of the final name the temporary one keeps, so that it fits wherever names do.
const NAME_PREFIX_CHARS: usize = 32;
/// Tidying up must not keep an interrupted command alive, even if the cluster is gone.
const CLEAN_UP_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(clap::Args)]
pub struct Options {
    /// Replace files that exist
    #[arg(short)]
    force: bool,
    /// Preserve times and mode, and the owner and group where permitted
    #[arg(short)]
    preserve: bool,
    /// How many files to copy at once
    #[arg(short = 't', value_name = "COUNT", default_value_t = 32, value_parser = clap::value_parser!(u16).range(1..=256))]
    parallel: u16,
}

struct Job<S, T> {
    source: S,
    entry: Entry,
    target: T,
    /// The identities of the directories above `source`.
    ancestors: Rc<[(u64, u64)]>,
    /// This copy made the target's parent, so there is no need to look for the target.
    in_new_directory: bool,
}

struct Copier<'a, T> {
    options: &'a Options,
    /// Temporary files that may exist, by their random tags.
    unfinished: RefCell<HashMap<String, T>>,
    /// Directories that get their attributes once they are filled; parents come first.
    to_preserve: RefCell<Vec<(T, Entry)>>,
}

pub async fn run<S: Location, T: Location>(
    sources: Vec<Result<S>>,
    destination: T,
    options: &Options,
    report: &mut Report,
) -> Result<()> {
    let interrupted = process::interruption()?;
    let copier = Copier { options, unfinished: RefCell::default(), to_preserve: RefCell::default() };
    let result = tokio::select! {
        biased;
        signal = interrupted => Err(Stop::Signal(signal).into()),
        result = copier.copy_all(sources, destination, report) => result,
    };
    let unfinished = copier.unfinished.into_inner();
    let _ = tokio::time::timeout(CLEAN_UP_TIMEOUT, join_all(unfinished.values().map(T::remove_file))).await;
    result
}

impl<T: Location> Copier<'_, T> {
    async fn copy_all<S: Location>(&self, sources: Vec<Result<S>>, destination: T, report: &mut Report) -> Result<()> {
        let top = destination.clone();
        let destination = Destination::check(destination, sources.len()).await?;
        // Sources go one after another if two of them want the same name, so that the result is no race.
        let mut waiting: Vec<Job<S, T>> = Vec::new();
        let mut targets = std::collections::HashSet::new();
        for source in sources {
            let job = async {
                let source = source?;
                let (entry, target) = (source.existing().await?, destination.target_of(&source)?);
                Ok(Job { source, entry, target, ancestors: Rc::default(), in_new_directory: false })
            };
            let Some(job) = report.absorb(job.await)? else { continue };
            if !targets.insert(job.target.to_string()) {
                self.work_through(std::mem::take(&mut waiting), report).await?;
            }
            waiting.push(job);
        }
        self.work_through(waiting, report).await?;
        for (directory, entry) in self.to_preserve.take().into_iter().rev() {
            report.absorb(directory.set_attributes(&entry).await)?;
        }
        top.make_durable().await
    }

    /// What is to get its source's mode stays private until it has.
    fn first_mode(&self, usual: u32) -> Mode {
        Mode(if self.options.preserve { usual & 0o700 } else { usual })
    }

    /// Depth first, so that only the directories along a few paths are in memory.
    async fn work_through<S: Location>(&self, mut waiting: Vec<Job<S, T>>, report: &mut Report) -> Result<()> {
        let mut running = FuturesUnordered::new();
        loop {
            while running.len() < self.options.parallel.into()
                && let Some(job) = waiting.pop()
            {
                running.push(self.work(job));
            }
            let Some(result) = running.next().await else { return Ok(()) };
            for child in report.absorb(result)?.unwrap_or_default() {
                waiting.extend(report.absorb(child)?);
            }
        }
    }

    /// Gives the jobs for a directory's children.
    async fn work<S: Location>(&self, job: Job<S, T>) -> Result<Vec<Result<Job<S, T>>>> {
        let Job { source, entry, target, ancestors, .. } = &job;
        let found = if job.in_new_directory { None } else { target.entry().await?.map(|found| found.kind) };
        match (entry.kind, found) {
            (Kind::Directory, None | Some(Kind::Directory)) => return self.enter(job, found.is_none()).await,
            (Kind::Directory, Some(_)) => bail!(fault(target, NOT_A_DIRECTORY)),
            // A pipe that is named as a source is read; one that turns up in a tree could block for ever.
            (Kind::Special, _) if !ancestors.is_empty() => bail!(fault(source, "Is not a regular file")),
            (_, Some(Kind::Directory)) => bail!(fault(target, "Is a directory")),
            (_, Some(Kind::Special)) => bail!(fault(target, "Is not a regular file")),
            (_, Some(Kind::File)) => ensure!(self.options.force, fault(target, EXISTS)),
            (_, None) => {}
        }
        self.copy_file(source, entry, target).await.map(|()| Vec::new())
    }

    async fn enter<S: Location>(&self, job: Job<S, T>, is_new: bool) -> Result<Vec<Result<Job<S, T>>>> {
        let Job { source, entry, target, ancestors, .. } = job;
        ensure!(!ancestors.contains(&entry.identity), fault(&source, "Symbolic links lead back to a directory above"));
        let ancestors: Rc<[_]> = ancestors.iter().copied().chain([entry.identity]).collect();
        let children = source.children().await?;
        if is_new {
            target.make_directory(self.first_mode(0o777)).await?;
        }
        if self.options.preserve {
            self.to_preserve.borrow_mut().push((target.clone(), entry));
        }
        let job_for = |child: Result<(S, Entry)>| {
            let (source, entry) = child?;
            let target = target.child(&source.name()?.unwrap_or_default())?;
            Ok(Job { source, entry, target, ancestors: ancestors.clone(), in_new_directory: is_new })
        };
        Ok(children.into_iter().map(job_for).collect())
    }

    async fn copy_file<S: Location>(&self, source: &S, entry: &Entry, target: &T) -> Result<()> {
        let mut reader = source.open().await?;
        // With Hadoop's fixed name, one of two racing copies could rename the other's partial file.
        let tag = format!("{:016x}", u128::from_be_bytes(ClientId::random().to_bytes()) as u64);
        let prefix: String = target.name()?.unwrap_or_default().chars().take(NAME_PREFIX_CHARS).collect();
        let temporary = target.parent().child(&format!("{prefix}.{tag}{UNFINISHED_SUFFIX}"))?;
        self.unfinished.borrow_mut().insert(tag.clone(), temporary.clone());
        let result = async {
            let mut writer = temporary.create(self.first_mode(0o666)).await?;
            let mut next = source.read(&mut reader).await?;
            while let Some(data) = next {
                (next, ()) = tokio::try_join!(source.read(&mut reader), temporary.write(&mut writer, data))?;
            }
            temporary.close(writer).await?;
            if self.options.preserve && entry.kind == Kind::File {
                temporary.set_attributes(entry).await?;
            }
            temporary.rename(target, self.options.force).await
        };
        let result = result.await;
        if result.is_ok() || matches!(tokio::time::timeout(CLEAN_UP_TIMEOUT, temporary.remove_file()).await, Ok(Ok(())))
        {
            self.unfinished.borrow_mut().remove(&tag);
        }
        result
    }
}

//! A tree of a million empty files, handled by an owner whose permissions have to be checked.

use std::cell::Cell;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use trimaran_tests::light::{Client, calls};

use super::callers::{BURST_CONNECTIONS, together};
use crate::row::{Floor, Row, Run};
use crate::sample::{Figure, Sample, Stopwatch, Waits};

pub fn rows() -> Vec<Row> {
    let quick = Floor::Under(Duration::from_millis(10));
    vec![
        Row::new("tree of a million: du, count", summarise).figure(Figure::MedianWait).floor(quick).once(),
        Row::new("tree of a million: worst stall during delete", delete).figure(Figure::LongestWait).once(),
    ]
}

const OWNER: &str = "owner";
const HOME: &str = "/owner";
const TREE: &str = "/owner/tree";
const DIRECTORIES: usize = 1000;
const FILES_PER_DIRECTORY: usize = 1000;
const SUMMARIES: usize = 9;
/// A system may answer a delete at once and do the work later, so the other caller carries on this long.
const AFTERMATH: Duration = Duration::from_secs(10);

/// The tree's owner. The first row to ask plants the tree.
async fn owner(run: &Run<'_>) -> Result<Client> {
    let connect = || anyhow::Ok(Client::pinned(run.cluster.rpc_address(run.leader)?, OWNER));
    let mut superuser = run.client()?;
    if !superuser.exists(TREE).await? {
        superuser.affirm(&calls::mkdirs(HOME)).await?;
        superuser.call(&calls::set_owner(HOME, OWNER)).await?;
        let seedling = format!("{TREE}.partial");
        together((0..BURST_CONNECTIONS).map(async |first| {
            let mut planter = connect()?;
            for directory in (first..DIRECTORIES).step_by(BURST_CONNECTIONS) {
                let path = |file| format!("{seedling}/d{}/d{directory}/f{file}", directory % 10);
                planter.create_empty_files(&(0..FILES_PER_DIRECTORY).map(path).collect::<Vec<_>>()).await?;
            }
            Ok(())
        }))
        .await?;
        superuser.affirm(&calls::rename(&seedling, TREE)).await?;
    }
    let mut owner = connect()?;
    owner.status(TREE).await?;
    Ok(owner)
}

/// `du` and `count` are both `getContentSummary`.
async fn summarise(run: &Run<'_>) -> Result<Sample> {
    let mut owner = owner(run).await?;
    let mut waits = Waits::new();
    let stopwatch = Stopwatch::start(run.cluster);
    for _ in 0..SUMMARIES {
        let files = waits.time(owner.call(&calls::content_summary(TREE))).await?.summary.files;
        ensure!(files == (DIRECTORIES * FILES_PER_DIRECTORY) as u64, "counted {files} files");
    }
    Ok(stopwatch.stop_with(&waits))
}

/// Times the calls of a bystander, who makes directories and stats them.
async fn delete(run: &Run<'_>) -> Result<Sample> {
    let mut owner = owner(run).await?;
    let mut bystander = run.client()?;
    bystander.status(&run.dir).await?;
    let deleted = Cell::new(None);
    let mut waits = Waits::new();
    let stopwatch = Stopwatch::start(run.cluster);
    let deleting = async {
        owner.affirm(&calls::delete(TREE)).await?;
        deleted.set(Some(Instant::now()));
        anyhow::Ok(())
    };
    let standing_by = async {
        for number in (0..).take_while(|_| deleted.get().is_none_or(|at| at.elapsed() < AFTERMATH)) {
            let path = format!("{}/d{number}", run.dir);
            waits.time(bystander.affirm(&calls::mkdirs(&path))).await?;
            waits.time(bystander.status(&path)).await?;
        }
        Ok(())
    };
    tokio::try_join!(deleting, standing_by)?;
    Ok(stopwatch.stop_with(&waits))
}

//! Each system's own command line: `trimaran fs` beside `hdfs dfs`, start-up included.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use tokio::process::Command;
use trimaran_tests::light::calls;
use trimaran_tests::process::succeed;
use trimaran_tests::{System, fixtures};

use crate::row::{Row, Run};
use crate::sample::{Figure, Sample, Stopwatch, Waits};

pub fn rows() -> Vec<Row> {
    vec![
        Row::new("shell put 512 MiB", async |run| put(run, Load::Large).await).figure(Figure::MibPerSecond),
        Row::new("shell get 512 MiB", async |run| get(run, Load::Large).await).figure(Figure::MibPerSecond),
        Row::new("shell put 300 small files", async |run| put(run, Load::Small).await),
        Row::new("shell get 300 small files", async |run| get(run, Load::Small).await),
        Row::new("shell ls", ls).figure(Figure::MedianWait),
    ]
}

const LARGE_MIB: usize = 512;
const SMALL_FILES: usize = 300;
const SMALL_FILE_BYTES: usize = 4 << 10;

#[derive(Clone, Copy, Debug)]
enum Load {
    Large,
    Small,
}

impl Load {
    /// The units that a copy counts as, and its bytes.
    fn size(self) -> (u64, u64) {
        match self {
            Self::Large => (LARGE_MIB as u64, (LARGE_MIB << 20) as u64),
            Self::Small => (SMALL_FILES as u64, (SMALL_FILES * SMALL_FILE_BYTES) as u64),
        }
    }

    /// The local original, written on first use.
    fn original(self, run: &Run<'_>) -> Result<PathBuf> {
        let path = run.cluster.scratch(&format!("{self:?}"));
        match self {
            _ if path.exists() => {}
            Self::Large => fixtures::write_file(&path, LARGE_MIB << 20)?,
            Self::Small => fixtures::write_tree(&path, SMALL_FILES, |_| SMALL_FILE_BYTES)?,
        }
        // Or the kernel would write it back in the middle of a run.
        fs::File::open(&path)?.sync_all()?;
        Ok(path)
    }
}

fn shell(run: &Run<'_>, verb: &str) -> Result<Command> {
    let (mut command, verb) = match run.cluster.system() {
        System::Trimaran(_) => (run.cluster.trimaran("fs")?, verb.to_owned()),
        System::Hdfs => (run.cluster.hdfs("dfs"), format!("-{verb}")),
    };
    command.arg(verb);
    Ok(command)
}

async fn put(run: &Run<'_>, load: Load) -> Result<Sample> {
    let (original, (units, bytes)) = (load.original(run)?, load.size());
    let remote = format!("{}/copy", run.dir);
    let stopwatch = Stopwatch::start(run.cluster);
    succeed(shell(run, "put")?.arg(original).arg(&remote)).await?;
    let sample = stopwatch.stop(units);
    let stored = run.client()?.call(&calls::content_summary(&remote)).await?.summary.length;
    ensure!(stored == bytes, "{stored} bytes of {bytes} were stored");
    Ok(sample)
}

async fn get(run: &Run<'_>, load: Load) -> Result<Sample> {
    let (original, copy) = (load.original(run)?, run.cluster.scratch("copy"));
    // Outside the run's directory, so that it serves every run.
    let remote = format!("/{load:?}");
    if !run.client()?.exists(&remote).await? {
        succeed(shell(run, "put")?.arg(&original).arg(&remote)).await?;
    }
    let stopwatch = Stopwatch::start(run.cluster);
    let copied = succeed(shell(run, "get")?.arg(&remote).arg(&copy)).await;
    let sample = stopwatch.stop(load.size().0);
    let checked = copied.and_then(|_| fixtures::ensure_same(&original, &copy));
    checked.and(remove(&copy)).map(|()| sample)
}

fn remove(path: &Path) -> Result<()> {
    Ok(if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) }?)
}

async fn ls(run: &Run<'_>) -> Result<Sample> {
    run.client()?.affirm(&calls::mkdirs(&format!("{}/listed", run.dir))).await?;
    let mut waits = Waits::new();
    let stopwatch = Stopwatch::start(run.cluster);
    let listing = waits.time(succeed(shell(run, "ls")?.arg(&run.dir))).await?;
    ensure!(listing.contains("listed"), "ls printed {listing:?}");
    Ok(stopwatch.stop_with(&waits))
}

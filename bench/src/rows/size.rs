//! Whether a namenode stays flat as its namespace grows, and as full write load goes on.

use std::cell::Cell;
use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use tokio::time::sleep;
use trimaran_client::{Bytes, Client, UploadOptions};
use trimaran_tests::NAMENODES;
use trimaran_tests::fixtures::noise;
use trimaran_tests::light::calls;

use super::callers::{Caller, Callers, together};
use super::phases::{Phases, memory_detail, peak_memory};
use crate::report::{grouped, number, time};
use crate::rest::rest;
use crate::row::{Floor, Row, Run};
use crate::sample::{Detail, Figure, Sample, Stopwatch, Waits};

pub fn rows() -> Vec<Row> {
    let rows = [
        Row::new("size 50 million empty files: worst stall", async |run| grow(run, 50_000_000, 0).await),
        Row::new("size 5 million files of 100 bytes: worst stall", async |run| grow(run, 5_000_000, 100).await),
        Row::new("endurance, ten minutes of writes: worst stall", endure),
    ];
    let judged = |row: Row| row.figure(Figure::LongestWait).floor(Floor::Under(STALL_MAX));
    rows.map(|row| judged(row).own_cluster(|setup| setup).trimaran_only()).into()
}

const STALL_MAX: Duration = Duration::from_millis(250);
const MEMORY_MIB_MAX: u64 = 1024;
const RESTART_MAX: Duration = Duration::from_secs(5);
const DU_MAX: Duration = Duration::from_millis(10);
const ENDURANCE: Duration = Duration::from_secs(600);

const TREE: &str = "/size";
const FILES_PER_DIRECTORY: u64 = 1000;
const DIRECTORIES_PER_GROUP: u64 = 100;
/// Two full batches of the log. A file with a block also takes a pipeline of its own.
const EMPTY_FILES_IN_FLIGHT: usize = 2048;
const BLOCKS_IN_FLIGHT: usize = 256;
const PROGRESS_INTERVAL: Duration = Duration::from_secs(20);

const CALLERS: usize = 64;
/// A rate is the median of this many runs.
const RUNS: usize = 3;
/// What is replayed depends on where in a layer of 200,000 files the kill falls, so kills are a third of that apart.
const KILLS: u64 = 3;
const FILES_BETWEEN_KILLS: u64 = 67_000;

/// Files that are numbered from 0 and all alike, written through the SDK.
struct Tree<'a> {
    run: &'a Run<'a>,
    top: &'a str,
    contents: Bytes,
    files: Cell<u64>,
}

impl<'a> Tree<'a> {
    fn new(run: &'a Run<'a>, top: &'a str, file_bytes: usize) -> Self {
        Self { run, top, contents: noise(1, file_bytes).into(), files: Cell::new(0) }
    }

    fn path(&self, file: u64) -> String {
        let directory = file / FILES_PER_DIRECTORY;
        let prefix = format!("{}/g{}/d{directory}/", self.top, directory / DIRECTORIES_PER_GROUP);
        self.run.shape.path(&prefix, file)
    }

    fn random_path(&self) -> String {
        self.path(fastrand::u64(..self.files.get()))
    }

    /// `goes_on` gets the number of the next file.
    async fn load_while(&self, goes_on: impl Fn(u64) -> bool) -> Result<()> {
        let (client, options) = (Client::from_conf_dir(self.run.cluster.conf_dir())?, UploadOptions::default());
        let in_flight = if self.contents.is_empty() { EMPTY_FILES_IN_FLIGHT } else { BLOCKS_IN_FLIGHT };
        let loading = together((0..in_flight).map(async |_| {
            while goes_on(self.files.get()) {
                let path = self.path(self.files.replace(self.files.get() + 1)).parse()?;
                client.put(&path, self.contents.clone(), &options).await?;
            }
            Ok(())
        }));
        tokio::select! {
            loaded = loading => loaded,
            Err(error) = self.show_progress() => Err(error),
        }
    }

    async fn show_progress(&self) -> Result<()> {
        loop {
            let before = self.files.get();
            sleep(PROGRESS_INTERVAL).await;
            let rate = number((self.files.get() - before) as f64 / PROGRESS_INTERVAL.as_secs_f64());
            let memory = memory_detail(&peak_memory(self.run)?).value;
            eprintln!("  {} files, {rate}/s, peak memory {memory}", grouped(self.files.get()));
        }
    }

    /// Creates in new directories, creates all over the tree, and stats all over it. `round` keeps names apart.
    async fn rates(&self, round: &str) -> Result<[f64; 3]> {
        let created = Cell::new(0);
        let fresh = |prefix: &str| format!("{prefix}-{round}{}", created.replace(created.get() + 1));
        let at_home = async |caller: &mut Caller, _| caller.client.write_file(&fresh(&caller.prefix), &[]).await;
        let anywhere = async |caller: &mut Caller, _| caller.client.write_file(&fresh(&self.random_path()), &[]).await;
        let stat = async |caller: &mut Caller, _| {
            let status = caller.client.status(&self.random_path()).await?;
            ensure!(status.length == self.contents.len() as u64, "got {status:?}");
            Ok(())
        };
        let cold = number(self.rate(round, &stat).await?);
        self.run.note(Detail::new(format!("stats anywhere before the state is read in, {round}"), cold + "/s"));
        for namenode in NAMENODES {
            read_in(&self.run.cluster.dir().join(namenode).join("data/state"))?;
        }
        Ok([self.rate(round, at_home).await?, self.rate(round, anywhere).await?, self.rate(round, stat).await?])
    }

    async fn rate(&self, round: &str, step: impl AsyncFn(&mut Caller, u64) -> Result<()>) -> Result<f64> {
        let mut rates = Vec::new();
        for _ in 0..RUNS {
            rest(self.run.cluster).await;
            let callers = Callers::connect(self.run, CALLERS).await?.in_subdirectory(round).await?;
            rates.push(callers.repeat(&step).await?.value(Figure::OpsPerSecond));
        }
        rates.sort_by(f64::total_cmp);
        Ok(rates[RUNS / 2])
    }

    /// From starting every node again until a change and a read have been served.
    async fn kill_and_restart(&self, round: u64) -> Result<Duration> {
        let (cluster, nodes) = (self.run.cluster, self.run.cluster.nodes());
        cluster.kill(&nodes).await?;
        let (start, mut client) = (Instant::now(), cluster.client()?);
        cluster.restart(&nodes).await?;
        client.affirm(&calls::mkdirs(&format!("{}/restart{round}", self.run.dir))).await?;
        let path = self.random_path();
        let read = trimaran_tests::until_ok("a file to be read", async || client.read_file(&path).await).await?;
        ensure!(read == self.contents, "{path} came back changed");
        Ok(start.elapsed())
    }
}

async fn grow(run: &Run<'_>, full_size: u64, file_bytes: usize) -> Result<Sample> {
    let (tree, files) = (Tree::new(run, TREE, file_bytes), run.scaled(full_size));
    let (mut phases, stopwatch) = (Phases::begin(run).await?, Stopwatch::start(run.cluster));
    run.note(Detail::new("files", grouped(files)));
    phases.time("loading a tenth", tree.load_while(|next| next < files.div_ceil(10))).await?;
    let small = tree.rates("tenth").await?;
    phases.time("loading the rest", tree.load_while(|next| next < files)).await?;
    let large = tree.rates("whole").await?;
    let floors = [
        ("creates in new directories", "70%", 70.0),
        ("creates anywhere", "70%", 70.0),
        ("stats anywhere", "50%", 50.0),
    ];
    for ((name, floor, percent_min), (small, large)) in floors.into_iter().zip(small.into_iter().zip(large)) {
        let percent = 100.0 * large / small;
        let figures = format!("{}/s / {}/s / {percent:.0}%", number(small), number(large));
        run.note(
            Detail::new(format!("{name}: at a tenth / at full size / kept"), figures)
                .floor(floor, percent >= percent_min),
        );
    }

    let (mut client, mut waits) = (run.cluster.client()?, Waits::new());
    client.status("/").await?;
    let counted = waits.time(client.call(&calls::content_summary("/"))).await?.summary.files;
    ensure!(counted >= files, "du counted {counted} files of {files}");
    let du = waits.quantile(1.0);
    run.note(Detail::new("du /", time(du.as_secs_f64())).floor("under 10 ms", du < DU_MAX));
    note_memory(run)?;

    let sample = stopwatch.stop_with(&phases.waits);
    let (filler, mut restarts) = (Tree::new(run, &run.dir, 0), Vec::new());
    for round in 0..KILLS {
        filler.load_while(|next| next < (round + 1) * run.scaled(FILES_BETWEEN_KILLS)).await?;
        restarts.push(tree.kill_and_restart(round).await?);
    }
    let times: Vec<String> = restarts.iter().map(|took| time(took.as_secs_f64())).collect();
    let detail = Detail::new("serves again after kill -9 of every node", times.join(" / "));
    run.note(detail.floor("5 s", restarts.iter().all(|&took| took <= RESTART_MAX)));
    Ok(sample)
}

async fn endure(run: &Run<'_>) -> Result<Sample> {
    let (tree, period) = (Tree::new(run, TREE, 0), ENDURANCE.mul_f64(run.scale));
    let (mut phases, stopwatch, start) = (Phases::begin(run).await?, Stopwatch::start(run.cluster), Instant::now());
    phases.time("creating empty files", tree.load_while(|_| start.elapsed() < period)).await?;
    run.note(Detail::new("files", grouped(tree.files.get())));
    note_memory(run)?;
    Ok(stopwatch.stop_with(&phases.waits))
}

/// Puts the files in the page cache, which some virtual machines empty of whatever lies unread for a minute.
fn read_in(path: &Path) -> io::Result<()> {
    let read = if path.is_dir() {
        fs::read_dir(path).and_then(|mut entries| entries.try_for_each(|entry| read_in(&entry?.path())))
    } else {
        File::open(path).and_then(|mut file| io::copy(&mut file, &mut io::sink())).map(drop)
    };
    // A compaction may have removed it.
    read.or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

fn note_memory(run: &Run<'_>) -> Result<()> {
    let mib = peak_memory(run)?;
    run.note(memory_detail(&mib).floor("under 1 GiB", mib.iter().all(|&mib| mib < MEMORY_MIB_MAX)));
    Ok(())
}

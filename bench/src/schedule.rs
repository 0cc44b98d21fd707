//! The order of runs on one system.
//!
//! Each pass runs every row once. A row's runs are thus spread out, and one checkpoint or garbage
//! collection cannot spoil its median.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use tokio::time::timeout;
use trimaran_tests::light::calls;
use trimaran_tests::{Cluster, Setup, System};

use crate::jvm::Jvm;
use crate::report::Outcomes;
use crate::rest::{free_bytes, regain_space, rest};
use crate::row::{Row, Run};
use crate::sample::{Detail, Outcome, Sample};
use crate::shape::Shape;
use crate::{report, rows};

/// What the JIT compilers of HDFS and of the Java client get, however few rows are chosen.
const JIT_WARM_UP: Duration = Duration::from_secs(30);
/// Beyond its timed part, for the slowest set-up. A run that takes longer has hung.
const SET_UP_PATIENCE: Duration = Duration::from_secs(1800);
const OWN_CLUSTER_PATIENCE: Duration = Duration::from_secs(4 * 3600);

pub struct Schedule {
    pub duration: Duration,
    pub runs: u32,
    /// Whether unmeasured runs come first.
    pub warm_up: bool,
    pub scale: f64,
    pub shape: Shape,
}

impl Schedule {
    pub async fn measure(&self, system: System, setup: Setup, rows: &[&Row]) -> Result<Outcomes> {
        let rows = rows.iter().copied().filter(|row| !(row.trimaran_only && matches!(system, System::Hdfs)));
        let shared: Vec<&Row> = rows.clone().filter(|row| row.own_cluster.is_none()).collect();
        let mut outcomes = Outcomes::new();
        if !shared.is_empty() {
            let samples = self.measure_together(self.start(&system, setup.clone()).await?, &shared).await?;
            let outcome = |sample| Outcome { sample, details: Vec::new() };
            outcomes.extend(shared.iter().map(|row| row.name.clone()).zip(samples.into_iter().map(outcome)));
        }
        for (row, change) in rows.filter_map(|row| Some((row, row.own_cluster?))) {
            let mut bench = self.start(&system, change(setup.clone())).await?;
            let sample = bench.run(name_of(&system), row).await;
            if sample.is_err() {
                eprintln!("{}", bench.cluster.log_tails());
            }
            outcomes.insert(row.name.clone(), Outcome { sample, details: bench.details });
        }
        Ok(outcomes)
    }

    async fn start(&self, system: &System, setup: Setup) -> Result<Bench> {
        let cluster = Cluster::start(system.clone(), setup).await?;
        eprintln!("{} is running in {}", name_of(system), cluster.dir().display());
        let Self { duration, scale, .. } = *self;
        Ok(Bench {
            cluster,
            jvm: Jvm::default(),
            runs_begun: 0,
            duration,
            scale,
            shape: self.shape.clone(),
            details: Vec::new(),
        })
    }

    /// The median run of each row.
    async fn measure_together(&self, mut bench: Bench, rows: &[&Row]) -> Result<Vec<Result<Sample>>> {
        let (name, is_hdfs) = (name_of(bench.cluster.system()), matches!(bench.cluster.system(), System::Hdfs));
        let mut outcomes = no_samples(rows);

        if self.warm_up {
            let label = format!("{name} warm-up");
            if is_hdfs {
                for (warmer, seconds) in rows::jit_warmers() {
                    bench.duration = Duration::from_secs(seconds);
                    bench.run(&label, &warmer).await.context("HDFS failed to warm up")?;
                }
            }
            bench.duration = 2 * self.duration;
            bench.warm_up(&label, rows, is_hdfs, &mut outcomes).await;
            bench.duration = self.duration;
        }
        for run in 1..=self.runs {
            bench.pass(&format!("{name} run {run}"), rows, false, &mut outcomes).await;
        }
        bench.pass(name, rows, true, &mut outcomes).await;

        if outcomes.iter().any(Result::is_err) {
            eprintln!("{}", bench.cluster.log_tails());
        }
        Ok(rows.iter().zip(outcomes).map(|(row, samples)| Ok(median(row, samples?))).collect())
    }
}

fn name_of(system: &System) -> &'static str {
    if matches!(system, System::Hdfs) { "HDFS" } else { "Trimaran" }
}

fn no_samples(rows: &[&Row]) -> Vec<Result<Vec<Sample>>> {
    rows.iter().map(|_| Ok(Vec::new())).collect()
}

fn median(row: &Row, mut samples: Vec<Sample>) -> Sample {
    samples.sort_by(|a, b| a.value(row.figure).total_cmp(&b.value(row.figure)));
    samples.swap_remove(samples.len() / 2)
}

struct Bench {
    cluster: Cluster,
    jvm: Jvm,
    runs_begun: u32,
    duration: Duration,
    scale: f64,
    shape: Shape,
    /// Of the last run.
    details: Vec<Detail>,
}

impl Bench {
    /// One pass, or as many as fill `JIT_WARM_UP` for HDFS's sake or the Java client's.
    async fn warm_up(&mut self, label: &str, rows: &[&Row], for_servers: bool, outcomes: &mut [Result<Vec<Sample>>]) {
        let start = Instant::now();
        loop {
            self.pass(label, rows, false, outcomes).await;
            let ran = outcomes.iter_mut().flatten().filter_map(Vec::pop).count();
            if ran == 0 || start.elapsed() >= JIT_WARM_UP || !(for_servers || self.jvm.is_running().await) {
                break;
            }
        }
    }

    /// Adds a sample to each row that has not failed, among those that run `once` or those that do not.
    async fn pass(&mut self, label: &str, rows: &[&Row], once: bool, outcomes: &mut [Result<Vec<Sample>>]) {
        for (row, outcome) in rows.iter().zip(outcomes).filter(|(row, _)| row.once == once) {
            let Ok(samples) = outcome else { continue };
            match self.run(label, row).await {
                Ok(sample) => samples.push(sample),
                Err(error) => *outcome = Err(error),
            }
        }
    }

    async fn run(&mut self, label: &str, row: &Row) -> Result<Sample> {
        let outcome = self.run_quietly(row).await;
        match &outcome {
            Ok(sample) => eprintln!("{label}: {}: {}", row.name, report::value(row.figure, sample)),
            Err(error) => eprintln!("{label}: {}: FAILED: {error:#}", row.name),
        }
        outcome
    }

    async fn run_quietly(&mut self, row: &Row) -> Result<Sample> {
        self.runs_begun += 1;
        let dir = format!("/bench/{}", self.runs_begun);
        let mut janitor = self.cluster.client()?;
        janitor.affirm(&calls::mkdirs(&dir)).await?;
        rest(&self.cluster).await;
        let free_before = free_bytes(&self.cluster)?;
        let leader = self.cluster.leader().await?;
        let (duration, scale, shape) = (self.duration, self.scale, &self.shape);
        let run = Run {
            cluster: &self.cluster,
            leader,
            jvm: &self.jvm,
            dir,
            duration,
            scale,
            shape,
            details: Default::default(),
        };
        let patience = if row.own_cluster.is_some() { OWN_CLUSTER_PATIENCE } else { SET_UP_PATIENCE };
        let sample = timeout(duration + patience, row.run(&run)).await;
        self.details = run.details.take();
        let sample = sample.context("the run hung")??;
        ensure!(sample.units > 0, "the run did nothing");
        let casualties = self.cluster.casualties();
        ensure!(casualties.is_empty(), "{casualties:?} died");
        if row.own_cluster.is_none() {
            janitor.affirm(&calls::delete(&run.dir)).await?;
            regain_space(&self.cluster, free_before).await?;
        }
        Ok(sample)
    }
}

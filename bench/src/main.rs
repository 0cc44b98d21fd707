//! Runs Trimaran and Apache HDFS in turn under the same workloads, and prints how they compare.

mod jvm;
mod plot;
mod report;
mod rest;
mod row;
mod rows;
mod sample;
mod schedule;
mod shape;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::{Parser, ValueEnum};
use trimaran_tests::{Setup, System, programs};

use crate::report::Outcomes;
use crate::row::Row;
use crate::schedule::Schedule;
use crate::shape::Shape;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
#[command(about = "Runs Trimaran and Apache HDFS in turn under the same workloads, and prints a Markdown table")]
struct Flags {
    /// Run the rows whose names contain any of these. A long row runs only if its name starts with one
    rows: Vec<String>,
    /// Print the names of the chosen rows, or of all, and stop
    #[arg(long)]
    list: bool,
    /// Run one system only
    #[arg(long)]
    only: Option<Choice>,
    /// One run of each row and no warm-up, for profiling
    #[arg(long, conflicts_with = "runs")]
    quick: bool,
    /// How long each timed run lasts
    #[arg(long, default_value = "1", value_parser = parse_seconds)]
    seconds: Duration,
    /// Runs of each row, of which the median is shown
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..))]
    runs: u32,
    /// The fraction of their full size at which the rows on a cluster of their own run
    #[arg(long, default_value = "1", value_parser = parse_fraction)]
    scale: f64,
    /// Measure this `trimaran` instead of building one
    #[arg(long, value_name = "PATH")]
    binary: Option<PathBuf>,
    /// A setting for both systems
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// Where the `sweep` rows draw latency against load
    #[arg(long, value_name = "PATH", default_value = "latency.svg")]
    plot: PathBuf,
    #[command(flatten)]
    shape: Shape,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Choice {
    Trimaran,
    Hdfs,
}

fn parse_seconds(text: &str) -> Result<Duration> {
    Ok(Duration::try_from_secs_f64(text.parse()?)?)
}

fn parse_fraction(text: &str) -> Result<f64> {
    let fraction: f64 = text.parse()?;
    ensure!(fraction > 0.0 && fraction <= 1.0, "expected a number above 0 and at most 1");
    Ok(fraction)
}

// One thread, so that the driver takes at most one core from the servers and pays for no hand-offs.
#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let flags = Flags::parse();
    let mut rows = rows::all(&flags.shape);
    rows.retain(|row| row.is_chosen(&flags.rows) || (flags.list && flags.rows.is_empty()));
    ensure!(!rows.is_empty(), "no row is named by any of {:?}: see --list", flags.rows);
    if flags.list {
        rows.iter().for_each(|row| println!("{}{}", row.name, if row.only_if_named { " (long)" } else { "" }));
        return Ok(());
    }
    if cfg!(debug_assertions) {
        eprintln!("This is not a release build, so its figures mean nothing.");
    }

    let schedule = Schedule {
        duration: flags.seconds,
        runs: if flags.quick { 1 } else { flags.runs },
        warm_up: !flags.quick,
        scale: flags.scale,
        shape: flags.shape.clone(),
    };
    let with_flags = |setup| flags.set.iter().fold(setup, |setup: Setup, setting| setup.set(setting));
    let [mut trimaran, mut hdfs, mut unsynced] = std::array::from_fn(|_| Outcomes::new());
    let all: Vec<&Row> = rows.iter().collect();
    if flags.only != Some(Choice::Hdfs) {
        let binary = flags.binary.clone().map_or_else(|| programs::build_trimaran(&[]), Ok)?;
        trimaran = schedule.measure(System::Trimaran(binary), with_flags(Setup::default()), &all).await?;
    }
    if flags.only != Some(Choice::Trimaran) {
        let durable = Setup::default().set("dfs.datanode.synconclose=true");
        hdfs = schedule.measure(System::Hdfs, with_flags(durable), &all).await?;
        let writers: Vec<&Row> = rows.iter().filter(|row| row.writes_data).collect();
        unsynced = schedule.measure(System::Hdfs, with_flags(Setup::default()), &writers).await?;
    }

    print!("{}", report::table(&rows, &trimaran, &hdfs));
    print!("{}{}", report::against_defaults(&rows, &trimaran, &unsynced), report::details(&rows, &trimaran, &hdfs));
    if let Some(svg) = plot::svg(&rows, [&trimaran, &hdfs])? {
        std::fs::write(&flags.plot, svg).with_context(|| format!("cannot write {}", flags.plot.display()))?;
        eprintln!("The plot is in {}", flags.plot.display());
    }
    let outcomes = [&trimaran, &hdfs, &unsynced].into_iter().flat_map(Outcomes::values);
    let failures = outcomes.filter(|outcome| outcome.sample.is_err()).count();
    ensure!(failures == 0, "{failures} measurements failed");
    Ok(())
}

//! Runs Trimaran and Apache HDFS in turn under the same workloads, and prints how they compare.

mod jvm;
mod report;
mod row;
mod rows;
mod sample;
mod schedule;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::{Parser, ValueEnum};
use trimaran_tests::{Setup, System, programs};

use crate::report::Outcomes;
use crate::schedule::Schedule;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
#[command(about = "Runs Trimaran and Apache HDFS in turn under the same workloads, and prints a Markdown table")]
struct Flags {
    /// Run the rows whose names contain any of these [default: all]
    rows: Vec<String>,
    /// Print the names of the chosen rows, and stop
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
    /// The fraction of their full size at which the `leader kills`, `repair` and `simulated` rows run
    #[arg(long, default_value = "1", value_parser = parse_fraction)]
    scale: f64,
    /// Measure this `trimaran` instead of building one
    #[arg(long, value_name = "PATH")]
    binary: Option<PathBuf>,
    /// A setting for both systems
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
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
    let mut rows = rows::all();
    rows.retain(|row| flags.rows.is_empty() || flags.rows.iter().any(|part| row.name.contains(part)));
    ensure!(!rows.is_empty(), "no row's name contains any of {:?}: see --list", flags.rows);
    if flags.list {
        rows.iter().for_each(|row| println!("{}", row.name));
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
    };
    let with_flags = |setup| flags.set.iter().fold(setup, |setup: Setup, setting| setup.set(setting));
    let (mut trimaran, mut hdfs) = (Outcomes::new(), Outcomes::new());
    if flags.only != Some(Choice::Hdfs) {
        let binary = flags.binary.clone().map_or_else(|| programs::build_trimaran(&[]), Ok)?;
        trimaran = schedule.measure(System::Trimaran(binary), with_flags(Setup::default()), &rows).await?;
    }
    if flags.only != Some(Choice::Trimaran) {
        let durable = Setup::default().set("dfs.datanode.synconclose=true");
        hdfs = schedule.measure(System::Hdfs, with_flags(durable), &rows).await?;
    }

    print!("{}{}", report::table(&rows, &trimaran, &hdfs), report::details(&rows, &trimaran, &hdfs));
    let failures = trimaran.values().chain(hdfs.values()).filter(|outcome| outcome.sample.is_err()).count();
    ensure!(failures == 0, "{failures} measurements failed");
    Ok(())
}

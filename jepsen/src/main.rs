//! The command line.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use trimaran_jepsen::records::Summary;
use trimaran_jepsen::{campaign, planted, rig, run};

/// Runs workloads on clusters of real processes while faults strike them, and checks the promises
#[derive(Parser)]
#[command(args_conflicts_with_subcommands = true, subcommand_negates_reqs = true, args_override_self = true)]
struct Arguments {
    #[command(subcommand)]
    part: Option<Part>,
    #[command(flatten)]
    options: Option<campaign::Options>,
}

/// The hidden ones are the processes that a campaign starts.
#[derive(clap::Subcommand)]
enum Part {
    /// Plant six bugs, one at a time, and fail unless each is caught
    Planted(planted::Options),
    #[command(hide = true)]
    RunOne { dir: PathBuf },
    #[command(hide = true)]
    ServeDisk { root: PathBuf },
}

fn main() -> Result<ExitCode> {
    let Arguments { part, options } = Arguments::parse();
    match (part, options) {
        (Some(Part::ServeDisk { root }), _) => rig::simulated::serve(&root)?,
        (Some(Part::RunOne { dir }), _) => {
            let runtime = tokio::runtime::Runtime::new()?;
            let ended = runtime.block_on(run::run(&dir));
            // After an error the workloads may still be going.
            runtime.shutdown_background();
            ended?;
        }
        (Some(Part::Planted(options)), _) => {
            tokio::runtime::Runtime::new()?.block_on(planted::run(&options, &std::env::current_exe()?))?;
        }
        (None, None) => anyhow::bail!("name the binary to test with --binary"),
        (None, Some(options)) => {
            let summaries =
                tokio::runtime::Runtime::new()?.block_on(campaign::run(&options, &std::env::current_exe()?))?;
            if !summaries.iter().all(Summary::passed) {
                return Ok(ExitCode::FAILURE);
            }
        }
    }
    Ok(ExitCode::SUCCESS)
}

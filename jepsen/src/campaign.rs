//! Many runs, each a process in namespaces of its own.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::time::timeout;
use trimaran_tests::process::{Group, succeed};

use crate::faults::{self, Episode, Kind, scenarios};
use crate::records::{Calls, Spec, Summary};
use crate::rig::{Abilities, Blueprint, DiskKind, Namespaces, UNSHARE_FLAGS};
use crate::run;

/// Beyond the time of its faults. It covers each of a run's own waits running out.
const RUN_PATIENCE: Duration = Duration::from_secs(600);

#[derive(Clone, Debug, clap::Parser)]
pub struct Options {
    /// The `trimaran` binary to test
    #[arg(long, value_name = "PATH")]
    pub binary: PathBuf,
    /// The seed of the first run; each further run adds one
    #[arg(long, default_value_t = 1)]
    pub seed: u64,
    /// How many runs, or how many of each scenario
    #[arg(long, default_value = "1")]
    pub runs: NonZeroUsize,
    /// How many runs go at once
    #[arg(long, default_value = "1")]
    pub jobs: NonZeroUsize,
    /// How long each run's faults go on
    #[arg(long, default_value_t = 30, value_parser = clap::value_parser!(u64).range(1..=600))]
    pub seconds: u64,
    /// The kinds of fault to mix [default: all]
    #[arg(long, value_delimiter = ',', value_name = "KINDS")]
    pub faults: Vec<Kind>,
    /// Fixed scripts to run instead of a mix, such as `c4,d3`, or `all`
    #[arg(long, value_delimiter = ',', value_name = "NAMES", conflicts_with_all = ["faults", "seconds"])]
    pub scenarios: Vec<String>,
    /// The nodes' disks [default: simulated for odd seeds, ext4 for even ones]
    #[arg(long, value_name = "KIND")]
    pub disks: Option<DiskKind>,
    /// Run as any user could: on loopback, in plain directories
    #[arg(long, conflicts_with = "disks")]
    pub unprivileged: bool,
    /// A site setting for the nodes and clients; may be repeated
    #[arg(long = "set", value_name = "KEY=VALUE")]
    pub settings: Vec<String>,
    /// An environment variable for the nodes; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = assignment)]
    pub env: Vec<(String, String)>,
    /// Keep the history, logs and data of runs that pass, too
    #[arg(long)]
    pub keep: bool,
    /// Where each run gets a directory
    #[arg(long, value_name = "DIR", default_value = "target/jepsen")]
    pub out: PathBuf,
}

fn assignment(text: &str) -> Result<(String, String)> {
    text.split_once('=').map(|(name, value)| (name.into(), value.into())).context("it has no `=`")
}

/// Prints each run's result as it comes, and then the totals. `runner` is the `trimaran-jepsen` binary.
pub async fn run(options: &Options, runner: &Path) -> Result<Vec<Summary>> {
    let binary = options.binary.canonicalize().with_context(|| format!("cannot find {}", options.binary.display()))?;
    let abilities = Abilities::probe(!options.unprivileged);
    let mut planner = Planner { options, binary, abilities, skipped: BTreeMap::new() };
    let specs = planner.specs()?;
    for (need, what) in &planner.skipped {
        println!("Skipped, for want of {need}: {}", Vec::from_iter(what.iter().map(String::as_str)).join(", "));
    }
    ensure!(!specs.is_empty(), "nothing that was asked for can run here");

    fs::create_dir_all(&options.out)?;
    let out = tempfile::Builder::new()
        .prefix(&jiff::Zoned::now().strftime("%Y%m%d-%H%M%S-").to_string())
        .tempdir_in(&options.out)?;
    let (out, start) = (out.keep().canonicalize()?, Instant::now());
    println!("Reports go to {}", out.display());
    let runs = stream::iter(&specs).map(|spec| run_one(spec, options, runner, out.join(&spec.name)));
    let summaries: Vec<Summary> = runs.buffer_unordered(options.jobs.get()).try_collect().await?;
    print_totals(&summaries, start.elapsed());
    Ok(summaries)
}

struct Planner<'a> {
    options: &'a Options,
    binary: PathBuf,
    abilities: Abilities,
    /// Faults and scenarios, by what they need.
    skipped: BTreeMap<&'static str, BTreeSet<String>>,
}

impl Planner<'_> {
    fn specs(&mut self) -> Result<Vec<Spec>> {
        let (options, known) = (self.options, scenarios::all());
        let is_known = |name: &String| name == "all" || known.iter().any(|scenario| scenario.name == name);
        if let Some(name) = options.scenarios.iter().find(|name| !is_known(name)) {
            bail!("{name:?} is none of {}", known.iter().map(|it| it.name).collect::<Vec<_>>().join(", "));
        }
        let mut specs = Vec::new();
        for seed in (0..options.runs.get() as u64).map(|run| options.seed.wrapping_add(run)) {
            if options.scenarios.is_empty() {
                specs.extend(self.mix(seed)?);
            }
            for scenario in &known {
                if options.scenarios.iter().any(|name| name == "all" || name == scenario.name) {
                    specs.extend(self.scripted(scenario, seed)?);
                }
            }
        }
        Ok(specs)
    }

    /// The disks that could be used, the seed's own first.
    fn disks(&self, seed: u64) -> Vec<DiskKind> {
        match (self.options.disks, self.abilities.isolation, self.abilities.fuse) {
            (Some(disks), ..) => vec![disks],
            (None, false, _) => vec![DiskKind::Plain],
            (None, true, false) => vec![DiskKind::Ext4],
            (None, true, true) if seed.is_multiple_of(2) => vec![DiskKind::Ext4, DiskKind::Simulated],
            (None, true, true) => vec![DiskKind::Simulated, DiskKind::Ext4],
        }
    }

    /// The first of the seed's disks on which these kinds can all strike, or else what they lack.
    fn disks_for(&self, kinds: &[Kind], seed: u64) -> Result<DiskKind, &'static str> {
        let on = |disks| kinds.iter().find_map(|kind| kind.lacks(&self.abilities, disks)).map_or(Ok(disks), Err);
        self.disks(seed).into_iter().map(on).reduce(Result::or).unwrap_or(Err("disks"))
    }

    fn mix(&mut self, seed: u64) -> Result<Option<Spec>> {
        let asked = &self.options.faults[..];
        let mut kinds: Vec<Kind> = match asked {
            [] => Kind::usual_mix(),
            _ => asked.into(),
        };
        for &kind in &kinds {
            if let Err(need) = self.disks_for(&[kind], seed) {
                self.skipped.entry(need).or_default().insert(kind.to_string());
            }
        }
        let disks = self.disks_for(asked, seed).unwrap_or(self.disks(seed)[0]);
        kinds.retain(|kind| kind.lacks(&self.abilities, disks).is_none());
        if kinds.is_empty() {
            return Ok(None);
        }
        let plan = faults::plan(seed, &kinds, Duration::from_secs(self.options.seconds));
        let settings = Vec::from_iter(kinds_in(&plan).contains(&Kind::Snapshot).then_some(faults::QUICK_PURGES));
        self.spec(format!("seed-{seed}"), seed, disks, plan, &settings).map(Some)
    }

    fn scripted(&mut self, scenario: &scenarios::Scenario, seed: u64) -> Result<Option<Spec>> {
        match self.disks_for(&kinds_in(&scenario.plan), seed) {
            Ok(disks) => {
                let name = format!("{}-seed-{seed}", scenario.name);
                self.spec(name, seed, disks, scenario.plan.clone(), scenario.settings).map(Some)
            }
            Err(need) => {
                self.skipped.entry(need).or_default().insert(scenario.name.into());
                Ok(None)
            }
        }
    }

    fn spec(&self, name: String, seed: u64, disks: DiskKind, plan: Vec<Episode>, own: &[&str]) -> Result<Spec> {
        let settings = own.iter().map(|&it| it.into()).chain(self.options.settings.clone());
        let blueprint = Blueprint {
            binary: self.binary.clone(),
            abilities: self.abilities.clone(),
            outer: Namespaces::own()?,
            disks,
            clocks_jump: kinds_in(&plan).contains(&Kind::ClockJump),
            settings: settings.collect(),
        };
        Ok(Spec { name, seed, blueprint, plan, keep: self.options.keep })
    }
}

fn kinds_in(plan: &[Episode]) -> Vec<Kind> {
    plan.iter().flat_map(|episode| &episode.strikes).map(|strike| strike.kind).collect()
}

async fn run_one(spec: &Spec, options: &Options, runner: &Path, dir: PathBuf) -> Result<Summary> {
    fs::create_dir(&dir)?;
    spec.write(&dir)?;
    let group = Group::new()?;
    let mut command = group.command(if spec.blueprint.abilities.isolation { Path::new("unshare") } else { runner });
    if spec.blueprint.abilities.isolation {
        command.args(UNSHARE_FLAGS).arg(runner);
    }
    command.arg("run-one").arg(&dir).envs(options.env.clone());
    let ended = timeout(RUN_PATIENCE + Duration::from_secs(options.seconds), succeed(&mut command)).await;
    drop(group);
    let summary = ended.context("the run did not end").flatten().and_then(|_| Summary::read(&dir));
    let summary = summary.unwrap_or_else(|error| Summary {
        name: spec.name.clone(),
        complaints: vec![format!("{error:#}")],
        ..Summary::default()
    });

    let Summary { name, calls, .. } = &summary;
    let (verdict, faults) = (if summary.passed() { "ok" } else { "FAILED" }, summary.faults.values().sum::<usize>());
    println!(
        "{name}: {verdict}; {} disks, {:.0} s, {faults} faults; calls: {} done, {} failed, {} unknown",
        spec.blueprint.disks,
        summary.duration.as_secs_f64(),
        calls.done,
        calls.failed,
        calls.unknown
    );
    summary.problems().iter().for_each(|problem| println!("  {}", problem.replace('\n', "\n    ")));
    let unwanted = if spec.keeps(&summary) { &[] } else { &run::evidence(&dir)[..] };
    for unwanted in unwanted.iter().chain([&dir.join("disks")]).filter(|path| path.exists()) {
        fs::remove_dir_all(unwanted).with_context(|| format!("cannot remove {}", unwanted.display()))?;
    }
    Ok(summary)
}

fn print_totals(summaries: &[Summary], elapsed: Duration) {
    let failed: Vec<&str> = summaries.iter().filter(|it| !it.passed()).map(|it| it.name.as_str()).collect();
    let calls = |count: fn(&Calls) -> usize| summaries.iter().map(|it| count(&it.calls)).sum::<usize>();
    let mut faults = BTreeMap::<Kind, usize>::new();
    for (&kind, count) in summaries.iter().flat_map(|summary| &summary.faults) {
        *faults.entry(kind).or_default() += count;
    }
    println!(
        "\n{} runs in {:.0} s; {} failed {}",
        summaries.len(),
        elapsed.as_secs_f64(),
        failed.len(),
        failed.join(" ")
    );
    println!(
        "Calls: {} done, {} failed, {} unknown",
        calls(|it| it.done),
        calls(|it| it.failed),
        calls(|it| it.unknown)
    );
    println!("Faults: {}", faults.iter().map(|(kind, count)| format!("{count} {kind}")).collect::<Vec<_>>().join(", "));
}

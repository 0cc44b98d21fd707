//! The stock Java client, running `bench/java/Workloads.java`. One JVM serves every run on a system.

use std::fs::{self, File};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdin, ChildStdout};
use tokio::sync::Mutex;
use trimaran_tests::{Cluster, programs};

use crate::sample::{Sample, Stopwatch};

/// Shown only on a failure, as a healthy run warns too: every lease recovery upsets a writer.
const LOG: &str = "java.log";

#[derive(Default)]
pub struct Jvm(Mutex<Option<Process>>);

impl Jvm {
    pub async fn is_running(&self) -> bool {
        self.0.lock().await.is_some()
    }

    /// `command` is `WORKLOAD THREADS SECONDS DIR`. A JVM that fails is ended, and the next run starts another.
    pub async fn run(&self, cluster: &Cluster, command: &str) -> Result<Sample> {
        let mut slot = self.0.lock().await;
        let mut process = slot.take().map_or_else(|| Process::start(cluster), Ok)?;
        let show_log = |_: &_| eprint!("{}", fs::read_to_string(cluster.scratch(LOG)).unwrap_or_default());
        let sample = process.run(cluster, command).await.inspect_err(show_log)?;
        *slot = Some(process);
        Ok(sample)
    }
}

struct Process {
    _child: Child,
    input: ChildStdin,
    output: Lines<BufReader<ChildStdout>>,
}

impl Process {
    fn start(cluster: &Cluster) -> Result<Self> {
        let mut command = cluster.hdfs(programs::source("bench/java/Workloads.java"));
        command
            .env("HADOOP_OPTS", "-Xmx2g -XX:+UseParallelGC")
            .stderr(File::create(cluster.scratch(LOG))?)
            .kill_on_drop(true);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let (input, output) = child.stdin.take().zip(child.stdout.take()).context("the JVM has no pipes")?;
        Ok(Self { _child: child, input, output: BufReader::new(output).lines() })
    }

    async fn run(&mut self, cluster: &Cluster, command: &str) -> Result<Sample> {
        self.input.write_all(format!("{command}\n").as_bytes()).await?;
        let line = self.line().await?;
        ensure!(line == "start", "the Java client said {line:?}");
        let stopwatch = Stopwatch::start(cluster);
        let line = self.line().await?;
        let ["ok", units, seconds, p50, p99, longest] = line.split(' ').collect::<Vec<_>>()[..] else {
            bail!("the Java client said {line:?}");
        };
        let micros = |text: &str| text.parse().map(|micros| Some(Duration::from_micros(micros)));
        let elapsed = Duration::try_from_secs_f64(seconds.parse()?)?;
        Ok(Sample {
            elapsed,
            p50: micros(p50)?,
            p99: micros(p99)?,
            longest: micros(longest)?,
            ..stopwatch.stop(units.parse()?)
        })
    }

    async fn line(&mut self) -> Result<String> {
        self.output.next_line().await?.context("the Java client ended")
    }
}

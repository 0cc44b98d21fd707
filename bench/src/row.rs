//! A row of the table: a workload, what it counts, and what Trimaran has to reach.

use std::cell::RefCell;
use std::time::Duration;

use anyhow::Result;
use futures_util::future::LocalBoxFuture;
use trimaran_tests::light::Client;
use trimaran_tests::{Cluster, Setup};

use crate::jvm::Jvm;
use crate::sample::{Detail, Figure, Sample};
use crate::shape::Shape;

/// What a workload is given for one run.
pub struct Run<'a> {
    pub cluster: &'a Cluster,
    pub leader: &'static str,
    pub jvm: &'a Jvm,
    /// An empty directory, deleted after the run.
    pub dir: String,
    pub duration: Duration,
    /// The fraction of their full size at which rows on their own cluster run.
    pub scale: f64,
    pub shape: &'a Shape,
    pub details: RefCell<Vec<Detail>>,
}

impl Run<'_> {
    /// A light client that stays with the leader, so that an election fails the row.
    pub fn client(&self) -> Result<Client> {
        self.cluster.client_of(self.leader)
    }

    pub fn scaled(&self, full_size: u64) -> u64 {
        (full_size as f64 * self.scale).ceil() as u64
    }

    /// Adds a figure to the second table. Only those of rows on their own cluster are kept.
    pub fn note(&self, detail: Detail) {
        eprintln!("  {}: {}", detail.name, detail.value);
        self.details.borrow_mut().push(detail);
    }
}

#[derive(Clone, Copy)]
pub enum Floor {
    /// At least this many times as good as HDFS.
    Ratio(f64),
    /// A wait shorter than this, whatever HDFS does.
    Under(Duration),
}

trait Workload {
    fn run<'a>(&'a self, run: &'a Run<'a>) -> LocalBoxFuture<'a, Result<Sample>>;
}

impl<F: AsyncFn(&Run<'_>) -> Result<Sample>> Workload for F {
    fn run<'a>(&'a self, run: &'a Run<'a>) -> LocalBoxFuture<'a, Result<Sample>> {
        Box::pin(self(run))
    }
}

pub struct Row {
    pub name: String,
    pub figure: Figure,
    pub floor: Option<Floor>,
    /// At least this many times less of the servers' CPU than on HDFS.
    pub cpu_floor: Option<f64>,
    /// HDFS also runs it at its defaults, which do not sync on close.
    pub writes_data: bool,
    /// Left out unless an argument is the start of its name.
    pub only_if_named: bool,
    /// The panel of the plot in which it is a point.
    pub curve: Option<&'static str>,
    /// Too slow to set up for more than one run, which comes after all other rows.
    pub once: bool,
    /// Runs once, after the shared cluster has stopped, on a new one that is set up like this.
    pub own_cluster: Option<fn(Setup) -> Setup>,
    pub trimaran_only: bool,
    workload: Box<dyn Workload>,
}

impl Row {
    pub fn new(name: impl Into<String>, workload: impl AsyncFn(&Run<'_>) -> Result<Sample> + 'static) -> Self {
        Self {
            name: name.into(),
            figure: Figure::OpsPerSecond,
            floor: None,
            cpu_floor: None,
            writes_data: false,
            only_if_named: false,
            curve: None,
            once: false,
            own_cluster: None,
            trimaran_only: false,
            workload: Box::new(workload),
        }
    }

    pub fn figure(self, figure: Figure) -> Self {
        Self { figure, ..self }
    }

    pub fn floor(self, floor: Floor) -> Self {
        Self { floor: Some(floor), ..self }
    }

    pub fn cpu_floor(self, ratio: f64) -> Self {
        Self { cpu_floor: Some(ratio), ..self }
    }

    pub fn writes_data(self) -> Self {
        Self { writes_data: true, ..self }
    }

    pub fn point_of(self, curve: &'static str) -> Self {
        Self { curve: Some(curve), only_if_named: true, ..self }
    }

    pub fn is_chosen(&self, arguments: &[String]) -> bool {
        if self.only_if_named {
            return arguments.iter().any(|start| self.name.starts_with(start));
        }
        arguments.is_empty() || arguments.iter().any(|part| self.name.contains(part))
    }

    pub fn once(self) -> Self {
        Self { once: true, ..self }
    }

    pub fn own_cluster(self, change: fn(Setup) -> Setup) -> Self {
        Self { own_cluster: Some(change), only_if_named: true, ..self }
    }

    pub fn trimaran_only(self) -> Self {
        Self { trimaran_only: true, ..self }
    }

    pub async fn run(&self, run: &Run<'_>) -> Result<Sample> {
        self.workload.run(run).await
    }
}

//! How long the benchmark's own cluster took to accept writes.

use std::time::Duration;

use anyhow::Result;

use crate::row::{Floor, Row, Run};
use crate::sample::{Figure, Sample};

pub fn rows() -> Vec<Row> {
    let quick = Floor::Under(Duration::from_secs(2));
    vec![Row::new("start-up of an empty cluster", start_up).figure(Figure::LongestWait).floor(quick).once()]
}

async fn start_up(run: &Run<'_>) -> Result<Sample> {
    let elapsed = run.cluster.start_time();
    Ok(Sample { units: 1, elapsed, cpu: None, p50: None, p99: None, longest: Some(elapsed) })
}

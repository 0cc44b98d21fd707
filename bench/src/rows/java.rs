//! Workloads of the stock Java client, by their names in `bench/java/Workloads.java`.

use crate::row::{Floor, Row};
use crate::sample::Figure;

pub fn rows() -> Vec<Row> {
    vec![
        java("create", 1),
        java("create", 32),
        java("stat", 1),
        java("stat", 32),
        java("write-small", 1),
        java("write-small", 32),
        java("read-small", 32),
        java("stream-write", 1).figure(Figure::MibPerSecond).floor(Floor::Ratio(1.3)),
        java("stream-read", 1).figure(Figure::MibPerSecond).floor(Floor::Ratio(1.0)),
        java("pread", 4),
        java("hflush", 1),
        java("hsync", 1),
        java("hsync", 16),
        java("append", 1),
        java("recover-lease", 1),
    ]
}

fn java(workload: &'static str, threads: usize) -> Row {
    Row::new(format!("java {workload} x{threads}"), async move |run| {
        run.jvm.run(run.cluster, &format!("{workload} {threads} {} {}", run.duration.as_secs_f64(), run.dir)).await
    })
}

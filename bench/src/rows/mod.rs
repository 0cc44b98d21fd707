//! The workloads. Each file starts with its rows, so a new workload touches only that file.

mod callers;
mod failover;
mod java;
mod light;
mod shell;
mod start_up;
mod tree;

pub use light::jit_warmers;

use crate::row::Row;

pub fn all() -> Vec<Row> {
    // The last leaves a namenode dead.
    [light::rows(), java::rows(), shell::rows(), start_up::rows(), tree::rows(), failover::rows()]
        .into_iter()
        .flatten()
        .collect()
}

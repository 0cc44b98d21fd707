//! The workloads. Each file starts with its rows, so a new workload touches only that file.

mod callers;
mod failover;
mod fsck;
mod java;
mod leader_kills;
mod light;
mod repair;
mod sdk;
mod shell;
mod simulated;
mod start_up;
mod tree;

pub use light::jit_warmers;

use crate::row::Row;

pub fn all() -> Vec<Row> {
    // The failover leaves a namenode dead, and the rows after it have clusters of their own.
    [
        light::rows(),
        java::rows(),
        sdk::rows(),
        shell::rows(),
        fsck::rows(),
        start_up::rows(),
        tree::rows(),
        failover::rows(),
        leader_kills::rows(),
        repair::rows(),
        simulated::rows(),
    ]
    .into_iter()
    .flatten()
    .collect()
}

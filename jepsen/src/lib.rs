//! Tests the promises against the `trimaran` binary as a black box: workloads record a history while
//! faults strike a cluster of real processes, and checkers judge the history and what is left afterwards.

pub mod campaign;
pub mod checkers;
mod contents;
pub mod faults;
pub mod history;
pub mod planted;
pub mod records;
mod report;
pub mod rig;
pub mod run;
pub mod workloads;

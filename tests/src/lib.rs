//! What the end-to-end tests and the benchmarks share: a harness that runs Trimaran or Apache HDFS
//! as real processes, and a light client that speaks Hadoop's protocols to either.

mod cluster;
pub mod fixtures;
pub mod light;
pub mod process;
pub mod programs;
mod wait;

pub use cluster::{Cluster, NAMENODES, Setup, System};
pub use wait::{eventually, wait_for};

//! What the end-to-end tests and the benchmarks share: a harness that runs Trimaran or Apache HDFS
//! as real processes, a light client that speaks Hadoop's protocols to either, and simulated datanodes.

mod admin;
mod cluster;
mod credentials;
pub mod fixtures;
pub mod health;
pub mod http;
mod lab;
pub mod light;
pub mod process;
pub mod programs;
pub mod simulated;
mod wait;

pub use admin::Admin;
pub use cluster::{Cluster, NAMENODES, Setup, System};
pub use lab::Lab;
pub use wait::{eventually, throughout, until_ok, wait_for};

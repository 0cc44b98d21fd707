//! Trimaran's datanode: it stores replicas, streams them, and does what the leading namenode orders.
//!
//! `docs/datanode.md` says how it works, and `docs/formats/datanode-volume.md` what it stores.

mod config;
mod error;
mod node;
mod rpc;
mod session;
mod stream;
mod threads;
mod volume;

pub use config::{Config, Settings};
pub use error::Error;
pub use node::{format, run};

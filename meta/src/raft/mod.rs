//! Replication of the edit log: openraft's log store, state machine and network.

mod checkpoints;
mod lease;
mod log;
mod machine;
mod network;
mod node;
mod server;
mod snapshot;
#[cfg(test)]
mod tests;
mod types;
mod wire;

pub use node::{Leader, RaftNode};
pub use wire::Member;

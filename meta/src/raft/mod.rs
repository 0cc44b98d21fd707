//! Replication of the edit log: openraft's log store, state machine and network.

mod checkpoints;
mod lease;
mod log;
mod machine;
mod members;
mod network;
mod node;
mod patience;
mod server;
mod snapshot;
mod stopped;
#[cfg(test)]
mod tests;
mod types;
mod vacancy;
mod wire;

pub use members::{GROUP_SIZES, MemberChange};
pub use node::{LOG_DIR, Leader, RaftNode, STATE_DIR};
pub use stopped::Stopped;

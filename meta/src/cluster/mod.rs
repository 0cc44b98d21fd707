//! Soft state: which datanodes are alive and how full, and where replicas should go.
//!
//! Every namenode has its own, from heartbeats, so a new leader can place blocks at once.

mod datanodes;
pub mod placement;
mod session;

pub use datanodes::Datanodes;
pub use session::Session;

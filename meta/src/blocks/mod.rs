//! Blocks and where their replicas are. This is replicated state, so a new leader knows every location.
//!
//! Invariant: a replica is deleted only through its volume's queue, and only when its block is gone, or
//! is complete with a good replica elsewhere under a higher stamp.

pub mod deletions;
mod locate;
mod record;
pub mod registry;
mod reports;

pub use locate::locate;
pub use record::{allocate, complete, draw_stamp, free, store};
pub use reports::{mark_corrupt, note_report};

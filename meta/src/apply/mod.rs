//! The one way in which a log entry changes the state: on the leader, on followers and in replay.

mod batch;
mod dispatch;
mod retry;
#[cfg(test)]
mod tests;

pub use batch::{Verdict, apply_batch};

//! Leaving service.

use std::fmt::Display;

/// Ends the process. A namenode that guessed past a disk fault would diverge from its peers, and could
/// mistake a block that it cannot read for one to delete; the other namenodes carry on without it.
pub fn stop_node(doing: &str, error: impl Display) -> ! {
    tracing::error!("stopping: cannot {doing}: {error}");
    std::process::abort()
}

pub trait OrStop<T> {
    fn or_stop(self, doing: &str) -> T;
}

impl<T, E: Display> OrStop<T> for Result<T, E> {
    fn or_stop(self, doing: &str) -> T {
        self.unwrap_or_else(|error| stop_node(doing, error))
    }
}

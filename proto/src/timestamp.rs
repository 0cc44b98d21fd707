//! Wall-clock time, as files carry it.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// Milliseconds since 1970. For showing and storing; intervals use a monotonic clock.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, prost::Message)]
pub struct Timestamp(#[prost(int64, tag = "1")] pub i64);

impl Timestamp {
    pub fn now() -> Self {
        Self(SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as i64))
    }

    pub fn minus(self, interval: Duration) -> Self {
        Self(self.0.saturating_sub(interval.as_millis().try_into().unwrap_or(i64::MAX)))
    }
}

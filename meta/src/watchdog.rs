//! Leaving service when the disk hangs.
//!
//! Such a namenode still answers pings and heartbeats. As leader it would keep the others from
//! electing, and as follower it would keep the leader from purging its log.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use crate::fatal::stop_node;

/// Seconds are counted, not measured, so a process that was paused does not take that for a hang.
pub struct Watchdog {
    /// 0 while idle.
    busy_seconds: Arc<AtomicU32>,
}

impl Watchdog {
    pub fn start(doing: &'static str, seconds_max: u32) -> io::Result<Self> {
        let busy_seconds = Arc::new(AtomicU32::new(0));
        let watched = Arc::downgrade(&busy_seconds);
        std::thread::Builder::new().name("watchdog".into()).spawn(move || {
            let tick = |busy: Arc<AtomicU32>| {
                busy.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |n| (n > 0).then_some(n + 1))
            };
            while let Some(busy) = watched.upgrade().map(tick) {
                if busy.is_ok_and(|seconds| seconds > seconds_max) {
                    stop_node(doing, format!("the disk has not answered for {seconds_max} s"));
                }
                std::thread::sleep(Duration::from_secs(1));
            }
        })?;
        Ok(Self { busy_seconds })
    }

    pub fn watch<R>(&self, work: impl FnOnce() -> R) -> R {
        self.busy_seconds.store(1, Ordering::Relaxed);
        let result = work();
        self.busy_seconds.store(0, Ordering::Relaxed);
        result
    }
}

//! When each lease holder was last heard from. Renewals stay out of the log, so a new leader gives
//! every holder a fresh period.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use trimaran_proto::Name;

pub struct LeaseTimers {
    term_began: Instant,
    renewed: Mutex<HashMap<Name, Instant, foldhash::fast::RandomState>>,
}

impl LeaseTimers {
    pub fn new() -> Self {
        Self { term_began: Instant::now(), renewed: Mutex::default() }
    }

    pub fn renew(&self, holder: &Name, now: Instant) {
        let mut renewed = self.renewed.lock();
        match renewed.get_mut(holder) {
            Some(then) => *then = now,
            None => drop(renewed.insert(holder.clone(), now)),
        }
    }

    pub fn silence(&self, holder: &Name) -> Duration {
        self.renewed.lock().get(holder).unwrap_or(&self.term_began).elapsed()
    }

    /// Forgets the holders that have no open file and have been silent for `silence`.
    pub fn forget_idle(&self, silence: Duration, holds_files: impl Fn(&Name) -> bool) {
        self.renewed.lock().retain(|holder, then| then.elapsed() < silence || holds_files(holder));
    }
}

//! How far the leader trusts its lease.
//!
//! The lease runs on the monotonic clock, which stands still while a machine is suspended. The wall
//! clock does not, so a jump between the two means that the lease may have run out unnoticed.

use std::sync::atomic::{AtomicI64, Ordering};
use std::time::{Duration, Instant};

use trimaran_proto::Timestamp;

/// Above rounding and slewing; far below the half of the lease that is not trusted.
const JUMP_MILLIS_MIN: i64 = 20;

pub struct LeaseClock {
    lease: Duration,
    origin: Instant,
    /// The wall clock less the monotonic one, when they last jumped apart.
    offset_millis: AtomicI64,
    /// On the monotonic clock.
    distrusted_until_millis: AtomicI64,
}

impl LeaseClock {
    pub fn new(lease: Duration) -> Self {
        Self {
            lease,
            origin: Instant::now(),
            offset_millis: Timestamp::now().0.into(),
            distrusted_until_millis: 0.into(),
        }
    }

    /// The oldest acknowledgement by a quorum that a read may rely on. Zero demands a new one.
    pub fn trusted_age(&self) -> Duration {
        self.trusted_age_at(self.origin.elapsed().as_millis() as i64, Timestamp::now())
    }

    fn trusted_age_at(&self, monotonic_millis: i64, wall: Timestamp) -> Duration {
        let offset = wall.0 - monotonic_millis;
        if (offset - self.offset_millis.load(Ordering::SeqCst)).abs() >= JUMP_MILLIS_MIN {
            self.distrusted_until_millis.fetch_max(monotonic_millis + self.lease.as_millis() as i64, Ordering::SeqCst);
            self.offset_millis.store(offset, Ordering::SeqCst);
        }
        if monotonic_millis < self.distrusted_until_millis.load(Ordering::SeqCst) {
            Duration::ZERO
        } else {
            self.lease / 2
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_suspend_voids_the_lease_until_it_would_have_run_out() {
        let clock = LeaseClock::new(Duration::from_millis(300));
        let start = clock.offset_millis.load(Ordering::SeqCst);
        let age = |monotonic, suspended| clock.trusted_age_at(monotonic, Timestamp(start + monotonic + suspended));
        assert_eq!(age(1000, 1), Duration::from_millis(150));
        assert_eq!(age(1001, 5000), Duration::ZERO);
        assert_eq!(age(1300, 5000), Duration::ZERO);
        assert_eq!(age(1301, 5000), Duration::from_millis(150));
    }
}

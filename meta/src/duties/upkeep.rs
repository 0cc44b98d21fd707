//! Keeping the state from growing without end.

use std::time::{Duration, Instant};

use trimaran_proto::api::Nothing;

use crate::edits::duty;
use crate::namespace::reclaim;
use crate::service::{Leadership, Service};

/// A retry record outlives at least one whole generation. Each leader waits this long by its own
/// monotonic clock, so no change of leader or of the time of day can shorten one.
const RETRY_GENERATION: Duration = Duration::from_secs(600);
const RECLAIM_CHECK_INTERVAL: Duration = Duration::from_millis(100);

pub async fn age_retry_records(leadership: &Leadership) {
    loop {
        tokio::time::sleep(RETRY_GENERATION).await;
        // If this fails, the records are only kept longer.
        let _ = leadership.perform(duty::Kind::AgeRetryRecords(Nothing {})).await;
    }
}

pub async fn reclaim(service: &Service, leadership: &Leadership) {
    loop {
        let began = Instant::now();
        let pending = reclaim::is_pending(&service.raft.view());
        let worked = pending && leadership.perform(duty::Kind::Reclaim(Nothing {})).await.is_ok();
        // Resting as long as a step took leaves callers at least half of the log's time.
        tokio::time::sleep(if worked { began.elapsed() } else { RECLAIM_CHECK_INTERVAL }).await;
    }
}

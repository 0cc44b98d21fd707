//! Ending leases that are past the hard limit, and resuming recoveries that nobody is waiting for.

use std::collections::HashSet;
use std::time::Duration;

use futures_util::StreamExt;
use trimaran_proto::InodeId;

use crate::edits::{ExpiredLease, duty};
use crate::namespace::lease;
use crate::service::{Leadership, Service};

const CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// Longer than any call takes between renewing a lease and being granted its file.
const IDLE_HOLDER_MEMORY: Duration = Duration::from_secs(600);
const EXPIRIES_AT_ONCE_MAX: usize = 256;

pub async fn run(service: &Service, leadership: &Leadership) {
    loop {
        let view = service.raft.view();
        let scan = move || (!view.globals.safe_mode).then(|| lease::all_after(&view, InodeId(0)).collect::<Vec<_>>());
        if let Ok(Some(open)) = tokio::task::spawn_blocking(scan).await {
            let holders: HashSet<_> = open.iter().map(|(_, lease)| &lease.holder).collect();
            leadership.leases.forget_idle(IDLE_HOLDER_MEMORY, |holder| holders.contains(holder));
            let mut expired = Vec::new();
            for (file, lease) in &open {
                if lease.recovering {
                    leadership.urge_recovery(*file);
                } else if leadership.leases.silence(&lease.holder) >= service.config.settings.lease_hard_limit {
                    expired.push(ExpiredLease { file: *file, holder: lease.holder.clone() });
                }
            }
            let expire = |expired: ExpiredLease| async move {
                tracing::info!(file = %expired.file, holder = ?expired.holder, "ending a lease that is past its hard limit");
                // The next check tries again.
                let _ = leadership.perform(duty::Kind::ExpireLease(expired)).await;
            };
            futures_util::stream::iter(expired).for_each_concurrent(EXPIRIES_AT_ONCE_MAX, expire).await;
        }
        tokio::time::sleep(CHECK_INTERVAL).await;
    }
}

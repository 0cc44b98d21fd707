//! Letting a cluster clear up after one run, so that the next is not charged for it.

use std::time::{Duration, Instant};

use anyhow::Result;
use tokio::time::sleep;
use trimaran_tests::Cluster;

/// Servers are at rest once they use less than `CPU_AT_REST` in one `CPU_PROBE`.
const CPU_PROBE: Duration = Duration::from_millis(100);
const CPU_AT_REST: Duration = Duration::from_millis(35);
const CPU_PATIENCE: Duration = Duration::from_secs(5);

/// What logs and small files may keep. It is less than any row of large files writes.
const SPACE_KEPT_BYTES: u64 = 512 << 20;
const SPACE_PROBE: Duration = Duration::from_millis(500);
const SPACE_PATIENCE: Duration = Duration::from_secs(20);

pub async fn rest(cluster: &Cluster) {
    let start = Instant::now();
    while start.elapsed() < CPU_PATIENCE {
        let before = cluster.cpu();
        sleep(CPU_PROBE).await;
        if cluster.cpu().saturating_sub(before) < CPU_AT_REST {
            break;
        }
    }
}

pub fn free_bytes(cluster: &Cluster) -> Result<u64> {
    let status = rustix::fs::statvfs(cluster.dir())?;
    Ok(status.f_bavail * status.f_frsize)
}

/// Waits until large deleted files have left the disk. That takes no CPU and may start seconds later, and on a
/// disk that is mounted with `discard` it holds up every sync.
pub async fn regain_space(cluster: &Cluster, free_before: u64) -> Result<()> {
    let (start, mut free, mut is_rising) = (Instant::now(), free_bytes(cluster)?, false);
    while (is_rising || free + SPACE_KEPT_BYTES < free_before) && start.elapsed() < SPACE_PATIENCE {
        sleep(SPACE_PROBE).await;
        let now = free_bytes(cluster)?;
        (is_rising, free) = (now > free, now);
    }
    Ok(())
}

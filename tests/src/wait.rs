//! Waiting for something that another process will do.

use std::time::Duration;

use anyhow::{Result, anyhow};
use tokio::time::{sleep, timeout};

/// Far more than anything needs, since a test may share its cores with a compiler.
const PATIENCE: Duration = Duration::from_secs(60);
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// Polls `probe` until it gives a value. An error from it ends the wait.
pub async fn wait_for<T>(
    what: &str,
    patience: Duration,
    mut probe: impl AsyncFnMut() -> Result<Option<T>>,
) -> Result<T> {
    let polling = async {
        loop {
            if let Some(value) = probe().await? {
                return Ok(value);
            }
            sleep(POLL_INTERVAL).await;
        }
    };
    timeout(patience, polling).await.map_err(|_| anyhow!("waited {patience:?} for {what}"))?
}

/// Polls until `holds` does.
pub async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> Result<bool>) -> Result<()> {
    wait_for(what, PATIENCE, async || Ok(holds().await?.then_some(()))).await
}

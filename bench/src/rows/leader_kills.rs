//! What the stock Java client notices when the leader is killed, again and again. Any error fails the row.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use tokio::time::sleep;

use crate::report::time;
use crate::row::{Floor, Row, Run};
use crate::sample::{Detail, Figure, Sample, Stopwatch, Waits};

const KILLS: u64 = 30;
const THREADS: usize = 8;
/// The kill comes halfway. A call that is stalled at the end is still waited for.
const ROUND: Duration = Duration::from_secs(2);
const WARM_UP_ROUNDS: u32 = 5;
/// For a restarted namenode to catch up, as the next election needs it.
const REST: Duration = Duration::from_secs(2);
const MEDIAN_STALL_MAX: Duration = Duration::from_millis(500);
const STALL_MAX: Duration = Duration::from_secs(1);

pub fn rows() -> Vec<Row> {
    let row = Row::new("leader kills: longest Java stall in each of 30", kill_leaders).figure(Figure::MedianWait);
    vec![row.floor(Floor::Under(MEDIAN_STALL_MAX)).own_cluster(|setup| setup)]
}

async fn kill_leaders(run: &Run<'_>) -> Result<Sample> {
    let create_files = async |name: String, period: Duration| {
        let command = format!("create {THREADS} {} {}/{name}", period.as_secs_f64(), run.dir);
        run.jvm.run(run.cluster, &command).await.map(|sample| (Instant::now() - sample.elapsed, sample))
    };
    create_files("warm-up".into(), WARM_UP_ROUNDS * ROUND).await?;
    let (stopwatch, mut stalls) = (Stopwatch::start(run.cluster), Waits::new());
    for round in 0..run.scaled(KILLS) {
        let leader = run.cluster.leader().await?;
        let kill = async {
            sleep(ROUND / 2).await;
            run.cluster.kill(&[leader]).await.map(|()| Instant::now())
        };
        let ((began, sample), killed) = tokio::try_join!(create_files(round.to_string(), ROUND), kill)?;
        ensure!((began..began + ROUND).contains(&killed), "kill {round} missed the load");
        stalls.record(sample.longest.unwrap_or_default());
        run.cluster.restart(&[leader]).await?;
        sleep(REST).await;
    }
    let worst = stalls.quantile(1.0);
    run.note(Detail::new("Kills", stalls.count()));
    run.note(Detail::new("Longest stall of all", time(worst.as_secs_f64())).floor("1 s", worst <= STALL_MAX));
    Ok(Sample { cpu: None, ..stopwatch.stop_with(&stalls) })
}

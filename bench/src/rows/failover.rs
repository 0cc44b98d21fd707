//! What a caller notices when the leader is killed.

use std::cell::Cell;
use std::time::Duration;

use anyhow::Result;
use trimaran_tests::light::calls;

use crate::row::{Floor, Row, Run};
use crate::sample::{Figure, Sample, Stopwatch, Waits};

pub fn rows() -> Vec<Row> {
    let brief = Floor::Under(Duration::from_secs(1));
    vec![Row::new("failover: stall after kill -9 of the leader", stall).figure(Figure::LongestWait).floor(brief).once()]
}

async fn stall(run: &Run<'_>) -> Result<Sample> {
    let (mut caller, mut waits, dead) = (run.cluster.client()?, Waits::new(), Cell::new(false));
    caller.status(&run.dir).await?;
    let stopwatch = Stopwatch::start(run.cluster);
    let killing = async {
        tokio::time::sleep(run.duration).await;
        run.cluster.kill(&[run.leader]).await.map(|()| dead.set(true))
    };
    let calling = async {
        for number in 0.. {
            let is_last = dead.get();
            waits.time(caller.affirm(&calls::mkdirs(&format!("{}/d{number}", run.dir)))).await?;
            if is_last {
                break;
            }
        }
        Ok(())
    };
    tokio::try_join!(killing, calling)?;
    Ok(stopwatch.stop_with(&waits))
}

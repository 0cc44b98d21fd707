//! Logs: writers take turns to append with `hflush` and `hsync`, while others read and take their leases away.

use std::collections::VecDeque;

use fastrand::Rng;

use super::caller::{Caller, Stage};
use super::output::{Opening, Writer};
use crate::history::{Answer, FileCall, Flush, Workload};

/// Older logs are deleted, which bounds the space that a long run needs.
const LOGS_KEPT: usize = 60;
const TURNS_MAX: usize = 5;
const WRITES_PER_TURN_MAX: usize = 20;
const POLLS_UNTIL_CLOSED_MAX: usize = 60;

pub async fn run(stage: &Stage, number: usize, mut rng: Rng) {
    let mut kept = VecDeque::new();
    for serial in (0..).take_while(|_| !stage.is_over()) {
        let path = format!("/log-{number}-{serial}");
        write_log(stage, &path, &mut rng).await;
        kept.push_back(path);
        let mut janitor = stage.any_caller(Workload::Appends, &mut rng);
        if let Some(oldest) = (kept.len() > LOGS_KEPT).then(|| kept.pop_front()).flatten() {
            janitor.call_on_file(&oldest, FileCall::Read).await;
            janitor.call_on_file(&oldest, FileCall::Delete).await;
        }
        janitor.pause(50..150).await;
    }
}

/// Gives the file up at the first trouble, and so leaves some for the cluster to close.
async fn write_log(stage: &Stage, path: &str, rng: &mut Rng) {
    let mut opening = Opening::Create { replication: 3 };
    let mut deposed: Option<Writer> = None;
    for _ in (0..rng.usize(1..=TURNS_MAX)).take_while(|_| !stage.is_over()) {
        let [writer, mut rival] = [(); 2].map(|()| stage.any_caller(Workload::Appends, rng));
        let Some(mut writer) = Writer::open(writer, path, opening).await else { return };
        let is_robbed = rng.bool();
        let meddle = async {
            rival.pause(0..400).await;
            rival.call_on_file(path, FileCall::Read).await;
            if is_robbed {
                rival.call_on_file(path, FileCall::RecoverLease).await;
            }
        };
        let persist = async {
            if let Some(mut deposed) = deposed.take() {
                flush_some(&mut deposed, 2).await;
            }
        };
        tokio::join!(flush_some(&mut writer, rng.usize(1..=WRITES_PER_TURN_MAX)), meddle, persist);
        if rng.bool() {
            writer.write(rng.u64(..1000), Flush::Close).await;
        }
        if !take_over(&mut rival, path).await {
            return;
        }
        // A writer that has paused wakes up before the next one starts, or after.
        flush_some(&mut writer, rng.usize(..2)).await;
        (opening, deposed) = (Opening::Append, Some(writer));
    }
}

async fn flush_some(writer: &mut Writer<'_>, writes: usize) {
    for _ in 0..writes {
        if !writer.is_usable() || writer.caller.stage.is_over() {
            return;
        }
        let rng = &mut writer.caller.rng;
        // A datanode stores small and large replicas, and small and large syncs, in different ways.
        let bytes = if rng.u8(..40) == 0 { rng.u64(1..300_000) } else { rng.u64(1..3000) };
        let then = if rng.bool() { Flush::Hflush } else { Flush::Hsync };
        writer.write(bytes, then).await;
        writer.caller.pause(0..60).await;
    }
}

/// Recovers the lease as HBase does, reads the closed file, and says whether it came to that.
async fn take_over(rival: &mut Caller<'_>, path: &str) -> bool {
    if rival.stage.is_over() || rival.call_on_file(path, FileCall::RecoverLease).await.is_none() {
        return false;
    }
    for _ in 0..POLLS_UNTIL_CLOSED_MAX {
        match rival.call_on_file(path, FileCall::ClosedLength).await {
            Some(Answer::Length(_)) => return rival.call_on_file(path, FileCall::Read).await.is_some(),
            Some(_) if !rival.stage.is_over() => rival.pause(20..100).await,
            _ => break,
        }
    }
    false
}

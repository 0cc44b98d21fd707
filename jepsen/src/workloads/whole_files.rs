//! Files that are written in one go and read back, and whose replication changes, so that repair copies and trims.

use fastrand::Rng;

use super::caller::{Caller, Stage};
use super::output::{Opening, Writer};
use crate::history::{FileCall, Flush, Interface, Workload};

/// Bounds the space that a long run needs.
const FILES_KEPT: usize = 100;

pub async fn run(stage: &Stage, number: usize, mut rng: Rng) {
    let mut kept: Vec<String> = Vec::new();
    for serial in (0..).take_while(|_| !stage.is_over()) {
        let mut caller = stage.any_caller(Workload::WholeFiles, &mut rng);
        caller.pause(50..150).await;
        let call = match rng.u8(..20) {
            _ if kept.len() > FILES_KEPT => FileCall::Delete,
            0 if !kept.is_empty() => FileCall::Delete,
            // With one replica left, a trim that keeps the wrong one shows as a loss.
            1..5 if !kept.is_empty() => FileCall::SetReplication(1),
            5..9 if !kept.is_empty() => FileCall::SetReplication(rng.u32(2..=3)),
            9..13 if !kept.is_empty() => FileCall::Read,
            _ => {
                let path = format!("/file-{number}-{serial}");
                write(caller, &path, &mut rng).await;
                kept.push(path);
                continue;
            }
        };
        let chosen = rng.usize(..kept.len());
        caller.call_on_file(&kept[chosen], call).await;
        if call == FileCall::Delete {
            kept.swap_remove(chosen);
        }
    }
}

async fn write(mut caller: Caller<'_>, path: &str, rng: &mut Rng) {
    // Replicas in a datanode's index, replicas in files, and several blocks.
    let length = match rng.u8(..20) {
        0..7 => rng.u64(..20_000),
        7..19 => rng.u64(130_000..300_000),
        _ => rng.u64(1_000_000..2_200_000),
    };
    let replication = rng.u32(2..=3);
    if caller.interface() == Interface::Sdk && rng.bool() {
        caller.put(path, length, replication).await;
    } else if let Some(mut writer) = Writer::open(caller, path, Opening::Create { replication }).await {
        writer.write(length, Flush::Close).await;
    }
}

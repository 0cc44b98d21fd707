//! The length at which a block's recovery ends it.
//!
//! A byte was acknowledged only once the whole pipeline had it. So any fenced replica holds every
//! acknowledged byte, unless its datanode has lost power since, and then it still holds the synced ones.

use trimaran_proto::datanode::RecoveredReplica;
use trimaran_proto::datanode::recovered_replica::State;

use crate::store::records::Block;

/// What fencing found on one datanode of the pipeline.
#[derive(Clone, Copy)]
pub enum Found {
    Replica(RecoveredReplica),
    Absent,
    /// It did not answer. `dead` once it has been silent for so long that it is given up.
    Unreachable {
        dead: bool,
    },
}

/// Whether the replica can be cut to `length` and stand for the block.
pub fn covers(block: &Block, replica: &RecoveredReplica, length: u64) -> bool {
    replica.block.stamp >= block.stamp && replica.block.length >= length
}

/// `None` to try again later. 0 drops the block.
pub fn final_length(block: &Block, found: &[Found]) -> Option<u64> {
    let settled = block.settled_length();
    let covering = |length| {
        found.iter().filter_map(move |found| match found {
            Found::Replica(replica) if covers(block, replica, length) => Some(replica),
            _ => None,
        })
    };
    // The recorded length was flushed, so a replica that falls short of it is the last resort.
    let best = [block.length.max(1), settled.max(1)].into_iter().find_map(|least| {
        covering(least).min_by_key(|replica| {
            // Of two finalized replicas, one may come from an earlier attempt; the later stamp decides.
            let finalized = replica.state() == State::Finalized;
            (replica.state(), finalized.then_some(std::cmp::Reverse(replica.block.stamp)), replica.block.length)
        })
    });
    if let Some(best) = best {
        return Some(if block.truncating() { block.length } else { best.block.length });
    }
    // Only a datanode that has run throughout can vouch that nothing was acknowledged.
    let vouched_empty = settled == 0 && covering(0).any(|replica| replica.state() != State::Interrupted);
    let all_heard = !found.iter().any(|found| matches!(found, Found::Unreachable { dead: false }));
    let any_heard = found.iter().any(|found| !matches!(found, Found::Unreachable { .. }));
    let none_silent = !found.iter().any(|found| matches!(found, Found::Unreachable { .. }));
    // Bytes that were once closed are never dropped: with no replica left, they show as missing.
    match settled {
        0 => (vouched_empty || (all_heard && any_heard)).then_some(0),
        _ => none_silent.then_some(settled),
    }
}

#[cfg(test)]
mod tests {
    use trimaran_proto::datanode::recovered_replica::State::{BeingWritten, Finalized, Interrupted};
    use trimaran_proto::{GenStamp, api};

    use super::Found::Absent;
    use super::*;

    const SILENT: Found = Found::Unreachable { dead: false };
    const DEAD: Found = Found::Unreachable { dead: true };

    fn replica(state: State, stamp: u64, length: u64) -> Found {
        let block = api::Block { stamp: GenStamp(stamp), length, ..api::Block::default() };
        Found::Replica(RecoveredReplica { block, state: state.into(), ..RecoveredReplica::default() })
    }

    fn block(length: u64, settled_length: Option<u64>) -> Block {
        Block { stamp: GenStamp(5), length, settled_length, ..Block::default() }
    }

    #[test]
    fn takes_the_shortest_replica_in_the_best_state() {
        let new = block(0, None);
        let found = [replica(BeingWritten, 5, 90), replica(BeingWritten, 6, 70), replica(Interrupted, 5, 10), SILENT];
        assert_eq!(final_length(&new, &found), Some(70));
        let found = [replica(BeingWritten, 5, 70), replica(Finalized, 7, 80), replica(Finalized, 8, 90)];
        assert_eq!(final_length(&new, &found), Some(90));
        assert_eq!(final_length(&new, &[replica(Finalized, 4, 10), replica(Interrupted, 5, 30)]), Some(30));
        assert_eq!(
            final_length(&block(20, None), &[replica(Interrupted, 5, 10), replica(Interrupted, 5, 30)]),
            Some(30)
        );
    }

    #[test]
    fn silence_is_no_proof_of_emptiness() {
        let new = block(0, None);
        assert_eq!(final_length(&new, &[Absent, Absent]), Some(0));
        assert_eq!(final_length(&new, &[replica(BeingWritten, 5, 0), SILENT]), Some(0));
        assert_eq!(final_length(&new, &[replica(Interrupted, 5, 0), SILENT]), None);
        assert_eq!(final_length(&new, &[Absent, SILENT]), None);
        assert_eq!(final_length(&new, &[Absent, DEAD]), Some(0));
        assert_eq!(final_length(&new, &[DEAD, DEAD]), None);
    }

    #[test]
    fn never_goes_below_what_was_closed() {
        let appended = block(50, Some(50));
        assert_eq!(final_length(&appended, &[replica(Interrupted, 5, 40), DEAD]), None);
        assert_eq!(final_length(&appended, &[replica(Interrupted, 5, 40), Absent]), Some(50));
        let truncated = Block { truncating: Some(true), ..appended };
        assert_eq!(final_length(&truncated, &[replica(Finalized, 5, 99), SILENT]), Some(50));
    }
}

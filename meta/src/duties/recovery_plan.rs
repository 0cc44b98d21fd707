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
    Unheard(Silence),
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Silence {
    /// It is connected, and gave no answer in time.
    Slow,
    /// It is not connected, or cannot read the replica.
    Away,
    /// It has been away for so long that it is given up.
    Dead,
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
    let silences =
        found.iter().filter_map(|found| if let Found::Unheard(silence) = found { Some(*silence) } else { None });
    let (unheard, likeliest_back) = (silences.clone().count(), silences.min());
    if let Some(best) = best {
        // A datanode that has kept running may hold flushed bytes that an interrupted replica has lost.
        let better_may_come = best.state() == State::Interrupted && likeliest_back == Some(Silence::Slow);
        return (!better_may_come).then_some(if block.truncating() { block.length } else { best.block.length });
    }
    // Bytes that were once closed are never dropped: with no replica left, they show as missing.
    if settled > 0 {
        return (unheard == 0).then_some(settled);
    }
    // Only a datanode that has run throughout can vouch that nothing was acknowledged.
    let vouched_empty = covering(0).any(|replica| replica.state() != State::Interrupted);
    let none_awaited = unheard < found.len() && likeliest_back.is_none_or(|silence| silence == Silence::Dead);
    (vouched_empty || none_awaited).then_some(0)
}

#[cfg(test)]
mod tests {
    use trimaran_proto::datanode::recovered_replica::State::{BeingWritten, Finalized, Interrupted};
    use trimaran_proto::{GenStamp, api};

    use super::Found::Absent;
    use super::*;

    const SILENT: Found = Found::Unheard(Silence::Slow);
    const DEAD: Found = Found::Unheard(Silence::Dead);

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
        assert_eq!(final_length(&new, &[replica(Interrupted, 5, 30), SILENT]), None);
        assert_eq!(final_length(&new, &[replica(Interrupted, 5, 30), Found::Unheard(Silence::Away)]), Some(30));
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

//! Carrying on from an earlier state, after a restore or the loss of a majority.
//!
//! Datanodes and clients remember a history that this state lacks. So every counter leaps past whatever that
//! history can have issued, and the blocks that it wrote are quarantined.

use trimaran_proto::api::NamenodeAddress;
use trimaran_proto::{BlockId, GenStamp, InodeId, Timestamp};

use super::arrangements;
use crate::blocks::trim;
use crate::store::State;
use crate::store::records::QuarantineBounds;

/// The least by which a counter leaps. Elections never move a term so far.
pub const LEAP_MIN: u64 = 1 << 24;

/// Beyond whatever any history has made of `counter`, also one that began at an earlier restore.
///
/// So it goes by the clock, at a million to the millisecond, which no counter keeps up with. Running ahead of the
/// clock would leave the next restore behind this one, and is only for a clock that is wrong.
pub fn leap(counter: u64, now: Timestamp) -> u64 {
    let by_the_clock = (now.0.clamp(0, 1 << 42) as u64) << 20;
    if by_the_clock >= counter + LEAP_MIN { by_the_clock } else { counter + (1 << 40) }
}

pub fn begin_epoch(state: &mut State, now: Timestamp, namenodes: &[NamenodeAddress]) {
    state.now = now;
    let old = state.globals;
    state.globals.first_deletion = leap(trim::call_off_deletions(state), now);
    state.globals.next_inode = InodeId(leap(old.next_inode.0, now));
    state.globals.next_block = BlockId(leap(old.next_block.0 as u64, now) as i64);
    state.globals.next_stamp = GenStamp(leap(old.next_stamp.0, now));
    // A quarantine that the state is already under goes on.
    let first =
        QuarantineBounds { since: now, first_block: old.next_block, first_stamp: old.next_stamp, ..Default::default() };
    let (end_block, end_stamp) = (state.globals.next_block, state.globals.next_stamp);
    state.globals.quarantine = Some(QuarantineBounds { end_block, end_stamp, ..old.quarantine.unwrap_or(first) });
    arrangements::want_namenodes(state, namenodes);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_restore_leaps_past_those_before_it_whatever_it_starts_from() {
        let minute = |minutes: i64| Timestamp(1_800_000_000_000 + minutes * 60_000);
        let first = leap(7, minute(0));
        let second = leap(first + 1000, minute(1));
        let same_backup_again = leap(first + 1000, minute(2));
        let older_backup = leap(7, minute(3));
        assert!([7, first, second, same_backup_again, older_backup].is_sorted_by(|a, b| a + (1 << 35) < *b));
        assert!(leap(older_backup, Timestamp(0)) > older_backup + (1 << 35));
    }
}

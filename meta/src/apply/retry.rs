//! Retry records: the outcome of every mutation that was decided, refusals too.
//!
//! They are kept in pages of consecutive call ids, so a busy client costs one stored record and one
//! look-up on disk for each 64 calls. A page is carried into the current generation when it gains a
//! call, and a generation is forgotten when the second after it opens.

use std::sync::Arc;

use bytes::{Buf, BufMut, BytesMut};
use prost::Message;
use trimaran_proto::api::{Outcome, RetryKey, reply};
use trimaran_proto::{ClientId, FsError};

use crate::fatal::OrStop;
use crate::store::State;
use crate::store::records::RetryPage;
use crate::store::tables::RetryPages;

const PAGE_CALLS: u32 = u64::BITS;

fn place(key: RetryKey) -> ((ClientId, u32), u8) {
    ((key.client, key.call / PAGE_CALLS), (key.call % PAGE_CALLS) as u8)
}

fn previous_page(state: &State, page: (ClientId, u32)) -> Option<Arc<RetryPage>> {
    state.get_once::<RetryPages>(&(state.globals.retry_generation.checked_sub(1)?, page))
}

pub fn recall(state: &State, key: RetryKey) -> Option<Result<reply::Kind, FsError>> {
    let (page, slot) = place(key);
    let page =
        state.get_once::<RetryPages>(&(state.globals.retry_generation, page)).or_else(|| previous_page(state, page))?;
    let mut outcomes = Some(&page.outcomes[..]).filter(|_| page.calls & 1 << slot != 0)?;
    loop {
        let found = outcomes.try_get_u8().or_stop("decode a retry record");
        let outcome = Outcome::decode_length_delimited(&mut outcomes).or_stop("decode a retry record");
        if found == slot {
            return Some(outcome.into_result());
        }
    }
}

/// Hands `outcome` back, which spares a copy.
pub fn remember(
    state: &mut State,
    key: RetryKey,
    outcome: Result<reply::Kind, FsError>,
) -> Result<reply::Kind, FsError> {
    let (page, slot) = place(key);
    let current = (state.globals.retry_generation, page);
    if state.get_once::<RetryPages>(&current).is_none() {
        state.put::<RetryPages>(current, previous_page(state, page).unwrap_or_default());
    }
    let outcome = Outcome::from(outcome);
    state.update::<RetryPages, _>(current, |page| {
        let mut outcomes = BytesMut::from(std::mem::take(&mut page.outcomes));
        outcomes.put_u8(slot);
        outcome.encode_length_delimited(&mut outcomes).expect("the buffer grows as needed");
        (page.calls, page.outcomes) = (page.calls | 1 << slot, outcomes.freeze());
    });
    outcome.into_result()
}

pub fn open_generation(state: &mut State) {
    state.globals.retry_generation += 1;
}

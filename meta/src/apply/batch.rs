//! Applying a batch. Results never depend on how edits were batched.

use prost::Message;
use trimaran_proto::api::reply;
use trimaran_proto::planted::Bug;
use trimaran_proto::{FsError, InodeId, Timestamp};

use super::{dispatch, retry};
use crate::blocks;
use crate::edits::{BATCH_VERSION, Batch, Caller, Edit, Rules, duty};
use crate::namespace::{Context, Halt, Question, restored};
use crate::store::State;

/// What became of one edit.
#[derive(Debug)]
pub enum Verdict {
    /// Final, and remembered for retries.
    Decided(Result<reply::Kind, FsError>),
    /// Decided as false, because this file stays open until its last block is recovered.
    Recovering(InodeId),
    /// Nothing changed, and nothing is remembered.
    Ask(Question),
}

/// A batch that this release cannot apply. Skipping it would fork the state, so the node stops.
#[derive(Debug, thiserror::Error)]
pub enum UnknownEdit {
    #[error("the edit log has a batch of version {0:?}, and this release knows only {BATCH_VERSION}")]
    Version(Option<u8>),
    #[error("the edit log has a batch that cannot be decoded: {0}")]
    Encoding(#[from] prost::DecodeError),
    #[error("the edit log has an edit of a kind that this release does not know")]
    Kind,
}

pub fn decode_batch(bytes: &[u8]) -> Result<Batch, UnknownEdit> {
    match bytes.split_first() {
        Some((&BATCH_VERSION, batch)) => Ok(Batch::decode(batch)?),
        other => Err(UnknownEdit::Version(other.map(|(&version, _)| version))),
    }
}

/// The founding that this batch would give a state that has none.
pub fn founding_in(term: u64, bytes: &[u8]) -> Option<u64> {
    let batch = decode_batch(bytes).ok().filter(|batch| batch.term == term)?;
    batch.edits.into_iter().find_map(|edit| match edit.duty?.kind? {
        duty::Kind::Found(founding) if !founding.namenodes.is_empty() => Some(founding.id),
        _ => None,
    })
}

/// Returns a verdict for each edit, or none at all for a batch that was decided in another term.
pub fn apply_batch(state: &mut State, term: u64, bytes: &[u8]) -> Result<Option<Vec<Verdict>>, UnknownEdit> {
    let batch = decode_batch(bytes)?;
    if batch.term != term {
        return Ok(None);
    }
    state.now = batch.now;
    for reports in &batch.reports {
        for report in &reports.replicas {
            restored::adopt_newer_block(state, report);
            blocks::note_report(state, reports.datanode, report);
        }
    }
    let mut verdicts = Vec::with_capacity(batch.edits.len());
    for edit in &batch.edits {
        let caller = edit.caller.and_then(|index| batch.callers.get(index as usize));
        verdicts.push(apply_edit(state, batch.now, &batch.rules, caller, edit).ok_or(UnknownEdit::Kind)?);
    }
    Ok(Some(verdicts))
}

fn apply_edit(
    state: &mut State,
    now: Timestamp,
    rules: &Rules,
    caller: Option<&Caller>,
    edit: &Edit,
) -> Option<Verdict> {
    if let Some(duty) = &edit.duty {
        let recovering = dispatch::duty(state, now, duty.kind.as_ref()?);
        return Some(recovering.map_or(Verdict::Decided(Ok(reply::Kind::DONE)), Verdict::Recovering));
    }
    let mutation = edit.mutation.as_ref()?.kind.as_ref()?;
    if let Some(outcome) = edit.retry_key.and_then(|key| retry::recall(state, key)) {
        return Some(Verdict::Decided(outcome));
    }
    let context =
        Context { caller: caller?, now, rules, findings: edit.findings.as_deref(), walk_max: Context::SHORT_WALK };
    let writes = state.writes;
    let applied = dispatch::mutation(state, context, mutation);
    debug_assert!(applied.is_ok() || state.writes == writes, "{mutation:?} changed the state and then halted");
    let (mut outcome, recovering) = match applied {
        Ok((reply, recovering)) => (Ok(reply), recovering),
        Err(Halt::Refused(error)) => (Err(error), None),
        Err(Halt::Ask(question)) => return Some(Verdict::Ask(question)),
    };
    if let Some(key) = edit.retry_key.filter(|_| !Bug::NoRetryRecords.is_planted()) {
        outcome = retry::remember(state, key, outcome);
    }
    Some(recovering.map_or(Verdict::Decided(outcome), Verdict::Recovering))
}

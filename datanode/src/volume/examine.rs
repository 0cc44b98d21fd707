//! Finding out, and reporting, what condition a replica is in.
//!
//! Invariant: a verdict is reached and reported under the replica's lock. A large replica is read without it,
//! so a flaw found that way is only a lead: the piece is read again once nothing can change it.

use std::ops::Range;
use std::sync::Arc;

use rustix::io::Errno;
use trimaran_proto::datanode::Finalized;
use trimaran_proto::datanode::replica_report::Condition;
use trimaran_proto::{BlockId, api};

use super::record::{Record, State};
use super::replica::Replica;
use super::snapshot::Contents;
use super::{Volume, rules};
use crate::error::ReplicaError;
use crate::threads::{in_background, off_runtime};
use crate::throttle::Throttle;

/// Stays in a core's cache between being read and being summed.
const PIECE_BYTES: usize = 256 << 10;
/// Read by one background job.
const JOB_BYTES: usize = 4 << 20;
/// A replica that changes under this many readings is left for another time.
const READINGS_MAX: usize = 3;

#[derive(Clone, Copy)]
pub enum Depth<'a> {
    /// Trusts the last verification of files that are long enough.
    Sizes,
    Bytes(&'a Throttle),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Finding {
    pub block: api::Block,
    pub condition: Condition,
}

/// What is known of a replica's files beyond their sizes.
enum Evidence {
    NotWanted,
    Wanted,
    /// They were read as `record` described them, up to the first piece that failed.
    Read {
        record: Record,
        flaw: Option<Range<u64>>,
    },
}

enum Verdict {
    Sound,
    Damaged(String),
    Unread(Contents),
}

enum Step {
    Done(Finding),
    Read(Contents),
}

impl Volume {
    /// Reports the finding if it is `newsworthy`, or overturns the last verification.
    pub async fn examine(
        self: &Arc<Self>,
        id: BlockId,
        expected: Option<Finalized>,
        depth: Depth<'_>,
        newsworthy: impl Fn(Finding) -> bool + Copy + Send + 'static,
    ) -> Result<Finding, ReplicaError> {
        let mut evidence = if matches!(depth, Depth::Sizes) { Evidence::NotWanted } else { Evidence::Wanted };
        for readings in 0.. {
            let volume = self.clone();
            let step = off_runtime(async move { volume.judge(id, expected, evidence, newsworthy).await }).await;
            evidence = match (step.inspect_err(|error| self.doubt_disk(error))?, depth) {
                (Step::Done(finding), _) => return Ok(finding),
                (Step::Read(contents), Depth::Bytes(throttle)) if readings < READINGS_MAX => {
                    Evidence::Read { record: contents.record, flaw: first_flaw(contents, throttle).await }
                }
                (Step::Read(_), _) => break,
            };
        }
        Err(ReplicaError::Refused(format!("{id} kept changing while it was verified")))
    }

    /// Blocks.
    async fn judge(
        &self,
        id: BlockId,
        expected: Option<Finalized>,
        evidence: Evidence,
        newsworthy: impl Fn(Finding) -> bool,
    ) -> Result<Step, ReplicaError> {
        let handle = self.table.handle(id);
        let (mut locked, unloadable) = handle.lock_despite_damage().await?;
        let replica = locked.replica();
        let record = *replica.record();
        let (mut block, mut overturned) = (record.block(id), None);
        let condition = if !record.exists() {
            Condition::Absent
        } else if let Some(Finalized { stamp, length }) = expected.filter(|it| rules::is_behind(&record, *it)) {
            block = api::Block { id, stamp, length };
            Condition::Damaged
        } else {
            let damaged =
                match unloadable.map_or_else(|| self.weigh(replica, evidence), |it| Ok(Verdict::Damaged(it)))? {
                    Verdict::Unread(contents) => return Ok(Step::Read(contents)),
                    Verdict::Sound => false,
                    Verdict::Damaged(cause) => {
                        self.check_presence()?;
                        tracing::warn!(%block, volume = ?self.path, %cause, "a replica is damaged");
                        true
                    }
                };
            overturned = Some(damaged).filter(|_| record.state == State::Finalized && damaged != record.damaged);
            Record { damaged, ..record }.condition()
        };
        let finding = Finding { block, condition };
        let outcome = match overturned {
            Some(damaged) => replica.mark(damaged).await,
            None if newsworthy(finding) => replica.report(block, condition).await,
            None => Ok(()),
        };
        locked.finish(outcome.map(|()| Step::Done(finding)))
    }

    /// Tells damage from errors that may pass.
    fn weigh(&self, replica: &Replica, evidence: Evidence) -> Result<Verdict, ReplicaError> {
        let read_before = matches!(evidence, Evidence::Read { flaw: Some(_), .. });
        match check(replica, evidence) {
            Err(ReplicaError::Damaged(cause)) => Ok(Verdict::Damaged(cause)),
            // Unreadable twice, on a disk that otherwise works: a bad sector.
            Err(ReplicaError::Io(error))
                if read_before
                    && matches!(Errno::from_io_error(&error), Some(Errno::IO | Errno::BADMSG | Errno::UCLEAN)) =>
            {
                self.probe()?;
                Ok(Verdict::Damaged(error.to_string()))
            }
            outcome => outcome,
        }
    }
}

fn check(replica: &Replica, evidence: Evidence) -> Result<Verdict, ReplicaError> {
    let (now, open) = (*replica.record(), || replica.snapshot()?.open());
    if !now.in_file {
        return open()?.verified(0..now.length).map(|_| Verdict::Sound);
    }
    replica.paths().check_sizes(&now)?;
    match evidence {
        Evidence::NotWanted if now.damaged => return Ok(Verdict::Damaged("it failed its last verification".into())),
        Evidence::NotWanted => return Ok(Verdict::Sound),
        // Nobody relies on the newest bytes of an unfinished replica having been read.
        Evidence::Read { record, flaw: None } if record == now || now.state != State::Finalized => {
            return Ok(Verdict::Sound);
        }
        Evidence::Read { flaw: Some(piece), .. } if piece.start < now.length => {
            let end = piece.end.next_multiple_of(now.checksum.chunk_bytes() as u64).min(now.length);
            open()?.verified(now.checksum.chunk_start(piece.start)..end)?;
        }
        Evidence::Read { .. } | Evidence::Wanted => {}
    }
    open().map(Verdict::Unread)
}

/// The first piece that cannot be read, or does not match its checksums.
async fn first_flaw(contents: Contents, throttle: &Throttle) -> Option<Range<u64>> {
    let contents = Arc::new(contents);
    for span in contents.pieces(0..contents.record.length, std::iter::repeat(JOB_BYTES)) {
        let (contents, bytes) = (contents.clone(), span.end - span.start);
        let flaw = in_background(async move {
            // Before, so that the disk is read and not its cache; after, so that the cache is left to readers.
            contents.uncache(span.clone());
            let mut pieces = contents.pieces(span.clone(), std::iter::repeat(PIECE_BYTES));
            let flaw = pieces.find(|piece| contents.verified(piece.clone()).is_err());
            contents.uncache(span);
            flaw
        })
        .await;
        if flaw.is_some() {
            return flaw;
        }
        throttle.pay(bytes).await;
    }
    None
}

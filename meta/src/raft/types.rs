//! openraft's types for this application, and their translation to and from `wire`.

use std::collections::{BTreeMap, BTreeSet};
use std::{fmt, io};

use bytes::Bytes;
use openraft::impls::leader_id_std::LeaderId;
use openraft::raft::{AppendEntriesRequest, AppendError, AppendResult, VoteRequest, VoteResponse};
use openraft::type_config::alias::{EntryOf, LogIdOf, SnapshotMetaOf, StoredMembershipOf, VoteOf};
use openraft::vote::RaftLeaderId;
use openraft::{EntryPayload, Membership};

use super::wire::{self, append_reply, membership};
use crate::apply::Verdict;

openraft::declare_raft_types!(
    pub Types: D = Edits, R = Option<Vec<Verdict>>, Node = wire::Member, LeaderId = LeaderId<u64, u64>
);

type Members = Membership<u64, wire::Member>;
pub type Entry = EntryOf<Types>;
pub type LogId = LogIdOf<Types>;
pub type Vote = VoteOf<Types>;
/// How far a state has come: the last entry applied, and the membership.
pub type Position = SnapshotMetaOf<Types>;

/// Applying this much takes longer than a message does. News of its commit is sent at once, so that
/// followers apply it while the leader does.
pub const LARGE_ENTRY_BYTES: usize = 8 << 10;

/// A batch of edits, encoded once by the leader and opaque until it is applied.
#[derive(Clone, PartialEq, Eq)]
pub struct Edits(pub Bytes);

impl fmt::Display for Edits {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes of edits", self.0.len())
    }
}

impl fmt::Debug for Edits {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl From<LogId> for wire::LogId {
    fn from(id: LogId) -> Self {
        Self { term: id.leader_id.term, index: id.index }
    }
}

impl From<wire::LogId> for LogId {
    fn from(id: wire::LogId) -> Self {
        // A committed leader id keeps only the term.
        Self::new(LeaderId::<u64, u64>::new(id.term, 0).to_committed(), id.index)
    }
}

impl From<Vote> for wire::Vote {
    fn from(vote: Vote) -> Self {
        Self { term: vote.leader_id.term, candidate: vote.leader_id.voted_for, granted_by_quorum: vote.committed }
    }
}

impl From<wire::Vote> for Vote {
    fn from(vote: wire::Vote) -> Self {
        Self { leader_id: LeaderId::new(vote.term, vote.candidate), committed: vote.granted_by_quorum }
    }
}

fn membership_to_wire(from: &Members) -> wire::Membership {
    let voters = from.get_joint_config().iter().map(|ids| membership::Voters { ids: ids.iter().copied().collect() });
    let nodes = from.nodes().map(|(&id, member)| membership::Node { id, member: member.clone() });
    wire::Membership { voters: voters.collect(), nodes: nodes.collect() }
}

fn membership_from_wire(from: wire::Membership) -> io::Result<Members> {
    let voters = from.voters.into_iter().map(|voters| BTreeSet::from_iter(voters.ids)).collect();
    let nodes: BTreeMap<_, _> = from.nodes.into_iter().map(|node| (node.id, node.member)).collect();
    Membership::new(voters, nodes).map_err(io::Error::other)
}

impl From<Entry> for wire::Entry {
    fn from(entry: Entry) -> Self {
        let (edits, membership) = match entry.payload {
            EntryPayload::Blank => (None, None),
            EntryPayload::Normal(Edits(bytes)) => (Some(bytes), None),
            EntryPayload::Membership(membership) => (None, Some(membership_to_wire(&membership))),
        };
        Self { id: entry.log_id.into(), edits, membership }
    }
}

impl wire::Entry {
    pub(super) fn into_entry(self) -> io::Result<Entry> {
        let payload = match (self.edits, self.membership) {
            (Some(bytes), _) => EntryPayload::Normal(Edits(bytes)),
            (None, Some(membership)) => EntryPayload::Membership(membership_from_wire(membership)?),
            (None, None) => EntryPayload::Blank,
        };
        Ok(Entry { log_id: self.id.into(), payload })
    }
}

pub fn encode_position(position: &Position) -> Bytes {
    let position = wire::Position {
        applied: position.last_log_id.map(Into::into),
        membership_id: position.last_membership.log_id().map(Into::into),
        membership: membership_to_wire(position.last_membership.membership()),
    };
    prost::Message::encode_to_vec(&position).into()
}

pub fn decode_position(bytes: Bytes) -> io::Result<Position> {
    let position: wire::Position = prost::Message::decode(bytes)?;
    let membership = membership_from_wire(position.membership)?;
    Ok(Position {
        last_log_id: position.applied.map(Into::into),
        last_membership: StoredMembershipOf::<Types>::new(position.membership_id.map(Into::into), membership),
    })
}

impl From<AppendEntriesRequest<Types>> for wire::AppendRequest {
    fn from(request: AppendEntriesRequest<Types>) -> Self {
        Self {
            vote: request.vote.into(),
            previous: request.prev_log_id.map(Into::into),
            entries: request.entries.into_iter().map(Into::into).collect(),
            committed: request.leader_commit.map(Into::into),
        }
    }
}

impl TryFrom<wire::AppendRequest> for AppendEntriesRequest<Types> {
    type Error = io::Error;

    fn try_from(request: wire::AppendRequest) -> io::Result<Self> {
        Ok(Self {
            vote: request.vote.into(),
            prev_log_id: request.previous.map(Into::into),
            entries: request.entries.into_iter().map(wire::Entry::into_entry).collect::<io::Result<_>>()?,
            leader_commit: request.committed.map(Into::into),
        })
    }
}

impl From<AppendResult<Types>> for wire::AppendReply {
    fn from(result: AppendResult<Types>) -> Self {
        let kind = match result {
            Ok(matched) => matched.map(|id| append_reply::Kind::Matched(id.into())),
            Err(AppendError::Conflict { log_id, .. }) => Some(append_reply::Kind::Conflict(log_id.into())),
            Err(AppendError::HigherVote(vote)) => Some(append_reply::Kind::HigherVote(vote.into())),
        };
        Self { kind }
    }
}

impl From<wire::AppendReply> for AppendResult<Types> {
    fn from(reply: wire::AppendReply) -> Self {
        match reply.kind {
            None => Ok(None),
            Some(append_reply::Kind::Matched(id)) => Ok(Some(id.into())),
            Some(append_reply::Kind::Conflict(id)) => Err(AppendError::Conflict { log_id: id.into(), hint: None }),
            Some(append_reply::Kind::HigherVote(vote)) => Err(AppendError::HigherVote(vote.into())),
        }
    }
}

impl From<VoteRequest<Types>> for wire::VoteRequest {
    fn from(request: VoteRequest<Types>) -> Self {
        Self {
            vote: request.vote.into(),
            last: request.last_log_id.map(Into::into),
            handed_over_by: request.leadership_transfer_from.map(Into::into),
        }
    }
}

impl From<wire::VoteRequest> for VoteRequest<Types> {
    fn from(request: wire::VoteRequest) -> Self {
        Self {
            vote: request.vote.into(),
            last_log_id: request.last.map(Into::into),
            leadership_transfer_from: request.handed_over_by.map(Into::into),
        }
    }
}

impl From<VoteResponse<Types>> for wire::VoteReply {
    fn from(response: VoteResponse<Types>) -> Self {
        Self { vote: response.vote.into(), last: response.last_log_id.map(Into::into), granted: response.vote_granted }
    }
}

impl From<wire::VoteReply> for VoteResponse<Types> {
    fn from(reply: wire::VoteReply) -> Self {
        Self::new(Vote::from(reply.vote), reply.last.map(Into::into), reply.granted)
    }
}

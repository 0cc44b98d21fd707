//! Who is in the Raft group, and changing that.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use openraft::async_runtime::WatchReceiver;
use openraft::{ChangeMembers, Instant};
use trimaran_proto::api::{NamenodeAddress, NamenodeMember};
use trimaran_proto::{FsError, Name, refusal};

use super::node::RaftNode;
use super::wire::Member;
use crate::fatal::OrStop;

pub const GROUP_SIZES: [usize; 3] = [1, 3, 5];
/// A member this many log entries behind catches up in moments.
const LAG_MAX: u64 = 100;

impl From<&NamenodeAddress> for Member {
    fn from(address: &NamenodeAddress) -> Self {
        let NamenodeAddress { name, rpc_address, peer_address } = address.clone();
        Self { name: name.into(), rpc_address, peer_address }
    }
}

impl From<&Member> for NamenodeAddress {
    fn from(member: &Member) -> Self {
        let Member { name, rpc_address, peer_address } = member.clone();
        Self { name: name.into(), rpc_address, peer_address }
    }
}

pub enum MemberChange {
    AddLearner(u64, NamenodeAddress),
    /// Also finishes a change that another leader left half done. Voters that go leave the group.
    SetVoters(BTreeSet<u64>),
    RemoveLearner(u64),
}

impl RaftNode {
    pub async fn found(&self, members: impl IntoIterator<Item = (u64, &NamenodeAddress)>) -> Result<(), FsError> {
        let members: BTreeMap<u64, Member> = members.into_iter().map(|(id, address)| (id, address.into())).collect();
        self.raft.initialize(members).await.map_err(|error| refusal!(Io, "cannot found the cluster: {error}"))
    }

    /// As the log says, at the addresses in the site files.
    pub fn members(&self) -> Vec<NamenodeMember> {
        let metrics = self.raft.metrics().borrow_watched().clone();
        let voters: BTreeSet<u64> = metrics.membership_config.voter_ids().collect();
        let describe = |(&id, member): (&u64, &Member)| {
            let heard = metrics.heartbeat.as_ref().and_then(|heard| *heard.get(&id)?);
            let matched = metrics.replication.as_ref().and_then(|matched| *matched.get(&id)?);
            let (is_us, last) = (id == metrics.id, metrics.last_log_index.unwrap_or_default());
            NamenodeMember {
                address: self.addresses.current(member).into(),
                raft_id: id,
                votes: voters.contains(&id),
                lag: matched.map(|matched| if is_us { 0 } else { last.saturating_sub(matched.index) }),
                silent_millis: if is_us { Some(0) } else { heard.map(|heard| heard.elapsed().as_millis() as u64) },
            }
        };
        metrics.membership_config.nodes().map(describe).collect()
    }

    pub fn is_changing_voters(&self) -> bool {
        self.raft.metrics().borrow_watched().membership_config.membership().get_joint_config().len() > 1
    }

    /// Whether the last change is half done, or not yet committed.
    pub fn is_changing_members(&self) -> bool {
        let metrics = self.raft.metrics().borrow_watched().clone();
        metrics.last_applied < *metrics.membership_config.log_id() || self.is_changing_voters()
    }

    /// On a leader: whether the member has answered lately, and has nearly all of the log.
    pub fn is_ready(&self, member: &NamenodeMember) -> bool {
        let heard =
            member.silent_millis.is_some_and(|silent| Duration::from_millis(silent) < 2 * self.election_timeout);
        heard && member.lag.is_some_and(|lag| lag <= LAG_MAX)
    }

    pub async fn change_members(&self, change: MemberChange) -> Result<(), FsError> {
        let change = match change {
            MemberChange::AddLearner(id, address) => {
                ChangeMembers::AddNodes(BTreeMap::from([(id, Member::from(&address))]))
            }
            MemberChange::SetVoters(voters) => ChangeMembers::ReplaceAllVoters(voters),
            MemberChange::RemoveLearner(id) => ChangeMembers::RemoveNodes(BTreeSet::from([id])),
        };
        let changed = self.raft.change_membership(change, false).await;
        changed.map(drop).map_err(|error| refusal!(Io, "cannot change the namenodes: {error}"))
    }

    /// Starts passing the lead to a voter that suits, and returns its name. Nothing is logged meanwhile,
    /// so one that is away or far behind is passed over.
    pub async fn hand_over(&self, suits: impl Fn(&NamenodeMember) -> bool) -> Option<Name> {
        let can_lead = |member: &NamenodeMember| member.raft_id != self.id && member.votes && self.is_ready(member);
        let heir = self
            .members()
            .into_iter()
            .filter(|member| can_lead(member) && suits(member))
            .min_by_key(|member| member.lag)?;
        self.elections.note_leader_gone();
        self.raft.trigger().transfer_leader(heir.raft_id).await.or_stop("hand over the lead");
        Some(heir.address.name)
    }
}

//! Leaving service once the cluster has been restored without this namenode.
//!
//! Namenodes that were given up for lost may come back on their old data, and be a majority of the old group. They
//! would then acknowledge changes to a history that the datanodes have left.

use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use trimaran_proto::Name;
use trimaran_proto::api::NamenodeStatus;

use crate::apply::LEAP_MIN;
use crate::service::Service;

const CHECK_INTERVAL: Duration = Duration::from_millis(500);

/// Whether `other` is in a later epoch than the namenode with this id and term. Only a restore moves a term so far.
fn supersedes(other: &NamenodeStatus, raft_id: u64, term: u64) -> bool {
    let is_of_our_group = other.members.iter().any(|member| member.raft_id == raft_id);
    !other.members.is_empty() && !is_of_our_group && other.term.saturating_sub(term) >= LEAP_MIN
}

/// A namenode that serves a later history, if one answers. Those that keep up with this one as leader are not asked.
pub async fn find_successor(service: &Service) -> Option<Name> {
    let (raft, members) = (&service.raft, service.raft.members());
    if raft.is_empty() {
        return None;
    }
    let mut others = service.config.members.clone();
    others.extend(members.iter().map(|it| it.address.clone()).filter(|it| !service.config.members.contains(it)));
    others.retain(|other| !members.iter().any(|member| member.address == *other && raft.is_ready(member)));
    let mut answers: FuturesUnordered<_> = others.iter().map(|other| service.ask_namenode(other)).collect();
    while let Some(answer) = answers.next().await {
        if let Some(status) = answer.ok().filter(|status| supersedes(status, raft.id, raft.stored_term())) {
            return Some(status.name);
        }
    }
    None
}

/// A follower leaves the asking to its leader.
pub async fn await_successor(service: &Service) -> Name {
    loop {
        tokio::time::sleep(CHECK_INTERVAL).await;
        if service.other_leader().is_none()
            && let Some(successor) = find_successor(service).await
        {
            return successor;
        }
    }
}

#[cfg(test)]
mod tests {
    use trimaran_proto::api::NamenodeMember;

    use super::*;

    #[test]
    fn only_a_far_later_term_of_another_group_supersedes() {
        let other = |term, raft_id| NamenodeStatus {
            term,
            members: vec![NamenodeMember { raft_id, ..Default::default() }],
            ..Default::default()
        };
        assert!(supersedes(&other(1 << 60, 2), 1, 7));
        assert!(!supersedes(&other(9000, 2), 1, 7), "this one was only removed");
        assert!(!supersedes(&other(1 << 60, 1), 1, 7), "this one is joining");
        assert!(!supersedes(&other(7, 2), 1, 1 << 60), "the other is the old one");
    }
}

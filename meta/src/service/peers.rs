//! Dealing with the other namenodes outside Raft: founding a cluster, and changing who is in it.

use std::time::Duration;

use futures_util::future::{join_all, try_join_all};
use trimaran_proto::api::{Call, ChangeNamenodes, NamenodeAddress, NamenodeStatus, Nothing, Origin, reply, request};
use trimaran_proto::data_dir::format_max;
use trimaran_proto::{FsError, refusal};

use super::follower::{ask, link_to};
use super::leadership::Leadership;
use super::namenode::Service;
use crate::apply::arrangements;
use crate::edits::duty;
use crate::raft::GROUP_SIZES;
use crate::store::records::Namenodes;

const ANSWER_TIMEOUT: Duration = Duration::from_secs(2);
const FOUNDING_POLL_FIRST: Duration = Duration::from_millis(10);
const FOUNDING_POLL_MAX: Duration = Duration::from_millis(500);

impl Service {
    /// At the addresses in the site files, for those that are in them.
    pub fn wanted_namenodes(&self) -> Vec<NamenodeAddress> {
        let configured = |logged: &NamenodeAddress| {
            self.config.members.iter().find(|member| member.name == logged.name).unwrap_or(logged).clone()
        };
        arrangements::namenodes(&self.raft.view()).wanted.iter().map(configured).collect()
    }

    /// Whichever namenode now runs under that name, and whether or not it is in the group.
    pub async fn ask_namenode(&self, namenode: &NamenodeAddress) -> Result<NamenodeStatus, FsError> {
        if namenode.name == self.config.name {
            return Ok(self.status());
        }
        let origin = Origin { user: self.config.superuser.clone(), ..Origin::default() };
        let call = Call { origin, request: request::Kind::DescribeNamenode(Nothing {}).into(), ..Call::default() };
        let answer = ask(&link_to(&self.config, namenode, None), call, ANSWER_TIMEOUT).await;
        match answer.and_then(|answer| answer.outcome.into_result()) {
            Ok(reply::Kind::Namenode(status)) => Ok(*status),
            Ok(_) => Err(refusal!(Io, "{} did not say who it is", namenode.name)),
            Err(error) => Err(refusal!(Io, "{}: {error}", namenode.name)),
        }
    }

    /// Founds the cluster once every configured namenode has shown that it has no log. If one has, there is a
    /// cluster already, whose leader will take this namenode in.
    pub async fn found_cluster(&self) {
        let (members, mut pause, mut complaint) = (&self.config.members, FOUNDING_POLL_FIRST, String::new());
        while self.raft.is_empty() {
            let answers = join_all(members.iter().map(|member| self.ask_namenode(member))).await;
            if let Some(status) = answers.iter().flatten().find(|status| !status.is_empty) {
                return tracing::warn!(known_to = %status.name, "founding no cluster, since there is one");
            }
            let founded = match answers.into_iter().collect::<Result<Vec<_>, _>>() {
                Ok(statuses) => self.raft.found(statuses.iter().map(|status| status.raft_id).zip(members)).await,
                Err(error) => Err(error),
            };
            let Err(error) = founded else { return tracing::info!("founded the cluster") };
            if pause == FOUNDING_POLL_MAX && error.message != complaint {
                tracing::info!(%error, "waiting for every namenode, to found the cluster");
                complaint = error.message;
            }
            tokio::time::sleep(pause).await;
            pause = (pause + FOUNDING_POLL_FIRST).min(FOUNDING_POLL_MAX);
        }
    }

    pub(super) async fn change_namenodes(
        &self,
        leadership: &Leadership,
        change: &ChangeNamenodes,
    ) -> Result<(), FsError> {
        let _one_at_a_time = leadership.changing_namenodes.lock().await;
        let (mut wanted, members) = (self.wanted_namenodes(), self.raft.members());
        if let Some(name) = change.remove.iter().find(|&name| wanted.iter().all(|namenode| namenode.name != *name)) {
            return Err(refusal!(InvalidArgument, "There is no namenode {name:?}"));
        }
        wanted.retain(|namenode| !change.remove.contains(&namenode.name));
        for added in change.add.iter().take(GROUP_SIZES[2] + 1) {
            if wanted.iter().any(|namenode| namenode.name == added.name && namenode != added) {
                return Err(refusal!(
                    InvalidArgument,
                    "There is already a namenode {}, at another address",
                    added.name
                ));
            }
            wanted.extend(Some(added.clone()).filter(|added| !wanted.contains(added)));
        }
        if !GROUP_SIZES.contains(&wanted.len()) {
            return Err(refusal!(
                InvalidArgument,
                "That would leave {} namenodes, and a cluster has one, three or five",
                wanted.len()
            ));
        }
        let mut present = 0;
        for (namenode, answer) in
            wanted.iter().zip(join_all(wanted.iter().map(|namenode| self.ask_namenode(namenode))).await)
        {
            let fits = |status: &NamenodeStatus| {
                status.is_empty || members.iter().any(|member| member.raft_id == status.raft_id)
            };
            match answer {
                Ok(status) if fits(&status) && status.format_max >= self.raft.view().globals.format => present += 1,
                _ if !change.add.contains(namenode) => {}
                Ok(status) if fits(&status) => {
                    return Err(refusal!(Io, "{} runs a release that is too old", namenode.name));
                }
                Ok(_) => return Err(refusal!(Io, "{} has data from before; rebuild it first", namenode.name)),
                Err(error) => return Err(refusal!(Io, "A new namenode has to be running. {error}")),
            }
        }
        if 2 * present <= wanted.len() {
            return Err(refusal!(Io, "Only {present} of the {} namenodes that would remain are running", wanted.len()));
        }
        leadership.perform(duty::Kind::WantNamenodes(Namenodes { wanted, preferred: Vec::new() })).await
    }

    /// After this, no release that cannot read the new format can start on any node's data.
    pub(super) async fn finalize_upgrade(&self, leadership: &Leadership) -> Result<(), FsError> {
        let format = format_max();
        let behind =
            |node: String| refusal!(Io, "{node} runs a release that cannot read format {format}; upgrade it first");
        let namenodes =
            self.wanted_namenodes().into_iter().chain(self.raft.members().into_iter().map(|member| member.address));
        let asking = try_join_all(namenodes.map(|namenode| async move { self.ask_namenode(&namenode).await }));
        let statuses = asking.await.map_err(|error| refusal!(Io, "Every namenode has to be running. {error}"))?;
        if let Some(status) = statuses.iter().find(|status| status.format_max != format) {
            let older = if status.format_max < format { &status.name } else { &self.config.name };
            return Err(refusal!(Io, "{older} runs an older release than other namenodes; upgrade it first"));
        }
        let datanodes = self.datanodes.reports(&self.raft.view());
        if let Some(report) = datanodes.iter().find(|report| report.live && report.format_max().max(1) < format) {
            return Err(behind(format!("Datanode {}", report.datanode.transfer_address())));
        }
        leadership.perform(duty::Kind::RaiseFormat(format)).await
    }
}

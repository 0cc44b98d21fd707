//! What an operator should look into, judged from what the cluster says.

use std::collections::BTreeSet;
use std::time::Duration;

use trimaran_client::Timestamp;
use trimaran_client::api::{BackupStatus, ClusterStatus, DatanodeReport, Quarantine, ServiceState};
use trimaran_peer::EXPIRY_WARNING;

use super::output::{age, listed, moment, or_dash, size, span};
use super::selection::label;
use super::survey::{Namenode, Survey};

/// In log entries. Under load, a healthy follower is tens behind.
const LAG_MAX: u64 = 1000;
/// The leader sends a heartbeat several times a second.
const SILENCE_MAX: Duration = Duration::from_secs(10);
/// Of the capacity.
const FREE_PERCENT_MIN: u64 = 5;
/// A backup is old after two periods and this, which is for making it.
const BACKUP_GRACE: Duration = Duration::from_secs(60);

#[derive(Debug, serde::Serialize)]
pub struct Concern {
    /// Stable, for monitoring. The runbook goes by it.
    pub kind: &'static str,
    pub message: String,
}

macro_rules! concern {
    ($kind:literal, $($message:tt)+) => { Concern { kind: $kind, message: format!($($message)+) } };
}

/// What only a quorum can tell.
pub struct Health {
    pub cluster: ClusterStatus,
    pub datanodes: Vec<DatanodeReport>,
    /// Only a superuser is told.
    pub quarantine: Option<Quarantine>,
}

pub fn concerns(survey: &Survey, health: Result<&Health, &String>, now: Timestamp) -> Vec<Concern> {
    let mut found = match health {
        Ok(health) => of_blocks(health).chain(health.datanodes.iter().flat_map(of_datanode)).collect(),
        Err(cause) => vec![concern!("no_leader", "The cluster does not serve: {cause}")],
    };
    found.extend(survey.namenodes.iter().filter_map(|namenode| of_namenode(survey, namenode)));
    found.extend(of_group(survey));
    found.extend(of_backups(survey, now));
    found.extend(of_upgrade(survey));
    found.extend(survey.members().filter_map(|(_, it)| of_certificate(&it.name, it.certificate_expires?, now)));
    found.extend(health.ok().and_then(|health| of_datanode_certificates(&health.datanodes, now)));
    found
}

/// Why this namenode is not a voter that keeps up.
pub fn of_namenode(survey: &Survey, namenode: &Namenode) -> Option<Concern> {
    let name = namenode.label();
    let status = match &namenode.answer {
        Ok(status) => status,
        Err(problem) => return Some(concern!("namenode_unreachable", "{name} is out of reach ({problem})")),
    };
    let Some(member) = survey.member(status) else {
        return Some(match (status.is_empty, survey.is_wanted(name)) {
            (true, _) => concern!("namenode_empty", "{name} has no data, and has not been taken in"),
            (false, true) => concern!("namenode_outside", "{name} has data from before, and must be rebuilt to join"),
            (false, false) => concern!("namenode_outside", "{name} is no longer in the group; stop it"),
        });
    };
    if !member.votes {
        return Some(concern!("namenode_learning", "{name} is being filled, and does not vote yet"));
    }
    let leader = survey.leader().filter(|leader| leader.raft_id != status.raft_id)?;
    let lag = leader.applied_index.saturating_sub(status.applied_index);
    let is_heard = member.silent_millis.is_some_and(|silent| Duration::from_millis(silent) < SILENCE_MAX);
    if !is_heard || status.leader != leader.leader {
        return Some(concern!("namenode_lagging", "{name} is not in touch with the leader"));
    }
    (lag > LAG_MAX).then(|| concern!("namenode_lagging", "{name} is {lag} log entries behind"))
}

/// Why the group is not yet the namenodes that are wanted.
pub fn of_group(survey: &Survey) -> Option<Concern> {
    let best = survey.best_informed().filter(|best| !best.wanted.is_empty())?;
    let mut voters: Vec<_> = best.members.iter().filter(|it| it.votes).map(|it| &it.address.name).collect();
    let mut wanted: Vec<_> = best.wanted.iter().map(|wanted| &wanted.name).collect();
    voters.sort();
    wanted.sort();
    (voters != wanted || best.members.len() != wanted.len() || best.changing_members()).then(|| {
        let (voters, wanted) = (listed(voters), listed(wanted));
        concern!("group_changing", "The group is changing: the voters are {voters}, and are to be {wanted}")
    })
}

/// Whether the cluster counts on it being up.
pub fn is_needed(report: &DatanodeReport) -> bool {
    !matches!(report.service(), ServiceState::Decommissioned | ServiceState::InMaintenance)
}

fn of_datanode(report: &DatanodeReport) -> Vec<Concern> {
    let name = label(&report.datanode);
    let contact = match (report.live, report.stale) {
        _ if !is_needed(report) => None,
        (false, _) => Some(concern!("datanode_dead", "Datanode {name} is dead")),
        (true, true) => Some(concern!("datanode_stale", "Datanode {name} is out of contact, or is stopping")),
        (true, false) => None,
    };
    let volumes = report.failed_volumes.iter().map(|volume| {
        let (path, cause) = (volume.path.escape_debug(), volume.cause.escape_debug());
        concern!("volume_failed", "Datanode {name} has lost the volume {path}: {cause}")
    });
    contact.into_iter().chain(volumes).collect()
}

fn of_blocks(Health { cluster, datanodes, quarantine }: &Health) -> impl Iterator<Item = Concern> {
    let ClusterStatus { missing, last_copies, corrupt, pending_deletions, usage, .. } = *cluster;
    let (low, is_full) = (cluster.low_redundancy(), usage.remaining < usage.capacity / 100 * FREE_PERCENT_MIN);
    let quarantine = quarantine.as_ref().filter(|quarantine| quarantine.since.is_some()).map(|quarantine| {
        let (replicas, bytes) = (quarantine.replicas, size(quarantine.bytes));
        concern!("quarantine", "{replicas} replica(s), {bytes}, are in quarantine since a restore")
    });
    [
        (missing > 0).then(|| concern!("blocks_missing", "{missing} block(s) are missing")),
        (low > 0).then(|| {
            concern!(
                "blocks_under_replicated",
                "{low} block(s) are under-replicated, {last_copies} down to one replica"
            )
        }),
        (corrupt > 0).then(|| concern!("replicas_corrupt", "{corrupt} block(s) have a corrupt replica")),
        datanodes.is_empty().then(|| concern!("no_datanodes", "No datanode has joined")),
        is_full.then(|| concern!("space_low", "The datanodes have only {} free", size(usage.remaining))),
        cluster.safe_mode.then(|| concern!("safe_mode", "Safe mode is on, so nothing can be changed")),
        (cluster.policy.deletion_paused())
            .then(|| concern!("deletion_paused", "Deletion is paused, with {pending_deletions} replica(s) waiting")),
        quarantine,
    ]
    .into_iter()
    .flatten()
}

fn of_backups(survey: &Survey, now: Timestamp) -> Vec<Concern> {
    let backups: Vec<_> =
        survey.members().filter_map(|(_, status)| Some((&status.name, status.backup.as_ref()?))).collect();
    if backups.is_empty() && survey.members().next().is_some() {
        return vec![concern!("backup_none", "No namenode in reach makes backups; set trimaran.backup.dir")];
    }
    let judge = |(name, BackupStatus { latest, failure, period_seconds, .. }): (_, &BackupStatus)| {
        let age_max = Duration::from_secs(period_seconds.saturating_mul(2)).saturating_add(BACKUP_GRACE);
        match (failure, latest.as_ref().map(|latest| age(latest.taken, now))) {
            (Some(cause), _) => Some(concern!("backup_failed", "The last backup of {name} failed: {cause}")),
            (None, None) => Some(concern!("backup_none", "{name} has made no backup yet")),
            (None, Some(age)) => {
                (age > age_max).then(|| concern!("backup_old", "The last backup of {name} is {} old", span(age)))
            }
        }
    };
    backups.into_iter().filter_map(judge).collect()
}

fn of_upgrade(survey: &Survey) -> Option<Concern> {
    let releases: BTreeSet<_> = survey.members().map(|(_, status)| (&status.release, status.format_max)).collect();
    let (format, &(_, format_max)) = (survey.best_informed()?.format, releases.first()?);
    if releases.len() > 1 {
        return Some(concern!("upgrade_under_way", "The namenodes run different releases"));
    }
    (format != 0 && format < format_max).then(|| {
        concern!("upgrade_to_finalize", "The cluster stores format {format}, and could be finalized to {format_max}")
    })
}

fn of_certificate(node: &str, expires: Timestamp, now: Timestamp) -> Option<Concern> {
    (expires.minus(EXPIRY_WARNING) < now)
        .then(|| concern!("certificate_expiring", "The certificate of {node} ends at {}", or_dash(moment(expires))))
}

/// Thousands may have been issued together, so only the first to end is named.
fn of_datanode_certificates(reports: &[DatanodeReport], now: Timestamp) -> Option<Concern> {
    let known = reports.iter().filter_map(|report| Some((report.certificate_expires?, report)));
    let (expires, first) = known.min_by_key(|&(expires, _)| expires)?;
    of_certificate(&format!("datanode {}", label(&first.datanode)), expires, now)
}

#[cfg(test)]
mod tests {
    use trimaran_client::api::{Backup, FailedVolume, NamenodeAddress, NamenodeMember, NamenodeStatus, Usage};

    use super::*;

    const NOW: Timestamp = Timestamp(1 << 40);

    /// Three namenodes and a datanode with nothing wrong, until `change`. The first namenode leads.
    fn kinds(change: impl FnOnce(&mut [NamenodeStatus; 3], &mut Health)) -> Vec<&'static str> {
        let address = |id: u64| NamenodeAddress { name: format!("nn{id}").into(), ..Default::default() };
        let member = |id| NamenodeMember {
            address: address(id),
            raft_id: id,
            votes: true,
            lag: Some(0),
            silent_millis: Some(0),
        };
        let latest = Some(Backup { taken: NOW, ..Default::default() });
        let mut statuses = [0, 1, 2].map(|id| NamenodeStatus {
            name: address(id).name,
            raft_id: id,
            is_leader: id == 0,
            leader: Some(address(0).name),
            members: [0, 1, 2].map(member).into(),
            wanted: [0, 1, 2].map(address).into(),
            format: 1,
            format_max: 1,
            backup: Some(BackupStatus { latest: latest.clone(), period_seconds: 3600, ..Default::default() }),
            certificate_expires: Some(Timestamp(2 * NOW.0)),
            ..Default::default()
        });
        let datanodes = vec![DatanodeReport { live: true, ..Default::default() }];
        let mut health = Health { cluster: Default::default(), datanodes, quarantine: None };
        change(&mut statuses, &mut health);
        let namenode = |status: NamenodeStatus| Namenode {
            name: Some(status.name.clone()),
            address: String::new(),
            answer: Ok(status),
        };
        let survey = Survey { namenodes: statuses.map(namenode).into() };
        concerns(&survey, Ok(&health), NOW).iter().map(|concern| concern.kind).collect()
    }

    #[test]
    fn namenodes_are_judged_by_the_leaders_word() {
        assert_eq!(kinds(|_, _| {}), [""; 0]);
        assert_eq!(kinds(|all, _| all[0].applied_index = 5000), ["namenode_lagging"; 2]);
        assert_eq!(kinds(|all, _| all[0].members[1].silent_millis = Some(60_000)), ["namenode_lagging"]);
        assert_eq!(kinds(|all, _| all[0].members[1].votes = false), ["namenode_learning", "group_changing"]);
        assert_eq!(kinds(|all, _| all[0].changing_members = Some(true)), ["group_changing"]);
        assert_eq!(kinds(|all, _| all[1].raft_id = 9), ["namenode_outside"]);
        assert_eq!(kinds(|all, _| (all[1].raft_id, all[1].is_empty) = (9, true)), ["namenode_empty"]);
    }

    #[test]
    fn backups_upgrades_and_certificates_fall_due() {
        assert_eq!(kinds(|all, _| all[2].backup.as_mut().unwrap().latest = Some(Backup::default())), ["backup_old"]);
        assert_eq!(kinds(|all, _| all.iter_mut().for_each(|status| status.backup = None)), ["backup_none"]);
        assert_eq!(kinds(|all, _| all[1].format_max = 2), ["upgrade_under_way"]);
        assert_eq!(kinds(|all, _| all.iter_mut().for_each(|status| status.format_max = 2)), ["upgrade_to_finalize"]);
        assert_eq!(kinds(|all, _| all[1].certificate_expires = Some(Timestamp(NOW.0 + 9))), ["certificate_expiring"]);
        assert_eq!(kinds(|_, health| health.datanodes[0].certificate_expires = Some(NOW)), ["certificate_expiring"]);
    }

    #[test]
    fn a_datanode_may_be_down_only_once_it_has_left_service() {
        assert_eq!(kinds(|_, health| health.datanodes[0].live = false), ["datanode_dead"]);
        let in_maintenance = kinds(|_, health| {
            health.datanodes[0].live = false;
            health.datanodes[0].set_service(ServiceState::InMaintenance);
        });
        assert_eq!(in_maintenance, [""; 0]);
        let ailing = kinds(|_, health| {
            health.datanodes[0].failed_volumes.push(FailedVolume::default());
            (health.cluster.missing, health.cluster.under_replicated) = (1, 2);
            health.cluster.usage = Usage { capacity: 1000, used: 990, remaining: 10 };
        });
        assert_eq!(ailing, ["blocks_missing", "blocks_under_replicated", "space_low", "volume_failed"]);
    }
}

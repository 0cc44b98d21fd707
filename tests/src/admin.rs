//! What an operator asks of Trimaran about its blocks and datanodes.

use std::path::Path;

use anyhow::{Context, Result, bail};
use trimaran_client::Client;
use trimaran_proto::api::{
    BlockPolicy, CheckedBlock, CheckedEntry, ClusterStatus, DatanodeReport, GetCheckedListing, Nothing, Request,
    ServiceState, SetServiceState, mutation, query, reply, request,
};
use trimaran_proto::{DatanodeId, Timestamp};

use crate::Cluster;

/// Calls as the superuser, through whichever namenode serves.
pub struct Admin(Client);

impl Admin {
    pub fn of(cluster: &Cluster) -> Result<Self> {
        Self::from_conf_dir(cluster.conf_dir())
    }

    pub fn from_conf_dir(dir: impl AsRef<Path>) -> Result<Self> {
        Ok(Self(Client::from_conf_dir(dir)?))
    }

    async fn order(&self, request: impl Into<Request>) -> Result<()> {
        match self.0.call(request).await? {
            reply::Kind::Done(_) => Ok(()),
            other => bail!("an order was answered with {other:?}"),
        }
    }

    pub async fn status(&self) -> Result<ClusterStatus> {
        match self.0.call(query::Kind::Cluster(Nothing {})).await? {
            reply::Kind::Cluster(status) => Ok(status),
            other => bail!("the cluster's status is {other:?}"),
        }
    }

    pub async fn datanodes(&self) -> Result<Vec<DatanodeReport>> {
        match self.0.call(query::Kind::Datanodes(Nothing {})).await? {
            reply::Kind::Datanodes(reports) => Ok(reports.datanodes),
            other => bail!("the datanode report is {other:?}"),
        }
    }

    pub async fn datanode(&self, id: DatanodeId) -> Result<DatanodeReport> {
        let report = self.datanodes().await?.into_iter().find(|report| report.datanode.id == id);
        report.with_context(|| format!("{id} is not registered"))
    }

    /// The id of the datanode with this transfer address.
    pub async fn id_at(&self, address: &str) -> Result<DatanodeId> {
        let report = self.datanodes().await?.into_iter().find(|report| report.datanode.transfer_address() == address);
        Ok(report.with_context(|| format!("no datanode is registered at {address}"))?.datanode.id)
    }

    /// A file, or the entries of a directory, with every replica.
    pub async fn check(&self, path: &str) -> Result<Vec<CheckedEntry>> {
        let mut entries: Vec<CheckedEntry> = Vec::new();
        loop {
            let start_after = entries.last().map(|entry| entry.status.name.clone()).unwrap_or_default();
            let page = GetCheckedListing { path: path.parse()?, start_after, with_replicas: true };
            let reply::Kind::CheckedListing(page) = self.0.call(query::Kind::CheckedListing(page)).await? else {
                bail!("{path} does not exist");
            };
            entries.extend(page.entries);
            if !page.more {
                return Ok(entries);
            }
        }
    }

    /// The blocks of a file, or of the files in a directory.
    pub async fn blocks(&self, path: &str) -> Result<Vec<CheckedBlock>> {
        Ok(self.check(path).await?.into_iter().flat_map(|entry| entry.blocks).collect())
    }

    async fn set_service(&self, datanodes: &[DatanodeId], state: ServiceState, until: Option<Timestamp>) -> Result<()> {
        let request = SetServiceState { datanodes: datanodes.into(), state: state.into(), until };
        self.order(mutation::Kind::SetServiceState(request)).await
    }

    pub async fn decommission(&self, datanodes: &[DatanodeId]) -> Result<()> {
        self.set_service(datanodes, ServiceState::Decommissioning, None).await
    }

    pub async fn start_maintenance(&self, datanodes: &[DatanodeId], until: Timestamp) -> Result<()> {
        self.set_service(datanodes, ServiceState::EnteringMaintenance, Some(until)).await
    }

    pub async fn return_to_service(&self, datanodes: &[DatanodeId]) -> Result<()> {
        self.set_service(datanodes, ServiceState::InService, None).await
    }

    pub async fn set_policy(&self, policy: BlockPolicy) -> Result<()> {
        self.order(mutation::Kind::SetBlockPolicy(policy)).await
    }

    pub async fn pause_deletion(&self, paused: bool) -> Result<()> {
        self.set_policy(BlockPolicy { deletion_paused: Some(paused), ..BlockPolicy::default() }).await
    }

    pub async fn pause_balancer(&self, paused: bool) -> Result<()> {
        self.set_policy(BlockPolicy { balancer_paused: Some(paused), ..BlockPolicy::default() }).await
    }

    pub async fn refresh_nodes(&self) -> Result<()> {
        self.order(request::Kind::RefreshNodes(Nothing {})).await
    }

    pub async fn hand_over(&self, namenode: &str) -> Result<()> {
        self.order(request::Kind::HandOver(namenode.into())).await
    }

    /// The Raft term, which rises with each election.
    pub async fn term(&self) -> Result<u64> {
        let mut term = None;
        for index in 0..self.0.config().namenodes.len() {
            term = term.max(self.0.describe_namenode(index).await.ok().map(|status| status.term));
        }
        term.context("no namenode answers")
    }
}

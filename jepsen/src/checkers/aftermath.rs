//! Waiting for a healed cluster to settle, and looking at all that it holds.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use futures_util::future::{join_all, try_join_all};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use trimaran_client::Client;
use trimaran_proto::BlockId;
use trimaran_proto::api::{Nothing, StateDigest, mutation};
use trimaran_proto::hadoop::LocatedBlock;
use trimaran_proto::transfer::Dialer;
use trimaran_tests::light::{self, calls, read_replica};
use trimaran_tests::{Admin, health, until_ok};

use super::files::{Remains, is_forfeit};
use super::{Mishaps, by_subject};
use crate::history::{
    Answer, Call, Contents, FileCall, History, Id, Interface, Issue, Kind, NameCall, Route, Workload,
};
use crate::workloads::{Caller, Stage, Target};

const READ_PATIENCE: Duration = Duration::from_secs(20);

#[derive(Default)]
pub struct Aftermath {
    /// What did not come right in time, or could not be looked at.
    pub complaints: Vec<String>,
    pub digests: Vec<StateDigest>,
    pub files: BTreeMap<String, Remains>,
    pub ids: Vec<Issue>,
}

/// The last listings, and the last changes to damaged files, go into `history`.
pub async fn observe(target: &Target, history: &mut History, origin: Instant, mishaps: &Mishaps) -> Aftermath {
    let mut aftermath = Aftermath::default();
    let observed = async {
        let stage = Stage::new(target, origin, CancellationToken::new())?;
        let outcome = aftermath.fill(target, &stage, history, mishaps).await;
        history.events.extend(stage.into_history().events);
        outcome
    };
    if let Err(error) = observed.await {
        aftermath.complaints.push(format!("{error:#}"));
    }
    aftermath
}

impl Aftermath {
    async fn fill(&mut self, target: &Target, stage: &Stage, history: &History, mishaps: &Mishaps) -> Result<()> {
        let (sdk, admin) = (Client::from_conf_dir(&target.conf_dir)?, Admin::from_conf_dir(&target.conf_dir)?);
        let hadoop = || light::Client::failing_over(target.namenodes.clone(), &sdk.config().user);
        let route = Route { interface: Interface::Sdk, pinned: None };
        let mut callers = BTreeMap::from(Workload::ALL.map(|w| (w, stage.caller(w, route, Rng::with_seed(0)))));
        let subjects = by_subject(history);

        let files = until_ok("a leader to serve", async || admin.check("/").await).await?;
        for (number, file) in files.iter().enumerate() {
            let path = &format!("/{}", file.status.name);
            let blocks: Vec<_> = file.blocks.iter().map(|checked| checked.block.id).collect();
            let is_damaged = mishaps.damage.iter().any(|(_, block)| blocks.contains(block));
            let (events, call) = match subjects.get(&**path) {
                // It may be missing for good, and the cluster would never count as healthy.
                Some(events) if is_forfeit(events, &blocks, mishaps) => (events, FileCall::Delete),
                // Repair has to pick a sound replica to keep. The other half show that it replaces a bad one.
                Some(events) if is_damaged && number % 2 == 0 => (events, FileCall::SetReplication(1)),
                _ => continue,
            };
            let caller = callers.get_mut(&events[0].workload).context("a workload has no caller")?;
            until_ok(path, async || caller.call_on_file(path, call).await.context("it cannot be changed")).await?;
        }
        let settled = until_ok("the cluster to settle", async || {
            let open = hadoop().call(&calls::open_files()).await?.files;
            ensure!(open.is_empty(), "{} files are open, such as {:?}", open.len(), open[0]);
            health::ensure_settled(&admin).await
        });
        self.complaints.extend(settled.await.err().map(|error| format!("{error:#}")));
        match digests(&sdk).await {
            Ok(digests) => self.digests = digests,
            Err(error) => self.complaints.push(format!("{error:#}")),
        }

        let mut reader = hadoop();
        for (&path, events) in &subjects {
            if let Call::Name(_) = events[0].call {
                list_all(callers.get_mut(&events[0].workload).context("a workload has no caller")?, path).await?;
            } else {
                let read = timeout(READ_PATIENCE, read_replicas(&mut reader, path)).await;
                let (remains, ids) =
                    read.unwrap_or_else(|late| Err(late.into())).with_context(|| format!("cannot read {path}"))?;
                self.files.insert(path.into(), remains);
                self.ids.extend(ids.into_iter().map(|id| Issue { id, path: path.into() }));
            }
        }
        Ok(())
    }
}

async fn digests(client: &Client) -> Result<Vec<StateDigest>> {
    let statuses = || try_join_all((0..client.config().namenodes.len()).map(|index| client.describe_namenode(index)));
    let before = until_ok("every namenode to answer", async || Ok(statuses().await?)).await?;
    let earlier_round = before.iter().map(|status| status.digests_asked).max().unwrap_or(0);
    client.call(mutation::Kind::TakeDigests(Nothing {})).await?;
    until_ok("every namenode's digest", async || {
        let statuses = statuses().await?;
        let round = statuses.iter().map(|status| status.digests_asked).fold(earlier_round + 1, u64::max);
        let digests = statuses.iter().map(|status| {
            let digest = status.digest.filter(|digest| digest.number == round);
            digest.with_context(|| format!("{} has none, at index {}", status.name, status.applied_index))
        });
        digests.collect()
    })
    .await
}

async fn list_all(caller: &mut Caller<'_>, directory: &str) -> Result<()> {
    let mut waiting = vec![String::new()];
    while let Some(path) = waiting.pop() {
        let list = async || caller.call_on_names(directory, NameCall::List(path.clone())).await.context("it failed");
        if let Answer::Entries(entries) = until_ok(&format!("a listing of {directory}/{path}"), list).await? {
            let directories = entries.iter().filter(|(_, kind)| *kind == Kind::Directory);
            waiting.extend(directories.map(|(name, _)| format!("{path}/{name}").trim_start_matches('/').to_owned()));
        }
    }
    Ok(())
}

/// The balancer may move a replica at any time, so a failure counts only if the locations have stayed the same.
async fn read_replicas(client: &mut light::Client, path: &str) -> Result<(Remains, Vec<Id>)> {
    let Some(status) = client.call(&calls::status(path)).await?.status else {
        return Ok((Remains::Absent, Vec::new()));
    };
    let mut blocks = client.locate(path).await?.blocks;
    let places = |blocks: &[LocatedBlock]| {
        let places = blocks.iter().flat_map(|located| located.volumes.iter().map(|v| (located.block.id, v.clone())));
        places.collect::<BTreeSet<_>>()
    };
    loop {
        let remains = assemble(&blocks).await;
        let is_sound = matches!(&remains, Remains::Present { bad_replicas, .. } if bad_replicas.is_empty());
        let now = if is_sound { blocks.clone() } else { client.locate(path).await?.blocks };
        if places(&now) == places(&blocks) {
            let ids = blocks.iter().flat_map(|located| [Id::Block(located.block.id), Id::Stamp(located.block.stamp)]);
            return Ok((remains, ids.chain([Id::Inode(status.id())]).collect()));
        }
        blocks = now;
    }
}

async fn assemble(blocks: &[LocatedBlock]) -> Remains {
    let (dialer, mut sound, mut bad_replicas) = (Dialer::default(), Vec::new(), Vec::new());
    for LocatedBlock { block, datanodes, .. } in blocks {
        let reads =
            join_all(datanodes.iter().map(|datanode| read_replica(&dialer, datanode, block, 0..block.length())));
        let mut replicas = Vec::new();
        for (read, datanode) in reads.await.into_iter().zip(datanodes) {
            match read {
                Ok(bytes) => replicas.push(bytes),
                Err(error) => bad_replicas.push((BlockId(block.id), format!("{}: {error:#}", datanode.address.ip))),
            }
        }
        if replicas.is_empty() {
            return Remains::Lost(format!("blk_{} has {} locations; {bad_replicas:?}", block.id, datanodes.len()));
        }
        sound.push(replicas);
    }
    let copy = |number: usize| Contents::of(sound.iter().map(|replicas| &replicas[number % replicas.len()][..]));
    Remains::Present { copies: (0..sound.iter().map(Vec::len).fold(1, usize::max)).map(copy).collect(), bad_replicas }
}

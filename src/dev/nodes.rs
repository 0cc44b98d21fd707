//! The processes of a dev cluster, and the `ready` file that vouches for them.
//!
//! Invariant: no node outlives `dev`. The kernel kills its children when it dies; a node that was run
//! again through its start script is killed when `dev` stops, or else when the next one starts.

use std::collections::BTreeSet;
use std::io::{self, ErrorKind};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Signal, getpid, getppid, kill_process, set_parent_process_death_signal};
use tokio::signal::unix::{SignalKind, signal};
use trimaran_client::Client;
use trimaran_client::api::{NamenodeStatus, Nothing, query};

use super::layout::Node;
use crate::daemon::pid_file;
use crate::process;

const POLL_INTERVAL: Duration = Duration::from_millis(10);
/// Room to replay a full log on a slow, busy machine.
const START_TIMEOUT: Duration = Duration::from_secs(120);
/// A killed process lingers only while the kernel finishes its disk writes.
const STOP_TIMEOUT: Duration = Duration::from_secs(30);

/// Dropping it stops the cluster.
pub struct Nodes {
    dir: PathBuf,
    pid_files: BTreeSet<PathBuf>,
    children: Vec<(Node, Child)>,
}

impl Nodes {
    /// Clears away what an earlier run left behind. `port_names` says which nodes it had.
    pub fn take_over<'a>(dir: &Path, port_names: impl Iterator<Item = &'a String>) -> Result<Self> {
        let earlier = port_names.filter_map(|name| name.split('.').next());
        let pid_files = earlier.map(|node| dir.join(node).join("pid")).collect();
        let mut nodes = Self { dir: dir.into(), pid_files, children: Vec::new() };
        nodes.stop()?;
        Ok(nodes)
    }

    fn file_of(&self, node: Node, name: &str) -> PathBuf {
        self.dir.join(format!("{node}/{name}"))
    }

    pub fn start(&mut self, node: Node) -> Result<()> {
        let mut command = Command::new("/bin/sh");
        command.arg(self.file_of(node, "start")).stdin(Stdio::null());
        let parent = getpid();
        let die_with_parent = move || {
            set_parent_process_death_signal(Some(Signal::KILL))?;
            // The parent may have died before the request was made.
            if getppid() == Some(parent) { Ok(()) } else { Err(io::Error::from(ErrorKind::Interrupted)) }
        };
        // SAFETY: between fork and exec the closure makes two system calls, and neither locks nor allocates.
        unsafe { command.pre_exec(die_with_parent) };
        self.children.push((node, command.spawn().with_context(|| format!("cannot start {node}"))?));
        self.pid_files.insert(self.file_of(node, "pid"));
        Ok(())
    }

    /// Waits until the cluster accepts writes, and then says so in `ready`.
    pub async fn become_ready(&mut self, client: &Client) -> Result<()> {
        let wait = async {
            tokio::select! {
                () = serving(client, self.children.iter().map(|(node, _)| *node).collect()) => Ok(()),
                exit = self.next_exit() => {
                    let (node, status) = exit?;
                    let log = self.file_of(node, "log");
                    let text = fs::read_to_string(&log).unwrap_or_default();
                    let last_line = text.lines().next_back().unwrap_or_default();
                    bail!("{node} stopped while starting ({status}). {} ends with:\n{last_line}", log.display());
                }
            }
        };
        let Ok(started) = tokio::time::timeout(START_TIMEOUT, wait).await else {
            bail!("the cluster was not ready after {START_TIMEOUT:?}; see {}/*/log", self.dir.display());
        };
        started?;
        fs::write(self.dir.join("ready"), "").with_context(|| format!("cannot write in {}", self.dir.display()))
    }

    /// Reaps and reports each child that stops. Ends only on a failure of its own.
    pub async fn report_exits(&mut self) -> Result<()> {
        loop {
            let (node, status) = self.next_exit().await?;
            let [log, start] = ["log", "start"].map(|name| self.file_of(node, name));
            let (log, start) = (log.display(), start.display());
            process::complain(format_args!(
                "trimaran: {node} stopped ({status}); see {log}, and run {start} to restart it"
            ));
        }
    }

    async fn next_exit(&mut self) -> io::Result<(Node, ExitStatus)> {
        let mut exits = signal(SignalKind::child())?;
        loop {
            for index in 0..self.children.len() {
                if let Some(status) = self.children[index].1.try_wait()? {
                    return Ok((self.children.remove(index).0, status));
                }
            }
            exits.recv().await;
        }
    }

    /// Nodes acknowledge nothing that a crash could lose, so killing them is a clean stop.
    fn stop(&mut self) -> Result<()> {
        let unready = match fs::remove_file(self.dir.join("ready")) {
            Err(error) if error.kind() != ErrorKind::NotFound => Err(error).context("cannot remove the ready file"),
            _ => Ok(()),
        };
        self.children.iter_mut().try_for_each(|(_, child)| child.kill())?;
        self.children.drain(..).try_for_each(|(_, mut child)| child.wait().map(drop))?;
        let (deadline, mut found_stray) = (Instant::now() + STOP_TIMEOUT, false);
        for path in &self.pid_files {
            while let Some(pid) = pid_file::holder(path).with_context(|| format!("cannot read {}", path.display()))? {
                ensure!(Instant::now() < deadline, "cannot stop process {pid}, which holds {}", path.display());
                // It may have just gone; the next look at the lock decides.
                let _ = kill_process(pid, Signal::KILL);
                found_stray = true;
                thread::sleep(POLL_INTERVAL);
            }
        }
        if found_stray {
            // A dying process gives up this lock a moment before its ports and its directory.
            thread::sleep(10 * POLL_INTERVAL);
        }
        unready
    }
}

impl Drop for Nodes {
    fn drop(&mut self) {
        if let Err(error) = self.stop() {
            process::complain(format_args!("trimaran: {}", process::explain(&error)));
        }
    }
}

/// Returns once `nodes` have all found each other, and a leader has a quorum behind it.
async fn serving(client: &Client, nodes: Vec<Node>) {
    let datanodes = nodes.iter().filter(|node| matches!(node, Node::Datanode(_))).count();
    loop {
        let mut statuses = Vec::new();
        for node in &nodes {
            if let Node::Namenode(number) = node {
                statuses.push(client.describe_namenode(*number as usize - 1).await.ok());
            }
        }
        if agree(&statuses, datanodes) && client.call(query::Kind::Sync(Nothing {})).await.is_ok() {
            return;
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}

/// Whether every namenode answered, follows the same leader, and can place blocks on every datanode.
fn agree(statuses: &[Option<NamenodeStatus>], datanodes: usize) -> bool {
    let Some(leader) = statuses.iter().flatten().find(|status| status.is_leader) else { return false };
    statuses.iter().all(|status| {
        status.as_ref().is_some_and(|status| {
            let follows = status.name == leader.name || status.leader.as_ref() == Some(&leader.name);
            follows && status.live_datanodes as usize >= datanodes
        })
    })
}

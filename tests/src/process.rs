//! Starting, watching and ending processes, on Linux.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::process::CommandExt;
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, getpgid, kill_process, kill_process_group};
use tokio::process::Command;

/// How long killed processes may take to let go of their memory and files.
const EXIT_PATIENCE: Duration = Duration::from_secs(30);

/// A process group that ends when this is dropped, and also when our own process is killed.
pub struct Group {
    /// Leads the group, and kills it when its input closes.
    guard: std::process::Child,
}

impl Group {
    pub fn new() -> Result<Self> {
        let mut shell = std::process::Command::new("sh");
        shell.args(["-c", "trap '' HUP; read -r _; kill -s KILL 0"]).process_group(0);
        let guard = shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        Ok(Self { guard })
    }

    fn id(&self) -> Pid {
        Pid::from_child(&self.guard)
    }

    /// A command whose process will belong to the group.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.process_group(self.id().as_raw_nonzero().get()).stdin(Stdio::null());
        command
    }

    /// Whether `pid` is ours and still holds its files. An id on disk may have passed to a stranger.
    pub fn runs(&self, pid: Pid) -> bool {
        // The first thread shows as a zombie while the others are still ending.
        let ended = |stat: Stat| stat.zombie && stat.threads <= 1;
        getpgid(Some(pid)) == Ok(self.id()) && Stat::of(pid).is_some_and(|stat| !ended(stat))
    }

    pub fn signal(&self, pid: Pid, signal: Signal) -> Result<()> {
        ensure!(self.runs(pid), "process {pid} is not running");
        Ok(kill_process(pid, signal)?)
    }

    /// Kills every member, and waits for `members` to end.
    pub fn end(&self, members: &[Pid]) {
        let _ = kill_process_group(self.id(), Signal::KILL);
        let start = Instant::now();
        while members.iter().any(|&pid| self.runs(pid)) && start.elapsed() < EXIT_PATIENCE {
            std::thread::sleep(Duration::from_millis(5));
        }
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.end(&[]);
        let _ = self.guard.wait();
    }
}

/// What `/proc/PID/stat` says.
pub(crate) struct Stat {
    zombie: bool,
    threads: u64,
    pub(crate) cpu: Duration,
}

impl Stat {
    pub(crate) fn of(pid: Pid) -> Option<Self> {
        let line = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
        // Fields are numbered as in proc(5). The second is the program's name, which may hold anything.
        let fields: Vec<&str> = line.rsplit_once(") ")?.1.split(' ').collect();
        let number = |field: usize| fields.get(field - 3)?.parse::<u64>().ok();
        let ticks = number(14)? + number(15)?;
        let cpu = Duration::from_secs(ticks) / rustix::param::clock_ticks_per_second() as u32;
        Some(Self { zombie: fields[0] == "Z", threads: number(20)?, cpu })
    }
}

/// Whether every thread of `pid` has taken its SIGSTOP.
pub fn is_stopped(pid: Pid) -> Result<bool> {
    let stopped = |stat: String| stat.rsplit_once(") ").is_some_and(|(_, fields)| fields.starts_with('T'));
    let mut threads = fs::read_dir(format!("/proc/{pid}/task"))?.flatten();
    Ok(threads.all(|thread| fs::read_to_string(thread.path().join("stat")).map_or(true, stopped)))
}

/// Runs a command that must succeed, and returns what it printed.
pub async fn succeed(command: &mut Command) -> Result<String> {
    let (succeeded, stdout, stderr) = finish(command).await?;
    ensure!(succeeded, "{} failed:\n{stdout}{stderr}", describe(command));
    Ok(stdout)
}

/// Runs a command that must fail, and returns its complaint.
pub async fn fail(command: &mut Command) -> Result<String> {
    let (succeeded, stdout, stderr) = finish(command).await?;
    ensure!(!succeeded, "{} should have failed:\n{stdout}{stderr}", describe(command));
    Ok(stderr)
}

async fn finish(command: &mut Command) -> Result<(bool, String, String)> {
    let output = command.output().await.with_context(|| format!("cannot run {}", describe(command)))?;
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    Ok((output.status.success(), text(&output.stdout), text(&output.stderr)))
}

fn describe(command: &Command) -> String {
    let command = command.as_std();
    format!("{:?} {:?}", command.get_program(), command.get_args().collect::<Vec<_>>())
}

//! What the runner itself promises. The runs that test Trimaran are started by `scripts/test`.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result};
use tokio::process::Command;
use trimaran_jepsen::rig::Abilities;
use trimaran_tests::process::succeed;
use trimaran_tests::{eventually, programs};

/// A run that is starved of CPU gets too little done to pass.
static TURN: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());

fn jepsen(binary: &Path, out: &Path, arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_trimaran-jepsen"));
    command.arg("--binary").arg(binary).arg("--out").arg(out).args(arguments.split(' ')).kill_on_drop(true);
    command
}

/// The directory of a campaign's first run.
fn run_dir(out: &Path) -> Result<PathBuf> {
    Ok(fs::read_dir(out)?.next().context("no campaign has begun")??.path().join("seed-1"))
}

/// How many entries of `dir` have a `file` that mentions `path`.
fn mentions(dir: &str, file: &str, path: &Path) -> Result<usize> {
    let texts = fs::read_dir(dir)?.flatten().filter_map(|entry| fs::read(entry.path().join(file)).ok());
    Ok(texts.filter(|text| String::from_utf8_lossy(text).contains(&*path.to_string_lossy())).count())
}

#[tokio::test]
async fn without_root_it_runs_process_faults_and_says_what_it_skipped() -> Result<()> {
    let _turn = TURN.lock().await;
    let out = tempfile::tempdir()?;
    let arguments = "--unprivileged --seconds 12 --faults kill,bridge,power-cut";
    let printed = succeed(&mut jepsen(&programs::trimaran()?, out.path(), arguments)).await?;
    for expected in ["nftables: bridge\n", "loop devices: power-cut\n", "seed-1: ok; plain disks", " kill\n"] {
        assert!(printed.contains(expected), "{printed}");
    }
    assert!(fs::read_to_string(run_dir(out.path())?.join("report.html"))?.contains("seed-1: passed"));
    assert!(!run_dir(out.path())?.join("logs").exists());
    Ok(())
}

#[tokio::test]
async fn a_node_that_ends_unasked_fails_the_run_which_keeps_its_evidence() -> Result<()> {
    let _turn = TURN.lock().await;
    let (out, scratch) = (tempfile::tempdir()?, tempfile::tempdir()?);
    let flaky = scratch.path().join("trimaran");
    let script = r#"#!/bin/sh
        if [ "$1" = datanode ] && mkdir "$0.failed" 2>/dev/null; then echo '<b>no luck'; exit 3; fi
        exec "$REAL" "$@""#;
    fs::write(scratch.path().join("text"), script)?;
    // Written by another process, since one that a parallel test forks could otherwise hold it open.
    succeed(Command::new("cp").arg(scratch.path().join("text")).arg(&flaky)).await?;
    fs::set_permissions(&flaky, fs::Permissions::from_mode(0o755))?;

    let mut command = jepsen(&flaky, out.path(), "--seconds 1 --faults none");
    let output = command.env("REAL", programs::trimaran()?).output().await?;
    let printed = String::from_utf8(output.stdout)?;
    assert_eq!(output.status.code(), Some(1), "{printed}");
    assert!(printed.contains("ended unasked, with exit status: 3: <b>no luck"), "{printed}");
    let dir = run_dir(out.path())?;
    for kept in ["history.json", "history.txt", "logs/nn1.log", "data/nn1/VERSION", "data/dn5/VERSION"] {
        assert!(fs::metadata(dir.join(kept))?.len() > 0, "{kept}");
    }
    assert!(fs::read_to_string(dir.join("report.html"))?.contains("&lt;b&gt;no luck"));
    Ok(())
}

#[tokio::test]
async fn a_campaign_that_is_killed_leaves_no_process_and_no_loop_device() -> Result<()> {
    let _turn = TURN.lock().await;
    let out = tempfile::tempdir()?;
    let isolation = Abilities::probe(true).isolation;
    let mut command = jepsen(&programs::trimaran()?, out.path(), "--runs 2 --jobs 2 --faults none");
    let mut campaign = command.stdout(Stdio::null()).spawn()?;
    let processes = || mentions("/proc", "cmdline", out.path());
    let loop_devices = || mentions("/sys/block", "loop/backing_file", out.path());
    let working = async || Ok(run_dir(out.path()).is_ok_and(|dir| dir.join("logs/origin").exists()));
    eventually("the workloads to start", working).await?;
    assert!(processes()? > 8);
    if isolation {
        eventually("a loop device", async || Ok(loop_devices()? > 0)).await?;
    }
    assert!(!fs::read_to_string("/proc/self/mounts")?.contains(&*out.path().to_string_lossy()));

    campaign.kill().await?;
    eventually("all of it to end", async || Ok(processes()? == 0 && loop_devices()? == 0)).await
}

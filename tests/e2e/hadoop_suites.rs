//! The Maven suites of `tests/hadoop`, each on a cluster with its settings.

use anyhow::Result;
use parking_lot::Mutex;
use tokio::process::Command;
use trimaran_tests::process::succeed;
use trimaran_tests::{Cluster, Setup, System, programs};

use crate::support::*;

/// Maven runs share one `target` directory.
static MAVEN: Mutex<()> = Mutex::new(());

fn settings(suite: &str) -> Setup {
    let lines = std::fs::read_to_string(programs::source(&format!("tests/hadoop/settings/{suite}.conf"))).unwrap();
    lines.lines().fold(Setup::default(), Setup::set)
}

fn maven(cluster: &Cluster, suite: &str) -> Command {
    let mut maven = cluster.command("mvn");
    maven.current_dir(programs::source("tests/hadoop")).env("TRIMARAN_DEV_DIR", cluster.dir());
    maven.env("MAVEN_OPTS", "-XX:+UseSerialGC -XX:TieredStopAtLevel=1");
    maven.args(["--batch-mode", "--no-transfer-progress", "test", &format!("-Dtest=trimaran/{suite}/*")]);
    maven
}

/// Shows Maven's count of the cases too, for a run with `--nocapture`.
async fn pass(maven: &mut Command) -> Result<()> {
    let output = succeed(maven).await?;
    println!("{}", output.lines().rfind(|line| line.contains("Tests run:")).unwrap_or_default());
    Ok(())
}

fn run(suite: &str, datanodes: usize) {
    let _turn = MAVEN.lock();
    on_cluster_for(LONG, settings(suite).datanodes(datanodes), async |cluster| pass(&mut maven(cluster, suite)).await);
}

#[test]
fn basics() {
    run("basics", 3);
}

#[test]
fn contract() {
    run("contract", 3);
}

#[test]
fn features() {
    run("features", 3);
}

#[test]
fn pipeline() {
    run("pipeline", 5);
}

fn compare_with_hdfs(options: &[&str]) {
    let _turn = MAVEN.lock();
    on_cluster_for(2 * LONG, settings("differential"), async |cluster| {
        let hdfs = Cluster::start(System::Hdfs, settings("differential")).await?;
        pass(maven(cluster, "differential").env("REFERENCE_CONF_DIR", hdfs.conf_dir()).args(options)).await
    });
}

#[test]
fn differential() {
    compare_with_hdfs(&[]);
}

#[test]
#[ignore = "makes 100,000 calls on each of two clusters"]
fn differential_of_100_000_calls() {
    compare_with_hdfs(&["-Ddifferential.calls=100000", "-DargLine=-Xmx1g"]);
}

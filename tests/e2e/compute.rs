//! The examples of `scripts/example`. Each starts its own cluster, in namespaces of its own, and checks its answers.

use anyhow::Context;
use trimaran_tests::process::{Group, succeed};
use trimaran_tests::programs;

use crate::support::*;

fn run(example: &str) {
    in_turn(async {
        let group = Group::new()?;
        let mut command = group.command(programs::source("scripts/example"));
        command.arg(example).env("TRIMARAN", programs::trimaran()?);
        let said = tokio::time::timeout(LONG, succeed(&mut command)).await.context("not done in time")??;
        println!("{said}");
        Ok(())
    });
}

#[test]
fn word_count_on_yarn_follows_the_blocks() {
    run("wordcount");
}

#[test]
fn spark_pairs_outlive_the_leader_and_a_datanode() {
    run("spark-pairs");
}

#[test]
fn flink_restores_a_killed_writer() {
    run("flink");
}

#[test]
#[ignore = "sorts 1 GB"]
fn tera_sort_outlives_its_master_a_task_the_leader_and_a_datanode() {
    run("terasort");
}

#[test]
#[ignore = "one Spark job is enough for each commit"]
fn spark_parquet_outlives_the_leader_and_a_datanode() {
    run("spark-parquet");
}

#[test]
#[ignore = "starts Spark twice"]
fn spark_streaming_goes_on_from_its_checkpoint() {
    run("spark-streaming");
}

#[test]
#[ignore = "starts Spark five times"]
fn racing_iceberg_writers_lose_no_commit() {
    run("iceberg");
}

#[test]
#[ignore = "starts HDFS, and twenty more JVMs"]
fn distcp_moves_a_tree_in_from_hdfs_and_back() {
    run("migration");
}

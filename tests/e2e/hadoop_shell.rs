//! The stock `hdfs dfs`, of each supported Hadoop release.

use std::fs;

use anyhow::Result;
use trimaran_tests::fixtures::{ensure_same, write_file, write_tree};
use trimaran_tests::process::{fail, succeed};
use trimaran_tests::{Cluster, Setup, eventually};

use crate::support::*;

/// Puts the local `name` and gets it back.
async fn round_trip(cluster: &Cluster, name: &str) -> Result<()> {
    succeed(&mut dfs(cluster, &["-put", name, "/copy"])).await?;
    succeed(&mut dfs(cluster, &["-get", "/copy", "back"])).await?;
    ensure_same(&cluster.scratch(name), &cluster.scratch("back"))
}

#[test]
fn an_empty_file_comes_back_empty() {
    on_cluster(async |cluster| {
        write_file(&cluster.scratch("empty"), 0)?;
        round_trip(cluster, "empty").await?;
        assert_eq!(cluster.client()?.locate("/copy").await?.blocks, []);
        Ok(())
    });
}

#[test]
fn a_150_mb_file_is_two_blocks_of_three_replicas() {
    on_cluster(async |cluster| {
        write_file(&cluster.scratch("large"), 150_000_000)?;
        round_trip(cluster, "large").await?;
        let mut client = cluster.client()?;
        let blocks = client.locate("/copy").await?.blocks;
        let shapes: Vec<_> = blocks.iter().map(|located| (located.block.length(), located.datanodes.len())).collect();
        assert_eq!(shapes, [(128 << 20, 3), (150_000_000 - (128 << 20), 3)]);
        ensure_replicas_hold(&mut client, "/copy", &fs::read(cluster.scratch("large"))?).await
    });
}

#[test]
#[ignore = "writes 10 GiB"]
fn a_2_gib_file_comes_back_unchanged() {
    on_cluster_for(LONG, Setup::default(), async |cluster| {
        write_file(&cluster.scratch("huge"), 2 << 30)?;
        round_trip(cluster, "huge").await
    });
}

async fn tree_round_trip(cluster: &Cluster, files: usize) -> Result<()> {
    write_tree(&cluster.scratch("tree"), files, |file| file * 997 % 40_000)?;
    round_trip(cluster, "tree").await
}

#[test]
fn a_tree_with_non_ascii_names_comes_back_unchanged() {
    on_cluster(async |cluster| tree_round_trip(cluster, 200).await);
}

#[test]
#[ignore = "copies 5,000 files one by one"]
fn a_tree_of_5000_files_comes_back_unchanged() {
    on_cluster_for(LONG, Setup::default(), async |cluster| tree_round_trip(cluster, 5000).await);
}

#[test]
fn block_size_replication_and_checksum_type_are_the_writers_choice() {
    on_cluster(async |cluster| {
        write_file(&cluster.scratch("file"), 2_500_000)?;
        let (original, mut client) = (fs::read(cluster.scratch("file"))?, cluster.client()?);
        for (replicas, checksum) in [(1, "CRC32"), (2, "NULL")] {
            let choices = [format!("-Ddfs.replication={replicas}"), format!("-Ddfs.checksum.type={checksum}")];
            let path = format!("/{checksum}");
            succeed(dfs(cluster, &["-Ddfs.blocksize=1m"]).args(choices).args(["-put", "file", &path])).await?;
            eventually("three blocks with the chosen number of replicas", async || {
                let blocks = client.locate(&path).await?.blocks;
                Ok(blocks.iter().map(|located| located.datanodes.len()).eq([replicas; 3]))
            })
            .await?;
            ensure_replicas_hold(&mut client, &path, &original).await?;
        }
        Ok(())
    });
}

/// A session that passes through every layer: namespace, pipeline, append, permissions and totals.
async fn everyday_commands(cluster: &Cluster, release: &str) -> Result<()> {
    let shell = |line: &str| {
        let mut command = dfs(cluster, &line.split(' ').collect::<Vec<_>>());
        command.env("HADOOP_VERSION", release);
        command
    };
    let words = |text: String| text.split_whitespace().map(str::to_owned).collect::<Vec<_>>();
    fs::write(cluster.scratch("note"), "ahoy\n")?;
    succeed(&mut shell("-mkdir -p /log/día")).await?;
    succeed(&mut shell("-put note /log/día/draft")).await?;
    succeed(&mut shell("-appendToFile note /log/día/draft")).await?;

    kill_leader(cluster).await?;
    succeed(&mut shell("-mv /log/día/draft /log/final")).await?;
    assert_eq!(succeed(&mut shell("-cat /log/final")).await?, "ahoy\nahoy\n");
    let listing = words(succeed(&mut shell("-ls /log/final")).await?);
    assert_eq!([&listing[0], &listing[1], &listing[4], &listing[7]], ["-rw-r--r--", "3", "10", "/log/final"]);
    assert_eq!(words(succeed(&mut shell("-count /log")).await?), ["2", "1", "10", "/log"]);
    let complaint = fail(shell("-rm /log/final").env("HADOOP_USER_NAME", "stranger")).await?;
    assert!(complaint.contains("Permission denied: user=stranger, access=WRITE"), "{complaint}");
    succeed(&mut shell("-rm -r /log")).await?;
    assert!(!cluster.client()?.exists("/log").await?);
    Ok(())
}

#[test]
fn everyday_commands_work_in_hadoop_3_3() {
    on_cluster_for(LONG, Setup::default(), async |cluster| everyday_commands(cluster, "3.3.6").await);
}

#[test]
fn everyday_commands_work_in_hadoop_3_4() {
    on_cluster_for(LONG, Setup::default(), async |cluster| everyday_commands(cluster, "3.4.2").await);
}

#[test]
fn everyday_commands_work_in_hadoop_3_5() {
    on_cluster_for(LONG, Setup::default(), async |cluster| everyday_commands(cluster, "3.5.0").await);
}

#[test]
fn du_df_and_the_admin_reports_tell_the_truth() {
    on_cluster_with(steady(), async |cluster| {
        cluster.client()?.write_file("/data/file", &[7; 1000]).await?;
        let du = succeed(&mut dfs(cluster, &["-du", "-s", "/data"])).await?;
        assert_eq!(du.split_whitespace().collect::<Vec<_>>(), ["1000", "3000", "/data"]);

        let df = succeed(&mut dfs(cluster, &["-df", "/"])).await?;
        let figures: Vec<u64> = df.split_whitespace().filter_map(|word| word.parse().ok()).collect();
        assert!(matches!(figures[..], [size, used, free] if free > 0 && used + free <= size), "{df}");

        let report = succeed(cluster.hdfs("dfsadmin").arg("-report")).await?;
        assert!(report.contains("Live datanodes (3)"), "{report}");

        let states = succeed(cluster.hdfs("haadmin").arg("-getAllServiceState")).await?;
        let port = format!(":{} ", cluster.rpc_address(cluster.leader().await?)?.port());
        let active: Vec<_> = states.lines().filter(|line| line.contains("active")).collect();
        assert!(matches!(active[..], [line] if line.contains(&port)), "{states}");
        Ok(())
    });
}

//! `trimaran fs`.

use std::fs::{self, File};

use anyhow::Result;
use tokio::process::Command;
use trimaran_tests::Cluster;
use trimaran_tests::fixtures::{ensure_same, write_file, write_tree};
use trimaran_tests::process::{fail, succeed};

use crate::support::*;

/// `trimaran fs` and the words of `line`.
fn fs_command(cluster: &Cluster, line: &str) -> Result<Command> {
    let mut command = cluster.trimaran("fs")?;
    command.current_dir(cluster.scratch("")).args(line.split(' '));
    Ok(command)
}

#[test]
fn it_and_the_stock_shell_read_what_the_other_wrote() {
    on_cluster(async |cluster| {
        let tree = cluster.scratch("tree");
        write_tree(&tree, 120, |file| file * 997 % 40_000)?;
        write_file(&tree.join("large"), 20_000_000)?;
        fs::create_dir(tree.join("empty"))?;

        succeed(&mut fs_command(cluster, "put tree /ours")?).await?;
        succeed(&mut dfs(cluster, &["-get", "/ours", "through-hadoop"])).await?;
        ensure_same(&tree, &cluster.scratch("through-hadoop"))?;

        succeed(&mut dfs(cluster, &["-put", "tree", "/theirs"])).await?;
        succeed(&mut fs_command(cluster, "get /theirs through-trimaran")?).await?;
        ensure_same(&tree, &cluster.scratch("through-trimaran"))
    });
}

#[test]
fn a_file_is_put_moved_listed_printed_and_removed() {
    on_cluster(async |cluster| {
        fs::write(cluster.scratch("note"), "ahoy\n")?;
        succeed(&mut fs_command(cluster, "mkdir -p /log/día")?).await?;
        succeed(fs_command(cluster, "put - /log/draft")?.stdin(File::open(cluster.scratch("note"))?)).await?;
        succeed(&mut fs_command(cluster, "mv /log/draft /log/día")?).await?;
        assert_eq!(succeed(&mut fs_command(cluster, "cat /log/día/draft")?).await?, "ahoy\n");

        let listing = succeed(&mut fs_command(cluster, "ls /log/día")?).await?;
        let row: Vec<&str> = listing.lines().last().unwrap_or_default().split_whitespace().collect();
        assert!(matches!(row[..], ["-rw-r--r--", "3", _, "supergroup", "5", _, _, "/log/día/draft"]), "{listing}");

        succeed(&mut fs_command(cluster, "rm -r /log")?).await?;
        assert!(cluster.client()?.list("/").await?.is_empty());
        Ok(())
    });
}

#[test]
fn a_failure_names_its_path_and_destroys_nothing() {
    on_cluster(async |cluster| {
        let mut client = cluster.client()?;
        client.write_file("/data/remote", b"remote").await?;
        fs::write(cluster.scratch("local"), "local")?;
        for (line, culprit) in [
            ("cat /missing", "/missing"),
            ("ls /missing", "/missing"),
            ("put missing /data/new", "missing"),
            ("put local /data/remote", "/data/remote"),
            ("get /data/remote local", "local"),
            ("mkdir /data/remote/below", "/data/remote"),
            ("mv /data /data/inside", "/data"),
            ("rm /data", "/data"),
        ] {
            let complaint = fail(&mut fs_command(cluster, line)?).await?;
            assert!(complaint.contains(culprit), "{line}: {complaint}");
        }
        let complaint = fail(fs_command(cluster, "rm /data/remote")?.env("HADOOP_USER_NAME", "stranger")).await?;
        assert!(complaint.contains("Permission denied"), "{complaint}");

        assert_eq!(fs::read_to_string(cluster.scratch("local"))?, "local");
        assert_eq!(client.list("/data").await?, ["remote"]);
        ensure_replicas_hold(&mut client, "/data/remote", b"remote").await
    });
}

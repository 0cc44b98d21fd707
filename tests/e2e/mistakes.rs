//! What operators do by mistake: formatting again, mixing settings, and confusing addresses and directories.

use std::fs;

use anyhow::{Result, ensure};
use trimaran_client::api::{Nothing, mutation};
use trimaran_tests::light::calls;
use trimaran_tests::process::{fail, succeed};
use trimaran_tests::{Admin, Cluster, NAMENODES, throughout, until_ok};

use crate::replicas::{A_WHILE, block_files};
use crate::support::*;

pub fn format(cluster: &Cluster, node: &str) -> Result<tokio::process::Command> {
    let mut command = cluster.trimaran("namenode")?;
    command.arg("--format").arg("--conf").arg(cluster.dir().join(node).join("conf"));
    Ok(command)
}

fn edit_site(cluster: &Cluster, node: &str, edit: impl FnOnce(String) -> String) -> Result<()> {
    let path = cluster.dir().join(node).join("conf/hdfs-site.xml");
    let before = fs::read_to_string(&path)?;
    let after = edit(before.clone());
    ensure!(after != before, "the edit changed nothing");
    Ok(fs::write(path, after)?)
}

#[test]
fn m2_a_start_script_that_always_formats_destroys_nothing() {
    on_cluster(async |cluster| {
        cluster.client()?.write_file("/file", b"data").await?;
        cluster.kill(&["nn1"]).await?;
        assert!(fail(&mut format(cluster, "nn1")?).await?.contains("already holds a namenode's data"));

        // Its disk is replaced, and the first format is killed before the log is made.
        let data = cluster.dir().join("nn1/data");
        let version = fs::read_to_string(data.join("VERSION"))?;
        let claimed: Vec<_> = version.lines().take(3).chain(["stage=formatting\n"]).collect();
        fs::remove_dir_all(&data)?;
        fs::create_dir(&data)?;
        fs::write(data.join("VERSION"), claimed.join("\n"))?;
        succeed(&mut format(cluster, "nn1")?).await?;
        cluster.restart(&["nn1"]).await?;
        catch_up(cluster, "nn1").await?;
        assert_bytes(&cluster.client_of("nn1")?.read_file("/file").await?, b"data");
        ensure!(!cluster.log("nn1").split("namenode started").last().unwrap().contains("founded the cluster"));
        Ok(())
    });
}

#[test]
fn m2_datanodes_keep_their_replicas_from_namenodes_that_were_founded_again() {
    on_cluster(async |cluster| {
        cluster.client()?.write_file("/file", &[7; 200_000]).await?;
        let replicas = || DATANODES.map(|node| block_files(cluster.volume_dir(node, 1).to_str().unwrap()).unwrap());
        let before = replicas();
        assert!(before.iter().all(|blocks| blocks.len() == 1));
        cluster.kill(&NAMENODES).await?;
        NAMENODES.iter().try_for_each(|node| fs::remove_dir_all(cluster.dir().join(node).join("data")))?;

        cluster.restart(&NAMENODES).await?;
        for node in NAMENODES {
            until_ok("a namenode to answer", async || describe(cluster, node).await).await?;
            await_log(cluster, node, "has no data", 1).await?;
        }
        throughout(A_WHILE, async || {
            for node in NAMENODES {
                ensure!(describe(cluster, node).await?.is_empty, "empty namenodes founded a cluster unasked");
            }
            Ok(())
        })
        .await?;

        cluster.kill(&["nn1"]).await?;
        succeed(&mut format(cluster, "nn1")?).await?;
        cluster.restart(&["nn1"]).await?;
        cluster.leader().await?;
        for node in DATANODES {
            await_log(cluster, node, "founded again", 1).await?;
        }
        assert!(cluster.client()?.write_file("/new", b"data").await.is_err());
        assert_eq!((Admin::of(cluster)?.datanodes().await?.len(), replicas()), (0, before));
        Ok(())
    });
}

#[test]
fn m5_namenodes_with_different_settings_replay_to_the_same_state() {
    on_cluster_with(steady(), async |cluster| {
        let (leader, [odd, _]) = cluster.roles().await?;
        cluster.kill(&[odd]).await?;
        let strict = ["max-component-length", "max-directory-items", "max-blocks-per-file"]
            .map(|limit| format!("<property><name>dfs.namenode.fs-limits.{limit}</name><value>1</value></property>"));
        edit_site(cluster, odd, |site| site.replace("</configuration>", &(strict.concat() + "</configuration>")))?;
        let mut client = cluster.client()?;
        for name in ["/long-name", "/another"] {
            client.write_file(name, b"data").await?;
        }
        cluster.restart(&[odd]).await?;
        catch_up(cluster, odd).await?;

        sdk(cluster)?.call(mutation::Kind::TakeDigests(Nothing {})).await?;
        let digest = async |node| {
            until_ok("a digest", async || describe(cluster, node).await?.digest.ok_or(anyhow::anyhow!("none yet")))
                .await
        };
        assert_eq!(digest(odd).await?, digest(leader).await?);
        assert_eq!(cluster.client_of(odd)?.list("/").await?, ["another", "long-name"]);
        Ok(())
    });
}

#[test]
fn m6_a_namenode_with_two_peers_addresses_swapped_misleads_nobody() {
    on_cluster_with(steady(), async |cluster| {
        let (leader, [confused, third]) = cluster.roles().await?;
        let peer = |node| cluster.node_setting(confused, &format!("trimaran.namenode.peer-address.dev.{node}"));
        let (first, second) = (format!(">{}<", peer(leader)?), format!(">{}<", peer(third)?));
        cluster.kill(&[confused]).await?;
        edit_site(cluster, confused, |site| {
            site.replace(&first, "\0").replace(&second, &first).replace('\0', &second)
        })?;
        cluster.restart(&[confused]).await?;
        cluster.client()?.affirm(&calls::mkdirs("/kept")).await?;
        catch_up(cluster, confused).await?;

        let refusal = cluster.client_of(confused)?.exists("/kept").await.unwrap_err();
        assert!(format!("{refusal:#}").contains("out of reach"), "{refusal:#}");
        assert_eq!(cluster.leader().await?, leader);
        Ok(())
    });
}

#[test]
fn m6_a_directory_serves_one_process_and_its_clone_is_no_second_replica() {
    on_cluster_with(steady().datanodes(2), async |cluster| {
        for (node, role) in [("nn1", "namenode"), ("dn1", "datanode")] {
            let conf = cluster.scratch(&format!("{node}-again"));
            succeed(cluster.command("cp").arg("-r").arg(cluster.dir().join(node).join("conf")).arg(&conf)).await?;
            let complaint = fail(cluster.trimaran(role)?.arg("--conf").arg(conf)).await?;
            assert!(complaint.contains("in use"), "{complaint}");
        }
        cluster.kill(&["dn2"]).await?;
        sdk(cluster)?.write_file(&"/file".parse()?, b"data").await?;

        let [original, clone] = ["dn1", "dn2"].map(|node| cluster.volume_dir(node, 1));
        fs::remove_dir_all(&clone)?;
        cluster.pause(&["dn1"]).await?;
        succeed(cluster.command("cp").arg("-r").arg(original).arg(clone)).await?;
        cluster.resume(&["dn1"])?;
        cluster.restart(&["dn2"]).await?;
        await_log(cluster, "dn2", "is already running at", 1).await?;
        assert_eq!(Admin::of(cluster)?.blocks("/file").await?[0].live, 1);
        Ok(())
    });
}

#[test]
fn m6_nodes_are_found_again_at_new_addresses() {
    on_cluster_with(steady().datanodes(1), async |cluster| {
        sdk(cluster)?.write_file(&"/file".parse()?, b"data").await?;
        let (transfer, peer) =
            (cluster.transfer_address("dn1")?, cluster.node_setting("nn1", "trimaran.namenode.peer-address.dev.nn1")?);
        let nodes = ["nn1", "nn2", "nn3", "dn1"];
        cluster.kill(&nodes).await?;
        let moved = |site: String, address: &str| site.replace(address, &address.replace("127.0.0.1", "127.0.0.2"));
        nodes.iter().try_for_each(|node| edit_site(cluster, node, |site| moved(moved(site, &peer), &transfer)))?;
        // Without nn3, the moved namenode is needed for a quorum.
        cluster.restart(&["nn1", "nn2", "dn1"]).await?;
        let mut client = cluster.client()?;
        assert_bytes(&until_ok("the file to be read", async || client.read_file("/file").await).await?, b"data");
        assert_eq!(client.locate("/file").await?.blocks[0].datanodes[0].address.ip, "127.0.0.2");
        Ok(())
    });
}

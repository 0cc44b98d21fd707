//! Summarising and deleting a tree that takes many edits to reclaim.

use anyhow::{Result, ensure};
use trimaran_proto::hadoop::LocatedBlock;
use trimaran_tests::light::{Client, calls, read_replica};
use trimaran_tests::{Cluster, NAMENODES, wait_for};

use crate::support::*;

const FILES_PER_DIRECTORY: usize = 1000;

/// Each directory has one file with a block, by which to tell that it has been reclaimed.
async fn plant(client: &mut Client, root: &str, directories: usize) -> Result<Vec<(u64, LocatedBlock)>> {
    let mut markers = Vec::new();
    for directory in (0..directories).map(|number| format!("{root}/{}/{number}", number % 4)) {
        let empties: Vec<_> = (1..FILES_PER_DIRECTORY).map(|file| format!("{directory}/{file}")).collect();
        client.create_empty_files(&empties).await?;
        let marker = format!("{directory}/marker");
        client.write_file(&marker, b"x").await?;
        markers.push((client.status(&marker).await?.id(), client.locate(&marker).await?.blocks.remove(0)));
    }
    Ok(markers)
}

/// Checks that no namenode shows any part of a deleted tree, reclaimed or not.
async fn ensure_unlinked(cluster: &Cluster, root: &str, markers: &[(u64, LocatedBlock)]) -> Result<()> {
    for namenode in NAMENODES {
        let mut client = cluster.client_of(namenode)?;
        ensure!(!client.exists(root).await?, "{namenode} still shows {root}");
        for (id, _) in markers {
            let found = client.call(&calls::locations(&format!("/.reserved/.inodes/{id}"))).await;
            ensure_refused(found, trimaran_proto::ErrorKind::NotFound)?;
        }
    }
    Ok(())
}

/// Makes ordinary calls until no datanode has any of the blocks.
async fn await_reclaimed(cluster: &Cluster, markers: &[(u64, LocatedBlock)]) -> Result<()> {
    let (mut bystander, dialer) = (cluster.client()?, Default::default());
    for (_, located) in markers {
        for datanode in &located.datanodes {
            wait_for("a replica to be deleted", LONG / 10, async || {
                bystander.affirm(&calls::mkdirs("/bystander")).await?;
                bystander.affirm(&calls::delete("/bystander")).await?;
                let refusal = read_replica(&dialer, datanode, &located.block, 0..1).await.err();
                let refused = |error| matches!(error, trimaran_proto::transfer::TransferError::Refused { .. });
                Ok(refusal.and_then(|error| error.downcast().ok()).is_some_and(refused).then_some(()))
            })
            .await?;
        }
    }
    Ok(())
}

async fn delete_two_trees(cluster: &Cluster, directories: usize) -> Result<()> {
    let mut client = cluster.client_of(cluster.leader().await?)?;
    client.write_file("/kept", b"kept").await?;
    let calm = plant(&mut client, "/calm", directories).await?;
    let crashed = plant(&mut client, "/crashed", directories).await?;
    let term = describe(cluster, "nn1").await?.term;
    let summary = client.call(&calls::content_summary("/calm")).await?.summary;
    let expected = [directories * FILES_PER_DIRECTORY, directories + 5, directories, 3 * directories];
    assert_eq!([summary.files, summary.directories, summary.length, summary.space], expected.map(|n| n as u64));

    client.affirm(&calls::delete("/calm")).await?;
    ensure_unlinked(cluster, "/calm", &calm).await?;
    await_reclaimed(cluster, &calm).await?;
    assert_eq!(describe(cluster, "nn1").await?.term, term, "there was an election");

    client.affirm(&calls::delete("/crashed")).await?;
    cluster.crash().await?;
    cluster.launch().await?;
    ensure_unlinked(cluster, "/crashed", &crashed).await?;
    await_reclaimed(cluster, &crashed).await?;
    let mut client = cluster.client()?;
    let summary = client.call(&calls::content_summary("/")).await?.summary;
    assert_eq!([summary.files, summary.directories, summary.length], [1, 1, 4]);
    ensure_replicas_hold(&mut client, "/kept", b"kept").await
}

#[test]
fn o1_a_big_tree_goes_in_one_step_and_is_reclaimed_across_a_crash() {
    on_cluster_with(steady(), async |cluster| delete_two_trees(cluster, 8).await);
}

#[test]
#[ignore = "creates two million files"]
fn o1_a_million_files_go_in_one_step_and_are_reclaimed_across_a_crash() {
    on_cluster_for(LONG, steady(), async |cluster| delete_two_trees(cluster, 1000).await);
}

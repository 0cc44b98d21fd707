//! Storage that an earlier release wrote opens whole. The archives in `tests/formats` never change.

use trimaran_tests::process::succeed;
use trimaran_tests::programs;

use crate::support::*;

/// Version 1 was killed with `/stored` in a checkpoint, `/logged` only in the log, and `/logged/open` flushed.
#[test]
fn a_cluster_in_the_formats_of_version_1_serves_all_that_it_held() {
    on_cluster(async |cluster| {
        cluster.stop(rustix::process::Signal::TERM).await?;
        std::fs::remove_dir_all(cluster.dir())?;
        std::fs::create_dir(cluster.dir())?;
        let archive = programs::source("tests/formats/version-1.tar.gz");
        succeed(cluster.command("tar").arg("-xzf").arg(archive).arg("-C").arg(cluster.dir())).await?;
        cluster.launch().await?;

        let mut client = cluster.client()?;
        for directory in ["/stored", "/logged"] {
            ensure_replicas_hold(&mut client, &format!("{directory}/small-é"), b"small\n").await?;
            ensure_replicas_hold(&mut client, &format!("{directory}/large"), &b"large\n".repeat(200_000)).await?;
            let file = format!("{directory}/large");
            let acl = succeed(&mut dfs(cluster, &["-getfacl", &file])).await?;
            let xattrs = succeed(&mut dfs(cluster, &["-getfattr", "-d", &file])).await?;
            assert!(acl.contains("user:alice:rw-") && xattrs.contains("user.colour=\"blue\""), "{acl}{xattrs}");
        }
        let summary = client.call(&trimaran_tests::light::calls::content_summary("/stored")).await?.summary;
        assert_eq!((summary.files, summary.length, summary.name_quota), (2, 1_200_006, 100));
        recover(&mut client, "/logged/open").await?;
        ensure_replicas_hold(&mut client, "/logged/open", b"flushed\n").await?;
        client.append_file("/stored/small-é", b"more").await?;
        ensure_replicas_hold(&mut client, "/stored/small-é", b"small\nmore").await
    });
}

//! Permission checks that the comparison with HDFS does not reach.

use trimaran_proto::ErrorKind;
use trimaran_proto::hadoop::{RenameRequest, SetOwnerRequest};
use trimaran_tests::light::calls::{self, Call};

use crate::support::*;

#[test]
fn groups_come_from_the_operating_system() {
    on_cluster(async |cluster| {
        let id = tokio::process::Command::new("id").args(["-gn", "daemon"]).output().await?;
        let group = Some(String::from_utf8(id.stdout)?.trim().to_owned());
        let mut root = cluster.client()?;
        root.affirm(&calls::mkdirs("/shared")).await?;
        root.call(&Call::<_>::new("setOwner", SetOwnerRequest { path: "/shared".into(), owner: None, group })).await?;
        root.call(&calls::set_permission("/shared", 0o770)).await?;
        cluster.client_as("daemon")?.affirm(&calls::mkdirs("/shared/ours")).await?;
        let stranger = cluster.client_as("no such user")?.call(&calls::mkdirs("/shared/theirs")).await;
        ensure_refused(stranger, ErrorKind::AccessDenied)
    });
}

#[test]
fn a_rename_cannot_enter_a_closed_directory_or_replace_a_sticky_entry() {
    on_cluster(async |cluster| {
        let (mut root, mut alice) = (cluster.client()?, cluster.client_as("alice")?);
        root.affirm(&calls::mkdirs("/closed")).await?;
        root.call(&calls::set_permission("/closed", 0o776)).await?;
        root.call(&calls::set_permission("/", 0o1777)).await?;
        root.write_file("/roots", b"precious").await?;
        alice.write_file("/hers", b"").await?;

        ensure_refused(alice.call(&calls::rename("/hers", "/closed")).await, ErrorKind::AccessDenied)?;
        let over =
            RenameRequest { source: "/hers".into(), target: "/roots".into(), overwrite: Some(true), to_trash: None };
        ensure_refused(alice.call(&Call::<_>::new("rename2", over)).await, ErrorKind::AccessDenied)?;
        ensure_replicas_hold(&mut root, "/roots", b"precious").await
    });
}

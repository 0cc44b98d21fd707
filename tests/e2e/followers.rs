//! Any namenode answers.

use trimaran_proto::ErrorKind;
use trimaran_tests::light::{Attempt, Connection, Refusal, calls};

use crate::support::*;

#[test]
fn a_follower_reads_every_write_that_was_acknowledged() {
    on_cluster_with(steady(), async |cluster| {
        let (leader, [first, second]) = cluster.roles().await?;
        let mut writer = cluster.client_of(leader)?;
        let mut readers = [cluster.client_of(first)?, cluster.client_of(second)?];
        for number in 0..200 {
            let (path, reader) = (format!("/{number}"), &mut readers[number % 2]);
            writer.affirm(&calls::mkdirs(&path)).await?;
            assert!(reader.exists(&path).await?, "{path} is not there yet");
            writer.affirm(&calls::delete(&path)).await?;
            assert!(!reader.exists(&path).await?, "{path} is still there");
        }
        Ok(())
    });
}

#[test]
fn a_follower_bounces_a_first_attempt_and_names_the_leader() {
    on_cluster_with(steady(), async |cluster| {
        let (leader, [follower, _]) = cluster.roles().await?;
        let mut connection = cluster.connect(follower).await?;
        let (attempt, mkdirs) = (Attempt::fresh(), calls::mkdirs("/made"));
        let refusal: Refusal = connection.call_as(&attempt, &mkdirs).await.unwrap_err().downcast()?;
        assert_eq!(refusal.class, ErrorKind::Standby.java_class());
        let address = cluster.rpc_address(leader)?.to_string();
        assert!(refusal.message.contains(leader) || refusal.message.contains(&address), "{refusal}");
        assert!(!cluster.client()?.exists("/made").await?);

        // The bounce is not remembered as the call's outcome.
        assert!(connection.call_as(&attempt.retry(), &mkdirs).await?.verdict);
        assert!(cluster.client()?.exists("/made").await?);
        Ok(())
    });
}

#[test]
fn a_follower_forwards_lease_renewals_and_calls_that_count_no_retries() {
    on_cluster_with(steady(), async |cluster| {
        let (_, [follower, _]) = cluster.roles().await?;
        let mut connection = cluster.connect(follower).await?;
        connection.call(&calls::renew_lease("anyone")).await?;
        // The Go client leaves the count out, which reads as -1.
        let uncounted = Attempt { retry_count: -1, ..Attempt::fresh() };
        assert!(connection.call_as(&uncounted, &calls::mkdirs("/made")).await?.verdict);
        Ok(())
    });
}

#[test]
fn a_forwarded_call_keeps_its_caller_and_its_retry_key() {
    on_cluster_with(steady(), async |cluster| {
        let (leader, [follower, _]) = cluster.roles().await?;
        let mut superuser = cluster.client()?;
        superuser.affirm(&calls::mkdirs("/alice")).await?;
        superuser.call(&calls::set_owner("/alice", "alice")).await?;

        let mut alice = Connection::open(cluster.rpc_address(follower)?, "alice").await?;
        let denied = alice.call_as(&Attempt::fresh().retry(), &calls::mkdirs("/elsewhere")).await;
        ensure_refused(denied, ErrorKind::AccessDenied)?;
        let (attempt, create) = (Attempt::fresh().retry(), calls::create("/alice/file", "holder"));
        let created = alice.call_as(&attempt, &create).await?;
        assert_eq!(superuser.status("/alice/file").await?.owner, "alice");

        let mut alice = Connection::open(cluster.rpc_address(leader)?, "alice").await?;
        assert_eq!(alice.call_as(&attempt.retry(), &create).await?, created);
        Ok(())
    });
}

#[test]
fn calls_are_held_through_an_election() {
    on_cluster(async |cluster| {
        let (leader, [first, second]) = cluster.roles().await?;
        let (mut writer, mut reader) = (cluster.connect(first).await?, cluster.client_of(second)?);
        cluster.kill(&[leader]).await?;
        let (attempt, mkdirs) = (Attempt::fresh().retry(), calls::mkdirs("/made"));
        let (made, root) = tokio::try_join!(writer.call_as(&attempt, &mkdirs), reader.exists("/"))?;
        assert!(made.verdict && root);
        Ok(())
    });
}

#[test]
fn one_connection_carries_thousands_of_calls_at_once() {
    on_cluster_with(steady(), async |cluster| {
        let mut connection = cluster.connect(cluster.leader().await?).await?;
        let mut names: Vec<String> = (0..2500).map(|number| number.to_string()).collect();
        let all = names.iter().map(|name| calls::mkdirs(&format!("/many/{name}")));
        let made = |reply: trimaran_proto::hadoop::VerdictReply| {
            assert!(reply.verdict);
            Ok(())
        };
        connection.call_all(names.len(), all, made).await?;
        names.sort();
        assert_eq!(cluster.client()?.list("/many").await?, names);
        Ok(())
    });
}

#[test]
fn a_connection_is_still_read_after_more_replies_at_once_than_it_may_buffer() {
    on_cluster_with(steady(), async |cluster| {
        let paths: Vec<String> = (0..1000).map(|number| format!("/wide/{number:0200}")).collect();
        cluster.client()?.create_empty_files(&paths).await?;
        // One read barrier releases them all.
        let mut connection = cluster.connect(cluster.roles().await?.1[0]).await?;
        for _ in 0..3 {
            let listed = |reply: trimaran_proto::hadoop::ListingReply| {
                assert_eq!(reply.page.unwrap().entries.len(), paths.len());
                Ok(())
            };
            connection.call_all(60, (0..60).map(|_| calls::listing("/wide", "")), listed).await?;
        }
        Ok(())
    });
}

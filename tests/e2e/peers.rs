//! Who gets into the peer port, and credentials that change while the nodes serve.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use futures_util::stream;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::Channel;
use tonic::{Code, Request};
use trimaran_peer::{Authority, Credentials, Role};
use trimaran_proto::api::namenode_client::NamenodeClient;
use trimaran_proto::api::{Revocation, mutation};
use trimaran_proto::datanode::sessions_client::SessionsClient;
use trimaran_proto::net::{self, Addressee};
use trimaran_proto::{FsPath, Timestamp};
use trimaran_tests::light::calls;
use trimaran_tests::{Cluster, NAMENODES, eventually};

use crate::backups::{back_up, with_backups};
use crate::namenodes::{admin, admin_of, data_of};
use crate::support::*;

/// As in `meta/schema/raft.proto`.
#[derive(prost::Message)]
struct VoteRequest {
    #[prost(message, required, tag = "1")]
    vote: (),
}

/// What `namenode` serves to the holder of `credentials`.
async fn services(cluster: &Cluster, namenode: &str, credentials: Option<&Credentials>) -> Result<Vec<&'static str>> {
    let endpoint = net::grpc_endpoint(&cluster.peer_address(namenode)?)?.connect_timeout(LONG);
    let channel: Channel = credentials.map_or_else(|| endpoint.connect_lazy(), |it| it.channel(&endpoint));
    let addressed = InterceptedService::new(channel.clone(), Addressee::new(cluster.id()?, namenode));

    let mut raft = tonic::client::Grpc::new(addressed.clone());
    let (path, codec) = ("/trimaran.raft.Peer/RequestVote".parse()?, tonic_prost::ProstCodec::<_, ()>::default());
    let vote =
        raft.ready().await.is_ok() && raft.unary(Request::new(VoteRequest::default()), path, codec).await.is_ok();
    // Only the service itself complains that no heartbeat came.
    let session = SessionsClient::new(channel).join(stream::empty()).await;
    let report = session.is_err_and(|status| status.code() == Code::InvalidArgument);
    let forward = NamenodeClient::new(addressed).converse(stream::empty()).await.is_ok();
    let served = [("vote", vote), ("report", report), ("forward", forward)];
    Ok(served.into_iter().filter_map(|(name, served)| served.then_some(name)).collect())
}

async fn revoke(cluster: &Cluster, node: &str, issued_before: Timestamp) -> Result<()> {
    sdk(cluster)?.call(mutation::Kind::Revoke(Revocation { node: node.into(), issued_before })).await?;
    Ok(())
}

fn file_of(cluster: &Cluster, node: &str) -> PathBuf {
    cluster.dir().join(node).join("conf/credentials.pem")
}

async fn await_datanodes(cluster: &Cluster, namenode: &str, count: u32) -> Result<()> {
    let what = format!("{namenode} to have {count} datanodes");
    eventually(&what, async || Ok(describe(cluster, namenode).await?.live_datanodes == count)).await
}

#[test]
fn only_the_right_credentials_vote_report_or_forward() {
    on_cluster_with(steady().datanodes(0), async |cluster| {
        let (namenode, datanode) = (cluster.enrol(Role::Namenode, "nn9")?, cluster.enrol(Role::Datanode, "dn9")?);
        // Another cluster's, though it claims our id.
        let (id, foreign_file) = (cluster.id()?, cluster.scratch("foreign.pem"));
        let authority = Authority::create(&cluster.scratch("foreign-authority.pem"), id)?;
        authority.issue(&foreign_file, Role::Namenode, &"nn1".into(), LONG)?;
        let foreign = Credentials::of_namenode(foreign_file, id, "nn1".into());
        foreign.load()?;

        for target in NAMENODES {
            assert_eq!(services(cluster, target, Some(&namenode)).await?, ["vote", "forward"]);
            assert_eq!(services(cluster, target, Some(&datanode)).await?, ["report"]);
            assert_eq!(services(cluster, target, Some(&foreign)).await?, [""; 0]);
            assert_eq!(services(cluster, target, None).await?, [""; 0]);
            await_log(cluster, target, "refused a connection", 1).await?;
        }
        for name in ["nn9", "dn9"] {
            revoke(cluster, name, Timestamp::now()).await?;
        }
        for target in NAMENODES {
            catch_up(cluster, target).await?;
            assert_eq!(services(cluster, target, Some(&namenode)).await?, [""; 0]);
            assert_eq!(services(cluster, target, Some(&datanode)).await?, [""; 0]);
            assert_eq!(services(cluster, target, Some(&cluster.enrol(Role::Datanode, "dn9")?)).await?, ["report"]);
        }
        Ok(())
    });
}

#[test]
fn revoked_nodes_are_cut_off_until_they_are_enrolled_again() {
    on_cluster_with(steady().quick_death(), async |cluster| {
        let (leader, [revoked, other]) = cluster.roles().await?;
        revoke(cluster, "dn1", Timestamp::now()).await?;
        await_datanodes(cluster, leader, 2).await?;
        cluster.issue(&file_of(cluster, "dn1"), Role::Datanode, "dn1")?;
        await_datanodes(cluster, leader, 3).await?;

        revoke(cluster, revoked, Timestamp::now()).await?;
        await_log(cluster, leader, "cannot reach a namenode", 1).await?;
        let stalled = async || {
            cluster.client_of(leader)?.affirm(&calls::mkdirs(&format!("/{}", fastrand::u64(..)))).await?;
            let applied = describe(cluster, leader).await?.applied_index;
            Ok(describe(cluster, revoked).await?.applied_index + 20 < applied)
        };
        eventually("the revoked namenode to fall behind", stalled).await?;
        await_datanodes(cluster, revoked, 0).await?;
        cluster.kill(&[other]).await?;
        let hurried = sdk(cluster)?.with_timeout(Duration::from_secs(5));
        ensure!(hurried.mkdirs(&FsPath::parse("/minority")?).await.is_err(), "a revoked namenode made a majority");

        cluster.issue(&file_of(cluster, revoked), Role::Namenode, revoked)?;
        eventually("a majority again", async || Ok(hurried.mkdirs(&FsPath::parse("/majority")?).await.is_ok())).await?;
        await_datanodes(cluster, revoked, 3).await
    });
}

#[test]
fn a_revocation_outlasts_a_restart_and_the_restore_of_an_earlier_backup() {
    with_backups(&[], async |cluster, dir| {
        let (revoked, other) = (cluster.enrol(Role::Datanode, "dn8")?, cluster.enrol(Role::Datanode, "dn9")?);
        let ensure_only_other_gets_in = async || {
            eventually("nn1 to listen", async || Ok(services(cluster, "nn1", Some(&other)).await? == ["report"]))
                .await?;
            ensure!(services(cluster, "nn1", Some(&revoked)).await?.is_empty(), "a revoked node got in");
            Ok(())
        };
        let backup = back_up(cluster).await?;
        revoke(cluster, "dn8", Timestamp::now()).await?;
        let noted =
            [data_of(cluster, "nn1").join("revoked.json"), dir.join(format!("revoked-{}-nn2.json", cluster.id()?))];
        eventually("the revocation to be noted", async || Ok(noted.iter().all(|file| file.exists()))).await?;
        cluster.kill(&NAMENODES).await?;
        // Alone, it cannot apply its log.
        cluster.restart(&["nn1"]).await?;
        ensure_only_other_gets_in().await?;

        cluster.kill(&["nn1"]).await?;
        NAMENODES.iter().try_for_each(|namenode| fs::remove_dir_all(data_of(cluster, namenode)))?;
        admin_of(cluster, "nn1", &format!("backup restore {backup} --yes")).await?.expect(0, &[]);
        cluster.restart(&["nn1"]).await?;
        ensure_only_other_gets_in().await
    });
}

#[test]
fn nodes_take_up_renewed_credentials_and_outlast_a_broken_file() {
    on_cluster_with(steady(), async |cluster| {
        let (nodes, mut client) = (cluster.nodes(), cluster.client()?);
        for node in &nodes {
            fs::write(file_of(cluster, node), "-----BEGIN")?;
        }
        for node in &nodes {
            await_log(cluster, node, "keeping those in force", 1).await?;
        }
        assert_eq!(services(cluster, "nn1", Some(&cluster.enrol(Role::Datanode, "dn9")?)).await?, ["report"]);

        let mut renewed = Vec::new();
        for node in &nodes {
            let role = if NAMENODES.contains(&node.as_str()) { Role::Namenode } else { Role::Datanode };
            renewed.push(cluster.issue(&file_of(cluster, node), role, node)?);
        }
        for identity in &renewed {
            // These last for only a day.
            await_log(cluster, &identity.name, "is cut off at expiry", 1).await?;
            if identity.role == Role::Namenode {
                assert_eq!(describe(cluster, &identity.name).await?.certificate_expires, Some(identity.expires));
            }
        }
        eventually("the status to warn of a datanode's", async || {
            Ok(admin(cluster, "status").await?.text.contains("The certificate of datanode"))
        })
        .await?;
        // Every connection that is open was made with the old ones.
        let joins = cluster.log("dn1").matches("joined a namenode").count();
        for identity in &renewed {
            revoke(cluster, &identity.name, identity.issued).await?;
        }
        eventually("new sessions", async || {
            client.affirm(&calls::mkdirs(&format!("/{}", fastrand::u64(..)))).await?;
            Ok(cluster.log("dn1").matches("joined a namenode").count() >= joins + NAMENODES.len())
        })
        .await?;
        for namenode in NAMENODES {
            catch_up(cluster, namenode).await?;
            await_datanodes(cluster, namenode, 3).await?;
        }
        client.write_file("/after", b"renewed").await?;
        ensure_replicas_hold(&mut client, "/after", b"renewed").await
    });
}

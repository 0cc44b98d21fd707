use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;
use std::time::Duration;

use tempfile::TempDir;
use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use trimaran_proto::ClusterId;
use trimaran_proto::net::{self, PeerDialer};

use super::*;

const HOUR: Duration = Duration::from_hours(1);

struct Cluster {
    id: ClusterId,
    authority: Authority,
    dir: TempDir,
}

impl Cluster {
    fn new(id: ClusterId) -> Self {
        let dir = tempfile::tempdir().unwrap();
        Authority::create(&dir.path().join("authority.pem"), id).unwrap();
        Self { id, authority: Authority::open(&dir.path().join("authority.pem"), id).unwrap(), dir }
    }

    fn enrol(&self, role: Role, name: &str, validity: Duration) -> Credentials {
        let path = self.dir.path().join(format!("{role}.pem"));
        self.authority.issue(&path, role, &name.into(), validity).unwrap();
        let credentials = match role {
            Role::Namenode => Credentials::of_namenode(path, self.id, name.into()),
            Role::Datanode => Credentials::of_datanode(path, self.id),
        };
        credentials.load().unwrap();
        credentials
    }
}

/// What the server makes of the client, and the client's channel if it got one.
async fn meet(client: &Credentials, server: &Credentials) -> (Option<Accepted>, Option<tonic::transport::Channel>) {
    let listener = net::listen(([127, 0, 0, 1], 0).into()).unwrap();
    let endpoint = net::grpc_endpoint(&listener.local_addr().unwrap().to_string()).unwrap().connect_timeout(HOUR);
    let accepting = async {
        let (socket, address) = listener.accept().await.unwrap();
        server.accept(socket, address).await
    };
    tokio::join!(accepting, async { client.dial(endpoint).await.ok() })
}

#[tokio::test]
async fn each_end_judges_the_other() {
    let id = ClusterId::random();
    let (ours, theirs) = (Cluster::new(id), Cluster::new(id));
    let (namenode, datanode) = (ours.enrol(Role::Namenode, "nn1", HOUR), ours.enrol(Role::Datanode, "a/b é", HOUR));
    let (accepted, channel) = meet(&datanode, &namenode).await;
    assert!(channel.is_some());
    assert_eq!(accepted.map(|accepted| accepted.peer), datanode.identity());
    assert_eq!(datanode.identity().unwrap().name, "a/b é".into());

    assert!(meet(&theirs.enrol(Role::Datanode, "dn1", HOUR), &namenode).await.0.is_none());
    assert!(meet(&datanode, &theirs.enrol(Role::Namenode, "nn1", HOUR)).await.1.is_none());
    assert!(meet(&namenode, &datanode).await.1.is_none(), "a datanode passed for a namenode");

    let other = ours.enrol(Role::Namenode, "nn2", HOUR);
    namenode.heed_revocations(|peer| peer.name == "nn2".into());
    assert!(meet(&other, &namenode).await.0.is_none());
    assert!(meet(&namenode, &other).await.1.is_none());
}

/// Unlike a node of another cluster, these clients accept the server, so the refusal is the server's own.
#[tokio::test]
async fn the_server_needs_a_certificate_from_its_own_authority() {
    let id = ClusterId::random();
    let (ours, theirs) = (Cluster::new(id), Cluster::new(id));
    let (namenode, foreign) = (ours.enrol(Role::Namenode, "nn1", HOUR), theirs.enrol(Role::Namenode, "nn1", HOUR));
    let parts = |credentials: &Credentials| keys::Parts::parse(&fs::read(credentials.path()).unwrap()).unwrap();
    let mut roots = rustls::RootCertStore::empty();
    roots.add(parts(&namenode).authority).unwrap();
    let provider = namenode.keys().unwrap().client.crypto_provider().clone();
    for (shown, is_accepted) in [(Some(&namenode), true), (Some(&foreign), false), (None, false)] {
        let builder = rustls::ClientConfig::builder_with_provider(provider.clone())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_root_certificates(roots.clone());
        let config = match shown.map(parts) {
            Some(shown) => builder.with_client_auth_cert(vec![shown.certificate], shown.key).unwrap(),
            None => builder.with_no_client_auth(),
        };
        let listener = net::listen(([127, 0, 0, 1], 0).into()).unwrap();
        let outgoing = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
        let (incoming, address) = listener.accept().await.unwrap();
        let name = identity::NAMENODE_DNS_NAME.try_into().unwrap();
        let connecting = TlsConnector::from(Arc::new(config)).connect(name, outgoing);
        let (accepted, connected) = tokio::join!(namenode.accept(incoming, address), connecting);
        assert_eq!((connected.is_ok(), accepted.is_some()), (true, is_accepted));
    }
}

#[tokio::test]
async fn a_connection_ends_with_its_certificate() {
    let cluster = Cluster::new(ClusterId::random());
    let namenode = cluster.enrol(Role::Namenode, "nn1", HOUR);
    let datanode = cluster.enrol(Role::Datanode, "dn1", Duration::from_secs(4));
    let (accepted, _channel) = meet(&datanode, &namenode).await;
    let error = accepted.unwrap().stream.read_to_end(&mut Vec::new()).await.unwrap_err();
    assert!(error.to_string().ends_with("has expired"), "{error}");
    let restarted = Credentials::of_datanode(datanode.path().into(), cluster.id);
    assert!(matches!(restarted.load().unwrap_err().problem, Problem::Expired(_)));
}

#[test]
fn only_a_sound_file_for_the_same_node_is_taken_up() {
    let cluster = Cluster::new(ClusterId::random());
    let namenode = cluster.enrol(Role::Namenode, "nn1", HOUR);
    let (path, first) = (namenode.path(), namenode.identity());
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let text = fs::read_to_string(path).unwrap();
    cluster.authority.issue(path, Role::Namenode, &"nn2".into(), HOUR).unwrap();
    let other = fs::read_to_string(path).unwrap();
    let key_end = |text: &str| text.find("-----BEGIN CERT").unwrap();
    let mismatched = format!("{}{}", &other[..key_end(&other)], &text[key_end(&text)..]);
    for bad in ["", &text[..text.len() - 40], &other, &mismatched] {
        fs::write(path, bad).unwrap();
        assert!(namenode.load().is_err(), "{bad}");
        assert_eq!(namenode.identity(), first);
    }
    let renewed = cluster.authority.issue(path, Role::Namenode, &"nn1".into(), 2 * HOUR).unwrap();
    namenode.load().unwrap();
    assert_eq!(namenode.identity(), Some(renewed));

    let misplaced = Authority::open(&cluster.dir.path().join("authority.pem"), ClusterId::random()).unwrap();
    assert!(misplaced.issue(path, Role::Namenode, &"nn1".into(), HOUR).is_err());
    assert_eq!(Identity::read(path).ok(), namenode.identity());
}

#[test]
fn keys_are_of_the_documented_kind() {
    let cluster = Cluster::new(ClusterId::random());
    cluster.enrol(Role::Datanode, "dn1", HOUR);
    for file in ["authority.pem".into(), format!("{}.pem", Role::Datanode)] {
        let key = rcgen::KeyPair::from_pem(&fs::read_to_string(cluster.dir.path().join(file)).unwrap()).unwrap();
        assert_eq!(key.algorithm(), &rcgen::PKCS_ECDSA_P256_SHA256);
    }
}

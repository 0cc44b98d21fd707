use std::path::Path;

use openraft::StorageError;
use openraft::testing::log::{StoreBuilder, Suite};
use tempfile::TempDir;
use trimaran_peer::Credentials;
use trimaran_proto::ClusterId;
use trimaran_proto::data_dir::DataDir;

use super::log::LogStore;
use super::machine::StateMachine;
use super::types::{Position, Types};
use super::{LOG_DIR, RaftNode, STATE_DIR, Stopped, wire};
use crate::config::Config;

struct OnDisk;

impl StoreBuilder<Types, LogStore, StateMachine, TempDir> for OnDisk {
    async fn build(&self) -> Result<(TempDir, LogStore, StateMachine), StorageError<Types>> {
        let dir = tempfile::tempdir().unwrap();
        let log = LogStore::open(&dir.path().join("log")).unwrap();
        let machine = StateMachine::open(&dir.path().join("state"), 1 << 20, None).unwrap();
        Ok((dir, log, machine))
    }
}

#[tokio::test]
async fn the_stores_pass_openrafts_storage_suite() {
    Suite::test_all(OnDisk).await.unwrap();
}

/// A state as of entry `stored`, and a log that has been purged up to entry `purged`.
fn write_data(dir: &Path, stored: u64, purged: u64) {
    let id = |index| wire::LogId { term: 3, index };
    let position = Position { last_log_id: Some(id(stored).into()), ..Position::default() };
    StateMachine::open(&dir.join(STATE_DIR), 1 << 20, None).unwrap().rewrite(position, |_| {}).unwrap();
    let vote = wire::Vote { term: 4, candidate: 1, granted_by_quorum: false };
    LogStore::create_after(&dir.join(LOG_DIR), id(purged), vote).unwrap();
}

/// With one thread, Raft's own task has not run by the time of the question.
#[tokio::test(flavor = "current_thread")]
async fn a_namenode_with_data_is_not_empty_even_in_its_first_moment() {
    let (home, cluster, address) = (tempfile::tempdir().unwrap(), ClusterId::random(), ([127, 0, 0, 1], 0).into());
    DataDir::format(home.path(), "namenode", &[]).unwrap();
    write_data(home.path(), 5, 5);
    let config = Config {
        cluster,
        name: "nn1".into(),
        dir: home.path().into(),
        rpc_address: address,
        trusted: Default::default(),
        peer_address: address,
        credentials: Credentials::of_namenode("unused".into(), cluster, "nn1".into()),
        members: Vec::new(),
        superuser: "root".into(),
        settings: Default::default(),
    };
    let node = RaftNode::start(1, DataDir::open(home.path(), "namenode").unwrap().into(), &config).await.unwrap();
    assert_eq!((node.is_empty(), node.stored_term()), (false, 4));
}

#[test]
fn a_log_carries_a_state_on_only_from_where_that_ends() {
    let [joined, gapped] = [(5, 5), (5, 9)].map(|(stored, purged)| {
        let dir = tempfile::tempdir().unwrap();
        write_data(dir.path(), stored, purged);
        dir
    });
    let as_backup = || Stopped::open(joined.path(), true).unwrap();
    assert_eq!(as_backup().with_log_of(joined.path()).unwrap().check_reachable(None).unwrap(), 5);
    assert!(as_backup().with_log_of(gapped.path()).is_err());

    let gapped = Stopped::open(gapped.path(), false).unwrap();
    assert!(gapped.check_reachable(None).unwrap_err().to_string().contains("the state is damaged"));
    assert_eq!(gapped.check_reachable(Some(5)).unwrap(), 5);
}

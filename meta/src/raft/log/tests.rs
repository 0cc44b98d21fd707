use std::os::unix::fs::FileExt;
use std::path::Path;

use openraft::RaftLogReader;
use openraft::storage::{RaftLogStorage, RaftLogStorageExt};

use super::LogStore;
use super::segment::{BLOCK_BYTES, SEGMENT_BYTES, segment_path};
use crate::raft::types::{Entry, Vote};
use crate::raft::wire;

fn entry(term: u64, index: u64, bytes: usize) -> Entry {
    let edits = Some(vec![index as u8 | 1; bytes].into());
    wire::Entry { id: wire::LogId { term, index }, edits, membership: None }.into_entry().unwrap()
}

async fn write(dir: &Path, entries: &[Entry]) {
    let mut log = LogStore::open(dir).unwrap();
    for entry in entries {
        log.blocking_append([entry.clone()]).await.unwrap();
    }
}

async fn read(dir: &Path) -> std::io::Result<Vec<Entry>> {
    LogStore::open(dir)?.reader().try_get_log_entries(..).await
}

fn segments(dir: &Path) -> usize {
    std::fs::read_dir(dir).unwrap().filter(|entry| entry.as_ref().unwrap().path().extension().is_some()).count()
}

/// Where the edits of each entry made by `entry` lie in a segment, give or take a few bytes.
fn find_edits(dir: &Path, segment: u64, index: u64) -> u64 {
    let bytes = std::fs::read(segment_path(dir, segment)).unwrap();
    bytes.windows(64).position(|window| window == [index as u8 | 1; 64]).unwrap() as u64
}

fn overwrite(dir: &Path, segment: u64, offset: u64, bytes: &[u8]) {
    let file = std::fs::File::options().write(true).open(segment_path(dir, segment)).unwrap();
    file.write_all_at(bytes, offset).unwrap();
}

#[tokio::test]
async fn entries_votes_truncations_and_purges_survive_reopening_across_segments() {
    let dir = tempfile::tempdir().unwrap();
    let mut entries: Vec<_> = (0..40).map(|index| entry(1, index, 1 << 20)).collect();
    let vote = Vote::new_committed(2, 3);
    let mut log = LogStore::open(dir.path()).unwrap();
    log.save_vote(&vote).await.unwrap();
    for entry in &entries {
        log.blocking_append([entry.clone()]).await.unwrap();
    }
    assert!(log.reader().try_get_log_entries(..).await.unwrap() == entries, "old entries come from disk");
    assert_eq!(log.reader().limited_get_log_entries(3, 40).await.unwrap().len(), 1);
    log.truncate_after(Some(entries[29].log_id)).await.unwrap();
    entries.splice(30.., [entry(2, 30, 10)]);
    log.blocking_append([entries[30].clone()]).await.unwrap();
    let before = segments(dir.path());
    log.purge(entries[19].log_id).await.unwrap();
    drop(log);
    assert!(segments(dir.path()) < before);
    assert!(read(dir.path()).await.unwrap() == entries[20..]);
    assert_eq!(LogStore::open(dir.path()).unwrap().reader().read_vote().await.unwrap(), Some(vote));
}

#[tokio::test]
async fn a_torn_tail_is_dropped_and_written_over() {
    let dir = tempfile::tempdir().unwrap();
    let entries = [entry(1, 0, 100), entry(1, 1, 10), entry(1, 2, 3 * BLOCK_BYTES)];
    write(dir.path(), &entries).await;
    // The frame's first block reached the disk, and nothing after it did.
    let torn_from = find_edits(dir.path(), 1, 2).next_multiple_of(BLOCK_BYTES as u64);
    overwrite(dir.path(), 1, torn_from, &[0; 8 * BLOCK_BYTES]);
    assert_eq!(read(dir.path()).await.unwrap(), entries[..2]);
    write(dir.path(), &[entry(2, 2, 10)]).await;
    assert_eq!(read(dir.path()).await.unwrap()[2], entry(2, 2, 10));
}

#[tokio::test]
async fn damage_to_what_was_synced_is_an_error() {
    let flip_in_the_middle = |dir: &Path| overwrite(dir, 2, find_edits(dir, 2, 4), b"x");
    let flip_in_the_last_frame_of_a_segment = |dir: &Path| overwrite(dir, 1, SEGMENT_BYTES, b"x");
    let lose_the_first_segment = |dir: &Path| std::fs::remove_file(segment_path(dir, 1)).unwrap();
    let cut_a_segment_short = |dir: &Path| {
        let file = std::fs::File::options().write(true).open(segment_path(dir, 2)).unwrap();
        file.set_len(2 * BLOCK_BYTES as u64).unwrap();
    };
    let damages: [fn(&Path); 4] =
        [flip_in_the_middle, flip_in_the_last_frame_of_a_segment, lose_the_first_segment, cut_a_segment_short];
    for damage in damages {
        let dir = tempfile::tempdir().unwrap();
        let sizes = [5 << 20, 5 << 20, 100, 100, 100, 100, 100];
        write(dir.path(), &(0..).zip(sizes).map(|(index, bytes)| entry(1, index, bytes)).collect::<Vec<_>>()).await;
        assert_eq!(read(dir.path()).await.unwrap().len(), sizes.len());
        damage(dir.path());
        let error = read(dir.path()).await.unwrap_err();
        assert!(error.to_string().contains("the edit log is damaged"), "{error}");
    }
}

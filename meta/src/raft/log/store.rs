//! The log as openraft sees it.

use std::fmt::Debug;
use std::io;
use std::ops::RangeBounds;
use std::path::Path;
use std::sync::Arc;

use openraft::storage::{IOFlushed, LogState, RaftLogStorage};
use openraft::{OptionalSend, RaftLogReader};
use parking_lot::Mutex;
use tokio::sync::oneshot;
use trimaran_proto::data_dir::create_dir_durably;

use super::index::{Index, Slot};
use super::replay::{replay, segment_numbers};
use super::writer::{Job, Writer};
use crate::fatal::OrStop;
use crate::raft::types::{Entry, LogId, Types, Vote};
use crate::raft::wire::{self, Record, Records, record};
use crate::worker::Worker;

/// The entries in one message to a follower, unless the first alone is larger.
const MESSAGE_BYTES: usize = 1 << 20;

pub struct LogStore {
    reader: LogReader,
    writer: Worker<Job>,
}

#[derive(Clone)]
pub struct LogReader {
    index: Arc<Mutex<Index>>,
}

impl LogStore {
    pub fn exists(dir: &Path) -> bool {
        segment_numbers(dir).is_ok_and(|numbers| !numbers.is_empty())
    }

    pub fn open(dir: &Path) -> io::Result<Self> {
        create_dir_durably(dir)?;
        let (index, segments) = replay(dir)?;
        let index = Arc::new(Mutex::new(index));
        let writer = Writer::new(dir, index.clone(), segments)?;
        let writer = Worker::start("log", |jobs| writer.run(&jobs).or_stop("write the edit log"))?;
        Ok(Self { reader: LogReader { index }, writer })
    }

    /// Makes a log whose entries up to `purged` are in the state. It blocks.
    pub fn create_after(dir: &Path, purged: wire::LogId, vote: wire::Vote) -> io::Result<()> {
        let (log, (done, durable)) = (Self::open(dir)?, std::sync::mpsc::channel());
        log.submit([record::Kind::Vote(vote), record::Kind::Purged(purged)].into_iter(), move || {
            done.send(()).unwrap_or(())
        });
        durable.recv().map_err(io::Error::other)
    }

    pub fn reader(&self) -> LogReader {
        self.reader.clone()
    }

    /// The records can be read at once; `done` is called when they are durable.
    fn submit(&self, kinds: impl Iterator<Item = record::Kind>, done: impl FnOnce() + Send + 'static) {
        let mut index = self.reader.index.lock();
        let records = kinds.inspect(|kind| index.note(kind)).map(|kind| Record { kind: Some(kind) }).collect();
        drop(index);
        self.writer.send(Job { records, done: Box::new(done) });
    }

    async fn write(&self, kind: record::Kind) -> io::Result<()> {
        let (done, durable) = oneshot::channel();
        self.submit(std::iter::once(kind), move || done.send(()).unwrap_or(()));
        durable.await.map_err(io::Error::other)
    }
}

impl RaftLogStorage<Types> for LogStore {
    type LogReader = LogReader;

    async fn get_log_state(&mut self) -> io::Result<LogState<Types>> {
        let index = self.reader.index.lock();
        Ok(LogState { last_purged_log_id: index.purged.map(Into::into), last_log_id: index.last().map(Into::into) })
    }

    async fn get_log_reader(&mut self) -> LogReader {
        self.reader()
    }

    async fn save_vote(&mut self, vote: &Vote) -> io::Result<()> {
        self.write(record::Kind::Vote((*vote).into())).await
    }

    async fn append<I>(&mut self, entries: I, flushed: IOFlushed<Types>) -> io::Result<()>
    where
        I: IntoIterator<Item = Entry> + OptionalSend,
        I::IntoIter: OptionalSend,
    {
        let records = entries.into_iter().map(|entry| record::Kind::Entry(entry.into()));
        self.submit(records, move || flushed.io_completed(Ok(())));
        Ok(())
    }

    async fn truncate_after(&mut self, last_kept: Option<LogId>) -> io::Result<()> {
        self.write(record::Kind::TruncateFrom(last_kept.map_or(0, |id| id.index + 1))).await
    }

    async fn purge(&mut self, up_to: LogId) -> io::Result<()> {
        self.write(record::Kind::Purged(up_to.into())).await
    }
}

impl LogReader {
    /// Reads the log of a stopped namenode, and changes nothing.
    pub fn open(dir: &Path) -> io::Result<Self> {
        Ok(Self { index: Arc::new(Mutex::new(replay(dir)?.0)) })
    }

    pub fn last(&self) -> Option<wire::LogId> {
        self.index.lock().last()
    }

    pub fn purged(&self) -> Option<wire::LogId> {
        self.index.lock().purged
    }

    /// The highest in the vote and the entries.
    pub fn term(&self) -> u64 {
        let index = self.index.lock();
        index.vote.map(|vote| vote.term).max(index.last().map(|id| id.term)).unwrap_or_default()
    }

    /// Blocks.
    pub fn each_entry(
        &self,
        indexes: impl RangeBounds<u64>,
        mut visit: impl FnMut(Entry) -> io::Result<()>,
    ) -> io::Result<()> {
        let slots: Vec<Slot> = self.index.lock().slots(indexes).cloned().collect();
        slots.chunks(64).try_for_each(|slots| load(slots.into())?.into_iter().try_for_each(&mut visit))
    }

    /// Rises with the space that the log takes on disk, and never falls.
    pub fn bytes_written(&self) -> u64 {
        self.index.lock().bytes_written
    }

    async fn read(&self, range: impl RangeBounds<u64>, bytes_max: usize) -> io::Result<Vec<Entry>> {
        let mut bytes = 0_usize;
        let within_limit = |slot: &&Slot| {
            let before = bytes;
            bytes += slot.bytes;
            before == 0 || bytes <= bytes_max
        };
        let slots: Vec<Slot> = self.index.lock().slots(range).take_while(within_limit).cloned().collect();
        if slots.iter().all(|slot| slot.entry.is_some()) {
            return load(slots);
        }
        tokio::task::spawn_blocking(|| load(slots)).await?
    }
}

/// Takes each entry from memory, or else from its frame, which is read once for all that it holds.
fn load(slots: Vec<Slot>) -> io::Result<Vec<Entry>> {
    let mut frame = Records::default();
    let find = |frame: &Records, id: wire::LogId| {
        frame.records.iter().find_map(|record| match &record.kind {
            Some(record::Kind::Entry(entry)) if entry.id == id => Some(entry.clone()),
            _ => None,
        })
    };
    let load_one = |slot: Slot| {
        let mut entry = slot.entry.or_else(|| find(&frame, slot.id));
        if let (None, Some((segment, extent))) = (&entry, slot.frame) {
            frame = segment.read_frame(extent)?;
            entry = find(&frame, slot.id);
        }
        entry
            .ok_or_else(|| io::Error::other(format!("entry {} is not where it was written", slot.id.index)))?
            .into_entry()
    };
    slots.into_iter().map(load_one).collect()
}

impl RaftLogReader<Types> for LogReader {
    async fn try_get_log_entries<R>(&mut self, range: R) -> io::Result<Vec<Entry>>
    where
        R: RangeBounds<u64> + Clone + Debug + OptionalSend,
    {
        self.read(range, usize::MAX).await
    }

    async fn limited_get_log_entries(&mut self, start: u64, end: u64) -> io::Result<Vec<Entry>> {
        self.read(start..end, MESSAGE_BYTES).await
    }

    async fn read_vote(&mut self) -> io::Result<Option<Vote>> {
        Ok(self.index.lock().vote.map(Into::into))
    }
}

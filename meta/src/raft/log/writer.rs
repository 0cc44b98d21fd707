//! The thread that writes the log, syncing in groups.

use std::collections::VecDeque;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use parking_lot::Mutex;
use trimaran_proto::data_dir::sync_dir;

use super::index::Index;
use super::replay::{Written, entry_ids};
use super::segment::{Blocks, SEGMENT_BYTES, Segment, preallocate, segment_path};
use crate::raft::wire::{LogId, Record, Records, Vote, record};
use crate::watchdog::Watchdog;

/// After this much quiet, an empty frame is written. Damage to the frame before it can then no
/// longer be mistaken for a torn write.
const SEAL_AFTER: Duration = Duration::from_millis(200);
/// Bounds a frame; each job is itself bounded by what Raft sends in one message.
const JOBS_PER_FRAME_MAX: usize = 64;
/// Far beyond a slow sync, which must not stop every namenode at once.
const WRITE_SECONDS_MAX: u32 = 60;
const SPARE_FILE: &str = "spare";

pub struct Job {
    pub records: Vec<Record>,
    /// Called once the records are durable.
    pub done: Box<dyn FnOnce() + Send>,
}

pub struct Writer {
    dir: PathBuf,
    index: Arc<Mutex<Index>>,
    current: Written,
    /// Oldest first.
    earlier: VecDeque<Written>,
    /// What is on disk. The index runs ahead of it.
    vote: Option<Vote>,
    purged: Option<LogId>,
    spare: Option<JoinHandle<io::Result<()>>>,
    blocks: Blocks,
}

impl Writer {
    pub fn new(dir: &Path, index: Arc<Mutex<Index>>, mut segments: Vec<Written>) -> io::Result<Self> {
        let current = match segments.pop() {
            Some(last) => last,
            None => preallocate(&dir.join(SPARE_FILE)).and_then(|()| start_segment(dir, 1, Vec::new()))?,
        };
        let (vote, purged) = Some(index.lock()).map_or((None, None), |index| (index.vote, index.purged));
        let (dir, earlier, blocks) = (dir.into(), segments.into(), Blocks::default());
        Ok(Self { dir, index, current, earlier, vote, purged, spare: None, blocks })
    }

    /// Returns when the log is dropped, or at the first error, after which nothing may be acknowledged.
    pub fn run(mut self, jobs: &Receiver<Job>) -> io::Result<()> {
        let watchdog = Watchdog::start("write the edit log", WRITE_SECONDS_MAX)?;
        loop {
            let first = match jobs.recv_timeout(SEAL_AFTER) {
                Err(RecvTimeoutError::Timeout) => {
                    watchdog.watch(|| self.write(&Records::default())).map(|()| jobs.recv().ok())?
                }
                received => received.ok(),
            };
            let Some(first) = first else { return self.spare.map_or(Ok(()), finish) };
            let (mut records, mut waiting) = (Records::default(), Vec::new());
            for job in std::iter::once(first).chain(jobs.try_iter()).take(JOBS_PER_FRAME_MAX) {
                records.records.extend(job.records);
                waiting.push(job.done);
            }
            watchdog.watch(|| self.write(&records))?;
            waiting.into_iter().for_each(|done| done());
            watchdog.watch(|| self.remove_purged_segments())?;
        }
    }

    fn write(&mut self, records: &Records) -> io::Result<()> {
        if self.current.end >= SEGMENT_BYTES / 2 && self.spare.is_none() {
            let path = self.dir.join(SPARE_FILE);
            self.spare = Some(thread::Builder::new().spawn(move || preallocate(&path))?);
        }
        if self.current.end >= SEGMENT_BYTES {
            self.roll()?;
        }
        let extent = self.current.segment.write_frame(self.current.end, records, &mut self.blocks)?;
        self.current.end = extent.end();
        for record in &records.records {
            match &record.kind {
                Some(record::Kind::Entry(entry)) => {
                    self.current.highest_index = self.current.highest_index.max(Some(entry.id.index));
                }
                Some(record::Kind::Vote(vote)) => self.vote = Some(*vote),
                Some(record::Kind::Purged(id)) => self.purged = Some(*id),
                _ => {}
            }
        }
        self.index.lock().note_frame(&self.current.segment, extent, entry_ids(records));
        Ok(())
    }

    /// The new segment restates the vote and the purge point, so that the old ones can go.
    fn roll(&mut self) -> io::Result<()> {
        self.spare.take().map_or(Ok(()), finish)?;
        let opening = [
            Some(record::Kind::PreviousEnd(self.current.end)),
            self.vote.map(record::Kind::Vote),
            self.purged.map(record::Kind::Purged),
        ];
        let opening = opening.into_iter().flatten().map(|kind| Record { kind: Some(kind) }).collect();
        let next = start_segment(&self.dir, self.current.segment.number + 1, opening)?;
        self.earlier.push_back(std::mem::replace(&mut self.current, next));
        Ok(())
    }

    /// One segment at a time, oldest first: a crash leaves no gap, and writes are not held up.
    fn remove_purged_segments(&mut self) -> io::Result<()> {
        let purged = self.purged.map(|id| id.index);
        if let Some(oldest) = self.earlier.pop_front_if(|oldest| oldest.highest_index <= purged) {
            fs::remove_file(&oldest.segment.path)?;
            sync_dir(&self.dir)?;
        }
        Ok(())
    }
}

fn finish(spare: JoinHandle<io::Result<()>>) -> io::Result<()> {
    spare.join().unwrap_or_else(|_| Err(io::Error::other("preallocating a log segment panicked")))
}

/// Turns the spare file into a segment that begins with `opening`.
fn start_segment(dir: &Path, number: u64, opening: Vec<Record>) -> io::Result<Written> {
    let mut segment = Segment::open(&dir.join(SPARE_FILE), number, getrandom::u64().map_err(io::Error::other)?)?;
    let extent = segment.write_frame(0, &Records { records: opening }, &mut Blocks::default())?;
    let spare = std::mem::replace(&mut segment.path, segment_path(dir, number));
    fs::rename(spare, &segment.path)?;
    sync_dir(dir)?;
    Ok(Written { segment: Arc::new(segment), end: extent.end(), highest_index: None })
}

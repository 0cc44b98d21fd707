//! Finalized replicas that no leader has yet committed to its state.
//!
//! A report is stored in the same commit that finalizes its replica, and joins the queue after it.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use prost::Message;
use tokio::sync::watch;
use trimaran_proto::{BlockId, api};

use super::index::{Changes, Index, Key};
use crate::error::IndexError;

pub struct Reports {
    index: Arc<Index>,
    next_number: AtomicU64,
    queue: Mutex<Queue>,
    added: watch::Sender<()>,
}

#[derive(Default)]
struct Queue {
    /// With their positions, which rise from 1 in the order of joining.
    reports: VecDeque<(u64, Report)>,
    last_position: u64,
}

pub struct Report {
    number: u64,
    block: api::Block,
}

impl Reports {
    pub(super) fn load(index: Arc<Index>) -> Result<Self, IndexError> {
        let reports =
            Self { index, next_number: AtomicU64::new(0), queue: Mutex::default(), added: watch::Sender::new(()) };
        for entry in reports.index.reports() {
            let (number, value) = entry?;
            let block = api::Block::decode(&*value).map_err(|error| IndexError(format!("report {number}: {error}")))?;
            reports.next_number.store(number + 1, Ordering::Relaxed);
            reports.enqueue(Report { number, block });
        }
        Ok(reports)
    }

    pub(super) fn prepare(&self, block: api::Block, changes: &mut Changes) -> Report {
        let number = self.next_number.fetch_add(1, Ordering::Relaxed);
        changes.entries.push((Key::Report(number), Some(block.encode_to_vec())));
        Report { number, block }
    }

    pub(super) fn enqueue(&self, report: Report) {
        let mut queue = self.queue.lock();
        let position = queue.last_position + 1;
        queue.last_position = position;
        queue.reports.push_back((position, report));
        drop(queue);
        self.added.send_replace(());
    }

    pub(super) fn backlog(&self) -> usize {
        self.queue.lock().reports.len()
    }

    /// Withdraws the reports of a replica that is being deleted.
    pub(super) fn withdraw(&self, block: BlockId) {
        self.queue.lock().reports.retain(|(_, report)| {
            if report.block.id == block {
                self.index.delete_in_passing([Key::Report(report.number)]);
            }
            report.block.id != block
        });
    }

    pub fn subscribe(&self) -> watch::Receiver<()> {
        self.added.subscribe()
    }

    /// Up to `count_max` reports that come after `position`, and the position of the last.
    pub fn after(&self, position: u64, count_max: usize) -> Option<(Vec<api::Block>, u64)> {
        let queue = self.queue.lock();
        let start = queue.reports.partition_point(|(at, _)| *at <= position);
        let batch = queue.reports.range(start..).take(count_max);
        let reached = batch.clone().next_back()?.0;
        Some((batch.map(|(_, report)| report.block).collect(), reached))
    }

    /// Forgets what a leader has committed. A crash before the next commit only repeats the reports.
    pub fn retire_through(&self, position: u64) {
        let mut queue = self.queue.lock();
        let count = queue.reports.partition_point(|(at, _)| *at <= position);
        self.index.delete_in_passing(queue.reports.drain(..count).map(|(_, report)| Key::Report(report.number)));
    }
}

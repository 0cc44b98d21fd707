//! A thread that works through a queue of jobs.

use std::io;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, JoinHandle};

use crate::fatal::OrStop;

/// Dropping it waits for the queued jobs, so that nobody can reopen files that the thread still uses.
pub struct Worker<J> {
    jobs: Sender<J>,
    thread: Option<JoinHandle<()>>,
}

impl<J: Send + 'static> Worker<J> {
    pub fn start(name: &str, work: impl FnOnce(Receiver<J>) + Send + 'static) -> io::Result<Self> {
        let (jobs, queue) = mpsc::channel();
        Ok(Self { jobs, thread: Some(thread::Builder::new().name(name.into()).spawn(|| work(queue))?) })
    }

    pub fn send(&self, job: J) {
        self.jobs.send(job).or_stop("reach a background thread");
    }
}

impl<J> Drop for Worker<J> {
    fn drop(&mut self) {
        self.jobs = mpsc::channel().0;
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

//! The way back to a caller, from whichever task finishes its call.

use std::sync::Arc;

use parking_lot::Mutex;
use prost::Message;
use tokio::sync::Notify;

use super::fields::Fields;
use super::frame;
use super::wire::reply_header::{Detail, Status};
use crate::{ClientId, FsError};

/// A connection stops reading while it has this many calls unanswered or reply bytes unsent.
const CALLS_IN_FLIGHT_MAX: usize = 1024;
const UNSENT_BYTES_MAX: usize = 4 << 20;

/// Replies that wait for their connection to send them, all in one write.
#[derive(Default)]
pub(super) struct Outbox {
    state: Mutex<OutboxState>,
    pub(super) filled: Notify,
}

#[derive(Default)]
struct OutboxState {
    unsent: Vec<u8>,
    in_flight: usize,
}

impl Outbox {
    pub(super) fn has_room(&self) -> bool {
        let state = self.state.lock();
        state.in_flight < CALLS_IN_FLIGHT_MAX && state.unsent.len() < UNSENT_BYTES_MAX
    }

    /// Trades an empty buffer for the unsent replies.
    pub(super) fn swap(&self, buffer: &mut Vec<u8>) {
        std::mem::swap(&mut self.state.lock().unsent, buffer);
    }
}

/// Answers one call, once. Dropped unused, it answers with an error so that no caller waits for ever.
pub struct Responder {
    outbox: Option<Arc<Outbox>>,
    call_id: i32,
    client: Option<ClientId>,
    retry_count: Option<i32>,
}

impl Responder {
    pub(super) fn new(outbox: &Arc<Outbox>, call_id: i32, client: Option<ClientId>, retry_count: Option<i32>) -> Self {
        outbox.state.lock().in_flight += 1;
        Self { outbox: Some(outbox.clone()), call_id, client, retry_count }
    }

    /// `state_id` is the index of the last edit that the reply reflects.
    pub fn reply(self, body: &impl Message, state_id: Option<u64>) {
        self.reply_with(|output| frame::put_delimited(output, body), state_id);
    }

    /// As `reply`, with a `body` that appends a length-delimited message.
    pub fn reply_with(mut self, body: impl FnOnce(&mut Vec<u8>), state_id: Option<u64>) {
        self.send(Status::Success, |header| state_id.into_iter().for_each(|id| header.number(9, id)), body);
    }

    pub fn refuse(mut self, error: &FsError) {
        self.send_error(Status::Error, Detail::Application, error.kind().java_class(), error.message.clone());
    }

    pub fn no_such_method(mut self, protocol: &str, method: &str) {
        let message = format!("Unknown method {method} called on {protocol} protocol.");
        self.send_error(Status::Error, Detail::NoSuchMethod, "org.apache.hadoop.ipc.RpcNoSuchMethodException", message);
    }

    pub fn no_such_protocol(mut self, protocol: &str) {
        let class = "org.apache.hadoop.ipc.RpcNoSuchProtocolException";
        self.send_error(Status::Error, Detail::NoSuchProtocol, class, format!("Unknown protocol: {protocol}"));
    }

    pub(super) fn send_error(&mut self, status: Status, detail: Detail, class: &str, message: String) {
        let error = |header: &mut Fields<'_>| {
            header.bytes(4, class);
            header.bytes(5, message);
            header.number(6, detail as u32);
        };
        self.send(status, error, |_| {});
    }

    /// Field numbers are those of `ReplyHeader`.
    fn send(&mut self, status: Status, more_header: impl FnOnce(&mut Fields<'_>), body: impl FnOnce(&mut Vec<u8>)) {
        let Some(outbox) = self.outbox.take() else { return };
        let mut state = outbox.state.lock();
        let was_empty = state.unsent.is_empty();
        frame::put(&mut state.unsent, |output| {
            Fields::new(output).delimited(|header| {
                header.number(1, self.call_id as u32);
                header.number(2, status as u32);
                header.number(3, frame::VERSION);
                self.client.iter().for_each(|client| header.bytes(7, client.to_bytes()));
                self.retry_count.iter().for_each(|count| header.number(8, (count << 1 ^ count >> 31) as u32));
                more_header(header);
            });
            body(output);
        });
        state.in_flight -= 1;
        drop(state);
        if was_empty {
            outbox.filled.notify_one();
        }
    }
}

pub(super) const SERVER_EXCEPTION: &str = "org.apache.hadoop.ipc.RpcServerException";

impl Drop for Responder {
    fn drop(&mut self) {
        if self.outbox.is_some() {
            self.send_error(Status::Error, Detail::Server, SERVER_EXCEPTION, "the server dropped the call".into());
        }
    }
}

//! The way back to a caller, from whichever task finishes its call.

use std::sync::Arc;

use parking_lot::Mutex;
use prost::Message;
use prost::encoding::{self, WireType};
use tokio::sync::Notify;

use super::frame;
use super::wire::ReplyHeader;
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
        self.send(ReplyHeader { state_id: state_id.map(|id| id as i64), ..ReplyHeader::default() }, body);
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
        let header = ReplyHeader {
            status: status.into(),
            detail: Some(detail.into()),
            exception_class: Some(class.into()),
            message: Some(message),
            ..ReplyHeader::default()
        };
        self.send(header, |_| {});
    }

    fn send(&mut self, mut header: ReplyHeader, body: impl FnOnce(&mut Vec<u8>)) {
        let Some(outbox) = self.outbox.take() else { return };
        header.call_id = self.call_id as u32;
        header.rpc_version = Some(frame::VERSION.into());
        header.retry_count = self.retry_count;
        let mut state = outbox.state.lock();
        let was_empty = state.unsent.is_empty();
        frame::put(&mut state.unsent, |output| {
            put_header(output, &header, self.client);
            body(output);
        });
        state.in_flight -= 1;
        drop(state);
        if was_empty {
            outbox.filled.notify_one();
        }
    }
}

/// Writes the client id as the header's last field, which spares every reply an allocation.
fn put_header(output: &mut Vec<u8>, header: &ReplyHeader, client: Option<ClientId>) {
    const CLIENT_ID_FIELD: u32 = 7;
    let client = client.map(ClientId::to_bytes);
    let client: &[u8] = client.as_ref().map_or(&[], |id| id);
    encoding::encode_varint((header.encoded_len() + 2 + client.len()) as u64, output);
    header.encode_raw(output);
    encoding::encode_key(CLIENT_ID_FIELD, WireType::LengthDelimited, output);
    output.push(client.len() as u8);
    output.extend_from_slice(client);
}

pub(super) const SERVER_EXCEPTION: &str = "org.apache.hadoop.ipc.RpcServerException";

impl Drop for Responder {
    fn drop(&mut self) {
        if self.outbox.is_some() {
            self.send_error(Status::Error, Detail::Server, SERVER_EXCEPTION, "the server dropped the call".into());
        }
    }
}

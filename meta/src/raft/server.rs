//! Raft's calls from other namenodes.

use std::sync::Arc;

use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use openraft::raft::{TransferLeaderError, TransferLeaderRequest};
use tonic::{Request, Response, Status, Streaming};

use super::machine::Raft;
use super::patience::Elections;
use super::snapshot;
use super::wire::peer_server::Peer;
use super::wire::{AppendReply, AppendRequest, SnapshotPiece, TransferReply, TransferRequest, Vote, VoteReply};
use super::wire::{Presence, VoteRequest, transfer_reply};
use crate::store::Store;

pub struct RaftServer {
    pub(super) raft: Raft,
    pub(super) store: Store,
    pub(super) elections: Arc<Elections>,
}

fn failed(error: impl ToString) -> Status {
    Status::internal(error.to_string())
}

#[tonic::async_trait]
impl Peer for RaftServer {
    type AppendStream = BoxStream<'static, Result<AppendReply, Status>>;

    async fn append(&self, call: Request<Streaming<AppendRequest>>) -> Result<Response<Self::AppendStream>, Status> {
        // The first broken request ends the stream, and the leader starts another.
        let requests = call.into_inner().map(|request| request.ok()?.try_into().ok());
        let requests = tokio_stream::StreamExt::map_while(requests, std::convert::identity);
        let elections = self.elections.clone();
        let replies = self.raft.stream_append(requests).map(move |result| {
            if matches!(result, Ok(Ok(_))) {
                elections.note_leader_heard();
            }
            result.map(Into::into).map_err(failed)
        });
        Ok(Response::new(replies.boxed()))
    }

    async fn request_vote(&self, call: Request<VoteRequest>) -> Result<Response<VoteReply>, Status> {
        Ok(Response::new(self.raft.vote(call.into_inner().into()).await.map_err(failed)?.into()))
    }

    async fn pre_vote(&self, call: Request<VoteRequest>) -> Result<Response<VoteReply>, Status> {
        Ok(Response::new(self.raft.pre_vote(call.into_inner().into()).await.map_err(failed)?.into()))
    }

    async fn transfer_leadership(&self, call: Request<TransferRequest>) -> Result<Response<TransferReply>, Status> {
        let TransferRequest { from, to, last } = call.into_inner();
        let request = TransferLeaderRequest::new(from.into(), to, last.map(Into::into));
        self.elections.note_leader_gone();
        let mut reply = TransferReply::default();
        match self.raft.handle_transfer_leader(request).await.map_err(failed)? {
            Ok(()) => {}
            Err(TransferLeaderError::VoteChanged { actual, .. }) => reply.changed_vote = Some(actual.into()),
            Err(TransferLeaderError::LogNotFlushed { actual, .. }) => {
                reply.behind = Some(transfer_reply::Behind { flushed: actual.map(Into::into) });
            }
        }
        Ok(Response::new(reply))
    }

    async fn ping(&self, _: Request<Presence>) -> Result<Response<Presence>, Status> {
        Ok(Response::new(Presence {}))
    }

    async fn install_snapshot(&self, call: Request<Streaming<SnapshotPiece>>) -> Result<Response<Vote>, Status> {
        let (vote, snapshot) = snapshot::receive(call.into_inner(), &self.store).await.map_err(|error| {
            tracing::warn!(%error, "rejected a snapshot");
            if error.kind() == std::io::ErrorKind::InvalidData {
                Status::data_loss(error.to_string())
            } else {
                failed(error)
            }
        })?;
        Ok(Response::new(self.raft.install_full_snapshot(vote, snapshot).await.map_err(failed)?.vote.into()))
    }
}

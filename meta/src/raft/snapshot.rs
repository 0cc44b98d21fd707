//! A checkpoint as a stream of pieces, sent and received in bounded memory.

use std::fs::File;
use std::io::{self, Read};
use std::sync::Arc;

use tokio::io::AsyncWriteExt;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::Streaming;

use super::machine::Snapshot;
use super::types::{Vote, decode_position};
use super::wire::SnapshotPiece;
use super::wire::snapshot_piece::{Offer, offer};
use crate::fatal::OrStop;
use crate::store::{Checkpoint, Store};

const PIECE_BYTES: u64 = 1 << 20;

/// The offer, and then each file's bytes. Reading stops when the stream is dropped.
pub fn pieces(vote: Vote, checkpoint: Arc<Checkpoint>) -> ReceiverStream<SnapshotPiece> {
    let (sender, pieces) = mpsc::channel(2);
    tokio::task::spawn_blocking(move || send(vote, &checkpoint, &sender).or_stop("read a checkpoint"));
    pieces.into()
}

fn send(vote: Vote, checkpoint: &Checkpoint, sender: &mpsc::Sender<SnapshotPiece>) -> io::Result<()> {
    let files: Vec<_> = checkpoint.files()?.into_iter().map(|(name, bytes)| offer::File { name, bytes }).collect();
    let offer = Some(Offer { vote: vote.into(), files: files.clone() });
    if sender.blocking_send(SnapshotPiece { offer, data: None }).is_err() {
        return Ok(());
    }
    for offer::File { name, bytes } in files {
        let mut file = File::open(checkpoint.dir().join(name))?;
        for offset in (0..bytes).step_by(PIECE_BYTES as usize) {
            let mut data = vec![0; PIECE_BYTES.min(bytes - offset) as usize];
            file.read_exact(&mut data)?;
            if sender.blocking_send(SnapshotPiece { offer: None, data: Some(data.into()) }).is_err() {
                return Ok(());
            }
        }
    }
    Ok(())
}

/// Returns the sender's vote and a snapshot that is whole and has passed its checksums.
/// One that fails them gives `InvalidData`.
pub async fn receive(mut pieces: Streaming<SnapshotPiece>, store: &Store) -> io::Result<(Vote, Snapshot)> {
    let mut next = async || {
        let piece = pieces.message().await.map_err(io::Error::other)?;
        piece.ok_or_else(|| io::Error::other("the snapshot ended early"))
    };
    let offer = next().await?.offer.ok_or_else(|| io::Error::other("the snapshot began without an offer"))?;
    let checkpoint = store.incoming_checkpoint()?;
    for offer::File { name, bytes } in offer.files {
        if name.contains('/') {
            return Err(io::Error::other(format!("{name:?} is not a file name")));
        }
        let mut file = tokio::fs::File::create_new(checkpoint.dir().join(&name)).await?;
        let mut left = bytes;
        while left > 0 {
            let data = next().await?.data.unwrap_or_default();
            left =
                left.checked_sub(data.len() as u64).ok_or_else(|| io::Error::other(format!("{name:?} is too long")))?;
            file.write_all(&data).await?;
        }
        file.flush().await?;
        file.sync_all().await?;
    }
    let checkpoint = Arc::new(checkpoint);
    let unverified = checkpoint.clone();
    let position = tokio::task::spawn_blocking(move || unverified.verify()).await?;
    let position = position.map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error))?;
    Ok((offer.vote.into(), Snapshot { meta: decode_position(position)?, snapshot: checkpoint }))
}

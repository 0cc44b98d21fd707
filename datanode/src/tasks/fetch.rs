//! Copying a complete block into a volume, from another datanode or another volume.

use std::sync::Arc;
use std::time::{Duration, Instant};

use trimaran_proto::checksum::Checksum;
use trimaran_proto::datanode::Fetch;
use trimaran_proto::transfer::{BlockReader, ClientHeader, Dialer, TransferError};
use trimaran_proto::{ClusterId, api, hadoop};

use crate::error::ReplicaError;
use crate::threads::{in_background, off_runtime};
use crate::throttle::Throttle;
use crate::volume::{Contents, Incoming, Volume};
use crate::volumes::Volumes;

const LOCAL_PIECE_BYTES: u64 = 512 << 10;
/// A large copy rests after each piece for as long as that took, up to this. Idle priority alone is not enough:
/// a disk's own queue and the kernel's network work know nothing of it.
const REST_MAX: Duration = Duration::from_millis(10);

pub struct Fetcher {
    pub cluster: ClusterId,
    pub volumes: Arc<Volumes>,
    pub dialer: Dialer,
    pub throttle: Throttle,
}

pub enum FetchError {
    /// The source's replica is missing or wrong.
    BadSource(String),
    /// Nothing is known against the source's replica.
    Unreachable(String),
    Target(ReplicaError),
}

impl From<ReplicaError> for FetchError {
    fn from(error: ReplicaError) -> Self {
        Self::Target(error)
    }
}

impl From<TransferError> for FetchError {
    fn from(error: TransferError) -> Self {
        if error.is_corruption() || matches!(error, TransferError::Refused { .. }) {
            return Self::BadSource(error.to_string());
        }
        Self::Unreachable(format!("cannot read from the source: {error}"))
    }
}

fn local_failure(error: ReplicaError) -> FetchError {
    match error {
        ReplicaError::Io(_) | ReplicaError::Index(_) => FetchError::Unreachable(format!("the source volume: {error}")),
        _ => FetchError::BadSource(error.to_string()),
    }
}

enum Source {
    Remote(Box<BlockReader>),
    /// A read over the network could not name the volume.
    Local(Contents),
}

impl Fetcher {
    pub async fn fetch(&self, volume: &Arc<Volume>, order: Fetch) -> Result<(), FetchError> {
        let Fetch { block, source, .. } = order;
        let Some(replaced) = volume.place_for_copy(block).await? else { return Ok(()) };
        let is_local = source.datanode.id == self.volumes.datanode();
        let copying = async {
            let source =
                if is_local { self.open_local(block, source).await? } else { self.open_remote(block, source).await? };
            let copy = Incoming::new(volume.clone(), block, source.checksum(), replaced)?;
            self.copy(block, source, copy).await
        };
        let outcome = copying.await;
        if is_local && matches!(outcome, Err(FetchError::BadSource(_) | FetchError::Unreachable(_))) {
            self.volumes.suspect(block.id);
        }
        outcome
    }

    async fn copy(&self, block: api::Block, mut source: Source, mut copy: Incoming) -> Result<(), FetchError> {
        let is_local = matches!(source, Source::Local(_));
        while copy.length() < block.length {
            let (start, began) = (copy.length(), Instant::now());
            let step = async move { source.pour_piece(&mut copy).await.map(|()| (source, copy)) };
            (source, copy) = match (Incoming::is_large(block), is_local) {
                (true, _) => {
                    let outcome = in_background(step).await;
                    tokio::time::sleep(began.elapsed().min(REST_MAX)).await;
                    outcome
                }
                (false, true) => off_runtime(step).await,
                (false, false) => step.await,
            }?;
            self.throttle.pay(copy.length() - start).await;
        }
        Ok(copy.install().await?)
    }

    async fn open_remote(&self, block: api::Block, from: api::Location) -> Result<Source, FetchError> {
        let header = ClientHeader::new(hadoop::Block::new(self.cluster, block), "repair");
        let reader = BlockReader::open_uncached(&self.dialer, &from.datanode.into(), header, 0..block.length).await?;
        Ok(Source::Remote(reader.into()))
    }

    async fn open_local(&self, block: api::Block, from: api::Location) -> Result<Source, FetchError> {
        let volume = self.volumes.get(from.volume).map_err(|error| FetchError::Unreachable(error.to_string()))?;
        let snapshot = volume.unless_failed(volume.snapshot(block)).await.map_err(local_failure)?;
        if snapshot.record.length < block.length {
            return Err(FetchError::BadSource(format!("its replica has only {} bytes", snapshot.record.length)));
        }
        off_runtime(async move { snapshot.open() }).await.map(Source::Local).map_err(local_failure)
    }
}

impl Source {
    fn checksum(&self) -> Checksum {
        match self {
            Self::Remote(reader) => reader.checksum(),
            Self::Local(contents) => contents.record.checksum,
        }
    }

    /// Adds the next verified chunks to `copy`.
    async fn pour_piece(&mut self, copy: &mut Incoming) -> Result<(), FetchError> {
        match self {
            Self::Remote(reader) => {
                let packet = reader.next_packet().await?.ok_or(TransferError::Closed)?;
                copy.add(packet.data(), packet.checksums())?;
            }
            Self::Local(contents) => {
                let (start, chunk_bytes) = (copy.length(), contents.record.checksum.chunk_bytes() as u64);
                let piece = start..contents.record.length.min(start + LOCAL_PIECE_BYTES.next_multiple_of(chunk_bytes));
                let (data, checksums) = contents.verified(piece.clone()).map_err(local_failure)?;
                copy.add(&data, &checksums)?;
                contents.uncache(piece);
            }
        }
        Ok(())
    }
}

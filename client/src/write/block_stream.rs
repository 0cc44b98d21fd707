//! One block on its way through a pipeline. A task sends packets while it reads acks, and keeps an
//! idle pipeline open.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot};
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;
use trimaran_proto::transfer::{
    AckReceiver, Dialer, PacketHeader, PacketSender, Pipeline, PipelineError, TransferError,
};

/// Packets queued or unacked at once: enough to keep three datanodes busy, and all that a writer holds.
const WINDOW_PACKETS: usize = 16;

/// Dropping it breaks the pipeline off, and leaves the replicas unfinished.
pub(super) struct BlockStream {
    /// The window bounds it.
    queue: mpsc::UnboundedSender<Outgoing>,
    window: Arc<Semaphore>,
    next_sequence: i64,
    task: AbortOnDropHandle<Result<(), PipelineError>>,
}

struct Outgoing {
    data: Bytes,
    unacked: Unacked,
}

/// Dropping it frees its place in the window.
struct Unacked {
    header: PacketHeader,
    on_ack: Option<oneshot::Sender<()>>,
    _place: Option<OwnedSemaphorePermit>,
}

impl BlockStream {
    pub fn start(mut pipeline: Pipeline, dialer: Dialer, heartbeat_interval: Duration) -> Self {
        let (queue, queued) = mpsc::unbounded_channel();
        let task = tokio::spawn(async move {
            let (sent, unacked) = mpsc::unbounded_channel();
            let sending = async {
                // Only an ack can name the datanode at fault, so the verdict is left to the other half.
                let _ = send_packets(&mut pipeline.packets, queued, sent, heartbeat_interval).await;
                std::future::pending().await
            };
            tokio::select! {
                biased;
                () = sending => {}
                acked = take_acks(&mut pipeline.acks, unacked) => acked?,
            }
            pipeline.release(&dialer);
            Ok(())
        });
        Self {
            queue,
            window: Arc::new(Semaphore::new(WINDOW_PACKETS)),
            next_sequence: 0,
            task: AbortOnDropHandle::new(task),
        }
    }

    /// Queues a packet, once the window has room.
    pub async fn send(&mut self, offset: u64, data: Bytes) -> Result<(), PipelineError> {
        self.enqueue(PacketHeader { offset: offset as i64, ..PacketHeader::default() }, data, None).await
    }

    /// Sends a packet, and waits until every datanode has it, on disk if `sync`.
    pub async fn flush(&mut self, offset: u64, data: Bytes, sync: bool) -> Result<(), PipelineError> {
        let (on_ack, acked) = oneshot::channel();
        let header = PacketHeader { offset: offset as i64, sync: sync.then_some(true), ..PacketHeader::default() };
        self.enqueue(header, data, Some(on_ack)).await?;
        if acked.await.is_ok() { Ok(()) } else { Err(self.failure().await) }
    }

    /// Ends the block, and waits until every datanode has synced it.
    pub async fn finish(&mut self, length: u64) -> Result<(), PipelineError> {
        let header = PacketHeader { offset: length as i64, last: true, sync: Some(true), ..PacketHeader::default() };
        self.enqueue(header, Bytes::new(), None).await?;
        self.outcome().await
    }

    async fn enqueue(
        &mut self,
        header: PacketHeader,
        data: Bytes,
        on_ack: Option<oneshot::Sender<()>>,
    ) -> Result<(), PipelineError> {
        // A task that fails drops its packets, so this wait ends then too.
        let place = self.window.clone().acquire_owned().await.ok();
        let unacked =
            Unacked { header: PacketHeader { sequence: self.next_sequence, ..header }, on_ack, _place: place };
        self.next_sequence += 1;
        if self.queue.send(Outgoing { data, unacked }).is_ok() { Ok(()) } else { Err(self.failure().await) }
    }

    async fn outcome(&mut self) -> Result<(), PipelineError> {
        (&mut self.task).await.map_err(|error| TransferError::Io(error.into()))?
    }

    async fn failure(&mut self) -> PipelineError {
        self.outcome().await.err().unwrap_or(TransferError::Closed.into())
    }
}

async fn send_packets(
    sender: &mut PacketSender,
    mut queued: mpsc::UnboundedReceiver<Outgoing>,
    sent: mpsc::UnboundedSender<Unacked>,
    heartbeat_interval: Duration,
) -> Result<(), TransferError> {
    let (mut batch, mut packets) = (Vec::new(), Vec::new());
    loop {
        match timeout(heartbeat_interval, queued.recv_many(&mut batch, WINDOW_PACKETS)).await {
            Ok(0) => return Ok(()),
            Ok(_) => {}
            Err(_) => {
                let unacked = Unacked { header: PacketHeader::HEARTBEAT, on_ack: None, _place: None };
                batch.push(Outgoing { data: Bytes::new(), unacked });
            }
        }
        for Outgoing { data, unacked } in batch.drain(..) {
            packets.push((unacked.header, data));
            sent.send(unacked).map_err(|_| TransferError::Closed)?;
        }
        sender.send(&packets.iter().map(|(header, data)| (*header, &data[..])).collect::<Vec<_>>()).await?;
        if packets.last().is_some_and(|(header, _)| header.last) {
            return Ok(());
        }
        packets.clear();
    }
}

/// Succeeds only once the last packet of the block is acked.
async fn take_acks(acks: &mut AckReceiver, mut unacked: mpsc::UnboundedReceiver<Unacked>) -> Result<(), PipelineError> {
    while let Some(packet) = unacked.recv().await {
        let (expected, acked) = (packet.header.sequence, acks.next().await?);
        if acked != expected {
            return Err(TransferError::Protocol(format!("expected an ack of packet {expected}, not {acked}")).into());
        }
        if let Some(on_ack) = packet.on_ack {
            let _ = on_ack.send(());
        }
        if packet.header.last {
            return Ok(());
        }
    }
    Err(TransferError::Closed.into())
}

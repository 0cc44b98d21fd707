//! Hadoop's DataTransferProtocol, version 28: the only path that block data takes.
//!
//! [`Pipeline`] writes a block and [`BlockReader`] reads one, against Trimaran's datanodes or HDFS's.
//! Both get their connections from a [`Dialer`]. Datanodes build the server side from the same parts.

mod connection;
mod dialer;
mod error;
mod operation;
mod packet;
mod pipeline;
mod reader;

pub use connection::{Connection, Inbound, Outbound};
pub use dialer::Dialer;
pub use error::{PipelineError, TransferError};
pub use operation::Operation;
pub use packet::{HEARTBEAT_SEQUENCE, PACKET_BYTES_MAX, Packet, UNKNOWN_SEQUENCE};
pub use pipeline::{AckReceiver, PacketSender, Pipeline, Target};
pub use reader::BlockReader;
pub use wire::{ClientHeader, PacketHeader, Stage, Status, WriteBlock};

/// The messages of `schema/transfer.proto`.
pub mod wire {
    pub use super::generated::transfer::*;
}

/// Generated code finds the packages that it imports beside its own.
mod generated {
    use crate::{api, hadoop};

    pub mod transfer {
        tonic::include_proto!("trimaran.transfer");
    }
}

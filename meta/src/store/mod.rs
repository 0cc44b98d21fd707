//! The replicated state as tables of records: recent layers in memory above RocksDB.
//!
//! Invariant: RocksDB always holds the state at exactly one applied index, because a layer is stored
//! in one atomic and durable step. Only this module knows that the layers exist.

mod checkpoint;
mod database;
mod digest;
mod inode;
pub mod inspect;
mod key;
mod layer;
mod pages;
mod state;
mod storer;
pub mod tables;
#[cfg(test)]
mod tests;
mod young;

pub use checkpoint::Checkpoint;
pub use state::State;
pub use storer::{Store, View};

/// The messages of `schema/records.proto`.
pub mod records {
    pub use trimaran_proto::datanode::Finalized;

    tonic::include_proto!("trimaran.records");
}

//! Hadoop RPC, version 9: its framing, and a server that namenodes and datanodes share.

mod fields;
pub mod frame;
mod responder;
mod server;

pub use fields::Fields;
pub use responder::Responder;
pub use server::{Invocation, RpcHandler, serve_connection};

/// The messages of `schema/rpc.proto`.
pub mod wire {
    tonic::include_proto!("trimaran.rpc");
}

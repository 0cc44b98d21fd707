//! The messages of `schema/raft.proto`.

tonic::include_proto!("trimaran.raft");

//! What a namenode can be asked. The messages come from `schema/api.proto`.

use std::fmt;

pub use generated::*;

mod generated {
    tonic::include_proto!("trimaran.api");
}

/// The largest gRPC message. A page of a listing is far smaller; the locations of a file with a
/// hundred thousand blocks come close.
pub const MESSAGE_BYTES_MAX: usize = 64 << 20;

impl From<query::Kind> for Request {
    fn from(kind: query::Kind) -> Self {
        Self { kind: Some(request::Kind::Query(Query { kind: Some(kind) })) }
    }
}

impl From<mutation::Kind> for Request {
    fn from(kind: mutation::Kind) -> Self {
        Self { kind: Some(request::Kind::Mutation(Mutation { kind: Some(kind) })) }
    }
}

impl From<request::Kind> for Request {
    fn from(kind: request::Kind) -> Self {
        Self { kind: Some(kind) }
    }
}

impl From<Result<reply::Kind, FsError>> for Outcome {
    fn from(result: Result<reply::Kind, FsError>) -> Self {
        let kind = result.map_or_else(outcome::Kind::Error, |kind| outcome::Kind::Reply(Reply { kind: Some(kind) }));
        Self { kind: Some(kind) }
    }
}

impl Outcome {
    pub fn into_result(self) -> Result<reply::Kind, FsError> {
        match self.kind {
            Some(outcome::Kind::Reply(Reply { kind: Some(reply) })) => Ok(reply),
            Some(outcome::Kind::Error(error)) => Err(error),
            _ => Err(FsError::new(ErrorKind::Unsupported, "the reply is of a kind this release does not know".into())),
        }
    }
}

impl Iterator for Calls {
    type Item = Result<Call, prost::DecodeError>;

    fn next(&mut self) -> Option<Self::Item> {
        (!self.calls.is_empty()).then(|| prost::Message::decode_length_delimited(&mut self.calls))
    }
}

impl reply::Kind {
    pub const DONE: Self = Self::Done(Nothing {});
    pub const ABSENT: Self = Self::Absent(Nothing {});
}

impl Datanode {
    /// Where to send blocks, spelt as Hadoop clients spell it when they blame a datanode.
    pub fn transfer_address(&self) -> String {
        format!("{}:{}", self.ip, self.transfer_port)
    }
}

impl std::iter::Sum for Usage {
    fn sum<I: Iterator<Item = Self>>(usages: I) -> Self {
        usages.fold(Self::default(), |sum, usage| Self {
            capacity: sum.capacity.saturating_add(usage.capacity),
            used: sum.used.saturating_add(usage.used),
            remaining: sum.remaining.saturating_add(usage.remaining),
        })
    }
}

/// As HDFS writes it: `blk_1073741825_1001`.
impl fmt::Display for Block {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}_{}", self.id, self.stamp)
    }
}

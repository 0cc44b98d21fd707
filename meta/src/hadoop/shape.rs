//! How a reply is to be written.

#[derive(Clone, Copy)]
pub enum Shape {
    /// The one Hadoop message that goes with the reply's kind.
    Natural,
    /// An empty message, whatever the reply: every field of Hadoop's is optional or repeated.
    Empty,
    Verdict(bool),
    /// The last page of a list of things that Trimaran has none of.
    LastPage,
    BlockSize,
    QuotaUsage,
    EnclosingRoot,
    SafeMode,
    ReplicatedBlockStats,
    StripedBlockStats,
    StoragePolicies,
    /// Those that are live, those that are not, or both.
    Datanodes {
        live: bool,
        dead: bool,
    },
}

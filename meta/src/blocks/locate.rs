//! A block as clients are told of it.

use trimaran_proto::BlockId;
use trimaran_proto::api::LocatedBlock;

use super::registry;
use crate::edits::Target;
use crate::store::State;
use crate::store::records::{Block, Replica};

/// Lists the pipeline, which for a complete block includes members whose report is still on its way:
/// they acknowledged the last packet. Only if all are known to be bad are those listed.
pub fn locate(state: &State, id: BlockId, block: &Block, offset: u64) -> LocatedBlock {
    let location =
        |replica: &Replica| registry::location(state, Target { datanode: replica.datanode, volume: replica.volume });
    let mut locations: Vec<_> = block.pipeline().filter_map(location).collect();
    let corrupt = locations.is_empty() && block.replicas.iter().any(Replica::corrupt);
    if corrupt {
        locations = block.replicas.iter().filter(|replica| replica.corrupt()).filter_map(location).collect();
    }
    LocatedBlock { block: block.named(id), offset, locations, corrupt }
}

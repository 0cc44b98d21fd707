//! The datanodes that have ever joined, and their addresses.

use std::sync::Arc;

use trimaran_proto::DatanodeId;
use trimaran_proto::api::Location;

use crate::edits::Target;
use crate::store::State;
use crate::store::records::Registration;
use crate::store::tables::Datanodes;

pub fn register(state: &mut State, registration: Registration) {
    state.put::<Datanodes>(registration.datanode.id, registration);
}

pub fn find(state: &State, datanode: DatanodeId) -> Option<Arc<Registration>> {
    state.get::<Datanodes>(&datanode)
}

pub fn all(state: &State) -> impl Iterator<Item = Arc<Registration>> {
    state.scan::<Datanodes>(DatanodeId(0)..DatanodeId(u64::MAX)).map(|(_, registration)| registration)
}

/// A datanode with one of its volumes. Its report will say if it used another.
pub fn target(state: &State, datanode: DatanodeId) -> Option<Target> {
    Some(Target { datanode, volume: *find(state, datanode)?.volumes.first()? })
}

pub fn location(state: &State, Target { datanode, volume }: Target) -> Option<Location> {
    Some(Location { datanode: find(state, datanode)?.datanode.clone(), volume })
}

//! What this namenode is to the cluster at the moment.

use std::sync::Arc;

use super::follower::Following;
use super::leadership::Leadership;

#[derive(Clone)]
pub enum Role {
    /// No leader is known, or this namenode has won but has not yet applied an entry of its own term.
    Electing,
    Following(Arc<Following>),
    Leading(Arc<Leadership>),
}

impl Role {
    pub fn leadership(&self) -> Option<Arc<Leadership>> {
        if let Self::Leading(leadership) = self { Some(leadership.clone()) } else { None }
    }
}

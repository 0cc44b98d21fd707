//! Trimaran's namenode.

mod config;

pub use config::{Config, Member, ProxyUser, Settings};

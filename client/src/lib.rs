//! The Rust SDK for Trimaran. Start from [`Client`]; every operation needs a tokio runtime.

#![warn(missing_docs)]

mod client;
mod config;
mod error;
mod namenodes;
mod namespace;
mod read;
mod site;
mod trash;
mod user;
mod write;

pub use client::Client;
pub use config::{ClientConfig, default_authority};
pub use error::{Error, Result};
pub use read::FileReader;
pub use site::{SiteConfig, SiteError, render_site_file};
pub use trimaran_proto::api::{self, ContentSummary, FileStatus};
pub use trimaran_proto::{ErrorKind, FsError, FsPath, Mode, Name, Timestamp};
pub use user::hadoop_user;
pub use write::{CreateOptions, FileWriter};

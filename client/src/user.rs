//! Who this process says it is.

use nix::unistd::{Uid, User};
use trimaran_proto::Name;

/// The operating system's name for the user who runs this process, if it has one.
pub(crate) fn os_user() -> Option<Name> {
    User::from_uid(Uid::effective()).ok().flatten().map(|user| user.name.into())
}

/// `HADOOP_USER_NAME`, or else the operating system's user.
pub fn hadoop_user() -> Option<Name> {
    std::env::var("HADOOP_USER_NAME").ok().filter(|name| !name.is_empty()).map(Name::from).or_else(os_user)
}

//! A file that names a running node.
//!
//! The node holds a POSIX lock on it for life. The kernel names the holder of such a lock, so an id
//! that has passed to another process is never mistaken for the node's.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, Result, bail};
use rustix::fs::{FlockOperation, fcntl_lock};
use rustix::process::{Flock, FlockType, Pid, fcntl_getlk};

/// Writes this process's id to `path`. The claim lasts until the file is closed.
pub fn claim(path: &Path) -> Result<File> {
    let failed = || format!("cannot claim {}", path.display());
    if let Some(pid) = holder(path).with_context(failed)? {
        bail!("this node is already running, as process {pid}");
    }
    let mut file = File::options().create(true).truncate(false).write(true).open(path).with_context(failed)?;
    fcntl_lock(&file, FlockOperation::NonBlockingLockExclusive).with_context(failed)?;
    // Overwriting before cutting means that a reader never finds the file empty.
    let line = format!("{}\n", std::process::id());
    file.write_all(line.as_bytes()).and_then(|()| file.set_len(line.len() as u64)).with_context(failed)?;
    Ok(file)
}

/// The live process that has claimed `path`.
pub fn holder(path: &Path) -> io::Result<Option<Pid>> {
    match File::open(path) {
        Ok(file) => Ok(fcntl_getlk(&file, &Flock::from(FlockType::WriteLock))?.and_then(|lock| lock.pid)),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error),
    }
}

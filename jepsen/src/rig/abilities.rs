//! What this machine and user let the rig do.

use std::ffi::OsStr;
use std::fs::File;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde::{Deserialize, Serialize};

/// With these a run's mounts, links, firewall rules and processes all end when it does.
pub const UNSHARE_FLAGS: [&str; 6] = ["--mount", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"];

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Abilities {
    /// Namespaces, nftables and loop devices.
    pub isolation: bool,
    pub fuse: bool,
    /// With these, a node's monotonic clocks start again after a power cut.
    pub time_namespaces: bool,
    /// A killed process leaves its files in `/dev/shm`, so only a run with its own uses it.
    pub libfaketime: Option<PathBuf>,
}

impl Abilities {
    pub fn probe(use_root: bool) -> Self {
        let opens = |device| File::options().read(true).write(true).open(device).is_ok();
        let works = |script| {
            let mut command = Command::new("unshare");
            command.args(UNSHARE_FLAGS).args(["sh", "-ec", script]).env("PATH", path());
            command.stdout(Stdio::null()).stderr(Stdio::null()).status().is_ok_and(|status| status.success())
        };
        let isolation = use_root
            && rustix::process::geteuid().is_root()
            && opens("/dev/loop-control")
            && works("ip link add type bridge; ip link add type veth; nft add table bridge t; mkfs.ext4 -V");
        Self {
            isolation,
            fuse: isolation && opens("/dev/fuse"),
            time_namespaces: isolation && works("unshare --time --boottime=1 true"),
            libfaketime: find_libfaketime().filter(|_| isolation),
        }
    }
}

/// A command for one of the system's tools, some of which are off an ordinary user's path.
pub fn tool(name: impl AsRef<OsStr>) -> tokio::process::Command {
    let mut command = tokio::process::Command::new(name);
    command.env("PATH", path()).stdin(Stdio::null());
    command
}

fn path() -> String {
    format!("{}:/usr/sbin:/sbin", std::env::var("PATH").unwrap_or_default())
}

fn find_libfaketime() -> Option<PathBuf> {
    let debian = format!("/usr/lib/{}-linux-gnu", std::env::consts::ARCH);
    let libraries = [&debian, "/usr/lib64", "/usr/lib", "/usr/local/lib"];
    libraries.map(|dir| PathBuf::from(dir).join("faketime/libfaketimeMT.so.1")).into_iter().find(|path| path.exists())
}

//! A node's disk as an ext4 image on a loop device.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rustix::fs::{major, minor};
use trimaran_tests::process::succeed;

use super::Private;
use super::abilities::tool;
use super::node::DISK_BYTES;

/// `_IOR('X', 125, __u32)`, from `linux/ext4.h`.
const EXT4_IOC_SHUTDOWN: u32 = 0x8004_587d;
/// Stop without writing the journal or any data.
const EXT4_GOING_FLAGS_NOLOGFLUSH: u32 = 2;
/// The kernel would otherwise hide a missing sync: it commits every 5 s, and flushes a file that is renamed.
const MOUNT_OPTIONS: &str = "loop,commit=600,noauto_da_alloc";

pub struct Ext4 {
    image: PathBuf,
    root: PathBuf,
}

impl Ext4 {
    pub async fn create(_: &Private, image: PathBuf, root: &Path) -> Result<Self> {
        File::create_new(&image)?.set_len(DISK_BYTES)?;
        let flags = ["-q", "-m", "0", "-b", "4096", "-E", "lazy_itable_init=0,lazy_journal_init=1"];
        succeed(tool("mkfs.ext4").args(flags).arg(&image)).await?;
        let disk = Self { image: image.canonicalize()?, root: root.into() };
        disk.mount().await?;
        Ok(disk)
    }

    async fn mount(&self) -> Result<()> {
        succeed(tool("mount").args(["-t", "ext4", "-o", MOUNT_OPTIONS]).arg(&self.image).arg(&self.root)).await?;
        Ok(())
    }

    /// Nothing more reaches the disk, and every write fails.
    pub fn power_off(&self) -> Result<()> {
        let root = File::open(&self.root)?;
        ensure_on_image(&root, &self.image).context("refusing to shut down a file system")?;
        // SAFETY: the descriptor is open, and this request reads one u32 through the pointer.
        match unsafe { libc::ioctl(root.as_raw_fd(), EXT4_IOC_SHUTDOWN as _, &EXT4_GOING_FLAGS_NOLOGFLUSH) } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()).context("cannot shut the disk down"),
        }
    }

    pub async fn power_on(&self) -> Result<()> {
        trimaran_tests::until_ok("the disk to be idle", async || succeed(tool("umount").arg(&self.root)).await).await?;
        self.mount().await
    }
}

/// The shutdown takes down whichever file system holds the descriptor, so it is the descriptor that is checked.
fn ensure_on_image(file: &File, image: &Path) -> Result<()> {
    let device = file.metadata()?.dev();
    let device = format!("{}:{}", major(device), minor(device));
    let backing = fs::read_to_string(format!("/sys/dev/block/{device}/loop/backing_file"));
    let backing = backing.with_context(|| format!("device {device} is no loop device"))?;
    ensure!(Path::new(backing.trim_end_matches('\n')) == image, "device {device} holds {backing:?}, not {image:?}");
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_directory_that_is_not_on_the_image_fails_the_check() {
        let dir = tempfile::tempdir().unwrap();
        let refusal = ensure_on_image(&File::open(dir.path()).unwrap(), &dir.path().join("image")).unwrap_err();
        assert!(refusal.to_string().starts_with("device "), "{refusal}");
    }
}

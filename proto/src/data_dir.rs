//! A node's storage directory: what it holds, whose it is, and who is using it.
//!
//! Invariant: a directory is formatted exactly when its `VERSION` file exists, which appears in one
//! atomic step. `docs/formats/data-directory.md` describes the file.

use std::fmt::Write as _;
use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::str::FromStr;

const VERSION_FILE: &str = "VERSION";
const UNFINISHED_SUFFIX: &str = "tmp";

/// What a directory is for, and the version of everything stored in it.
#[derive(Clone, Copy, Debug)]
pub struct Layout {
    pub role: &'static str,
    pub version: u32,
}

#[derive(Debug, thiserror::Error)]
pub enum DataDirError {
    #[error("{0} is not empty; only an empty directory can be formatted")]
    NotEmpty(PathBuf),
    #[error("{0} has not been formatted: it has no VERSION file")]
    NotFormatted(PathBuf),
    #[error("{0} is in use by another process")]
    InUse(PathBuf),
    #[error("{dir} starts with {found:?}, but this release of Trimaran needs {expected:?}; nothing was changed")]
    OtherLayout { dir: PathBuf, found: String, expected: String },
    #[error("{dir}/VERSION has no valid {key}")]
    BadField { dir: PathBuf, key: &'static str },
    #[error("{dir} has {key}={found}, but this node is configured with {expected}")]
    OtherOwner { dir: PathBuf, key: &'static str, found: String, expected: String },
    #[error("{dir}: {source}")]
    Io { dir: PathBuf, source: io::Error },
}

/// A formatted directory, locked against other processes for as long as this lives.
#[derive(Debug)]
pub struct DataDir {
    path: PathBuf,
    version_file: String,
    _lock: File,
}

impl Layout {
    fn first_line(self) -> String {
        format!("{} trimaran {}", self.version, self.role)
    }
}

impl DataDir {
    pub fn is_formatted(dir: &Path) -> bool {
        dir.join(VERSION_FILE).exists()
    }

    /// Claims an empty or missing directory, and records `fields` in it.
    pub fn format(dir: &Path, layout: Layout, fields: &[(&str, String)]) -> Result<(), DataDirError> {
        let failed = |source| DataDirError::Io { dir: dir.into(), source };
        create_dir_durably(dir).map_err(failed)?;
        let _lock = lock(dir)?;
        let unfinished = Path::new(VERSION_FILE).with_extension(UNFINISHED_SUFFIX);
        for entry in fs::read_dir(dir).map_err(failed)? {
            let name = entry.map_err(failed)?.file_name();
            if name != "lost+found" && name != unfinished {
                return Err(DataDirError::NotEmpty(dir.into()));
            }
        }
        let mut text = layout.first_line() + "\n";
        for (key, value) in fields {
            let _ = writeln!(text, "{key}={value}");
        }
        replace_durably(&dir.join(VERSION_FILE), text.as_bytes()).map_err(failed)
    }

    pub fn open(dir: &Path, layout: Layout) -> Result<Self, DataDirError> {
        let version_file = fs::read_to_string(dir.join(VERSION_FILE)).map_err(|source| match source.kind() {
            io::ErrorKind::NotFound => DataDirError::NotFormatted(dir.into()),
            _ => DataDirError::Io { dir: dir.into(), source },
        })?;
        let (found, expected) = (version_file.lines().next().unwrap_or_default(), layout.first_line());
        if found != expected {
            return Err(DataDirError::OtherLayout { dir: dir.into(), found: found.into(), expected });
        }
        Ok(Self { path: dir.into(), _lock: lock(dir)?, version_file })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn field<T: FromStr>(&self, key: &'static str) -> Result<T, DataDirError> {
        let value = self.version_file.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix('='));
        value.and_then(|value| value.parse().ok()).ok_or_else(|| DataDirError::BadField { dir: self.path.clone(), key })
    }

    /// Refuses a directory that belongs to another cluster or node.
    pub fn expect_field(&self, key: &'static str, expected: impl ToString) -> Result<(), DataDirError> {
        let (found, expected) = (self.field::<String>(key)?, expected.to_string());
        if found == expected {
            return Ok(());
        }
        Err(DataDirError::OtherOwner { dir: self.path.clone(), key, found, expected })
    }
}

fn lock(dir: &Path) -> Result<File, DataDirError> {
    let failed = |source| DataDirError::Io { dir: dir.into(), source };
    let handle = File::open(dir).map_err(failed)?;
    match handle.try_lock() {
        Ok(()) => Ok(handle),
        Err(TryLockError::WouldBlock) => Err(DataDirError::InUse(dir.into())),
        Err(TryLockError::Error(source)) => Err(failed(source)),
    }
}

/// Makes the creations, renames and removals in `dir` survive a power cut.
pub fn sync_dir(dir: &Path) -> io::Result<()> {
    File::open(dir)?.sync_all()
}

fn sync_parent(path: &Path) -> io::Result<()> {
    std::path::absolute(path)?.parent().map_or(Ok(()), sync_dir)
}

/// Creates `dir` and its missing ancestors so that they survive a power cut, as does what `dir` holds:
/// a process that was killed may have left a rename there unsynced.
pub fn create_dir_durably(dir: &Path) -> io::Result<()> {
    let missing = dir.ancestors().skip(1).take_while(|path| !path.as_os_str().is_empty() && !path.exists()).count();
    fs::create_dir_all(dir)?;
    sync_dir(dir)?;
    dir.ancestors().take(missing + 1).try_for_each(sync_parent)
}

/// Writes a small file so that a power cut leaves the old contents or the new.
pub fn replace_durably(path: &Path, contents: &[u8]) -> io::Result<()> {
    let unfinished = path.with_extension(UNFINISHED_SUFFIX);
    let mut file = File::create(&unfinished)?;
    file.write_all(contents)?;
    file.sync_all()?;
    fs::rename(&unfinished, path)?;
    sync_parent(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    const LAYOUT: Layout = Layout { role: "namenode", version: 1 };

    #[test]
    fn guards_what_is_there() {
        let root = tempfile::tempdir().unwrap();
        let dir = root.path().join("a/b");
        assert!(matches!(DataDir::open(&dir, LAYOUT), Err(DataDirError::NotFormatted(_))));
        DataDir::format(&dir, LAYOUT, &[("cluster", "7".into())]).unwrap();
        assert!(matches!(DataDir::format(&dir, LAYOUT, &[]), Err(DataDirError::NotEmpty(_))));
        let newer = Layout { version: 2, ..LAYOUT };
        assert!(matches!(DataDir::open(&dir, newer), Err(DataDirError::OtherLayout { .. })));
        let open = DataDir::open(&dir, LAYOUT).unwrap();
        assert!(matches!(DataDir::open(&dir, LAYOUT), Err(DataDirError::InUse(_))));
        assert!(open.expect_field("cluster", 7).is_ok());
        assert!(matches!(open.expect_field("cluster", 8), Err(DataDirError::OtherOwner { .. })));
    }
}

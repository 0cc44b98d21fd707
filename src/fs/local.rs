//! Paths on the local disk. Symbolic links are followed, as Hadoop follows them.

use std::fmt;
use std::fs::DirBuilder;
use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use bytes::Bytes;
use nix::unistd::{Group, User};
use rustix::fs::{AtFlags, CWD, RenameFlags, Timespec, Timestamps, renameat_with, utimensat};
use rustix::io::Errno;
use trimaran_client::{Mode, Name, Timestamp};

use super::report::fault;
use super::store::{Account, Entry, Kind, Location};

/// Each read is a trip to another thread, so it should be worth one.
const READ_BYTES: u64 = 1 << 20;
/// All that a pipe holds.
const PIPE_READ_BYTES: usize = 64 << 10;

#[derive(Clone)]
pub struct LocalPath {
    path: PathBuf,
    is_stdin: bool,
}

impl From<PathBuf> for LocalPath {
    fn from(path: PathBuf) -> Self {
        let uri_path = path.to_str().and_then(|text| text.strip_prefix("file://")).filter(|rest| rest.starts_with('/'));
        Self { path: uri_path.map(PathBuf::from).unwrap_or(path), is_stdin: false }
    }
}

impl fmt::Display for LocalPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.path.display().fmt(f)
    }
}

pub struct LocalReader {
    file: Arc<File>,
    /// What is left of a regular file, going by its size when opened.
    expected: Option<u64>,
    at_end: bool,
}

impl LocalPath {
    pub fn stdin() -> Self {
        Self { path: "-".into(), is_stdin: true }
    }

    fn explain(&self, error: io::Error) -> anyhow::Error {
        let text = error.to_string();
        fault(self, text.split(" (os error").next().unwrap_or(&text))
    }

    async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Path) -> io::Result<T> + Send + 'static,
    ) -> Result<T> {
        let path = self.path.clone();
        tokio::task::spawn_blocking(move || work(&path)).await?.map_err(|error| self.explain(error))
    }
}

fn stdin_file() -> io::Result<File> {
    io::stdin().as_fd().try_clone_to_owned().map(File::from)
}

impl Location for LocalPath {
    type Reader = LocalReader;
    type Writer = Arc<File>;

    fn name(&self) -> Result<Option<String>> {
        let real = || fs::canonicalize(&self.path).map_err(|error| self.explain(error));
        let name = match self.path.file_name() {
            _ if self.is_stdin => None,
            Some(name) => Some(name.to_owned()),
            None => real()?.file_name().map(ToOwned::to_owned),
        };
        name.map(|name| name.into_string().map_err(|_| fault(self, "The name is not valid UTF-8"))).transpose()
    }

    fn child(&self, name: &str) -> Result<Self> {
        Ok(Self { path: if self.path == Path::new(".") { name.into() } else { self.path.join(name) }, is_stdin: false })
    }

    fn parent(&self) -> Self {
        let parent = self.path.parent().filter(|parent| !parent.as_os_str().is_empty());
        Self { path: parent.unwrap_or(Path::new(".")).into(), is_stdin: false }
    }

    fn names_a_directory(&self) -> bool {
        self.path.as_os_str().as_bytes().ends_with(b"/")
    }

    async fn entry(&self) -> Result<Option<Entry>> {
        if self.is_stdin {
            return Ok(Some(Entry { kind: Kind::Special, ..entry_of(&stdin_file()?.metadata()?) }));
        }
        self.blocking(|path| match fs::metadata(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            metadata => Ok(Some(entry_of(&metadata?))),
        })
        .await
    }

    async fn children(&self) -> Result<Vec<Result<(Self, Entry)>>> {
        let describe = |path: PathBuf| {
            let child = Self { path, is_stdin: false };
            let metadata = fs::metadata(&child.path).map_err(|error| child.explain(error))?;
            Ok((child, entry_of(&metadata)))
        };
        self.blocking(move |path| fs::read_dir(path)?.map(|child| Ok(describe(child?.path()))).collect()).await
    }

    async fn open(&self) -> Result<LocalReader> {
        let is_stdin = self.is_stdin;
        self.blocking(move |path| {
            let file = if is_stdin { stdin_file() } else { File::open(path) }?;
            let metadata = file.metadata()?;
            Ok(LocalReader { file: file.into(), expected: metadata.is_file().then_some(metadata.len()), at_end: false })
        })
        .await
    }

    async fn read(&self, reader: &mut LocalReader) -> Result<Option<Bytes>> {
        if reader.at_end {
            return Ok(None);
        }
        let (file, expected) = (reader.file.clone(), reader.expected);
        let read = move |_: &Path| {
            // A pipe's bytes are passed on as they come. A file's size is only a hint: it may be growing.
            let Some(expected) = expected else {
                let mut data = vec![0; PIPE_READ_BYTES];
                let count = (&*file).read(&mut data)?;
                data.truncate(count);
                return Ok((data, count == 0));
            };
            let mut data = Vec::with_capacity(expected.min(READ_BYTES) as usize);
            let count = (&*file).take(READ_BYTES).read_to_end(&mut data)?;
            Ok((data, (count as u64) < READ_BYTES))
        };
        let data;
        (data, reader.at_end) = self.blocking(read).await?;
        reader.expected = expected.map(|expected| expected.saturating_sub(data.len() as u64));
        Ok((!data.is_empty()).then(|| data.into()))
    }

    async fn make_directory(&self, mode: Mode) -> Result<()> {
        let make = move |path: &Path| DirBuilder::new().mode(mode.0).create(path);
        self.blocking(move |path| make(path).or_else(|error| if path.is_dir() { Ok(()) } else { Err(error) })).await
    }

    async fn create(&self, mode: Mode) -> Result<Arc<File>> {
        // Not on another thread, where the file could appear after an interrupted copy has tidied up.
        File::options()
            .write(true)
            .create_new(true)
            .mode(mode.0)
            .open(&self.path)
            .map(Arc::new)
            .map_err(|error| self.explain(error))
    }

    async fn write(&self, writer: &mut Arc<File>, data: Bytes) -> Result<()> {
        let file = writer.clone();
        self.blocking(move |_| (&*file).write_all(&data)).await
    }

    async fn close(&self, writer: Arc<File>) -> Result<()> {
        // Network file systems report a failed write only here, and dropping a file would hide it.
        self.blocking(move |_| Ok(Arc::into_inner(writer).map_or(Ok(()), nix::unistd::close)?)).await
    }

    async fn set_attributes(&self, like: &Entry) -> Result<()> {
        let like = like.clone();
        self.blocking(move |path| {
            let user = local_id(&like.owner, |name| Some(User::from_name(name).ok()??.uid.as_raw()));
            let group = local_id(&like.group, |name| Some(Group::from_name(name).ok()??.gid.as_raw()));
            match chown(path, user, group) {
                Err(error) if error.kind() != ErrorKind::PermissionDenied => return Err(error),
                _ => fs::set_permissions(path, Permissions::from_mode(like.mode.0))?,
            }
            let times = Timestamps { last_access: timespec(like.accessed), last_modification: timespec(like.modified) };
            Ok(utimensat(CWD, path, &times, AtFlags::empty())?)
        })
        .await
    }

    async fn rename(&self, target: &Self, overwrite: bool) -> Result<()> {
        let (source, flags) =
            (self.path.clone(), if overwrite { RenameFlags::empty() } else { RenameFlags::NOREPLACE });
        let rename = move |target: &Path| match renameat_with(CWD, &source, CWD, target, flags) {
            // NFS has no such flag, but a link also refuses to replace anything.
            Err(Errno::INVAL) if !overwrite => fs::hard_link(&source, target).and_then(|()| fs::remove_file(&source)),
            renamed => Ok(renamed?),
        };
        target.blocking(rename).await
    }

    async fn make_durable(&self) -> Result<()> {
        // One sync for all the files and their names. What was copied may be deleted from the cluster next.
        self.blocking(|path| {
            let nearest = path
                .ancestors()
                .chain([Path::new(".")])
                .filter(|above| above.is_dir())
                .find_map(|dir| File::open(dir).ok());
            Ok(nearest.map_or(Ok(()), rustix::fs::syncfs)?)
        })
        .await
    }

    async fn remove_file(&self) -> Result<()> {
        self.blocking(|path| fs::remove_file(path)).await
    }
}

fn entry_of(metadata: &Metadata) -> Entry {
    let kind = match metadata.file_type() {
        kind if kind.is_file() => Kind::File,
        kind if kind.is_dir() => Kind::Directory,
        _ => Kind::Special,
    };
    let timestamp =
        |seconds: i64, nanos: i64| Timestamp(seconds.saturating_mul(1000).saturating_add(nanos / 1_000_000));
    Entry {
        kind,
        identity: (metadata.dev(), metadata.ino()),
        mode: Mode(metadata.mode()).significant(),
        owner: Account::LocalId(metadata.uid()),
        group: Account::LocalId(metadata.gid()),
        modified: timestamp(metadata.mtime(), metadata.mtime_nsec()),
        accessed: timestamp(metadata.atime(), metadata.atime_nsec()),
    }
}

fn timespec(time: Timestamp) -> Timespec {
    Timespec { tv_sec: time.0.div_euclid(1000), tv_nsec: time.0.rem_euclid(1000) * 1_000_000 }
}

fn local_id(account: &Account, look_up: impl Fn(&str) -> Option<u32>) -> Option<u32> {
    match account {
        Account::Named(name) => look_up(name),
        Account::LocalId(id) => Some(*id),
    }
}

/// The names of an entry's owner and group, where they have any.
pub fn account_names(entry: &Entry) -> (Option<Name>, Option<Name>) {
    let name = |account: &Account, look_up: fn(u32) -> Option<String>| match account {
        Account::Named(name) => Some(name.clone()),
        Account::LocalId(id) => look_up(*id).map(Name::from),
    };
    (
        name(&entry.owner, |id| Some(User::from_uid(id.into()).ok()??.name)),
        name(&entry.group, |id| Some(Group::from_gid(id.into()).ok()??.name)),
    )
}

//! Typed calls on directories and on files' attributes.

use futures_util::{Stream, TryStreamExt, stream};
use trimaran_proto::api::{self, ContentSummary, FileStatus, Listing, RenameStyle, mutation, query, reply};
use trimaran_proto::{FsPath, Mode, Name, Timestamp, refusal};

use crate::client::expect_reply;
use crate::{Client, Error, Result};

impl Client {
    /// Makes a directory and its missing ancestors. One that exists is left alone.
    pub async fn mkdirs(&self, path: &FsPath) -> Result<()> {
        self.mkdirs_with(path, Mode(0o777), true).await
    }

    /// As [`mkdirs`](Self::mkdirs), with this mode less the umask, and ancestors only if `create_parents`.
    pub async fn mkdirs_with(&self, path: &FsPath, mode: Mode, create_parents: bool) -> Result<()> {
        let mkdirs = api::Mkdirs { path: path.clone(), mode: self.config().create_mode(mode), create_parents };
        let made = expect_reply!(self.call(mutation::Kind::Mkdirs(mkdirs)).await?, Verdict)?;
        if made { Ok(()) } else { Err(refusal!(Io, "cannot make the directory {path}").into()) }
    }

    /// Describes a file or directory; `None` if there is none.
    pub async fn status(&self, path: &FsPath) -> Result<Option<FileStatus>> {
        let get = api::GetStatus { path: path.clone(), with_locations: false, to_read: false };
        match self.call(query::Kind::Status(get)).await? {
            reply::Kind::Absent(_) => Ok(None),
            reply => expect_reply!(reply, Status).map(Some),
        }
    }

    /// One page of a directory's entries, after the name `start_after`, which is empty for the first page.
    pub async fn list_page(&self, path: &FsPath, start_after: Name) -> Result<Listing> {
        let get = api::GetListing { path: path.clone(), start_after, with_locations: false };
        match self.call(query::Kind::Listing(get)).await? {
            reply::Kind::Absent(_) => Err(refusal!(NotFound, "File {path} does not exist.").into()),
            reply => expect_reply!(reply, Listing),
        }
    }

    /// A directory's entries, fetched page by page, in signed-byte order. A file gives itself, without a name.
    pub fn list(&self, path: &FsPath) -> impl Stream<Item = Result<FileStatus>> + Send + Unpin + use<> {
        let start = (self.clone(), path.clone(), Some(Name::default()));
        let pages = stream::try_unfold(start, |(client, path, start_after)| async move {
            let Some(start_after) = start_after else { return Ok::<_, Error>(None) };
            let page = client.list_page(&path, start_after).await?;
            let next = page.entries.last().filter(|_| page.remaining > 0).map(|last| last.name.clone());
            Ok(Some((stream::iter(page.entries.into_iter().map(Ok)), (client, path, next))))
        });
        Box::pin(pages.try_flatten())
    }

    /// Moves `source` to exactly `target`, which must not exist.
    pub async fn rename(&self, source: &FsPath, target: &FsPath) -> Result<()> {
        self.rename_as(source, target, RenameStyle::Exact, false).await
    }

    /// Moves `source` to exactly `target`, replacing a file or an empty directory in the same step.
    pub async fn rename_over(&self, source: &FsPath, target: &FsPath) -> Result<()> {
        self.rename_as(source, target, RenameStyle::Overwrite, false).await
    }

    pub(crate) async fn rename_as(
        &self,
        source: &FsPath,
        target: &FsPath,
        style: RenameStyle,
        to_trash: bool,
    ) -> Result<()> {
        let rename = api::Rename {
            source: source.clone(),
            target: target.clone(),
            style: style.into(),
            to_trash: Some(to_trash),
        };
        let moved = expect_reply!(self.call(mutation::Kind::Rename(rename)).await?, Verdict)?;
        if moved { Ok(()) } else { Err(refusal!(Io, "cannot move {source} to {target}").into()) }
    }

    /// Deletes for good, and says whether there was anything to delete. The root is never deleted.
    pub async fn delete(&self, path: &FsPath, recursive: bool) -> Result<bool> {
        expect_reply!(self.call(mutation::Kind::Delete(api::Delete { path: path.clone(), recursive })).await?, Verdict)
    }

    /// Changes the owner, the group or both.
    pub async fn set_owner(&self, path: &FsPath, owner: Option<&str>, group: Option<&str>) -> Result<()> {
        let set = api::SetOwner { path: path.clone(), owner: owner.map(Name::from), group: group.map(Name::from) };
        self.mutate(mutation::Kind::SetOwner(set)).await
    }

    /// Changes the permission bits.
    pub async fn set_mode(&self, path: &FsPath, mode: Mode) -> Result<()> {
        self.mutate(mutation::Kind::SetPermission(api::SetPermission { path: path.clone(), mode })).await
    }

    /// Changes the modification time, the access time or both.
    pub async fn set_times(
        &self,
        path: &FsPath,
        modified: Option<Timestamp>,
        accessed: Option<Timestamp>,
    ) -> Result<()> {
        self.mutate(mutation::Kind::SetTimes(api::SetTimes { path: path.clone(), modified, accessed })).await
    }

    /// Changes how many replicas a file asks for. False if `path` is not a file.
    pub async fn set_replication(&self, path: &FsPath, replication: u32) -> Result<bool> {
        let set = api::SetReplication { path: path.clone(), replication };
        expect_reply!(self.call(mutation::Kind::SetReplication(set)).await?, Verdict)
    }

    /// The totals of a tree, as `du` and `count` show them.
    pub async fn content_summary(&self, path: &FsPath) -> Result<ContentSummary> {
        expect_reply!(self.call(query::Kind::ContentSummary(path.clone())).await?, Summary)
    }

    /// `/user/NAME`, where relative paths start.
    pub fn home(&self) -> Result<FsPath> {
        Ok(FsPath::parse(&format!("/user/{}", self.config().user))?)
    }

    pub(crate) async fn mutate(&self, mutation: mutation::Kind) -> Result<()> {
        expect_reply!(self.call(mutation).await?, Done).map(drop)
    }
}

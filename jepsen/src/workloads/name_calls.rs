//! Namespace calls, as the SDK and Hadoop RPC spell them.

use std::time::Duration;

use anyhow::{Context, Result};
use futures_util::TryStreamExt;
use prost::Message;
use trimaran_client::{self as sdk, FsPath, UploadOptions};
use trimaran_proto::{ErrorKind, hadoop};
use trimaran_tests::light::{self, Attempt, calls};

use super::caller::{Caller, Client, no_if, verdict};
use crate::history::{Answer, Call, Id, Kind, NameCall};

/// The refusals that say what the namespace holds. The model knows only that there is an obstacle.
const OBSTACLES: [ErrorKind; 7] = [
    ErrorKind::NotFound,
    ErrorKind::AlreadyExists,
    ErrorKind::AlreadyBeingCreated,
    ErrorKind::RecoveryInProgress,
    ErrorKind::ParentNotDirectory,
    // HDFS's answer to a path that leads through a file.
    ErrorKind::AccessDenied,
    // Its answer to a rename of a directory into itself, or onto a file.
    ErrorKind::Io,
];
/// A fault seldom falls between a commit and its reply, so Hadoop callers also lose replies on purpose.
const LOST_REPLY_ONE_IN: u8 = 6;

impl Caller<'_> {
    pub async fn call_on_names(&mut self, directory: &str, call: NameCall) -> Option<Answer> {
        let repeat_after = (self.rng.u8(..LOST_REPLY_ONE_IN) == 0).then(|| Duration::from_millis(self.rng.u64(..100)));
        let stage = self.stage;
        let path = |relative: &str| format!("{directory}/{relative}").trim_end_matches('/').to_owned();
        let created = |relative: &str, inode| {
            stage.note_issued(Id::Inode(inode), &path(relative));
            Answer::Yes
        };
        self.perform(directory, Call::Name(call.clone()), async |client| {
            let result = match client {
                Client::Sdk(client) => through_sdk(client, &call, path, created).await,
                Client::Hadoop(client) => through_hadoop(client, &call, path, created, repeat_after).await,
            };
            no_if(&OBSTACLES, result)
        })
        .await
    }
}

fn kind(is_directory: bool) -> Kind {
    if is_directory { Kind::Directory } else { Kind::File }
}

/// A summary counts the directory itself.
fn count(files: u64, directories: u64) -> Answer {
    Answer::Count { files, directories: directories.saturating_sub(1) }
}

async fn through_sdk(
    client: &sdk::Client,
    call: &NameCall,
    path: impl Fn(&str) -> String,
    created: impl Fn(&str, u64) -> Answer,
) -> Result<Answer> {
    let path = |relative| FsPath::parse(&path(relative));
    Ok(match call {
        NameCall::Mkdirs(at) => client.mkdirs(&path(at)?).await.map(|()| Answer::Yes)?,
        NameCall::Create(at) => created(at, client.put(&path(at)?, "", &UploadOptions::default()).await?.id.0),
        NameCall::Delete(at) => verdict(client.delete(&path(at)?, true).await?),
        NameCall::Rename(from, to) => client.rename(&path(from)?, &path(to)?).await.map(|()| Answer::Yes)?,
        NameCall::Stat(at) => Answer::Kind(kind(client.existing(&path(at)?).await?.is_directory)),
        NameCall::List(at) => {
            let entries = client.list(&path(at)?).map_ok(|entry| (entry.name.to_string(), kind(entry.is_directory)));
            Answer::Entries(entries.try_collect().await?)
        }
        NameCall::Count => {
            let summary = client.content_summary(&path("")?).await?;
            count(summary.files, summary.directories)
        }
    })
}

async fn through_hadoop(
    client: &mut light::Client,
    call: &NameCall,
    path: impl Fn(&str) -> String,
    created: impl Fn(&str, u64) -> Answer,
    repeat_after: Option<Duration>,
) -> Result<Answer> {
    let kind_of = |status: &hadoop::FileStatus| kind(status.kind() == hadoop::file_status::Kind::Directory);
    Ok(match call {
        NameCall::Mkdirs(at) => verdict(mutate(client, &calls::mkdirs(&path(at)), repeat_after).await?.verdict),
        NameCall::Create(at) => {
            // The file is left open, for the cluster to close.
            let create = calls::create(&path(at), client.holder());
            created(at, mutate(client, &create, repeat_after).await?.status.context("create gave no status")?.id())
        }
        NameCall::Delete(at) => verdict(mutate(client, &calls::delete(&path(at)), repeat_after).await?.verdict),
        NameCall::Rename(from, to) => {
            mutate(client, &calls::rename_exactly(&path(from), &path(to)), repeat_after).await.map(|()| Answer::Yes)?
        }
        NameCall::Stat(at) => {
            let status = client.call(&calls::status(&path(at))).await?.status;
            status.map_or(Answer::No, |status| Answer::Kind(kind_of(&status)))
        }
        NameCall::List(at) => client.call(&calls::listing(&path(at), "")).await?.page.map_or(Answer::No, |page| {
            Answer::Entries(page.entries.iter().map(|entry| (entry.name.clone(), kind_of(entry))).collect())
        }),
        NameCall::Count => {
            let summary = client.call(&calls::content_summary(&path(""))).await?.summary;
            count(summary.files, summary.directories)
        }
    })
}

/// With `repeat_after`, the first reply is thrown away, and the call is made again under the same id.
async fn mutate<Q: Message, R: Message + Default>(
    client: &mut light::Client,
    call: &calls::Call<Q, R>,
    repeat_after: Option<Duration>,
) -> Result<R> {
    let Some(delay) = repeat_after else { return client.call(call).await };
    let attempt = Attempt::fresh();
    let _lost = client.call_as(attempt.clone(), call).await;
    tokio::time::sleep(delay).await;
    client.call_as(attempt.retry(), call).await
}

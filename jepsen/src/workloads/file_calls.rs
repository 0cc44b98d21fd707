//! The calls on a file that need no lease, as the SDK and Hadoop's protocols spell them.

use anyhow::{Result, bail};
use trimaran_client::{self as sdk, Bytes, FsPath, UploadOptions};
use trimaran_proto::ErrorKind;
use trimaran_tests::light::{self, calls};

use super::caller::{Caller, Client, no_if, verdict};
use super::output::create_options;
use crate::history::{Answer, Call, Contents, FileCall, Id};

impl Caller<'_> {
    pub async fn call_on_file(&mut self, path: &str, call: FileCall) -> Option<Answer> {
        self.perform(path, Call::File(call), async |client| {
            let result = match client {
                Client::Sdk(client) => through_sdk(client, &FsPath::parse(path)?, call).await,
                Client::Hadoop(client) => through_hadoop(client, path, call).await,
            };
            if call == FileCall::Read { no_if(&[ErrorKind::NotFound], result) } else { result }
        })
        .await
    }

    /// Only the SDK has uploads.
    pub(super) async fn put(&mut self, path: &str, length: u64, replication: u32) {
        let (stage, writer) = (self.stage, self.stage.new_writer());
        self.perform(path, Call::File(FileCall::Put { writer, length }), async |client| {
            let Client::Sdk(client) = client else { bail!("Hadoop's protocols have no upload") };
            let options = UploadOptions { create: create_options(replication), ..UploadOptions::default() };
            let status =
                client.put(&FsPath::parse(path)?, Bytes::from_static(writer.bytes(0..length)), &options).await?;
            stage.note_issued(Id::Inode(status.id.0), path);
            Ok(Answer::Yes)
        })
        .await;
    }
}

fn closed_length(open: bool, length: u64) -> Answer {
    if open { Answer::No } else { Answer::Length(length) }
}

fn contents(bytes: &[u8]) -> Answer {
    Answer::Contents(Contents::of([bytes]))
}

async fn through_sdk(client: &sdk::Client, path: &FsPath, call: FileCall) -> Result<Answer> {
    Ok(match call {
        FileCall::RecoverLease => verdict(client.recover_lease(path).await?),
        FileCall::ClosedLength => {
            client.block_locations(path, 0..1).await.map(|file| closed_length(file.open, file.length))?
        }
        FileCall::Read => contents(&client.read_file(path).await?),
        FileCall::SetReplication(replicas) => verdict(client.set_replication(path, replicas).await?),
        FileCall::Delete => verdict(client.delete(path, false).await?),
        FileCall::Open(_) | FileCall::Write { .. } | FileCall::Put { .. } => bail!("{call:?} needs a writer"),
    })
}

async fn through_hadoop(client: &mut light::Client, path: &str, call: FileCall) -> Result<Answer> {
    Ok(match call {
        FileCall::RecoverLease => verdict(client.call(&calls::recover_lease(path, client.holder())).await?.verdict),
        FileCall::ClosedLength => client.locate(path).await.map(|file| closed_length(file.open, file.length))?,
        FileCall::Read => contents(&client.read_file(path).await?),
        FileCall::SetReplication(replicas) => {
            verdict(client.call(&calls::set_replication(path, replicas)).await?.verdict)
        }
        FileCall::Delete => verdict(client.call(&calls::delete(path)).await?.verdict),
        FileCall::Open(_) | FileCall::Write { .. } | FileCall::Put { .. } => bail!("{call:?} needs a writer"),
    })
}

//! Paths in a cluster, as people type them.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fmt;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use futures_util::TryStreamExt;
use trimaran_client::{
    Client, ClientConfig, CreateOptions, ErrorKind, FileReader, FileStatus, FileWriter, FsPath, Mode, Name, SiteConfig,
    default_authority,
};

use super::local::account_names;
use super::report::fault;
use super::store::{Account, EXISTS, Entry, Kind, Location};
use crate::dev;

/// The site files, and a client for each cluster that a path has named.
pub struct Clusters {
    site: Option<SiteConfig>,
    clients: RefCell<HashMap<String, Client>>,
}

impl Clusters {
    /// Reads `HADOOP_CONF_DIR`, or else the default dev cluster's files. Full URIs need neither.
    pub fn find() -> Result<Self> {
        let dev_conf = || dev::default_dir().map(|dir| dir.join("conf")).filter(|conf| conf.exists());
        let site = SiteConfig::dir_from_env().or_else(dev_conf).map(SiteConfig::load).transpose()?;
        Ok(Self { site, clients: RefCell::default() })
    }

    pub fn resolve(&self, typed: &str) -> Result<RemotePath> {
        let (authority, path) = split_uri(typed)?;
        let authority = match authority {
            Some(authority) => authority.into(),
            None => default_authority(
                self.site
                    .as_ref()
                    .context("no cluster is known: set HADOOP_CONF_DIR, or start one with `trimaran dev`")?,
            )?,
        };
        let mut clients = self.clients.borrow_mut();
        if !clients.contains_key(&authority) {
            let config = ClientConfig::for_authority(self.site.as_ref().unwrap_or(&SiteConfig::default()), &authority)?;
            clients.insert(authority.clone(), Client::new(config));
        }
        let client = clients[&authority].clone();
        let path = absolute(path, &client.config().user).map_err(|error| fault(typed, error))?;
        let trimmed = typed.trim_end_matches('/');
        let shown = if trimmed.is_empty() || (path.is_root() && typed.contains("://")) { typed } else { trimmed };
        Ok(RemotePath {
            client,
            authority: authority.into(),
            path,
            shown: shown.into(),
            has_slash: typed.ends_with('/'),
        })
    }

    /// Whether the client's own settings ask for a trash.
    pub fn has_trash(&self) -> Result<bool> {
        let Some(site) = &self.site else { return Ok(false) };
        Ok(site.duration("fs.trash.interval", std::time::Duration::from_secs(60))?.is_some_and(|time| !time.is_zero()))
    }
}

/// The authority, if there is one, and the path. As in Hadoop, `%` is an ordinary character.
fn split_uri(typed: &str) -> Result<(Option<&str>, &str)> {
    ensure!(!typed.is_empty(), "a path cannot be empty");
    let Some((scheme, rest)) = typed.split_once(":/").filter(|(scheme, _)| !scheme.contains('/')) else {
        return Ok((None, typed));
    };
    ensure!(scheme == "hdfs", fault(typed, "Only hdfs:// URIs name a cluster"));
    let Some(rest) = rest.strip_prefix('/') else { return Ok((None, &typed[scheme.len() + 1..])) };
    let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    Ok((Some(authority).filter(|authority| !authority.is_empty()), path))
}

/// Starts a relative path in the user's home directory, and works out `.` and `..`.
fn absolute(path: &str, user: &str) -> Result<FsPath> {
    let mut names = if path.starts_with('/') { Vec::new() } else { vec!["user", user] };
    for name in path.split('/') {
        match name {
            "" | "." => {}
            ".." => drop(names.pop().context("The path leads above the root")?),
            name => names.push(name),
        }
    }
    Ok(FsPath::parse(&format!("/{}", names.join("/")))?)
}

#[derive(Clone)]
pub struct RemotePath {
    pub client: Client,
    pub authority: Name,
    pub path: FsPath,
    shown: String,
    has_slash: bool,
}

impl fmt::Display for RemotePath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.shown)
    }
}

impl RemotePath {
    /// The full URI of `path` in the same cluster.
    pub fn uri_of(&self, path: &FsPath) -> String {
        format!("hdfs://{}{path}", self.authority)
    }
}

fn entry_of(status: FileStatus) -> Entry {
    Entry {
        kind: if status.is_directory { Kind::Directory } else { Kind::File },
        identity: (0, status.id.0),
        mode: status.mode,
        owner: Account::Named(status.owner),
        group: Account::Named(status.group),
        modified: status.modified,
        accessed: status.accessed,
    }
}

impl Location for RemotePath {
    type Reader = FileReader;
    type Writer = FileWriter;

    fn name(&self) -> Result<Option<String>> {
        Ok(self.path.name().map(String::from))
    }

    fn child(&self, name: &str) -> Result<Self> {
        let shown =
            if self.shown == "." { name.into() } else { format!("{}/{name}", self.shown.trim_end_matches('/')) };
        let path = self.path.join(name).map_err(|error| fault(&shown, error))?;
        Ok(Self { client: self.client.clone(), authority: self.authority.clone(), path, shown, has_slash: false })
    }

    fn parent(&self) -> Self {
        let path = self.path.parent().unwrap_or_default();
        Self { shown: self.uri_of(&path), path, has_slash: false, ..self.clone() }
    }

    fn names_a_directory(&self) -> bool {
        self.has_slash || self.shown == "."
    }

    async fn entry(&self) -> Result<Option<Entry>> {
        Ok(self.client.status(&self.path).await?.map(entry_of))
    }

    async fn children(&self) -> Result<Vec<Result<(Self, Entry)>>> {
        let children = self.client.list(&self.path).map_ok(|status| Ok((self.child(&status.name)?, entry_of(status))));
        Ok(children.try_collect().await?)
    }

    async fn open(&self) -> Result<FileReader> {
        Ok(self.client.open(&self.path).await?)
    }

    async fn read(&self, reader: &mut FileReader) -> Result<Option<Bytes>> {
        Ok(reader.read().await?)
    }

    async fn make_directory(&self, mode: Mode) -> Result<()> {
        Ok(self.client.mkdirs_with(&self.path, mode, false).await?)
    }

    async fn create(&self, mode: Mode) -> Result<FileWriter> {
        let options = CreateOptions { mode, create_parents: false, ..CreateOptions::default() };
        Ok(self.client.create_with(&self.path, options).await?)
    }

    async fn write(&self, writer: &mut FileWriter, data: Bytes) -> Result<()> {
        Ok(writer.write_buf(data).await?)
    }

    async fn close(&self, writer: FileWriter) -> Result<()> {
        Ok(writer.close().await?)
    }

    async fn set_attributes(&self, like: &Entry) -> Result<()> {
        // Setting times needs write permission, and setting the mode needs ownership: hence this order.
        self.client.set_times(&self.path, Some(like.modified), Some(like.accessed)).await?;
        self.client.set_mode(&self.path, like.mode).await?;
        let (owner, group) = account_names(like);
        if owner.is_none() && group.is_none() {
            return Ok(());
        }
        match self.client.set_owner(&self.path, owner.as_deref(), group.as_deref()).await {
            Err(error) if error.kind() == Some(ErrorKind::AccessDenied) => Ok(()),
            changed => Ok(changed?),
        }
    }

    async fn rename(&self, target: &Self, overwrite: bool) -> Result<()> {
        let (client, from, to) = (&self.client, &self.path, &target.path);
        match if overwrite { client.rename_over(from, to).await } else { client.rename(from, to).await } {
            Err(error) if error.kind() == Some(ErrorKind::AlreadyExists) => Err(fault(target, EXISTS)),
            renamed => Ok(renamed?),
        }
    }

    async fn make_durable(&self) -> Result<()> {
        // Whatever the cluster acknowledges already is.
        Ok(())
    }

    async fn remove_file(&self) -> Result<()> {
        Ok(self.client.delete(&self.path, false).await.map(drop)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_paths_as_hadoop_does() {
        let resolved = |typed| {
            let (authority, path) = split_uri(typed).ok()?;
            Some(format!("{}|{}", authority.unwrap_or_default(), absolute(path, "alice").ok()?))
        };
        for (typed, expected) in [
            (".", "|/user/alice"),
            ("a//b/../%20/", "|/user/alice/a/%20"),
            ("../bob", "|/user/bob"),
            ("hdfs:///a", "|/a"),
            ("hdfs:/a", "|/a"),
            ("hdfs://host:9000/", "host:9000|/"),
            ("hdfs://dev", "dev|/user/alice"),
        ] {
            assert_eq!(resolved(typed).as_deref(), Some(expected));
        }
        for typed in ["", "/..", "/a:b", "s3://bucket/a", "file:///etc"] {
            assert_eq!(resolved(typed), None, "{typed}");
        }
    }
}

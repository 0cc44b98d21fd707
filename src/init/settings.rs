//! The keys of one configuration directory, with their values as written.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail};
use trimaran_client::{SiteConfig, amend_site_file, render_site_file};
use trimaran_proto::data_dir::{create_dir_durably, replace_durably};

use crate::daemon::keys::is_in_family;

#[derive(Clone, Debug, Default)]
pub struct Settings(BTreeMap<String, String>);

impl Settings {
    pub fn of(site: &SiteConfig) -> Self {
        Self(site.keys().filter_map(|key| Some((key.into(), site.raw(key)?.into()))).collect())
    }

    pub fn load(dir: &Path) -> Result<Self> {
        Ok(Self::of(&SiteConfig::load(dir)?))
    }

    pub fn set(&mut self, key: impl Into<String>, value: impl ToString) {
        self.0.insert(key.into(), value.to_string());
    }

    pub fn extend(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    /// Takes out the keys of these families, and gives them.
    pub fn remove(&mut self, families: &[&str]) -> Self {
        Self(self.0.extract_if(.., |key, _| families.iter().any(|family| is_in_family(key, family))).collect())
    }

    pub fn site(&self) -> SiteConfig {
        let mut site = SiteConfig::default();
        self.0.iter().for_each(|(key, value)| site.set(key, value));
        site
    }

    /// Each site file's name and text. Java reads HDFS's defaults after `core-site.xml`, so `dfs` keys cannot go there.
    pub fn render(&self) -> Result<[(&'static str, String); 2]> {
        let pairs = self.0.iter().map(|(key, value)| (key.as_str(), value.as_str()));
        let (hdfs, core): (Vec<_>, Vec<_>) =
            pairs.partition(|(key, _)| is_in_family(key, "dfs") || is_in_family(key, "trimaran"));
        Ok([("core-site.xml", render_site_file(core)?), ("hdfs-site.xml", render_site_file(hdfs)?)])
    }

    pub fn write(&self, dir: &Path) -> Result<()> {
        let files = self.render()?;
        create_dir_durably(dir)
            .and_then(|()| files.iter().try_for_each(|(name, text)| replace_durably(&dir.join(name), text.as_bytes())))
            .with_context(|| format!("cannot write in {}", dir.display()))
    }

    /// Changes only the keys in which the files in `dir` differ, so that comments and `final` stay.
    pub fn amend(&self, dir: &Path) -> Result<()> {
        let changes = Self::load(dir)?.changes_to(self);
        for file in SiteConfig::files_in(dir)?.iter().filter(|_| !changes.is_empty()) {
            let text = amend_site_file(file, &changes, file.ends_with("hdfs-site.xml"))?;
            let write = || {
                let permissions = file.metadata()?.permissions();
                replace_durably(file, text.as_bytes()).and_then(|()| fs::set_permissions(file, permissions))
            };
            write().with_context(|| format!("cannot write {}", file.display()))?;
        }
        match Self::load(dir)?.changes_to(self).into_iter().find_map(|(key, value)| Some((key, value?))) {
            Some((key, value)) => {
                bail!("cannot change {key} in {}, perhaps for an include; set it to {value}", dir.display())
            }
            None => Ok(()),
        }
    }

    fn changes_to(&self, goal: &Self) -> BTreeMap<String, Option<String>> {
        let differing = self.keys().chain(goal.keys()).filter(|key| self.0.get(*key) != goal.0.get(*key));
        differing.map(|key| (key.into(), goal.0.get(key).cloned())).collect()
    }
}

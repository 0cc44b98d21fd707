//! `ls`.

use std::cmp::Ordering;

use anyhow::Result;
use futures_util::TryStreamExt;
use jiff::tz::TimeZone;
use trimaran_client::FileStatus;

use super::remote::{Clusters, RemotePath};
use super::report::{Report, fault};
use super::store::{Location, NOT_FOUND};

#[derive(clap::Args)]
#[command(disable_help_flag = true)]
pub struct Args {
    /// Show only the paths
    #[arg(short = 'C')]
    paths_only: bool,
    /// Describe a directory itself, not its entries
    #[arg(short = 'd')]
    directories_as_files: bool,
    /// Show sizes such as 1.5 M
    #[arg(short = 'h')]
    human_sizes: bool,
    /// List the directories beneath, too
    #[arg(short = 'R')]
    recursive: bool,
    /// Newest first
    #[arg(short = 't')]
    by_time: bool,
    /// Largest first
    #[arg(short = 'S')]
    by_size: bool,
    /// Reverse the order
    #[arg(short = 'r')]
    reverse: bool,
    /// Print help
    #[arg(long, action = clap::ArgAction::Help)]
    help: (),
    #[arg(default_value = ".", value_name = "PATH")]
    paths: Vec<String>,
}

impl Args {
    fn order(&self, a: &FileStatus, b: &FileStatus) -> Ordering {
        let order = match (self.by_time, self.by_size) {
            (true, _) => b.modified.cmp(&a.modified),
            (false, true) => b.length.cmp(&a.length),
            // Hadoop leaves a recursive listing in the namenode's order, and otherwise sorts Java strings.
            (false, false) if self.recursive && !self.reverse => Ordering::Equal,
            (false, false) => a.name.encode_utf16().cmp(b.name.encode_utf16()),
        };
        if self.reverse { order.reverse() } else { order }
    }
}

pub async fn run(clusters: &Clusters, args: &Args, report: &mut Report) -> Result<()> {
    let mut table = Table::new(args.human_sizes, TimeZone::system());
    let list_one = async |path: &str, report: &mut Report| {
        let item = clusters.resolve(path)?;
        let status = item.client.status(&item.path).await?.ok_or_else(|| fault(&item, NOT_FOUND))?;
        let expand = status.is_directory && !args.directories_as_files;
        // A stack, with the next line on top.
        let mut waiting = if expand { entries(&item, args).await? } else { vec![(item, status)] };
        if expand && !waiting.is_empty() && !args.recursive && !args.paths_only {
            report.line(format_args!("Found {} items", waiting.len()))?;
        }
        waiting.iter().for_each(|(_, status)| table.widen_for(status));
        while let Some((item, status)) = waiting.pop() {
            if args.paths_only {
                report.line(&item)?;
            } else {
                report.line(format_args!("{} {item}", table.columns(&status)))?;
            }
            if expand && args.recursive && status.is_directory {
                let children = report.absorb(entries(&item, args).await)?.unwrap_or_default();
                children.iter().for_each(|(_, status)| table.widen_for(status));
                waiting.extend(children);
            }
        }
        Ok(())
    };
    report.for_each(&args.paths, list_one).await
}

/// Last line first.
async fn entries(directory: &RemotePath, args: &Args) -> Result<Vec<(RemotePath, FileStatus)>> {
    let mut statuses: Vec<FileStatus> = directory.client.list(&directory.path).try_collect().await?;
    statuses.sort_by(|a, b| args.order(a, b));
    statuses.into_iter().rev().map(|status| Ok((directory.child(&status.name)?, status))).collect()
}

/// Hadoop's columns, which only ever widen.
struct Table {
    human_sizes: bool,
    zone: TimeZone,
    owner: usize,
    group: usize,
    length: usize,
}

impl Table {
    fn new(human_sizes: bool, zone: TimeZone) -> Self {
        Self { human_sizes, zone, owner: 0, group: 0, length: 10 }
    }

    fn widen_for(&mut self, status: &FileStatus) {
        self.owner = self.owner.max(status.owner.chars().count());
        self.group = self.group.max(status.group.chars().count());
        self.length = self.length.max(status.length.to_string().len());
    }

    /// Everything but the path.
    fn columns(&self, status: &FileStatus) -> String {
        let Self { owner, group, length, .. } = *self;
        let (kind, replication) =
            if status.is_directory { ('d', "-".into()) } else { ('-', status.replication.to_string()) };
        let acl = if status.has_acl { '+' } else { ' ' };
        let size = if self.human_sizes { human_size(status.length) } else { status.length.to_string() };
        let time = match jiff::Timestamp::from_millisecond(status.modified.0) {
            Ok(time) => self.zone.to_datetime(time).strftime("%Y-%m-%d %H:%M").to_string(),
            Err(_) => "????-??-?? ??:??".into(),
        };
        format!(
            "{kind}{}{acl}{replication:>3} {:owner$} {:group$} {size:>length$} {time}",
            status.mode, status.owner, status.group
        )
    }
}

/// A whole number of units has no decimal.
fn human_size(bytes: u64) -> String {
    let power = bytes.checked_ilog(1024).unwrap_or(0);
    let unit = 1u64 << (10 * power);
    let letter = |power: u32| char::from(b" KMGTPE"[power as usize]);
    match (u128::from(bytes) * 10 + u128::from(unit) / 2) / u128::from(unit) {
        _ if power == 0 => bytes.to_string(),
        _ if bytes.is_multiple_of(unit) => format!("{} {}", bytes / unit, letter(power)),
        10_240 => format!("1.0 {}", letter(power + 1)),
        tenths => format!("{}.{} {}", tenths / 10, tenths % 10, letter(power)),
    }
}

#[cfg(test)]
mod tests {
    use trimaran_client::{Mode, Timestamp};

    use super::*;

    #[test]
    fn lines_up_hadoops_columns() {
        let file = FileStatus {
            mode: Mode(0o644),
            owner: "al".into(),
            group: "supergroup".into(),
            replication: 3,
            length: 1536,
            modified: Timestamp(86_460_000),
            ..FileStatus::default()
        };
        let directory = FileStatus {
            is_directory: true,
            has_acl: true,
            mode: Mode(0o1777),
            owner: "alice".into(),
            length: 0,
            ..file.clone()
        };
        let mut table = Table::new(false, TimeZone::UTC);
        [&file, &directory].into_iter().for_each(|status| table.widen_for(status));
        assert_eq!(table.columns(&file), "-rw-r--r--   3 al    supergroup       1536 1970-01-02 00:01");
        assert_eq!(table.columns(&directory), "drwxrwxrwt+  - alice supergroup          0 1970-01-02 00:01");
    }

    #[test]
    fn rounds_sizes_as_hadoop_does() {
        let sizes = [0, 1023, 1024, 1025, 1536, (1 << 20) - 1, u64::MAX].map(human_size);
        assert_eq!(sizes, ["0", "1023", "1 K", "1.0 K", "1.5 K", "1.0 M", "16.0 E"]);
    }
}

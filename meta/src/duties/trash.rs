//! Emptying users' trash, as HDFS does.
//!
//! At each interval `/user/NAME/.Trash/Current` is renamed to the local time, and folders whose names
//! are older than the trash interval are deleted.

use std::sync::Arc;
use std::time::Duration;

use jiff::tz::TimeZone;
use jiff::{Timestamp, Zoned};
use trimaran_proto::api::{Delete, GetListing, Origin, Rename, RenameStyle, Request, mutation, query, reply};
use trimaran_proto::{FsError, FsPath, Name};

use crate::service::{Call, Identity, Service, Via};

const CHECKPOINT_FORMAT: &str = "%y%m%d%H%M%S";

pub async fn run(service: &Arc<Service>) {
    let settings = &service.config.settings;
    let keep = settings.trash_interval;
    if keep.is_zero() {
        return;
    }
    let every =
        Some(settings.trash_checkpoint_interval).filter(|every| !every.is_zero()).map_or(keep, |every| every.min(keep));
    let every = every.max(Duration::from_secs(1)).as_millis();
    loop {
        // On the clock's own multiples of the interval, so that changes of leader do not put it off.
        let past = Timestamp::now().as_millisecond() as u128 % every;
        tokio::time::sleep(Duration::from_millis((every - past) as u64)).await;
        if let Err(error) = empty_all(service, keep).await {
            tracing::warn!(error = ?error.message, "cannot empty the trash");
        }
    }
}

async fn empty_all(service: &Arc<Service>, keep: Duration) -> Result<(), FsError> {
    let identity =
        service.identities.admit(Origin { user: service.config.superuser.clone(), ..Origin::default() }).await?;
    let emptier = Emptier { service, identity };
    let homes = FsPath::parse("/user")?;
    for user in emptier.directories_in(&homes).await? {
        if let Err(error) = emptier.empty(&homes.join(&user)?.join(".Trash")?, keep).await {
            tracing::warn!(?user, error = ?error.message, "cannot empty a user's trash");
        }
    }
    Ok(())
}

/// Whether `name` is that of a checkpoint made longer than `keep` ago. Other names are left alone.
fn is_expired(name: &str, now: &Zoned, keep: Duration) -> bool {
    // A second checkpoint in one second has a suffix.
    let time = name.split_once('-').map_or(name, |(time, _)| time);
    let made = jiff::civil::DateTime::strptime(CHECKPOINT_FORMAT, time).ok().filter(|_| time.len() == 12);
    let made = made.and_then(|made| now.time_zone().to_ambiguous_zoned(made).later().ok());
    made.and_then(|made| Duration::try_from(now.duration_since(&made)).ok()).is_some_and(|age| age > keep)
}

struct Emptier<'a> {
    service: &'a Arc<Service>,
    identity: Arc<Identity>,
}

impl Emptier<'_> {
    async fn call(&self, request: impl Into<Request>) -> Result<reply::Kind, FsError> {
        self.service
            .call(Call { identity: self.identity.clone(), via: Via::Client, retry_key: None, request: request.into() })
            .await
    }

    async fn directories_in(&self, path: &FsPath) -> Result<Vec<Name>, FsError> {
        let (mut names, mut start_after) = (Vec::new(), Name::default());
        loop {
            let request = GetListing { path: path.clone(), start_after, with_locations: false };
            let reply::Kind::Listing(page) = self.call(query::Kind::Listing(request)).await? else { return Ok(names) };
            start_after = page.entries.last().map(|entry| entry.name.clone()).unwrap_or_default();
            names.extend(page.entries.into_iter().filter(|entry| entry.is_directory).map(|entry| entry.name));
            if page.remaining == 0 {
                return Ok(names);
            }
        }
    }

    async fn empty(&self, trash: &FsPath, keep: Duration) -> Result<(), FsError> {
        let now = Timestamp::now().to_zoned(TimeZone::system());
        for name in self.directories_in(trash).await? {
            let path = trash.join(&name)?;
            if name.as_str() == "Current" {
                let target = trash.join(&now.strftime(CHECKPOINT_FORMAT).to_string())?;
                let rename = Rename { source: path, target, style: RenameStyle::Exact.into(), to_trash: None };
                self.call(mutation::Kind::Rename(rename)).await?;
            } else if is_expired(&name, &now, keep) {
                tracing::info!(?path, "deleting a trash checkpoint");
                self.call(mutation::Kind::Delete(Delete { path, recursive: true })).await?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_old_checkpoints_expire() {
        let now = jiff::civil::date(2027, 1, 4).at(12, 0, 0, 0).to_zoned(TimeZone::UTC).unwrap();
        let expired = |name| is_expired(name, &now, Duration::from_secs(3600));
        assert!(expired("270104105959") && expired("270104105959-1"));
        assert!(!["270104110000", "270105000000", "Current", "2701041", "keep-me"].into_iter().any(expired));
    }
}

//! Users' groups, from the operating system. A look-up may ask a directory server and take seconds,
//! so it runs off the serving threads and its answer is kept.

use std::collections::HashMap;
use std::ffi::CString;
use std::sync::Arc;
use std::time::{Duration, Instant};

use nix::unistd::{Group, User, getgrouplist};
use quick_cache::sync::Cache;
use tokio::sync::Semaphore;
use trimaran_proto::{FsError, Name, refusal};

const USERS_CACHED: usize = 10_000;
/// Slow look-ups must not take every blocking thread.
const LOOKUPS_AT_ONCE_MAX: usize = 16;

pub struct Groups {
    fixed: HashMap<Name, Vec<Name>>,
    lifetime: Duration,
    cache: Cache<Name, (Instant, Arc<[Name]>)>,
    lookups: Semaphore,
}

impl Groups {
    pub fn new(fixed: HashMap<Name, Vec<Name>>, lifetime: Duration) -> Self {
        Self { fixed, lifetime, cache: Cache::new(USERS_CACHED), lookups: Semaphore::new(LOOKUPS_AT_ONCE_MAX) }
    }

    /// A user whom the system does not know has no groups. A failed look-up is an error, since
    /// belonging to a group can also deny access.
    pub async fn of(&self, user: &Name) -> Result<Vec<Name>, FsError> {
        if let Some(groups) = self.fixed.get(user) {
            return Ok(groups.clone());
        }
        self.cache.remove_if(user, |(fetched, _)| fetched.elapsed() >= self.lifetime);
        let fetch = async {
            let _turn = self.lookups.acquire().await;
            let name = user.clone();
            let looked_up = tokio::task::spawn_blocking(move || look_up(&name)).await;
            let groups = looked_up.unwrap_or(Err(nix::Error::EINTR));
            groups.map(|groups| (Instant::now(), groups.into()))
        };
        let cached = self.cache.get_or_insert_async(user, fetch).await;
        cached
            .map(|(_, groups)| groups.to_vec())
            .map_err(|error| refusal!(Retriable, "cannot find the groups of {user}: {error}"))
    }
}

fn look_up(name: &str) -> nix::Result<Vec<Name>> {
    let (Ok(c_name), Some(user)) = (CString::new(name), User::from_name(name)?) else { return Ok(Vec::new()) };
    let names =
        getgrouplist(&c_name, user.gid)?.into_iter().map(|id| Ok(Group::from_gid(id)?.map(|group| group.name.into())));
    names.filter_map(Result::transpose).collect()
}

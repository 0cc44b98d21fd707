//! Setting a namenode's data aside, and putting other data in its place.
//!
//! Invariant: from the first move to the last, `VERSION` names the directory that the data is moving to. The namenode
//! does not start on such a directory, and the next offline command moves everything back before it reads anything.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use trimaran_proto::Timestamp;
use trimaran_proto::data_dir::{DataDir, SET_ASIDE_PREFIX, create_dir_durably, replace_durably, sync_dir};

use crate::directory::{Error, MOVING_TO, RAFT_ID};
use crate::raft::{LOG_DIR, STATE_DIR};
use crate::revocations;

pub const VERSION: &str = "VERSION";
const PARTS: [&str; 3] = [LOG_DIR, STATE_DIR, revocations::FILE];

enum Step {
    Begin(String),
    Move(PathBuf, PathBuf),
    Write(PathBuf, Vec<u8>),
    Remove(PathBuf),
}

impl Step {
    fn take(self, dir: &DataDir) -> Result<(), Error> {
        match self {
            Self::Begin(name) => {
                create_dir_durably(&dir.path().join(&name))?;
                dir.set_fields(&[(MOVING_TO, Some(name))])?;
            }
            Self::Move(from, to) => move_durably(&from, &to)?,
            Self::Write(file, contents) => replace_durably(&file, &contents)?,
            Self::Remove(path) => remove_durably(&path)?,
        }
        Ok(())
    }
}

/// Neither this nor the next minds a path that is missing.
fn move_durably(from: &Path, to: &Path) -> io::Result<()> {
    if !from.try_exists()? {
        return Ok(());
    }
    fs::rename(from, to)?;
    [to, from].into_iter().filter_map(Path::parent).try_for_each(sync_dir)
}

pub fn remove_durably(path: &Path) -> io::Result<()> {
    match if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) } {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        removed => removed.and_then(|()| path.parent().map_or(Ok(()), sync_dir)),
    }
}

/// Where the data goes, and how. The last step makes the change.
fn plan(dir: &DataDir, successor: Option<&Path>) -> io::Result<(PathBuf, Vec<Step>)> {
    let (own, named) = (dir.path(), |label: String| format!("{SET_ASIDE_PREFIX}{label}"));
    let by_id = dir.field(RAFT_ID).ok().map(named).filter(|name| !own.join(name).exists());
    let name = by_id.unwrap_or_else(|| named(format!("at-{}", Timestamp::now().0)));
    let aside = own.join(&name);
    let moves = |from: &Path, to: &Path| PARTS.map(|part| Step::Move(from.join(part), to.join(part)));

    let mut steps = vec![Step::Begin(name)];
    steps.extend(moves(own, &aside));
    // From here on, whatever part the namenode's directory holds is the successor's.
    steps.push(Step::Write(aside.join(VERSION), fs::read(own.join(VERSION))?));
    match successor {
        Some(successor) => {
            steps.extend(moves(successor, own));
            steps.push(Step::Move(successor.join(VERSION), own.join(VERSION)));
        }
        None => steps.push(Step::Remove(own.join(VERSION))),
    }
    Ok((aside, steps))
}

/// Leaves `dir` with the contents of `successor`, a formatted directory inside it, or else empty.
/// Returns where its data is now.
pub fn replace(dir: DataDir, successor: Option<&Path>) -> Result<PathBuf, Error> {
    let (aside, steps) = plan(&dir, successor)?;
    steps.into_iter().try_for_each(|step| step.take(&dir)).map(|()| aside)
}

/// Undoes a [`replace`] that was cut short. It may be cut short itself.
pub fn undo_unfinished(dir: &DataDir) -> Result<(), Error> {
    let Ok(name) = dir.field::<String>(MOVING_TO) else { return Ok(()) };
    let (own, aside) = (dir.path(), dir.path().join(&name));
    if !name.starts_with(SET_ASIDE_PREFIX) || !aside.is_dir() {
        return Err(io::Error::other(format!("{} has this namenode's data, and is missing", aside.display())).into());
    }
    if aside.join(VERSION).try_exists()? {
        PARTS.iter().try_for_each(|part| remove_durably(&own.join(part)))?;
        remove_durably(&aside.join(VERSION))?;
    }
    PARTS.iter().try_for_each(|part| move_durably(&aside.join(part), &own.join(part)))?;
    dir.set_fields(&[(MOVING_TO, None)])?;
    // Whatever else is in there stays.
    let _ = fs::remove_dir(aside);
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::directory::ROLE;

    fn make(dir: &Path, id: &str, parts: &[&str]) {
        DataDir::format(dir, ROLE, &[(RAFT_ID, id.into())]).unwrap();
        parts.iter().for_each(|part| fs::write(dir.join(part), id).unwrap());
    }

    fn contents(dir: &Path) -> Vec<Option<String>> {
        PARTS.iter().chain(&[VERSION]).map(|part| fs::read_to_string(dir.join(part)).ok()).collect()
    }

    #[test]
    fn a_replacement_that_stops_after_any_step_is_undone_or_whole() {
        // The second has lost its log, and must not be left with its successor's.
        for (parts, has_successor) in [(&PARTS[..], true), (&[STATE_DIR], true), (&PARTS, false)] {
            for taken in 0.. {
                let home = tempfile::tempdir().unwrap();
                let (own, draft) = (home.path(), home.path().join("draft"));
                make(own, "1", parts);
                make(&draft, "2", &PARTS);
                let (old, new) = (contents(own), if has_successor { contents(&draft) } else { vec![None; 4] });
                let dir = DataDir::open(own, ROLE).unwrap();
                let (aside, steps) = plan(&dir, has_successor.then_some(&draft)).unwrap();
                let is_whole = taken == steps.len();
                steps.into_iter().take(taken).for_each(|step| step.take(&dir).unwrap());
                if is_whole {
                    assert_eq!((contents(own), contents(&aside)), (new, old));
                    break;
                }
                undo_unfinished(&dir).unwrap();
                assert_eq!((contents(own), aside.exists()), (old, false), "after {taken} steps");
            }
        }
    }
}

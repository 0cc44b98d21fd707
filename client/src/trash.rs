//! Hadoop's trash: `/user/NAME/.Trash/Current`, followed by the path that was removed.

use trimaran_proto::api::RenameStyle;
use trimaran_proto::{ErrorKind, FsPath, Mode, Timestamp, refusal};

use crate::{Client, Result};

/// Each try picks names that were free a moment ago, so only other removals of the same path use them up.
const TRIES_MAX: i64 = 8;

impl Client {
    /// Moves `path` to this user's trash, and gives its new place; `None` if it is in the trash already.
    pub async fn move_to_trash(&self, path: &FsPath) -> Result<Option<FsPath>> {
        let trash = self.home()?.join(".Trash")?;
        if path.starts_with(&trash) {
            return Ok(None);
        }
        let Some((parent, name)) = path.parent().zip(path.name()).filter(|_| !trash.starts_with(path)) else {
            return Err(refusal!(Io, "Cannot move \"{path}\" to the trash, as it contains the trash").into());
        };
        let mut tries = 0;
        loop {
            // What is in the way keeps its name, and the newcomer gets the time added to its own.
            let time = Timestamp::now().0 + tries;
            let mut directory = trash.join("Current")?;
            for component in parent.components() {
                let is_file = self.status(&directory.join(component)?).await?.is_some_and(|found| !found.is_directory);
                directory = directory.join(&if is_file { format!("{component}{time}") } else { component.into() })?;
            }
            self.mkdirs_with(&directory, Mode(0o700), true).await?;
            let target = directory.join(&if tries == 0 { name.into() } else { format!("{name}{time}") })?;
            let Err(error) = self.rename_as(path, &target, RenameStyle::Exact, true).await else {
                return Ok(Some(target));
            };
            tries += 1;
            // Besides a name that is taken, a checkpoint may have just renamed `Current`.
            let may_pass = matches!(error.kind(), Some(ErrorKind::AlreadyExists | ErrorKind::Io | ErrorKind::NotFound));
            if !may_pass || tries == TRIES_MAX {
                return Err(error);
            }
        }
    }
}

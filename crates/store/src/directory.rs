//! A data directory: it must be ours, in a format that we know, and in use by no one else.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use freshet_value::{Error, Result, SqlState};

use crate::DiskFile;
use crate::codec::damaged;
use crate::files::{Files, OnFile};

pub(crate) const FORMAT_VERSION: u32 = 2;
pub(crate) const FORMAT_FILE: &str = "FORMAT";
const LOCK_FILE: &str = "freshet.lock";
pub(crate) const BLOBS: &str = "blobs";
pub(crate) const LOG: &str = "log";
pub(crate) const SECRETS: &str = "secrets";

#[derive(Clone)]
pub(crate) struct Directory {
    pub(crate) files: Files,
    /// Absolute.
    pub(crate) path: PathBuf,
}

/// The exclusive use of a data directory, until dropped or until the process ends.
pub(crate) struct DirectoryLock(Box<dyn DiskFile>);

impl Directory {
    /// Creates the directory if need be. One that is refused is left as it was.
    pub(crate) fn lock(&self) -> Result<DirectoryLock> {
        self.files.create_directory(&self.path)?;
        // The lock file is created first, so it marks a directory whose initialization was interrupted.
        let names = self.files.list(&self.path)?;
        if !self.is_formatted()? && !is_empty(&names) && !names.iter().any(|name| name == LOCK_FILE) {
            return Err(self.not_empty(", and is not a Freshet data directory"));
        }
        // It is opened close-on-exec, like every file, so a child process does not keep the lock.
        let path = self.path.join(LOCK_FILE);
        let file = self.files.0.create(&path).on_file("open file", &path)?;
        if !file.try_lock().on_file("lock file", &path)? {
            let message = format!("data directory \"{}\" is in use by another server", self.path.display());
            return Err(Error::new(SqlState::OBJECT_IN_USE, message)
                .with_hint("Stop that server, or choose another directory."));
        }
        let lock = DirectoryLock(file);
        self.files.sync_name(&path).map(|()| lock)
    }

    pub(crate) fn require_empty(&self) -> Result<()> {
        if is_empty(&self.files.list(&self.path)?) { Ok(()) } else { Err(self.not_empty("")) }
    }

    fn not_empty(&self, and: &str) -> Error {
        let message = format!("directory \"{}\" is not empty{and}", self.path.display());
        Error::new(SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE, message).with_hint("Choose a new or an empty directory.")
    }

    pub(crate) fn create_subdirectories(&self) -> Result<()> {
        [BLOBS, LOG, SECRETS].into_iter().try_for_each(|name| self.files.create_directory(&self.path.join(name)))
    }

    /// The last step in making a store, and the first in migrating one.
    pub(crate) fn record_format(&self) -> Result<()> {
        self.files.replace(&self.path.join(FORMAT_FILE), format!("freshet {FORMAT_VERSION}\n").as_bytes())
    }

    pub(crate) fn is_formatted(&self) -> Result<bool> {
        Ok(self.format()?.is_some())
    }

    /// Fails if the directory has a format that this build cannot read.
    pub(crate) fn format(&self) -> Result<Option<u32>> {
        let path = self.path.join(FORMAT_FILE);
        self.files.read(&path)?.map(|contents| check_format(path.display(), &contents)).transpose()
    }

    pub(crate) fn require_formatted(&self) -> Result<()> {
        self.is_formatted()?.then_some(()).ok_or_else(|| {
            let message = format!("\"{}\" is not a Freshet data directory", self.path.display());
            Error::new(SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE, message).with_hint("Name one with --data-dir.")
        })
    }

    pub(crate) fn join(&self, name: impl AsRef<Path>) -> PathBuf {
        self.path.join(name)
    }
}

impl Drop for DirectoryLock {
    fn drop(&mut self) {
        // Closing would not be enough while a child, between its fork and its exec, shares the descriptor.
        if let Err(error) = self.0.unlock() {
            tracing::warn!("could not unlock the data directory: {error}");
        }
    }
}

fn is_empty(names: &[String]) -> bool {
    names.iter().all(|name| name == "lost+found")
}

/// The version that the first line of a `FORMAT` file names. Fails unless this build reads it.
pub(crate) fn check_format(file: impl Display, contents: &[u8]) -> Result<u32> {
    let text = String::from_utf8_lossy(contents);
    match text.lines().next().and_then(|line| line.strip_prefix("freshet ")).map(str::parse::<u32>) {
        Some(Ok(version @ 1..=FORMAT_VERSION)) => Ok(version),
        Some(Ok(version)) if version > FORMAT_VERSION => {
            let message =
                format!("\"{file}\" says format version {version}, newer than this server's {FORMAT_VERSION}");
            Err(Error::new(SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE, message)
                .with_hint("Run the version of Freshet that last used the store, or a later one."))
        }
        _ => Err(damaged(file, "it names no format version")),
    }
}

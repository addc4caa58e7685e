//! Claiming a data directory: it must be ours, in a format that we know, and in use by no one else.

use std::fs::{self, File, TryLockError};
use std::io::ErrorKind;
use std::path::{self, Path, PathBuf};

use freshet_value::{Error, Result, SqlState};

use crate::codec::damaged;
use crate::files::{self, NewFile, OnFile};

const FORMAT_VERSION: u32 = 1;
const FORMAT_FILE: &str = "FORMAT";
const LOCK_FILE: &str = "freshet.lock";
pub(crate) const BLOBS: &str = "blobs";
pub(crate) const LOG: &str = "log";

/// The exclusive use of a data directory, until dropped or until the process ends.
pub(crate) struct DataDirectory {
    path: PathBuf,
    /// Opened close-on-exec, like every `File`, so a child process does not keep the lock.
    lock: File,
}

impl DataDirectory {
    /// Creates the directory if need be. One that is refused is left as it was.
    pub(crate) fn claim(path: &Path) -> Result<Self> {
        let path = path::absolute(path).on_file("find directory", path)?;
        files::create_directory(&path)?;
        if !is_formatted(&path)? {
            refuse_foreign(&path)?;
        }
        let lock_path = path.join(LOCK_FILE);
        let lock = File::options().create(true).append(true).open(&lock_path).on_file("open file", &lock_path)?;
        match lock.try_lock() {
            Ok(()) => files::sync_name(&lock_path).map(|()| Self { path, lock }),
            Err(TryLockError::Error(error)) => Err(error).on_file("lock file", &lock_path),
            Err(TryLockError::WouldBlock) => {
                let message = format!("data directory \"{}\" is in use by another server", path.display());
                Err(Error::new(SqlState::OBJECT_IN_USE, message)
                    .with_hint("Stop that server, or choose another directory."))
            }
        }
    }

    /// In a new directory, calls `initialize` and then records the format. After a crash between the two, it is called
    /// again.
    pub(crate) fn format_if_new(&self, initialize: impl FnOnce() -> Result<()>) -> Result<()> {
        if is_formatted(&self.path)? {
            return Ok(());
        }
        initialize()?;
        record_format(&self.path)
    }

    /// Has `write` put a store's files in a new or empty directory. Until it has succeeded the directory has neither a
    /// format nor a lock file, so [`Self::claim`] refuses it.
    pub(crate) fn fill<T>(path: &Path, write: impl FnOnce(&Path) -> Result<T>) -> Result<T> {
        let path = path::absolute(path).on_file("find directory", path)?;
        files::create_directory(&path)?;
        if !is_empty(&files::list(&path)?) {
            let message = format!("directory \"{}\" is not empty", path.display());
            return Err(Error::new(SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE, message)
                .with_hint("Choose a new or an empty directory."));
        }
        let written = write(&path)?;
        record_format(&path).map(|()| written)
    }

    pub(crate) fn blobs(&self) -> PathBuf {
        self.path.join(BLOBS)
    }

    pub(crate) fn log(&self) -> PathBuf {
        self.path.join(LOG)
    }
}

impl Drop for DataDirectory {
    fn drop(&mut self) {
        // Closing would not be enough while a child, between its fork and its exec, shares the descriptor.
        if let Err(error) = self.lock.unlock() {
            tracing::warn!("could not unlock \"{}\": {error}", self.path.display());
        }
    }
}

fn is_empty(names: &[String]) -> bool {
    names.iter().all(|name| name == "lost+found")
}

fn record_format(directory: &Path) -> Result<()> {
    let mut file = NewFile::create(directory.join(FORMAT_FILE))?;
    file.append(format!("freshet {FORMAT_VERSION}\n").as_bytes())?;
    file.publish()
}

/// Fails unless the directory holds a store that this build can read.
pub(crate) fn require_formatted(directory: &Path) -> Result<()> {
    is_formatted(directory)?.then_some(()).ok_or_else(|| {
        let message = format!("\"{}\" is not a Freshet data directory", directory.display());
        Error::new(SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE, message).with_hint("Name one with --data-dir.")
    })
}

/// Fails if the directory has a format that this build cannot read.
fn is_formatted(directory: &Path) -> Result<bool> {
    let path = directory.join(FORMAT_FILE);
    let contents = match fs::read(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(false),
        result => result.on_file("read file", &path)?,
    };
    match String::from_utf8_lossy(&contents).trim_end().strip_prefix("freshet ").map(str::parse::<u32>) {
        Some(Ok(FORMAT_VERSION)) => Ok(true),
        Some(Ok(version)) if version > FORMAT_VERSION => {
            let message = format!(
                "data directory \"{}\" has format version {version}, newer than this server's {FORMAT_VERSION}",
                directory.display()
            );
            Err(Error::new(SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE, message)
                .with_hint("Run the version of Freshet that last used it, or a later one."))
        }
        _ => Err(damaged(path.display(), "it names no format version")),
    }
}

/// The lock file is created first, so it marks a directory whose initialization was interrupted.
fn refuse_foreign(directory: &Path) -> Result<()> {
    let names = files::list(directory)?;
    if names.iter().any(|name| name == LOCK_FILE) || is_empty(&names) {
        return Ok(());
    }
    let message = format!("directory \"{}\" is not empty, and is not a Freshet data directory", directory.display());
    Err(Error::new(SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE, message)
        .with_hint("Choose a new or an empty directory."))
}

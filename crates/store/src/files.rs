//! A disk's operations as the store needs them: durable, and with errors that name the file.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use freshet_value::{Error, Result};

use crate::disk::SystemDisk;
use crate::{Disk, DiskFile};

pub(crate) trait OnFile<T> {
    /// Turns a failure into "could not `action` `path`: why".
    fn on_file(self, action: &str, path: &Path) -> Result<T>;
}

impl<T> OnFile<T> for io::Result<T> {
    fn on_file(self, action: &str, path: &Path) -> Result<T> {
        self.map_err(|cause| {
            let message = format!("could not {action} \"{}\": {cause}", path.display());
            Error::new(Error::from(cause).code, message)
        })
    }
}

fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

#[derive(Clone)]
pub(crate) struct Files(pub(crate) Arc<dyn Disk>);

impl Files {
    pub(crate) fn system() -> Self {
        Self(Arc::new(SystemDisk))
    }

    /// Makes the creation of `path`, its new name or its removal durable.
    pub(crate) fn sync_name(&self, path: &Path) -> Result<()> {
        path.parent().map_or(Ok(()), |parent| self.0.sync_directory(parent).on_file("sync directory", parent))
    }

    /// Durably creates the directory at an absolute `path`, unless it exists.
    pub(crate) fn create_directory(&self, path: &Path) -> Result<()> {
        let mut created = self.0.create_directory(path);
        if let Some(parent) = path.parent()
            && created.as_ref().is_err_and(|error| error.kind() == ErrorKind::NotFound)
        {
            self.create_directory(parent)?;
            created = self.0.create_directory(path);
        }
        match created {
            // Whoever made it may have failed to sync it. If we may not read its parent, that was not us.
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                match path.parent().map_or(Ok(()), |parent| self.0.sync_directory(parent)) {
                    Err(error) if error.kind() == ErrorKind::PermissionDenied => Ok(()),
                    synced => synced.on_file("sync the parent of", path),
                }
            }
            created => created.on_file("create directory", path).and_then(|()| self.sync_name(path)),
        }
    }

    /// A directory that is missing has nothing in it.
    pub(crate) fn list(&self, directory: &Path) -> Result<Vec<String>> {
        if_present(self.0.list(directory)).map(Option::unwrap_or_default).on_file("list directory", directory)
    }

    pub(crate) fn open(&self, path: &Path) -> Result<Option<Box<dyn DiskFile>>> {
        if_present(self.0.open(path)).on_file("open file", path)
    }

    pub(crate) fn read(&self, path: &Path) -> Result<Option<Vec<u8>>> {
        let read = |file: Box<dyn DiskFile>| {
            let mut bytes = vec![0; file.size()? as usize];
            file.read(&mut bytes, 0).map(|()| bytes)
        };
        self.open(path)?.map(read).transpose().on_file("read file", path)
    }

    /// On `Err` the file is as it was, or has all of `bytes`.
    pub(crate) fn replace(&self, path: &Path, bytes: &[u8]) -> Result<()> {
        let mut file = NewFile::create(self, path.to_owned())?;
        file.append(bytes)?;
        file.publish()
    }

    /// Succeeds if the file is already gone.
    pub(crate) fn remove(&self, path: &Path) -> Result<()> {
        if_present(self.0.remove(path)).map(drop).on_file("remove file", path)
    }
}

/// A file that takes its name only when it is whole and durable. Dropped before that, it leaves nothing.
pub(crate) struct NewFile {
    files: Files,
    file: Box<dyn DiskFile>,
    size: u64,
    partial_path: PathBuf,
    path: PathBuf,
    is_finished: bool,
}

impl NewFile {
    pub(crate) fn create(files: &Files, path: PathBuf) -> Result<Self> {
        let partial_path = path.with_added_extension("partial");
        let file = files.0.create(&partial_path).on_file("create file", &partial_path)?;
        Ok(Self { files: files.clone(), file, size: 0, partial_path, path, is_finished: false })
    }

    pub(crate) fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.file.write(bytes, self.size).on_file("write file", &self.partial_path)?;
        self.size += bytes.len() as u64;
        Ok(())
    }

    pub(crate) fn publish(mut self) -> Result<()> {
        self.file.sync().on_file("sync file", &self.partial_path)?;
        self.files.0.rename(&self.partial_path, &self.path).on_file("rename file", &self.partial_path)?;
        self.is_finished = true;
        self.files.sync_name(&self.path)
    }
}

impl Drop for NewFile {
    fn drop(&mut self) {
        if !self.is_finished
            && let Err(error) = self.files.remove(&self.partial_path)
        {
            tracing::warn!("an unfinished file stays until the next start: {error}");
        }
    }
}

//! The file system's operations as the store needs them: durable, and with errors that name the file.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use freshet_value::{Error, Result};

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

/// Makes the creation of `path`, or its new name, durable.
pub(crate) fn sync_name(path: &Path) -> Result<()> {
    let Some(parent) = path.parent() else { return Ok(()) };
    File::open(parent).and_then(|directory| directory.sync_all()).on_file("sync directory", parent)
}

/// Durably creates the directory at an absolute `path`, unless it exists.
pub(crate) fn create_directory(path: &Path) -> Result<()> {
    let missing: Vec<&Path> = path.ancestors().take_while(|ancestor| !ancestor.exists()).collect();
    fs::DirBuilder::new().recursive(true).mode(0o700).create(path).on_file("create directory", path)?;
    missing.into_iter().try_for_each(sync_name)
}

pub(crate) fn list(directory: &Path) -> Result<Vec<String>> {
    let name = |entry: io::Result<fs::DirEntry>| Ok(entry?.file_name().to_string_lossy().into_owned());
    let names: io::Result<_> = fs::read_dir(directory).and_then(|entries| entries.map(name).collect());
    names.on_file("list directory", directory)
}

pub(crate) fn open_if_present(path: &Path) -> Result<Option<File>> {
    match File::open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some).on_file("open file", path),
    }
}

/// Succeeds if the file is already gone.
pub(crate) fn remove(path: &Path) -> Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        result => result.on_file("remove file", path),
    }
}

/// A file that takes its name only when it is whole and durable. Dropped before that, it leaves nothing.
pub(crate) struct NewFile {
    file: File,
    partial_path: PathBuf,
    path: PathBuf,
    is_finished: bool,
}

impl NewFile {
    pub(crate) fn create(path: PathBuf) -> Result<Self> {
        let partial_path = path.with_added_extension("partial");
        let file = File::create(&partial_path).on_file("create file", &partial_path)?;
        Ok(Self { file, partial_path, path, is_finished: false })
    }

    pub(crate) fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.file.write_all(bytes).on_file("write file", &self.partial_path)
    }

    /// Appends the rest of `source`, and returns its length.
    pub(crate) fn append_file(&mut self, mut source: &File) -> Result<u64> {
        io::copy(&mut source, &mut self.file).on_file("write file", &self.partial_path)
    }

    pub(crate) fn publish(mut self) -> Result<()> {
        self.file.sync_data().on_file("sync file", &self.partial_path)?;
        fs::rename(&self.partial_path, &self.path).on_file("rename file", &self.partial_path)?;
        self.is_finished = true;
        sync_name(&self.path)
    }
}

impl Drop for NewFile {
    fn drop(&mut self) {
        if !self.is_finished
            && let Err(error) = remove(&self.partial_path)
        {
            tracing::warn!("an unfinished file stays until the next start: {error}");
        }
    }
}

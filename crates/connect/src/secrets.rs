//! Where the text of secrets is kept: one private file each, outside the catalog, the log and the blobs.
//!
//! A file is written before the catalog names it and never changes, so a secret changes with its transaction.

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use freshet_value::{Error, Id, Result, SqlState};

const MAX_SECRET_BYTES: usize = 512 << 10;

pub struct Secrets {
    directory: PathBuf,
}

impl Secrets {
    pub fn new(data_directory: &Path) -> Self {
        Self { directory: data_directory.join("secrets") }
    }

    /// On `Ok` it is durable.
    pub fn write(&self, file: Id, text: &str) -> Result<()> {
        if text.len() > MAX_SECRET_BYTES {
            let message = format!("a secret can have at most {MAX_SECRET_BYTES} bytes");
            return Err(Error::new(SqlState::PROGRAM_LIMIT_EXCEEDED, message));
        }
        DirBuilder::new().recursive(true).mode(0o700).create(&self.directory)?;
        let mut opened = File::options().write(true).create(true).truncate(true).mode(0o600).open(self.path(file))?;
        opened.write_all(text.as_bytes())?;
        opened.sync_all()?;
        let mut directories = self.directory.ancestors().take(2).filter(|path| !path.as_os_str().is_empty());
        Ok(directories.try_for_each(|directory| File::open(directory)?.sync_all())?)
    }

    pub fn read(&self, file: Id) -> io::Result<String> {
        fs::read_to_string(self.path(file))
    }

    pub fn remove(&self, file: Id) -> Result<()> {
        Ok(fs::remove_file(self.path(file)).or_else(|error| absent(error, ()))?)
    }

    pub fn files(&self) -> Result<Vec<Id>> {
        let names = fs::read_dir(&self.directory).and_then(Iterator::collect).or_else(|it| absent(it, Vec::new()))?;
        Ok(names.iter().filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect())
    }

    fn path(&self, file: Id) -> PathBuf {
        self.directory.join(file.to_string())
    }
}

fn absent<T>(error: io::Error, instead: T) -> io::Result<T> {
    if error.kind() == ErrorKind::NotFound { Ok(instead) } else { Err(error) }
}

//! Where a store is, and the three ways to open it: as its writer, as a reader, and to fill it with a copy.

use std::path::{self, Path};
use std::sync::Arc;

use freshet_value::{Error, Result, SqlState};

use crate::blobs::{LocalBlobs, S3Blobs};
use crate::directory::{BLOBS, Directory, DirectoryLock, FORMAT_FILE, FORMAT_VERSION, check_format};
use crate::files::{Files, OnFile};
use crate::keyring::Keyring;
use crate::log::{LocalLog, PostgresLog};
use crate::manifest::Manifest;
use crate::{BlobLocation, Blobs, Disk, Document, Limits, Log, PostgresUrl, S3Url, Secrets};

/// A data directory, which holds the store unless that is shared.
#[derive(Clone)]
pub struct Location {
    directory: Directory,
    shared: Option<SharedStorage>,
}

#[derive(Clone)]
struct SharedStorage {
    blobs: S3Url,
    metadata: PostgresUrl,
}

/// An open location.
pub struct Media {
    pub blobs: Box<dyn Blobs>,
    pub log: Arc<dyn Log>,
    pub secrets: Secrets,
    pub(crate) lock: Option<DirectoryLock>,
}

impl Media {
    fn new(blobs: Box<dyn Blobs>, log: impl Log + 'static, keyring: Keyring) -> Self {
        let log = Arc::new(log);
        Self { blobs, secrets: Secrets::new(log.clone(), keyring), log, lock: None }
    }
}

impl Location {
    pub fn directory(path: &Path) -> Result<Self> {
        let path = path::absolute(path).on_file("find directory", path)?;
        Ok(Self { directory: Directory { files: Files::system(), path }, shared: None })
    }

    /// With the store in S3 and PostgreSQL, and only a cache in the directory.
    pub fn shared(self, blobs: S3Url, metadata: PostgresUrl) -> Self {
        Self { shared: Some(SharedStorage { blobs, metadata }), ..self }
    }

    /// With the directory on another disk than the system's, where no other process can read it.
    pub fn on_disk(self, disk: Arc<dyn Disk>) -> Self {
        Self { directory: Directory { files: Files(disk), ..self.directory }, ..self }
    }

    pub fn is_shared(&self) -> bool {
        self.shared.is_some()
    }

    pub(crate) fn blobs(&self) -> BlobLocation {
        match &self.shared {
            Some(shared) => {
                BlobLocation::S3 { url: shared.blobs.clone(), cache_directory: self.directory.path.clone() }
            }
            None => BlobLocation::Directory(self.directory.join(BLOBS)),
        }
    }

    fn local(&self, limits: &Limits) -> Media {
        let blobs = Box::new(LocalBlobs::new(self.directory.files.clone(), self.directory.join(BLOBS)));
        Media::new(blobs, LocalLog::new(self.directory.clone(), limits.segment_bytes), Keyring::default())
    }

    /// Opens it as its one writer, and creates a store if there is none. A directory that is in use is refused; for a
    /// shared store that is, it waits.
    pub fn claim(&self, limits: &Limits) -> Result<Media> {
        let lock = Some(self.directory.lock()?);
        let Some(shared) = &self.shared else {
            let media = Media { lock, ..self.local(limits) };
            self.directory.create_subdirectories()?;
            let format = self.directory.format()?;
            if format.is_none() && media.log.read(Document::Manifest)?.is_none() {
                Manifest::default().write(&*media.log)?;
            }
            if format != Some(FORMAT_VERSION) {
                self.directory.record_format()?;
            }
            return Ok(media);
        };
        let blobs = self.blobs().open(limits)?;
        let mut log = shared.find_log(&*blobs, true)?;
        log.take_over(limits.lease)?;
        if log.read(Document::Manifest)?.is_none() {
            shared.format(&*blobs, &log)?;
            Manifest::default().write(&log)?;
        }
        if shared.check_pair(&*blobs, &log)? != FORMAT_VERSION {
            blobs.put_whole(FORMAT_FILE, format_of(&log).as_bytes())?;
        }
        let keyring = Keyring::read_or_create(&*blobs)?;
        let media = Media { lock, ..Media::new(blobs, log, keyring) };
        media.secrets.encrypt_all().map(|()| media)
    }

    /// Opens a store that exists, whether or not it has a writer. Changes nothing, and takes no lock.
    pub fn inspect(&self) -> Result<Media> {
        let Some(shared) = &self.shared else {
            return self.directory.require_formatted().map(|()| self.local(&Limits::default()));
        };
        let cache_directory = std::env::temp_dir();
        let blobs = BlobLocation::S3 { url: shared.blobs.clone(), cache_directory }.open(&Limits::default())?;
        let log = shared.find_log(&*blobs, false)?;
        shared.check_pair(&*blobs, &log)?;
        Keyring::read(&*blobs).map(|keyring| Media::new(blobs, log, keyring))
    }

    /// Has `write` put a store where there is nothing, the manifest last. Until it has, [`Self::claim`] refuses it.
    pub(crate) fn fill<T>(&self, write: impl FnOnce(&Media) -> Result<T>) -> Result<T> {
        let Some(shared) = &self.shared else {
            self.directory.require_empty()?;
            self.directory.create_subdirectories()?;
            let written = write(&self.local(&Limits::default()))?;
            return self.directory.record_format().map(|()| written);
        };
        let blobs = Box::new(S3Blobs::open(&shared.blobs)?);
        let has_store = |log: &PostgresLog| Ok::<_, Error>(log.read(Document::Manifest)?.is_some());
        let occupied = || shared.refusal("is not empty").with_hint("Choose a prefix that no store has had.");
        let mut log = if blobs.list("")?.is_empty() { shared.find_log(&*blobs, true)? } else { return Err(occupied()) };
        if has_store(&log)? || log.take_over(Limits::default().lease).and_then(|()| has_store(&log))? {
            return Err(occupied());
        }
        // It marks the copy as unfinished, even if it has no blobs.
        blobs.put_whole(UNFINISHED, b"")?;
        blobs.put_whole(FORMAT_FILE, format_of(&log).as_bytes())?;
        let keyring = Keyring::read_or_create(&*blobs)?;
        write(&Media::new(blobs, log, keyring))
    }
}

/// With its dot, it is deleted as an unused blob when the store is first served.
const UNFINISHED: &str = "copy.begun";

fn format_of(log: &PostgresLog) -> String {
    format!("freshet {FORMAT_VERSION}\n{}\n", log.token)
}

impl SharedStorage {
    /// A start deletes the blobs that its log does not name, so a log is created only for a prefix that is empty.
    fn find_log(&self, blobs: &dyn Blobs, may_create: bool) -> Result<PostgresLog> {
        let is_empty = blobs.list("")?.is_empty();
        PostgresLog::find(&self.metadata, &self.blobs.to_string(), may_create && is_empty)?.ok_or_else(|| {
            let why =
                if is_empty { "holds no store" } else { "is not empty, but the metadata database has no log of it" };
            self.refusal(why).with_hint("Check --blob-url and --metadata-url.")
        })
    }

    fn format(&self, blobs: &dyn Blobs, log: &PostgresLog) -> Result<()> {
        match &blobs.list("")?[..] {
            [] => blobs.put_whole(FORMAT_FILE, format_of(log).as_bytes()),
            [only] if only == FORMAT_FILE => Ok(()),
            _ => Err(self
                .refusal("has blobs, but the metadata database has no manifest of them")
                .with_hint("If a backup was interrupted, delete what it wrote there, and run it again.")),
        }
    }

    /// The version of the store's format, if the blobs are those of the log.
    fn check_pair(&self, blobs: &dyn Blobs, log: &PostgresLog) -> Result<u32> {
        if let Some(size) = blobs.size(FORMAT_FILE)? {
            let format = blobs.read(FORMAT_FILE, 0..size)?;
            let version = check_format(blobs.address(FORMAT_FILE), &format)?;
            if format.ends_with(format!("\n{}\n", log.token).as_bytes()) {
                return Ok(version);
            }
        }
        Err(self.refusal("does not hold the store that the metadata database has under that name").with_hint(format!(
            "Check both URLs. To start afresh there, run DELETE FROM freshet.stores WHERE name = '{}' in that database.",
            self.blobs
        )))
    }

    fn refusal(&self, why: &str) -> Error {
        Error::new(SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE, format!("{} {why}", self.blobs))
    }
}

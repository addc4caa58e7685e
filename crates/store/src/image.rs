//! A data directory as it was at one moment, read from its files alone, whether or not a server is using it.
//!
//! The log is read before the manifest, so the manifest covers every entry that a checkpoint removed in between: the
//! two are what recovery would find after a crash. Then every blob that they name is opened. An open file outlives its
//! deletion, so from there on the server can do nothing to the image. A blob that went first means trying again.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Seek;
use std::path::Path;
use std::time::Duration;

use freshet_value::{Id, Result, SqlState};

use crate::blob_store::BlobName;
use crate::directory::{self, DataDirectory};
use crate::files::{self, NewFile, OnFile};
use crate::log::LogCopy;
use crate::manifest::Manifest;
use crate::recovery::decode_entry;
use crate::run::Contents;
use crate::state::State;
use crate::{BlobLocation, BlobStore, LocalBlobs, Run, Snapshot, codec};

/// Real damage looks like a race that is lost every time.
const ATTEMPTS: usize = 20;
const PAUSE_BETWEEN_ATTEMPTS: Duration = Duration::from_millis(10);

/// Holds every commit that was acknowledged before it was captured, and each later one wholly or not at all.
pub struct Image {
    blobs: BlobStore,
    manifest: Manifest,
    log: LogCopy,
    state: State,
    open_blobs: BTreeMap<BlobName, File>,
}

impl Image {
    /// Writes nothing to `directory`, and takes no lock.
    pub fn capture(directory: &Path) -> Result<Self> {
        directory::require_formatted(directory)?;
        for _ in 1..ATTEMPTS {
            match Self::attempt(directory) {
                Err(error) if error.code == SqlState::DATA_CORRUPTED => std::thread::sleep(PAUSE_BETWEEN_ATTEMPTS),
                outcome => return outcome,
            }
        }
        Self::attempt(directory)
    }

    fn attempt(directory: &Path) -> Result<Self> {
        let blob_directory = directory.join(directory::BLOBS);
        let blobs = BlobStore::open(&BlobLocation::Directory(blob_directory.clone()), "image")?;
        let mut log = LogCopy::read(&directory.join(directory::LOG))?;
        let manifest = Manifest::read(blobs.raw())?;

        let mut open_blobs = BTreeMap::new();
        let mut hold = |run: &Run| -> Result<()> {
            let Contents::Blob(blob) = run.contents() else { return Ok(()) };
            let path = blob_directory.join(&*blob.name);
            let file = files::open_if_present(&path)?.ok_or_else(|| codec::damaged(path.display(), "it is missing"))?;
            open_blobs.insert(blob.name.clone(), file);
            blob.check_present(&blobs)
        };
        manifest.collections.iter().flat_map(|(_, runs)| runs).try_for_each(&mut hold)?;
        let mut state = State::new(*blobs.limits(), manifest.clone());
        log.keep_after(manifest.through, &mut |sequence, entry| {
            let commits = decode_entry(sequence, entry)?;
            commits.iter().flat_map(|commit| &commit.writes).try_for_each(|(_, run)| hold(run))?;
            state.apply(sequence, entry.len(), commits);
            Ok(())
        })?;
        Ok(Self { blobs, manifest, log, state, open_blobs })
    }

    /// To be read at once: a running server may delete its blobs.
    pub fn snapshot(&self, id: Id) -> Snapshot {
        self.state.snapshot(id)
    }

    pub fn blobs(&self) -> &BlobStore {
        &self.blobs
    }

    /// Makes a new or empty directory a data directory with these contents, durably, and returns the bytes of its
    /// blobs and log. `add_files` is given the directory before it can be served, which an interrupted copy cannot.
    pub fn copy_to(&self, destination: &Path, add_files: impl FnOnce(&Path) -> Result<()>) -> Result<u64> {
        DataDirectory::fill(destination, |destination| {
            let blob_directory = destination.join(directory::BLOBS);
            self.manifest.write(&LocalBlobs::open(&blob_directory)?)?;
            let mut bytes = self.log.write(&destination.join(directory::LOG))?;
            for (name, mut file) in &self.open_blobs {
                let mut copy = NewFile::create(blob_directory.join(&**name))?;
                file.rewind().on_file("read file", Path::new(&**name))?;
                bytes += copy.append_file(file)?;
                copy.publish()?;
            }
            add_files(destination).map(|()| bytes)
        })
    }
}

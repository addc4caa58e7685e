//! A store as it was at one moment, read from outside, whether or not a server is using it: to copy it, or check it.
//!
//! It is what recovery would find after a crash. Every blob that it names is then held. An open file outlives its
//! deletion, so from there on the server can do nothing to the image of a directory. S3 has no such hold.

use std::collections::BTreeMap;
use std::time::Duration;

use freshet_value::{Error, Id, Result, SqlState};

use crate::location::Media;
use crate::manifest::Manifest;
use crate::recovery::{Replayed, replay};
use crate::run::Contents;
use crate::run_blob::RunBlob;
use crate::{BlobStore, Limits, Location, Secrets, Snapshot};

/// Real damage looks like a race that is lost every time.
const ATTEMPTS: usize = 20;
const PAUSE_BETWEEN_ATTEMPTS: Duration = Duration::from_millis(10);
const COPY_BYTES: u64 = 1 << 20;

/// Holds every commit that was acknowledged before it was captured, and each later one wholly or not at all. It has
/// no saved state.
pub struct Image {
    pub blobs: BlobStore,
    /// These are not held.
    pub secrets: Secrets,
    /// With the log's entries applied.
    manifest: Manifest,
}

impl Image {
    pub fn capture(location: &Location) -> Result<Self> {
        for _ in 1..ATTEMPTS {
            match Self::attempt(location) {
                Err(error) if error.code == SqlState::DATA_CORRUPTED => std::thread::sleep(PAUSE_BETWEEN_ATTEMPTS),
                outcome => return outcome,
            }
        }
        Self::attempt(location)
    }

    fn attempt(location: &Location) -> Result<Self> {
        let Media { blobs, log, secrets, .. } = location.inspect()?;
        let Replayed { state, .. } = replay(&*log, Limits::default(), |_| {})?;
        let manifest = state.manifest();
        let blobs = BlobStore::over(blobs, location.blobs(), "image", Limits::default())?;
        let image = Self { blobs, secrets, manifest };
        for blob in image.run_blobs() {
            image.blobs.raw().hold(&blob.name)?;
            blob.check_present(&image.blobs)?;
        }
        Ok(image)
    }

    fn run_blobs(&self) -> impl Iterator<Item = &RunBlob> + use<'_> {
        let blobs = self.manifest.runs().filter_map(|run| match run.contents() {
            Contents::Blob(blob) => Some((&blob.name, blob)),
            Contents::Memory(_) => None,
        });
        blobs.collect::<BTreeMap<_, _>>().into_values()
    }

    pub fn snapshot(&self, id: Id) -> Snapshot {
        let found = self.manifest.collections.iter().find(|(collection, _)| *collection == id);
        Snapshot { runs: found.map(|(_, runs)| runs.clone()).unwrap_or_default() }
    }

    /// The size of its blobs, and of the runs that have none.
    pub fn bytes(&self) -> u64 {
        let in_memory = self.manifest.runs().filter(|run| !run.is_blob()).map(|run| run.bytes() as u64);
        in_memory.chain(self.run_blobs().map(RunBlob::size)).sum()
    }

    /// Reads every block of every blob, and gives the first error of each blob that has one. The manifest and the log
    /// were checked as they were captured.
    pub fn check(&self) -> Vec<Error> {
        self.run_blobs().filter_map(|blob| blob.check_blocks(&self.blobs).err()).collect()
    }

    /// Durably makes a store of it and of the secrets' `texts`, where there is nothing. An interrupted copy cannot be served.
    pub fn copy_to(&self, destination: &Location, texts: &[(Id, String)]) -> Result<()> {
        destination.fill(|Media { blobs, log, secrets, .. }| {
            for blob in self.run_blobs() {
                let mut copy = blobs.put(&blob.name)?;
                copy.expect(blob.size(), self.blobs.limits().parallel_uploads);
                for start in (0..blob.size()).step_by(COPY_BYTES as usize) {
                    copy.write(&self.blobs.raw().read(&blob.name, start..blob.size().min(start + COPY_BYTES))?)?;
                }
                copy.finish()?;
            }
            texts.iter().try_for_each(|(file, text)| secrets.write(*file, text))?;
            self.manifest.write(&**log)
        })
    }
}

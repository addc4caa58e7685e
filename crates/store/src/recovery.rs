//! Rebuilding the state from the manifest and the log, after a clean stop or a crash alike.

use std::sync::atomic::AtomicBool;

use freshet_value::{Error, Result, SqlState};
use parking_lot::Mutex;

use crate::manifest::Manifest;
use crate::pin::Pin;
use crate::shared::Shared;
use crate::state::State;
use crate::{BlobStore, Commit, Log, Run, Sequence};

/// Deletes the blobs that the durable state does not name, and on failure deletes none that it does.
pub(crate) fn recover(blobs: BlobStore, log: Box<dyn Log>) -> Result<Shared> {
    let mut manifest = Manifest::read(blobs.raw())?;
    // A killed process may have renamed the manifest into place without making that durable.
    manifest.write(blobs.raw())?;
    let mut pins = Vec::new();
    let mut own = |run: &mut Run| {
        *run = run.clone().owned_by(&blobs);
        pins.extend(Pin::new(run));
    };

    for run in manifest.collections.iter_mut().flat_map(|(_, runs)| runs) {
        // Derived updates may be later than any commit.
        manifest.last_time = manifest.last_time.max(*run.times().end());
        own(run);
    }
    let (through, mut state) = (manifest.through, State::new(*blobs.limits(), manifest));
    log.replay(through, &mut |sequence, entry| {
        let mut commits = decode_entry(sequence, entry)?;
        commits.iter_mut().flat_map(|commit| &mut commit.writes).for_each(|(_, run)| own(run));
        state.apply(sequence, entry.len(), commits);
        Ok(())
    })?;
    state.forget_drops();
    blobs.remove_unowned("")?;

    Ok(Shared {
        blobs,
        log,
        state: Mutex::new(state),
        // The next checkpoint covers all that was replayed, so the log's blobs can be held with the manifest's.
        manifest_pins: Mutex::new(pins),
        log_pins: Mutex::default(),
        work: Default::default(),
        room: Default::default(),
        stopping: AtomicBool::new(false),
    })
}

pub(crate) fn decode_entry(sequence: Sequence, entry: &[u8]) -> Result<Vec<Commit>> {
    postcard::from_bytes(entry).map_err(|error| {
        Error::new(SqlState::DATA_CORRUPTED, format!("entry {} of the log cannot be decoded: {error}", sequence.0))
    })
}

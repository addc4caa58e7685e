//! Rebuilding the state from the manifest and the log, after a clean stop or a crash alike.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use freshet_value::{Result, Timestamp};
use parking_lot::Mutex;

use crate::codec::{self, damaged};
use crate::journal::Derived;
use crate::manifest::Manifest;
use crate::pin::Pin;
use crate::shared::Shared;
use crate::state::State;
use crate::watermark::Watermark;
use crate::{BlobLocation, BlobStore, Commit, Limits, Log, Run, SavedPart, Sequence};

/// What the durable state amounts to.
pub(crate) struct Replayed {
    pub(crate) manifest: Manifest,
    pub(crate) state: State,
    pub(crate) last_entry: Sequence,
}

/// Shows `visit` every run that the durable state names.
///
/// The log is read before the manifest, which therefore covers any entry that a running writer truncated meanwhile.
pub(crate) fn replay(log: &dyn Log, limits: Limits, mut visit: impl FnMut(&mut Run)) -> Result<Replayed> {
    let entries = log.entries()?;
    let mut manifest = Manifest::read(log)?;
    // Derived updates may be later than any commit.
    manifest.last_time = manifest.runs().map(|run| *run.times().end()).fold(manifest.last_time, Timestamp::max);
    manifest.runs_mut().for_each(&mut visit);
    let (mut state, mut last_entry) = (State::new(limits, manifest.clone()), manifest.through);
    for (sequence, entry) in entries.into_iter().filter(|(sequence, _)| *sequence > manifest.through) {
        last_entry = last_entry.next();
        let damage = |how| damaged(log.address(None), format_args!("entry {} {how}", last_entry.0));
        if sequence != last_entry {
            return Err(damage("is missing"));
        }
        let (mut commits, derived): (Vec<Commit>, Vec<Derived>) =
            codec::extended(&entry).ok_or_else(|| damage("cannot be decoded"))?;
        for mut append in derived {
            append.runs.iter_mut().for_each(&mut visit);
            state.replay(append);
        }
        commits.iter_mut().flat_map(|commit| &mut commit.writes).for_each(|(_, run)| visit(run));
        state.apply(sequence, entry.len(), commits);
    }
    Ok(Replayed { manifest, state, last_entry })
}

/// Deletes the blobs that the durable state does not name, and on failure deletes none that it does.
pub(crate) fn recover(blobs: BlobStore, log: Arc<dyn Log>) -> Result<Shared> {
    let mut pins = Vec::new();
    let Replayed { manifest, mut state, last_entry } = replay(&*log, *blobs.limits(), |run| {
        *run = run.clone().owned_by(&blobs);
        pins.extend(Pin::new(run));
    })?;
    state.forget_drops();
    let listed = blobs.raw().list("")?;
    let is_shared = matches!(blobs.location(), BlobLocation::S3 { .. });
    if is_shared && let Some(name) = blobs.missing_from(&listed) {
        return Err(damaged(blobs.raw().address(&name), codec::MISSING)
            .with_detail("The metadata database may be an old copy, or a standby that was behind."));
    }
    for (dataflow, mut saved) in std::mem::take(&mut state.saved) {
        saved.parts.iter_mut().flat_map(SavedPart::blobs_mut).for_each(|blob| blob.own(&blobs));
        pins.extend(saved.blobs().map(Pin::of_blob));
        state.saved.insert(dataflow, saved);
    }
    let watermark = is_shared.then(|| Watermark::check(blobs.raw(), &listed, last_entry)).transpose()?;
    // A killed process may have renamed the manifest into place without making that durable. And once this has
    // succeeded, no later writer can have made any of the blobs that were listed.
    manifest.write(&*log)?;
    log.resume(last_entry)?;
    blobs.remove_unowned(listed)?;

    Ok(Shared {
        blobs,
        log,
        state: Mutex::new(state),
        // The next checkpoint covers all that was replayed, so the log's blobs can be held with the manifest's.
        manifest_pins: Mutex::new(pins),
        log_pins: Mutex::default(),
        watermark: watermark.map(Mutex::new),
        work: Default::default(),
        room: Default::default(),
        stopping: AtomicBool::new(false),
    })
}

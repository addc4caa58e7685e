//! A checkpoint moves what is in memory and in the log into blobs and a new manifest, which frees both.

use std::sync::atomic::AtomicBool;

use freshet_value::Result;

use crate::blob_merge;
use crate::manifest::Manifest;
use crate::merge;
use crate::pin::Pin;
use crate::shared::Shared;
use crate::snapshot::total_bytes;
use crate::state::{Capture, Claim, State};

/// Makes everything applied or appended so far durable in the manifest.
pub(crate) fn checkpoint(shared: &Shared) -> Result<()> {
    let mut pins = shared.manifest_pins.lock();
    let result = flush(shared, shared.change(State::capture)).and_then(|manifest| {
        // Until the write is known to have succeeded, recovery may find either manifest.
        let former = pins.len();
        pins.extend(manifest.pins());
        manifest.write(&*shared.log)?;
        pins.drain(..former).for_each(Pin::release);
        let is_covered = |(sequence, _): &mut (_, Pin)| *sequence <= manifest.through;
        let covered: Vec<_> = shared.log_pins.lock().extract_if(.., is_covered).collect();
        covered.into_iter().for_each(|(_, pin)| pin.release());
        if let Some(watermark) = &shared.watermark
            && let Err(error) = watermark.lock().advance(shared.blobs.raw(), &manifest)
        {
            tracing::warn!("the bucket's mark of the log stays behind until the next checkpoint: {error}");
        }
        shared.log.truncate(manifest.through)
    });
    shared.change(|state| {
        state.checkpoint_failure = result.clone().err();
        if result.is_err() {
            state.note_change(0);
        }
    });
    result
}

/// Turns each collection's in-memory runs into one run. The smallest stay in memory, to be part of the manifest
/// itself, and the others become blobs. Ends every claim, even on failure.
fn flush(shared: &Shared, capture: Capture) -> Result<Manifest> {
    let limits = shared.blobs.limits();
    let gather = |claim: &Claim| match merge::surviving_bytes(&claim.runs) > limits.inline_total_bytes {
        // These will be a blob, and are merged as it is written.
        true => claim.runs.clone(),
        false => merge::in_memory(&claim.runs, claim.since).into_iter().collect(),
    };
    let mut gathered: Vec<_> =
        capture.collections.into_iter().map(|(claim, stored)| (gather(&claim), claim, stored)).collect();
    gathered.sort_by_key(|(runs, ..)| total_bytes(runs));

    let Capture { through, last_time, written_through, .. } = capture;
    let mut manifest = Manifest { through, last_time, collections: Vec::new(), written_through };
    let (mut inline_bytes, mut outcome) = (0, Ok(()));
    for (mut flushed, claim, mut stored) in gathered {
        let bytes = total_bytes(&flushed);
        inline_bytes += bytes;
        if outcome.is_ok() && (bytes > limits.inline_run_bytes || inline_bytes > limits.inline_total_bytes) {
            let blob = blob_merge::to_blob(&flushed, claim.since, &shared.blobs, &AtomicBool::new(false));
            outcome = blob.map(|blob| flushed = blob.into_iter().collect());
        }
        shared.change(|state| state.replace(&claim, &flushed));
        stored.extend(flushed);
        manifest.collections.push((claim.id, stored));
    }
    outcome.map(|()| manifest)
}

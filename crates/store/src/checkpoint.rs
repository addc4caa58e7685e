//! A checkpoint moves what is in memory and in the log into blobs and a new manifest, which frees both.

use std::sync::atomic::AtomicBool;

use freshet_value::Result;

use crate::manifest::Manifest;
use crate::pin::Pin;
use crate::shared::Shared;
use crate::snapshot::total_bytes;
use crate::state::{Capture, Claim, State};
use crate::{Run, blob_merge, merge};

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

/// Turns each collection's in-memory runs into one run, or one between each two marks. The smallest stay in memory, to
/// be part of the manifest itself, and the others become blobs. Ends every claim, even on failure.
fn flush(shared: &Shared, Capture { mut manifest, collections }: Capture) -> Result<Manifest> {
    let limits = shared.blobs.limits();
    let gather = |claim: &Claim| {
        let gather = |runs: Vec<Run>| match merge::surviving_bytes(&runs) > limits.inline_total_bytes {
            // These will be a blob, and are merged as it is written.
            true => runs,
            false => merge::in_memory(&runs, claim.since).into_iter().collect(),
        };
        Vec::from_iter(claim.stripes().map(gather))
    };
    let mut gathered: Vec<_> = collections.into_iter().map(|(claim, stored)| (gather(&claim), claim, stored)).collect();
    gathered.sort_by_key(|(stripes, ..)| stripes.iter().map(|runs| total_bytes(runs)).sum::<usize>());

    let (mut inline_bytes, mut outcome) = (0, Ok(()));
    for (mut stripes, claim, mut stored) in gathered {
        for runs in &mut stripes {
            let bytes = total_bytes(runs);
            inline_bytes += bytes;
            if outcome.is_ok() && (bytes > limits.inline_run_bytes || inline_bytes > limits.inline_total_bytes) {
                let blob = blob_merge::to_blob(runs, claim.since, &shared.blobs, &AtomicBool::new(false));
                outcome = blob.map(|blob| *runs = blob.into_iter().collect());
            }
        }
        let flushed = stripes.concat();
        shared.change(|state| state.replace(&claim, &flushed));
        stored.extend(flushed);
        manifest.add(claim.key, stored);
    }
    outcome.map(|()| manifest)
}

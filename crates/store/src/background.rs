//! The store's two threads. Each sleeps until a change gives it work, so an idle store costs nothing.

use std::mem;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Instant;

use freshet_value::{Error, Result};

use crate::checkpoint::checkpoint;
use crate::collection::{Key, Place};
use crate::shared::Shared;
use crate::{Run, blob_merge, merge};

/// One round of a thread: does some work or sleeps. It is given the collection that it merged last.
type Round = fn(&Shared, &mut Option<Key>) -> Result<()>;

const THREADS: [(&str, Place, Round); 2] =
    [("store-flush", Place::Memory, tend_memory), ("store-compact", Place::Blobs, tend_blobs)];

/// The running threads. Dropping this stops them, abandoning a merge of blobs in progress.
pub(crate) struct Background {
    shared: Arc<Shared>,
    threads: Vec<JoinHandle<()>>,
}

impl Background {
    pub(crate) fn start(shared: &Arc<Shared>) -> Result<Self> {
        let mut background = Self { shared: shared.clone(), threads: Vec::new() };
        for (name, place, round) in THREADS {
            let shared = shared.clone();
            background.threads.push(thread::Builder::new().name(name.into()).spawn(move || {
                let mut previous = None;
                while !shared.is_stopping() {
                    if let Err(error) = round(&shared, &mut previous) {
                        pause_after(&shared, place, &error);
                    }
                }
            })?);
        }
        Ok(background)
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        self.shared.stop();
        for thread in self.threads.drain(..) {
            if thread.join().is_err() {
                tracing::error!("a thread of the store panicked");
            }
        }
    }
}

fn pause_after(shared: &Shared, place: Place, error: &Error) {
    if !shared.is_stopping() {
        tracing::error!("the store's background work failed, and will be tried again: {error}");
    }
    let deadline = Instant::now() + shared.blobs.limits().retry_delay;
    let mut state = shared.state.lock();
    while !shared.is_stopping() && Instant::now() < deadline {
        shared.sleep(place, &mut state, Some(deadline));
    }
}

/// Lets go of discarded runs, checkpoints, and merges the in-memory runs that are too large for the foreground.
fn tend_memory(shared: &Shared, previous: &mut Option<Key>) -> Result<()> {
    let mut state = shared.state.lock();
    let due_at = state.checkpoint_due_at();
    let is_checkpoint_due = due_at.is_some_and(|at| at <= Instant::now());
    if !is_checkpoint_due && !state.has_due_merge(Place::Memory) && state.discarded.is_empty() {
        shared.sleep(Place::Memory, &mut state, due_at);
        return Ok(());
    }
    let discarded = mem::take(&mut state.discarded);
    drop(state);
    drop(discarded);
    if is_checkpoint_due {
        return checkpoint(shared);
    }
    let _no_checkpoint = shared.manifest_pins.lock();
    if let Some(claim) = shared.change(|state| state.claim_merge(Place::Memory, *previous)) {
        *previous = Some(claim.key);
        let merged = merge::in_memory(&claim.runs, claim.since);
        shared.change(|state| state.replace(&claim, merged.as_slice()));
    }
    Ok(())
}

/// Merges blobs. The inputs are deleted once a checkpoint has stopped naming them and their readers have ended.
fn tend_blobs(shared: &Shared, previous: &mut Option<Key>) -> Result<()> {
    let mut state = shared.state.lock();
    let Some(claim) = state.claim_merge(Place::Blobs, *previous) else {
        let due_at = state.merge_due_at();
        shared.sleep(Place::Blobs, &mut state, due_at);
        return Ok(());
    };
    drop(state);
    *previous = Some(claim.key);
    let result = match claim.aging {
        Some(aging) => aging.eras().merge(&claim.runs, claim.since, &shared.blobs, &shared.stopping),
        None => blob_merge::to_blob(&claim.runs, claim.since, &shared.blobs, &shared.stopping).map(Vec::from_iter),
    };
    shared.change(|state| match &result {
        Ok(merged) => {
            state.replace(&claim, merged);
            let rewritten = claim.runs.iter().filter(|run| !merged.iter().any(|kept| kept.is_same(run)));
            state.note_change(rewritten.map(Run::bytes).sum());
        }
        Err(_) => state.replace(&claim, &claim.runs),
    });
    result.map(drop)
}

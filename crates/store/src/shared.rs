//! What the store's callers and its background threads share, and how they wake each other.

use std::mem;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::collection::Place;
use crate::pin::Pin;
use crate::state::State;
use crate::watermark::Watermark;
use crate::{BlobStore, Log, Sequence};

pub(crate) struct Shared {
    pub(crate) blobs: BlobStore,
    pub(crate) log: Arc<dyn Log>,
    /// Never held across I/O. A blob's run is not dropped under it either, unless another clone is at hand.
    pub(crate) state: Mutex<State>,
    /// The blobs that the manifest names, or may name after a failed write. Held by whoever claims in-memory
    /// runs, and taken before `state`.
    pub(crate) manifest_pins: Mutex<Vec<Pin>>,
    /// The blobs that entries of the log name.
    pub(crate) log_pins: Mutex<Vec<(Sequence, Pin)>>,
    /// Only of a store in S3.
    pub(crate) watermark: Option<Mutex<Watermark>>,
    /// By [`Place`], signalled when its thread has work.
    pub(crate) work: [Condvar; 2],
    /// Signalled when writers may have room again, or will never have.
    pub(crate) room: Condvar,
    pub(crate) stopping: AtomicBool,
}

impl Shared {
    /// Changes the state, and wakes whoever that concerns.
    pub(crate) fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.state.lock();
        let result = change(&mut state);
        let needs_waking = mem::take(&mut state.needs_waking);
        let room_is_decided = state.has_room() || state.checkpoint_failure.is_some();
        drop(state);
        for (work, _) in self.work.iter().zip(needs_waking).filter(|(_, is_needed)| *is_needed) {
            work.notify_one();
        }
        if room_is_decided {
            self.room.notify_all();
        }
        result
    }

    /// Sleeps as the thread of `place`, until woken or until `deadline`.
    pub(crate) fn sleep(&self, place: Place, state: &mut MutexGuard<State>, deadline: Option<Instant>) {
        let work = &self.work[place as usize];
        match deadline {
            _ if self.is_stopping() => {}
            Some(deadline) => drop(work.wait_until(state, deadline)),
            None => work.wait(state),
        }
    }

    pub(crate) fn is_stopping(&self) -> bool {
        self.stopping.load(Ordering::Relaxed)
    }

    pub(crate) fn stop(&self) {
        // The lock keeps a thread from missing the signal between its check and its wait.
        let _state = self.state.lock();
        self.stopping.store(true, Ordering::Relaxed);
        for condition in self.work.iter().chain([&self.room]) {
            condition.notify_all();
        }
    }
}

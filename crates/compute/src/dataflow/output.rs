//! Where an operator puts what it makes: rows for the next operator, on this worker or another, and errors.

use std::hash::BuildHasher;
use std::sync::Arc;

use freshet_value::{Diff, Error, Result, allowance, row};
use serde::{Deserialize, Serialize};

use super::time::Time;
use crate::chunk::Chunk;
use crate::ledger::Ledger;

/// A chunk is sent once it is this large.
pub const CHUNK_BYTES: usize = 64 << 10;

/// A chunk on its way to a worker.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Parcel {
    pub worker: usize,
    pub chunk: Chunk,
}

/// The worker that keeps `key`, in every arrangement.
#[inline]
pub fn owner(key: &[u8], workers: usize) -> usize {
    if workers == 1 {
        return 0;
    }
    let hash = foldhash::quality::FixedState::default().hash_one(key);
    ((u128::from(hash) * workers as u128) >> 64) as usize
}

pub struct Output {
    time: Time,
    worker: usize,
    /// One for each worker.
    buffers: Vec<Chunk>,
    parcels: Vec<(Time, Parcel)>,
    /// The size of all the chunks that it has filled or flushed.
    pub sent_bytes: usize,
    ledger: Arc<Ledger>,
}

impl Output {
    pub fn new(worker: usize, workers: usize, ledger: Arc<Ledger>) -> Self {
        let buffers = vec![Chunk::default(); workers];
        Self { time: Time::default(), worker, buffers, parcels: Vec::new(), sent_bytes: 0, ledger }
    }

    /// Sets the time of what follows.
    pub fn at(&mut self, time: Time) {
        if time != self.time {
            self.flush();
            self.time = time;
        }
    }

    #[inline]
    pub fn push(&mut self, key: &[u8], value: &[u8], diff: Diff) {
        self.push_to(self.worker, key, value, diff);
    }

    /// As `push`, for the worker that owns `address`. The operator's stream must be one that is exchanged.
    #[inline]
    pub fn route(&mut self, address: &[u8], key: &[u8], value: &[u8], diff: Diff) {
        self.push_to(owner(address, self.buffers.len()), key, value, diff);
    }

    #[inline]
    fn push_to(&mut self, worker: usize, key: &[u8], value: &[u8], diff: Diff) {
        self.buffers[worker].push(key, value, diff);
        self.send_if_full(worker);
    }

    /// Has `write` append a row, or return false, or fail. Unless it appends a row it leaves the buffer alone.
    #[inline]
    pub fn write(&mut self, diff: Diff, write: impl FnOnce(&mut Vec<u8>) -> Result<bool>) {
        let buffer = &mut self.buffers[self.worker];
        match write(buffer.buffer()) {
            Ok(true) => {
                buffer.finish_change(0, diff);
                self.send_if_full(self.worker);
            }
            Ok(false) => {}
            Err(error) => self.error(&error, diff),
        }
    }

    /// Passes on a row, which may be a packed error.
    #[inline]
    pub fn row_or_error(&mut self, row: &[u8], diff: Diff) {
        if row::is_error(row) {
            self.ledger.add_error(self.time.timestamp, row, diff);
        } else {
            self.push(&[], row, diff);
        }
    }

    /// Whatever retracts the cause of an error must bring the same error here again, with the opposite diff.
    #[cold]
    pub fn error(&mut self, error: &Error, diff: Diff) {
        self.row_or_error(&row::pack_error(error), diff);
    }

    /// Passes on a whole chunk, to this worker.
    pub fn forward(&mut self, chunk: Chunk) {
        self.parcels.push((self.time, Parcel { worker: self.worker, chunk }));
    }

    #[inline]
    fn send_if_full(&mut self, worker: usize) {
        let buffer = &mut self.buffers[worker];
        if buffer.bytes() >= CHUNK_BYTES {
            allowance::step_over(buffer.bytes());
            self.sent_bytes += buffer.bytes();
            let chunk = std::mem::replace(buffer, buffer.with_same_capacity());
            self.parcels.push((self.time, Parcel { worker, chunk }));
        }
    }

    fn flush(&mut self) {
        for (worker, buffer) in self.buffers.iter_mut().enumerate().filter(|(_, buffer)| !buffer.is_empty()) {
            self.sent_bytes += buffer.bytes();
            self.parcels.push((self.time, Parcel { worker, chunk: std::mem::take(buffer) }));
        }
    }

    /// Everything so far.
    pub fn drain(&mut self) -> impl Iterator<Item = (Time, Parcel)> {
        self.flush();
        self.parcels.drain(..)
    }
}

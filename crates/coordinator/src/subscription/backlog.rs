//! The changes that wait for one subscriber. When all subscribers together have too many in memory, the longest
//! backlogs are moved to the store, from where they are read back in pieces.

use std::collections::VecDeque;

use freshet_store::{BlobStore, Run, Snapshot, Sorter, Updates};
use freshet_value::{Error, Id, KeyRange, Result, SqlState, Timestamp};
use parking_lot::MutexGuard;

use crate::{Coordinator, State, budget};

/// A subscriber that has left this much unread, of small changes or of large ones, is cut off at the next change.
const MAX_SMALL_BYTES: usize = 64 << 20;
const MAX_LARGE_BYTES: usize = 1 << 30;
/// The backlogs are added up whenever this part of their allowance has been delivered.
const CHECKS_PER_ALLOWANCE: usize = 8;

/// The changes before `upper` that no earlier delivery had, in time order. Each run holds one time.
pub struct Delivery {
    pub runs: Vec<Run>,
    pub upper: Timestamp,
}

#[derive(Default)]
pub struct Backlog {
    /// Earlier than `runs`.
    spills: VecDeque<Spill>,
    /// In time order. Each holds one time.
    pub runs: Vec<Run>,
    /// Of those in `runs` that are not blobs.
    memory_bytes: usize,
    /// Of those that came as blobs.
    large_bytes: usize,
    /// Changes whenever runs leave.
    generation: u64,
}

/// The changes before `upper`, in the store.
#[derive(Clone)]
pub struct Spill {
    /// Keyed by their times.
    small: Snapshot,
    small_bytes: usize,
    large: Vec<Run>,
    upper: Timestamp,
}

fn time_of(run: &Run) -> Timestamp {
    *run.times().start()
}

pub fn memory_bytes(runs: &[Run]) -> usize {
    runs.iter().map(Run::memory_bytes).sum()
}

fn blob_bytes(runs: &[Run]) -> usize {
    runs.iter().filter(|run| run.is_blob()).map(Run::bytes).sum()
}

impl Backlog {
    pub fn extend(&mut self, runs: Vec<Run>) {
        self.memory_bytes += memory_bytes(&runs);
        self.large_bytes += blob_bytes(&runs);
        self.runs.extend(runs);
    }

    pub fn clear(&mut self) {
        *self = Self { generation: self.generation + 1, ..Self::default() };
    }

    pub fn check_length(&self) -> Result<()> {
        let small_bytes = self.memory_bytes + self.spills.iter().map(|spill| spill.small_bytes).sum::<usize>();
        if small_bytes <= MAX_SMALL_BYTES && self.large_bytes <= MAX_LARGE_BYTES {
            return Ok(());
        }
        let (small, large) = (MAX_SMALL_BYTES >> 20, MAX_LARGE_BYTES >> 20);
        let message = "the subscription was cut off because its changes were not read";
        Err(Error::new(SqlState::CONFIGURATION_LIMIT_EXCEEDED, message)
            .with_detail(format!(
                "At most {small} MiB of small changes, or {large} MiB of large ones, wait for a subscriber."
            ))
            .with_hint("Read faster, or give what it reads RETAIN HISTORY: it then catches up from that."))
    }

    /// What is to be read before [`Self::take`] is called.
    pub fn first_spill(&self) -> Option<Spill> {
        self.spills.front().cloned()
    }

    /// Notes that the first spill has been read up to the end of `delivery`.
    pub fn note_read(&mut self, delivery: &Delivery) {
        let Some(spill) = self.spills.front_mut() else { return };
        spill.small_bytes = spill.small_bytes.saturating_sub(memory_bytes(&delivery.runs));
        self.large_bytes = self.large_bytes.saturating_sub(blob_bytes(&delivery.runs));
        self.spills.pop_front_if(|spill| spill.upper <= delivery.upper);
    }

    /// The first whole times before `upper`, until they take `piece_bytes` of memory.
    pub fn take(&mut self, upper: Timestamp, piece_bytes: usize) -> Delivery {
        let (mut count, mut bytes, mut end) = (0, 0, upper);
        for runs in self.runs.chunk_by(|first, second| time_of(first) == time_of(second)) {
            if time_of(&runs[0]) >= upper || bytes >= piece_bytes {
                end = upper.min(time_of(&runs[0]));
                break;
            }
            (count, bytes) = (count + runs.len(), bytes + memory_bytes(runs));
        }
        let runs = Vec::from_iter(self.runs.drain(..count));
        self.memory_bytes -= bytes;
        self.large_bytes = self.large_bytes.saturating_sub(blob_bytes(&runs));
        self.generation += u64::from(count > 0);
        Delivery { runs, upper: end }
    }
}

impl Spill {
    fn write(blobs: &BlobStore, runs: &[Run], upper: Timestamp) -> Result<Self> {
        let mut sorter = Sorter::new(blobs);
        for run in runs.iter().filter(|run| !run.is_blob()) {
            let mut rows = Snapshot { runs: vec![run.clone()] }.read_at(blobs, Timestamp::MAX, &KeyRange::all())?;
            while let Some((_, row, diff)) = rows.next()? {
                sorter.push(&time_of(run).0.to_be_bytes(), row, diff)?;
            }
        }
        let small = Snapshot { runs: sorter.finish()? }.spilled(blobs, Timestamp::MIN)?;
        let large = runs.iter().filter(|run| run.is_blob()).cloned().collect();
        Ok(Self { small, small_bytes: memory_bytes(runs), large, upper })
    }

    /// The first whole times from `from` on, until they take `piece_bytes` of memory.
    pub fn read(&self, blobs: &BlobStore, from: Timestamp, piece_bytes: usize) -> Result<Delivery> {
        let range = KeyRange { start: from.0.to_be_bytes().into(), end: None };
        let mut rows = self.small.read_at(blobs, Timestamp::MAX, &range)?;
        let (mut times, mut bytes, mut upper) = (Vec::<(Timestamp, Updates)>::new(), 0, self.upper);
        while let Some((key, row, diff)) = rows.next()? {
            let time = Timestamp(u64::from_be_bytes(key.try_into().map_err(Error::internal)?));
            if times.last().is_none_or(|(last, _)| *last < time) {
                bytes += times.last().map_or(0, |(_, updates)| Run::OVERHEAD_BYTES + updates.bytes());
                if bytes >= piece_bytes {
                    upper = time;
                    break;
                }
                times.push((time, Updates::new()));
            }
            times.last_mut().into_iter().for_each(|(_, updates)| updates.push(&[], row, time, diff));
        }
        let large = self.large.iter().filter(|run| (from..upper).contains(&time_of(run))).cloned();
        let mut runs = Vec::from_iter(times.into_iter().map(|(_, updates)| Run::new(updates)).chain(large));
        runs.sort_by_key(time_of);
        Ok(Delivery { runs, upper })
    }
}

/// Moves backlogs to the store until the rest fit in memory. It is for the thread that delivers to them to call,
/// so that no replica delivers faster than that can be done. It lets go of the lock first.
pub(crate) fn limit_backlogs(coordinator: &Coordinator, mut state: MutexGuard<State>) {
    if state.subscribers.delivered_bytes <= budget::waiting_bytes() / CHECKS_PER_ALLOWANCE {
        return;
    }
    state.subscribers.delivered_bytes = 0;
    let mut backlogs = Vec::from_iter(state.subscribers.by_id.iter().map(|(id, it)| (it.backlog.memory_bytes, *id)));
    drop(state);
    backlogs.sort_unstable();
    let mut total: usize = backlogs.iter().map(|(bytes, _)| bytes).sum();
    while total > budget::waiting_bytes()
        && let Some((bytes, id)) = backlogs.pop()
    {
        total -= bytes;
        if let Err(error) = spill_backlog(coordinator, id) {
            let mut state = coordinator.lock();
            state.cut_off(id, error);
            coordinator.dispatch(&mut state);
        }
    }
}

fn spill_backlog(coordinator: &Coordinator, id: Id) -> Result<()> {
    let state = coordinator.lock();
    let Some(subscriber) = state.subscribers.by_id.get(&id) else { return Ok(()) };
    // Later changes may yet be moved to the end of a gap.
    let (upper, generation) = (subscriber.reached, subscriber.backlog.generation);
    let runs = Vec::from_iter(subscriber.backlog.runs.iter().take_while(|run| time_of(run) < upper).cloned());
    drop(state);
    if runs.is_empty() {
        return Ok(());
    }
    let spill = Spill::write(coordinator.store.blobs(), &runs, upper)?;
    let mut state = coordinator.lock();
    let backlog = state.subscribers.by_id.get_mut(&id).map(|subscriber| &mut subscriber.backlog);
    if let Some(backlog) = backlog.filter(|backlog| backlog.generation == generation) {
        backlog.runs.drain(..runs.len());
        (backlog.memory_bytes, backlog.generation) = (backlog.memory_bytes - spill.small_bytes, generation + 1);
        backlog.spills.push_back(spill);
    }
    Ok(())
}

//! What one replica has reported of its costs: the latest accounts, and what is worth remembering of earlier ones.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use freshet_cluster::Exit;
use freshet_compute::accounting::{Accounts, DataflowAccount, ProcessAccount};
use freshet_value::{Id, Timestamp};

/// A day's worth, at the cadence of the collector that ends them.
const KEPT_LOADS: usize = 288;
const KEPT_EXITS: usize = 64;
const RECENT_MS: u64 = 1000;

#[derive(Clone, Default)]
pub struct Books {
    /// When the server began to watch the replica.
    pub opened: Timestamp,
    /// Of the replica's present life.
    pub process: Option<ProcessAccount>,
    pub dataflows: HashMap<Id, Arc<DataflowAccount>>,
    pub last_query: Timestamp,
    /// When a query last read each index.
    pub last_reads: HashMap<Id, Timestamp>,
    /// Oldest first.
    pub exits: VecDeque<(Timestamp, Exit)>,
    pub exit_count: u64,
    peak_sizes: HashMap<Id, u64>,
    past_loads: VecDeque<Load>,
    load: Load,
    /// How far `load` reaches.
    loaded_until: Timestamp,
}

/// What a replica used over some time.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Load {
    pub period: Duration,
    cpu_ns: u64,
    pub peak_memory_bytes: u64,
    pub peak_disk_bytes: u64,
}

impl Load {
    pub fn mean_nano_cores(&self) -> u64 {
        (self.cpu_ns as f64 / self.period.as_secs_f64()) as u64
    }
}

impl Books {
    pub fn open(now: Timestamp) -> Self {
        Self { opened: now, loaded_until: now, ..Self::default() }
    }

    pub fn enter(&mut self, accounts: Accounts, now: Timestamp) {
        self.extend_load(now);
        self.process = accounts.process.or(self.process);
        self.extend_load(now);
        for id in accounts.dropped {
            self.dataflows.remove(&id);
            self.peak_sizes.remove(&id);
            self.last_reads.remove(&id);
        }
        for (id, account) in accounts.dataflows {
            let peak = self.peak_sizes.entry(id).or_default();
            *peak = account.peak_bytes.max(*peak);
            self.dataflows.insert(id, Arc::new(account));
        }
        if let Some(indexes) = accounts.indexes_read {
            self.enter_query(indexes, now);
        }
    }

    pub fn enter_query(&mut self, indexes: impl IntoIterator<Item = Id>, now: Timestamp) {
        self.last_query = now;
        self.last_reads.extend(indexes.into_iter().filter(|id| self.dataflows.contains_key(id)).map(|id| (id, now)));
    }

    /// Whether a query of the index now would tell nothing new.
    pub fn knows_of_reads(&self, index: Id, now: Timestamp) -> bool {
        !self.dataflows.contains_key(&index) || self.last_reads.get(&index).is_some_and(|at| now.0 < at.0 + RECENT_MS)
    }

    /// Peaks are kept, since they may be why the life ended.
    pub fn end_life(&mut self, exit: Exit, now: Timestamp) {
        self.extend_load(now);
        self.process = None;
        self.dataflows.clear();
        self.exit_count += 1;
        push_within(&mut self.exits, KEPT_EXITS, (now, exit));
    }

    /// The most that each dataflow has held since the previous call.
    pub fn take_peak_sizes(&mut self) -> HashMap<Id, u64> {
        let present = self.dataflows.iter().map(|(id, account)| (*id, account.held.bytes)).collect();
        std::mem::replace(&mut self.peak_sizes, present)
    }

    /// The load since the previous call.
    pub fn take_load(&mut self, now: Timestamp) -> Load {
        self.extend_load(now);
        let load = std::mem::take(&mut self.load);
        self.extend_load(now);
        push_within(&mut self.past_loads, KEPT_LOADS, load);
        load
    }

    /// The recent loads, and the one under way.
    pub fn loads(&self) -> impl Iterator<Item = &Load> {
        self.past_loads.iter().chain([&self.load])
    }

    /// A replica reports only changes, so its last account has been true until `now`.
    fn extend_load(&mut self, now: Timestamp) {
        let elapsed = Duration::from_millis(now.0.saturating_sub(std::mem::replace(&mut self.loaded_until, now).0));
        let (load, process) = (&mut self.load, self.process.unwrap_or_default());
        load.period += elapsed;
        load.cpu_ns += (process.cpu_nano_cores as f64 * elapsed.as_secs_f64()) as u64;
        load.peak_memory_bytes = load.peak_memory_bytes.max(process.memory_bytes).max(process.heap_bytes);
        load.peak_disk_bytes = load.peak_disk_bytes.max(process.disk_bytes);
    }
}

fn push_within<T>(queue: &mut VecDeque<T>, limit: usize, item: T) {
    if queue.len() == limit {
        queue.pop_front();
    }
    queue.push_back(item);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_load_has_the_mean_of_cpu_and_the_peak_of_memory_even_across_a_death() {
        let process = |cpu_nano_cores, memory_bytes| Accounts {
            process: Some(ProcessAccount { cpu_nano_cores, memory_bytes, ..Default::default() }),
            ..Default::default()
        };
        let mut books = Books::open(Timestamp(0));
        books.enter(process(1000, 900), Timestamp(0));
        books.end_life(Exit::OutOfMemory, Timestamp(1000));
        books.enter(process(0, 10), Timestamp(2000));
        let load = books.take_load(Timestamp(4000));
        assert_eq!((load.mean_nano_cores(), load.peak_memory_bytes), (250, 900));
        assert_eq!(books.take_load(Timestamp(5000)).peak_memory_bytes, 10);
    }
}

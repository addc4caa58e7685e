//! What one replica has reported of its costs: the latest accounts, and what is worth remembering of earlier ones.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use freshet_cluster::Exit;
use freshet_protocol::{Accounts, DataflowAccount, ProcessAccount};
use freshet_value::{Id, Timestamp};

/// Until the advice has read them from the history.
const KEPT_LOADS: usize = 2;
const KEPT_EXITS: usize = 64;
const RECENT_MS: u64 = 1000;

#[derive(Clone, Default)]
pub struct ReplicaStatistics {
    /// When the server began to watch the replica.
    pub opened: Timestamp,
    pub processes: Vec<ProcessStatistics>,
    /// Over all its processes, in its present incarnation.
    pub dataflows: HashMap<Id, Arc<DataflowAccount>>,
    pub last_query: Timestamp,
    /// When a query last read each index.
    pub last_reads: HashMap<Id, Timestamp>,
    /// Oldest first.
    pub exits: VecDeque<(Timestamp, Exit)>,
    pub exit_count: u64,
    peak_sizes: HashMap<Id, u64>,
    /// How far the processes' loads reach.
    loaded_until: Timestamp,
}

#[derive(Clone, Default)]
pub struct ProcessStatistics {
    /// Of the replica's present incarnation.
    pub account: Option<ProcessAccount>,
    dataflows: HashMap<Id, Arc<DataflowAccount>>,
    past_loads: VecDeque<Load>,
    load: Load,
}

/// What a process used over some time.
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

impl ReplicaStatistics {
    pub fn open(processes: usize, now: Timestamp) -> Self {
        Self {
            processes: vec![ProcessStatistics::default(); processes],
            opened: now,
            loaded_until: now,
            ..Self::default()
        }
    }

    pub fn record(&mut self, accounts: Accounts, now: Timestamp) {
        self.extend_load(now);
        let Some(process) = self.processes.get_mut(accounts.process_id) else { return };
        process.account = accounts.process.or(process.account);
        let changed: Vec<Id> = accounts.dataflows.iter().map(|(id, _)| *id).collect();
        process.dataflows.extend(accounts.dataflows.into_iter().map(|(id, account)| (id, Arc::new(account))));
        for id in accounts.dropped {
            process.dataflows.remove(&id);
            self.dataflows.remove(&id);
            self.peak_sizes.remove(&id);
            self.last_reads.remove(&id);
        }
        self.extend_load(now);
        for id in changed {
            let Some(account) = self.sum_of_processes(id) else { continue };
            let peak = self.peak_sizes.entry(id).or_default();
            *peak = account.peak_bytes.max(*peak);
            self.dataflows.insert(id, account);
        }
        if let Some(indexes) = accounts.indexes_read {
            self.record_query(indexes, now);
        }
    }

    /// Nothing until each has reported the dataflow.
    fn sum_of_processes(&self, dataflow: Id) -> Option<Arc<DataflowAccount>> {
        let mut parts = self.processes.iter().map(|process| process.dataflows.get(&dataflow));
        let mut sum = parts.next()??.clone();
        parts.try_for_each(|part| part.map(|part| Arc::make_mut(&mut sum).add(part))).map(|()| sum)
    }

    /// The sum of one figure over the processes, once each has reported.
    pub fn total(&self, figure: fn(ProcessAccount) -> u64) -> Option<u64> {
        self.processes.iter().map(|process| process.account.map(figure)).sum()
    }

    pub fn record_query(&mut self, indexes: impl IntoIterator<Item = Id>, now: Timestamp) {
        self.last_query = now;
        self.last_reads.extend(indexes.into_iter().filter(|id| self.dataflows.contains_key(id)).map(|id| (id, now)));
    }

    /// Whether a query of the index now would tell nothing new.
    pub fn knows_of_reads(&self, index: Id, now: Timestamp) -> bool {
        !self.dataflows.contains_key(&index) || self.last_reads.get(&index).is_some_and(|at| now.0 < at.0 + RECENT_MS)
    }

    /// Peaks are kept, since they may be why the incarnation ended.
    pub fn record_exit(&mut self, exit: Exit, now: Timestamp) {
        self.extend_load(now);
        self.processes.iter_mut().for_each(|it| (it.account, it.dataflows) = Default::default());
        self.dataflows.clear();
        self.exit_count += 1;
        push_within(&mut self.exits, KEPT_EXITS, (now, exit));
    }

    /// The most that each dataflow has held since the previous call.
    pub fn take_peak_sizes(&mut self) -> HashMap<Id, u64> {
        let present = self.dataflows.iter().map(|(id, account)| (*id, account.held.bytes)).collect();
        std::mem::replace(&mut self.peak_sizes, present)
    }

    /// Each process's load since the previous call.
    pub fn take_loads(&mut self, now: Timestamp) -> Vec<Load> {
        self.extend_load(now);
        let end = |process: &mut ProcessStatistics| {
            push_within(&mut process.past_loads, KEPT_LOADS, process.load);
            std::mem::take(&mut process.load)
        };
        let loads = self.processes.iter_mut().map(end).collect();
        self.extend_load(now);
        loads
    }

    /// The recent loads, and those under way.
    pub fn loads(&self) -> impl Iterator<Item = &Load> {
        self.processes.iter().flat_map(|process| process.past_loads.iter().chain([&process.load]))
    }

    /// A process reports only changes, so its last account has been true until `now`.
    fn extend_load(&mut self, now: Timestamp) {
        let elapsed = Duration::from_millis(now.0.saturating_sub(std::mem::replace(&mut self.loaded_until, now).0));
        for ProcessStatistics { account, load, .. } in &mut self.processes {
            let account = account.unwrap_or_default();
            load.period += elapsed;
            load.cpu_ns += (account.cpu_nano_cores as f64 * elapsed.as_secs_f64()) as u64;
            load.peak_memory_bytes = load.peak_memory_bytes.max(account.memory_bytes).max(account.heap_bytes);
            load.peak_disk_bytes = load.peak_disk_bytes.max(account.disk_bytes);
        }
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
        let mut statistics = ReplicaStatistics::open(1, Timestamp(0));
        statistics.record(process(1000, 900), Timestamp(0));
        statistics.record_exit(Exit::OutOfMemory, Timestamp(1000));
        statistics.record(process(0, 10), Timestamp(2000));
        let load = statistics.take_loads(Timestamp(4000))[0];
        assert_eq!((load.mean_nano_cores(), load.peak_memory_bytes), (250, 900));
        assert_eq!(statistics.take_loads(Timestamp(5000))[0].peak_memory_bytes, 10);
    }
}

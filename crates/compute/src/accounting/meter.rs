//! The counters of one operator, which every worker adds to.

use std::cell::Cell;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use freshet_protocol::{Held, OperatorAccount};
use freshet_value::Id;
use rustix::time::{ClockId, clock_gettime};

use super::Activity;

/// The CPU clock costs a system call, so a turn that is shorter than this is timed by the wall clock.
const SHORT_TURN: Duration = Duration::from_micros(100);

thread_local! {
    /// The thread's CPU time when its clock was last read, and what has been charged to short turns since.
    static CHARGED_NS: Cell<u64> = const { Cell::new(0) };
}

/// What all the operators of a dataflow hold.
#[derive(Default)]
pub(super) struct Total {
    pub bytes: AtomicU64,
    pub peak_bytes: AtomicU64,
}

#[derive(Default)]
pub struct Meter {
    description: OnceLock<Description>,
    source: OnceLock<Id>,
    bytes: AtomicU64,
    disk_bytes: AtomicU64,
    records: AtomicU64,
    batches: AtomicU64,
    cpu_ns: AtomicU64,
    rows_received: AtomicU64,
    total: Arc<Total>,
    activity: Arc<Activity>,
}

/// Operators go by the numbers that timely gives them.
struct Description {
    name: String,
    node: usize,
    input_nodes: Vec<usize>,
}

impl Meter {
    pub(super) fn new(total: Arc<Total>, activity: Arc<Activity>) -> Self {
        Self { total, activity, ..Self::default() }
    }

    pub fn describe(&self, name: &str, node: usize, input_nodes: impl Iterator<Item = usize>) {
        self.description.get_or_init(|| Description { name: name.into(), node, input_nodes: input_nodes.collect() });
    }

    pub fn set_source(&self, collection: Id) {
        self.source.get_or_init(|| collection);
    }

    /// Charges the operator for what this thread has done since `began`.
    pub fn charge(&self, began: Instant, rows_received: usize) {
        let elapsed = began.elapsed();
        let mut spent_ns = elapsed.as_nanos() as u64;
        if elapsed < SHORT_TURN {
            CHARGED_NS.set(CHARGED_NS.get() + spent_ns);
        } else {
            // The thread may have waited for a core meanwhile.
            let clock_ns = cpu_time_ns(ClockId::ThreadCPUTime);
            spent_ns = spent_ns.min(clock_ns.saturating_sub(CHARGED_NS.replace(clock_ns)));
        }
        self.cpu_ns.fetch_add(spent_ns, Relaxed);
        if rows_received > 0 {
            self.rows_received.fetch_add(rows_received as u64, Relaxed);
        }
        self.activity.note();
    }

    pub(super) fn held(&self) -> Held {
        Held {
            bytes: self.bytes.load(Relaxed),
            disk_bytes: self.disk_bytes.load(Relaxed),
            records: self.records.load(Relaxed),
            batches: self.batches.load(Relaxed),
        }
    }

    pub(super) fn cpu_ns(&self) -> u64 {
        self.cpu_ns.load(Relaxed)
    }

    /// Nothing until it has been described. `all` are the dataflow's meters, in the order of their nodes.
    pub(super) fn account(&self, all: &[Arc<Self>]) -> Option<OperatorAccount> {
        let Description { name, input_nodes, .. } = self.description.get()?;
        let node_of = |meter: &Arc<Self>| meter.description.get().map_or(usize::MAX, |it| it.node);
        Some(OperatorAccount {
            name: name.clone(),
            source: self.source.get().copied(),
            inputs: input_nodes.iter().filter_map(|node| all.binary_search_by_key(node, node_of).ok()).collect(),
            held: self.held(),
            cpu_ns: self.cpu_ns(),
            rows_received: self.rows_received.load(Relaxed),
        })
    }
}

pub(super) fn cpu_time_ns(clock: ClockId) -> u64 {
    Duration::try_from(clock_gettime(clock)).map_or(0, |time| time.as_nanos() as u64)
}

/// One arrangement's part of what an operator holds.
#[derive(Default)]
pub struct Gauge {
    pub meter: Arc<Meter>,
    own: Held,
}

impl Gauge {
    pub fn new(meter: Arc<Meter>) -> Self {
        Self { meter, own: Held::default() }
    }

    pub fn set(&mut self, now: Held) {
        let (before, meter) = (std::mem::replace(&mut self.own, now), &*self.meter);
        if now == before {
            return;
        }
        let growth = now.bytes.wrapping_sub(before.bytes);
        meter.bytes.fetch_add(growth, Relaxed);
        meter.disk_bytes.fetch_add(now.disk_bytes.wrapping_sub(before.disk_bytes), Relaxed);
        meter.records.fetch_add(now.records.wrapping_sub(before.records), Relaxed);
        meter.batches.fetch_add(now.batches.wrapping_sub(before.batches), Relaxed);
        let total = meter.total.bytes.fetch_add(growth, Relaxed).wrapping_add(growth);
        meter.total.peak_bytes.fetch_max(total, Relaxed);
    }
}

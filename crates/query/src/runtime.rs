//! What all the operators of one run share: its inputs, its threads, and its limit on memory.

use std::cell::OnceCell;
use std::fs::File;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use freshet_expr::{Context, Scalar, Volatility};
use freshet_plan::{Plan, QueryPlan};
use freshet_value::{Error, Result, SqlState};

use crate::Sources;
use crate::flow::{Flow, Stop};

/// A structure spills rather than take more than this fraction of the memory that the others leave. Its buffers grow by
/// doubling, and the operators that it feeds need some too.
const SPILL_DIVISOR: usize = 4;
/// A smaller structure frees too little by spilling.
const SMALLEST_SPILL_BYTES: usize = 1 << 20;

/// Says whether to go on.
pub type Interrupt<'a> = &'a dyn Fn() -> Result<()>;

/// What a query may use.
#[derive(Clone, Copy)]
pub struct Resources<'a> {
    pub memory_bytes: usize,
    pub host: Option<&'a dyn Host>,
}

/// What a replica offers a query besides its own thread and memory.
pub trait Host: Sync {
    /// How many threads may work on the query at once.
    fn threads(&self) -> usize;

    /// Called on a new thread, to run `work` as part of the query. That polls what it is given, which includes `stop`.
    fn enlist(&self, stop: Interrupt, work: &mut dyn FnMut(Interrupt) -> Result<()>) -> Result<()>;

    /// Whether other work has left so little memory that the query should hold less than its budget.
    fn is_short_of_memory(&self) -> bool;

    fn has_scratch(&self) -> bool;

    /// An empty file without a name.
    fn scratch_file(&self) -> Result<File>;

    /// Counts more bytes as being in scratch files, and returns true, if there is room for them.
    fn claim_scratch(&self, bytes: usize) -> bool;

    fn release_scratch(&self, bytes: usize);
}

pub(crate) struct Runtime<'a> {
    pub context: &'a Context,
    pub sources: &'a dyn Sources,
    pub resources: Resources<'a>,
    plan: &'a QueryPlan,
    is_volatile: OnceCell<bool>,
    reads_blocks: OnceCell<bool>,
    held_bytes: AtomicUsize,
}

impl<'a> Runtime<'a> {
    pub fn new(plan: &'a QueryPlan, context: &'a Context, sources: &'a dyn Sources, resources: Resources<'a>) -> Self {
        let (is_volatile, reads_blocks, held_bytes) = Default::default();
        Self { context, sources, resources, plan, is_volatile, reads_blocks, held_bytes }
    }

    pub fn threads(&self) -> usize {
        self.resources.host.map_or(1, Host::threads)
    }

    /// Whether the plan calls a function such as `random()`, for which two copies of a row are not alike.
    pub fn is_volatile(&self) -> bool {
        *self.is_volatile.get_or_init(|| self.plan.find_scalar(is_volatile_call).is_some())
    }

    /// Whether some scan of the plan is of columns in blobs.
    pub fn reads_blocks(&self) -> bool {
        *self.reads_blocks.get_or_init(|| {
            let mut found = false;
            self.plan.visit(&mut |it| {
                found |= matches!(it, Plan::Read { source, .. } if self.sources.blocks(*source).is_some())
            });
            found
        })
    }

    /// For a structure that has to stay in memory.
    pub fn reserve(&self) -> Reservation<'_> {
        self.reserve_or_spill(false)
    }

    pub fn reserve_or_spill(&self, may_spill: bool) -> Reservation<'_> {
        Reservation {
            all_bytes: &self.held_bytes,
            limit_bytes: self.resources.memory_bytes,
            spills_to: self.resources.host.filter(|host| may_spill && host.has_scratch()),
            bytes: AtomicUsize::new(0),
            has_overflowed: AtomicBool::new(false),
        }
    }
}

pub(crate) fn is_volatile_call(node: &Scalar) -> bool {
    matches!(node, Scalar::Call(function, _) if function.volatility() == Volatility::Volatile)
}

/// One structure's share of the memory budget, on all threads. It is returned when this is dropped.
pub(crate) struct Reservation<'a> {
    all_bytes: &'a AtomicUsize,
    limit_bytes: usize,
    pub spills_to: Option<&'a dyn Host>,
    bytes: AtomicUsize,
    has_overflowed: AtomicBool,
}

impl Reservation<'_> {
    /// Records that a part of the structure has changed in size. Returns whether the structure is to spill, and
    /// otherwise fails if the run now holds too much.
    pub fn change(&self, before: usize, after: usize) -> Result<bool> {
        let add = |count: &AtomicUsize| {
            count.fetch_add(after.wrapping_sub(before), Relaxed).wrapping_add(after).wrapping_sub(before)
        };
        let (own, all) = (add(&self.bytes), add(self.all_bytes));
        let is_large = own > self.limit_bytes.saturating_sub(all.saturating_sub(own)) / SPILL_DIVISOR;
        match self.spills_to {
            Some(host) if own >= SMALLEST_SPILL_BYTES && (is_large || host.is_short_of_memory()) => Ok(true),
            _ if all > self.limit_bytes => Err(out_of_memory(self.limit_bytes)),
            _ => Ok(false),
        }
    }

    /// The same, for a structure that is begun again on disk: its input is stopped, and [`Self::fits`] tells why.
    pub fn change_or_stop(&self, before: usize, after: usize) -> Flow {
        if self.change(before, after)? {
            self.has_overflowed.store(true, Relaxed);
            return Err(Stop::Enough);
        }
        Ok(())
    }

    /// Whether the input that ended with `outcome` was taken whole.
    pub fn fits(&self, outcome: Flow) -> Flow<bool> {
        match outcome {
            Err(Stop::Enough) if self.has_overflowed.load(Relaxed) => Ok(false),
            outcome => outcome.map(|()| true),
        }
    }

    /// Records the size of a structure that has only one part, and does not spill.
    pub fn resize(&self, bytes: usize) -> Result<()> {
        self.change(self.bytes.load(Relaxed), bytes).map(drop)
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        self.all_bytes.fetch_sub(*self.bytes.get_mut(), Relaxed);
    }
}

#[cold]
fn out_of_memory(limit_bytes: usize) -> Error {
    Error::new(SqlState::OUT_OF_MEMORY, "out of memory")
        .with_detail(format!("The query's joins, groups and sorts need more than {} MB.", limit_bytes >> 20))
        .with_hint("Filter the rows earlier, add a LIMIT, or run the query on a larger cluster.")
}

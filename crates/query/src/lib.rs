//! Runs a plan once: every SELECT, and the reading half of every write.
//!
//! A plan becomes a tree of operators. Each pushes batches into a callback, so they stream from a source to the caller
//! on the stack, and only hash tables, sorts and shared results hold any. A consumer that has seen enough unwinds its
//! producers the way an error does.
//!
//! With a [`Host`], a large scan is shared among threads, each of which takes its batches through every operator up to
//! the next that holds them. What does not fit in memory then goes to scratch files.

mod analyze;
mod flow;
mod join_filter;
mod operators;
mod ranges;
mod runtime;
mod sources;
mod spill;
#[cfg(test)]
mod tests;
mod threads;

use freshet_expr::{Bindings, Context};
use freshet_plan::QueryPlan;
use freshet_value::{Diff, Result, allowance};

use crate::analyze::Tallies;
pub use crate::analyze::analysis;
use crate::flow::{Lane, Poller, Scope, run_to_end};
use crate::operators::Builder;
pub use crate::ranges::key_ranges;
use crate::runtime::Runtime;
pub use crate::runtime::{Host, Interrupt, Resources};
pub use crate::sources::{Sources, StoredSources, Visit};

/// The memory that a query may hold unless its caller says otherwise.
pub const DEFAULT_MEMORY_BYTES: usize = 1 << 30;

/// Receives a row and its positive count.
pub type EmitRow<'a> = dyn FnMut(&[u8], Diff) -> Result<()> + 'a;

/// [`run_within`] the default memory budget.
pub fn run(
    plan: &QueryPlan,
    context: &Context,
    sources: &dyn Sources,
    interrupt: Interrupt,
    emit: &mut EmitRow,
) -> Result<()> {
    run_within(DEFAULT_MEMORY_BYTES, plan, context, sources, interrupt, emit)
}

/// [`run_with`] only the calling thread, and no disk.
pub fn run_within(
    memory_bytes: usize,
    plan: &QueryPlan,
    context: &Context,
    sources: &dyn Sources,
    interrupt: Interrupt,
    emit: &mut EmitRow,
) -> Result<()> {
    run_with(Resources { memory_bytes, host: None }, plan, context, sources, interrupt, emit)
}

/// Gives the plan's rows to `emit`, on the calling thread and in the plan's order. Equal rows may come more than once.
///
/// `interrupt` is polled after a bounded amount of work; an error from it or from `emit` ends the run. The run fails
/// with 53200 if what it holds fits neither its memory nor its host's disk, or if the values that are computed for one
/// row do not fit its memory.
pub fn run_with(
    resources: Resources,
    plan: &QueryPlan,
    context: &Context,
    sources: &dyn Sources,
    interrupt: Interrupt,
    emit: &mut EmitRow,
) -> Result<()> {
    let (runtime, tallies, poller) =
        (Runtime::new(plan, context, sources, resources), Tallies::new(plan), Poller::new(interrupt));
    let mut root = Builder::new(&runtime, &tallies).build(plan);
    let lane = Lane { number: 0, bindings: Bindings { context, outer: None }, poller: &poller, consumer: None };
    let scope = Scope { runtime: &runtime, lane, locals: None, may_stop: false, filters: &[] };
    let run = || run_to_end(&mut *root, scope, |batch| batch.try_for_each(&mut *emit));
    allowance::within(resources.memory_bytes, interrupt, run)
}

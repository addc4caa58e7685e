//! Runs a plan once: every SELECT, and the reading half of every write.
//!
//! A plan becomes a tree of operators. Each pushes packed rows, with counts, into a callback, so rows stream from a
//! source to the caller on the stack, and only hash tables, sorts and shared results hold any. A consumer that has
//! seen enough unwinds its producers the way an error does.

mod analyze;
mod flow;
mod hash;
mod operators;
mod ranges;
mod runtime;
mod sources;
#[cfg(test)]
mod tests;
mod transform;

use freshet_expr::Context;
use freshet_plan::Plan;
use freshet_value::{Diff, Result, allowance};

use crate::analyze::Tallies;
pub use crate::analyze::analysis;
use crate::flow::{Scope, run_to_end};
use crate::operators::Builder;
pub use crate::ranges::key_ranges;
use crate::runtime::Runtime;
pub use crate::sources::{Sources, StoredSources, Visit};
use freshet_batch::Rows;

/// The memory that a query may hold unless its caller says otherwise.
pub const DEFAULT_MEMORY_BYTES: usize = 1 << 30;

/// [`run_within`] the default memory budget.
pub fn run(
    plan: &Plan,
    context: &Context,
    sources: &dyn Sources,
    interrupt: &dyn Fn() -> Result<()>,
    emit: &mut dyn FnMut(&[u8], Diff) -> Result<()>,
) -> Result<()> {
    run_within(DEFAULT_MEMORY_BYTES, plan, context, sources, interrupt, emit)
}

/// Gives the plan's rows to `emit`, in the plan's order, with positive counts. Equal rows may come more than once.
///
/// `interrupt` is polled after a bounded amount of work; an error from it or from `emit` ends the run. The run fails
/// with 53200 if its hash tables, sorts and shared results together need more than `memory_bytes`, or if the values
/// that are computed for one row do.
pub fn run_within(
    memory_bytes: usize,
    plan: &Plan,
    context: &Context,
    sources: &dyn Sources,
    interrupt: &dyn Fn() -> Result<()>,
    emit: &mut dyn FnMut(&[u8], Diff) -> Result<()>,
) -> Result<()> {
    let runtime = Runtime::new(plan, context, sources, interrupt, memory_bytes);
    let tallies = Tallies::new(plan);
    let mut root = Builder::new(&runtime, &tallies).build(plan)?;
    let scope = Scope { runtime: &runtime, outer: None, locals: None };
    allowance::within(memory_bytes, interrupt, || run_to_end(&mut *root, scope, emit))
}

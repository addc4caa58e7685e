//! Runs a plan once.

mod rows;
mod sources;

use freshet_expr::Context;
use freshet_plan::Plan;
use freshet_value::{Diff, Result};

pub use rows::Rows;
pub use sources::{Sources, StoredSources, Visit};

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
/// with 53200 if its hash tables, sorts and shared results together need more than `memory_bytes`.
pub fn run_within(
    memory_bytes: usize,
    plan: &Plan,
    context: &Context,
    sources: &dyn Sources,
    interrupt: &dyn Fn() -> Result<()>,
    emit: &mut dyn FnMut(&[u8], Diff) -> Result<()>,
) -> Result<()> {
    let _ = (memory_bytes, plan, context, sources, interrupt, emit);
    todo!()
}

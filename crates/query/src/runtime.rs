//! What all the operators of one run share: its inputs, and its limits on time and memory.

use std::cell::{Cell, OnceCell};

use freshet_expr::{Context, Scalar, Volatility};
use freshet_plan::Plan;
use freshet_value::{Error, Result, SqlState};

use crate::Sources;

const ROWS_BETWEEN_POLLS: usize = 1024;

pub(crate) struct Runtime<'a> {
    pub context: &'a Context,
    pub sources: &'a dyn Sources,
    plan: &'a Plan,
    is_volatile: OnceCell<bool>,
    interrupt: &'a dyn Fn() -> Result<()>,
    rows_since_poll: Cell<usize>,
    memory_limit_bytes: usize,
    memory_held_bytes: Cell<usize>,
}

impl<'a> Runtime<'a> {
    pub fn new(
        plan: &'a Plan,
        context: &'a Context,
        sources: &'a dyn Sources,
        interrupt: &'a dyn Fn() -> Result<()>,
        memory_limit_bytes: usize,
    ) -> Self {
        Self {
            context,
            sources,
            plan,
            is_volatile: OnceCell::new(),
            interrupt,
            rows_since_poll: Cell::new(0),
            memory_limit_bytes,
            memory_held_bytes: Cell::new(0),
        }
    }

    /// Counts one row's worth of work. Every loop over rows calls it, or is fed by one that does.
    #[inline]
    pub fn tick(&self) -> Result<()> {
        let rows = self.rows_since_poll.get() + 1;
        self.rows_since_poll.set(rows);
        if rows < ROWS_BETWEEN_POLLS { Ok(()) } else { self.poll() }
    }

    #[cold]
    pub fn poll(&self) -> Result<()> {
        self.rows_since_poll.set(0);
        (self.interrupt)()
    }

    /// Whether the plan calls a function such as `random()`, for which two copies of a row are not alike.
    pub fn is_volatile(&self) -> bool {
        *self.is_volatile.get_or_init(|| self.plan.find_scalar(is_volatile_call).is_some())
    }

    pub fn reserve(&self) -> Reservation<'_> {
        Reservation { runtime: self, bytes: 0 }
    }
}

pub(crate) fn is_volatile_call(node: &Scalar) -> bool {
    matches!(node, Scalar::Call(function, _) if function.volatility() == Volatility::Volatile)
}

/// One structure's share of the memory budget, returned when this is dropped.
pub(crate) struct Reservation<'a> {
    runtime: &'a Runtime<'a>,
    bytes: usize,
}

impl Reservation<'_> {
    /// Records the structure's new size, and fails if the run now holds too much.
    #[inline]
    pub fn resize(&mut self, bytes: usize) -> Result<()> {
        let Runtime { memory_held_bytes, memory_limit_bytes, .. } = self.runtime;
        memory_held_bytes.set(memory_held_bytes.get() - self.bytes + bytes);
        self.bytes = bytes;
        if memory_held_bytes.get() > *memory_limit_bytes { Err(out_of_memory(*memory_limit_bytes)) } else { Ok(()) }
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        self.runtime.memory_held_bytes.update(|held| held - self.bytes);
    }
}

#[cold]
fn out_of_memory(limit_bytes: usize) -> Error {
    Error::new(SqlState::OUT_OF_MEMORY, "out of memory")
        .with_detail(format!("The query's joins, groups and sorts need more than {} MB.", limit_bytes >> 20))
        .with_hint("Filter the rows earlier, add a LIMIT, or run the query on a larger cluster.")
}

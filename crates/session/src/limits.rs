//! What holds a statement's own work in the server to its time, and to an amount of memory.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use freshet_compute::memory::thread_heap_bytes;
use freshet_coordinator::{Presence, Waiter, budget};
use freshet_query::DEFAULT_MEMORY_BYTES;
use freshet_sql::ast::Parsed;
use freshet_value::{Error, Result, SqlState, allowance};

const MAX_PLANNING_BYTES: usize = 1 << 30;

#[derive(Clone)]
pub struct Limits {
    presence: Arc<Presence>,
    pub began: Instant,
    timeout: Option<Duration>,
    /// What its thread had allocated by then.
    heap_bytes: isize,
}

impl Limits {
    /// For a statement that begins now. A cancel that came before it does not count.
    pub fn new(presence: Arc<Presence>, timeout: Option<Duration>) -> Self {
        presence.canceled.store(false, Ordering::Relaxed);
        Self { presence, began: Instant::now(), timeout, heap_bytes: thread_heap_bytes() }
    }

    /// Fails if the statement has been cancelled, or is out of time or of memory.
    pub fn check(&self) -> Result<()> {
        self.presence.check_alive()?;
        let cause = if self.presence.canceled.load(Ordering::Relaxed) {
            "user request"
        } else if self.timeout.is_some_and(|timeout| self.began.elapsed() >= timeout) {
            "statement timeout"
        } else {
            return budget::check(thread_heap_bytes().wrapping_sub(self.heap_bytes).try_into().unwrap_or(0));
        };
        Err(Error::new(SqlState::QUERY_CANCELED, format!("canceling statement due to {cause}")))
    }

    pub fn parse(&self, text: &str) -> Result<Vec<Parsed>> {
        allowance::within(usize::MAX, &|| self.check(), || freshet_sql::parse(text))
    }

    /// Binds or plans. `work` may be left at any point, so it must change nothing that outlives it.
    pub fn plan<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let before = thread_heap_bytes();
        let interrupt = || {
            if thread_heap_bytes().wrapping_sub(before) > MAX_PLANNING_BYTES.cast_signed() {
                let message = format!("planning the statement needs more than {} MB", MAX_PLANNING_BYTES >> 20);
                return Err(Error::new(SqlState::STATEMENT_TOO_COMPLEX, message).with_hint("Split it up."));
            }
            self.check()
        };
        allowance::within(MAX_PLANNING_BYTES.min(budget::value_bytes()), &interrupt, work)
    }

    /// Evaluates expressions outside a plan, such as a table's defaults and checks.
    pub fn evaluate<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        allowance::within(DEFAULT_MEMORY_BYTES.min(budget::value_bytes()), &|| self.check(), work)
    }
}

impl Waiter for Limits {
    fn check(&mut self) -> Result<()> {
        Limits::check(self)
    }
}

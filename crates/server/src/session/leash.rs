//! What holds a statement's own work in the server to its time, and to an amount of memory.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use freshet_compute::memory::thread_heap_bytes;
use freshet_query::DEFAULT_MEMORY_BYTES;
use freshet_value::{Error, Result, SqlState, allowance};

use super::Session;
use crate::coordinator::{Presence, Waiter};

const MAX_PLANNING_BYTES: usize = 1 << 30;

#[derive(Clone)]
pub struct Leash {
    presence: Arc<Presence>,
    pub began: Instant,
    timeout: Option<Duration>,
}

impl Session {
    /// A cancel that came before the statement does not count.
    pub(super) fn leash(&self) -> Leash {
        let presence = self.registration.presence.clone();
        presence.canceled.store(false, Ordering::Relaxed);
        Leash { presence, began: Instant::now(), timeout: self.settings().timeout }
    }
}

impl Leash {
    /// Fails if the statement has been cancelled, or is out of time.
    pub fn check(&self) -> Result<()> {
        self.presence.check_alive()?;
        let cause = if self.presence.canceled.load(Ordering::Relaxed) {
            "user request"
        } else if self.timeout.is_some_and(|timeout| self.began.elapsed() >= timeout) {
            "statement timeout"
        } else {
            return Ok(());
        };
        Err(Error::new(SqlState::QUERY_CANCELED, format!("canceling statement due to {cause}")))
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
        allowance::within(MAX_PLANNING_BYTES, &interrupt, work)
    }

    /// Evaluates expressions outside a plan, such as a table's defaults and checks.
    pub fn evaluate<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        allowance::within(DEFAULT_MEMORY_BYTES, &|| self.check(), work)
    }
}

impl Waiter for Leash {
    fn check(&mut self) -> Result<()> {
        Leash::check(self)
    }
}

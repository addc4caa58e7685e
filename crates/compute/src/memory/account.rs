//! The count of a process's heap, and the decisions that follow from it.
//!
//! What running queries hold is counted apart. An allocation cannot be refused, so a query overdraws and is then
//! failed; meanwhile its debt must not be held against the workers.

use std::sync::atomic::{AtomicIsize, AtomicUsize, Ordering::Relaxed};

pub const UNLIMITED: usize = isize::MAX as usize;
/// How far past the limit queries may get before they are stopped: a few copies of the largest value.
const QUERY_OVERDRAFT_BYTES: usize = 4 << 30;
/// A query that holds less than this fraction of the limit is never the one to be failed.
const SMALL_QUERY_DIVISOR: usize = 64;
/// Large buffers go to disk rather than take the heap past this fraction of the limit.
const SPILL_DIVISOR: usize = 2;

pub struct Account {
    /// Signed, since one thread may report freeing what another has not yet reported allocating.
    standing: AtomicIsize,
    queries: AtomicIsize,
    limit: AtomicUsize,
}

fn read(count: &AtomicIsize) -> usize {
    count.load(Relaxed).max(0) as usize
}

impl Account {
    pub const fn new() -> Self {
        Self { standing: AtomicIsize::new(0), queries: AtomicIsize::new(0), limit: AtomicUsize::new(UNLIMITED) }
    }

    pub fn set_limit(&self, bytes: usize) {
        self.limit.store(bytes.min(UNLIMITED), Relaxed);
    }

    pub fn limit_bytes(&self) -> usize {
        self.limit.load(Relaxed)
    }

    pub fn heap_bytes(&self) -> usize {
        read(&self.standing) + read(&self.queries)
    }

    pub fn free_bytes(&self) -> usize {
        self.limit_bytes().saturating_sub(self.heap_bytes())
    }

    /// Records a change in what queries hold, and in everything else.
    pub fn add(&self, queries: isize, standing: isize) {
        self.queries.fetch_add(queries, Relaxed);
        self.standing.fetch_add(standing, Relaxed);
    }

    /// Whether the process has to end.
    pub fn is_exhausted(&self) -> bool {
        let limit = self.limit_bytes();
        read(&self.standing) > limit || read(&self.queries) > limit.saturating_add(QUERY_OVERDRAFT_BYTES)
    }

    /// Whether a query that holds `bytes` has to fail. Its tables grow by doubling, which there must be room for.
    pub fn should_fail_query(&self, bytes: usize) -> bool {
        bytes > self.limit_bytes() / SMALL_QUERY_DIVISOR && read(&self.queries) > self.free_bytes()
    }

    pub fn are_queries_short(&self) -> bool {
        2 * read(&self.queries) > self.free_bytes()
    }

    pub fn should_spill(&self, bytes: usize) -> bool {
        self.heap_bytes().saturating_add(bytes) > self.limit_bytes() / SPILL_DIVISOR
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn account(queries: isize, standing: isize) -> Account {
        let account = Account::new();
        account.set_limit(1000);
        account.add(queries, standing);
        account
    }

    #[test]
    fn what_queries_overdraw_fails_them_and_spares_the_process() {
        let overdrawn = account(5000, 900);
        assert!(!overdrawn.is_exhausted() && overdrawn.should_fail_query(4990) && !overdrawn.should_fail_query(10));
        assert!(account(0, 1001).is_exhausted());
    }

    #[test]
    fn queries_share_half_of_what_the_dataflows_leave() {
        assert!(!account(300, 400).should_fail_query(100));
        assert!(account(301, 400).should_fail_query(100));
    }

    #[test]
    fn a_large_buffer_spills_before_a_small_one() {
        assert!(account(0, 300).should_spill(201) && !account(0, 300).should_spill(200));
    }
}

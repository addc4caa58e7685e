//! The server's one budget of memory. Losing the server stops every cluster, so statements give way before that.
//!
//! It is compared with the whole heap, whoever allocated that. A statement fails once it holds more than is left, so
//! the largest fail first and small ones go on.

use std::ops::RangeInclusive;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use freshet_compute::memory::heap_bytes;
use freshet_store::Limits;
use freshet_value::{Error, Result, SqlState};

pub const SMALLEST_BUDGET_BYTES: u64 = 256 << 20;
/// On a system that does not say how much it has.
const ASSUMED_MEMORY_BYTES: u64 = 8 << 30;
/// The rest is for replicas on the same host, for the allocator's slack, and for the page cache.
const DEFAULT_DIVISOR: u64 = 2;
/// A statement that holds no more than this is never failed.
const SMALL_STATEMENT_BYTES: usize = 1 << 20;
/// Each of the store's cache, its unwritten changes and the changes that wait for subscribers takes at most this part.
const SHARE_DIVISOR: usize = 8;
const MOST_WAITING_BYTES: usize = 64 << 20;
const QUEUE_BYTES: RangeInclusive<usize> = 8 << 20..=256 << 20;
/// A value is copied a few times on its way, and other sessions are building theirs.
const VALUES_IN_FREE_MEMORY: usize = 8;

/// Like the heap, it is the process's.
static BUDGET_BYTES: AtomicUsize = AtomicUsize::new(isize::MAX as usize);

/// Without `bytes`, it follows from the memory of the host or the control group.
pub fn set(bytes: Option<u64>) {
    let available = || freshet_cluster::available_memory_bytes().unwrap_or(ASSUMED_MEMORY_BYTES);
    let bytes = bytes.unwrap_or_else(|| available() / DEFAULT_DIVISOR).max(SMALLEST_BUDGET_BYTES);
    BUDGET_BYTES.store(bytes.try_into().unwrap_or(usize::MAX), Relaxed);
}

fn free_bytes() -> usize {
    BUDGET_BYTES.load(Relaxed).saturating_sub(heap_bytes())
}

fn share_bytes() -> usize {
    BUDGET_BYTES.load(Relaxed) / SHARE_DIVISOR
}

pub fn store_limits() -> Limits {
    let usual = Limits::default();
    let (cache_bytes, memory_bytes) = (usual.cache_bytes.min(share_bytes()), usual.memory_bytes.min(share_bytes()));
    Limits { cache_bytes, memory_bytes, ..usual }
}

/// How much may wait in memory for all subscribers together.
pub fn waiting_bytes() -> usize {
    MOST_WAITING_BYTES.min(share_bytes())
}

/// How much may wait for one replica. It shrinks as others' queues grow.
pub fn queue_bytes() -> usize {
    (free_bytes() / 2).clamp(*QUEUE_BYTES.start(), *QUEUE_BYTES.end())
}

/// How much the values of one row may take.
pub fn value_bytes() -> usize {
    (free_bytes() / VALUES_IN_FREE_MEMORY).max(SMALL_STATEMENT_BYTES)
}

/// Fails with 53200 if a statement cannot hold so much.
pub fn check(held_bytes: usize) -> Result<()> {
    if held_bytes <= SMALL_STATEMENT_BYTES || held_bytes <= free_bytes() { Ok(()) } else { Err(exhausted()) }
}

/// Fails with 53200 unless a session may keep something more, however small, from one statement to the next.
pub fn check_keeping() -> Result<()> {
    if free_bytes() > 0 { Ok(()) } else { Err(exhausted()) }
}

fn exhausted() -> Error {
    let budget = BUDGET_BYTES.load(Relaxed) >> 20;
    Error::new(SqlState::OUT_OF_MEMORY, "out of memory")
        .with_detail(format!("The statement needs more than is free of the server's {budget} MiB."))
        .with_hint("Try again, run fewer large statements at once, or give the server more with --memory.")
}

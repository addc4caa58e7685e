//! mimalloc, counted. Each thread keeps a tally of its own, and settles it with the account now and then.

use std::alloc::{GlobalAlloc, Layout};
use std::cell::{Cell, RefCell};
use std::marker::PhantomData;
use std::sync::Arc;
use std::sync::atomic::{AtomicIsize, Ordering::Relaxed};

use freshet_protocol::OUT_OF_MEMORY_STATUS;
use freshet_value::{Error, Result, SqlState};
use mimalloc::MiMalloc;

use super::{ACCOUNT, release};

/// The account is behind by less than this for each thread.
const UNSETTLED_BYTES: usize = 64 << 10;

/// To be installed as the global allocator. In a replica, it ends the process rather than go over the limit.
pub struct Allocator;

// SAFETY: every call goes to mimalloc unchanged. Counting neither unwinds nor calls the global allocator.
#[expect(unsafe_code, reason = "an allocator cannot be written without it")]
unsafe impl GlobalAlloc for Allocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        counted(layout.size() as isize, || unsafe { MiMalloc.alloc(layout) })
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        counted(layout.size() as isize, || unsafe { MiMalloc.alloc_zeroed(layout) })
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        counted(size as isize - layout.size() as isize, || unsafe { MiMalloc.realloc(block, layout, size) })
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        unsafe { MiMalloc.dealloc(block, layout) };
        count(-(layout.size() as isize));
    }
}

/// Counts first, so that memory past the limit is never touched.
#[inline(always)]
fn counted(bytes: isize, allocate: impl FnOnce() -> *mut u8) -> *mut u8 {
    count(bytes);
    let block = allocate();
    if block.is_null() {
        count(-bytes);
    }
    block
}

#[inline(always)]
fn count(bytes: isize) {
    if TALLY.try_with(|tally| tally.add(bytes)).is_err() {
        // The thread is ending.
        ACCOUNT.add(0, bytes);
    }
}

thread_local! {
    static TALLY: Tally = const {
        Tally { unsettled: Cell::new(0), settled: Cell::new(0), query: RefCell::new(None), is_overdrawn: Cell::new(false) }
    };
}

struct Tally {
    unsettled: Cell<isize>,
    settled: Cell<isize>,
    /// Of the query that this thread works for. Nothing is allocated or freed while it is borrowed.
    query: RefCell<Option<QueryAccount>>,
    is_overdrawn: Cell<bool>,
}

impl Tally {
    #[inline(always)]
    fn add(&self, bytes: isize) {
        let unsettled = self.unsettled.get().saturating_add(bytes);
        self.unsettled.set(unsettled);
        if unsettled.unsigned_abs() >= UNSETTLED_BYTES {
            self.settle();
        }
    }

    #[cold]
    fn settle(&self) {
        let bytes = self.unsettled.take();
        self.settled.update(|settled| settled.wrapping_add(bytes));
        // A query may free more than it allocated, by being the last to hold a batch.
        let add = |held: isize| Some(held.saturating_add(bytes).max(0));
        let before = self.query.borrow().as_ref().and_then(|query| query.0.0.try_update(Relaxed, Relaxed, add).ok());
        let of_query = before.map_or(0, |held| bytes.max(-held));
        ACCOUNT.add(of_query, bytes - of_query);
        if bytes < 0 {
            release::note_freed(bytes.unsigned_abs());
        } else if ACCOUNT.is_exhausted() {
            // No handler runs, so no connection closes before the status is set, and nothing can then replace it.
            signal_hook::low_level::exit(OUT_OF_MEMORY_STATUS);
        } else if before.is_some_and(|held| ACCOUNT.should_fail_query(held.saturating_add(bytes) as usize)) {
            self.is_overdrawn.set(true);
        }
    }
}

impl Drop for Tally {
    fn drop(&mut self) {
        ACCOUNT.add(0, self.unsettled.take());
    }
}

/// What the calling thread has allocated, less what it has freed. Only a difference of two readings means anything.
pub fn thread_heap_bytes() -> isize {
    TALLY.with(|tally| tally.settled.get().wrapping_add(tally.unsettled.get()))
}

/// What one query holds, on all its threads.
#[derive(Clone, Default)]
pub struct QueryAccount(Arc<Held>);

#[derive(Default)]
struct Held(AtomicIsize);

impl Drop for Held {
    /// What a query leaves behind, such as cached pages, is the replica's.
    fn drop(&mut self) {
        ACCOUNT.add(-*self.0.get_mut(), *self.0.get_mut());
    }
}

/// While it lives, what its thread allocates is a query's. A thread has one at a time.
pub struct QueryMemory(PhantomData<*const Tally>);

impl QueryMemory {
    pub fn join(account: &QueryAccount) -> Self {
        TALLY.with(|tally| tally.query.replace(Some(account.clone())));
        Self(PhantomData)
    }

    /// Fails once the query has taken more than the replica could spare.
    #[inline]
    pub fn check(&self) -> Result<()> {
        if !TALLY.with(|tally| tally.is_overdrawn.get()) {
            return Ok(());
        }
        let limit = ACCOUNT.limit_bytes() >> 20;
        Err(Error::new(SqlState::OUT_OF_MEMORY, "out of memory")
            .with_detail(format!("The query needs more than is free of the replica's {limit} MiB."))
            .with_hint("Filter the rows earlier, run fewer queries at once, or use a larger cluster."))
    }
}

impl Drop for QueryMemory {
    fn drop(&mut self) {
        TALLY.with(|tally| {
            tally.settle();
            tally.is_overdrawn.set(false);
            tally.query.take()
        });
    }
}

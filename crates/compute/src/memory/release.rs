//! Giving freed memory back to the system. mimalloc does so only in the course of later calls, which an idle process
//! never makes. So a thread does it, and sleeps for as long as nothing is freed.

use std::io;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread::{self, Thread};
use std::time::Duration;

use super::ACCOUNT;

/// Less is not worth waking for.
const NOTICEABLE_BYTES: usize = 1 << 20;
/// Freed memory is kept this long, since using it again is cheaper than asking for it again.
const DELAY: Duration = Duration::from_secs(1);
/// There is no delay once this fraction of the limit has been freed.
const URGENT_DIVISOR: usize = 4;

/// Since the last release.
static FREED_BYTES: AtomicUsize = AtomicUsize::new(0);
static RELEASER: OnceLock<Thread> = OnceLock::new();

/// From now on, memory that is freed leaves the process within about a second.
pub fn release_in_background() -> io::Result<()> {
    let releaser = thread::Builder::new().name("release".into()).spawn(|| {
        loop {
            while FREED_BYTES.load(Relaxed) < NOTICEABLE_BYTES {
                thread::park();
            }
            if FREED_BYTES.load(Relaxed) < urgent_bytes() {
                thread::park_timeout(DELAY);
            }
            FREED_BYTES.store(0, Relaxed);
            release();
        }
    })?;
    RELEASER.get_or_init(|| releaser.thread().clone());
    Ok(())
}

/// Called from within the allocator, so it must not allocate.
pub fn note_freed(bytes: usize) {
    let before = FREED_BYTES.fetch_add(bytes, Relaxed);
    let crosses = |mark| before < mark && before.saturating_add(bytes) >= mark;
    if crosses(NOTICEABLE_BYTES) || crosses(urgent_bytes()) {
        RELEASER.get().inspect(|releaser| releaser.unpark());
    }
}

fn urgent_bytes() -> usize {
    ACCOUNT.limit_bytes() / URGENT_DIVISOR
}

#[expect(unsafe_code, reason = "mimalloc has no safe binding for this")]
fn release() {
    // SAFETY: both may be called by any thread at any time. A thread that mimalloc does not know collects nothing.
    unsafe {
        libmimalloc_sys::mi_thread_init();
        libmimalloc_sys::mi_collect(true);
    }
}

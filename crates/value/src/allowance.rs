//! How much the statement that a thread works for may build, and whether it is still wanted.
//!
//! Functions and the optimizer's passes are far from whoever knows that, so it is kept with the thread. A thread without
//! an allowance, such as a dataflow's worker, is never refused: its results must not depend on where they are computed.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use crate::{Error, Result, SqlState};

/// Values up to this size are not worth counting.
pub const FREE_BYTES: usize = 1 << 10;
const WORK_BETWEEN_POLLS: usize = 1 << 20;
const WORK_OF_STEP: usize = 64;

type Interrupt<'a> = &'a dyn Fn() -> Result<()>;

#[derive(Clone, Copy)]
struct Allowance {
    bytes: usize,
    interrupt: Option<Interrupt<'static>>,
}

thread_local! {
    static CURRENT: Cell<Allowance> = const { Cell::new(Allowance { bytes: usize::MAX, interrupt: None }) };
    static WORK_SINCE_POLL: Cell<usize> = const { Cell::new(0) };
}

/// Runs `work`, in which the values of one row may take `bytes`, and which an error from `interrupt` ends.
#[expect(unsafe_code, reason = "a thread-local cannot name the lifetime of what it borrows")]
pub fn within<T>(bytes: usize, interrupt: Interrupt, work: impl FnOnce() -> Result<T>) -> Result<T> {
    // SAFETY: `with` takes the reference out again before it returns or unwinds, and no copy leaves this module.
    let interrupt = unsafe { std::mem::transmute::<Interrupt, Interrupt<'static>>(interrupt) };
    WORK_SINCE_POLL.set(0);
    let work = AssertUnwindSafe(|| with(Allowance { bytes, interrupt: Some(interrupt) }, work));
    catch_unwind(work).unwrap_or_else(|cause| Err(*cause.downcast().unwrap_or_else(|panic| resume_unwind(panic))))
}

/// Runs `work` with at most `bytes` of the present allowance.
pub fn narrowed<T>(bytes: usize, work: impl FnOnce() -> T) -> T {
    let outer = CURRENT.get();
    with(Allowance { bytes: bytes.min(outer.bytes), ..outer }, work)
}

fn with<T>(allowance: Allowance, work: impl FnOnce() -> T) -> T {
    struct Restore(Allowance);
    impl Drop for Restore {
        fn drop(&mut self) {
            CURRENT.set(self.0);
        }
    }
    let _outer = Restore(CURRENT.replace(allowance));
    work()
}

/// Fails with 53200 unless the values of one row may take `bytes`.
#[inline]
pub fn check_bytes(bytes: usize) -> Result<()> {
    if bytes <= FREE_BYTES || bytes <= CURRENT.get().bytes { Ok(()) } else { Err(overdrawn()) }
}

#[cold]
fn overdrawn() -> Error {
    Error::new(SqlState::OUT_OF_MEMORY, "out of memory")
        .with_detail(format!("The values of one row need more than {} MB.", CURRENT.get().bytes >> 20))
}

/// Counts as much work as going over `bytes` is, and polls once there has been enough.
#[inline]
pub fn spend(bytes: usize) -> Result<()> {
    WORK_SINCE_POLL.set(WORK_SINCE_POLL.get().saturating_add(bytes));
    if WORK_SINCE_POLL.get() < WORK_BETWEEN_POLLS { Ok(()) } else { poll() }
}

/// [`spend`] for a walk over a tree, which has no way to fail: the error unwinds to [`within`], which returns it.
#[inline]
pub fn step() {
    if let Err(error) = spend(WORK_OF_STEP) {
        resume_unwind(Box::new(error));
    }
}

/// Fails if the statement is to end.
#[cold]
pub fn poll() -> Result<()> {
    CURRENT.get().interrupt.map_or(Ok(()), |interrupt| interrupt())?;
    WORK_SINCE_POLL.set(0);
    Ok(())
}

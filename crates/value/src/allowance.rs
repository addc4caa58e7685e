//! How much the statement that a thread works for may build, and whether it is still wanted.
//!
//! Functions and the optimizer's passes are far from whoever knows that, so it is kept with the thread. A thread without
//! an allowance, such as one that maintains a view, is never refused: its results must not depend on where they are computed.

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

const UNLIMITED: Allowance = Allowance { bytes: usize::MAX, interrupt: None };

thread_local! {
    static CURRENT: Cell<Allowance> = const { Cell::new(UNLIMITED) };
    static REFUSAL: Cell<Option<Error>> = const { Cell::new(None) };
    static WORK_SINCE_POLL: Cell<usize> = const { Cell::new(0) };
}

/// Runs `work`, in which the values of one row may take `bytes`, and which an error from `interrupt` ends. A refusal
/// is the outcome even if `work` goes on after it, as `OR` may.
#[expect(unsafe_code, reason = "a thread-local cannot name the lifetime of what it borrows")]
pub fn within<T>(bytes: usize, interrupt: Interrupt, work: impl FnOnce() -> Result<T>) -> Result<T> {
    // SAFETY: `with` takes the reference out again before it returns or unwinds, and no copy leaves this module.
    let interrupt = unsafe { std::mem::transmute::<Interrupt, Interrupt<'static>>(interrupt) };
    WORK_SINCE_POLL.set(0);
    let work = AssertUnwindSafe(|| with(Allowance { bytes, interrupt: Some(interrupt) }, work));
    let outcome =
        catch_unwind(work).unwrap_or_else(|cause| Err(*cause.downcast().unwrap_or_else(|panic| resume_unwind(panic))));
    let refusal = REFUSAL.take();
    outcome.and_then(|value| refusal.map_or(Ok(value), Err))
}

/// Tries `work` with at most `bytes` of the present allowance. Nothing if it was refused.
pub fn narrowed<T>(bytes: usize, work: impl FnOnce() -> T) -> Option<T> {
    let (outer, earlier) = (CURRENT.get(), REFUSAL.take());
    let outcome = with(Allowance { bytes: bytes.min(outer.bytes), ..outer }, work);
    REFUSAL.replace(earlier).is_none().then_some(outcome)
}

/// Runs `work` that is not the statement's own.
pub fn lifted<T>(work: impl FnOnce() -> T) -> T {
    with(UNLIMITED, work)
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
    let detail = format!("The values of one row need more than {} MB.", CURRENT.get().bytes >> 20);
    refuse(Error::new(SqlState::OUT_OF_MEMORY, "out of memory").with_detail(detail))
}

fn refuse(error: Error) -> Error {
    REFUSAL.set(Some(error.clone()));
    error
}

/// Counts as much work as going over `bytes` is, and polls once there has been enough.
#[inline]
pub fn spend(bytes: usize) -> Result<()> {
    WORK_SINCE_POLL.set(WORK_SINCE_POLL.get().saturating_add(bytes));
    if WORK_SINCE_POLL.get() < WORK_BETWEEN_POLLS { Ok(()) } else { poll() }
}

/// [`spend`] for code that has no way to fail: the error unwinds to [`within`], which returns it.
#[inline]
pub fn step_over(bytes: usize) {
    if let Err(error) = spend(bytes) {
        resume_unwind(Box::new(error));
    }
}

/// [`step_over`] one node of a tree.
#[inline]
pub fn step() {
    step_over(WORK_OF_STEP);
}

/// Fails if the statement is to end.
#[cold]
fn poll() -> Result<()> {
    CURRENT.get().interrupt.map_or(Ok(()), |interrupt| interrupt()).map_err(refuse)?;
    WORK_SINCE_POLL.set(0);
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_is_final_unless_it_was_only_a_try() {
        let code = |work: fn()| {
            let work = || {
                work();
                Ok(())
            };
            within(5000, &|| Ok(()), work).err().map(|error| error.code)
        };
        assert_eq!(code(|| check_bytes(5000).unwrap()), None);
        assert_eq!(code(|| assert!(check_bytes(5001).is_err())), Some(SqlState::OUT_OF_MEMORY));
        assert_eq!(code(|| assert_eq!(narrowed(2000, || check_bytes(2001)), None)), None);
        assert_eq!(code(|| lifted(|| check_bytes(usize::MAX)).unwrap()), None);
    }

    #[test]
    fn an_endless_walk_is_left_with_the_error_of_the_interrupt() {
        let error = Error::new(SqlState::QUERY_CANCELED, "enough");
        let walk = || -> Result<()> {
            loop {
                step();
            }
        };
        assert_eq!(within(0, &|| Err(error.clone()), walk), Err(error));
        assert_eq!(check_bytes(usize::MAX), Ok(()));
    }
}

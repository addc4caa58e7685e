//! Holds a replica's queries to its cores, on a host that has more. Each has a thread, so nothing else would.
//!
//! Every use of the processor moves a *due* time ahead, by what it would have taken on the replica's cores, and a query
//! sleeps until the clock is near that. Short queries have a due time of their own, so they never wait for long ones.

use std::cell::Cell;
use std::time::{Duration, Instant};

use freshet_value::Result;
use parking_lot::Mutex;
use rustix::time::{ClockId, clock_gettime};

use crate::shelf::Interrupt;

/// A query is charged whenever it has used this much. One that ends before that is short.
const SLICE: Duration = Duration::from_millis(2);
/// How far queries may get ahead of their share.
const BURST: Duration = Duration::from_millis(20);
/// How far short queries may push the due time of long ones, which must not starve.
const MOST_DISPLACEMENT: Duration = Duration::from_millis(40);
/// How often a sleeping query asks whether it is still wanted.
const LONGEST_SLEEP: Duration = Duration::from_millis(20);

pub struct Throttle {
    cores: u32,
    due: Mutex<Due>,
}

struct Due {
    short: Instant,
    long: Instant,
}

/// One query's use of its thread.
pub struct Usage<'a> {
    throttle: &'a Throttle,
    charged: Cell<Duration>,
    is_long: Cell<bool>,
}

fn thread_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}

impl Throttle {
    pub fn new(cores: usize) -> Self {
        let due = Due { short: Instant::now(), long: Instant::now() };
        Self { cores: cores.try_into().unwrap_or(u32::MAX).max(1), due: Mutex::new(due) }
    }

    pub fn begin(&self) -> Usage<'_> {
        Usage { throttle: self, charged: Cell::new(thread_time()), is_long: Cell::new(false) }
    }

    /// Whether a short query would have to wait.
    pub fn is_overdrawn(&self) -> bool {
        self.due.lock().short > Instant::now() + BURST
    }

    /// Counts short queries that have run elsewhere.
    pub fn add(&self, used: Duration) {
        self.charge(used, false, Instant::now());
    }

    /// Returns how long the query is to sleep.
    fn charge(&self, used: Duration, is_long: bool, now: Instant) -> Duration {
        let (Due { short, long }, share) = (&mut *self.due.lock(), used / self.cores);
        if is_long || *long < now + MOST_DISPLACEMENT {
            *long = now.max(*long) + share;
        }
        if !is_long {
            *short = now.max(*short) + share;
        }
        if is_long { long } else { short }.saturating_duration_since(now + BURST)
    }
}

impl Usage<'_> {
    /// To be called now and then.
    pub fn pace(&self, interrupt: Interrupt) -> Result<()> {
        let now = thread_time();
        if now - self.charged.get() < SLICE {
            return Ok(());
        }
        self.is_long.set(true);
        self.pay(now, interrupt)
    }

    pub fn finish(self, interrupt: Interrupt) -> Result<()> {
        self.pay(thread_time(), interrupt)
    }

    fn pay(&self, now: Duration, interrupt: Interrupt) -> Result<()> {
        let mut left = self.throttle.charge(now - self.charged.replace(now), self.is_long.get(), Instant::now());
        while !left.is_zero() {
            std::thread::sleep(left.min(LONGEST_SLEEP));
            left = left.saturating_sub(LONGEST_SLEEP);
            interrupt()?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_queries_share_the_cores_and_hold_up_no_short_one() {
        let (throttle, ms) = (Throttle::new(2), Duration::from_millis);
        let now = Instant::now();
        assert_eq!([40, 20, 100].map(|used| throttle.charge(ms(used), true, now)), [0, 10, 60].map(ms));
        assert_eq!(throttle.charge(ms(1), false, now), ms(0));
        assert_eq!(throttle.charge(ms(2), true, now + ms(500)), ms(0), "an idle time is not saved up");
    }

    #[test]
    fn a_flood_of_short_queries_is_slowed_and_starves_no_long_one() {
        let (throttle, ms) = (Throttle::new(1), Duration::from_millis);
        let now = Instant::now();
        assert_eq!((0..500).map(|_| throttle.charge(ms(1), false, now)).last(), Some(ms(480)));
        assert_eq!(throttle.charge(ms(2), true, now), ms(22));
    }
}

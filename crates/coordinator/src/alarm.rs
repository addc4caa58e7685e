//! How a thread in the background sleeps until it has work.

use std::time::Instant;

use parking_lot::{Condvar, Mutex};

/// Wakes one thread, at the earliest time that anybody asked for.
#[derive(Default)]
pub struct Alarm {
    due: Mutex<Option<Instant>>,
    moved: Condvar,
}

impl Alarm {
    pub fn ring(&self) {
        self.ring_at(Instant::now());
    }

    pub fn ring_at(&self, time: Instant) {
        let mut due = self.due.lock();
        if due.is_none_or(|due| time < due) {
            *due = Some(time);
            self.moved.notify_one();
        }
    }

    pub fn wait(&self) {
        let mut due = self.due.lock();
        loop {
            match *due {
                None => self.moved.wait(&mut due),
                Some(time) if time <= Instant::now() => return *due = None,
                Some(time) => drop(self.moved.wait_until(&mut due, time)),
            }
        }
    }
}

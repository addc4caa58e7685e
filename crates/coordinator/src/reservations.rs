//! Keeps a statement that retries by itself from losing for ever: it reserves its tables, and other writers wait.
//!
//! A reader must not block writers, so the reservation of a table that it only reads soon lapses.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use freshet_value::{Id, Result};
use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::{POLL_INTERVAL, Waiter};

const READ_RESERVATION_TIME: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct Reservations {
    reserved: Mutex<Vec<Arc<Tables>>>,
    released: Condvar,
}

pub(crate) struct Tables {
    written: BTreeSet<Id>,
    read: BTreeSet<Id>,
    began: Instant,
}

pub struct Reservation {
    tables: Arc<Tables>,
    reservations: Arc<Reservations>,
}

impl Tables {
    fn has_lapsed(&self) -> bool {
        self.began.elapsed() >= READ_RESERVATION_TIME
    }

    fn holds(&self, table: Id) -> bool {
        self.written.contains(&table) || self.read.contains(&table) && !self.has_lapsed()
    }
}

impl Reservations {
    pub(crate) fn wait_until_free(
        &self,
        tables: impl Iterator<Item = Id> + Clone,
        waiter: &mut dyn Waiter,
    ) -> Result<MutexGuard<'_, Vec<Arc<Tables>>>> {
        let mut reserved = self.reserved.lock();
        while reserved.iter().any(|it| tables.clone().any(|table| it.holds(table))) {
            self.released.wait_for(&mut reserved, POLL_INTERVAL);
            MutexGuard::unlocked(&mut reserved, || waiter.check())?;
        }
        Ok(reserved)
    }

    /// Takes all the tables at once. A session that holds a reservation never waits for another, so none deadlocks.
    pub fn reserve(
        self: &Arc<Self>,
        written: BTreeSet<Id>,
        read: BTreeSet<Id>,
        waiter: &mut dyn Waiter,
    ) -> Result<Reservation> {
        let mut reserved = self.wait_until_free(written.iter().chain(&read).copied(), waiter)?;
        let tables = Arc::new(Tables { read: &read - &written, written, began: Instant::now() });
        reserved.push(tables.clone());
        Ok(Reservation { tables, reservations: self.clone() })
    }
}

impl Reservation {
    /// Whether others may write a table that it was for.
    pub fn has_lapsed(&self) -> bool {
        !self.tables.read.is_empty() && self.tables.has_lapsed()
    }

    pub fn covers(&self, tables: &BTreeSet<Id>) -> bool {
        tables.iter().all(|table| self.tables.holds(*table))
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        let reservations = &self.reservations;
        reservations.reserved.lock().retain(|other| !Arc::ptr_eq(other, &self.tables));
        reservations.released.notify_all();
    }
}

//! Keeps a statement that retries by itself from losing for ever: it reserves its tables, and other writers wait.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use freshet_value::{Id, Result};
use parking_lot::{Condvar, Mutex, MutexGuard};

use super::{Coordinator, POLL_INTERVAL, Waiter};

#[derive(Default)]
pub struct Reservations {
    reserved: Mutex<HashSet<Id>>,
    released: Condvar,
}

pub struct Reservation {
    tables: BTreeSet<Id>,
    coordinator: Arc<Coordinator>,
}

impl Reservations {
    pub(super) fn wait_until_free(
        &self,
        tables: impl Iterator<Item = Id> + Clone,
        waiter: &mut dyn Waiter,
    ) -> Result<MutexGuard<'_, HashSet<Id>>> {
        let mut reserved = self.reserved.lock();
        while !reserved.is_empty() && tables.clone().any(|table| reserved.contains(&table)) {
            self.released.wait_for(&mut reserved, POLL_INTERVAL);
            MutexGuard::unlocked(&mut reserved, || waiter.check())?;
        }
        Ok(reserved)
    }
}

impl Coordinator {
    /// Takes all the tables at once. A session that holds a reservation never waits for another, so none deadlocks.
    pub fn reserve(self: &Arc<Self>, tables: BTreeSet<Id>, waiter: &mut dyn Waiter) -> Result<Reservation> {
        self.reservations.wait_until_free(tables.iter().copied(), waiter)?.extend(&tables);
        Ok(Reservation { tables, coordinator: self.clone() })
    }
}

impl Reservation {
    pub fn covers(&self, tables: &BTreeSet<Id>) -> bool {
        self.tables.is_superset(tables)
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        let reservations = &self.coordinator.reservations;
        reservations.reserved.lock().retain(|table| !self.tables.contains(table));
        reservations.released.notify_all();
    }
}

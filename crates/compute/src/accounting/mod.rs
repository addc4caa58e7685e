//! What each dataflow costs, and how the server learns of it.
//!
//! Workers only add to counters: a [`Meter`] for each operator, within a [`Tally`] for each dataflow. The `accountant`
//! thread reads them while the replica works, and reports the [`freshet_protocol::Accounts`] that have changed by
//! enough to matter. In an idle replica it sleeps.

mod accountant;
mod meter;
mod tally;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use foldhash::HashMap;
use freshet_protocol::DataflowAccount;
use freshet_value::Id;
use parking_lot::{Condvar, Mutex};

pub use meter::{Gauge, Meter};
pub use tally::{Errors, Tally};

/// The tallies of a replica's dataflows.
#[derive(Default)]
pub struct Accounting {
    tallies: Mutex<HashMap<Id, Arc<Tally>>>,
    /// The indexes that queries have read since the last report. Absent if there was no query.
    indexes_read: Mutex<Option<BTreeSet<Id>>>,
    /// What the server has spent on this replica's behalf.
    charged_ns: AtomicU64,
    activity: Arc<Activity>,
}

impl Accounting {
    /// A subscription's tally is kept from the reports: it is no object.
    pub fn open(&self, dataflow: Id, is_echo: bool) -> Arc<Tally> {
        let tally = Arc::new(Tally::new(self.activity.clone(), is_echo));
        if !matches!(dataflow, Id::Transient(_)) {
            self.tallies.lock().insert(dataflow, tally.clone());
        }
        tally
    }

    pub fn close(&self, dataflow: Id) {
        self.tallies.lock().remove(&dataflow);
        self.activity.note();
    }

    pub fn note_query(&self, indexes: impl Iterator<Item = Id>) {
        self.indexes_read.lock().get_or_insert_default().extend(indexes);
        self.activity.note();
    }

    /// Counts time that the server has spent on loans as this process's.
    pub fn charge(&self, cpu: Duration) {
        self.charged_ns.fetch_add(cpu.as_nanos() as u64, Relaxed);
        self.activity.note();
    }

    /// The dataflow's present account, whether or not it would be reported.
    pub fn account(&self, dataflow: Id) -> Option<DataflowAccount> {
        self.tallies.lock().get(&dataflow).map(|tally| tally.account())
    }
}

/// Whether anything has happened since the accountant last looked.
#[derive(Default)]
struct Activity {
    happened: AtomicBool,
    sleep: Mutex<()>,
    woken: Condvar,
}

impl Activity {
    #[inline]
    fn note(&self) {
        if !self.happened.load(Relaxed) && !self.happened.swap(true, Relaxed) {
            let _asleep = self.sleep.lock();
            self.woken.notify_one();
        }
    }

    fn take(&self) -> bool {
        self.happened.swap(false, Relaxed)
    }

    fn wait(&self) {
        self.woken.wait_while(&mut self.sleep.lock(), |()| !self.happened.load(Relaxed));
    }
}

//! The counters of one dataflow.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime};

use freshet_protocol::{DataflowAccount, Held};
use freshet_value::{Diff, row};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::meter::Total;
use super::{Activity, Meter};

/// Errors are all counted, but only so many different ones are kept to be shown.
const KEPT_ERRORS: usize = 256;

pub struct Tally {
    pub(super) is_echo: bool,
    created: SystemTime,
    hydration: OnceLock<Duration>,
    rows_read: AtomicU64,
    rows_total: AtomicU64,
    meters: Mutex<Vec<Arc<Meter>>>,
    total: Arc<Total>,
    errors: Mutex<Errors>,
    activity: Arc<Activity>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Errors {
    count: Diff,
    kept: BTreeMap<Vec<u8>, Diff>,
}

impl Tally {
    pub(super) fn new(activity: Arc<Activity>, is_echo: bool) -> Self {
        Self {
            is_echo,
            created: SystemTime::now(),
            hydration: OnceLock::new(),
            rows_read: AtomicU64::new(0),
            rows_total: AtomicU64::new(0),
            meters: Mutex::default(),
            total: Arc::default(),
            errors: Mutex::default(),
            activity,
        }
    }

    /// The meter of the operator that every worker builds in that place.
    pub fn meter(&self, position: usize) -> Arc<Meter> {
        let mut meters = self.meters.lock();
        let count = meters.len().max(position + 1);
        meters.resize_with(count, || Arc::new(Meter::new(self.total.clone(), self.activity.clone())));
        meters[position].clone()
    }

    /// Hydration has at most so many more rows to read.
    pub fn expect_rows(&self, rows: usize) {
        self.rows_total.fetch_add(rows as u64, Relaxed);
    }

    pub fn note_rows_read(&self, rows: usize) {
        self.rows_read.fetch_add(rows as u64, Relaxed);
    }

    pub fn note_hydrated(&self) {
        self.hydration.get_or_init(|| self.created.elapsed().unwrap_or_default());
    }

    pub fn count_error(&self, packed: &[u8], diff: Diff) {
        let Errors { count, kept } = &mut *self.errors.lock();
        *count = count.wrapping_add(diff);
        let sum = kept.remove(packed).unwrap_or(0).wrapping_add(diff);
        if sum > 0 && kept.len() < KEPT_ERRORS {
            kept.insert(packed.to_vec(), sum);
        }
    }

    pub fn errors(&self) -> Errors {
        self.errors.lock().clone()
    }

    pub fn add_errors(&self, Errors { count, kept }: &Errors) {
        let mut errors = self.errors.lock();
        errors.count = errors.count.wrapping_add(*count);
        kept.iter().for_each(|(error, count)| *errors.kept.entry(error.clone()).or_default() += count);
    }

    /// Without its operators, which cost more to list.
    pub(super) fn summary(&self) -> DataflowAccount {
        let (hydration, rows_read) = (self.hydration.get().copied(), self.rows_read.load(Relaxed));
        let (mut held, mut cpu_ns) = (Held::default(), 0);
        for meter in self.meters.lock().iter() {
            held.add(meter.held());
            cpu_ns += meter.cpu_ns();
        }
        let errors = self.errors.lock();
        DataflowAccount {
            created: self.created,
            hydration,
            rows_read,
            rows_total: if hydration.is_some() { rows_read } else { rows_read.max(self.rows_total.load(Relaxed)) },
            held,
            peak_bytes: self.total.peak_bytes.load(Relaxed).max(held.bytes),
            cpu_ns,
            error_count: errors.count,
            first_error: errors.kept.keys().next().and_then(|packed| Some(row::as_error(packed)?.message.clone())),
            operators: Vec::new(),
        }
    }

    pub fn held_bytes(&self) -> usize {
        self.total.bytes.load(Relaxed) as usize
    }

    /// Starts a new peak.
    pub(super) fn account(&self) -> DataflowAccount {
        let mut account = self.summary();
        let peak_bytes = self.total.peak_bytes.swap(self.total.bytes.load(Relaxed), Relaxed);
        account.peak_bytes = account.peak_bytes.max(peak_bytes);
        let meters = self.meters.lock();
        account.operators = meters.iter().map_while(|meter| meter.account(&meters)).collect();
        account
    }
}

#[cfg(test)]
mod tests {
    use freshet_value::Error;

    use super::super::Gauge;
    use super::*;

    #[test]
    fn a_spike_between_two_accounts_is_in_the_second_and_not_in_the_third() {
        let tally = Tally::new(Arc::default(), false);
        let mut gauges = [0, 1].map(|position| Gauge::new(tally.meter(position)));
        let held = |bytes, records, batches| Held { bytes, disk_bytes: 0, records, batches };
        gauges[0].set(held(100, 1, 1));
        gauges[1].set(held(900, 9, 2));
        gauges[1].set(held(50, 2, 1));
        let account = tally.account();
        assert_eq!((account.held, account.peak_bytes), (held(150, 3, 2), 1000));
        assert_eq!(tally.account().peak_bytes, 150);
    }

    #[test]
    fn errors_beyond_those_kept_are_counted_and_retract() {
        let tally = Tally::new(Arc::default(), false);
        let errors: Vec<_> = (0..2 * KEPT_ERRORS).map(|it| row::pack_error(&Error::internal(it))).collect();
        errors.iter().for_each(|error| tally.count_error(error, 1));
        assert_eq!(tally.summary().error_count, errors.len() as i64);
        errors.iter().for_each(|error| tally.count_error(error, -1));
        assert_eq!((tally.summary().error_count, tally.summary().first_error), (0, None));
    }
}

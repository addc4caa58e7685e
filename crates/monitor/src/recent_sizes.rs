//! The fine history of objects' sizes. It has a row for each change, so an object that rests adds nothing.

use std::collections::HashMap;
use std::time::Duration;

use freshet_catalog::builtin::history::RECENT_SIZES;
use freshet_coordinator::observation::Observation;
use freshet_value::Datum::{Bool, Text};
use freshet_value::{Id, Timestamp};

use crate::rows::{Rows, count, instant};

const MIN_PAUSE_MS: u64 = 1000;
/// However many objects there are, it grows by at most twenty rows a second.
const PAUSE_PER_ROW_MS: u64 = 50;

#[derive(Default)]
pub struct RecentSizes {
    /// By replica and object: its bytes, those on disk, and whether it had hydrated.
    recorded: HashMap<(Id, Id), (u64, u64, bool)>,
    due: Timestamp,
}

impl RecentSizes {
    /// Returns when to look again, if a change has had to wait.
    pub fn record(&mut self, seen: &Observation, rows: &mut Rows) -> Option<Duration> {
        let holders =
            seen.placements().filter(|(_, it)| matches!(it.id, Id::User(_)) && it.dataflow.holds_arrangement());
        let sizes = holders.filter_map(|(replica, object)| {
            let key = (replica.id, object.id);
            match replica.account(object) {
                Some(it) => Some((key, (it.held.bytes, it.held.disk_bytes, it.hydration.is_some()))),
                // A replica that has ended holds nothing.
                None => self.recorded.contains_key(&key).then_some((key, (0, 0, false))),
            }
        });
        let present: HashMap<_, _> = sizes.collect();
        let changed = Vec::from_iter(present.iter().filter(|(key, size)| self.recorded.get(key) != Some(size)));
        if changed.is_empty() {
            return None;
        }
        if seen.time < self.due {
            return Some(Duration::from_millis(self.due.0 - seen.time.0));
        }
        self.due = Timestamp(seen.time.0 + MIN_PAUSE_MS.max(PAUSE_PER_ROW_MS * changed.len() as u64));
        for ((replica, object), &(bytes, disk_bytes, is_hydrated)) in changed {
            let (replica, object, at) = (replica.to_string(), object.to_string(), instant(seen.time));
            rows.push(
                RECENT_SIZES,
                &[Text(&replica), Text(&object), count(bytes), count(disk_bytes), at, Bool(is_hydrated)],
            );
        }
        self.recorded = present;
        None
    }
}

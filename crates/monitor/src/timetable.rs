//! The collectors' schedule, as the relation `mz_collectors`.

use std::sync::Arc;
use std::time::Duration;

use freshet_catalog::builtin::status::COLLECTOR_TIMETABLE;
use freshet_coordinator::Coordinator;
use freshet_value::{Datum, Result, Timestamp};

use crate::rows::{Rows, commit, instant, maybe_interval};

/// What the relation holds now for one lane.
#[derive(Default)]
pub struct Timetable(Rows);

impl Timetable {
    /// Takes each collector's name, cadence and next run. Commits only if one of them has changed.
    pub fn publish(
        &mut self,
        coordinator: &Arc<Coordinator>,
        entries: impl Iterator<Item = (&'static str, Duration, Option<Timestamp>)>,
    ) -> Result<()> {
        let mut rows = Rows::default();
        for (name, cadence, next) in entries {
            let row = [Datum::Text(name), maybe_interval(Some(cadence)), next.map_or(Datum::Null, instant)];
            rows.push(COLLECTOR_TIMETABLE, &row);
        }
        let retractions = self.0.insertions().map(|(relation, row, diff)| (relation, row, -diff));
        commit(coordinator, retractions.chain(rows.insertions()))?;
        self.0 = rows;
        Ok(())
    }
}

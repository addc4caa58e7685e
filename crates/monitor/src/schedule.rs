//! When each collector runs, and the log of its runs.
//!
//! A collector runs at the multiples of its cadence, shifted by an amount that belongs to the environment, so that a
//! fleet does not collect in step. The log says when it last ran, so a restart neither repeats a run nor skips one.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use freshet_catalog::builtin::history::COLLECTION_LOG;
use freshet_coordinator::settings::Values;
use freshet_coordinator::wall_clock;
use freshet_value::Datum::Text;
use freshet_value::{Result, Timestamp};

use crate::collectors::{Collector, Lane, Run};
use crate::rows::{Rows, commit, count, instant, maybe_text, milliseconds, outcome, time_of};
use crate::timetable::Timetable;
use crate::{Monitor, RETRY};

/// So that a change of the clock is noticed.
const MAX_SLEEP: Duration = Duration::from_secs(60);

/// When each collector last ran, by name.
type Watermarks = HashMap<String, Timestamp>;

impl Monitor {
    pub(crate) fn collect(&self, lane: Lane) {
        let mut watermarks = loop {
            match self.read_watermarks(lane) {
                Ok(watermarks) => break watermarks,
                Err(_) if self.coordinator.is_stopping() => return,
                Err(error) => tracing::warn!("the collectors cannot learn when they last ran: {error}"),
            }
            std::thread::sleep(RETRY);
        };
        let (mut timetable, alarm) = (Timetable::default(), &self.collectors_due[lane as usize]);
        loop {
            let sleep = match self.run_due(lane, &mut watermarks, &mut timetable) {
                Ok(sleep) => sleep,
                Err(_) if self.coordinator.is_stopping() => return,
                Err(error) => {
                    tracing::warn!("the collectors cannot run: {error}");
                    MAX_SLEEP
                }
            };
            alarm.ring_at(Instant::now() + sleep);
            alarm.wait();
        }
    }

    /// One index descent for each collector. One that has no run within the floor is absent, and so is due now.
    fn read_watermarks(&self, lane: Lane) -> Result<Watermarks> {
        let names: Vec<_> = lane.collectors().filter(|it| !it.at_start).map(|it| it.name).collect();
        if names.is_empty() {
            return Ok(Watermarks::new());
        }
        let query = format!(
            "SELECT c.name, (SELECT l.collection_time FROM mz_internal.mz_collection_log l
                WHERE l.server_id = '{}' AND l.collector_name = c.name
                    AND l.collection_time >= now() - interval '2 days'
                ORDER BY l.collection_time DESC LIMIT 1)
            FROM unnest('{{{}}}'::text[]) AS c (name)",
            self.identity.text,
            names.join(",")
        );
        let rows = freshet_session::internal_query(self.coordinator.clone(), "mz_catalog_server", &query)?;
        let watermarks = rows.iter().filter_map(|row| match row.iter().collect::<Vec<_>>()[..] {
            [Text(name), time] => Some((name.to_owned(), time_of(time)?)),
            _ => None,
        });
        Ok(watermarks.collect())
    }

    /// Returns how long it is until the next one is due.
    fn run_due(&self, lane: Lane, watermarks: &mut Watermarks, timetable: &mut Timetable) -> Result<Duration> {
        let (settings, now) = (self.coordinator.system_settings(&self.coordinator.catalog())?, wall_clock());
        // The clock may have been set back.
        watermarks.values_mut().for_each(|last| *last = now.min(*last));
        let due = |collector: &Collector, watermarks: &Watermarks| {
            next_due(watermarks.get(collector.name).copied(), (collector.cadence)(&settings), self.identity.number)
        };
        for collector in lane.collectors() {
            if due(collector, watermarks).is_some_and(|due| due <= now) {
                self.run(collector, &settings, now);
                watermarks.insert(collector.name.into(), now);
            }
        }
        let entries = lane.collectors().map(|it| (it.name, (it.cadence)(&settings), due(it, watermarks)));
        timetable.publish(&self.coordinator, entries)?;
        let next = lane.collectors().filter_map(|collector| due(collector, watermarks)).min().unwrap_or(Timestamp::MAX);
        Ok(Duration::from_millis(next.0.saturating_sub(wall_clock().0)).min(MAX_SLEEP))
    }

    fn run(&self, collector: &Collector, settings: &Values, time: Timestamp) {
        let (began, mut run) = (Instant::now(), Run { time, settings, rows: Rows::default(), committed: 0 });
        let result = (collector.run)(self, &mut run);
        let written = (run.committed + run.rows.0.len()) as u64;
        let error = maybe_text(result.as_ref().err().map(|error| error.message.as_str()));
        let (server, took) = (Text(&self.identity.text), milliseconds(began.elapsed()));
        let logged = [server, Text(collector.name), instant(time), took, count(written), outcome(&result), error];
        run.rows.push(COLLECTION_LOG, &logged);
        let result = commit(&self.coordinator, run.rows.insertions()).and(result);
        if let Some(error) = result.as_ref().err().filter(|_| !self.coordinator.is_stopping()) {
            tracing::warn!(collector = collector.name, "{error}");
        }
        self.metrics.note_run(collector.name, began.elapsed(), result.ok().map(|()| written));
    }
}

/// The first slot after the `last` run; nothing if the collector is turned off.
fn next_due(last: Option<Timestamp>, cadence: Duration, environment: u64) -> Option<Timestamp> {
    let cadence_ms = Some(cadence.as_millis() as u64).filter(|ms| *ms > 0)?;
    let Some(Timestamp(last)) = last else { return Some(Timestamp::MIN) };
    let since_slot = (last % cadence_ms + cadence_ms - environment % cadence_ms) % cadence_ms;
    Some(Timestamp(last + cadence_ms - since_slot))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_environment_keeps_its_own_slots() {
        let due = |last, environment| next_due(Some(Timestamp(last)), Duration::from_secs(1), environment).unwrap().0;
        assert_eq!([5299, 5300, 5301, 6299].map(|last| due(last, 77_300)), [5300, 6300, 6300, 6300]);
        assert_eq!(due(5300, u64::MAX), 5615);
    }

    #[test]
    fn one_that_never_ran_is_due_unless_it_is_turned_off() {
        assert_eq!(next_due(None, Duration::from_secs(1), 7), Some(Timestamp::MIN));
        assert_eq!(next_due(None, Duration::ZERO, 7), None);
    }
}

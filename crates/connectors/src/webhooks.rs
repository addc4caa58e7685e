//! What webhook sources take in. They have no task: the server's HTTP endpoint hands each request over.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use freshet_catalog::builtin::connectors::SOURCE_REJECTS;
use freshet_connect::{Format, webhook};
use freshet_coordinator::{CommitRequest, Coordinator, Patient, wall_clock};
use freshet_value::Datum::{Bytes, Null, Text};
use freshet_value::{Error, Id, Result, Row};
use parking_lot::Mutex;

use crate::driver::Driver;
use crate::status::instant;

/// So that a stream of requests does not commit its statistics after each.
const REPORT_DELAY: Duration = Duration::from_millis(500);

pub struct Webhooks {
    pub coordinator: Arc<Coordinator>,
    counts: Mutex<BTreeMap<Id, Counts>>,
}

#[derive(Default)]
struct Counts {
    messages: u64,
    bytes: u64,
    rejected: u64,
}

impl Webhooks {
    pub(crate) fn new(coordinator: Arc<Coordinator>) -> Self {
        Self { coordinator, counts: Mutex::default() }
    }

    /// Commits the body as a row of the source, or else as a reject, whose reason it then gives.
    pub fn receive(&self, source: Id, format: &Format, body: &[u8]) -> Result<Option<Error>> {
        let (relation, row, rejection) = match webhook::decode(format, body) {
            Ok(row) => (source, row, None),
            Err(error) => {
                let (id, now) = (source.to_string(), instant(wall_clock()));
                let row = Row::from_iter([Text(&id), Null, Null, Null, Bytes(body), Text(&error.message), now]);
                (SOURCE_REJECTS, row, Some(error))
            }
        };
        let mut request = CommitRequest { requires: vec![source], ..CommitRequest::default() };
        request.write_rows([(relation, row, 1)]);
        self.coordinator.commit(request, &mut Patient)?;
        let mut all = self.counts.lock();
        let counts = all.entry(source).or_default();
        counts.messages += 1;
        counts.bytes += body.len() as u64;
        counts.rejected += u64::from(rejection.is_some());
        self.coordinator.connectors_changed.ring_at(Instant::now() + REPORT_DELAY);
        Ok(rejection)
    }

    /// Puts the counts in their sources' reports.
    pub(crate) fn report(&self, drivers: &BTreeMap<Id, Arc<Driver>>) {
        let mut all = self.counts.lock();
        let catalog = self.coordinator.catalog();
        all.retain(|source, _| catalog.contains(*source));
        for (driver, counts) in all.iter().filter_map(|(source, counts)| Some((drivers.get(source)?, counts))) {
            let report = &mut *driver.report.lock();
            (report.statistics.messages, report.statistics.bytes) = (counts.messages, counts.bytes);
            report.rejected = counts.rejected;
        }
    }
}

//! Writing the rows of built-in relations.

use std::sync::Arc;
use std::time::Duration;

use freshet_catalog::RowChange;
use freshet_coordinator::{CommitRequest, Coordinator, Patient};
use freshet_value::{Datum, Id, Interval, Result, Row, Timestamp, datetime};

/// Rows, each for some relation.
#[derive(Default)]
pub struct Rows(pub Vec<(Id, Row)>);

impl Rows {
    pub fn push(&mut self, relation: Id, datums: &[Datum]) {
        self.0.push((relation, datums.iter().copied().collect()));
    }

    pub fn insertions(&self) -> impl Iterator<Item = RowChange> {
        self.0.iter().map(|(relation, row)| (*relation, row.clone(), 1))
    }
}

/// Commits nothing if the changes cancel.
pub fn commit(coordinator: &Arc<Coordinator>, changes: impl IntoIterator<Item = RowChange>) -> Result<()> {
    let mut request = CommitRequest::default();
    request.write_rows(changes);
    if request.writes.is_empty() { Ok(()) } else { coordinator.commit(request, &mut Patient) }
}

pub fn count(amount: u64) -> Datum<'static> {
    Datum::Int(amount.try_into().unwrap_or(i64::MAX))
}

pub fn maybe_count(amount: Option<u64>) -> Datum<'static> {
    amount.map_or(Datum::Null, count)
}

pub fn maybe_text(text: Option<&str>) -> Datum<'_> {
    text.map_or(Datum::Null, Datum::Text)
}

pub fn maybe_interval(duration: Option<Duration>) -> Datum<'static> {
    duration.map_or(Datum::Null, |duration| Datum::Interval(Interval::from_micros(duration.as_micros() as i64)))
}

pub fn milliseconds(duration: Duration) -> Datum<'static> {
    count(duration.as_millis() as u64)
}

pub fn instant(time: Timestamp) -> Datum<'static> {
    Datum::Timestamp(datetime::from_unix_micros(time.0 as i64 * 1000))
}

/// The inverse of [`instant`].
pub fn time_of(datum: Datum) -> Option<Timestamp> {
    let Datum::Timestamp(micros) = datum else { return None };
    (datetime::to_unix_micros(micros) / 1000).try_into().ok().map(Timestamp)
}

/// The `status` of a run or of a job.
pub fn outcome<T, E>(result: &Result<T, E>) -> Datum<'static> {
    Datum::Text(if result.is_ok() { "succeeded" } else { "failed" })
}

//! Keeping the blobs of a collection whose rows expire apart by the age of those rows, so that they expire whole.
//!
//! The times in the rows are cut into *eras*. A blob that has rows of several is split, and only blobs of one era are
//! merged. So a row and its retraction still meet, however late either comes.

use std::collections::btree_map::{BTreeMap, Entry};
use std::sync::atomic::{AtomicBool, Ordering};

use freshet_batch::WordBounds;
use freshet_value::{Datum, Result, Timestamp, Word, datetime, row};
use serde::{Deserialize, Serialize};

use crate::block::BlockBuilder;
use crate::cursor::Times;
use crate::run::Contents;
use crate::run_blob::RunWriter;
use crate::snapshot::total_bytes;
use crate::{BlobStore, Changes, Part, Run, blob_merge, merge};

/// More would let rows go sooner, and give a lookup more blobs to try.
const ERAS_PER_PERIOD: u64 = 16;
const SHORTEST_ERA_MS: u64 = 1000;
/// The time of a row that has none.
const NEVER: i64 = i64::MAX;

/// A row expires once the timestamp or date in its `column` is more than the period before `now`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Aging {
    pub column: usize,
    pub period_ms: u64,
    pub now: Timestamp,
}

/// Bounds on the times in a column, over all the updates of a run.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Ages {
    column: usize,
    pub(crate) least: i64,
    pub(crate) greatest: i64,
}

/// How time is cut at one moment. Eras are numbered in their order.
pub(crate) struct Eras {
    column: usize,
    micros: i64,
    /// It also has all the earlier times, which have expired.
    first: u64,
    pub(crate) present: u64,
}

fn time_of(value: Datum) -> i64 {
    match value {
        Datum::Timestamp(micros) => micros,
        Datum::Date(date) => datetime::date_to_timestamp(date).unwrap_or(NEVER),
        _ => NEVER,
    }
}

pub(crate) fn time_in(packed: &[u8], column: usize) -> i64 {
    if row::is_error(packed) { NEVER } else { row::iter(packed).nth(column).map_or(NEVER, time_of) }
}

impl Aging {
    fn ago(&self, milliseconds: u64) -> i64 {
        let micros = (i128::from(self.now.0) - i128::from(milliseconds)) * 1000;
        (micros + i128::from(datetime::from_unix_micros(0))).clamp(i64::MIN.into(), i64::MAX.into()) as i64
    }

    /// The first time that has not expired.
    pub(crate) fn horizon(&self) -> i64 {
        self.ago(self.period_ms)
    }

    pub(crate) fn era_micros(&self) -> i64 {
        i64::try_from((self.period_ms / ERAS_PER_PERIOD).max(SHORTEST_ERA_MS).saturating_mul(1000)).unwrap_or(i64::MAX)
    }

    pub(crate) fn eras(&self) -> Eras {
        let eras = Eras { column: self.column, micros: self.era_micros(), first: 0, present: 0 };
        Eras { first: eras.number(self.horizon()) - 1, present: eras.number(self.ago(0)), ..eras }
    }
}

impl Ages {
    fn hull(self, other: Self) -> Self {
        Self { least: self.least.min(other.least), greatest: self.greatest.max(other.greatest), ..self }
    }

    fn within(column: usize, WordBounds { word, least, greatest, has_nulls }: WordBounds) -> Option<Self> {
        let time = |bound: i64| match word {
            Word::Timestamp => Some(bound),
            Word::Date => Some(time_of(Datum::Date(bound.try_into().ok()?))),
            _ => None,
        };
        Some(Self { column, least: time(least)?, greatest: if has_nulls { NEVER } else { time(greatest)? } })
    }

    /// Those of a blob, if they can be told without reading its blocks.
    pub(crate) fn of(run: &Run, column: usize, blobs: &BlobStore) -> Result<Option<Self>> {
        let Contents::Blob(blob) = run.contents() else { return Ok(None) };
        if let Some(known) = run.ages.filter(|known| known.column == column) {
            return Ok(Some(known));
        }
        let pages = blob.pages(blobs)?;
        let of_block = |number| Self::within(column, pages.open_block(number).bounds(column)?);
        Ok((0..pages.index.blocks.len()).map(of_block).reduce(|one, other| Some(one?.hull(other?))).flatten())
    }
}

impl Eras {
    fn number(&self, time: i64) -> u64 {
        time.div_euclid(self.micros).abs_diff(i64::MIN)
    }

    /// Eras to come are the longer the further off they are, so a row is moved a logarithmic number of times.
    fn of_time(&self, time: i64) -> u64 {
        let (number, next) = (self.number(time), self.present + 1);
        if number <= next {
            return number.max(self.first);
        }
        let bits = (number ^ next).ilog2();
        (number >> bits) << bits
    }

    /// Nothing unless the run is known to be of one era.
    pub(crate) fn of_run(&self, run: &Run) -> Option<u64> {
        let ages = run.ages.filter(|ages| ages.column == self.column)?;
        Some(self.of_time(ages.least)).filter(|era| *era == self.of_time(ages.greatest))
    }

    /// Merges blobs that are known to be of the same era. Any others are replaced by blobs that are each of one.
    pub(crate) fn merge(
        &self,
        runs: &[Run],
        since: Timestamp,
        blobs: &BlobStore,
        stop: &AtomicBool,
    ) -> Result<Vec<Run>> {
        if runs.iter().all(|run| self.of_run(run).is_some()) {
            let ages = runs.iter().filter_map(|run| run.ages).reduce(Ages::hull);
            return Ok(Vec::from_iter(blob_merge::to_blob(runs, since, blobs, stop)?.map(|run| run.aged(ages))));
        }
        let aged = runs.iter().map(|run| Ok(run.clone().aged(Ages::of(run, self.column, blobs)?)));
        let (sorted, mixed): (Vec<_>, Vec<_>) =
            aged.collect::<Result<Vec<_>>>()?.into_iter().partition(|run| self.of_run(run).is_some());
        Ok([sorted, self.split(&mixed, since, blobs, stop)?].concat())
    }

    fn split(&self, runs: &[Run], since: Timestamp, blobs: &BlobStore, stop: &AtomicBool) -> Result<Vec<Run>> {
        let times = Times { floor: merge::floor(runs, since), ..Times::UNCHANGED };
        let (mut changes, mut outputs) = (Changes::open(runs, blobs, times, Part::default())?, BTreeMap::new());
        while let Some(update) = changes.next()? {
            if stop.load(Ordering::Relaxed) {
                return Err(blob_merge::stopped());
            }
            let time = time_in(update.row, self.column);
            let own = Ages { column: self.column, least: time, greatest: time };
            let (writer, builder, ages) = match outputs.entry(self.of_time(time)) {
                Entry::Occupied(output) => output.into_mut(),
                Entry::Vacant(output) => {
                    let writer = RunWriter::new(blobs, total_bytes(runs))?;
                    output.insert((writer, BlockBuilder::new(*blobs.limits(), 0), own))
                }
            };
            *ages = ages.hull(own);
            builder.push(update)?.into_iter().try_for_each(|block| writer.append(block))?;
        }
        let mut split = Vec::new();
        for (mut writer, mut builder, ages) in outputs.into_values() {
            builder.finish()?.into_iter().try_for_each(|block| writer.append(block))?;
            split.extend(writer.finish()?.map(|run| run.aged(Some(ages))));
        }
        Ok(split)
    }
}

#[test]
fn eras_are_few_and_a_distant_row_changes_its_era_seldom() {
    let at = |seconds: u64| Aging { column: 0, period_ms: 16_000, now: Timestamp(seconds * 1000) };
    let (start, length) = (1_800_000_000, 100_000);
    let count = |mut eras: Vec<u64>| {
        eras.dedup();
        eras.len()
    };
    let times = (start - length..start + length).map(|seconds| at(seconds).ago(0));
    assert!((18..40).contains(&count(times.map(|time| at(start).eras().of_time(time)).collect())));
    let distant = at(start + length).ago(0);
    assert!(count((start..start + length).map(|now| at(now).eras().of_time(distant)).collect()) < 20);
}

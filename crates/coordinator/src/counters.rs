//! Numbers that are handed out once: object ids and the values of sequences.
//!
//! They are outside transactions. The last one handed out is stored with the next commit, so none that was committed
//! is handed out again.

use std::collections::{BTreeMap, BTreeSet};

use freshet_catalog::{Counted, builtin};
use freshet_store::{Run, Updates};
use freshet_value::{Datum, Error, Id, Result, SqlState, Timestamp, row};
use parking_lot::Mutex;

/// A sequence and zero, or a table and the number of one of its serial columns.
type Counter = (Id, usize);
const OBJECT_IDS: Counter = (builtin::RECORDS, 0);
const AUDIT_IDS: Counter = (builtin::history::AUDIT_EVENTS, 0);

/// Beside a counter that has been set: it is 1 while that has yet to give its value.
fn unspent((id, number): Counter) -> Counter {
    (id, number | 1 << 40)
}

#[derive(Default)]
pub struct Counters(Mutex<Values>);

#[derive(Default)]
struct Values {
    last: BTreeMap<Counter, i64>,
    stored: BTreeMap<Counter, i64>,
    changed: BTreeSet<Counter>,
    /// The changes that have been taken, and are not yet known to be in the log.
    unlogged: Updates,
    /// How often each table's columns have started again.
    generations: BTreeMap<Id, u64>,
    /// What the restarts among them have replaced.
    displaced: Vec<(Counter, i64)>,
    /// Of a transaction's own: the columns that it has no value of go on as they were.
    is_partial: bool,
}

impl Values {
    fn position(&self, counter: Counter) -> Option<(i64, bool)> {
        Some((*self.last.get(&counter)?, self.last.get(&unspent(counter)) != Some(&1)))
    }

    fn set(&mut self, counter: Counter, value: i64, is_given: bool) {
        self.last.insert(counter, value);
        self.changed.insert(counter);
        if !is_given || self.last.get(&unspent(counter)) == Some(&1) {
            self.last.insert(unspent(counter), (!is_given).into());
            self.changed.insert(unspent(counter));
        }
    }
}

impl Counters {
    pub(crate) fn load<'a>(rows: impl IntoIterator<Item = &'a [u8]>) -> Result<Self> {
        let mut stored = BTreeMap::new();
        for packed in rows {
            let [Datum::Text(table), Datum::Int(column), Datum::Int(last)] = row::iter(packed).collect::<Vec<_>>()[..]
            else {
                return Err(Error::new(SqlState::DATA_CORRUPTED, "a stored counter is damaged"));
            };
            stored.insert((table.parse()?, column as usize), last);
        }
        Ok(Self(Mutex::new(Values { last: stored.clone(), stored, ..Values::default() })))
    }

    pub fn new_id(&self) -> Id {
        Id::User(self.count(OBJECT_IDS) as u64)
    }

    pub(crate) fn new_audit_id(&self) -> i64 {
        self.count(AUDIT_IDS)
    }

    fn count(&self, counter: Counter) -> i64 {
        let mut values = self.0.lock();
        values.changed.insert(counter);
        *values.last.entry(counter).and_modify(|last| *last += 1).or_insert(1)
    }

    /// Nothing once it has no more values.
    pub fn next(&self, sequence: &Counted) -> Option<i64> {
        let (mut values, counter, serial) = (self.0.lock(), sequence.counter(), sequence.serial);
        let (min, max) = sequence.bounds().into_inner();
        let next = match values.position(counter) {
            None => Some(serial.start),
            Some((next, false)) => Some(next),
            Some((last, true)) => last.checked_add(serial.increment),
        };
        let next = next.filter(|next| if serial.increment > 0 { *next <= max } else { *next >= min });
        let next = next.or(serial.cycle.then_some(if serial.increment > 0 { min } else { max }))?;
        values.set(counter, next, true);
        Some(next)
    }

    /// Where a counter stands, and whether it has given that value; unless it has not moved.
    pub fn position(&self, counter: Counter) -> Option<(i64, bool)> {
        self.0.lock().position(counter)
    }

    pub fn set(&self, counter: Counter, value: i64, is_given: bool) {
        self.0.lock().set(counter, value, is_given);
    }

    /// A transaction's own counters of an object: its `earlier` ones, with one of them about to give `next`.
    pub fn restarted_at(earlier: Option<&Self>, counter: Counter, next: i64) -> Self {
        let mut values = Values { is_partial: true, ..Values::default() };
        if let Some(earlier) = earlier.map(|it| it.0.lock()) {
            (values.last, values.is_partial) = (earlier.last.clone(), earlier.is_partial);
        }
        values.set(counter, next, false);
        Self(Mutex::new(values))
    }

    /// Whether a transaction's own counters take the place of this one.
    pub fn replaces(&self, counter: Counter) -> bool {
        let values = self.0.lock();
        !values.is_partial || values.last.contains_key(&counter)
    }

    /// Changes when the table's columns start again. A value from an earlier generation may be handed out once more, so
    /// a transaction that may hold one must not commit.
    pub fn generation(&self, table: Id) -> u64 {
        self.0.lock().generations.get(&table).copied().unwrap_or(0)
    }

    /// Makes a table's columns start again, and go on from where they are in `restarted`.
    pub(crate) fn restart(&self, table: Id, restarted: &Self) {
        let Values { last, changed, displaced, generations, .. } = &mut *self.0.lock();
        for (counter, value) in last.extract_if((table, 0)..=(table, usize::MAX), |it, _| restarted.replaces(*it)) {
            changed.insert(counter);
            displaced.push((counter, value));
            *generations.entry(table).or_default() += 1;
        }
        let restarted = restarted.0.lock();
        last.extend(&restarted.last);
        changed.extend(restarted.last.keys());
    }

    /// The changes that the next commit has to log. To be followed by [`Self::settle`].
    pub(crate) fn take_changes(&self) -> Option<Run> {
        let Values { last, stored, changed, unlogged: updates, .. } = &mut *self.0.lock();
        while let Some(counter @ (table, column)) = changed.pop_first() {
            let (old, new) = (stored.remove(&counter), last.get(&counter).copied());
            stored.extend(new.map(|new| (counter, new)));
            for (value, diff) in old.map(|old| (old, -1)).into_iter().chain(new.map(|new| (new, 1))) {
                let packed = row::pack([Datum::Text(&table.to_string()), Datum::Int(column as i64), Datum::Int(value)]);
                updates.push(&[], &packed, Timestamp::MIN, diff);
            }
        }
        (!updates.is_empty()).then(|| Run::new(updates.clone()))
    }

    /// If the commit has failed, its restarts are undone, and the next one has the other changes too.
    pub(crate) fn settle(&self, is_logged: bool) {
        let Values { last, changed, unlogged, displaced, generations, .. } = &mut *self.0.lock();
        for (counter, value) in displaced.drain(..).rev().filter(|_| !is_logged) {
            changed.insert(counter);
            last.insert(counter, value);
            *generations.entry(counter.0).or_default() += 1;
        }
        if is_logged {
            unlogged.clear();
        }
    }
}

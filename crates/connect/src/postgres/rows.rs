//! From an upstream table's values, as text, to changes of a collection.

use freshet_value::{Arena, Datum, Error, Result, TimeZone, row, text};

use super::Lsn;
use super::client::malformed;
use super::pgoutput::{Old, Relation, Tuple, Value};
use super::publication::{IDENTITY_CHANGED, column_changed, stopped_until_fixed};
use crate::{Layout, Output, Target, UpstreamTable, Writer};

/// One of the task's targets.
pub struct Table<'a> {
    pub upstream: &'a UpstreamTable,
    pub layout: &'a Layout,
    pub needs_snapshot: bool,
    pub has_failed: bool,
    /// The transactions that commit before this are in its snapshot.
    pub from: Lsn,
    /// Where each column is in the stream's tuples, or why they no longer fit.
    places: Result<Vec<usize>>,
}

/// Why a change was not made.
pub enum Trouble {
    /// The table is to stop, and the others to go on.
    Table(Error),
    Task(Error),
}

impl From<Error> for Trouble {
    fn from(error: Error) -> Self {
        Self::Task(error)
    }
}

impl<'a> Table<'a> {
    pub fn new(target: &'a Target) -> Result<Self> {
        let upstream = target.upstream.as_ref().ok_or_else(|| Error::internal("a table has no upstream"))?;
        let (layout, needs_snapshot) = (&target.layout, !target.loaded);
        Ok(Self { upstream, layout, needs_snapshot, has_failed: false, from: Lsn::default(), places: Err(malformed()) })
    }

    /// Stops the table if the trouble is its own. `place` is its place among the targets.
    pub fn settle(&mut self, outcome: Result<(), Trouble>, place: usize, output: &mut Output) -> Result<()> {
        match outcome {
            Ok(()) => {}
            Err(Trouble::Task(error)) => return Err(error),
            Err(Trouble::Table(error)) => {
                self.has_failed = true;
                output.fail(place, error);
            }
        }
        Ok(())
    }

    pub fn datum<'d>(&self, column: usize, value: &'d [u8], arena: &'d Arena) -> Result<Datum<'d>, Trouble> {
        let value = str::from_utf8(value).map_err(|_| malformed())?;
        text::parse(value, &self.layout.columns[column].ty, &TimeZone::UTC, arena).map_err(|error| {
            let name = &self.upstream.columns[column].name;
            let error = self.upstream.stopped(format_args!("a value of \"{name}\" cannot be read: {}", error.message));
            let fix = "Change the value there, or leave its column out of the publication.";
            Trouble::Table(stopped_until_fixed(error.with_hint(fix)))
        })
    }

    /// Takes note of how the stream's tuples are laid out from here on.
    pub fn describe(&mut self, relation: &Relation) {
        let places = self.upstream.columns.iter().map(|known| {
            let wanted = (&known.name, known.type_oid, known.type_modifier);
            let place = relation.columns.iter().position(|it| (&it.name, it.type_oid, it.type_modifier) == wanted);
            place.ok_or_else(|| self.upstream.stopped(column_changed(&known.name)))
        });
        self.places = places.collect::<Result<Vec<_>>>().and_then(|places| {
            let key = &self.layout.key;
            let has_our_key = !key.is_empty()
                && key.iter().all(|column| relation.columns[places[*column]].is_key)
                && relation.columns.iter().filter(|column| column.is_key).count() == key.len();
            let fits = relation.has_full_identity || has_our_key;
            if fits { Ok(places) } else { Err(self.upstream.stopped(IDENTITY_CHANGED)) }
        });
    }

    /// The table's columns of a tuple. Those that an update left out are `None`.
    fn datums<'d>(&self, tuple: &Tuple<'d>, arena: &'d Arena) -> Result<Vec<Option<Datum<'d>>>, Trouble> {
        let places = self.places.as_ref().map_err(|error| Trouble::Table(error.clone()))?;
        let datums =
            places.iter().enumerate().map(|(column, place)| match tuple.get(*place).ok_or_else(malformed)? {
                Value::Null => Ok(Some(Datum::Null)),
                Value::Unchanged => Ok(None),
                Value::Text(value) => self.datum(column, value, arena).map(Some),
            });
        datums.collect()
    }

    fn key(&self, datums: &[Option<Datum>]) -> Vec<u8> {
        let (mut key, datums) = (Vec::new(), Vec::from_iter(datums.iter().map(|it| it.unwrap_or(Datum::Null))));
        self.layout.push_key(&datums, &mut key);
        key
    }

    pub fn change(
        &self,
        (old, new, is_insert): (Option<&Old>, Option<&Tuple>, bool),
        writer: &mut Writer,
        arena: &Arena,
    ) -> Result<(), Trouble> {
        let missing = || Trouble::Table(self.upstream.stopped("a change does not say what its row was"));
        let pack = |datums: &[Option<Datum>]| datums.iter().copied().collect::<Option<row::Row>>().ok_or_else(missing);
        let is_whole = old.is_some_and(|old| old.is_whole);
        let old = old.map(|old| self.datums(&old.tuple, arena)).transpose()?;
        let stored;
        let mut new = new.map(|new| self.datums(new, arena)).transpose()?;
        let old_key = self.key(old.as_ref().or(new.as_ref()).ok_or_else(malformed)?);
        if let Some(new) = new.as_mut().filter(|new| new.contains(&None)) {
            // A partition that sends only its key has that called whole, if its root's identity is full.
            if let Some(old) = old.as_ref().filter(|_| is_whole && self.layout.key.is_empty()) {
                new.iter_mut().zip(old).for_each(|(new, old)| *new = new.or(*old));
            } else {
                stored = writer.get(&old_key)?.ok_or_else(missing)?;
                new.iter_mut().zip(row::iter(&stored)).for_each(|(new, old)| *new = new.or(Some(old)));
            }
        }
        let new = new.map(|new| pack(&new).map(|row| (self.key(&new), row))).transpose()?;
        if self.layout.key.is_empty() {
            if !is_insert {
                writer.add(&[], &pack(&old.filter(|_| is_whole).ok_or_else(missing)?)?, -1)?;
            }
            return Ok(new.map_or(Ok(()), |(_, row)| writer.add(&[], &row, 1))?);
        }
        if !is_insert {
            writer.upsert(&old_key, None)?;
        }
        Ok(new.map_or(Ok(()), |(key, row)| writer.insert(&key, &row))?)
    }
}

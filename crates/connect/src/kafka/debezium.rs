//! What a change event needs of the rows that its source already has.

use std::collections::BTreeMap;
use std::ops::Range;

use freshet_format::debezium::{Event, Op, Order, WRAPPED_PAYLOAD, WRAPPED_SCHEMA, fill_unavailable, has_unavailable};
use freshet_value::{Arena, Datum, Jsonb, JsonbValue, Result, key, row};

use crate::codec::{Part, Undecoded};
use crate::{Format, Writer};

/// A table's key has had only a few schemas.
const MAX_WRAPPERS: usize = 64;
const MAX_MOVED_BYTES: usize = 16 << 20;

pub struct Debezium {
    /// Where the upstream's columns are in a row.
    columns: Range<usize>,
    is_json: bool,
    /// An update of a primary key is a delete and then a create, which may lack values that the deleted row had. These
    /// are the last rows that were so deleted, by the order that the two events share.
    moved: BTreeMap<Option<Order>, Vec<u8>>,
    moved_bytes: usize,
    /// Present if keys are stored with their schemas.
    wrappers: Option<Wrappers>,
}

/// What an event does not say of itself.
pub struct Context<F> {
    /// Whether it is one half of an update of the primary key.
    pub is_move: F,
    /// The committed rows include it, and the topic is being read again.
    pub was_read: bool,
}

impl Debezium {
    pub fn new(key: &Part, value: &Part, columns: Range<usize>) -> Self {
        let wrappers = key.keeps_wrapper().then(Wrappers::default);
        Self { columns, is_json: *value.format == Format::Json, moved: BTreeMap::new(), moved_bytes: 0, wrappers }
    }

    /// Whether a header marks its event as one half of an update of the primary key.
    pub fn marks_move(header: &str) -> bool {
        matches!(header, "__debezium.newkey" | "__debezium.oldkey")
    }

    /// Fills in what `row` lacks. It has the key's columns and the event's, and is about to be stored under `key`.
    pub fn complete(
        &mut self,
        event: Event,
        context: Context<impl Fn() -> bool>,
        key: &[u8],
        row: &mut Vec<u8>,
        stored: &mut Writer,
        arena: &Arena,
    ) -> Result<(), Undecoded> {
        let (start, unavailable) = (offset(row, self.columns.start), Undecoded::Unavailable);
        let (Context { is_move, was_read }, mut respelled) = (context, None);
        if let Some(wrappers) = &mut self.wrappers {
            respelled = wrappers.remove_other_spellings(row, stored, arena).map_err(unavailable)?;
        }
        let is_partial = || has_unavailable(&row[start..], self.is_json);
        let old_row = || -> Result<_> {
            let old = match stored.get(key)?.or(respelled) {
                // The event that had the value has left the topic, but the first reading has kept it.
                None if was_read && event.has_row() => stored.get_committed(key)?,
                old => old,
            };
            Ok(old.filter(|old| !row::is_error(old)))
        };
        let old = match event.op {
            Op::Delete if is_move() => {
                old_row().map_err(unavailable)?.into_iter().for_each(|old| self.remember_moved(event.order, old));
                return Ok(());
            }
            Op::Update if is_partial() => old_row().map_err(unavailable)?,
            // Only a move lacks values, though its header may have been lost on the way.
            Op::Create if is_partial() => match self.moved.get(&event.order).filter(|_| is_move()) {
                Some(moved) => Some(moved.clone()),
                // Debezium may send an event again.
                None => old_row().map_err(unavailable)?,
            },
            _ => return Ok(()),
        };
        let old = old.as_deref().map(|old| &old[offset(old, self.columns.start)..offset(old, self.columns.end)]);
        let partial = row.split_off(start);
        Ok(fill_unavailable(&partial, old, self.is_json, arena, row)?)
    }

    fn remember_moved(&mut self, order: Option<Order>, row: Vec<u8>) {
        while self.moved_bytes > MAX_MOVED_BYTES
            && let Some((_, oldest)) = self.moved.pop_first()
        {
            self.moved_bytes -= oldest.len();
        }
        self.moved_bytes += row.len();
        self.moved_bytes -= self.moved.insert(order, row).map_or(0, |replaced| replaced.len());
    }
}

/// Which events a `TRUNCATE` has undone. In one partition those are the ones before it, and this is not needed.
#[derive(Default)]
pub struct Truncations {
    /// The one that was known before the reading began.
    placed: Option<Order>,
    /// The last that has been met since.
    latest: Option<Order>,
}

impl Truncations {
    pub fn after(placed: Option<Order>) -> Self {
        Self { placed, latest: None }
    }

    /// Returns whether the event still counts.
    pub fn admit(&mut self, event: Event) -> bool {
        let is_truncation = event.op == Op::Truncate;
        if self.placed.is_some_and(|placed| event.is_undone_by(placed)) {
            return false;
        }
        self.latest = self.latest.max(event.order.filter(|_| is_truncation));
        true
    }

    /// The last one that may have been applied before earlier events, or after later ones.
    pub fn unplaced(&mut self, partitions: i32) -> Option<Order> {
        self.latest.take_if(|_| partitions == 1);
        self.latest
    }
}

/// Where a column starts in a packed row.
fn offset(packed: &[u8], column: usize) -> usize {
    let mut datums = row::iter(packed);
    for _ in 0..column {
        datums.skip_datum();
    }
    packed.len() - datums.rest().len()
}

/// The schemas that stored keys are wrapped in. One key is stored differently under each.
#[derive(Default)]
struct Wrappers {
    /// Each is one packed datum: `jsonb`, or NULL for a key that is bare.
    known: Vec<Vec<u8>>,
    has_scanned: bool,
}

impl Wrappers {
    /// Deletes the rows that have `row`'s key in another wrapper, and returns one of them.
    fn remove_other_spellings(&mut self, row: &[u8], stored: &mut Writer, arena: &Arena) -> Result<Option<Vec<u8>>> {
        if !std::mem::replace(&mut self.has_scanned, true) {
            stored.scan(|row| drop(self.learn(row)))?;
        }
        let (own, payload) = self.learn(row);
        let mut removed = None;
        for wrapper in self.known.iter().filter(|wrapper| **wrapper != own) {
            let spelling = match row::iter(wrapper).next().and_then(Datum::as_jsonb) {
                Some(schema) => Jsonb::object([(WRAPPED_SCHEMA, schema), (WRAPPED_PAYLOAD, payload)], arena)?,
                None => payload,
            };
            let key = key::pack([Datum::Jsonb(spelling)]);
            if let Some(old) = stored.get(&key)? {
                removed = Some(old);
                stored.upsert(&key, None)?;
            }
        }
        Ok(removed)
    }

    /// Returns the wrapper of a row's key, and what is inside it.
    fn learn<'a>(&mut self, row: &'a [u8]) -> (Vec<u8>, Jsonb<'a>) {
        let key = Some(row).filter(|row| !row::is_error(row)).and_then(|row| row::iter(row).next()?.as_jsonb());
        let key = key.unwrap_or(Jsonb::NULL);
        let wrapped = match key.value() {
            JsonbValue::Object(it) if it.clone().count() == 2 => it.get(WRAPPED_SCHEMA).zip(it.get(WRAPPED_PAYLOAD)),
            _ => None,
        };
        let wrapped = wrapped.filter(|(schema, _)| matches!(schema.value(), JsonbValue::Object(_) | JsonbValue::Null));
        let wrapper = row::pack([wrapped.map(|(schema, _)| schema).into()]);
        if self.known.len() < MAX_WRAPPERS && !self.known.contains(&wrapper) {
            self.known.push(wrapper.clone());
        }
        (wrapper, wrapped.map_or(key, |(_, payload)| payload))
    }
}

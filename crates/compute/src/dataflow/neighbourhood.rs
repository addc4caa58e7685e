//! A window with a bounded reach, whose cost follows the change and not the partition.
//!
//! A partition's values are in the window's order. A change shows only in the rows that have it within their reach, and
//! in those after it for as long as the [`Carry`] differs. So just that stretch is evaluated, as it was and as it is.
//! Stretches never overlap, and a long one is cut in pieces.
//!
//! Stretches begin and end at *places*: between groups of peers if the window tells those, and else between any values.
//! The carry is kept at *checkpoints*, which are the places whose hash chooses them, so every version has the same.

use std::iter::Peekable;

use freshet_batch::Rows;
use freshet_expr::{Carrier, Carry, Env, Reach, Window};
use freshet_value::{Diff, Order, Result, row};

use super::output::owner;
use super::rowwise::after_key;
use crate::arrangement::Values;

/// A stretch ends once it has so many rows to evaluate, and as many as it has read before them.
const STRETCH_ROWS: Diff = 4096;
const PLACES_PER_CHECKPOINT: usize = 16;

/// A value and its count.
type Counted<'a> = (&'a [u8], Diff);

/// A value is the key of the window's order and ties, then a row.
pub struct Neighbourhood {
    window: Window,
    reach: Reach,
    carrier: Option<Carrier>,
    orders: Vec<Order>,
}

/// A partition as it was, or as it is.
#[derive(Clone, Copy)]
pub struct Version<'a> {
    pub values: &'a Values,
    /// Each is a place, its carry, and the place's length. Those before the bookmark are right.
    pub checkpoints: Option<&'a Values>,
}

/// What stretches give for each version.
#[derive(Default)]
pub struct Evaluated {
    pub rows: [Rows; 2],
    pub checkpoints: [Rows; 2],
}

/// How far a partition has been dealt with.
#[derive(Default)]
pub struct Bookmark {
    /// The first place of the rest.
    from: Vec<u8>,
    /// Whether an earlier change may show in the rest.
    is_near_change: bool,
}

/// One version's part of a stretch.
struct Side<'a> {
    rows: Vec<Counted<'a>>,
    /// How many of them come before the stretch.
    first: usize,
    /// Of the rows before `rows`, and of those and `rows`.
    carry_in: Carry,
    carry_out: Carry,
}

impl Neighbourhood {
    /// `None` if the window's reach has no bound.
    pub fn new(window: &Window) -> Option<Self> {
        let (reach, orders) = (window.reach()?, window.sort_keys().map(|key| key.order).collect());
        Some(Self { reach, carrier: Carrier::new(window), window: window.clone(), orders })
    }

    pub fn has_checkpoints(&self) -> bool {
        self.carrier.is_some()
    }

    /// Evaluates the next stretch of both `versions`, and says where to go on, if anywhere. `changes` is their
    /// difference; without it, the stretches cover the whole partition.
    pub fn next_stretch(
        &self,
        versions: [Version; 2],
        changes: Option<&Values>,
        bookmark: &Bookmark,
        env: &Env,
        out: &mut Evaluated,
    ) -> Option<Bookmark> {
        let (from, onwards) = (&bookmark.from[..], |from| versions.map(|it| it.values.onwards(from).peekable()));
        let mut changed = match changes {
            Some(changes) if !bookmark.is_near_change => changes.onwards(from).next()?.0,
            _ => least(&mut onwards(from))?,
        };
        let change = self.place(changed);
        let sees_change = |value: &[u8]| self.sees(value, changed, true, env);
        let seeing = self.nearest(versions[1].values.backwards(change), self.reach.following, sees_change);
        let start = seeing.last().map_or(change, |(value, _)| from.max(self.place(value)));

        let mut ahead = onwards(start);
        let first = least(&mut ahead).unwrap_or(changed);
        let mut sides = versions.map(|version| self.begin(version, first, env));
        // Ending at a whole span of unchanged rows keeps stretches at least as long as what is read around them.
        let span = self.reach.span().max(if self.has_checkpoints() { PLACES_PER_CHECKPOINT as Diff } else { 0 });
        let (mut room, mut unchanged): (Diff, Diff) = (STRETCH_ROWS.max(sides[1].first as Diff), 0);
        let rest = loop {
            let Some(value) = least(&mut ahead) else { break None };
            let place = self.place(value);
            let is_near_change =
                changes.is_none() || place <= change || unchanged < span || self.sees(value, changed, false, env);
            if !is_near_change || room <= 0 {
                break Some(Bookmark { from: place.to_vec(), is_near_change });
            }
            let differs = sides[0].carry_out != sides[1].carry_out;
            let taken = [0, 1].map(|side| self.take_place(place, &mut ahead[side], &mut sides[side], side, env, out));
            let [old, new] = [0, 1].map(|side| &sides[side].rows[taken[side]..]);
            let copies =
                [old, new].map(|rows| rows.iter().map(|(_, count)| self.reach.distinct_copies(*count)).sum::<Diff>());
            room -= copies[0].max(copies[1]).max(1);
            (unchanged, changed) = if old == new && !differs && place > change {
                (unchanged + copies[0], changed)
            } else {
                (0, value.max(changed))
            };
        };
        for ((side, ahead), out) in sides.into_iter().zip(ahead).zip(&mut out.rows) {
            self.evaluate(side, ahead, env, out);
        }
        rest
    }

    /// Reads what a stretch whose first value is `first` needs from before that.
    fn begin<'a>(&self, Version { values, checkpoints }: Version<'a>, first: &'a [u8], env: &Env) -> Side<'a> {
        let is_seen = |value: &[u8]| self.sees(first, value, false, env);
        let mut rows = self.nearest(values.backwards(self.place(first)), self.reach.preceding, is_seen);
        rows.reverse();
        let (start, mut carry_in) = (self.place(rows.first().map_or(first, |(value, _)| value)), Carry::default());
        if let Some(checkpoints) = checkpoints {
            let from;
            (from, carry_in) = checkpoints.backwards(start).next().map(|(it, _)| decode(it)).unwrap_or_default();
            let earlier = values.onwards(from).take_while(|(value, _)| *value < start);
            self.carry(&mut carry_in, earlier.filter(|row| self.is_present(row)), env);
        }
        let mut carry_out = carry_in.clone();
        self.carry(&mut carry_out, rows.iter().copied(), env);
        Side { first: rows.len(), rows, carry_in, carry_out }
    }

    /// Moves the values at `place` to the side of that `number`, and returns where they are in its rows.
    fn take_place<'a>(
        &self,
        place: &[u8],
        ahead: &mut Peekable<impl Iterator<Item = Counted<'a>>>,
        side: &mut Side<'a>,
        number: usize,
        env: &Env,
        out: &mut Evaluated,
    ) -> usize {
        let start = side.rows.len();
        while let Some((value, count)) = ahead.next_if(|(value, _)| self.place(value) == place) {
            match self.reach.check_copies(count) {
                Ok(()) => side.rows.extend((count > 0).then_some((value, count))),
                Err(error) => out.rows[number].push(&row::pack_error(&error), 1),
            }
        }
        if self.has_checkpoints() && side.rows.len() > start && owner(place, PLACES_PER_CHECKPOINT) == 0 {
            out.checkpoints[number].push(&encode(place, &side.carry_out), 1);
        }
        self.carry(&mut side.carry_out, side.rows[start..].iter().copied(), env);
        start
    }

    fn evaluate<'a>(&self, side: Side<'a>, ahead: impl Iterator<Item = Counted<'a>>, env: &Env, out: &mut Rows) {
        let Side { mut rows, first, carry_in, .. } = side;
        let (wanted, Some(&(last, _))) = (first..rows.len(), rows[first..].last()) else { return };
        rows.extend(self.nearest(ahead, self.reach.following, |value| self.sees(last, value, true, env)));
        rows.iter_mut().for_each(|(value, _)| *value = self.row(value));
        let mut emit = |outcome: Result<&[u8]>, count| match outcome {
            Ok(row) => out.push(row, count),
            Err(error) => out.push(&row::pack_error(&error), count),
        };
        if let Err(error) = self.window.evaluate_stretch((self.reach, &carry_in), &rows, wanted, env, &mut emit) {
            emit(Err(error), 1);
        }
    }

    /// The `rows` begin at a place.
    fn carry<'a>(&self, carry: &mut Carry, rows: impl Iterator<Item = Counted<'a>>, env: &Env) {
        let (Some(carrier), mut previous) = (&self.carrier, None) else { return };
        for (value, count) in rows {
            let place = self.place(value);
            carrier.add(carry, (self.row(value), count), previous.replace(place) != Some(place), env);
        }
    }

    /// The first of `values`, by whole places, that make up so many `rows` and have all that are `seen`.
    fn nearest<'a>(
        &self,
        values: impl Iterator<Item = Counted<'a>>,
        mut rows: Diff,
        is_seen: impl Fn(&[u8]) -> bool,
    ) -> Vec<Counted<'a>> {
        if rows == 0 && !self.reach.has_range {
            return Vec::new();
        }
        let mut previous = None;
        let is_needed = |(value, count): &Counted<'a>| {
            let is_needed = previous.replace(self.place(value)) == previous || rows > 0 || is_seen(value);
            rows = rows.saturating_sub(*count);
            is_needed
        };
        values.filter(|row| self.is_present(row)).take_while(is_needed).collect()
    }

    fn sees(&self, value: &[u8], other: &[u8], following: bool, env: &Env) -> bool {
        self.reach.has_range && self.window.sees(self.row(value), self.row(other), following, env)
    }

    fn is_present(&self, (_, count): &Counted) -> bool {
        *count > 0 && self.reach.check_copies(*count).is_ok()
    }

    fn place<'a>(&self, value: &'a [u8]) -> &'a [u8] {
        let rest = if self.reach.has_peers { after_key(value, &self.orders[..self.window.order.len()]) } else { &[] };
        &value[..value.len() - rest.len()]
    }

    fn row<'a>(&self, value: &'a [u8]) -> &'a [u8] {
        after_key(value, &self.orders)
    }
}

fn least<'a>(sides: &mut [Peekable<impl Iterator<Item = Counted<'a>>>; 2]) -> Option<&'a [u8]> {
    sides.iter_mut().filter_map(|side| Some(side.peek()?.0)).min()
}

fn encode(place: &[u8], carry: &Carry) -> Vec<u8> {
    let checkpoint = postcard::to_extend(carry, place.to_vec()).expect("a carry is plain data");
    [&checkpoint[..], &(place.len() as u32).to_le_bytes()].concat()
}

fn decode(checkpoint: &[u8]) -> (&[u8], Carry) {
    let (rest, length) = checkpoint.split_last_chunk().expect("a checkpoint ends with a length");
    let (place, carry) = rest.split_at(u32::from_le_bytes(*length) as usize);
    (place, postcard::from_bytes(carry).expect("a checkpoint has a carry"))
}

#[cfg(test)]
mod tests;

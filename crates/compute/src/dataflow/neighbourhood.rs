//! A window with a bounded reach, whose cost follows the change and not the partition.
//!
//! A partition's values are in the window's order. A change shows only in the rows that have it within their reach, and
//! in those after it for as long as the [`Carry`] differs. So just that stretch is evaluated, as it was and as it is.
//! Stretches never overlap, and a long one is cut in pieces.
//!
//! Stretches begin and end at *places*: between groups of peers if the window tells those, and else between any values.
//! The carry is kept at *checkpoints*, which are the places whose hash chooses them, so every version has the same. So
//! are the totals of the window's [`Tail`]s, which change only as far as a frame reaches.

mod follower;

use std::iter::Peekable;

use freshet_batch::Rows;
use freshet_expr::{Carrier, Carry, Earlier, Env, Reach, Tail, Window};
use freshet_value::{Diff, Order, Result, row};

use self::follower::{Follower, Saved};
use super::output::owner;
use super::rowwise::after_key;
use crate::arrangement::Values;

/// A stretch ends once it has so many rows to evaluate, and as many as it has read around its start.
const STRETCH_ROWS: Diff = 4096;
const PLACES_PER_CHECKPOINT: usize = 16;

/// A value and its count.
type Counted<'a> = (&'a [u8], Diff);

/// A value is the key of the window's order and ties, then a row.
pub struct Neighbourhood {
    window: Window,
    reach: Reach,
    carrier: Option<Carrier>,
    tails: Vec<Tail>,
    orders: Vec<Order>,
}

/// A partition as it was, or as it is.
#[derive(Clone, Copy)]
pub struct Version<'a> {
    pub values: &'a Values,
    /// Each is a place, its carry and tails, and the place's length. Those before the bookmark are right.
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
    /// If an earlier change may show in the rest: the last value that changed, and how many rows have followed it.
    near: Option<(Vec<u8>, Diff)>,
}

/// One version's part of a stretch.
struct Side<'a> {
    rows: Vec<Counted<'a>>,
    /// How many of them come before the stretch.
    first: usize,
    /// Of the rows before `rows`, and of those and `rows`.
    carry_in: Carry,
    carry_out: Carry,
    followers: Vec<Follower<'a>>,
    /// What they give each row of the stretch.
    earlier: Vec<Earlier>,
}

impl Side<'_> {
    /// Whether the rows so far make a difference to later ones at any distance.
    fn differs_from(&self, other: &Self) -> bool {
        let mut followers = self.followers.iter().zip(&other.followers);
        self.carry_out != other.carry_out
            || followers.any(|(own, other)| own.tail.is_endless() && own.total != other.total)
    }
}

impl Neighbourhood {
    /// `None` if the window's reach has no bound.
    pub fn new(window: &Window) -> Option<Self> {
        let (reach, orders) = (window.reach()?, window.sort_keys().map(|key| key.order).collect());
        Some(Self { reach, carrier: Carrier::new(window), tails: window.tails(), window: window.clone(), orders })
    }

    pub fn has_checkpoints(&self) -> bool {
        self.carrier.is_some() || !self.tails.is_empty()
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
            Some(changes) if bookmark.near.is_none() => changes.onwards(from).next()?.0,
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
        let (mut room, mut unchanged) = (STRETCH_ROWS.max(sides[1].first.max(seeing.len()) as Diff), 0);
        if let Some((value, rows)) = &bookmark.near {
            (changed, unchanged) = (&value[..], *rows);
        }
        let rest = loop {
            let Some(value) = least(&mut ahead) else { break None };
            let place = self.place(value);
            let is_near_change =
                changes.is_none() || place <= change || unchanged < span || self.sees(value, changed, false, env);
            if !is_near_change || room <= 0 {
                let near = is_near_change.then(|| (changed.to_vec(), unchanged));
                break Some(Bookmark { from: place.to_vec(), near });
            }
            let differs = sides[0].differs_from(&sides[1]);
            let taken = [0, 1].map(|side| self.take_place(place, &mut ahead[side], &mut sides[side], side, env, out));
            let [old, new] = [0, 1].map(|side| &sides[side].rows[taken[side]..]);
            let copies =
                [old, new].map(|rows| rows.iter().map(|(_, count)| self.reach.distinct_copies(*count)).sum::<Diff>());
            room -= copies[0].max(copies[1]).max(1);
            (unchanged, changed) = if old == new && !differs && (place > change || bookmark.near.is_some()) {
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
    fn begin<'a>(&'a self, Version { values, checkpoints }: Version<'a>, first: &'a [u8], env: &Env) -> Side<'a> {
        let is_seen = |value: &[u8]| self.reach.has_range && self.window.needs(self.row(first), self.row(value), env);
        let mut rows = self.nearest(values.backwards(self.place(first)), self.reach.preceding, is_seen);
        rows.reverse();
        let (start, mut carry_in) = (self.place(rows.first().map_or(first, |(value, _)| value)), Carry::default());
        let mut followers = Vec::new();
        if let Some(checkpoints) = checkpoints {
            let (from, mut saved);
            (from, (carry_in, saved)) =
                checkpoints.backwards(start).next().map(|(it, _)| decode(it)).unwrap_or_default();
            saved.resize(self.tails.len(), Saved::default());
            followers
                .extend(self.tails.iter().zip(saved).map(|(tail, saved)| Follower::new(self, values, tail, saved)));
            let earlier = values.onwards(from).take_while(|(value, _)| *value < start);
            self.carry(&mut carry_in, &mut followers, earlier.filter(|row| self.is_present(row)), env);
        }
        let mut carry_out = carry_in.clone();
        self.carry(&mut carry_out, &mut followers, rows.iter().copied(), env);
        Side { first: rows.len(), rows, carry_in, carry_out, followers, earlier: Vec::new() }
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
        let Some(&(first, _)) = side.rows.get(start) else { return start };
        if !self.tails.is_empty() {
            side.followers.iter_mut().for_each(|follower| follower.move_to(first, env));
            let earlier = Earlier::new(side.followers.iter().map(|follower| (follower.tail, &follower.total)));
            side.earlier.resize(side.rows.len() - side.first, earlier);
        }
        if self.has_checkpoints() && owner(place, PLACES_PER_CHECKPOINT) == 0 {
            let tails = Vec::from_iter(side.followers.iter_mut().map(Follower::save));
            out.checkpoints[number].push(&encode(place, &side.carry_out, &tails), 1);
        }
        self.carry(&mut side.carry_out, &mut side.followers, side.rows[start..].iter().copied(), env);
        start
    }

    fn evaluate<'a>(&self, side: Side<'a>, ahead: impl Iterator<Item = Counted<'a>>, env: &Env, out: &mut Rows) {
        let Side { mut rows, first, carry_in, earlier, .. } = side;
        let (wanted, Some(&(last, _))) = (first..rows.len(), rows[first..].last()) else { return };
        rows.extend(self.nearest(ahead, self.reach.following, |value| self.sees(last, value, true, env)));
        rows.iter_mut().for_each(|(value, _)| *value = self.row(value));
        let mut emit = |outcome: Result<&[u8]>, count| match outcome {
            Ok(row) => out.push(row, count),
            Err(error) => out.push(&row::pack_error(&error), count),
        };
        if let Err(error) =
            self.window.evaluate_stretch((self.reach, &carry_in, &earlier), &rows, wanted, env, &mut emit)
        {
            emit(Err(error), 1);
        }
    }

    /// The `rows` begin at a place.
    fn carry<'a>(
        &self,
        carry: &mut Carry,
        followers: &mut [Follower],
        rows: impl Iterator<Item = Counted<'a>>,
        env: &Env,
    ) {
        let mut previous = None;
        for (value, count) in rows {
            followers.iter_mut().for_each(|follower| follower.add((value, count), env));
            if let Some(carrier) = &self.carrier {
                let place = self.place(value);
                carrier.add(carry, (self.row(value), count), previous.replace(place) != Some(place), env);
            }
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

fn encode(place: &[u8], carry: &Carry, tails: &[Saved]) -> Vec<u8> {
    let checkpoint = postcard::to_extend(&(carry, tails), place.to_vec()).expect("a carry is plain data");
    [&checkpoint[..], &(place.len() as u32).to_le_bytes()].concat()
}

fn decode(checkpoint: &[u8]) -> (&[u8], (Carry, Vec<Saved<'_>>)) {
    let (rest, length) = checkpoint.split_last_chunk().expect("a checkpoint ends with a length");
    let (place, carry) = rest.split_at(u32::from_le_bytes(*length) as usize);
    (place, postcard::from_bytes(carry).expect("a checkpoint has a carry"))
}

#[cfg(test)]
mod tests;

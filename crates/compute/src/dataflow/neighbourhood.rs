//! A window with a bounded reach, whose cost follows the change and not the partition.
//!
//! A partition's values are in the window's order. A change shows only in the rows that have it within their reach, so
//! just that stretch is evaluated, as it was and as it is. Stretches never overlap, and a long one is cut in pieces.

use std::iter::Peekable;

use freshet_batch::Rows;
use freshet_expr::{Env, Reach, Window};
use freshet_value::{Diff, Order, Result, row};

use super::rowwise::after_key;
use crate::arrangement::Values;

/// A stretch ends once it has so many rows to evaluate.
const STRETCH_ROWS: Diff = 4096;

/// A value and its count.
type Counted<'a> = (&'a [u8], Diff);

/// A value is the key of the window's order, then a row.
pub struct Neighbourhood {
    window: Window,
    reach: Reach,
    orders: Vec<Order>,
}

/// How far a partition has been dealt with.
#[derive(Default)]
pub struct Bookmark {
    /// The first value of the rest.
    from: Vec<u8>,
    /// Whether an earlier change may show in the rest.
    is_near_change: bool,
}

impl Neighbourhood {
    /// `None` if the window's reach has no bound.
    pub fn new(window: &Window) -> Option<Self> {
        let orders = window.order.iter().map(|key| key.order).collect();
        Some(Self { reach: window.reach()?, window: window.clone(), orders })
    }

    /// Pushes the rows of the next stretch for both `versions` of a partition, the old and the new, and says where to
    /// go on, if anywhere. `changes` is their difference; without it, the stretches cover the whole partition.
    pub fn next_stretch(
        &self,
        versions: [&Values; 2],
        changes: Option<&Values>,
        bookmark: &Bookmark,
        env: &Env,
        out: &mut [Rows; 2],
    ) -> Option<Bookmark> {
        let (reach, from) = (self.reach, &bookmark.from[..]);
        let change = match changes {
            Some(changes) if !bookmark.is_near_change => changes.onwards(from).next()?.0,
            _ => from,
        };
        let seeing_change = nearest(versions[1].backwards(change), reach.following);
        let start = seeing_change.last().map_or(change, |(value, _)| from.max(value));

        let mut rows = versions.map(|values| nearest(values.backwards(start), reach.preceding));
        rows.iter_mut().for_each(|rows| rows.reverse());
        let firsts = rows.each_ref().map(Vec::len);
        let mut ahead = versions.map(|values| values.onwards(start).filter(is_present).peekable());
        // Ending at a whole span of unchanged rows keeps stretches at least as long as what is read around them.
        let (mut length, mut unchanged): (Diff, Diff) = (0, 0);
        let rest = loop {
            let Some(value) = least(&mut ahead) else { break None };
            let is_near_change = changes.is_none() || value <= change || unchanged < reach.span();
            if !is_near_change || length >= STRETCH_ROWS {
                break Some(Bookmark { from: value.to_vec(), is_near_change });
            }
            let counts = ahead.each_mut().map(|side| side.next_if(|next| next.0 == value).map_or(0, |next| next.1));
            for (rows, count) in rows.iter_mut().zip(counts).filter(|(_, count)| *count > 0) {
                rows.push((value, count));
            }
            let copies = reach.distinct_copies(counts[0].max(counts[1]));
            length += copies;
            unchanged = if counts[0] == counts[1] && value > change { unchanged + copies } else { 0 };
        };

        for (((mut rows, first), ahead), out) in rows.into_iter().zip(firsts).zip(ahead).zip(out) {
            let wanted = first..rows.len();
            rows.extend(nearest(ahead, reach.following));
            rows.iter_mut().for_each(|(value, _)| *value = after_key(value, &self.orders));
            let mut emit = |outcome: Result<&[u8]>, count| match outcome {
                Ok(row) => out.push(row, count),
                Err(error) => out.push(&row::pack_error(&error), count),
            };
            if !wanted.is_empty()
                && let Err(error) = self.window.evaluate_stretch(reach, &rows, wanted, env, &mut emit)
            {
                emit(Err(error), 1);
            }
        }
        rest
    }
}

fn is_present((_, count): &Counted) -> bool {
    *count > 0
}

/// The first of `values` that make up so many `rows`, or all of them.
fn nearest<'a>(values: impl Iterator<Item = Counted<'a>>, mut rows: Diff) -> Vec<Counted<'a>> {
    let (mut values, mut taken) = (values.filter(is_present), Vec::new());
    while rows > 0
        && let Some((value, count)) = values.next()
    {
        taken.push((value, count));
        rows -= count;
    }
    taken
}

fn least<'a>(sides: &mut [Peekable<impl Iterator<Item = Counted<'a>>>; 2]) -> Option<&'a [u8]> {
    sides.iter_mut().filter_map(|side| Some(side.peek()?.0)).min()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use freshet_expr::{Context, Frame, FrameBound, FrameExclusion, FrameUnits, Scalar, SortKey, WindowCall, resolve};
    use freshet_value::{Arena, Datum, Timestamp, Type, key};

    use super::*;
    use crate::arrangement::{Batch, Lookup};

    /// An order key, a number to sum, and a diff.
    type Update = (i64, i64, Diff);
    type Counts = BTreeMap<Vec<u8>, Diff>;

    fn moving_sum(preceding: i64, following: i64) -> Window {
        let [start, end] = [preceding, following].map(|rows| Scalar::literal(Datum::Int(rows)));
        let (start, end) = (FrameBound::Preceding(start), FrameBound::Following(end));
        let frame = Frame::new(FrameUnits::Rows, start, end, FrameExclusion::NoOthers, &[Type::Int4]).unwrap();
        let function = resolve::window("sum", &[Type::Int4]).unwrap().function;
        let calls = vec![WindowCall { function, arguments: vec![Scalar::Column(1)], filter: None, frame }];
        let order = vec![SortKey { value: Scalar::Column(0), order: Order::ASCENDING }];
        Window { partition: Vec::new(), order, ties: Vec::new(), calls }
    }

    fn batch(updates: &[Update]) -> Batch {
        let mut chunk = Rows::default();
        for &(place, number, diff) in updates {
            let mut value = Vec::new();
            key::push(&mut value, Datum::Int(place), Order::ASCENDING);
            value.extend(row::pack([place, number].map(Datum::Int)));
            chunk.push_keyed(&[], &value, diff);
        }
        Batch::sort(&[chunk], Timestamp::MIN)
    }

    fn add(rows: &mut Counts, row: &[u8], diff: Diff) {
        let count = rows.remove(row).unwrap_or(0) + diff;
        rows.extend((count != 0).then(|| (row.to_vec(), count)));
    }

    /// The change in the output, and how many rows were evaluated to find it.
    fn by_stretches(window: &Window, old: &[Update], changes: &[Update], knows_changes: bool) -> (Counts, usize) {
        let (old, changes) = (batch(old), batch(changes));
        let snapshots = [vec![old.clone()], vec![old, changes.clone()], vec![changes]];
        let mut lookups = snapshots.map(|batches| Lookup::new(batches.into(), Timestamp::MAX));
        let [old, new, changes] = lookups.each_mut().map(|lookup| &*lookup.find(&[]));
        let (neighbourhood, context, arena) = (Neighbourhood::new(window).unwrap(), Context::default(), Arena::new());
        let (mut out, mut next) = (Default::default(), Some(Bookmark::default()));
        while let Some(bookmark) = next {
            let changes = knows_changes.then_some(changes);
            next = neighbourhood.next_stretch([old, new], changes, &bookmark, &Env::new(&context, &arena), &mut out);
        }
        let mut difference = Counts::new();
        out[0].negate();
        out.iter().flat_map(Rows::iter).for_each(|(row, diff)| add(&mut difference, row, diff));
        (difference, out.iter().map(Rows::len).sum())
    }

    fn by_whole_partitions(window: &Window, old: &[Update], changes: &[Update]) -> Counts {
        let mut difference = Counts::new();
        for (batch, sign) in [(batch(old), -1), (batch(&[old, changes].concat()), 1)] {
            let row = |update| (after_key(batch.value(update), &[Order::ASCENDING]), batch.diff(update));
            let rows: Vec<_> = (0..batch.len()).map(row).collect();
            let mut emit = |row: &[u8], count| {
                add(&mut difference, row, sign * count);
                Ok(())
            };
            window.evaluate(&rows, &Env::new(&Context::default(), &Arena::new()), &mut emit).unwrap();
        }
        difference
    }

    #[test]
    fn stretches_agree_with_whole_partitions() {
        for seed in 0..400 {
            let mut random = fastrand::Rng::with_seed(seed);
            let window = moving_sum(random.i64(0..4), random.i64(0..4));
            // The long ones are cut in pieces.
            let (length, rarity) = if seed < 4 { (4000, 2) } else { (random.i64(1..40), random.u8(1..12)) };
            let (mut old, mut changes) = (Vec::new(), Vec::new());
            for index in 0..length {
                let [count, other] = [(); 2].map(|()| random.choice([0, 0, 1, 1, 1, 2, 9]).unwrap());
                old.push((index / 3, index, count));
                changes.extend((random.u8(..rarity) == 0).then_some((index / 3, index, other - count)));
            }
            let (difference, _) = by_stretches(&window, &old, &changes, seed % 4 != 0);
            assert!(difference == by_whole_partitions(&window, &old, &changes), "seed {seed}");
        }
    }

    #[test]
    fn the_rows_evaluated_do_not_depend_on_the_size_of_the_partition() {
        let evaluated = |length: i64, copies: Diff| {
            let old: Vec<_> = (0..length).map(|place| (place, 1, copies)).collect();
            by_stretches(&moving_sum(2, 1), &old, &[(10, 1, -1), (length - 10, 5, 1)], true).1
        };
        // Each change, with one row before it and three after, in both versions.
        assert_eq!(evaluated(100, 1), 18);
        assert_eq!(evaluated(20_000, 1), 18);
        assert_eq!(evaluated(100, 1 << 40), evaluated(100, 10));
    }
}

//! A pile of runs, and the policy that says when to merge some of them.
//!
//! Two rules bound a pile. By size: a run joins all smaller ones once they add up to twice its size, so both the number
//! of runs and the times that an update is rewritten are logarithmic. By garbage: everything is merged once that would
//! cancel a third of it, so the work is paid for by what it removes.
//!
//! Each rule looks at the runs between two [marks](crate::saved) by themselves, and likewise at those of one
//! [era](crate::aging).

use std::collections::BTreeMap;

use freshet_value::Timestamp;

use crate::aging::Eras;
use crate::saved::Marks;
use crate::snapshot::total_bytes;
use crate::{Run, merge};

/// Runs that were only appended are merged just to keep them few: once the smaller ones add up to so many times one.
const APPENDED_FACTOR: usize = 15;
/// Below this, what each run costs a reader counts for more than copying it.
const SMALLEST_APPENDED_BYTES: usize = 32 << 10;

/// The positions of some runs of a pile, smallest run first.
pub(crate) type Selected = Vec<usize>;

#[derive(Default)]
pub(crate) struct Pile {
    /// Largest first.
    idle: Vec<Run>,
    /// The inputs of a merge in progress. They are read like the others until it ends.
    claimed: Vec<Run>,
    /// Runs with their negations. They are never merged, and go once their times are no longer told apart.
    cancelling: Vec<[Run; 2]>,
}

impl Pile {
    pub(crate) fn runs(&self) -> impl Iterator<Item = &Run> {
        self.claimed.iter().chain(&self.idle).chain(self.cancelling.as_flattened())
    }

    pub(crate) fn bytes(&self) -> usize {
        self.runs().map(Run::bytes).sum()
    }

    pub(crate) fn push(&mut self, run: Run) {
        if let Some(position) = self.idle.iter().position(|other| run.cancels(other)) {
            return self.cancelling.push([self.idle.remove(position), run]);
        }
        let position = self.idle.partition_point(|other| other.bytes() >= run.bytes());
        self.idle.insert(position, run);
    }

    /// Removes the runs that make no difference from `since` on, or at a mark.
    pub(crate) fn take_cancelled(&mut self, since: Timestamp, marks: &Marks) -> Vec<Run> {
        let is_past = |[first, second]: &mut [Run; 2]| {
            *first.times().end().max(second.times().end()) <= since && marks.stripe_of(first) == marks.stripe_of(second)
        };
        self.cancelling.extract_if(.., is_past).flatten().collect()
    }

    /// With their positions, smallest first.
    fn stripe<'a>(&'a self, stripe: usize, marks: &'a Marks) -> impl Iterator<Item = (usize, &'a Run)> + Clone {
        self.idle.iter().enumerate().rev().filter(move |(_, run)| marks.stripe_of(run) == stripe)
    }

    /// The runs that are due to be merged, into no more than `limit_bytes`, by the rule of size.
    pub(crate) fn due_by_size(&self, limit_bytes: usize, marks: &Marks) -> Selected {
        let due_in = |stripe| {
            let due = by_size(self.stripe(stripe, marks), limit_bytes, |bytes| 2 * bytes)?;
            let largest = &self.idle[*due.last()?];
            if largest.bytes() < SMALLEST_APPENDED_BYTES || !are_appended(due.iter().map(|at| &self.idle[*at])) {
                return Some(due);
            }
            let factor = |bytes| if bytes < SMALLEST_APPENDED_BYTES { 2 } else { APPENDED_FACTOR };
            by_size(self.stripe(stripe, marks), limit_bytes, |bytes| factor(bytes) * bytes)
        };
        (0..marks.stripes()).find_map(due_in).unwrap_or_default()
    }

    /// The runs that are due to be merged by either rule, or because one is in an earlier format. A retraction after a
    /// mark may be of a row before it, and so is no sign of garbage.
    pub(crate) fn due(&self, since: Timestamp, marks: &Marks) -> Selected {
        let (positions, runs): (Selected, Vec<Run>) = self.stripe(0, marks).map(|(at, run)| (at, run.clone())).unzip();
        if is_mostly_garbage(&runs, since) || runs.iter().any(Run::is_outdated) {
            positions
        } else {
            self.due_by_size(usize::MAX, marks)
        }
    }

    /// The same within each era, once the runs that are not known to be of one have been sorted out.
    pub(crate) fn due_in_eras(&self, since: Timestamp, marks: &Marks, eras: &Eras) -> Selected {
        let mut groups = BTreeMap::<_, (Selected, Vec<Run>)>::new();
        for (position, run) in self.idle.iter().enumerate().rev() {
            groups.entry((eras.of_run(run), marks.stripe_of(run))).or_default().extend([(position, run.clone())]);
        }
        let due_in = |((era, stripe), (positions, runs)): ((Option<u64>, usize), (Selected, Vec<Run>))| {
            let Some(era) = era.filter(|_| stripe > 0 || !is_mostly_garbage(&runs, since)) else {
                return Some(positions);
            };
            // An era that is over gains few rows, so it is worth having in fewer runs.
            let enough = |bytes: usize| if era < eras.present { bytes.div_ceil(4) } else { 2 * bytes };
            by_size(positions.into_iter().zip(&runs), usize::MAX, enough)
        };
        groups.into_iter().find_map(due_in).unwrap_or_default()
    }

    pub(crate) fn all(&self) -> Selected {
        (0..self.idle.len()).rev().collect()
    }

    pub(crate) fn take(&mut self, selected: Selected) -> Vec<Run> {
        selected.into_iter().map(|position| self.idle.remove(position)).collect()
    }

    /// Reserves runs for a merge, and returns them. One merge at a time may do so.
    pub(crate) fn claim(&mut self, selected: Selected) -> Vec<Run> {
        assert!(self.claimed.is_empty(), "two merges claim one pile");
        self.claimed = self.take(selected);
        self.claimed.clone()
    }

    /// Whether a claimed run has been negated since, so that the merge's inputs are of more use than its output.
    pub(crate) fn is_claim_negated(&self) -> bool {
        self.claimed.iter().any(|run| self.idle.iter().any(|other| run.cancels(other)))
    }

    /// Removes the claimed runs, and says whether there were any.
    pub(crate) fn remove_claimed(&mut self) -> bool {
        !std::mem::take(&mut self.claimed).is_empty()
    }
}

/// Of runs that come smallest first: the largest for which those before it add up to `enough`, and all of those.
fn by_size<'a>(
    runs: impl Iterator<Item = (usize, &'a Run)> + Clone,
    limit_bytes: usize,
    enough: impl Fn(usize) -> usize,
) -> Option<Selected> {
    let (mut due, mut smaller_bytes) = (0, 0);
    for (smaller, (_, run)) in runs.clone().enumerate() {
        if smaller_bytes + run.bytes() > limit_bytes {
            break;
        }
        if smaller_bytes >= enough(run.bytes()) {
            due = smaller + 1;
        }
        smaller_bytes += run.bytes();
    }
    (due > 0).then(|| runs.take(due).map(|(position, _)| position).collect())
}

/// Whether they only add rows, and no key has to be sought in two of them. Merging them then gains a reader nothing.
fn are_appended<'a>(runs: impl Iterator<Item = &'a Run> + Clone) -> bool {
    let mut bounds = Vec::from_iter(runs.clone().map(Run::key_bounds).filter(|(_, last)| !last.is_empty()));
    bounds.sort_unstable();
    runs.into_iter().all(|run| run.retractions().count == 0)
        && bounds.is_sorted_by(|earlier, later| earlier.1 < later.0)
}

fn is_mostly_garbage(runs: &[Run], since: Timestamp) -> bool {
    // A retraction takes a row of its own size with it.
    let garbage_bytes: usize = runs.iter().map(|run| 2 * retracted_bytes(run, since)).sum();
    garbage_bytes > 0 && 3 * garbage_bytes >= total_bytes(runs) && !merge::is_futile(runs, since)
}

/// An estimate of the size of the retractions at or before `since`, which takes them to be evenly spread in time.
fn retracted_bytes(run: &Run, since: Timestamp) -> usize {
    let retractions = run.retractions();
    if since < retractions.earliest {
        return 0;
    }
    let span = |end: Timestamp| u128::from(end.0 - retractions.earliest.0) + 1;
    (retractions.bytes as u128 * span(since.min(retractions.latest)) / span(retractions.latest)) as usize
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Updates;

    fn run(rows: std::ops::Range<u32>, time: u64, diff: i64) -> Run {
        let mut updates = Updates::new();
        rows.for_each(|row| updates.push(&[], &row.to_be_bytes(), Timestamp(time), diff));
        Run::new(updates)
    }

    #[test]
    fn runs_and_rewrites_are_logarithmic() {
        let (mut pile, mut rewritten, count) = (Pile::default(), 0, 3_u32.pow(7));
        for row in 0..count {
            pile.push(run(row..row + 1, row.into(), 1));
            while let Some(due) = Some(pile.due(Timestamp::MIN, &Marks::default())).filter(|due| !due.is_empty()) {
                let merged = merge::in_memory(&pile.take(due), Timestamp::MIN).unwrap();
                rewritten += merged.len();
                pile.push(merged);
            }
            assert!(pile.runs().count() <= 2 * 7);
        }
        assert!(rewritten <= 7 * count as usize);
    }

    #[test]
    fn runs_that_were_only_appended_wait_for_a_wide_merge() {
        let keyed = |keys: std::ops::Range<u32>| {
            let mut updates = Updates::new();
            keys.for_each(|key| updates.push(&key.to_be_bytes(), &[], Timestamp(1), 1));
            Run::new(updates)
        };
        let first_due = |next: &dyn Fn(u32) -> Run| {
            let mut pile = Pile::default();
            (1..100).find(|number| {
                pile.push(next(number * 1000));
                !pile.due(Timestamp::MIN, &Marks::default()).is_empty()
            })
        };
        assert_eq!(first_due(&|first| keyed(first..first + 1000)), Some(16));
        assert_eq!(first_due(&|_| run(0..1000, 1, 1)), Some(16));
        assert_eq!(first_due(&|_| keyed(0..1000)), Some(3));
        assert_eq!(first_due(&|first| run(first..first + 1000, 1, if first == 2000 { -1 } else { 1 })), Some(3));
    }

    #[test]
    fn garbage_is_due_once_since_allows() {
        let mut pile = Pile::default();
        pile.push(run(0..100, 1, 1));
        pile.push(run(0..5, 2, -1));
        assert_eq!(pile.due(Timestamp(2), &Marks::default()).len(), 0, "a little garbage is not worth a merge");
        pile.push(run(5..40, 3, -1));
        assert_eq!(pile.due(Timestamp(2), &Marks::default()).len(), 0);
        assert_eq!(pile.due(Timestamp(3), &Marks::default()).len(), 3);
    }

    #[test]
    fn no_merge_crosses_a_mark() {
        let (mut pile, mut marks) = (Pile::default(), Marks::default());
        marks.add(Timestamp(2));
        (1..=4).for_each(|time| pile.push(run(0..100, time, if time % 2 == 0 { -1 } else { 1 })));
        let due = pile.due(Timestamp(9), &marks);
        let mut times = Vec::from_iter(pile.take(due).iter().map(|run| run.times().end().0));
        times.sort_unstable();
        assert_eq!((times, pile.due(Timestamp(9), &marks).len()), (vec![1, 2], 0));
        marks.remove(Timestamp(2));
        assert_eq!(pile.due(Timestamp(9), &marks).len(), 2);
    }

    #[test]
    fn retractions_that_cancel_nothing_are_not_merged_forever() {
        let mut pile = Pile::default();
        pile.push(run(0..100, 1, -1));
        assert_eq!(pile.due(Timestamp(9), &Marks::default()).len(), 0);
    }
}

//! Windows of which any stretch of a partition can be evaluated from the rows near it, and a [`Carry`] for the rest.

use std::ops::Range;

use freshet_value::{Arena, Datum, Diff, Result};

use super::partition::{MAX_ROWS, Partition, too_many_rows};
use super::{Carry, Earlier, FrameExclusion, Positional, Window, WindowCall};
use crate::definition::Body;
use crate::{Env, Scalar, Strategy, columns_needed, unpack};

/// A call that looks further counts as unbounded. This limits what a stretch costs beyond its own rows.
const MAX_REACH: u64 = 100_000;

/// Reading so many rows around a change is not worth a mention.
const FEW_ROWS: Diff = 100;

/// Which rows around a row its results depend on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Reach {
    pub preceding: Diff,
    pub following: Diff,
    /// Also all the peers of any of those.
    pub has_peers: bool,
    /// Also those that it [sees by their keys](Window::sees).
    pub has_range: bool,
    /// Also the sum of all before.
    pub has_carry: bool,
}

impl Reach {
    /// How many other rows one row sees by their positions.
    pub fn span(self) -> Diff {
        self.preceding + self.following
    }

    /// How many of a row's `count` copies are evaluated. Those that see only each other all have the same results.
    pub fn distinct_copies(self, count: Diff) -> Diff {
        if self.has_peers || self.has_carry { count } else { count.min(self.span() + 1) }
    }

    /// Fails for a row with too many copies to evaluate.
    pub fn check_copies(self, count: Diff) -> Result<()> {
        if self.distinct_copies(count) > MAX_ROWS as Diff { Err(too_many_rows()) } else { Ok(()) }
    }

    /// Takes in the row that is so many after the current one.
    pub(super) fn include(&mut self, offset: Diff) {
        (self.preceding, self.following) = (self.preceding.max(-offset), self.following.max(offset));
    }
}

/// The value of an offset that is a small constant, and not negative.
pub(super) fn constant_offset(offset: &Scalar) -> Option<Diff> {
    match offset.as_literal()? {
        Datum::Int(rows @ 0..) if rows.unsigned_abs() <= MAX_REACH => Some(rows),
        _ => None,
    }
}

impl WindowCall {
    /// Nothing if it may depend on any row.
    fn extend(&self, reach: &mut Reach) -> Option<()> {
        let offset = || self.arguments.get(1).map_or(Some(1), constant_offset);
        match self.function.0.definition.body {
            Body::Window(Positional::Lag) => reach.include(-offset()?),
            Body::Window(Positional::Lead) => reach.include(offset()?),
            Body::Window(Positional::RowNumber) => reach.has_carry = true,
            Body::Window(Positional::Rank | Positional::DenseRank) => (reach.has_carry, reach.has_peers) = (true, true),
            Body::Window(Positional::NthValue | Positional::LastValue) | Body::Aggregate(_) => {
                self.frame.extend(reach)?;
                if self.frame.starts_unbounded() {
                    reach.has_carry |= self.is_carried()?;
                }
            }
            _ => return None,
        }
        Some(())
    }

    fn has_frame(&self) -> bool {
        use Positional::{LastValue, NthValue};
        matches!(self.function.0.definition.body, Body::Window(NthValue | LastValue) | Body::Aggregate(_))
    }

    /// Of a frame that starts with the partition, whether its first rows matter. Nothing if they cannot be summed up.
    fn is_carried(&self) -> Option<bool> {
        match self.function.0.definition.body {
            Body::Window(Positional::NthValue) => (self.arguments.len() == 1).then_some(true),
            Body::Window(_) => self.frame.has_near_last_row().then_some(false),
            _ => (self.aggregate().strategy() != Strategy::Whole).then_some(true),
        }
    }
}

impl Window {
    /// `None` if some call may depend on any row of the partition.
    pub fn reach(&self) -> Option<Reach> {
        let mut reach = Reach::default();
        for call in &self.calls {
            call.extend(&mut reach)?;
            reach.has_peers |= matches!(call.frame.exclusion(), FrameExclusion::Group | FrameExclusion::Ties);
        }
        Some(reach)
    }

    /// Whether a stretch needs many rows around it, even if their results stay the same.
    pub fn reads_frames(&self) -> bool {
        let reads_range = |call: &WindowCall| call.frame.looks_ahead() || call.frame.looks_back() && !call.has_tails();
        self.calls.iter().any(|call| call.has_frame() && reads_range(call))
            || self.reach().is_some_and(|reach| reach.span() > FEW_ROWS)
    }

    /// Whether a RANGE frame of `row` may extend as far as `other`, which is `following` it or else preceding it. If
    /// not, it does not extend to any row beyond `other`, and nor does that of any row further from it.
    pub fn sees(&self, row: &[u8], other: &[u8], following: bool, env: &Env) -> bool {
        self.sees_in(|_| true, [row, other], following, env)
    }

    /// Whether `row` sees an `earlier` one other than through a [tail](Self::tails), and so needs it.
    pub fn needs(&self, row: &[u8], earlier: &[u8], env: &Env) -> bool {
        self.sees_in(|call| !call.has_tails(), [row, earlier], false, env)
    }

    fn sees_in(&self, counts: fn(&WindowCall) -> bool, [row, other]: [&[u8]; 2], following: bool, env: &Env) -> bool {
        let Some(first) = self.order.first() else { return true };
        let key = |packed| first.value.eval(unpack(packed, columns_needed([&first.value]), env.arena), env);
        let (Ok(own), Ok(other)) = (key(row), key(other)) else { return true };
        let mut calls = self.calls.iter().filter(|call| call.has_frame() && counts(call));
        calls.any(|call| call.frame.sees([own, other], following, first.order, env).unwrap_or(true))
    }

    /// As [`Self::evaluate`], for the `wanted` ones of some consecutive rows of a partition, which come in the window's
    /// order. Around them must be all that is within its `reach`, and `carry` must have the rows before those. If the
    /// window has tails, they need only the earlier rows that it [needs](Self::needs), and each has its part of `earlier`.
    ///
    /// A row that fails is emitted as its error, and the others go on: what a row gives does not depend on the stretch.
    pub fn evaluate_stretch(
        &self,
        (reach, carry, earlier): (Reach, &Carry, &[Earlier]),
        rows: &[(&[u8], Diff)],
        wanted: Range<usize>,
        env: &Env,
        emit: &mut dyn FnMut(Result<&[u8]>, Diff),
    ) -> Result<()> {
        let (lasting, mut scratch) = (Arena::new(), Arena::new());
        let shortened: Vec<_> = rows.iter().map(|&(row, count)| (row, reach.distinct_copies(count))).collect();
        let partition = Partition::new(self, &shortened, &Env { arena: &lasting, ..*env })?;
        let mut position = shortened[..wanted.start].iter().map(|(_, copies)| *copies as usize).sum();
        let (mut cursors, mut out) = (self.start(carry)?, Vec::new());
        for (number, &(_, count)) in rows[wanted].iter().enumerate() {
            let copies = reach.distinct_copies(count);
            for copy in 0..copies {
                let stands_for = if copy == reach.preceding { count - copies + 1 } else { 1 };
                scratch.reset();
                let (row, env) = ((position, earlier.get(number)), Env { arena: &scratch, ..*env });
                match self.write_row(&mut cursors, &partition, row, &env, &mut out) {
                    Ok(()) => emit(Ok(&out), stands_for),
                    Err(error) => {
                        emit(Err(error), stands_for);
                        // One of them stopped halfway through a step.
                        cursors = self.start(carry)?;
                    }
                }
                position += 1;
            }
        }
        Ok(())
    }
}

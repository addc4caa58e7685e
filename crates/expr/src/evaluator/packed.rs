//! Evaluating one packed row.
//!
//! The program walks along the row once, no further than the next filter needs, and notes where its columns lie. Those
//! that it computes with are decoded, into slots, and a run of the others reaches the output as one copy.

use std::ops::Range;

use freshet_value::{Datum, Error, Result, key, row};

use super::{Evaluator, Output, Step};
use crate::Env;

impl Evaluator {
    /// Appends the result to `out` and returns true, unless a filter drops the row. Otherwise, and on an error, `out`
    /// is untouched. Its scratch space is in the arena of `env`: reset that between rows.
    #[inline]
    pub fn apply(&self, row: &[u8], env: &Env, out: &mut Vec<u8>) -> Result<bool> {
        self.apply_pair(row, &[], env, out)
    }

    /// As [`Self::apply`], on all the columns of `left` followed by those of `right`.
    pub fn apply_pair(&self, left: &[u8], right: &[u8], env: &Env, out: &mut Vec<u8>) -> Result<bool> {
        let slots = env.arena.alloc_slice_fill_copy(self.slots.len(), Datum::Null);
        let mut input = Walk::new(left, right, env.arena.alloc_slice_fill_copy(self.reach + 1, 0));
        for (position, step) in self.steps.iter().enumerate() {
            match run(step, &mut input, slots, env) {
                Ok(true) => {}
                Ok(false) => return Ok(false),
                Err(error) => return self.recover(error, position, &mut input, slots, env),
            }
        }
        for output in &self.outputs {
            match output {
                Output::Copy(columns) => input.copy(columns, out),
                Output::Value(slot) => row::push(out, slots[*slot]),
                Output::Key(slot, order) => key::push(out, slots[*slot], *order),
            }
        }
        Ok(true)
    }

    /// Step `failed` gave `error`, which counts only if no filter that can still be evaluated drops the row.
    #[cold]
    fn recover<'a>(
        &'a self,
        error: Error,
        failed: usize,
        input: &mut Walk<'a>,
        slots: &mut [Datum<'a>],
        env: &Env<'a>,
    ) -> Result<bool> {
        let end = self.steps.iter().rposition(|step| matches!(step, Step::Filter(_))).map_or(0, |last| last + 1);
        let mut spoiled = vec![false; self.slots.len()];
        for (position, step) in self.steps.iter().enumerate().take(end).skip(failed) {
            let reads_spoiled = matches!(step, Step::Map(scalar, _) | Step::Filter(scalar)
                if scalar.contains(&|node| node.as_column().is_some_and(|slot| spoiled[slot])));
            let outcome = if position == failed || reads_spoiled { None } else { run(step, input, slots, env).ok() };
            match (outcome, step) {
                (Some(false), _) => return Ok(false),
                (None, Step::Map(_, slot)) => spoiled[*slot] = true,
                _ => {}
            }
        }
        Err(error)
    }
}

/// Whether the row survives the step.
#[inline(always)]
fn run<'a>(step: &'a Step, input: &mut Walk<'a>, slots: &mut [Datum<'a>], env: &Env<'a>) -> Result<bool> {
    match step {
        Step::Pass(count) => input.pass(*count),
        Step::Decode(column, slot) => match input.at(*column).next_int() {
            Some(value) => slots[*slot] = Datum::Int(value),
            None => slots[*slot] = input.at(*column).next().unwrap_or_default(),
        },
        Step::Map(scalar, slot) => slots[*slot] = scalar.eval(slots, env)?,
        Step::Filter(scalar) => return scalar.holds(slots, env),
    }
    Ok(true)
}

/// A walk along two packed rows, as if they were one.
struct Walk<'a> {
    left: &'a [u8],
    right: &'a [u8],
    /// Where each column that has been passed starts, and where the last one ends.
    offsets: &'a mut [usize],
    passed: usize,
}

impl<'a> Walk<'a> {
    /// `offsets` is zeros, one more than the columns that will be passed.
    #[inline]
    fn new(left: &'a [u8], right: &'a [u8], offsets: &'a mut [usize]) -> Self {
        Self { left, right, offsets, passed: 0 }
    }

    /// Goes on until `count` columns are behind, or the rows end.
    #[inline]
    fn pass(&mut self, count: usize) {
        let (mut passed, mut start) = (self.passed, 0);
        for part in [self.left, self.right] {
            let mut datums = row::iter(part.get(self.offsets[passed].wrapping_sub(start)..).unwrap_or_default());
            start += part.len();
            for offset in &mut self.offsets[passed + 1..=count] {
                if !datums.skip_datum() {
                    break;
                }
                *offset = start - datums.rest().len();
                passed += 1;
            }
            if passed == count {
                break;
            }
        }
        self.passed = passed;
    }

    /// The datums from `column` on; none if the rows lack it.
    #[inline(always)]
    fn at(&self, column: usize) -> row::Iter<'a> {
        let offset = self.offsets[column.min(self.passed)];
        row::iter(offset.checked_sub(self.left.len()).map_or_else(|| &self.left[offset..], |at| &self.right[at..]))
    }

    /// Columns that the rows lack are NULL.
    #[inline]
    fn copy(&self, columns: &Range<usize>, out: &mut Vec<u8>) {
        let (start, end) = (self.offsets[columns.start.min(self.passed)], self.offsets[columns.end.min(self.passed)]);
        let boundary = self.left.len();
        if start < boundary {
            out.extend_from_slice(&self.left[start..end.min(boundary)]);
        }
        if end > boundary {
            out.extend_from_slice(&self.right[start.saturating_sub(boundary)..end - boundary]);
        }
        for _ in columns.start.max(self.passed)..columns.end {
            row::push(out, Datum::Null);
        }
    }
}

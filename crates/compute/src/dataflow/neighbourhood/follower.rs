//! Moves a window's [`Tail`] through one version of a partition: rows join it at its end, and leave at its start.

use std::iter::Peekable;

use freshet_expr::{Env, Tail, TailTotal};

use super::{Counted, Neighbourhood};
use crate::arrangement::Values;

pub(super) struct Follower<'a> {
    neighbourhood: &'a Neighbourhood,
    values: &'a Values,
    pub tail: &'a Tail,
    pub total: TailTotal,
    /// The value before the tail, and those from its start on.
    passed: Option<&'a [u8]>,
    ahead: Peekable<Box<dyn Iterator<Item = Counted<'a>> + 'a>>,
}

/// A tail's first place, and its total.
pub(super) type Saved<'a> = (&'a [u8], TailTotal);

impl<'a> Follower<'a> {
    pub fn new(neighbourhood: &'a Neighbourhood, values: &'a Values, tail: &'a Tail, (from, total): Saved<'a>) -> Self {
        let is_present = move |row: &Counted| neighbourhood.is_present(row);
        let passed = values.backwards(from).find(is_present).map(|(value, _)| value);
        let ahead: Box<dyn Iterator<Item = Counted<'a>> + 'a> = Box::new(values.onwards(from).filter(is_present));
        Self { neighbourhood, values, tail, total, passed, ahead: ahead.peekable() }
    }

    pub fn save(&mut self) -> Saved<'a> {
        let first = if self.tail.is_endless() { None } else { self.ahead.peek() };
        (first.map(|&(value, _)| self.neighbourhood.place(value)).unwrap_or_default(), self.total.clone())
    }

    pub fn add(&mut self, (value, count): Counted, env: &Env) {
        self.tail.add(&mut self.total, self.neighbourhood.row(value), count, env);
    }

    /// Makes it the tail of the place that begins with `first`. It must have been given all the rows before that.
    pub fn move_to(&mut self, first: &[u8], env: &Env) {
        let Self { neighbourhood, values, tail, .. } = *self;
        if tail.is_endless() {
            return;
        }
        let is_before = tail.is_before(neighbourhood.row(first), env);
        // With an offset in months or days, a later row's frame can start earlier.
        while let Some(value) = self.passed.filter(|value| !is_before(neighbourhood.row(value))) {
            *self = Self::new(neighbourhood, values, tail, (value, std::mem::take(&mut self.total)));
            if let Some(&row) = self.ahead.peek() {
                self.add(row, env);
            }
        }
        let leaves = |(value, _): &Counted| *value < first && is_before(neighbourhood.row(value));
        while let Some((value, count)) = self.ahead.next_if(leaves) {
            self.add((value, -count), env);
            self.passed = Some(value);
        }
    }
}

//! Running a plan for the counts of what it reads, which travel as rows like any answer.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use freshet_plan::{Examined, Plan, QueryOperator, QueryPlan};
use freshet_value::{Datum, Diff, Error, Result, row};

use crate::flow::{Emit, Flow, Node, Operator, Outbox, Scope, run_to_end};

/// The counts of one operator that reads a source.
#[derive(Default)]
pub(crate) struct Tally {
    descents: AtomicU64,
    rows: AtomicU64,
}

impl Tally {
    pub fn add(&self, descents: u64, rows: usize) {
        self.descents.fetch_add(descents, Relaxed);
        self.rows.fetch_add(rows as u64, Relaxed);
    }
}

/// A tally for each of [`QueryPlan::reads`], if the plan is a [`QueryPlan::Analyze`].
pub(crate) struct Tallies<'a>(Vec<(&'a QueryPlan, Tally)>);

impl<'a> Tallies<'a> {
    pub fn new(root: &'a QueryPlan) -> Self {
        let reads = if matches!(root, Plan::Own(QueryOperator::Analyze { .. })) { root.reads() } else { Vec::new() };
        Self(reads.into_iter().map(|read| (read, Tally::default())).collect())
    }

    pub fn of(&self, read: &QueryPlan) -> Option<&Tally> {
        self.0.iter().find(|(plan, _)| std::ptr::eq(*plan, read)).map(|(_, tally)| tally)
    }
}

/// Gives one row: the number of its input's rows, then the two counts of each tally.
pub(crate) struct Analyze<'a> {
    pub input: Node<'a>,
    pub tallies: &'a Tallies<'a>,
}

impl Operator for Analyze<'_> {
    fn run(&mut self, scope: Scope, emit: &Emit) -> Flow {
        let mut returned: Diff = 0;
        run_to_end(&mut *self.input, scope, |batch| {
            returned = (0..batch.len()).map(|row| batch.diff(row)).fold(returned, Diff::saturating_add);
            Ok(())
        })?;
        let counts =
            self.tallies.0.iter().flat_map(|(_, tally)| [tally.descents.load(Relaxed), tally.rows.load(Relaxed)]);
        let row = row::pack([returned].into_iter().chain(counts.map(u64::cast_signed)).map(Datum::Int));
        Outbox::fill(scope, emit, |out| out.push(&row, 1))
    }
}

/// What the row of a [`QueryPlan::Analyze`] says: how many rows its input gave, and the counts of each of [`QueryPlan::reads`].
pub fn analysis(packed: &[u8]) -> Result<(u64, Vec<Examined>)> {
    let count = |datum| if let Datum::Int(count) = datum { Some(count.cast_unsigned()) } else { None };
    let counts: Vec<u64> = row::iter(packed).map_while(count).collect();
    let (returned, reads) = counts.split_first().ok_or_else(|| Error::internal("an analysis has no counts"))?;
    Ok((*returned, reads.as_chunks().0.iter().map(|&[descents, rows]| Examined { descents, rows }).collect()))
}

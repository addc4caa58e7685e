//! Sums up a large input on the worker that has it, so that only a row for each group is exchanged.
//!
//! A few rows are passed on at once, as they are: waiting for their time to end would cost more than it saves.

use std::sync::Arc;

use freshet_batch::{Batch, ColumnBuilder, Columns, Diffs, Selection};
use freshet_expr::{Aggregate, Context, Grouping, Groups, Scalar};
use freshet_value::{Datum, Error, Result};

use super::operator::{Operator, Turn};
use super::reduce::{Inputs, PARTIAL};
use super::time::{Settling, Time};
use crate::memory::bunch_bytes;

/// A smaller batch is not combined, unless others of its time are being.
const FEWEST_COMBINED_ROWS: usize = 1024;
/// The groups may take so many bunches of memory. Then they are sent, and it begins again.
const BUNCHES_OF_GROUPS: usize = 8;
/// If over nine in ten of so many rows have a group of their own, the rest of their time is not combined.
const TRIAL_ROWS: usize = 1 << 16;

pub struct Combine {
    inputs: Inputs,
    /// Of `count(*)`, then of the aggregates that `inputs` feeds.
    grouping: Arc<Grouping>,
    summed: usize,
    settling: Settling,
    /// With the time at which they are sent, at the latest.
    groups: Option<(Time, Groups)>,
    /// How many rows of the millisecond have come.
    seen: (Time, usize),
    /// A time at which combining gains nothing.
    futile: Option<Time>,
}

impl Combine {
    /// Every aggregate that `inputs` feeds must accumulate.
    pub fn new(inputs: Inputs, group: &[Scalar], settling: Settling, context: &Context) -> Self {
        let aggregates = Vec::from_iter([Aggregate::count_rows()].into_iter().chain(inputs.fed().cloned()));
        let (grouping, summed) = (Grouping::new(group, &aggregates, context), aggregates.len() - 1);
        Self { inputs, grouping, summed, settling, groups: None, seen: Default::default(), futile: None }
    }

    /// What the grouping takes of a batch, if it is to be combined.
    fn evaluate(&self, batch: &Batch, turn: &Turn) -> Option<Columns> {
        let evaluator = &self.grouping.evaluator;
        let apply =
            |columns: &Columns| evaluator.apply_columns(columns, Selection::all(columns.len), turn.scratch.bindings);
        match batch {
            _ if self.seen.1 < FEWEST_COMBINED_ROWS || self.futile == Some(self.seen.0) => None,
            Batch::Columns(columns) => apply(columns),
            Batch::Rows(rows) => apply(&evaluator.unpack(rows)?),
        }
    }

    /// Sends the groups, at the time that the output is at.
    fn send(&self, groups: Groups, turn: &mut Turn) -> Result<()> {
        let groups = groups.into_parts();
        let (mut rows, counts) = (groups.keys.clone(), groups.totals(0).and_then(|[counts, _]| counts.as_words()));
        rows.diffs = Diffs::Each(counts.ok_or_else(|| Error::internal("groups have no counts"))?.1.values().clone());
        for position in 1..=self.summed {
            if let Some(totals) = groups.totals(position) {
                rows.columns.extend(totals);
                continue;
            }
            let mut encoded = ColumnBuilder::new(rows.len);
            for group in 0..rows.len {
                encoded.push(Datum::Bytes(
                    &postcard::to_stdvec(&groups.accumulator(group, position)).map_err(Error::internal)?,
                ));
            }
            rows.columns.push(encoded.finish());
        }
        turn.fuel.spend(rows.len);
        self.inputs.route_columns(&rows, PARTIAL, turn);
        Ok(())
    }
}

impl Operator for Combine {
    fn run(&mut self, turn: &mut Turn) -> Result<()> {
        while turn.fuel.remains() {
            let taken = turn.taken();
            if let Some((due, groups)) = self.groups.take_if(|(due, _)| *due < taken) {
                turn.output.at(due);
                self.send(groups, turn)?;
            }
            let Some((time, batch)) = turn.inbox.take_batch() else { break };
            let due = self.settling.due(time);
            // Another worker's rows may be of a later time than some that are still to come here.
            if let Some((other, groups)) = self.groups.take_if(|(other, _)| *other != due) {
                turn.output.at(other);
                self.send(groups, turn)?;
            }
            self.seen = (due, if self.seen.0 == due { self.seen.1 } else { 0 } + batch.len());
            turn.fuel.spend(batch.len());
            turn.output.at(time);
            let Some(columns) = self.evaluate(&batch, turn) else {
                self.inputs.route(batch, turn);
                continue;
            };
            let (_, groups) = self.groups.get_or_insert_with(|| (due, Groups::new(&self.grouping)));
            groups.add(&columns, turn.scratch.bindings)?;
            if self.seen.1 >= TRIAL_ROWS && groups.len() > self.seen.1 / 10 * 9 {
                self.futile = Some(due);
            }
            if let Some((_, groups)) =
                self.groups.take_if(|(_, groups)| groups.bytes() > BUNCHES_OF_GROUPS * bunch_bytes())
            {
                // Sent as late as the rest, the output would wait in memory for all the input.
                self.send(groups, turn)?;
            }
        }
        Ok(())
    }

    fn held(&self) -> Option<Time> {
        self.groups.as_ref().map(|(due, _)| *due)
    }
}

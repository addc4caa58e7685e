//! GROUP BY with aggregates.
//!
//! Each group has an entry in a hash table, with its accumulators and its present output: sums and counts need nothing
//! else, so their memory follows the groups and not the input. The values of the other aggregates are arranged in the
//! order that they care about. A minimum is then the first value present, and only a `Whole` aggregate reads them all.

use freshet_expr::{Aggregate, Env, Strategy, unpack};
use freshet_value::{Datum, Diff, Order, Result, Timestamp, key, row};

use super::groups::{Group, Groups};
use super::inbox::Bunch;
use super::operator::{Fuel, Turn};
use super::output::CHUNK_BYTES;
use super::rowwise::{after_key, split_row};
use super::settle::Summary;
use super::shard::Shard;
use crate::arrangement::{Batch, Lookup, Trace, Values};
use crate::chunk::{Change, Chunk};
use crate::memory::bunch_bytes;

/// Takes changes keyed by group. On port 0 a value is the group's columns, then what [`push_inputs`] gives. Port
/// `1 + n` has the distinct values of aggregate `n`, if it [`takes_distinct_values`].
pub struct Reduce {
    layout: Layout,
    groups: Groups,
    /// Keyed by the group and the aggregate's position. Absent if every aggregate accumulates.
    values: Option<Trace>,
    /// Reads `values` while the changed groups are being settled.
    lookup: Option<Lookup>,
}

struct Layout {
    group_arity: usize,
    aggregates: Vec<(Aggregate, Keeping)>,
    accumulators: usize,
}

/// How an aggregate's values are kept.
#[derive(Clone, Copy)]
enum Keeping {
    /// In the accumulator at this position.
    Summed(usize),
    /// Likewise, from a port of their own.
    SummedDistinct(usize),
    /// As a key in this order, then the value.
    Ordered(Order),
    Whole,
}

pub fn takes_distinct_values(aggregate: &Aggregate) -> bool {
    aggregate.distinct && aggregate.strategy() == Strategy::Accumulate
}

/// How many of a row's columns the aggregates need unpacked.
pub fn columns_read<'a>(aggregates: impl IntoIterator<Item = &'a Aggregate>) -> usize {
    let mut arity = 0;
    for scalar in aggregates.into_iter().flat_map(Aggregate::scalars) {
        scalar.visit(&mut |node| arity = arity.max(node.as_column().map_or(0, |column| column + 1)));
    }
    arity
}

/// Appends a datum for each aggregate: what `row` gives it, or NULL.
pub fn push_inputs(aggregates: &[Aggregate], arity: usize, row: &[u8], env: &Env, out: &mut Vec<u8>) -> Result<()> {
    let columns = unpack(row, arity, env.arena);
    for aggregate in aggregates {
        if aggregate.strategy() == Strategy::Whole {
            let mut input = Vec::new();
            let has_input = aggregate.input(columns, env, &mut input)?;
            row::push(out, if has_input { Datum::Bytes(&input) } else { Datum::Null });
        } else {
            row::push(out, aggregate.value(columns, env)?);
        }
    }
    Ok(())
}

fn push_value_key(key: &mut Vec<u8>, group: &[u8], aggregate: usize) {
    key.extend_from_slice(group);
    key.extend_from_slice(&(aggregate as u16).to_be_bytes());
}

impl Reduce {
    pub fn new(shard: &Shard, group_arity: usize, aggregates: &[Aggregate]) -> Self {
        let mut layout = Layout { group_arity, aggregates: Vec::new(), accumulators: 0 };
        for aggregate in aggregates {
            let keeping = match aggregate.strategy() {
                Strategy::Accumulate if aggregate.distinct => Keeping::SummedDistinct(layout.accumulators),
                Strategy::Accumulate => Keeping::Summed(layout.accumulators),
                Strategy::Extreme(order) => Keeping::Ordered(order),
                Strategy::Whole => Keeping::Whole,
            };
            layout.accumulators += usize::from(aggregate.strategy() == Strategy::Accumulate);
            layout.aggregates.push((aggregate.clone(), keeping));
        }
        let values = (layout.accumulators < aggregates.len()).then(|| shard.new_trace());
        Self { groups: Groups::new(shard, layout.accumulators), layout, values, lookup: None }
    }

    /// Makes the group with no columns exist even without rows. One worker does so, and then settles.
    pub fn keep_empty_group(&mut self) {
        self.groups.touch(&[]).count(&[], 1);
    }

    /// Adds a row to its group, and what is to be arranged to `values`.
    #[inline]
    fn add_row(&mut self, change: Change, env: &Env, values: &mut Chunk) -> Result<()> {
        let (layout, group) = (&self.layout, self.groups.touch(change.key()));
        let (spelling, inputs) = split_row(change.value(), layout.group_arity);
        group.count(spelling, change.diff);
        let aggregates = layout.aggregates.iter().enumerate();
        let aggregates = aggregates.filter(|(_, (_, keeping))| !matches!(keeping, Keeping::SummedDistinct(_)));
        for ((position, (aggregate, keeping)), input) in aggregates.zip(row::iter(inputs)) {
            match (*keeping, input) {
                (_, Datum::Null) => {}
                (Keeping::Summed(slot), _) => group.accumulate(slot, aggregate, input, change.diff, env)?,
                (keeping, _) => {
                    let buffer = values.buffer();
                    push_value_key(buffer, change.key(), position);
                    match (keeping, input) {
                        (Keeping::Ordered(order), _) => {
                            key::push(buffer, input, order);
                            row::push(buffer, input);
                        }
                        (_, Datum::Bytes(input)) => buffer.extend_from_slice(input),
                        _ => {}
                    }
                    values.finish_change(change.key_len + size_of::<u16>(), change.diff);
                }
            }
        }
        Ok(())
    }

    fn add_distinct_value(&mut self, position: usize, change: Change, env: &Env) -> Result<()> {
        let (layout, group) = (&self.layout, self.groups.touch(change.key()));
        match (&layout.aggregates[position], row::iter(change.value()).next()) {
            ((aggregate, Keeping::SummedDistinct(slot)), Some(value)) => {
                group.accumulate(*slot, aggregate, value, change.diff, env)
            }
            _ => Ok(()),
        }
    }
}

impl Group {
    #[inline]
    fn count(&mut self, spelling: &[u8], diff: Diff) {
        let Some(position) = self.spellings.iter().position(|(known, _)| known[..] == *spelling) else {
            return self.spellings.push((spelling.into(), diff));
        };
        let count = &mut self.spellings[position].1;
        *count = count.wrapping_add(diff);
        if *count == 0 {
            self.spellings.swap_remove(position);
        }
    }

    #[inline]
    fn accumulate(&mut self, slot: usize, aggregate: &Aggregate, value: Datum, diff: Diff, env: &Env) -> Result<()> {
        let mut addend = aggregate.accumulator(value, env.arena)?;
        addend.multiply(diff);
        self.accumulators[slot].add(&addend);
        Ok(())
    }
}

impl Layout {
    /// Appends the group's row, if it has one. Groups come in key order, if there is a `lookup`.
    fn finish(
        &self,
        key: &[u8],
        group: &Group,
        lookup: &mut Option<Lookup>,
        env: &Env,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        let present = group.spellings.iter().filter(|(_, count)| *count > 0);
        let Some(spelling) = present.map(|(spelling, _)| spelling).min() else { return Ok(()) };
        out.extend_from_slice(spelling);
        let mut value_key = Vec::new();
        for (position, (aggregate, keeping)) in self.aggregates.iter().enumerate() {
            if let Keeping::Summed(slot) | Keeping::SummedDistinct(slot) = keeping {
                row::push(out, aggregate.finish(&group.accumulators[*slot], env.arena)?);
            } else if let Some(lookup) = lookup {
                value_key.clear();
                push_value_key(&mut value_key, key, position);
                finish_arranged(aggregate, *keeping, lookup.find(&value_key), env, out)?;
            }
        }
        Ok(())
    }
}

fn finish_arranged(
    aggregate: &Aggregate,
    keeping: Keeping,
    values: &mut Values,
    env: &Env,
    out: &mut Vec<u8>,
) -> Result<()> {
    if let Keeping::Ordered(order) = keeping {
        match values.next_present() {
            Some((value, _)) => out.extend_from_slice(after_key(value, &[order])),
            None => row::push(out, aggregate.empty()),
        }
        return Ok(());
    }
    let mut inputs = Vec::new();
    while let Some((input, count)) = values.next_present() {
        inputs.push((&*env.arena.alloc_slice_copy(input), count));
    }
    row::push(out, aggregate.evaluate(&mut inputs, env)?);
    Ok(())
}

impl Summary for Reduce {
    fn bunch_bytes(&self) -> usize {
        if self.values.is_some() { bunch_bytes() / 2 } else { CHUNK_BYTES }
    }

    fn make_room(&mut self, fuel: &mut Fuel) -> bool {
        self.groups.make_room(fuel)
    }

    fn absorb(&mut self, bunch: Bunch, turn: &mut Turn) {
        let mut values = Chunk::default();
        self.groups.prefetch(bunch.chunks.iter().flat_map(Chunk::iter).map(|change| change.key()));
        for change in bunch.chunks.iter().flat_map(Chunk::iter) {
            let added = match bunch.port.checked_sub(1) {
                None => self.add_row(change, &turn.scratch.env(), &mut values),
                Some(position) => self.add_distinct_value(position, change, &turn.scratch.env()),
            };
            if let Err(error) = added {
                turn.output.error(&error, change.diff);
            }
        }
        if let Some(trace) = &self.values {
            trace.insert(Batch::sort(&[values], Timestamp::MIN));
        }
    }

    fn settle(&mut self, turn: &mut Turn) -> bool {
        self.groups.resume_settling(&mut turn.fuel);
        if let (Some(trace), None) = (&self.values, &self.lookup) {
            self.groups.sort_changed();
            self.lookup = Some(Lookup::new(trace.batches(), Timestamp::MAX));
        }
        let (mut output, mut has_more) = (Vec::new(), true);
        while has_more {
            has_more = self.groups.settle_next(|key, group| {
                turn.fuel.spend(1 + self.layout.aggregates.len());
                output.clear();
                if let Err(error) = self.layout.finish(key, group, &mut self.lookup, &turn.scratch.env(), &mut output) {
                    output = row::pack_error(&error);
                }
                if *group.output != *output {
                    let former = std::mem::replace(&mut group.output, output[..].into());
                    let changes = [(&former, -1), (&group.output, 1)].into_iter().filter(|(row, _)| !row.is_empty());
                    changes.for_each(|(row, diff)| turn.output.row_or_error(row, diff));
                }
            });
            if has_more && !turn.fuel.remains() {
                return false;
            }
        }
        if let (Some(trace), Some(lookup)) = (&self.values, self.lookup.take()) {
            trace.charge(lookup.values.skipped);
        }
        !self.groups.has_evicted_changes()
    }
}

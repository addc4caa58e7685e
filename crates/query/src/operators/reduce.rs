//! GROUP BY and DISTINCT, by hashing. Each thread groups what it reads, and their tables are then merged.
//!
//! If the groups outgrow their memory, the input is read again, into partitions on disk that are grouped one by one.

use std::sync::Arc;

use freshet_batch::{BATCH_ROWS, Batch};
use freshet_expr::{Aggregate, Context, Grouping, Groups, Scalar};

use crate::flow::{Emit, Flow, Node, Operator, Outbox, Scope, has_rows};
use crate::join_filter::ColumnFilter;
use crate::spill::{DEEPEST_PARTITION, Feed, Partitioner};
use crate::threads::{PerLane, share};

/// How many results are made at once, where each may be as large as its group.
const LARGE_RESULTS_AT_ONCE: usize = 64;

pub(super) struct Reduce<'a> {
    input: Node<'a>,
    group: &'a [Scalar],
    has_aggregates: bool,
    grouping: Arc<Grouping>,
    /// Whether its input has had to be partitioned, so that running it again does not try without.
    has_spilled: bool,
}

impl<'a> Reduce<'a> {
    pub fn new(input: Node<'a>, group: &'a [Scalar], aggregates: &[Aggregate], context: &Context) -> Self {
        let grouping = Grouping::new(group, aggregates, context);
        Self { input, group, has_aggregates: !aggregates.is_empty(), grouping, has_spilled: false }
    }
}

impl Operator for Reduce<'_> {
    fn run(&mut self, scope: Scope, emit: &Emit) -> Flow {
        let Self { input, group, has_aggregates, grouping, has_spilled } = self;
        if group.is_empty() && !*has_aggregates {
            return if has_rows(&mut **input, scope)? {
                Outbox::fill(scope, emit, |out| out.push(&[], 1))
            } else {
                Ok(())
            };
        }
        let on_input =
            |it: &ColumnFilter<'_>| group.get(it.column)?.as_column().filter(|_| !it.is_fragile || !*has_aggregates);
        let filters =
            Vec::from_iter(scope.filters.iter().filter_map(|it| Some(ColumnFilter { column: on_input(it)?, ..*it })));
        let evaluator = &grouping.evaluator;
        let feed = &mut |scope: Scope, emit: &Emit| {
            input.run(scope.filtered(&filters), &|lane, batch| lane.evaluate(evaluator, batch, emit))
        };
        Reduction { grouping, arity: group.len(), scope, emit }.run(feed, 0, has_spilled)
    }
}

struct Reduction<'a> {
    grouping: &'a Arc<Grouping>,
    arity: usize,
    scope: Scope<'a>,
    emit: &'a Emit<'a>,
}

impl Reduction<'_> {
    fn run(&self, feed: &mut Feed, depth: usize, has_spilled: &mut bool) -> Flow {
        let (arity, may_spill) = (self.arity, self.arity > 0 && depth < DEEPEST_PARTITION);
        *has_spilled = *has_spilled || !self.run_in_memory(feed, may_spill)?;
        let Some(host) = self.scope.runtime.resources.host.filter(|_| *has_spilled) else { return Ok(()) };
        for part in Partitioner::default().split(host, feed, self.scope, |rows| &rows.columns[..arity])? {
            self.run(&mut |scope, emit| part.feed(scope, emit), depth + 1, &mut false)?;
        }
        Ok(())
    }

    /// Returns false, having emitted nothing, if the groups are to spill.
    fn run_in_memory(&self, feed: &mut Feed, may_spill: bool) -> Flow<bool> {
        let Self { grouping, scope, emit, .. } = *self;
        let memory = scope.runtime.reserve_or_spill(may_spill);
        let tables = PerLane::new(scope.runtime, || (Groups::new(grouping), 0));
        let outcome = feed(scope.for_sink(), &|lane, batch| {
            let (groups, bytes) = &mut *tables.of(lane);
            groups.add(&batch.into_columns(), lane.bindings)?;
            memory.change_or_stop(std::mem::replace(bytes, groups.bytes()), *bytes)
        });
        if !memory.fits(outcome)? {
            return Ok(false);
        }
        let mut tables = Vec::from_iter(tables.into_values().map(|(groups, _)| groups).filter(|it| !it.is_empty()));
        tables.sort_by_key(Groups::len);
        let mut groups = tables.pop().unwrap_or_else(|| Groups::new(grouping));
        for other in tables {
            scope.lane.tick(other.len())?;
            groups.merge(other)?;
        }
        if self.arity == 0 {
            groups.keep_empty_group()?;
        }
        let groups = groups.finish()?;
        let (count, step) =
            (groups.keys.len, if grouping.has_large_results() { LARGE_RESULTS_AT_ONCE } else { BATCH_ROWS });
        share(scope, count.div_ceil(BATCH_ROWS), &|lane, piece| {
            (piece * BATCH_ROWS..count.min((piece + 1) * BATCH_ROWS)).step_by(step).try_for_each(|start| {
                lane.tick(step.min(count - start))?;
                emit(lane, Batch::Columns(groups.results(start..count.min(start + step), lane.bindings)?))
            })
        })?;
        Ok(true)
    }
}

//! Hash joins of every kind: the left rows stream past a table of the right ones.
//!
//! With an empty key all right rows are one group, which makes it a nested loop. The side that is read first gives the
//! scans under the other a filter of its keys. If the table outgrows its memory, both sides are read into partitions on
//! disk, which are joined one by one.

use std::ops::ControlFlow;

use freshet_batch::{Batch, Column, Columns};
use freshet_expr::{Evaluator, Scalar};
use freshet_plan::{Join, JoinInput, JoinKind, Plan, QueryPlan};
use parking_lot::Mutex;

use super::Builder;
use super::join_table::{JoinTable, Prober};
use crate::flow::{Emit, Flow, Node, Operator, Scope, Stop, has_rows, run_until};
use crate::join_filter::{ColumnFilter, JoinFilter};
use crate::runtime::{Reservation, Runtime, is_volatile_call};
use crate::spill::{DEEPEST_PARTITION, Feed, Partitioner};
use crate::threads::share;

/// How many of the left side's kept batches are one thread's piece of work.
const BATCHES_PER_PIECE: usize = 16;

pub(super) struct HashJoin<'a> {
    join: &'a Join,
    sides: [Side<'a>; 2],
    prober: Prober<'a>,
    runtime: &'a Runtime<'a>,
    /// Whether a table serves every run, because the right rows cannot change.
    keeps_table: bool,
    table: Option<JoinTable<'a>>,
    /// Whether its table has not fit, so that running it again does not try that.
    has_spilled: bool,
}

struct Side<'a> {
    input: Node<'a>,
    /// Gives the columns that the join keeps, then those of the key.
    evaluator: Evaluator,
}

impl<'a> Side<'a> {
    fn new(side: &'a JoinInput<QueryPlan>, arity: usize, builder: Builder<'a>) -> Self {
        let scalars =
            Vec::from_iter((0..arity).map(Scalar::Column).chain(side.key.iter().map(|part| part.value.clone())));
        Self { input: builder.build(&side.rows), evaluator: Evaluator::for_scalars(&scalars, builder.context()) }
    }

    fn feed(&mut self, scope: Scope, filters: &[ColumnFilter], emit: &Emit) -> Flow {
        self.input.run(scope.filtered(filters), &|lane, batch| lane.evaluate(&self.evaluator, batch, emit))
    }
}

impl Operator for Side<'_> {
    fn run(&mut self, scope: Scope, emit: &Emit) -> Flow {
        self.feed(scope, &[], emit)
    }
}

impl<'a> HashJoin<'a> {
    pub fn new(join: &'a Join, builder: Builder<'a>) -> Self {
        let prober = Prober::new(join, builder.context());
        let sides =
            [Side::new(&join.left, join.left.arity, builder), Side::new(&join.right, prober.right_arity, builder)];
        let keeps_table = builder.repeats && is_fixed(&join.right);
        Self { join, sides, prober, runtime: builder.runtime, keeps_table, table: None, has_spilled: false }
    }

    /// Builds the table when the first left row comes, so that an empty left side costs nothing more. That suits a join
    /// that has no use for threads or filters. Returns false, having emitted nothing, if the table is to spill.
    fn run_lazily(&mut self, scope: Scope, emit: &Emit) -> Flow<bool> {
        let Self { join, sides: [left, right], prober, runtime, keeps_table, table, has_spilled } = self;
        let outcome = run_until(left, scope, |batch| {
            if table.is_none() && !*has_spilled {
                *table = JoinTable::build(
                    prober,
                    &mut |scope, emit| right.feed(scope, &[], emit),
                    scope,
                    runtime,
                    !join.left.key.is_empty(),
                )?;
                *has_spilled = table.is_none();
            }
            let Some(table) = table.as_ref().filter(|table| !prober.drops_all(table)) else {
                return Ok(ControlFlow::Break(()));
            };
            let mut batch = Some(batch);
            let left = &mut |scope: Scope, emit: &Emit| batch.take().map_or(Ok(()), |batch| emit(scope.lane, batch));
            prober.probe_all(table, left, scope, emit).map(ControlFlow::Continue)
        });
        table.take_if(|_| !*keeps_table);
        outcome.map(|()| !*has_spilled)
    }

    /// All the left rows, if they fit in memory.
    fn read_left(&mut self, scope: Scope, filters: &[ColumnFilter]) -> Flow<Option<(Vec<Columns>, Reservation<'a>)>> {
        let (batches, memory) = (Mutex::new(Vec::new()), self.runtime.reserve_or_spill(true));
        let outcome = self.sides[0].feed(scope.for_sink(), filters, &|_, batch| {
            let columns = batch.into_columns().compacted();
            memory.change_or_stop(0, columns.bytes())?;
            batches.lock().push(columns);
            Ok(())
        });
        Ok(memory.fits(outcome)?.then(|| (batches.into_inner(), memory)))
    }
}

impl Operator for HashJoin<'_> {
    fn run(&mut self, scope: Scope, emit: &Emit) -> Flow {
        if !self.runtime.reads_blocks() && self.join.kind != JoinKind::Full && self.run_lazily(scope, emit)? {
            return Ok(());
        }
        let (join, has_filters) = (self.join, self.runtime.reads_blocks() && !self.keeps_table);
        let [left_filters, mut right_filters] = split_filters(join, scope.filters);
        let is_left_first =
            has_filters && join.reads_left_first && self.runtime.resources.host.is_some_and(|it| it.has_scratch());
        let kept = if is_left_first { self.read_left(scope, &left_filters)? } else { None };
        if kept.as_ref().is_some_and(|(batches, _)| batches.is_empty()) {
            return Ok(());
        }
        let left_keys = Vec::from_iter(kept.iter().flat_map(|(batches, _)| {
            let part = |part: usize| batches.iter().map(|it| it.columns[join.left.arity + part].clone()).collect();
            Vec::from_iter((0..join.left.key.len()).map(|place| Some(JoinFilter::new(part(place)))))
        }));
        right_filters.retain(|_| has_filters);
        right_filters.extend(on_key(&join.right, &left_keys));

        let Self { sides: [left, right], prober, table, has_spilled, .. } = self;
        let right_feed = &mut |scope: Scope, emit: &Emit| right.feed(scope, &right_filters, emit);
        if table.is_none() && !*has_spilled {
            match JoinTable::build(prober, right_feed, scope, self.runtime, !join.left.key.is_empty()) {
                // No row would have asked for the right side.
                Err(Stop::Failed(_)) if join.kind != JoinKind::Full && !has_rows(&mut *left.input, scope)? => {
                    return Ok(());
                }
                built => *table = built?,
            }
            *has_spilled = table.is_none();
        }
        let is_selective = has_filters && kept.is_none() && prober.needs_a_match();
        let right_keys = Vec::from_iter(table.iter().filter(|_| is_selective).flat_map(|table| {
            (0..join.right.key.len()).map(|part| table.keys.words(part).map(|words| JoinFilter::new(vec![words])))
        }));
        let left_filters = Vec::from_iter(on_key(&join.left, &right_keys).chain(left_filters));
        let left_feed = &mut |scope: Scope, emit: &Emit| match &kept {
            None => left.feed(scope, &left_filters, emit),
            Some((batches, _)) => share(scope, batches.len().div_ceil(BATCHES_PER_PIECE), &|lane, piece| {
                let mut batches = batches[piece * BATCHES_PER_PIECE..].iter().take(BATCHES_PER_PIECE);
                batches.try_for_each(|batch| emit(lane, Batch::Columns(batch.clone())))
            }),
        };
        let outcome = match table {
            Some(table) => prober.probe_all(table, left_feed, scope, emit),
            None => join_partitions(prober, [left_feed, right_feed], 1, scope, emit),
        };
        table.take_if(|_| !self.keeps_table);
        outcome
    }
}

fn join_partitions(prober: &Prober, [left, right]: [&mut Feed; 2], depth: usize, scope: Scope, emit: &Emit) -> Flow {
    let (Some(host), partitioner) = (scope.runtime.resources.host, Partitioner::default()) else { return Ok(()) };
    let split = |feed: &mut Feed, arity: usize| {
        partitioner.split(host, feed, scope, |rows: &Columns| -> &[Column] { &rows.columns[arity..] })
    };
    let rights = split(right, prober.right_arity)?;
    for (left, right) in split(left, prober.join.left.arity)?.into_iter().zip(rights) {
        let left = &mut |scope: Scope, emit: &Emit| left.feed(scope, emit);
        let right = &mut |scope: Scope, emit: &Emit| right.feed(scope, emit);
        match JoinTable::build(prober, right, scope, scope.runtime, depth < DEEPEST_PARTITION)? {
            Some(table) => prober.probe_all(&table, left, scope, emit)?,
            None => join_partitions(prober, [left, right], depth + 1, scope, emit)?,
        }
    }
    Ok(())
}

/// Filters for the parts of a side's key that are plain columns of it.
fn on_key<'a>(
    side: &'a JoinInput<QueryPlan>,
    filters: &'a [Option<JoinFilter>],
) -> impl Iterator<Item = ColumnFilter<'a>> {
    side.key.iter().zip(filters).filter_map(|(part, filter)| {
        let is_fragile = side.key.iter().any(|part| part.value.can_fail());
        Some(ColumnFilter { column: part.value.as_column()?, filter: filter.as_ref()?, is_fragile })
    })
}

/// The filters on a join's output, as filters on its left and its right side.
fn split_filters<'a>(join: &Join, filters: &[ColumnFilter<'a>]) -> [Vec<ColumnFilter<'a>>; 2] {
    let (mut split, sides) = ([Vec::new(), Vec::new()], [&join.left, &join.right]);
    for mut filter in ColumnFilter::through(filters, &join.linear) {
        let side = usize::from(filter.column >= join.left.arity);
        if join.kind == JoinKind::Full || (side == 1 && join.kind != JoinKind::Inner) {
            continue;
        }
        filter.column -= side * join.left.arity;
        filter.is_fragile |=
            join.on.iter().chain(sides.iter().flat_map(|it| &it.key).map(|it| &it.value)).any(Scalar::can_fail);
        split[side].push(filter);
        // What is equal to the column can be filtered alike. Where a row is kept for having no match, that changes it.
        let keys = sides[side].key.iter().zip(&sides[1 - side].key);
        let equal = keys
            .filter(|(own, _)| own.value.as_column() == Some(filter.column))
            .filter_map(|it| it.1.value.as_column());
        if !filter.is_fragile || matches!(join.kind, JoinKind::Inner | JoinKind::Semi) {
            split[1 - side].extend(equal.map(|column| ColumnFilter { column, ..filter }));
        }
    }
    split
}

/// Whether a side has the same rows and keys in every scope.
fn is_fixed(side: &JoinInput<QueryPlan>) -> bool {
    let plan = &side.rows;
    let varies = |node: &Scalar| matches!(node, Scalar::Outer { .. }) || is_volatile_call(node);
    let mut reads_local = false;
    plan.visit(&mut |plan| reads_local |= matches!(plan, Plan::Local(_)));
    !reads_local && plan.find_scalar(varies).is_none() && !side.key.iter().any(|key| key.value.contains(&varies))
}

//! Hash joins of every kind: the left rows stream past a table of the right ones.
//!
//! With an empty key all right rows are one group, which makes it a nested loop. The table is built when the first
//! left row comes, so an empty left side costs nothing more.

use std::ops::ControlFlow;

use freshet_expr::{Linear, Scalar};
use freshet_plan::{Join, JoinInput, JoinKind, JoinRows, Plan, UnmatchedKeys};
use freshet_value::{Diff, Result};

use super::{Builder, dataflow_only};
use crate::flow::{Emit, Flow, Node, Operator, Scope, pair_count, run_until};
use crate::hash::RowsByKey;
use crate::runtime::{Runtime, is_volatile_call};
use crate::transform::{Transform, first_columns, nulls};

pub(super) struct HashJoin<'a> {
    left: Node<'a>,
    right: RightSide<'a>,
    prober: Prober,
    /// Whether the table serves every run, because the right rows cannot change.
    keeps_table: bool,
}

impl<'a> HashJoin<'a> {
    pub fn new(join: &'a Join, builder: Builder<'a>) -> Result<Self> {
        let Join { left, right, kind, on, linear, .. } = join;
        let context = builder.context();
        let condition = (!on.is_empty()).then(|| {
            let filter =
                Linear { filters: on.clone(), projection: Vec::new(), ..Linear::identity(left.arity + right.arity) };
            Transform::linear(&filter, context)
        });
        Ok(Self {
            left: builder.build(plan_of(left)?)?,
            right: RightSide {
                input: builder.build(plan_of(right)?)?,
                key: Transform::sort_key(&right.key, context),
                arity: right.arity,
                needs_rows: kind.keeps_right() || !on.is_empty(),
                runtime: builder.runtime,
                table: None,
            },
            prober: Prober {
                kind: *kind,
                key: Transform::sort_key(&left.key, context),
                unmatched: join.unmatched_keys(),
                arity: left.arity,
                condition,
                linear: Transform::linear(linear, context),
                matched: Vec::new(),
            },
            keeps_table: builder.repeats && is_fixed(right)?,
        })
    }

    fn join(&mut self, scope: Scope, emit: &mut Emit) -> Flow {
        let Self { left, right, prober, .. } = self;
        prober.matched.clear();
        run_until(&mut **left, scope, |row, count| {
            let table = right.table(scope)?;
            if table.row_count() == 0 && prober.needs_a_match() {
                return Ok(ControlFlow::Break(()));
            }
            prober.probe(row, count, table, scope, emit).map(ControlFlow::Continue)
        })?;
        if prober.kind == JoinKind::Full {
            prober.emit_unmatched_right(right.table(scope)?, scope, emit)?;
        }
        Ok(())
    }
}

impl Operator for HashJoin<'_> {
    fn run(&mut self, scope: Scope, emit: &mut Emit) -> Flow {
        let outcome = self.join(scope, emit);
        if !self.keeps_table {
            self.right.table = None;
        }
        outcome
    }
}

fn plan_of(side: &JoinInput) -> Result<&Plan> {
    match &side.rows {
        JoinRows::Computed(plan) => Ok(plan),
        JoinRows::Index(_) => Err(dataflow_only()),
    }
}

/// Whether a side has the same rows and keys in every scope.
fn is_fixed(side: &JoinInput) -> Result<bool> {
    let plan = plan_of(side)?;
    let varies = |node: &Scalar| matches!(node, Scalar::Outer { .. }) || is_volatile_call(node);
    let mut reads_local = false;
    plan.visit(&mut |plan| reads_local |= matches!(plan, Plan::Local(_)));
    Ok(!reads_local && plan.find_scalar(varies).is_none() && !side.key.iter().any(|key| key.value.contains(&varies)))
}

struct RightSide<'a> {
    input: Node<'a>,
    key: Transform,
    arity: usize,
    /// False if all that matters is which keys there are.
    needs_rows: bool,
    runtime: &'a Runtime<'a>,
    table: Option<RowsByKey<'a>>,
}

impl<'a> RightSide<'a> {
    #[inline]
    fn table(&mut self, scope: Scope) -> Flow<&RowsByKey<'a>> {
        if self.table.is_none() {
            self.table = Some(self.build(scope)?);
        }
        Ok(self.table.as_ref().expect("the table was just built"))
    }

    fn build(&mut self, scope: Scope) -> Flow<RowsByKey<'a>> {
        let mut table = RowsByKey::new(self.runtime);
        run_until(&mut *self.input, scope, |row, count| {
            let key = self.key.compute(row, scope)?;
            if self.needs_rows {
                table.insert(key, first_columns(row, self.arity), count)?;
            } else if table.find(key).is_none() {
                table.insert(key, &[], 1)?;
            }
            Ok(if !self.needs_rows && key.is_empty() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        })?;
        Ok(table)
    }
}

/// Turns a left row into the join's rows.
struct Prober {
    kind: JoinKind,
    key: Transform,
    unmatched: UnmatchedKeys,
    arity: usize,
    condition: Option<Transform>,
    linear: Transform,
    /// In a full join, whether each right row has had a match.
    matched: Vec<bool>,
}

impl Prober {
    /// Whether a left row without a match is dropped.
    fn needs_a_match(&self) -> bool {
        matches!(self.kind, JoinKind::Inner | JoinKind::Semi)
    }

    #[inline]
    fn probe(&mut self, row: &[u8], count: Diff, table: &RowsByKey, scope: Scope, emit: &mut Emit) -> Flow {
        let key = self.key.compute(row, scope)?;
        let group = if self.unmatched.contains(key) { None } else { table.find(key) };
        if group.is_none() && self.needs_a_match() {
            return Ok(());
        }
        let left = first_columns(row, self.arity);
        let mut has_match = false;
        for position in group.into_iter().flat_map(|group| table.positions(group)) {
            scope.runtime.tick()?;
            let (right, copies) = table.row(position);
            if let Some(condition) = &mut self.condition
                && condition.apply_pair(left, right, scope)?.is_none()
            {
                continue;
            }
            has_match = true;
            match self.kind {
                JoinKind::Semi | JoinKind::Anti => break,
                JoinKind::Inner | JoinKind::Left => {}
                JoinKind::Full => {
                    self.matched.resize(table.row_count(), false);
                    self.matched[position] = true;
                }
            }
            self.linear.emit_pair(left, right, pair_count(count, copies)?, scope, emit)?;
        }
        let stands_alone = if has_match { self.kind == JoinKind::Semi } else { !self.needs_a_match() };
        if stands_alone { self.linear.emit_pair(left, &[], count, scope, emit) } else { Ok(()) }
    }

    fn emit_unmatched_right(&mut self, table: &RowsByKey, scope: Scope, emit: &mut Emit) -> Flow {
        let left = nulls(self.arity);
        for position in (0..table.row_count()).filter(|position| self.matched.get(*position) != Some(&true)) {
            scope.runtime.tick()?;
            let (right, count) = table.row(position);
            self.linear.emit_pair(&left, right, count, scope, emit)?;
        }
        Ok(())
    }
}

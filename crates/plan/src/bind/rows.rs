//! A relation under construction, which knows where its variables are. Here scalars get their positions, and
//! subqueries become `Apply`.

use std::collections::BTreeMap;

use freshet_expr::Scalar;
use freshet_value::Type;

use super::row_order::RowOrder;
use super::variable::{Definition, Origin, Variable, Variables};
use crate::{ApplyKind, JoinKind, Relation};

pub(super) struct Rows {
    pub relation: Relation,
    pub order: RowOrder,
    arity: usize,
    positions: BTreeMap<Variable, usize>,
}

impl Rows {
    /// `relation`, whose columns are `variables`.
    pub fn new(relation: Relation, variables: &[Variable]) -> Self {
        let positions = variables.iter().copied().zip(0..).collect();
        Self { relation, order: RowOrder::default(), arity: variables.len(), positions }
    }

    pub fn unit() -> Self {
        Self::new(Relation::unit(), &[])
    }

    pub fn arity(&self) -> usize {
        self.arity
    }

    pub fn holds(&self, variable: Variable) -> bool {
        self.positions.contains_key(&variable)
    }

    pub fn variables(&self) -> impl Iterator<Item = Variable> {
        self.positions.keys().copied()
    }

    /// Applies an operator that keeps every column and appends `added`.
    pub fn extend(&mut self, added: &[Variable], operator: impl FnOnce(Relation) -> Relation) {
        self.relation = operator(self.relation.take());
        self.positions.extend(added.iter().copied().zip(self.arity..));
        self.arity += added.len();
    }

    /// Keeps only the first `arity` columns.
    pub fn truncate(&mut self, arity: usize) {
        self.relation = self.relation.take().project((0..arity).collect());
        self.positions.retain(|_, at| *at < arity);
        self.arity = arity;
    }

    /// Puts the columns of `right` after these.
    fn combine(&mut self, right: Self, operator: impl FnOnce(Relation, Relation) -> Relation) {
        self.relation = operator(self.relation.take(), right.relation);
        self.order.is_sorted |= self.arity == 0 && right.order.is_sorted;
        self.order.then(right.order);
        self.positions.extend(right.positions.into_iter().map(|(variable, at)| (variable, self.arity + at)));
        self.arity += right.arity;
    }

    /// `on` must have no pending definitions.
    pub fn join(&mut self, right: Self, kind: JoinKind, mut on: Vec<Scalar>) {
        for condition in &mut on {
            self.locate(condition);
            right.locate_from(self.arity, condition);
        }
        self.combine(right, |left, right| left.join(right, kind, on));
    }

    /// Joins each row with `right` as that row sees it.
    pub fn apply(&mut self, variables: &Variables, mut right: Self, kind: ApplyKind) {
        self.capture(variables, &mut right.relation);
        self.combine(right, |left, right| left.apply(right, kind));
    }

    /// Whether `other` reads any of these rows' variables.
    pub fn is_read_by(&self, other: &Self) -> bool {
        Variable::free_in(&other.relation).into_iter().any(|variable| self.holds(variable))
    }

    /// Makes `subquery` ready to be applied to these rows.
    fn capture(&self, variables: &Variables, subquery: &mut Relation) {
        subquery.visit_scalars_mut(0, &mut |part, level| {
            if let Some(variable) = Variable::of(part)
                && let Some(&column) = self.positions.get(&variable)
            {
                *part = Scalar::Outer { level, column, ty: variables[variable].ty.clone() };
            }
        });
    }

    /// Replaces the variables that these rows hold by their columns.
    pub fn locate(&self, scalar: &mut Scalar) {
        self.locate_from(0, scalar);
    }

    /// The same, for a row in which these columns start at `offset`.
    pub fn locate_from(&self, offset: usize, scalar: &mut Scalar) {
        scalar.visit_mut(&mut |part| {
            if let Some(column) = Variable::of(part).and_then(|variable| self.positions.get(&variable)) {
                *part = Scalar::Column(offset + column);
            }
        });
    }

    /// Makes `scalar` an expression over these rows, adding the columns that it needs.
    pub fn lower(&mut self, variables: &mut Variables, scalar: &mut Scalar) {
        self.compute(variables, scalar, None);
        self.locate(scalar);
    }

    /// Keeps the rows for which every condition holds. Subqueries see only the rows that passed the rest.
    pub fn filter(&mut self, variables: &mut Variables, conditions: Vec<Scalar>) {
        let (pending, mut plain): (Vec<_>, Vec<_>) = conditions.into_iter().partition(|it| variables.is_pending(it));
        plain.iter_mut().for_each(|condition| self.locate(condition));
        self.extend(&[], |relation| relation.filter(plain));
        for mut condition in pending {
            self.lower(variables, &mut condition);
            self.extend(&[], |relation| relation.filter(vec![condition]));
        }
    }

    /// Appends a column for `variable`.
    pub fn map(&mut self, variable: Variable, mut value: Scalar) {
        self.locate(&mut value);
        self.extend(&[variable], |relation| relation.map(vec![value]));
    }

    /// The relation with exactly one column for each of `outputs`.
    pub fn select(mut self, variables: &mut Variables, mut outputs: Vec<Scalar>) -> Relation {
        outputs.iter_mut().for_each(|output| self.lower(variables, output));
        self.relation.select(outputs)
    }

    /// Appends a column for each pending definition in `scalar`. Where `guard` is not true, evaluation does not reach
    /// `scalar`, so the definitions must not fail.
    pub fn compute(&mut self, variables: &mut Variables, scalar: &mut Scalar, guard: Option<&Scalar>) {
        if let Some(variable) = Variable::of(scalar) {
            return self.compute_variable(variables, variable, guard);
        }
        // Guards are needed only up to the last part that is pending.
        let pending: Vec<_> = scalar.children().map(|part| variables.is_pending(part)).collect();
        let Some(last) = pending.into_iter().rposition(|is_pending| is_pending) else { return };
        let mut reached = guard.cloned();
        match scalar {
            Scalar::Case(branches, otherwise) => {
                for ((when, then), part) in branches.iter_mut().zip((0..=last).step_by(2)) {
                    self.compute(variables, when, reached.as_ref());
                    if part < last {
                        let holds = Scalar::Coalesce(vec![when.clone(), Scalar::boolean(false)]);
                        *when = self.store(variables, holds, reached.as_ref());
                        self.compute(variables, then, Some(when));
                        reached = Some(self.store(variables, !when.clone(), reached.as_ref()));
                    }
                }
                self.compute(variables, otherwise, reached.as_ref());
            }
            Scalar::Coalesce(values) => {
                for value in &mut values[..last] {
                    self.compute(variables, value, reached.as_ref());
                    *value = self.store(variables, value.clone(), reached.as_ref());
                    reached = Some(self.store(variables, value.clone().is_null(), reached.as_ref()));
                }
                self.compute(variables, &mut values[last], reached.as_ref());
            }
            _ => scalar.children_mut().for_each(|child| self.compute(variables, child, guard)),
        }
    }

    fn compute_variable(&mut self, variables: &mut Variables, variable: Variable, guard: Option<&Scalar>) {
        match variables[variable].definition.take() {
            None => {}
            Some(Definition::Value(mut value)) => {
                self.compute(variables, &mut value, guard);
                self.map(variable, guarded(value, guard));
            }
            Some(Definition::Subquery(mut subquery, kind)) => {
                for operand in Variable::free_in(&subquery) {
                    self.compute_variable(variables, operand, guard);
                }
                subquery = subquery.filter(guard.cloned().into_iter().collect());
                self.apply(variables, Self::new(subquery, &[variable]), kind);
            }
        }
    }

    /// Evaluates `value` once, into a new column. Only a guard is ever read as an outer column, hence the type.
    fn store(&mut self, variables: &mut Variables, value: Scalar, guard: Option<&Scalar>) -> Scalar {
        let variable = variables.add(Origin::Column, Type::Bool, 0, 0);
        self.map(variable, guarded(value, guard));
        variable.scalar()
    }
}

/// `value` where `guard` is true, and NULL elsewhere.
fn guarded(value: Scalar, guard: Option<&Scalar>) -> Scalar {
    match guard {
        Some(guard) => Scalar::Case(vec![(guard.clone(), value)], Box::new(Scalar::null())),
        None => value,
    }
}

//! Fuses runs of `Map`, `Filter` and `Project` into one [`Linear`], and that into the operator below.

use freshet_expr::{Linear, Scalar};
use freshet_value::Id;

use super::Lower;
use crate::planner::Planner;
use crate::scalars::{ScalarExt, deduplicated};
use crate::{Plan, Relation};

/// Each builder adds a step that reads the columns produced so far.
pub(super) trait LinearExt: Sized {
    fn map(self, scalars: Vec<Scalar>) -> Self;
    fn filter(self, predicates: Vec<Scalar>) -> Self;
    fn project(self, columns: &[usize]) -> Self;
    fn then(self, next: Self) -> Self;
    /// Applies `self` to the first columns of a row, and `other` to those after them.
    fn beside(self, other: Self) -> Self;
    /// The same, for rows that have `arity` columns, of which it reads the first.
    fn widened(self, arity: usize) -> Self;
    /// An expression over the output as one over the input, unless that is too large.
    fn source_of(&self, scalar: &Scalar) -> Option<Scalar>;
    /// For each column of the input, then each map: whether anything reads it.
    fn demand(&self) -> Vec<bool>;
    /// Without the maps that nothing reads.
    fn tidy(self) -> Self;
}

impl LinearExt for Linear {
    fn map(mut self, scalars: Vec<Scalar>) -> Self {
        for scalar in scalars {
            self.maps.push(scalar.renumbered(|column| self.projection[column]));
            self.projection.push(self.input_arity + self.maps.len() - 1);
        }
        self
    }

    fn filter(mut self, predicates: Vec<Scalar>) -> Self {
        let placed = predicates.into_iter().map(|predicate| predicate.renumbered(|column| self.projection[column]));
        self.filters.extend(placed);
        self
    }

    fn project(self, columns: &[usize]) -> Self {
        Self { projection: columns.iter().map(|&column| self.projection[column]).collect(), ..self }
    }

    fn then(self, next: Self) -> Self {
        self.map(next.maps).filter(next.filters).project(&next.projection).tidy()
    }

    fn beside(self, other: Self) -> Self {
        let mut both = Self::identity(self.input_arity + other.input_arity);
        let (inputs, mut outputs, mut start) = (both.projection.clone(), Vec::new(), 0);
        for part in [self, other] {
            both.projection = inputs[start..start + part.input_arity].to_vec();
            start += part.input_arity;
            both = both.map(part.maps).filter(part.filters).project(&part.projection);
            outputs.append(&mut both.projection);
        }
        Self { projection: outputs, ..both }
    }

    fn widened(self, arity: usize) -> Self {
        Self { projection: (0..self.input_arity).collect(), ..Self::identity(arity) }.then(self)
    }

    fn source_of(&self, scalar: &Scalar) -> Option<Scalar> {
        scalar.clone().renumbered(|column| self.projection[column]).inlined(self.input_arity, &self.maps)
    }

    fn demand(&self) -> Vec<bool> {
        fn mark(scalar: &Scalar, read: &mut [bool]) {
            scalar.visit(&mut |node| node.as_column().into_iter().for_each(|column| read[column] = true));
        }
        let mut read = vec![false; self.input_arity + self.maps.len()];
        self.projection.iter().for_each(|&column| read[column] = true);
        self.filters.iter().for_each(|filter| mark(filter, &mut read));
        for (position, scalar) in self.maps.iter().enumerate().rev() {
            if read[self.input_arity + position] {
                mark(scalar, &mut read);
            }
        }
        read
    }

    fn tidy(mut self) -> Self {
        self.filters = deduplicated(self.filters);
        if self.maps.is_empty() {
            return self;
        }
        let read = self.demand();
        let kept: Vec<_> = (0..read.len()).filter(|&column| column < self.input_arity || read[column]).collect();
        let place = |column| kept.partition_point(|&other| other < column);
        let mut is_read = read[self.input_arity..].iter();
        self.maps.retain(|_| is_read.next() == Some(&true));
        self.maps.iter_mut().chain(&mut self.filters).for_each(|scalar| scalar.renumber(place));
        self.projection.iter_mut().for_each(|column| *column = place(*column));
        self
    }
}

impl Planner<'_> {
    /// Splits a relation into its last row-by-row steps, and what they read. A dataflow's filter on the clock is not
    /// such a step.
    pub(super) fn peel(&self, relation: Relation) -> (Linear, Relation) {
        match relation {
            Relation::Map { input, scalars } => self.peel_under(*input, |linear| linear.map(scalars)),
            Relation::Project { input, columns } => self.peel_under(*input, |linear| linear.project(&columns)),
            Relation::Filter { input, predicates }
                if !(self.is_dataflow() && predicates.iter().any(Scalar::reads_clock)) =>
            {
                self.peel_under(*input, |linear| linear.filter(predicates))
            }
            core => (Linear::identity(core.arity()), core),
        }
    }

    fn peel_under(&self, input: Relation, step: impl FnOnce(Linear) -> Linear) -> (Linear, Relation) {
        let (linear, core) = self.peel(input);
        (step(linear), core)
    }

    /// The object and the steps of a relation that only reads one, row by row.
    pub(super) fn as_scan(&self, relation: &Relation) -> Option<(Id, Linear)> {
        match matches!(relation.core(), Relation::Get { .. }).then(|| self.peel(relation.clone()))? {
            (linear, Relation::Get { id, .. }) => Some((id, linear)),
            _ => None,
        }
    }
}

/// `linear` applied to the rows of `plan`.
pub(super) fn on_top<X: Lower>(mut plan: Plan<X>, linear: Linear) -> Plan<X> {
    if linear.is_identity() {
        return plan;
    }
    let own = match &mut plan {
        Plan::Read { linear, .. } | Plan::Linear { linear, .. } | Plan::Expand { linear, .. } => Some(linear),
        Plan::Own(own) => own.last_step(&linear),
        _ => None,
    };
    let Some(own) = own else { return Plan::Linear { input: Box::new(plan), linear: linear.tidy() } };
    *own = std::mem::replace(own, Linear::identity(0)).then(linear);
    plan
}

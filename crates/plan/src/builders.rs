//! Builders for [`Relation`]. Each leaves out an operator that would do nothing.

use freshet_expr::{Aggregate, Scalar, SortKey, TableFunction, Window};

use crate::{ApplyKind, JoinKind, LocalId, Query, Relation};

impl Relation {
    /// One row with no columns: what a query without FROM reads.
    pub fn unit() -> Self {
        Self::Values { rows: vec![Vec::new()], arity: 0 }
    }

    pub fn empty(arity: usize) -> Self {
        Self::Values { rows: Vec::new(), arity }
    }

    pub fn is_unit(&self) -> bool {
        matches!(self, Self::Values { rows, arity: 0 } if rows.len() == 1)
    }

    /// Whether this is literally a relation without rows.
    pub fn is_empty(&self) -> bool {
        matches!(self, Self::Values { rows, .. } if rows.is_empty())
    }

    /// Moves the relation out, for a rewrite in place.
    pub fn take(&mut self) -> Self {
        std::mem::replace(self, Self::empty(0))
    }

    pub fn map(self, scalars: Vec<Scalar>) -> Self {
        match self {
            input if scalars.is_empty() => input,
            Self::Map { input, scalars: mut earlier } => {
                earlier.extend(scalars);
                Self::Map { input, scalars: earlier }
            }
            input => Self::Map { input: Box::new(input), scalars },
        }
    }

    pub fn filter(self, predicates: Vec<Scalar>) -> Self {
        if predicates.is_empty() { self } else { Self::Filter { input: Box::new(self), predicates } }
    }

    pub fn project(self, columns: Vec<usize>) -> Self {
        match self {
            Self::Project { input, columns: inner } => input.project(columns.iter().map(|&at| inner[at]).collect()),
            input if columns.iter().copied().eq(0..columns.len()) && columns.len() == input.arity() => input,
            input => Self::Project { input: Box::new(input), columns },
        }
    }

    /// Exactly one column for each of `outputs`, which read the input's columns.
    pub fn select(self, outputs: Vec<Scalar>) -> Self {
        let arity = self.arity();
        let mut scalars = Vec::new();
        let place = |output| match output {
            Scalar::Column(column) => column,
            computed => {
                scalars.push(computed);
                arity + scalars.len() - 1
            }
        };
        let columns = outputs.into_iter().map(place).collect();
        self.map(scalars).project(columns)
    }

    pub fn expand(self, function: TableFunction) -> Self {
        Self::Expand { input: Box::new(self), function }
    }

    pub fn join(self, right: Self, kind: JoinKind, on: Vec<Scalar>) -> Self {
        match kind {
            JoinKind::Inner if on.is_empty() && self.is_unit() => right,
            JoinKind::Inner if on.is_empty() && right.is_unit() => self,
            _ => Self::Join { left: Box::new(self), right: Box::new(right), kind, on },
        }
    }

    pub fn apply(self, subquery: Self, kind: ApplyKind) -> Self {
        Self::Apply { input: Box::new(self), subquery: Box::new(subquery), kind }
    }

    pub fn reduce(self, group: Vec<Scalar>, aggregates: Vec<Aggregate>) -> Self {
        Self::Reduce { input: Box::new(self), group, aggregates }
    }

    pub fn distinct(self) -> Self {
        let group = (0..self.arity()).map(Scalar::Column).collect();
        self.reduce(group, Vec::new())
    }

    pub fn window(self, window: Window) -> Self {
        Self::Window { input: Box::new(self), window }
    }

    pub fn top_k(self, group: Vec<Scalar>, order: Vec<SortKey>, limit: Option<Scalar>, offset: Option<Scalar>) -> Self {
        Self::TopK { input: Box::new(self), group, order, limit, offset }
    }

    /// UNION ALL. A chain of them is one operator.
    pub fn union(self, other: Self) -> Self {
        let mut inputs = match self {
            Self::Union { inputs } => inputs,
            first => vec![first],
        };
        inputs.push(other);
        Self::Union { inputs }
    }

    /// EXCEPT ALL.
    pub fn except(self, other: Self) -> Self {
        Self::Except { left: Box::new(self), right: Box::new(other) }
    }

    /// `body`, in which `id` names this relation.
    pub fn let_in(self, id: LocalId, body: Self) -> Self {
        Self::Let { id, value: Box::new(self), body: Box::new(body) }
    }
}

impl Query {
    /// The query's columns in no particular order: what a view of it holds.
    pub fn into_relation(self) -> Relation {
        self.relation.project((0..self.columns.len()).collect())
    }

    /// As much of its order as its own columns tell.
    pub fn visible_order(&self) -> Vec<SortKey> {
        let is_visible = |key: &&SortKey| key.value.as_column().is_some_and(|at| at < self.columns.len());
        self.order.iter().take_while(is_visible).cloned().collect()
    }

    /// The query's columns under a `TopK` that puts them in its order.
    pub(crate) fn into_ordered(mut self) -> Relation {
        if !self.order.is_empty() {
            self.relation = self.relation.top_k(Vec::new(), std::mem::take(&mut self.order), None, None);
        }
        self.into_relation()
    }
}

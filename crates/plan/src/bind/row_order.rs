//! The order in which PostgreSQL would meet a query's rows, where that is certain.
//!
//! A relation has no order, but users rely on a sorted subquery staying sorted, and on `array_agg` over `unnest` keeping
//! the array's order. So such an order is carried along as columns, and becomes the ORDER BY of whatever has none and
//! could tell. The optimizer drops the columns where nothing reads them.

use freshet_expr::{Scalar, SortKey};
use freshet_value::{Order, Type};

use super::Binder;
use super::output::Outputs;
use super::query::Table;
use super::rows::Rows;
use super::variable::{Origin, Typed, Variable};

/// Joins add their keys up, so that each level of a query could double them.
const MAX_INHERITED_KEYS: usize = 32;

#[derive(Clone, Default)]
pub(super) struct RowOrder {
    /// Columns of a [`Table`], or variables of [`Rows`].
    pub keys: Vec<SortKey>,
    /// Whether it starts with an ORDER BY that holds for all the rows. If not, it is worth no sort of its own: it
    /// follows the positions in a VALUES list or a function's result, or holds only for each row of a join's left side.
    pub is_sorted: bool,
}

impl RowOrder {
    pub fn sorted(keys: Vec<SortKey>) -> Self {
        Self { is_sorted: !keys.is_empty(), keys }
    }

    pub fn by_position(position: Scalar) -> Self {
        Self { keys: vec![SortKey { value: position, order: Order::ASCENDING }], is_sorted: false }
    }

    /// Lets `inner` settle the ties.
    pub fn then(&mut self, inner: Self) {
        self.keys.extend(inner.keys.into_iter().take(MAX_INHERITED_KEYS.saturating_sub(self.keys.len())));
    }

    /// The keys that are worth a sort.
    pub fn into_sort(self) -> Vec<SortKey> {
        if self.is_sorted { self.keys } else { Vec::new() }
    }

    /// The same order, for columns that have become `variables`.
    pub fn over(mut self, variables: &[Variable]) -> Self {
        let variable = |key: &SortKey| variables.get(key.value.as_column()?).copied();
        let keys = self.keys.iter().map_while(|key| Some(SortKey { value: variable(key)?.scalar(), order: key.order }));
        self.keys = keys.collect();
        self
    }

    /// The same order, as columns of `outputs`, which gains those that it lacks.
    pub fn through(mut self, outputs: &mut Outputs) -> Self {
        for key in &mut self.keys {
            let at = outputs.values.iter().position(|output| output.scalar == key.value).unwrap_or_else(|| {
                outputs.values.push(Typed::new(key.value.clone(), Type::Unknown, 0));
                outputs.values.len() - 1
            });
            key.value = Scalar::Column(at);
        }
        self
    }
}

impl Binder<'_> {
    /// A variable for a column that no name reaches.
    pub(super) fn hidden_variable(&mut self) -> Variable {
        self.variables.add(Origin::Column, Type::Unknown, self.depth(), 0)
    }

    /// Brings `table` into sight as `name`.
    pub(super) fn add_table(&mut self, name: &str, table: Table) -> Rows {
        let (mut variables, arity) = (self.name_columns(name, &table.columns), table.relation.arity());
        variables.resize_with(arity, || self.hidden_variable());
        let mut rows = Rows::new(table.relation, &variables);
        rows.order = table.order.over(&variables);
        rows
    }
}

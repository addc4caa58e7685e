//! SELECT: binds every clause, and then builds the operators in the order in which SQL evaluates them.

use freshet_expr::{Scalar, SortKey};
use freshet_sql::ast::{self, Distinct, GroupItem};
use freshet_value::{Column, Datum, Error, Result, SqlState, Type};

use super::Binder;
use super::clause::Clause;
use super::coerce::Need;
use super::expression::start;
use super::output::Outputs;
use super::query::Table;
use super::row_order::RowOrder;
use super::rows::Rows;
use super::variable::{Origin, Typed};

impl Binder<'_> {
    pub(super) fn select(&mut self, select: &ast::Select, query: &ast::Query) -> Result<Table> {
        let order_by = &query.order_by;
        let mut rows = self.bind_from(&select.from)?;
        if select.group_by.iter().any(|item| !matches!(item, GroupItem::Set(_))) {
            rows.variables().for_each(|variable| self.variables[variable].nullable = true);
        }
        self.level.references.clear();
        self.level.clause = Clause::SELECT;
        self.name_windows(&select.windows)?;
        let mut outputs = self.outputs(&select.items)?;
        let reference_count = self.level.references.len();
        let filter = self.conjuncts(select.filter.as_ref(), Clause::WHERE, "WHERE")?;
        self.level.references.truncate(reference_count);
        let mut having = self.conjuncts(select.having.as_ref(), Clause::HAVING, "HAVING")?;
        let mut order = self.order_by(order_by, &mut outputs)?;
        let distinct_on = select.distinct.as_ref().map(|it| self.distinct_keys(it, order_by, &order, &mut outputs));
        let mut distinct_on = distinct_on.transpose()?;
        self.collate_order(&mut order, &mut outputs)?;
        let grouping = self.group_by(select, &mut outputs)?;

        rows.filter(&mut self.variables, filter);
        if let Some(grouping) = grouping {
            let readers = outputs.values.iter_mut().map(|value| &mut value.scalar).chain(&mut having);
            rows = self.reduce(rows, grouping, readers)?;
        }
        rows.filter(&mut self.variables, having);
        self.compute_windows(&mut rows);
        if matches!(select.distinct, Some(Distinct::On(_)))
            && let Some(keys) = distinct_on.take_if(|keys| self.expands_after_sorting(keys, &order, &outputs))
        {
            self.sort_rows(&mut rows, &mut outputs, Some(keys), order.clone());
        }
        self.expand_sets(&mut rows);
        // A sequence numbers the rows in their order.
        let is_numbered = |value: &Typed| value.scalar.contains(&Scalar::is_sequence_call);
        if !order.is_empty() && select.distinct.is_none() && outputs.values.iter().any(is_numbered) {
            self.sort_rows(&mut rows, &mut outputs, None, order.clone());
        }
        let mut order = RowOrder::sorted(order);
        let inherited = std::mem::take(&mut rows.order);
        match &select.distinct {
            Some(Distinct::Rows) => {}
            _ if order_by.is_empty() => order = inherited.through(&mut outputs),
            _ if inherited.is_sorted || query.with_ties => {}
            _ => order.then(inherited.through(&mut outputs)),
        }
        let mut table = self.table(rows, outputs, order);
        table.relation = match (&select.distinct, distinct_on) {
            (Some(Distinct::On(_)), Some(keys)) => {
                table.relation.top_k(keys, table.order.keys.clone(), Some(Scalar::literal(Datum::Int(1))), None)
            }
            (Some(Distinct::Rows), _) => table.relation.distinct(),
            _ => table.relation,
        };
        Ok(table)
    }

    /// Whether set-returning functions run only for the rows that DISTINCT ON keeps. In PostgreSQL they do if the query
    /// is sorted, and by none of them.
    fn expands_after_sorting(&self, keys: &[Scalar], order: &[SortKey], outputs: &Outputs) -> bool {
        let columns = keys.iter().chain(order.iter().map(|key| &key.value)).filter_map(Scalar::as_column);
        let values = columns.map(|at| &outputs.values[at].scalar);
        !order.is_empty()
            && !self.level.set_calls.is_empty()
            && self.find_source(values, Origin::SetFunction, self.depth()).is_none()
    }

    /// ORDER BY, and DISTINCT `on` some keys, before the outputs are computed. Both read those.
    fn sort_rows(&mut self, rows: &mut Rows, outputs: &mut Outputs, on: Option<Vec<Scalar>>, mut order: Vec<SortKey>) {
        let (limit, mut keys) = (on.is_some().then(|| Scalar::literal(Datum::Int(1))), on.unwrap_or_default());
        for key in keys.iter_mut().chain(order.iter_mut().map(|key| &mut key.value)) {
            let Some(Typed { scalar, ty, position, .. }) = key.as_column().map(|at| &mut outputs.values[at]) else {
                continue;
            };
            let variable = self.variables.add(Origin::Column, ty.clone(), self.depth(), *position);
            rows.lower(&mut self.variables, scalar);
            rows.map(variable, std::mem::replace(scalar, variable.scalar()));
            *key = variable.scalar();
            rows.locate(key);
        }
        let mut ties = rows.order.keys.clone();
        ties.iter_mut().for_each(|key| rows.locate(&mut key.value));
        order.extend(ties);
        rows.extend(&[], |relation| relation.top_k(keys, order, limit, None));
        rows.order = RowOrder::default();
    }

    /// The outputs in which no two rows may agree.
    fn distinct_keys(
        &mut self,
        distinct: &Distinct,
        order_by: &[ast::OrderKey],
        order: &[SortKey],
        outputs: &mut Outputs,
    ) -> Result<Vec<Scalar>> {
        let invalid = |message, position| Err(Error::new(SqlState::INVALID_COLUMN_REFERENCE, message).at(position));
        let keys: Vec<_> = match distinct {
            Distinct::On(exprs) => {
                super::check_width(exprs.len())?;
                exprs.iter().map(|expr| self.output_for(expr, outputs, "DISTINCT ON")).collect::<Result<_>>()?
            }
            Distinct::Rows => (0..outputs.names.len()).collect(),
        };
        for &at in &keys {
            outputs.values[at] = self.settle(outputs.values[at].clone())?;
            Need::Equality.check(&outputs.values[at])?;
        }
        let keys: Vec<_> = keys.into_iter().map(Scalar::Column).collect();
        let Some(other) = order.iter().position(|key| !keys.contains(&key.value)) else { return Ok(keys) };
        let Distinct::On(exprs) = distinct else {
            let message = "for SELECT DISTINCT, ORDER BY expressions must appear in select list";
            return invalid(message, start(&order_by[other].expr));
        };
        match keys.iter().position(|key| order[..other].iter().all(|leading| leading.value != *key)) {
            Some(at) => {
                invalid("SELECT DISTINCT ON expressions must match initial ORDER BY expressions", start(&exprs[at]))
            }
            None => Ok(keys),
        }
    }

    /// Computes `outputs` from `rows`, and nothing else.
    pub(super) fn table(&mut self, rows: Rows, outputs: Outputs, order: RowOrder) -> Table {
        let (mut columns, mut values) = (Vec::new(), Vec::new());
        for (at, (name, value)) in outputs.names.into_iter().zip(&outputs.values).enumerate() {
            let nullable = self.variables.is_nullable(&value.scalar);
            columns.push(Column {
                nullable,
                collation: value.collation,
                ..Column::new(name, value.declared_type().clone())
            });
            let scalar = if value.ty == Type::Unknown { value.scalar.clone() } else { Scalar::Column(at) };
            values.push(Typed::of_column(scalar, &columns[at], value.position));
        }
        let relation = rows.select(&mut self.variables, outputs.values.into_iter().map(|value| value.scalar).collect());
        Table { relation, columns, values, order }
    }
}

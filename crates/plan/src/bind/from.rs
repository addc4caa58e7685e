//! The items of FROM. Binding one gives its rows, and leaves its ranges in the current level.

use std::sync::Arc;

use freshet_sql::ast::{self, FromKind};
use freshet_value::{Column, Error, Result, SqlState};

use super::row_order::RowOrder;
use super::rows::Rows;
use super::scope::{Range, bare_columns};
use super::variable::Variable;
use super::{Binder, check_width};
use crate::{Relation, Shape};

impl Binder<'_> {
    /// The product of `items`, each of which may read those before it.
    pub(super) fn bind_from(&mut self, items: &[ast::FromItem]) -> Result<Rows> {
        let mut rows = Rows::unit();
        for item in items {
            let first_range = self.level.ranges.len();
            let right = self.bind_item(item)?;
            self.check_range_names(0, first_range)?;
            self.inner_join(&mut rows, right, Vec::new());
        }
        Ok(rows)
    }

    pub(super) fn bind_item(&mut self, item: &ast::FromItem) -> Result<Rows> {
        let alias = item.alias.as_ref();
        let first_range = self.level.ranges.len();
        let rows = match &item.kind {
            FromKind::Join(join) => {
                let rows = self.join(join)?;
                if alias.is_some() {
                    let columns = bare_columns(&self.level.ranges.split_off(first_range)).cloned().collect();
                    self.level.ranges.push(Range { columns, ..Range::default() });
                }
                rows
            }
            FromKind::Relation(name) => self.named_relation(name).map_err(|error| error.at(item.position))?,
            FromKind::Subquery { lateral, query } => {
                self.count_relation(item.position)?;
                let first_visible = if *lateral { 0 } else { first_range };
                let table = self.seeing_from(first_visible, |binder| binder.query(query))?;
                self.add_table("unnamed_subquery", table)
            }
            FromKind::Functions { calls, ordinality } => {
                self.count_relation(item.position)?;
                self.functions(calls, *ordinality, alias)?
            }
        };
        if let Some(range) = self.level.ranges.last_mut() {
            check_width(range.columns.len())?;
            match alias {
                Some(alias) => range.rename(&alias.name, &alias.columns)?,
                None if matches!(item.kind, FromKind::Subquery { .. }) => range.name = None,
                None => {}
            }
        }
        Ok(rows)
    }

    fn named_relation(&mut self, name: &ast::Name) -> Result<Rows> {
        self.count_relation(name.position())?;
        match self.common_table(name)? {
            Some(table) => {
                let rows = self.add_table(name.last(), table);
                if let Some(count) = self.carried_columns(name) {
                    self.set_earlier_aside(count);
                }
                Ok(rows)
            }
            None => self.shape(name).map(|shape| self.add_shape(&shape).0),
        }
    }

    pub(super) fn shape(&self, name: &ast::Name) -> Result<Arc<Shape>> {
        let names = self.names.ok_or_else(|| Error::internal("a relation in a lone expression"))?;
        names.relation(name).map_err(|error| error.at(name.position()))
    }

    /// Brings a relation of the catalog into sight.
    pub(super) fn add_shape(&mut self, shape: &Shape) -> (Rows, Vec<Variable>) {
        let relation = Relation::Get { id: shape.id, arity: shape.columns.len() };
        let (mut rows, variables) = self.add_range(&shape.name, relation, &shape.columns);
        variables.iter().zip(0..).for_each(|(variable, at)| self.variables[*variable].column = Some((shape.id, at)));
        rows.order = RowOrder::sorted(shape.order.clone()).over(&variables);
        if let Some(range) = self.level.ranges.last_mut() {
            range.schema = Some(shape.schema.clone());
            range.stored = Some((shape.id, range.columns.clone()));
            range.columns.retain(|column| !column.name.is_empty());
            range.primary_key = shape.primary_key.iter().map(|&at| variables[at]).collect();
        }
        (rows, variables)
    }

    /// Brings `relation` into sight as `name`, with a new variable for each of its columns.
    pub(super) fn add_range(&mut self, name: &str, relation: Relation, columns: &[Column]) -> (Rows, Vec<Variable>) {
        let variables = self.name_columns(name, columns);
        (Rows::new(relation, &variables), variables)
    }

    pub(super) fn name_columns(&mut self, name: &str, columns: &[Column]) -> Vec<Variable> {
        let variables = self.add_columns(columns);
        self.level.ranges.push(Range::new(name, columns, &variables));
        variables
    }

    pub(super) fn add_columns(&mut self, columns: &[Column]) -> Vec<Variable> {
        let depth = self.depth();
        columns.iter().map(|column| self.variables.add_column(column, depth)).collect()
    }

    /// Checks that no range from `middle` on has the name of one in `start..middle`.
    pub(super) fn check_range_names(&self, start: usize, middle: usize) -> Result<()> {
        let (earlier, later) = self.level.ranges[start..].split_at(middle - start);
        let repeated = later.iter().find(|range| earlier.iter().any(|other| range.conflicts_with(other)));
        match repeated.and_then(|range| range.name.as_ref()) {
            Some(name) => {
                Err(Error::new(SqlState::DUPLICATE_ALIAS, format!("table name \"{name}\" specified more than once")))
            }
            None => Ok(()),
        }
    }
}

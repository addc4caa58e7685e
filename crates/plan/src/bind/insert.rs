//! INSERT, with its defaults and ON CONFLICT.

use std::collections::HashSet;

use freshet_expr::Scalar;
use freshet_sql::ast::{self, ConflictAction, ConflictTarget, ExprKind, Overriding, QueryBody};
use freshet_value::{Column, Error, Result, SqlState, Type};

use super::clause::Clause;
use super::expression::start;
use super::query::check_row_lengths;
use super::rows::Rows;
use super::variable::{Typed, Variable};
use super::write::Target;
use super::{Binder, syntax_error};
use crate::{Action, ColumnDefault, ConflictUpdate, OnConflict, Relation, UniqueKey, Write};

/// The columns that an INSERT lists, and its OVERRIDING.
type Listed<'i> = (&'i [ast::Identifier], Option<Overriding>);

/// How the values of a source row become a row of [`Action::Insert`].
struct Layout<'t> {
    target: &'t Target,
    /// For each column of the table, the position of its value in a source row.
    sources: Vec<Option<usize>>,
    overriding: Option<Overriding>,
}

impl<'t> Layout<'t> {
    /// For source rows whose values are written at `positions`.
    fn new(target: &'t Target, (columns, overriding): Listed, positions: &[usize]) -> Result<Self> {
        let mut sources = vec![None; target.shape.columns.len()];
        for (at, name) in columns.iter().enumerate() {
            if sources[target.column(name)?].replace(at).is_some() {
                let message = format!("column \"{}\" specified more than once", name.text);
                return Err(Error::new(SqlState::DUPLICATE_COLUMN, message).at(name.position));
            }
        }
        if columns.is_empty() {
            sources.iter_mut().zip(0..positions.len()).for_each(|(source, at)| *source = Some(at));
        }
        if let Some(&position) = positions.get(sources.iter().flatten().count()) {
            return Err(syntax_error("INSERT has more expressions than target columns", position));
        }
        if let Some(column) = columns.get(positions.len()) {
            return Err(syntax_error("INSERT has more target columns than expressions", column.position));
        }
        Ok(Self { target, sources, overriding })
    }
}

impl Binder<'_> {
    pub(super) fn insert(&mut self, insert: &ast::Insert) -> Result<Write> {
        let target = self.target(&insert.table, "insert into")?;
        let rows = match &insert.source {
            None => self.inserted_values(&target, insert, &[Vec::new()])?,
            Some(ast::Query {
                with: None, body: QueryBody::Values(rows), order_by, limit: None, offset: None, ..
            }) if order_by.is_empty() => self.inserted_values(&target, insert, rows)?,
            Some(query) => {
                let table = self.unsettled_query(query, None)?;
                let positions: Vec<_> = table.values.iter().map(|value| value.position).collect();
                let layout = Layout::new(&target, (&insert.columns, insert.overriding), &positions)?;
                let row = self.inserted_row(&layout, |_, at| Ok(Some(table.values[at].clone())))?;
                // Serial numbers are given in the query's order.
                let is_numbered = row.len() > target.shape.columns.len() && table.order.is_sorted;
                let mut rows = table.relation;
                if is_numbered {
                    rows = rows.top_k(Vec::new(), table.order.keys, None, None);
                }
                rows.select(row)
            }
        };
        let (stored, mut variables) = self.add_target(&target, insert.table.alias.as_ref())?;
        let on_conflict = insert.on_conflict.as_ref().map(|it| self.on_conflict(&target, it, &stored, &variables));
        let action = Action::Insert { on_conflict: on_conflict.transpose()? };
        let mut returning = self.returning(&insert.returning)?;
        let update = if let Action::Insert { on_conflict: Some(it) } = &action { it.update.as_ref() } else { None };
        let is_late = |at| update.is_some() || !matches!(target.default(at), Some(ColumnDefault::Value(_)));
        self.check_returned_subqueries(&target, &variables, &returning, is_late)?;
        let existing = (0..variables.len()).map(Scalar::Column);
        let replaced = update.map(|update| target.replaced(existing, &update.row)).unwrap_or_default();
        let reads_table = insert.on_conflict.as_ref().is_some_and(|clause| clause.target.is_some())
            || self.reads_target(&variables, &Rows::unit(), std::iter::empty(), &returning);
        variables.resize_with(rows.arity(), || self.hidden_variable());
        let mut rows = Rows::new(rows, &variables);
        returning.iter_mut().for_each(|(_, scalar)| rows.lower(&mut self.variables, scalar));
        Ok(Write { table: target.shape, action, rows: rows.relation, returning, reads_table, replaced })
    }

    /// Subqueries run with the proposed row, so they cannot read a column that is settled only as it is stored.
    pub(super) fn check_returned_subqueries(
        &self,
        target: &Target,
        columns: &[Variable],
        returning: &[(Column, Scalar)],
        is_late: impl Fn(usize) -> bool,
    ) -> Result<()> {
        let values = returning.iter().flat_map(|(_, scalar)| Variable::all_in(scalar)).map(Variable::scalar);
        let subqueries: Vec<_> = values.filter(|value| self.variables.is_pending(value)).collect();
        let read = self.variables.sources(&subqueries);
        match columns.iter().enumerate().find(|(at, column)| read.contains(column) && is_late(*at)) {
            Some((at, _)) => Err(Error::unsupported(format!(
                "a subquery in RETURNING that reads the column \"{}\" of this write",
                target.shape.columns[at].name
            ))),
            None => Ok(()),
        }
    }

    /// Unlike VALUES elsewhere, each value is cast to its column's type on its own, and may be DEFAULT.
    fn inserted_values(&mut self, target: &Target, insert: &ast::Insert, rows: &[Vec<ast::Expr>]) -> Result<Relation> {
        let width = check_row_lengths(rows)?;
        let positions: Vec<_> = rows.iter().flatten().take(width).map(start).collect();
        let layout = Layout::new(target, (&insert.columns, insert.overriding), &positions)?;
        self.level.clause = if rows.len() == 1 { Clause::LONE_ROW } else { Clause::VALUES };
        let mut rows = rows.iter().map(|row| self.written_row(&layout, row)).collect::<Result<Vec<_>>>()?;
        if self.level.set_calls.is_empty() {
            let arity = rows.first().map_or(0, Vec::len);
            return Ok(self.literal_rows(rows, arity));
        }
        let mut expanded = Rows::unit();
        self.expand_sets(&mut expanded);
        Ok(expanded.select(&mut self.variables, rows.remove(0)))
    }

    pub(super) fn one_inserted_row(
        &mut self,
        target: &Target,
        listed: Listed,
        row: &[ast::Expr],
    ) -> Result<Vec<Scalar>> {
        self.written_row(&Layout::new(target, listed, &Vec::from_iter(row.iter().map(start)))?, row)
    }

    fn written_row(&mut self, layout: &Layout, row: &[ast::Expr]) -> Result<Vec<Scalar>> {
        self.inserted_row(layout, |binder, at| match row[at].kind {
            ExprKind::Default => Ok(None),
            _ => binder.expression(&row[at]).map(Some),
        })
    }

    /// `source` gives the value at a position of the source row, or nothing for DEFAULT.
    fn inserted_row(
        &mut self,
        layout: &Layout,
        mut source: impl FnMut(&mut Self, usize) -> Result<Option<Typed>>,
    ) -> Result<Vec<Scalar>> {
        let mut row = Vec::with_capacity(layout.sources.len());
        let mut generated = Vec::new();
        for (at, column) in layout.target.shape.columns.iter().enumerate() {
            let value = layout.sources[at].map(|position| source(self, position)).transpose()?.flatten();
            let default = layout.target.default(at);
            if let Some(&ColumnDefault::Serial { always }) = default {
                if always && value.is_some() && layout.overriding.is_none() {
                    let message = format!("cannot insert a non-DEFAULT value into column \"{}\"", column.name);
                    let hint = "It is GENERATED ALWAYS: write OVERRIDING SYSTEM VALUE to give it a value.";
                    return Err(Error::new(SqlState::GENERATED_ALWAYS, message).with_hint(hint));
                }
                generated.push(Scalar::boolean(value.is_none() || layout.overriding == Some(Overriding::User)));
            }
            if value.is_some() && layout.target.is_generated(at) {
                let message = format!("cannot insert a non-DEFAULT value into column \"{}\"", column.name);
                return Err(Error::new(SqlState::GENERATED_ALWAYS, message).with_detail("It is a generated column."));
            }
            row.push(match (value, default) {
                (Some(value), _) => self.assign(value, column)?,
                (None, Some(ColumnDefault::Value(default))) => default.clone(),
                (None, _) => Scalar::null(),
            });
        }
        row.extend(generated);
        Ok(row)
    }

    fn on_conflict(
        &mut self,
        target: &Target,
        clause: &ast::OnConflict,
        stored: &Rows,
        existing: &[Variable],
    ) -> Result<OnConflict> {
        let name = self.level.ranges.last().and_then(|range| range.name.clone()).unwrap_or_default();
        let keys = conflict_keys(target, &name, clause.target.as_ref()).map_err(|error| error.at(clause.position))?;
        let ConflictAction::Update { assignments, filter } = &clause.action else {
            return Ok(OnConflict { keys, update: None });
        };
        let columns = &target.shape.columns;
        let (proposed, _) = self.add_range("excluded", Relation::empty(columns.len()), columns);
        let mut update = self.in_clause(Clause::ON_CONFLICT, |binder| -> Result<_> {
            let row = binder.assigned_row(target, existing, assignments)?;
            Ok(ConflictUpdate { row, filter: filter.as_ref().map(|it| binder.boolean(it, "WHERE")).transpose()? })
        })?;
        self.level.ranges.pop();
        for scalar in update.row.iter_mut().chain(&mut update.filter) {
            stored.locate(scalar);
            proposed.locate_from(columns.len(), scalar);
        }
        Ok(OnConflict { keys, update: Some(update) })
    }
}

/// The positions, among the table's keys, of those that `wanted` names. The table goes by `name` there.
fn conflict_keys(target: &Target, name: &str, wanted: Option<&ConflictTarget>) -> Result<Vec<usize>> {
    let keys = target.shape.table.iter().flat_map(|rules| &rules.keys).enumerate();
    let (found, code, message): (Vec<_>, _, _) = match wanted {
        None => return Ok(keys.map(|(at, _)| at).collect()),
        Some(ConflictTarget::Key(parts, filter)) => {
            let bind = |expr: &ast::Expr, ty: Option<&Type>| {
                super::scalar(expr, name, &target.shape.columns, ty, "ON CONFLICT").map(|it| it.0)
            };
            let parts = parts.iter().map(|part| bind(part, None)).collect::<Result<HashSet<_>>>()?;
            let filter = filter.as_ref().map(|filter| bind(filter, Some(&Type::Bool))).transpose()?;
            (
                keys.filter(|(_, key)| is_inferred(key, &parts, filter.as_ref())).collect(),
                SqlState::INVALID_COLUMN_REFERENCE,
                "there is no unique or exclusion constraint matching the ON CONFLICT specification".to_owned(),
            )
        }
        Some(ConflictTarget::Constraint(name)) => (
            keys.filter(|(_, key)| key.name == name.text).collect(),
            SqlState::UNDEFINED_OBJECT,
            format!("constraint \"{}\" for table \"{}\" does not exist", name.text, target.shape.name),
        ),
    };
    if found.is_empty() {
        return Err(Error::new(code, message));
    }
    Ok(found.into_iter().map(|(at, _)| at).collect())
}

/// Whether `key` is on `parts`, and has every row for which `filter` is true.
fn is_inferred(key: &UniqueKey, parts: &HashSet<Scalar>, filter: Option<&Scalar>) -> bool {
    fn terms(filter: Option<&Scalar>) -> HashSet<&Scalar> {
        match filter {
            Some(Scalar::And(all)) => all.iter().flat_map(|term| terms(Some(term))).collect(),
            other => other.into_iter().collect(),
        }
    }
    match &key.computed {
        None => *parts == key.columns.iter().copied().map(Scalar::Column).collect(),
        Some(own) => {
            *parts == own.parts.iter().cloned().collect() && terms(own.filter.as_ref()).is_subset(&terms(filter))
        }
    }
}

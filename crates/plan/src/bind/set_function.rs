//! Functions that return rows, in FROM and in the select list.

use freshet_expr::resolve::{self, Kind};
use freshet_expr::{Scalar, TableCall, TableFunction};
use freshet_sql::ast;
use freshet_value::{Column, Datum, Error, Result, Type};

use super::Binder;
use super::call::check_call;
use super::clause::Clause;
use super::rows::Rows;
use super::scope::Range;
use super::variable::{Origin, Typed, Variable};

impl Binder<'_> {
    fn table_call(&mut self, name: &str, arguments: Vec<Typed>) -> Result<(TableCall, Type)> {
        let (resolved, arguments) = self.overload(arguments, |types| resolve::table_function(name, types))?;
        Ok((TableCall { function: resolved.function, arguments }, resolved.result))
    }

    /// A call in an expression. Several columns make a row value.
    pub(super) fn set_call(&mut self, call: &ast::Call, position: usize) -> Result<(Scalar, Type)> {
        self.level.clause.admit(Origin::SetFunction)?;
        let arguments = self.expressions(&call.arguments)?;
        let (call, ty) = self.table_call(call.name.last(), arguments)?;
        if let Some((variable, _)) = self.level.set_calls.iter().find(|(_, earlier)| *earlier == call) {
            return Ok((variable.scalar(), ty));
        }
        super::check_width(self.level.set_calls.len() + 1)?;
        let variable = self.variables.add(Origin::SetFunction, ty.clone(), self.depth(), position);
        self.level.set_calls.push((variable, call));
        Ok((variable.scalar(), ty))
    }

    /// Expands `rows` by the calls in the query's expressions. They run side by side, after those in their arguments.
    pub(super) fn expand_sets(&mut self, rows: &mut Rows) {
        let calls = std::mem::take(&mut self.level.set_calls);
        self.expand_in_rounds(rows, calls);
    }

    /// The same, for only the calls that `readers` need.
    pub(super) fn expand_sets_for<'s>(&mut self, rows: &mut Rows, readers: impl Iterator<Item = &'s Scalar>) {
        let mut needed = self.variables.sources(readers);
        for (variable, call) in self.level.set_calls.iter().rev() {
            if needed.contains(variable) {
                needed.extend(self.variables.sources(&call.arguments));
            }
        }
        let calls = self.level.set_calls.extract_if(.., |(variable, _)| needed.contains(variable)).collect();
        self.expand_in_rounds(rows, calls);
    }

    fn expand_in_rounds(&mut self, rows: &mut Rows, mut waiting: Vec<(Variable, TableCall)>) {
        while !waiting.is_empty() {
            let unexpanded: Vec<_> = waiting.iter().map(|(variable, _)| *variable).collect();
            let is_ready = |(_, call): &mut (Variable, TableCall)| {
                !self.variables.sources(&call.arguments).iter().any(|source| unexpanded.contains(source))
            };
            let (results, calls): (Vec<_>, Vec<_>) = waiting.extract_if(.., is_ready).unzip();
            let columns: Vec<_> = calls.iter().map(|call| self.add_columns(&call.function.columns())).collect();
            self.expand(rows, TableFunction { calls, ordinality: false }, &columns.concat());
            for (result, columns) in results.into_iter().zip(columns) {
                let mut fields: Vec<_> = columns.into_iter().map(Variable::scalar).collect();
                rows.map(result, if fields.len() == 1 { fields.remove(0) } else { Scalar::record(fields) });
            }
        }
    }

    fn expand(&mut self, rows: &mut Rows, mut function: TableFunction, columns: &[Variable]) {
        function.scalars_mut().for_each(|argument| rows.lower(&mut self.variables, argument));
        rows.extend(columns, |relation| relation.expand(function));
    }

    /// An item of FROM. The caller applies the alias, except that it also names a lone column.
    pub(super) fn functions(
        &mut self,
        calls: &[ast::Call],
        ordinality: bool,
        alias: Option<&ast::Alias>,
    ) -> Result<Rows> {
        if let Some(ty) = alias.and_then(|alias| alias.types.first()) {
            return Err(Error::unsupported("a column definition list").at(ty.name.position()));
        }
        let (mut columns, source) = self.in_clause(Clause::FUNCTION, |binder| binder.function_source(calls))?;
        let name = calls.first().map_or("", |call| call.name.last());
        let is_lone = columns.len() == 1;
        if let (Some(alias), [column]) = (alias, columns.as_mut_slice())
            && column.name == name
        {
            column.name.clone_from(&alias.name.text);
        }
        columns.extend(ordinality.then(|| Column::new("ordinality", Type::Int8).not_null()));
        let variables = self.add_columns(&columns);
        let mut rows = Rows::unit();
        match source {
            Source::Sets(calls) => self.expand(&mut rows, TableFunction { calls, ordinality }, &variables),
            Source::Value(value) => {
                for (&variable, mut value) in variables.iter().zip([value, Scalar::literal(Datum::Int(1))]) {
                    rows.lower(&mut self.variables, &mut value);
                    rows.map(variable, value);
                }
            }
        }
        self.level.ranges.push(Range { is_value: is_lone && !ordinality, ..Range::new(name, &columns, &variables) });
        Ok(rows)
    }

    fn function_source(&mut self, calls: &[ast::Call]) -> Result<(Vec<Column>, Source)> {
        let mut sets = Vec::new();
        for call in calls {
            let (name, position) = (call.name.last(), call.name.position());
            let here = |error: Error| error.at(position);
            if check_call(call).map_err(here)? != Some(Kind::Table) {
                let (value, ty) = self.call(call, position).map_err(here)?;
                return match calls {
                    [_] => Ok((vec![Column::new(name, ty)], Source::Value(value))),
                    _ => Err(here(Error::unsupported("a function that returns no set among several in ROWS FROM"))),
                };
            }
            let argument_lists = match self.expressions(&call.arguments)? {
                arrays if name == "unnest" && arrays.len() > 1 => arrays.into_iter().map(|it| vec![it]).collect(),
                arguments => vec![arguments],
            };
            for arguments in argument_lists {
                sets.push(self.table_call(name, arguments).map_err(here)?.0);
            }
        }
        Ok((sets.iter().flat_map(|call| call.function.columns()).collect(), Source::Sets(sets)))
    }
}

/// What the functions of an item of FROM return.
enum Source {
    Sets(Vec<TableCall>),
    /// An ordinary function makes one row.
    Value(Scalar),
}

//! What a name means: the items of FROM that are in sight, in this query and in those around it.

use std::collections::HashMap;

use freshet_expr::{Aggregate, Scalar, TableCall, Window};
use freshet_sql::ast;
use freshet_value::{Column, Error, Id, Result, SqlState, Type};

use super::Binder;
use super::clause::Clause;
use super::variable::{Typed, Variable};
use super::window::WindowDefinition;
use crate::{LocalId, Relation};

/// An item of FROM, as expressions see it.
#[derive(Clone, Default)]
pub(super) struct Range {
    /// Absent for the columns of a join with USING, which cannot be qualified.
    pub name: Option<String>,
    /// The relation's schema, unless it has an alias.
    pub schema: Option<String>,
    /// The name of the relation that an alias hides.
    pub hidden_name: Option<String>,
    pub columns: Vec<RangeColumn>,
    /// For a relation of the catalog, all the columns of its shape, whose names in its whole row no alias changes.
    pub stored: Option<(Id, Vec<RangeColumn>)>,
    /// A join has taken over its columns, so only a qualified name finds them here.
    pub qualified_only: bool,
    /// Empty if it has none.
    pub primary_key: Vec<Variable>,
    pub presence: Presence,
    /// A function with one column: its whole row is that column's value.
    pub is_value: bool,
}

#[derive(Clone)]
pub(super) struct RangeColumn {
    pub name: String,
    pub value: Scalar,
    pub ty: Type,
}

/// Tells a row of NULLs from no row, for a reference to a whole row.
#[derive(Clone, Copy, Default)]
pub(super) enum Presence {
    #[default]
    Always,
    /// An outer join may leave it out, and nothing says when. See [`Binder::marks_rows`].
    Unmarked,
    /// It is left out where this variable is NULL.
    Marked(Variable),
}

/// One query: its names, and what its expressions have asked of it so far.
#[derive(Default)]
pub(super) struct Level {
    pub ranges: Vec<Range>,
    /// The ranges before this one are out of sight.
    pub first_visible: usize,
    pub clause: Clause,
    /// Where each column was named outside an aggregate.
    pub references: Vec<(Variable, usize)>,
    /// Their variables are in the order in which they were written.
    pub aggregates: HashMap<Aggregate, Variable>,
    /// The calls of `grouping`, with their arguments.
    pub groupings: Vec<(Variable, Vec<Typed>)>,
    pub named_windows: Vec<(String, WindowDefinition)>,
    /// The PARTITION BY and ORDER BY clauses of its windows, by their spellings.
    pub window_clauses: Vec<(Vec<String>, Vec<Typed>)>,
    /// With a variable for each of a window's calls.
    pub windows: Vec<(Vec<Variable>, Window)>,
    pub set_calls: Vec<(Variable, TableCall)>,
    /// Relations that its subqueries read more than once.
    pub shared: Vec<(LocalId, Relation)>,
    /// Its FROM has the working table of a recursive query.
    pub is_recursive_term: bool,
}

impl Level {
    fn visible(&self) -> &[Range] {
        &self.ranges[self.first_visible..]
    }

    /// The columns that a bare name can mean, in the order of `*`.
    pub fn bare_columns(&self) -> impl Iterator<Item = &RangeColumn> {
        bare_columns(self.visible())
    }
}

pub(super) fn bare_columns(ranges: &[Range]) -> impl Iterator<Item = &RangeColumn> {
    ranges.iter().filter(|range| !range.qualified_only).flat_map(|range| &range.columns)
}

impl Range {
    pub fn new(name: &str, columns: &[Column], variables: &[Variable]) -> Self {
        let column = |(column, variable): (&Column, &Variable)| RangeColumn {
            name: column.name.clone(),
            value: variable.scalar(),
            ty: column.ty.clone(),
        };
        Self {
            name: Some(name.to_owned()),
            columns: columns.iter().zip(variables).map(column).collect(),
            ..Self::default()
        }
    }

    /// Gives it the name of `alias`, and its first columns the names that `alias` lists.
    pub fn rename(&mut self, name: &ast::Identifier, columns: &[ast::Identifier]) -> Result<()> {
        self.hidden_name = self.name.replace(name.text.clone());
        self.schema = None;
        let owner = || format!("table \"{}\"", name.text);
        rename_columns(self.columns.iter_mut().map(|column| &mut column.name), columns, owner)
    }

    fn answers_to(&self, qualifiers: &[String]) -> bool {
        match qualifiers {
            [name] => self.name.as_ref() == Some(name),
            [.., schema, name] => self.name.as_ref() == Some(name) && self.schema.as_ref() == Some(schema),
            [] => false,
        }
    }

    /// Whether no qualifier could tell the two apart.
    pub fn conflicts_with(&self, other: &Self) -> bool {
        let differ_in_schema = self.schema.is_some() && other.schema.is_some() && self.schema != other.schema;
        self.name.is_some() && self.name == other.name && !differ_in_schema
    }
}

pub(super) fn rename_columns<'c>(
    names: impl ExactSizeIterator<Item = &'c mut String>,
    aliases: &[ast::Identifier],
    owner: impl FnOnce() -> String,
) -> Result<()> {
    if aliases.len() > names.len() {
        let (available, specified) = (names.len(), aliases.len());
        let message = format!("{} has {available} columns available but {specified} columns specified", owner());
        return Err(Error::new(SqlState::INVALID_COLUMN_REFERENCE, message));
    }
    names.zip(aliases).for_each(|(name, alias)| name.clone_from(&alias.text));
    Ok(())
}

/// The one column called `name`, if there is any.
fn only_column<'c>(columns: impl Iterator<Item = &'c RangeColumn>, name: &str) -> Result<Option<&'c RangeColumn>> {
    let mut found = columns.filter(|column| column.name == name);
    match (found.next(), found.next()) {
        (column, None) => Ok(column),
        _ => Err(Error::new(SqlState::AMBIGUOUS_COLUMN, format!("column reference \"{name}\" is ambiguous"))),
    }
}

impl Binder<'_> {
    /// From the innermost outwards.
    pub(super) fn levels(&self) -> impl Iterator<Item = &Level> {
        std::iter::once(&self.level).chain(self.outer_levels.iter().rev())
    }

    pub(super) fn depth(&self) -> usize {
        self.outer_levels.len()
    }

    pub(super) fn level_at(&mut self, depth: usize) -> &mut Level {
        self.outer_levels.get_mut(depth).unwrap_or(&mut self.level)
    }

    /// Runs `bind` in a query of its own, inside the current one.
    pub(super) fn nested<T>(&mut self, bind: impl FnOnce(&mut Self) -> Result<T>) -> Result<(T, Level)> {
        self.outer_levels.push(std::mem::take(&mut self.level));
        let derived = self.derived;
        let bound = bind(self);
        self.derived = derived;
        let inner = std::mem::replace(&mut self.level, self.outer_levels.pop().unwrap_or_default());
        Ok((bound?, inner))
    }

    /// Runs `bind` with the ranges before `first` out of sight.
    pub(super) fn seeing_from<T>(&mut self, first: usize, bind: impl FnOnce(&mut Self) -> T) -> T {
        let before = std::mem::replace(&mut self.level.first_visible, first);
        let bound = bind(self);
        self.level.first_visible = before;
        bound
    }

    /// A column, or else a whole row.
    pub(super) fn column(&mut self, name: &ast::Name) -> Result<Typed> {
        let position = name.position();
        if self.frame.is_some()
            && self
                .find_column(name)
                .map_or_else(|error| error.code == SqlState::UNDEFINED_TABLE, |found| found.is_none())
            && let Some(parameter) = self.named_parameter(name)?
        {
            return Ok(parameter);
        }
        match self.find_column(name)?.cloned() {
            Some(column) => Ok(self.reference(column, position)),
            None if self.range(&name.parts).is_ok() && name.qualifiers().is_empty() => self.whole_row(name),
            None => {
                let shown = if name.qualifiers().is_empty() { format!("\"{name}\"") } else { name.to_string() };
                let error = Error::new(SqlState::UNDEFINED_COLUMN, format!("column {shown} does not exist"));
                Err(self.suggest_column(error, name.last()))
            }
        }
    }

    fn find_column(&self, name: &ast::Name) -> Result<Option<&RangeColumn>> {
        if !name.qualifiers().is_empty() {
            return only_column(self.range(name.qualifiers())?.columns.iter(), name.last());
        }
        self.levels().find_map(|level| only_column(level.bare_columns(), name.last()).transpose()).transpose()
    }

    /// Hints at a column that is out of sight, or whose name differs by a slip of the hand.
    fn suggest_column(&self, error: Error, name: &str) -> Error {
        let columns = || {
            let ranges = self.levels().flat_map(|level| &level.ranges);
            ranges.flat_map(|range| range.columns.iter().filter_map(|it| Some((range.name.as_ref()?, &it.name))))
        };
        match columns().find(|(_, column)| *column == name || is_misspelling(name, column)) {
            Some((table, column)) => error.with_hint(match column == name {
                true => format!("\"{table}\" has such a column, but this name does not reach it from here."),
                false => format!("Perhaps you meant to reference the column \"{table}.{column}\"."),
            }),
            None => error,
        }
    }

    fn range(&self, qualifiers: &[String]) -> Result<&Range> {
        let name = qualifiers.last().map_or("", String::as_str);
        if qualifiers.len() > 3 {
            let message = format!("improper qualified name (too many dotted names): {}", qualifiers.join("."));
            return Err(Error::new(SqlState::SYNTAX_ERROR, message));
        }
        for level in self.levels() {
            let mut found = level.visible().iter().filter(|range| range.answers_to(qualifiers));
            match (found.next(), found.next()) {
                (None, _) => {}
                (Some(range), None) => return Ok(range),
                _ => {
                    let message = format!("table reference \"{name}\" is ambiguous");
                    return Err(Error::new(SqlState::AMBIGUOUS_ALIAS, message));
                }
            }
        }
        let hint = self.levels().flat_map(|level| &level.ranges).find_map(|range| match range.name.as_deref()? {
            own if own == name => Some(format!("\"{name}\" cannot be seen from this part of the query.")),
            alias if range.hidden_name.as_deref() == Some(name) => Some(format!("Use its alias, \"{alias}\".")),
            _ => None,
        });
        let problem = if hint.is_some() { "invalid reference to" } else { "missing" };
        let mut error =
            Error::new(SqlState::UNDEFINED_TABLE, format!("{problem} FROM-clause entry for table \"{name}\""));
        error.hint = hint;
        Err(error)
    }

    pub(super) fn note_read(&self, value: &Scalar) {
        if let Some((names, (relation, column))) =
            self.names.zip(Variable::of(value).and_then(|it| self.variables[it].column))
        {
            names.note_read(relation, column);
        }
    }

    fn reference(&mut self, column: RangeColumn, position: usize) -> Typed {
        self.note_read(&column.value);
        if let Some(variable) = Variable::of(&column.value) {
            self.level_at(self.variables[variable].depth).references.push((variable, position));
        }
        let declared = Variable::of(&column.value).and_then(|variable| self.variables[variable].declared.clone());
        let collation = self.derive_from_columns(&column.value);
        Typed { collation, declared, ..Typed::new(column.value, column.ty, position) }
    }

    /// The columns of `table.*`, or of `*`.
    pub(super) fn star(&mut self, table: Option<&ast::Name>, position: usize) -> Result<Vec<(String, Typed)>> {
        if let Some(name) = table.filter(|name| self.frame.is_some() && self.range(&name.parts).is_err())
            && let Some(row) = self.named_parameter(name)?
        {
            return self.fields(row);
        }
        let mut columns: Vec<_> = match table {
            Some(table) => self.range(&table.parts).map_err(|error| error.at(position))?.columns.clone(),
            None if self.level.visible().is_empty() => {
                let message = "SELECT * with no tables specified is not valid";
                return Err(Error::new(SqlState::SYNTAX_ERROR, message).at(position));
            }
            None => self.level.bare_columns().cloned().collect(),
        };
        self.leave_out_earlier(&mut columns);
        Ok(columns.into_iter().map(|column| (column.name.clone(), self.reference(column, position))).collect())
    }

    pub(super) fn whole_row(&mut self, table: &ast::Name) -> Result<Typed> {
        let &Range { presence, is_value, .. } = self.range(&table.parts)?;
        let mut fields = match self.range(&table.parts)?.stored.clone() {
            Some((relation, columns)) => {
                let own = || columns.iter().map(|column| column.name.clone()).zip(0..).collect();
                let fields = self.names.and_then(|names| names.row_fields(relation)).unwrap_or_else(own);
                fields
                    .into_iter()
                    .map(|(name, at)| (name, self.reference(columns[at].clone(), table.position())))
                    .collect()
            }
            None => self.star(Some(table), table.position())?,
        };
        if is_value && let Some((_, value)) = fields.pop() {
            return Ok(value);
        }
        let mut row = Typed::record(fields, table.position())?;
        match presence {
            Presence::Always => {}
            Presence::Unmarked => self.needs_marks = true,
            Presence::Marked(marker) => {
                row.scalar = Scalar::Case(vec![(marker.scalar(), row.scalar)], Box::new(Scalar::null()));
            }
        }
        Ok(row)
    }
}

/// Whether two names differ only in case, or in one short stretch.
fn is_misspelling(written: &str, actual: &str) -> bool {
    let same = |(a, b): &(u8, u8)| a.eq_ignore_ascii_case(b);
    let prefix = written.bytes().zip(actual.bytes()).take_while(same).count();
    let suffix = written.bytes().rev().zip(actual.bytes().rev()).take_while(same).count();
    let longest = written.len().max(actual.len());
    longest.saturating_sub(prefix + suffix) <= (longest / 3).min(2)
}

//! INSERT, UPDATE, DELETE and TRUNCATE.

use freshet_value::{Error, Result, SqlState};

use super::{Parser, invalid, unsupported};
use crate::ast::{
    Assignment, ConflictAction, ConflictTarget, Delete, Expr, ExprKind, Identifier, Insert, OnConflict, Statement,
    Target, Update, With,
};

impl Parser<'_> {
    /// A query or a write: the statements that may start with WITH, and that can be prepared and explained.
    pub(super) fn query_or_write(&mut self) -> Result<Statement> {
        let position = self.position();
        let with = self.with()?;
        Ok(if self.eat("insert into") {
            Statement::Insert(Box::new(self.insert(with)?))
        } else if self.eat("update") {
            Statement::Update(Box::new(self.update(with)?))
        } else if self.eat("delete from") {
            Statement::Delete(Box::new(self.delete(with)?))
        } else {
            self.query_after(with, position).and_then(|query| self.query_statement(query))?
        })
    }

    fn insert(&mut self, with: Option<With>) -> Result<Insert> {
        let table = Target { name: self.name()?, alias: self.after("as", Self::identifier)? };
        let opens_query =
            matches!(self.token_after(1).text, "select" | "with" | "table" | "(") || self.at("( values (");
        let columns =
            if self.at("(") && !opens_query { self.bracketed_list(Self::written_column)? } else { Vec::new() };
        self.refuse("", &["overriding user value"])?;
        Ok(Insert {
            with,
            table,
            overriding_system_value: self.eat("overriding system value"),
            source: if columns.is_empty() && self.eat("default values") { None } else { Some(self.query()?) },
            columns,
            on_conflict: self.on_conflict()?,
            returning: self.list_after("returning", Self::select_item)?,
        })
    }

    fn written_column(&mut self) -> Result<Identifier> {
        let column = self.identifier()?;
        if matches!(self.peek(), "." | "[") {
            return Err(unsupported("assignment to a part of a column", column.position)
                .with_hint("Assign the whole column, and write its name without the table's."));
        }
        Ok(column)
    }

    fn on_conflict(&mut self) -> Result<Option<OnConflict>> {
        let position = self.position();
        if !self.eat("on conflict") {
            return Ok(None);
        }
        let target = if self.at("(") {
            Some(ConflictTarget::Columns(self.bracketed_list(Self::conflict_column)?))
        } else {
            self.after("on constraint", Self::identifier)?.map(ConflictTarget::Constraint)
        };
        self.refuse("ON CONFLICT (...)", &["where"])?;
        let action = if self.eat("do nothing") {
            ConflictAction::Nothing
        } else {
            self.expect("do update")?;
            if target.is_none() {
                let message = "ON CONFLICT DO UPDATE requires inference specification or constraint name";
                return Err(invalid(message, position).with_hint("Name the key: ON CONFLICT (column) DO UPDATE."));
            }
            ConflictAction::Update { assignments: self.assignments()?, filter: self.write_filter()?.map(Box::new) }
        };
        Ok(Some(OnConflict { target, action, position }))
    }

    fn conflict_column(&mut self) -> Result<Identifier> {
        if self.at("(") || self.token_after(1).text == "(" {
            return Err(unsupported("an expression as the target of ON CONFLICT", self.position()));
        }
        self.identifier()
    }

    fn update(&mut self, with: Option<With>) -> Result<Update> {
        Ok(Update {
            with,
            table: self.target()?,
            assignments: self.assignments()?,
            from: self.list_after("from", Self::joined_item)?,
            filter: self.write_filter()?,
            returning: self.list_after("returning", Self::select_item)?,
        })
    }

    fn delete(&mut self, with: Option<With>) -> Result<Delete> {
        Ok(Delete {
            with,
            table: self.target()?,
            using: self.list_after("using", Self::joined_item)?,
            filter: self.write_filter()?,
            returning: self.list_after("returning", Self::select_item)?,
        })
    }

    fn target(&mut self) -> Result<Target> {
        let name = self.relation_name()?;
        let aliased = self.eat("as") || (self.at_identifier() && !self.at("set"));
        Ok(Target { name, alias: if aliased { Some(self.identifier()?) } else { None } })
    }

    fn write_filter(&mut self) -> Result<Option<Expr>> {
        self.refuse("", &["where current of"])?;
        self.after("where", Self::expression)
    }

    fn assignments(&mut self) -> Result<Vec<Assignment>> {
        self.expect("set")?;
        Ok(self.list(Self::assignment)?.into_iter().flatten().collect())
    }

    fn assignment(&mut self) -> Result<Vec<Assignment>> {
        if !self.at("(") {
            let column = self.written_column()?;
            self.expect("=")?;
            return Ok(vec![Assignment::Column { column, value: self.expression()? }]);
        }
        let columns = self.bracketed_list(Self::written_column)?;
        self.expect("=")?;
        let source = self.expression()?;
        match source.kind {
            ExprKind::Subquery(query) => Ok(vec![Assignment::Subquery { columns, query }]),
            ExprKind::Row(values) if values.len() == columns.len() => Ok(columns
                .into_iter()
                .zip(values)
                .map(|(column, value)| Assignment::Column { column, value })
                .collect()),
            ExprKind::Row(_) => Err(invalid("number of columns does not match number of values", source.position)),
            _ => {
                let message = "source for a multiple-column UPDATE item must be a sub-SELECT or ROW() expression";
                Err(Error::new(SqlState::FEATURE_NOT_SUPPORTED, message).at(source.position))
            }
        }
    }

    pub(super) fn truncate(&mut self) -> Result<Statement> {
        self.eat("table");
        let tables = self.list(Self::relation_name)?;
        let restart_identity = self.eat_any(&["restart identity", "continue identity"]) == Some("restart identity");
        self.eat_any(&["cascade", "restrict"]);
        Ok(Statement::Truncate { tables, restart_identity })
    }
}

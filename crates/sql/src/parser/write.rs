//! INSERT, UPDATE, DELETE and TRUNCATE.

use freshet_value::{Error, Result, SqlState};

use super::{Parser, invalid};
use crate::ast::{
    Assignment, Command, ConflictAction, ConflictTarget, Delete, Destination, Expr, ExprKind, Insert, OnConflict,
    Overriding, Selection, Statement, Target, Update, With, Write,
};

impl Parser<'_> {
    /// A query or a write: the statements that may start with WITH, and that can be prepared and explained.
    pub(super) fn query_or_write(&mut self) -> Result<Statement> {
        let position = self.position();
        let mut with = self.with()?;
        let statement = if let Some(write) = self.write(&mut with)? {
            write
        } else if self.eat("merge into") {
            Statement::Write(Write::Merge(Box::new(self.merge(with)?)))
        } else {
            self.query_after(with, position).and_then(|query| self.query_statement(query))?
        };
        self.claim_writes(statement)
    }

    /// INSERT, UPDATE or DELETE, if one is next. It then takes `with`.
    pub(super) fn write(&mut self, with: &mut Option<With>) -> Result<Option<Statement>> {
        Ok(Some(if self.eat("insert into") {
            Statement::Write(Write::Insert(Box::new(self.insert(with.take())?)))
        } else if self.eat("update") {
            Statement::Write(Write::Update(Box::new(self.update(with.take())?)))
        } else if self.eat("delete from") {
            Statement::Write(Write::Delete(Box::new(self.delete(with.take())?)))
        } else {
            return Ok(None);
        }))
    }

    fn insert(&mut self, with: Option<With>) -> Result<Insert> {
        let table = Target { name: self.name()?, alias: self.after("as", Self::identifier)? };
        let opens_query =
            matches!(self.token_after(1).text, "select" | "with" | "table" | "(") || self.at("( values (");
        let columns =
            if self.at("(") && !opens_query { self.bracketed_list(Self::written_column)? } else { Vec::new() };
        Ok(Insert {
            with,
            table,
            overriding: self.overriding(),
            source: if columns.is_empty() && self.eat("default values") { None } else { Some(self.query()?) },
            columns,
            on_conflict: self.on_conflict()?,
            returning: self.list_after("returning", Self::select_item)?,
        })
    }

    pub(super) fn overriding(&mut self) -> Option<Overriding> {
        self.choose(&[("overriding system value", Overriding::System), ("overriding user value", Overriding::User)])
    }

    pub(super) fn written_column(&mut self) -> Result<Destination> {
        self.nested(|parser| {
            let (column, mut path) = (parser.identifier()?, Vec::new());
            while matches!(parser.peek(), "." | "[") {
                parser.deepen()?;
                let mut subscripts = Vec::new();
                while parser.eat("[") {
                    let low = (!parser.at(":")).then(|| parser.expression()).transpose()?;
                    subscripts.push(parser.subscript(low)?);
                    parser.expect("]")?;
                }
                path.extend((!subscripts.is_empty()).then_some(Selection::Subscripts(subscripts)));
                path.extend(parser.after(".", Self::label)?.map(Selection::Field));
            }
            Ok(Destination { column, path })
        })
    }

    fn on_conflict(&mut self) -> Result<Option<OnConflict>> {
        let position = self.position();
        if !self.eat("on conflict") {
            return Ok(None);
        }
        let target = if self.at("(") {
            let parts = self.bracketed_list(Self::expression)?;
            Some(ConflictTarget::Key(parts, self.after("where", Self::expression)?.map(Box::new)))
        } else {
            self.after("on constraint", Self::identifier)?.map(ConflictTarget::Constraint)
        };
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

    pub(super) fn target(&mut self) -> Result<Target> {
        let name = self.relation_name()?;
        let aliased = self.eat("as") || (self.at_identifier() && !self.at("set"));
        Ok(Target { name, alias: if aliased { Some(self.identifier()?) } else { None } })
    }

    fn write_filter(&mut self) -> Result<Option<Expr>> {
        self.refuse("", &["where current of"])?;
        self.after("where", Self::expression)
    }

    pub(super) fn assignments(&mut self) -> Result<Vec<Assignment>> {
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

    pub(super) fn truncate(&mut self) -> Result<Command> {
        self.eat("table");
        let tables = self.list(Self::relation_name)?;
        let restart_identity = self.eat_any(&["restart identity", "continue identity"]) == Some("restart identity");
        Ok(Command::Truncate { tables, restart_identity, cascade: self.cascades() })
    }
}

//! MERGE, and writes inside WITH.

use freshet_value::Result;

use super::query::select_from;
use super::{Parser, invalid, unsupported};
use crate::ast::{Merge, MergeAction, MergeClause, Query, Statement, With};

impl Parser<'_> {
    pub(super) fn merge(&mut self, with: Option<With>) -> Result<Merge> {
        if with.as_ref().is_some_and(|with| with.recursive) {
            return Err(invalid("WITH RECURSIVE is not supported for MERGE statement", self.position()));
        }
        let table = self.target()?;
        self.expect("using")?;
        let source = self.joined_item()?;
        self.expect("on")?;
        let (on, mut clauses) = (self.expression()?, Vec::<MergeClause>::new());
        while clauses.is_empty() || self.at("when") {
            let (position, clause) = (self.position(), self.merge_clause()?);
            if clauses.iter().any(|earlier| earlier.is_matched == clause.is_matched && earlier.condition.is_none()) {
                return Err(invalid("unreachable WHEN clause specified after unconditional WHEN clause", position));
            }
            self.deepen()?;
            clauses.push(clause);
        }
        Ok(Merge { with, table, source, on, clauses })
    }

    fn merge_clause(&mut self) -> Result<MergeClause> {
        let is_matched = self.expect_choice(&[("when matched", true), ("when not matched", false)])?;
        let condition = self.after("and", Self::expression)?;
        self.expect("then")?;
        let action = if self.eat("do nothing") {
            MergeAction::Nothing
        } else if is_matched && self.eat("delete") {
            MergeAction::Delete
        } else if is_matched {
            self.expect("update")?;
            MergeAction::Update(self.assignments()?)
        } else {
            self.expect("insert")?;
            let columns = if self.at("(") { self.bracketed_list(Self::written_column)? } else { Vec::new() };
            let overriding = self.overriding();
            let values = if columns.is_empty() && self.eat("default values") {
                Vec::new()
            } else {
                self.expect("values")?;
                self.bracketed_list(Self::expression)?
            };
            MergeAction::Insert { columns, overriding, values }
        };
        Ok(MergeClause { is_matched, condition, action })
    }

    /// A query; or for a write, which is set aside for its statement to claim, a query of the rows that it returns.
    pub(super) fn common_table_body(&mut self) -> Result<Query> {
        self.refuse("WITH ... AS", &["merge"])?;
        let position = self.position();
        let Some(write) = self.nested(|parser| parser.write(&mut None))? else { return self.query() };
        self.writes.push((position, write));
        Ok(select_from(Statement::returned_by(position), Vec::new()))
    }

    /// `body`, with the writes that stand in its own WITH.
    pub(super) fn claim_writes(&mut self, mut body: Statement) -> Result<Statement> {
        let mut writes = Vec::new();
        let tables = body.with_mut().and_then(|with| with.as_ref()).map_or(&[][..], |with| &with.tables);
        for (place, table) in tables.iter().enumerate() {
            let own = self.writes.extract_if(.., |(position, _)| *position == table.query.position);
            writes.extend(own.map(|(_, write)| (place, write)));
        }
        self.refuse_stray_writes()?;
        Ok(if writes.is_empty() { body } else { Statement::WithWrites { writes, body: Box::new(body) } })
    }

    pub(super) fn refuse_stray_writes(&self) -> Result<()> {
        let refused = |at| unsupported("a write inside WITH anywhere but at the top of a query or a write", at);
        self.writes.first().map_or(Ok(()), |(position, _)| Err(refused(*position)))
    }
}

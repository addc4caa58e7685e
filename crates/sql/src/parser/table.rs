//! CREATE TABLE: columns and constraints.

use freshet_value::Result;

use super::operator::Precedence;
use super::{Parser, invalid};
use crate::ast::{
    ColumnDefinition, Constraint, ConstraintKind, CreateTable, CreateTableAs, Definition, Identifier, Name,
};

const TABLE_CLAUSES: &[&str] =
    &["inherits", "partition by", "partition of", "of", "using", "with (", "on commit", "tablespace"];

impl Parser<'_> {
    pub(super) fn create_table(&mut self) -> Result<Definition> {
        let if_not_exists = self.eat("if not exists");
        let name = self.name()?;
        if self.eat("from source") {
            return self.source_table(name, if_not_exists);
        }
        let has_storage = self.at("with ( retain");
        if !has_storage {
            self.refuse("CREATE TABLE ...", TABLE_CLAUSES)?;
        }
        let names_alone = self.at("(") && !self.at("( )") && matches!(self.token_after(2).text, "," | ")");
        if self.at("as") || names_alone || has_storage {
            let (columns, storage) = (self.optional_columns()?, self.storage()?);
            self.expect("as")?;
            self.refuse("CREATE TABLE ... AS", &["execute"])?;
            let query = self.query()?;
            let with_data = self.choose(&[("with data", true), ("with no data", false)]).unwrap_or(true);
            return Ok(Definition::CreateTableAs(CreateTableAs {
                name,
                if_not_exists,
                columns,
                query,
                with_data,
                storage,
            }));
        }
        let (columns, constraints, storage) = Default::default();
        let mut table = CreateTable { name, if_not_exists, columns, constraints, storage };
        self.expect("(")?;
        self.list_until(")", |parser| {
            parser.refuse("CREATE TABLE ...", &["like", "exclude (", "exclude using"])?;
            if parser.at_identifier() {
                table.columns.push(parser.column_definition(&table.name, &mut table.constraints)?);
            } else {
                table.constraints.push(parser.table_constraint()?);
            }
            Ok(())
        })?;
        // Rows are always packed without gaps.
        self.eat("with ( fillfactor = 100 )");
        // Nor is there a vacuum to turn on or off.
        if self.eat("with ( autovacuum_enabled =") {
            self.plain_value().and_then(|_| self.expect(")"))?;
        }
        table.storage = self.storage()?;
        self.refuse("CREATE TABLE ...", TABLE_CLAUSES)?;
        self.refuse("CREATE TABLE (columns)", &["from source"])?;
        Ok(Definition::CreateTable(table))
    }

    /// A column of `table`. Its keys and checks are added to `constraints`.
    pub(super) fn column_definition(
        &mut self,
        table: &Name,
        constraints: &mut Vec<Constraint>,
    ) -> Result<ColumnDefinition> {
        let (name, ty) = (self.identifier()?, self.type_name()?);
        let mut column = ColumnDefinition {
            name,
            ty,
            collation: None,
            not_null: false,
            default: None,
            identity: None,
            generated: None,
        };
        let mut declared_not_null = None;
        loop {
            let position = self.position();
            let name = self.after("constraint", Self::identifier)?;
            let mut problem = None;
            if let Some(kind) = self.constraint(Some(&column.name))? {
                constraints.push(Constraint { name, kind, position });
            } else if let Some(not_null) = self.choose(&[("not null", true), ("null", false)]) {
                column.not_null = not_null;
                if declared_not_null.replace(not_null) == Some(!not_null) {
                    problem = Some("conflicting NULL/NOT NULL declarations");
                }
            } else if self.eat("default") {
                let default = self.spanned(|parser| parser.expression_above(Precedence::Is))?;
                problem = column.default.replace(default).map(|_| "multiple default values specified");
            } else if self.eat("generated always as (") {
                let expression = self.spanned(Self::expression)?;
                self.expect(") stored")?;
                problem = column.generated.replace(expression).map(|_| "multiple generation clauses specified");
            } else if self.eat("generated") {
                problem = column.identity.replace(self.identity()?).map(|_| "multiple identity specifications");
            } else if self.eat("collate") {
                problem = column.collation.replace(self.name()?).map(|_| "multiple COLLATE clauses");
            } else {
                return if name.is_none() { Ok(column) } else { Err(self.unexpected()) };
            }
            if column.default.is_some() && column.identity.is_some() {
                problem = Some("both default and identity specified");
            }
            if column.generated.is_some() && (column.default.is_some() || column.identity.is_some()) {
                problem = Some("both a generation expression and a default or an identity specified");
            }
            if let Some(problem) = problem {
                let (column, table) = (&column.name.text, table.last());
                return Err(invalid(format!("{problem} for column \"{column}\" of table \"{table}\""), position));
            }
        }
    }

    pub(super) fn table_constraint(&mut self) -> Result<Constraint> {
        let (position, name) = (self.position(), self.after("constraint", Self::identifier)?);
        self.refuse("a constraint with", &["primary key using index", "unique using index"])?;
        Ok(Constraint { name, kind: self.constraint(None)?.ok_or_else(|| self.unexpected())?, position })
    }

    /// A key or a check, if one is next. A key on a `column` has no list of its own.
    fn constraint(&mut self, column: Option<&Identifier>) -> Result<Option<ConstraintKind>> {
        self.refuse("", &["exclude", "unique nulls not distinct"])?;
        let key = |parser: &mut Self| match column {
            Some(column) => Ok(vec![column.clone()]),
            None => parser.bracketed_list(Self::identifier),
        };
        if if column.is_some() { self.at("references") } else { self.eat("foreign key") } {
            let columns = key(self)?;
            return Ok(Some(ConstraintKind::ForeignKey(Box::new(self.foreign_key(columns)?))));
        }
        let kind = if self.eat("primary key") {
            ConstraintKind::PrimaryKey(key(self)?)
        } else if self.eat_any(&["unique nulls distinct", "unique"]).is_some() {
            ConstraintKind::Unique(key(self)?)
        } else if self.eat("check") {
            ConstraintKind::Check(self.bracketed(|parser| parser.spanned(Self::expression))?)
        } else {
            return Ok(None);
        };
        while self.eat_any(&["not deferrable", "initially immediate"]).is_some() {}
        self.refuse("a constraint with", &["deferrable", "initially deferred", "include", "not valid", "no inherit"])?;
        Ok(Some(kind))
    }
}

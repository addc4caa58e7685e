//! CREATE, of everything but a table's columns and constraints.

use freshet_value::{Error, Result, SqlState};

use super::{Parser, invalid, unsupported};
use crate::TEMPORARY_SCHEMA;
use crate::ast::{
    Command, CreateIndex, CreateTableAs, CreateView, Definition, Identifier, IndexKey, Name, NamedOption, ObjectKind,
    Statement, TypeMembers,
};

const TEMPORARY: &[&str] = &["temp", "temporary", "local temp", "local temporary", "global temp", "global temporary"];

impl Parser<'_> {
    pub(super) fn create(&mut self) -> Result<Definition> {
        let or_replace = self.eat("or replace");
        if self.eat_any(TEMPORARY).is_some() {
            return self.create_temporary(or_replace);
        }
        if self.eat("recursive view") {
            return self.create_recursive_view(or_replace);
        }
        // It is logged all the same.
        if matches!(self.token_after(1).text, "table" | "sequence") {
            self.eat("unlogged");
        }
        if !or_replace && let Some(flavor) = self.eat_any(&["unique index", "default index"]) {
            return self.create_index(flavor == "unique index", flavor == "default index");
        }
        let position = self.position();
        let kind = self.object_kind("CREATE")?;
        match kind {
            ObjectKind::View | ObjectKind::MaterializedView => self.create_view(kind, or_replace),
            _ if or_replace => Err(invalid(format!("OR REPLACE does not apply to {}", kind.keywords()), position)),
            ObjectKind::Table => self.create_table(),
            ObjectKind::Sequence => self.create_sequence(),
            ObjectKind::Index => self.create_index(false, false),
            ObjectKind::Secret => self.create_connector(Self::secret),
            ObjectKind::Connection => self.create_connector(Self::connection),
            ObjectKind::Source => self.create_connector(Self::source),
            ObjectKind::Sink => self.create_connector(Self::sink),
            ObjectKind::Type => self.create_type(),
            ObjectKind::Database => {
                let (if_not_exists, name) = (self.eat("if not exists"), self.identifier()?);
                if self.token().kind == crate::lexer::Kind::Word {
                    return Err(unsupported("CREATE DATABASE with options", self.position()));
                }
                Ok(Definition::CreateDatabase { name, if_not_exists })
            }
            ObjectKind::Domain => self.create_domain(),
            ObjectKind::Schema => {
                let if_not_exists = self.eat("if not exists");
                self.refuse("CREATE SCHEMA", &["authorization"])?;
                let name = self.name()?;
                self.refuse("CREATE SCHEMA ...", &["authorization", "create", "grant"])?;
                Ok(Definition::CreateSchema { name, if_not_exists })
            }
            ObjectKind::Cluster => Ok(Definition::CreateCluster {
                if_not_exists: self.eat("if not exists"),
                name: self.cluster_name()?,
                options: self.cluster_options()?,
            }),
            ObjectKind::Replica => {
                let if_not_exists = self.eat("if not exists");
                let (cluster, name) = self.replica_name()?;
                Ok(Definition::CreateReplica { cluster, name, if_not_exists, options: self.cluster_options()? })
            }
        }
    }

    fn create_type(&mut self) -> Result<Definition> {
        let name = self.name()?;
        self.refuse("CREATE TYPE ...", &["as range"])?;
        let members = if self.eat("as enum (") {
            TypeMembers::Labels(self.list_until(")", Self::string)?)
        } else if self.eat("as (") {
            TypeMembers::Fields(self.list_until(")", |parser| {
                let field = (parser.identifier()?, parser.type_name()?);
                parser.refuse("a field of a type with", &["collate"]).map(|()| field)
            })?)
        } else if self.at("(") || self.at_statement_end() {
            return Err(unsupported("a base type", name.position()));
        } else {
            return Err(self.unexpected());
        };
        Ok(Definition::CreateType { name, members })
    }

    fn create_temporary(&mut self, or_replace: bool) -> Result<Definition> {
        let position = self.position();
        let mut definition = if !or_replace && self.eat("table") {
            self.create_table()?
        } else if !or_replace && self.eat("sequence") {
            self.create_sequence()?
        } else if self.eat("recursive view") {
            self.create_recursive_view(or_replace)?
        } else {
            self.expect("view")?;
            self.create_view(ObjectKind::View, or_replace)?
        };
        let name = match &mut definition {
            Definition::CreateTable(table) => &mut table.name,
            Definition::CreateTableAs(table) => &mut table.name,
            Definition::CreateView(view) => &mut view.name,
            Definition::CreateSequence { name, .. } => name,
            _ => return Err(unsupported("a temporary table from a source", position)),
        };
        make_temporary(name).map(|()| definition)
    }

    /// `INTO table` after a select list, if that is next.
    pub(super) fn select_into(&mut self) -> Result<()> {
        let position = self.position();
        if !self.eat("into") {
            return Ok(());
        }
        let is_temporary = self.eat_any(TEMPORARY).is_some();
        self.eat("unlogged");
        self.eat("table");
        let mut name = self.name()?;
        if is_temporary {
            make_temporary(&mut name)?;
        }
        if self.into.replace(name).is_some() || self.depth > 1 { Err(stray_into(position)) } else { Ok(()) }
    }

    /// CREATE TABLE AS, if `statement` is a query that has had an INTO.
    pub(super) fn claim_into(&mut self, statement: Statement) -> Statement {
        let Statement::Query(query) = statement else { return statement };
        let Some(name) = self.into.take() else { return Statement::Query(query) };
        let (columns, storage) = Default::default();
        let create = CreateTableAs { name, if_not_exists: false, columns, query: *query, with_data: true, storage };
        Statement::Command(Command::Definition(Box::new(Definition::CreateTableAs(create))))
    }

    pub(super) fn refuse_stray_into(&self) -> Result<()> {
        self.into.as_ref().map_or(Ok(()), |name| Err(stray_into(name.position())))
    }

    fn create_recursive_view(&mut self, or_replace: bool) -> Result<Definition> {
        match self.create_view(ObjectKind::View, or_replace)? {
            Definition::CreateView(view) if view.columns.is_empty() => {
                Err(invalid("a recursive view must list its columns", view.name.position()))
            }
            Definition::CreateView(view) => Ok(Definition::CreateView(CreateView { recursive: true, ..view })),
            other => Ok(other),
        }
    }

    pub(super) fn replica_name(&mut self) -> Result<(Identifier, Identifier)> {
        let cluster = self.cluster_name()?;
        self.expect(".")?;
        Ok((cluster, self.label()?))
    }

    /// Options with or without brackets, or none.
    fn cluster_options(&mut self) -> Result<Vec<NamedOption>> {
        self.refuse("CREATE CLUSTER ...", &["replicas (", "( replicas ("])?;
        if self.at_statement_end() {
            Ok(Vec::new())
        } else if self.at("(") {
            self.bracketed(Self::options)
        } else {
            self.options()
        }
    }

    fn create_view(&mut self, kind: ObjectKind, or_replace: bool) -> Result<Definition> {
        let materialized = kind == ObjectKind::MaterializedView;
        let if_not_exists = !or_replace && self.eat("if not exists");
        let name = self.name()?;
        let columns = self.optional_columns()?;
        let cluster = if materialized { self.in_cluster()? } else { None };
        let (mut storage, mut not_null) = (Default::default(), Vec::new());
        if materialized && (self.at("with ( retain") || self.at("with ( assert")) && self.eat("with") {
            self.bracketed_list(|parser| match parser.eat_any(&["assert not null =", "assert not null"]) {
                Some(_) => parser.identifier().map(|column| not_null.push(column)),
                None => parser.storage_option(&mut storage),
            })?;
        }
        if materialized {
            self.tuning()?;
            if self.eat("with (") {
                self.storage_option(&mut Default::default())?;
            }
        } else if self.at("with ( security_barrier") && self.eat("with") {
            // Every view is one.
            self.bracketed(|parser| {
                parser.expect("security_barrier").and_then(|()| parser.after("=", Self::plain_value))
            })?;
        }
        let statement = format!("CREATE {} ...", kind.keywords());
        self.refuse(&statement, &["with (", "using", "tablespace"])?;
        self.expect("as")?;
        let query = self.spanned(Self::query)?;
        self.refuse(&statement, &["with check option", "with cascaded check", "with local check"])?;
        let with_data = !materialized || self.eat_any(&["with data", "with no data"]) != Some("with no data");
        Ok(Definition::CreateView(CreateView {
            name,
            materialized,
            recursive: false,
            or_replace,
            if_not_exists,
            columns,
            cluster,
            storage,
            query,
            not_null,
            with_data,
        }))
    }

    fn create_index(&mut self, unique: bool, default_keys: bool) -> Result<Definition> {
        // No index blocks writes while it is built.
        self.eat("concurrently");
        let if_not_exists = self.eat("if not exists");
        let name = if matches!(self.peek(), "on" | "in") { None } else { Some(self.identifier()?) };
        let cluster = self.in_cluster()?;
        self.expect("on")?;
        let on = self.relation_name()?;
        let method = self.after("using", Self::identifier)?.filter(|it| !matches!(&*it.text, "btree" | "arrangement"));
        if let Some(Identifier { text, position }) = &method
            && (unique || !matches!(text.as_str(), "hash" | "gin" | "gist" | "spgist" | "brin"))
        {
            let kind = if unique { "a unique index" } else { "an index" };
            return Err(unsupported(&format!("{kind} with the method \"{text}\""), *position));
        }
        let keys = if default_keys { None } else { Some(self.bracketed_list(Self::index_key)?) };
        let included = self.after("include", |parser| parser.bracketed_list(Self::identifier))?.unwrap_or_default();
        self.eat("nulls distinct");
        self.tuning()?;
        let storage = self.storage()?;
        self.refuse("CREATE INDEX ...", &["nulls not distinct", "with (", "tablespace"])?;
        let filter = self.after("where", |parser| parser.spanned(Self::expression))?;
        Ok(Definition::CreateIndex(CreateIndex {
            name,
            unique,
            if_not_exists,
            cluster,
            on,
            keys,
            method,
            included,
            filter,
            storage,
        }))
    }

    fn index_key(&mut self) -> Result<IndexKey> {
        let expr = self.spanned(Self::expression)?;
        let class = (self.at_identifier() && !self.at("nulls")).then(|| self.name()).transpose()?;
        let (descending, nulls_first) = self.direction()?;
        Ok(IndexKey { expr, class, descending, nulls_first })
    }
}

fn make_temporary(name: &mut Name) -> Result<()> {
    match name.qualifiers().last() {
        None => name.parts.insert(0, TEMPORARY_SCHEMA.into()),
        Some(schema) if schema == TEMPORARY_SCHEMA => {}
        Some(_) => {
            let message = "cannot create temporary relation in non-temporary schema";
            return Err(Error::new(SqlState::INVALID_TABLE_DEFINITION, message).at(name.position()));
        }
    }
    Ok(())
}

fn stray_into(position: usize) -> Error {
    invalid("SELECT ... INTO is not allowed here", position)
}

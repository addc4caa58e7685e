//! The statements about objects that exist: ALTER, DROP and COMMENT.

use freshet_value::Result;

use super::{Parser, invalid};
use crate::ast::{
    Alter, AlterAction, CommentTarget, Definition, Identifier, Name, ObjectKind, TableChange, TypeChange,
};

const OBJECT_KINDS: &[(&str, ObjectKind)] = &[
    ("table", ObjectKind::Table),
    ("view", ObjectKind::View),
    ("materialized view", ObjectKind::MaterializedView),
    ("index", ObjectKind::Index),
    ("database", ObjectKind::Database),
    ("schema", ObjectKind::Schema),
    ("cluster replica", ObjectKind::Replica),
    ("cluster", ObjectKind::Cluster),
    ("secret", ObjectKind::Secret),
    ("connection", ObjectKind::Connection),
    ("source", ObjectKind::Source),
    ("sink", ObjectKind::Sink),
    ("sequence", ObjectKind::Sequence),
    ("type", ObjectKind::Type),
    ("domain", ObjectKind::Domain),
];

const UNSUPPORTED_KINDS: &[&str] = &[
    "access method",
    "aggregate",
    "cast",
    "collation",
    "constraint",
    "conversion",
    "event trigger",
    "extension",
    "foreign data wrapper",
    "foreign table",
    "function",
    "group",
    "language",
    "large object",
    "network policy",
    "operator",
    "policy",
    "procedure",
    "publication",
    "role",
    "routine",
    "rule",
    "server",
    "statistics",
    "subscription",
    "tablespace",
    "text search",
    "transform",
    "trigger",
    "user",
];

const UNSUPPORTED_ALTERATIONS: &[&str] = &[
    "alter column",
    "alter",
    "attach partition",
    "cluster on",
    "detach partition",
    "disable",
    "drop column",
    "drop constraint",
    "drop",
    "enable",
    "force",
    "inherit",
    "no",
    "not of",
    "of",
    "options",
    "rename constraint",
    "replica identity",
    "reset",
    "set schema",
    "set",
    "validate constraint",
];

const OWNER_AMONG_CHANGES: &str = "OWNER TO together with other changes";

impl Parser<'_> {
    /// The kind of object that `statement` is about.
    pub(super) fn object_kind(&mut self, statement: &str) -> Result<ObjectKind> {
        self.refuse(statement, UNSUPPORTED_KINDS)?;
        self.expect_choice(OBJECT_KINDS)
    }

    pub(super) fn object_name(&mut self, kind: ObjectKind) -> Result<Name> {
        let start = self.position();
        let parts = match kind {
            ObjectKind::Cluster => vec![self.cluster_name()?.text],
            ObjectKind::Database => vec![self.identifier()?.text],
            ObjectKind::Replica => self.replica_name().map(|(cluster, replica)| vec![cluster.text, replica.text])?,
            ObjectKind::Table => return self.relation_name(),
            _ => return self.name(),
        };
        Ok(Name { parts, span: start..self.end() })
    }

    pub(super) fn drop_objects(&mut self) -> Result<Definition> {
        let kind = self.object_kind("DROP")?;
        if kind == ObjectKind::Index {
            self.eat("concurrently");
        }
        let (if_exists, names) = (self.eat("if exists"), self.list(|parser| parser.object_name(kind))?);
        // A database takes all that is in it along, unless it is told not to.
        let cascade = self.choose(&[("cascade", true), ("restrict", false)]).unwrap_or(kind == ObjectKind::Database);
        Ok(Definition::Drop { kind, if_exists, names, cascade })
    }

    /// CASCADE, RESTRICT or nothing.
    pub(super) fn cascades(&mut self) -> bool {
        self.eat_any(&["cascade", "restrict"]) == Some("cascade")
    }

    pub(super) fn alter(&mut self) -> Result<Definition> {
        if self.eat("system set") {
            let (name, value) = self.setting_assignment()?;
            return Ok(Definition::AlterSystem { name, value });
        }
        if self.eat("system reset all") {
            return Ok(Definition::ResetSystem);
        }
        if self.eat("system reset") {
            return Ok(Definition::AlterSystem { name: self.setting_name()?, value: None });
        }
        let kind = self.object_kind("ALTER")?;
        let if_exists = self.eat("if exists");
        let name = self.object_name(kind)?;
        let action = self.alter_action(kind, &name)?;
        Ok(Definition::Alter(Alter { kind, name, if_exists, action }))
    }

    fn alter_action(&mut self, kind: ObjectKind, name: &Name) -> Result<AlterAction> {
        use ObjectKind::{Cluster, MaterializedView, Schema, Table, View};
        if kind == Cluster && matches!(self.peek(), "set" | "reset") {
            return self.alter_cluster();
        }
        if kind == Table
            && self.at("alter")
            && self.token_after(2 + usize::from(self.at("alter column"))).text == "restart"
        {
            return self.restart_column();
        }
        if kind == ObjectKind::Connection && matches!(self.peek(), "set" | "reset" | "drop") && !self.at("set schema") {
            return self.alter_connection();
        }
        if kind == ObjectKind::Source && matches!(self.peek(), "add" | "resync") {
            return self.alter_source();
        }
        if kind == ObjectKind::Sink && self.eat("resync") {
            return Ok(AlterAction::Resync { table: None });
        }
        if kind == ObjectKind::Sink && self.eat("set from") {
            return self.name().map(AlterAction::SetFrom);
        }
        if matches!(kind, Table | MaterializedView | ObjectKind::Index | ObjectKind::Source)
            && let Some(action) = self.alter_storage()?
        {
            return Ok(action);
        }
        if kind == ObjectKind::Sequence && !matches!(self.peek(), "owner" | "rename" | "set") {
            return self.sequence_options().map(AlterAction::Sequence);
        }
        if kind == Table && self.eat("rename constraint") {
            let from = self.identifier()?;
            self.expect("to")?;
            return Ok(AlterAction::Table(vec![TableChange::RenameConstraint { from, to: self.identifier()? }]));
        }
        if kind == Table && matches!(self.peek(), "add" | "alter" | "drop" | "validate") {
            return self.list(|parser| parser.table_change(name)).map(AlterAction::Table);
        }
        let members = match kind {
            ObjectKind::Type => self.type_change()?,
            ObjectKind::Domain => self.domain_change()?,
            _ => None,
        };
        if let Some(change) = members {
            return Ok(AlterAction::Members(change));
        }
        if matches!(
            kind,
            Table | View | MaterializedView | ObjectKind::Sequence | ObjectKind::Type | ObjectKind::Domain
        ) && self.eat("set schema")
        {
            return self.name().map(AlterAction::SetSchema);
        }
        // Everything is logged, and no row has an oid.
        if self.eat_any(&["set logged", "set unlogged", "set without oids"]).is_some() {
            match kind {
                Table => return Ok(AlterAction::Table(Vec::new())),
                ObjectKind::Sequence => return self.sequence_options().map(AlterAction::Sequence),
                _ => return Err(self.unexpected()),
            }
        }
        self.refuse(&format!("ALTER {} ...", kind.keywords()), UNSUPPORTED_ALTERATIONS)?;
        let new_name = if kind == Cluster { Self::cluster_name } else { Self::identifier };
        match kind {
            _ if self.eat("owner to") => match self.role_name()? {
                _ if kind == Table && self.at(",") => Err(super::unsupported(OWNER_AMONG_CHANGES, self.position())),
                role => Ok(AlterAction::Owner(role)),
            },
            _ if self.eat("rename to") => new_name(self).map(AlterAction::Rename),
            Cluster | Schema if self.eat("swap with") => new_name(self).map(AlterAction::Swap),
            Table | View | MaterializedView if self.eat_any(&["rename column", "rename"]).is_some() => {
                let from = self.identifier()?;
                self.expect("to")?;
                Ok(AlterAction::RenameColumn { from, to: self.identifier()? })
            }
            ObjectKind::Secret => self.secret_text().map(AlterAction::As),
            _ => Err(self.unexpected()),
        }
    }

    fn table_change(&mut self, table: &Name) -> Result<TableChange> {
        if self.eat("drop constraint") {
            let (if_exists, name) = (self.eat("if exists"), self.identifier()?);
            return Ok(TableChange::DropConstraint { name, if_exists, cascade: self.cascades() });
        }
        if self.eat("validate constraint") {
            return self.identifier().map(TableChange::ValidateConstraint);
        }
        if self.eat("alter constraint") {
            return Ok(TableChange::SetDeferral(self.identifier()?, self.deferral()?));
        }
        if self.eat_any(&["drop column", "drop"]).is_some() {
            let (if_exists, column) = (self.eat("if exists"), self.identifier()?);
            return Ok(TableChange::DropColumn { column, if_exists, cascade: self.cascades() });
        }
        if self.eat_any(&["alter column", "alter"]).is_some() {
            return self.column_change();
        }
        self.refuse("ALTER TABLE ...", UNSUPPORTED_ALTERATIONS)?;
        if self.at("owner to") {
            return Err(super::unsupported(OWNER_AMONG_CHANGES, self.position()));
        }
        self.expect("add")?;
        self.refuse("", &["exclude (", "exclude using"])?;
        if !self.eat("column") && !self.at_identifier() {
            return self.table_constraint().map(TableChange::AddConstraint);
        }
        let (if_not_exists, mut constraints) = (self.eat("if not exists"), Vec::new());
        let column = Box::new(self.column_definition(table, &mut constraints)?);
        Ok(TableChange::AddColumn { if_not_exists, column, constraints })
    }

    fn column_change(&mut self) -> Result<TableChange> {
        let column = self.identifier()?;
        if let Some(change) = self.identity_change(&column)? {
            return Ok(change);
        }
        if self.eat("drop expression") {
            return Ok(TableChange::DropExpression { column, if_exists: self.eat("if exists") });
        }
        if let Some(not_null) = self.choose(&[("set not null", true), ("drop not null", false)]) {
            return Ok(TableChange::SetNotNull { column, not_null });
        }
        if self.eat_any(&["set data type", "type"]).is_some() {
            let (ty, collation) = (self.type_name()?, self.after("collate", Self::name)?);
            let using = self.after("using", Self::expression)?;
            return Ok(TableChange::SetType(Box::new(TypeChange { column, ty, collation, using })));
        }
        let default = self.after("set default", |parser| parser.spanned(Self::expression))?;
        if default.is_none() && !self.eat("drop default") {
            self.refuse("ALTER COLUMN ...", &["set", "reset", "add", "drop", "restart"])?;
            return Err(self.unexpected());
        }
        Ok(TableChange::SetDefault { column, default })
    }

    fn alter_cluster(&mut self) -> Result<AlterAction> {
        let is_reset = self.advance().text == "reset";
        let named = if self.at("(") { self.bracketed(Self::options)? } else { self.options()? };
        if let Some(valued) = named.iter().find(|option| is_reset && option.value.is_some()) {
            return Err(invalid("RESET takes no value", valued.position));
        }
        let (options, reset) = if is_reset { (Vec::new(), named) } else { (named, Vec::new()) };
        let wait = self.after("with", |parser| {
            parser.bracketed(|parser| {
                parser.refuse("", &["wait for"])?;
                parser.expect("wait until ready")?;
                if parser.at("(") { parser.bracketed(Self::options) } else { Ok(Vec::new()) }
            })
        })?;
        Ok(AlterAction::Set { options, reset, wait })
    }

    fn restart_column(&mut self) -> Result<AlterAction> {
        self.eat_any(&["alter column", "alter"]);
        let column = self.identifier()?;
        self.expect("restart")?;
        let has_value = self.eat("with") || !(self.at_statement_end() || self.at(","));
        let next = has_value.then(|| self.integer()).transpose()?;
        if self.at(",") {
            return Err(super::unsupported("RESTART together with other changes", self.position()));
        }
        Ok(AlterAction::Restart { column, next })
    }

    pub(super) fn comment(&mut self) -> Result<Definition> {
        self.expect("on")?;
        let target = if self.eat("column") {
            self.commented_column()?
        } else {
            let kind = self.object_kind("COMMENT ON")?;
            CommentTarget::Object(kind, self.object_name(kind)?)
        };
        Ok(Definition::Comment { target, text: self.comment_text()? })
    }

    pub(super) fn comment_text(&mut self) -> Result<Option<String>> {
        self.expect("is")?;
        if self.eat("null") { Ok(None) } else { self.string().map(Some) }
    }

    fn commented_column(&mut self) -> Result<CommentTarget> {
        let Name { mut parts, span } = self.name()?;
        match parts.pop() {
            Some(text) if !parts.is_empty() => Ok(CommentTarget::Column {
                relation: Name { parts, span: span.start..self.tokens[self.next - 3].end() },
                column: Identifier { text, position: self.tokens[self.next - 1].position },
            }),
            _ => Err(invalid("column name must be qualified", span.start)),
        }
    }
}

//! Which statement a text is, and the statements that wrap a query: SUBSCRIBE and EXPLAIN.

use freshet_value::Result;

use super::{Parser, unsupported};
use crate::ast::{
    Command, Definition, Explain, ExplainStage, ExplainSubject, ObjectKind, Parsed, Spanned, Statement, Subscribe,
    SubscribeSource,
};
use crate::lexer::Kind;

/// The first words of PostgreSQL's other statements.
const UNSUPPORTED_STATEMENTS: &[&str] = &[
    "call",
    "checkpoint",
    "cluster",
    "do",
    "import foreign schema",
    "listen",
    "load",
    "lock",
    "move",
    "notify",
    "reindex",
    "security label",
];

const EXPLAIN_STAGES: &[(&str, ExplainStage)] = &[
    ("raw", ExplainStage::Raw),
    ("decorrelated", ExplainStage::Decorrelated),
    ("optimized", ExplainStage::Optimized),
    ("physical", ExplainStage::Physical),
];

const EXPLAINED_OBJECTS: &[(&str, ObjectKind)] =
    &[("view", ObjectKind::View), ("materialized view", ObjectKind::MaterializedView), ("index", ObjectKind::Index)];

impl Parser<'_> {
    pub(crate) fn statements(&mut self) -> Result<Vec<Parsed>> {
        let mut statements = Vec::new();
        loop {
            while self.eat(";") {}
            if self.token().kind == Kind::End {
                return Ok(statements);
            }
            statements.push(self.parsed(Self::statement)?);
            if !self.at_statement_end() {
                return Err(self.unexpected());
            }
        }
    }

    pub(super) fn parsed(&mut self, rule: fn(&mut Self) -> Result<Statement>) -> Result<Parsed> {
        let Spanned { node, span } = self.spanned(|parser| parser.nested(rule))?;
        self.refuse_stray_writes().and_then(|()| self.refuse_stray_into())?;
        Ok(Parsed { statement: node, span, has_hints: std::mem::take(&mut self.has_hints) })
    }

    pub(super) fn statement(&mut self) -> Result<Statement> {
        let start = self.next;
        match self.advance().text {
            "select" | "insert" | "update" | "delete" | "merge" | "with" | "values" | "table" | "(" => {
                self.next = start;
                self.query_or_write().map(|statement| self.claim_into(statement))
            }
            "copy" => self.copy(),
            "subscribe" => self.subscribe(),
            "show" => self.show().map(|show| Statement::Show(Box::new(show))),
            "declare" => self.declare(),
            _ => {
                self.next = start;
                self.command().map(Statement::Command)
            }
        }
    }

    fn command(&mut self) -> Result<Command> {
        let define = |definition| Command::Definition(Box::new(definition));
        if let Some(access) = self.access()? {
            return Ok(define(Definition::Access(access)));
        }
        if let Some(statement) = self.function_statement()? {
            return Ok(define(Definition::Function(statement)));
        }
        let start = self.next;
        match self.advance().text {
            "truncate" => self.truncate(),
            "refresh" => self.refresh(),
            "explain" => self.explain(),
            "create" => self.create().map(define),
            "alter" => self.alter().map(define),
            "drop" => self.drop_objects().map(define),
            "validate" if self.eat("connection") => self.name().map(Definition::ValidateConnection).map(define),
            "comment" => self.comment().map(define),
            word @ ("begin" | "start" | "commit" | "end" | "rollback" | "abort" | "savepoint" | "release") => {
                self.transaction(word).map(Command::Transaction)
            }
            "set" => self.set(),
            "reset" => self.reset(),
            "discard" => self.discard(),
            "prepare" => self.prepare(),
            "execute" => self.execute(),
            "deallocate" => self.deallocate(),
            "fetch" => self.fetch(),
            "close" => self.identifier_or_all().map(Command::Close),
            "unlisten" if self.eat("*") => Ok(Command::Unlisten),
            "unlisten" => self.identifier().map(|_| Command::Unlisten),
            "vacuum" => self.maintain("VACUUM"),
            "analyze" | "analyse" => self.maintain("ANALYZE"),
            _ => {
                self.next = start;
                self.refuse("", UNSUPPORTED_STATEMENTS)?;
                Err(self.unexpected())
            }
        }
    }

    fn refresh(&mut self) -> Result<Command> {
        self.expect("materialized view")?;
        self.eat("concurrently");
        let name = self.name()?;
        self.eat_any(&["with data", "with no data"]);
        Ok(Command::Refresh(name))
    }

    fn maintain(&mut self, command: &'static str) -> Result<Command> {
        self.refuse(command, &["full", "freeze", "verbose"])?;
        if self.at("(") {
            return Err(unsupported(&format!("{command} with options"), self.position()));
        }
        if command == "VACUUM" {
            self.eat_any(&["analyze", "analyse"]);
        }
        Ok(Command::Maintain {
            command,
            tables: if self.at_statement_end() { Vec::new() } else { self.list(Self::name)? },
        })
    }

    pub(super) fn query_or_subscribe(&mut self) -> Result<Statement> {
        if self.eat("subscribe") {
            self.subscribe()
        } else {
            self.query().and_then(|query| self.query_statement(query))
        }
    }

    fn subscribe(&mut self) -> Result<Statement> {
        self.eat("to");
        let source = if self.at("(") {
            SubscribeSource::Query(Box::new(self.bracketed(Self::query)?))
        } else {
            SubscribeSource::Relation(self.name()?)
        };
        let envelope = self.choose(&[("envelope upsert", false), ("envelope debezium", true)]);
        let key = |parser: &mut Self| parser.expect("key").and_then(|()| parser.bracketed_list(Self::identifier));
        let (upsert_key, shows_before) = (envelope.map(|_| self.bracketed(key)).transpose()?, envelope == Some(true));
        if envelope.is_some() {
            self.refuse("an envelope together with", &["within timestamp order by"])?;
        }
        let order_by = self.list_after("within timestamp order by", Self::order_key)?;
        let options = self.with_options()?;
        let as_of = self.as_of()?;
        let up_to = self.after("up to", Self::expression)?;
        Ok(Statement::Subscribe(Box::new(Subscribe {
            source,
            upsert_key,
            shows_before,
            order_by,
            options,
            as_of,
            up_to,
        })))
    }

    fn explain(&mut self) -> Result<Command> {
        let has_options =
            self.at("(") && !matches!(self.token_after(1).text, "select" | "with" | "values" | "table" | "(");
        let analyze =
            if has_options { self.explain_options()? } else { self.eat_any(&["analyze", "analyse"]).is_some() };
        if !analyze && self.eat("timestamp") {
            let as_json = self.choose(&[("as json", true), ("as text", false)]).unwrap_or(false);
            self.expect("for")?;
            let subject = ExplainSubject::Timestamp { query: Box::new(self.query()?), as_json };
            self.refuse("EXPLAIN TIMESTAMP with", &["as of"])?;
            return Ok(Command::Explain(Box::new(Explain { analyze, stage: None, subject })));
        }
        self.refuse("EXPLAIN", &["verbose", "execute", "declare", "subscribe"])?;
        let stage = self.choose(EXPLAIN_STAGES);
        self.eat_any(&["plan as text for", "plan as verbose text for", "plan for", "for"]);
        let position = self.position();
        let subject = if let Some(kind) = self.choose(EXPLAINED_OBJECTS) {
            ExplainSubject::Object(kind, self.name()?)
        } else if self.eat("create") {
            match self.create()? {
                Definition::CreateView(view) if view.materialized => {
                    ExplainSubject::CreateMaterializedView(Box::new(view))
                }
                _ => return Err(unsupported("EXPLAIN of a CREATE other than CREATE MATERIALIZED VIEW", position)),
            }
        } else {
            ExplainSubject::Statement(self.query_or_write()?)
        };
        Ok(Command::Explain(Box::new(Explain { analyze, stage, subject })))
    }

    /// Whether ANALYZE is on. The other options are taken only where they ask for what EXPLAIN does anyway.
    fn explain_options(&mut self) -> Result<bool> {
        let mut analyze = false;
        for option in self.word_options()? {
            match (option.name.as_str(), option.text()) {
                ("analyze" | "analyse", None | Some("true" | "on" | "1")) => analyze = true,
                ("analyze" | "analyse" | "verbose" | "costs" | "buffers", Some("false" | "off" | "0"))
                | ("format", Some("text")) => {}
                (name, _) => {
                    return Err(unsupported(&format!("this use of the EXPLAIN option \"{name}\""), option.position));
                }
            }
        }
        Ok(analyze)
    }
}

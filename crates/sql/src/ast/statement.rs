//! Statements, and those of them that concern the session.

use super::{
    CreateView, Definition, Delete, Expr, Identifier, Insert, Name, NamedOption, ObjectKind, Query, Span, TypeName,
    Update,
};

/// A statement and where it stands in the text, without the space, comments and semicolon around it.
#[derive(Clone, Debug, PartialEq)]
pub struct Parsed {
    pub statement: Statement,
    pub span: Span,
    /// It has Materialize's `OPTIONS (...)`, which leave no other trace.
    pub has_hints: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Statement {
    Query(Box<Query>),
    /// `query AS OF time`. It may stand wherever a `Query` may.
    AsOf {
        query: Box<Query>,
        time: Box<Expr>,
    },
    Write(Write),
    /// A query or a write whose WITH has `writes`, each with its place there. In that place stands a query of the
    /// relation that [`Statement::returned_by`] names.
    WithWrites {
        writes: Vec<(usize, Statement)>,
        body: Box<Statement>,
    },
    /// `COPY ... TO STDOUT` of a `Query` or a `Subscribe`. `COPY t (a, b)` is `COPY (SELECT a, b FROM t)`.
    CopyTo {
        source: Box<Statement>,
        /// It is `COPY t TO`, with no list of columns.
        is_whole_table: bool,
        options: Vec<NamedOption>,
        /// In place of STDOUT.
        place: Option<Box<super::S3Place>>,
    },
    Subscribe(Box<Subscribe>),
    Show(Box<Show>),
    /// The inner statement is a `Query` or a `Subscribe`.
    Declare {
        name: Identifier,
        /// WITH HOLD
        is_held: bool,
        statement: Box<Parsed>,
    },
    Command(Command),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Write {
    Insert(Box<Insert>),
    Update(Box<Update>),
    Delete(Box<Delete>),
    Merge(Box<super::Merge>),
}

/// A statement that has no plan, and is run from its syntax.
#[derive(Clone, Debug, PartialEq)]
pub enum Command {
    /// No names is ALL.
    SetConstraints {
        names: Vec<Name>,
        deferred: bool,
    },
    /// `REFRESH MATERIALIZED VIEW`
    Refresh(Name),
    Truncate {
        tables: Vec<Name>,
        restart_identity: bool,
        cascade: bool,
    },
    /// `COPY table (columns) FROM STDIN`. The old syntax gives the options of the new: `CSV` is `format csv`.
    CopyFrom {
        table: Name,
        columns: Vec<Identifier>,
        options: Vec<NamedOption>,
        filter: Option<Box<Expr>>,
        /// In place of STDIN.
        place: Option<Box<super::S3Place>>,
    },
    Explain(Box<Explain>),
    Definition(Box<Definition>),
    Transaction(Transaction),
    /// No value is `TO DEFAULT`. A list is one text, joined by `, `; the parts of `search_path` are quoted where
    /// they need it. TIME ZONE is `timezone`, NAMES `client_encoding` and SCHEMA `search_path`.
    Set {
        name: Identifier,
        value: Option<String>,
        local: bool,
    },
    /// `RESET name`
    Reset(Identifier),
    ResetAll,
    Discard(Discard),
    /// The inner statement is a `Query` or a `Write`.
    Prepare {
        name: Identifier,
        types: Vec<TypeName>,
        statement: Box<Parsed>,
    },
    Execute {
        name: Identifier,
        arguments: Vec<Expr>,
    },
    /// No name is ALL.
    Deallocate(Option<Identifier>),
    /// No count is ALL; a count is at least 1. The options are those of `WITH (timeout = '1s')`.
    Fetch {
        cursor: Identifier,
        count: Option<u64>,
        options: Vec<NamedOption>,
    },
    /// No name is ALL.
    Close(Option<Identifier>),
    /// Of one channel or of all, which is the same: there is no LISTEN.
    Unlisten,
    /// `command` is `VACUUM` or `ANALYZE`.
    Maintain {
        command: &'static str,
        tables: Vec<Name>,
    },
}

impl Statement {
    /// The WITH of a query or a write.
    pub fn with_mut(&mut self) -> Option<&mut Option<super::With>> {
        Some(match self {
            Self::Query(query) => &mut query.with,
            Self::Write(Write::Insert(insert)) => &mut insert.with,
            Self::Write(Write::Update(update)) => &mut update.with,
            Self::Write(Write::Delete(delete)) => &mut delete.with,
            Self::Write(Write::Merge(merge)) => &mut merge.with,
            Self::AsOf { .. }
            | Self::WithWrites { .. }
            | Self::CopyTo { .. }
            | Self::Subscribe(_)
            | Self::Show(_)
            | Self::Declare { .. }
            | Self::Command(_) => return None,
        })
    }

    /// A name that no text can spell, for the rows that the part of a WITH at `position` gives.
    pub fn returned_by(position: usize) -> Name {
        Name { parts: vec![String::new(), position.to_string()], span: position..position }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Subscribe {
    pub source: SubscribeSource,
    /// `ENVELOPE UPSERT (KEY (...))`
    pub upsert_key: Option<Vec<Identifier>>,
    /// The envelope is DEBEZIUM, and not UPSERT.
    pub shows_before: bool,
    /// `WITHIN TIMESTAMP ORDER BY`
    pub order_by: Vec<super::OrderKey>,
    /// Such as `snapshot` and `progress`.
    pub options: Vec<NamedOption>,
    pub as_of: Option<Expr>,
    pub up_to: Option<Expr>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum SubscribeSource {
    Relation(Name),
    Query(Box<Query>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Explain {
    pub analyze: bool,
    pub stage: Option<ExplainStage>,
    pub subject: ExplainSubject,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExplainStage {
    Raw,
    Decorrelated,
    Optimized,
    Physical,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ExplainSubject {
    /// A `Query` or a `Write`.
    Statement(Statement),
    CreateMaterializedView(Box<CreateView>),
    /// A view, a materialized view or an index.
    Object(ObjectKind, Name),
    /// `EXPLAIN TIMESTAMP [AS JSON] FOR query`
    Timestamp {
        query: Box<Query>,
        as_json: bool,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub enum Transaction {
    Begin(TransactionModes),
    /// START TRANSACTION, which differs from BEGIN only in its command tag.
    Start(TransactionModes),
    Commit,
    Rollback,
    /// COMMIT AND CHAIN, or ROLLBACK AND CHAIN.
    Chain {
        commits: bool,
    },
    Savepoint(Identifier),
    Release(Identifier),
    RollbackTo(Identifier),
    /// `SET TRANSACTION`
    SetModes(TransactionModes),
    /// `SET SESSION CHARACTERISTICS AS TRANSACTION`
    SetDefaultModes(TransactionModes),
}

/// `[NOT] DEFERRABLE` is not kept: a transaction that only reads never fails to serialize.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TransactionModes {
    /// As the setting `transaction_isolation` spells it: `read committed`, `strict serializable`.
    pub isolation: Option<&'static str>,
    pub read_only: Option<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Discard {
    All,
    Plans,
    Sequences,
    Temporary,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Show {
    /// TIME ZONE is `timezone`, and TRANSACTION ISOLATION LEVEL `transaction_isolation`.
    Setting(Identifier),
    AllSettings,
    Create(ObjectKind, Name),
    /// A listing, narrowed by `LIKE 'pattern'` on its names, or by the text of a WHERE on its columns.
    List {
        listing: Listing,
        like: Option<String>,
        filter: Option<String>,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub enum Listing {
    Tables {
        schema: Option<Name>,
    },
    Views {
        schema: Option<Name>,
    },
    MaterializedViews {
        schema: Option<Name>,
        cluster: Option<Identifier>,
    },
    /// `SHOW INDEXES [ON relation] [FROM name] [IN CLUSTER c]`. FROM names a schema, or else a relation.
    Indexes {
        on: Option<Name>,
        from: Option<Name>,
        cluster: Option<Identifier>,
    },
    Objects {
        schema: Option<Name>,
    },
    Schemas {
        database: Option<Identifier>,
    },
    /// Secrets, connections, sources or sinks. Only the last two have a cluster.
    Connectors {
        kind: ObjectKind,
        schema: Option<Name>,
        cluster: Option<Identifier>,
    },
    Databases,
    Roles,
    Clusters,
    Replicas {
        cluster: Option<Identifier>,
    },
    Columns {
        relation: Name,
    },
}

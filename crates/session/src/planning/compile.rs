//! From a statement to the work that it asks for.

use freshet_catalog::show;
use freshet_coordinator::settings::{self, SETTINGS};
use freshet_plan::{Names, Query, Write, bind};
use freshet_sql::ast::{self, Command, ExplainSubject, FromKind, Identifier, QueryBody, Show, Statement};
use freshet_sql::{quote_identifier, quote_literal};
use freshet_value::{Column, Error, Result, SqlState, Type};

use crate::Session;
use crate::others::Signalling;
use crate::planning::explain;
use crate::planning::planner::{Planned, named_relations};
use crate::statements::analyze::{analyzed_query, plan_analysis};
use crate::statements::for_update::ForUpdate;
use crate::statements::subscribe::SubscribePlan;
use crate::statements::{as_of, with_writes};

pub struct Compiled {
    pub work: Work,
    /// Of the rows that the work gives, even where they go to COPY or to a cursor.
    pub columns: Option<Vec<Column>>,
}

pub enum Work {
    Query(Planned),
    /// Its `rows` have been moved to the plan.
    Write(Box<Write>, Planned),
    /// EXPLAIN ANALYZE of a query.
    Analyze(Planned),
    Subscribe(SubscribePlan),
    Command(Box<Command>),
    /// Of a text with no statement.
    Empty,
    /// The writes and the volatile queries of a WITH, and then the rest of its statement.
    Parts(Vec<Work>),
}

impl Work {
    /// Those that run once.
    pub fn plans(&self) -> impl Iterator<Item = &Planned> + Clone {
        let parts = if let Self::Parts(parts) = self { parts } else { std::slice::from_ref(self) };
        parts.iter().filter_map(|part| match part {
            Self::Query(planned) | Self::Analyze(planned) | Self::Write(_, planned) => Some(planned),
            Self::Subscribe(_) | Self::Command(_) | Self::Empty | Self::Parts(_) => None,
        })
    }
}

pub fn compile(session: &Session, statement: Option<&Statement>, parameters: &mut Vec<Type>) -> Result<Compiled> {
    let Some(statement) = statement else { return Ok(Compiled { work: Work::Empty, columns: None }) };
    match statement {
        Statement::Query(query) if let Some((query, for_update)) = ForUpdate::of(query, session.names())? => {
            let query = bind::query(&query, &session.names(), parameters).map_err(|error| match error.code {
                SqlState::GROUPING_ERROR => Error::unsupported("FOR UPDATE with aggregate functions"),
                _ => error,
            })?;
            let columns = query.columns[..query.columns.len() - for_update.hidden_columns()].to_vec();
            let mut planned = session.planner().plan_query(query)?;
            planned.for_update = Some(for_update);
            Ok(Compiled { work: Work::Query(planned), columns: Some(columns) })
        }
        Statement::Query(query) => match Signalling::of(query) {
            None => compile_query(session, bind::query(query, &session.names(), parameters)?),
            Some(signalling) => {
                let query = bind::query(&signalling.query, &session.names(), parameters)?;
                let mut columns = query.columns.clone();
                let mut planned = session.planner().plan_query(query)?;
                planned.signals = signalling.settle(&mut columns);
                Ok(Compiled { work: Work::Query(planned), columns: Some(columns) })
            }
        },
        Statement::AsOf { query, time } => {
            let (columns, planned) = as_of::plan(session, query, time, parameters)?;
            Ok(Compiled { work: Work::Query(planned), columns: Some(columns) })
        }
        Statement::WithWrites { writes, body } => with_writes::compile(session, writes, body, parameters),
        Statement::CopyTo { source, is_whole_table: true, .. }
            if let Some(query) = without_generated(session, source) =>
        {
            compile(session, Some(&query), parameters)
        }
        Statement::CopyTo { source, .. } => compile(session, Some(source), parameters),
        Statement::Declare { statement, .. } => compile(session, Some(&statement.statement), parameters),
        Statement::Subscribe(subscribe) => {
            let plan = SubscribePlan::bind(subscribe, session.names(), parameters)?;
            Ok(Compiled { columns: Some(plan.columns()), work: Work::Subscribe(plan) })
        }
        Statement::Show(show) => {
            let query = freshet_sql::parse_query(&show_query(session, show)?)?;
            let query = bind::query(&query, &session.names(), &mut Vec::new()).map_err(Error::without_position)?;
            compile_query(session, query)
        }
        Statement::Write(write) => compile_write(session, bind_write(session, &session.names(), write, parameters)?),
        Statement::Command(command) => compile_command(session, command, parameters),
    }
}

fn compile_command(session: &Session, command: &Command, parameters: &mut Vec<Type>) -> Result<Compiled> {
    let text_column = |name: &str| Some(vec![Column::new(name, Type::Text)]);
    let columns = match command {
        Command::Explain(explain) if let Some(query) = analyzed_query(explain) => {
            let work = Work::Analyze(plan_analysis(session, query, parameters)?);
            return Ok(Compiled { work, columns: text_column("QUERY PLAN") });
        }
        Command::Explain(explain) => {
            explain::describe(session, explain, parameters)?;
            let is_of_time = matches!(explain.subject, ExplainSubject::Timestamp { .. });
            text_column(if is_of_time { "Timestamp" } else { "QUERY PLAN" })
        }
        Command::Fetch { cursor, .. } => session.cursor(cursor)?.columns().map(<[Column]>::to_vec),
        Command::Execute { name, .. } => session.statement(&name.text)?.description.columns.clone(),
        // The others give no rows.
        _ => None,
    };
    Ok(Compiled { work: Work::Command(Box::new(command.clone())), columns })
}

/// `COPY t TO` leaves out what `COPY t FROM` would not take. Nothing if that is no column.
fn without_generated(session: &Session, source: &Statement) -> Option<Statement> {
    let Statement::Query(query) = source else { return None };
    let QueryBody::Select(select) = &query.body else { return None };
    let FromKind::Relation(name) = &select.from.first()?.kind else { return None };
    let all = &session.names().find(name).ok()??.as_table()?.columns;
    let kept = all.iter().filter(|column| column.generated.is_none());
    let kept = Vec::from_iter(kept.map(|column| Identifier { text: column.name.clone(), position: name.position() }));
    (kept.len() < all.len()).then(|| Statement::Query(Box::new(freshet_sql::select_from(name.clone(), kept))))
}

pub fn compile_write(session: &Session, mut write: Write) -> Result<Compiled> {
    let columns =
        (!write.returning.is_empty()).then(|| write.returning.iter().map(|(column, _)| column.clone()).collect());
    let rows = write.rows.take();
    let mut named = named_relations(&rows);
    named.retain(|id| *id != write.table.id || write.reads_table);
    let planned = session.planner().plan_rows(rows)?;
    Ok(Compiled { work: Work::Write(Box::new(write), Planned { named, ..planned }), columns })
}

pub fn bind_write(
    session: &Session,
    names: &dyn Names,
    write: &ast::Write,
    parameters: &mut Vec<Type>,
) -> Result<Write> {
    let write = bind::write(write, names, parameters)?;
    session.authority().authorize_write(&write).map(|()| write)
}

pub fn compile_query(session: &Session, query: Query) -> Result<Compiled> {
    let columns = Some(query.columns.clone());
    Ok(Compiled { work: Work::Query(session.planner().plan_query(query)?), columns })
}

fn show_query(session: &Session, show: &Show) -> Result<String> {
    let shown = |setting| quote_literal(&session.shown(setting));
    match show {
        Show::Create(kind, name) => show::create(session.names(), *kind, name),
        Show::List { listing, like, filter } => {
            let all = show::listing(session.names(), listing, like.as_deref())?;
            Ok(filter.as_ref().map(|filter| format!("SELECT * FROM ({all}) listing WHERE {filter}")).unwrap_or(all))
        }
        Show::Setting(name) => {
            let setting = settings::find(&name.text)?;
            Ok(format!("SELECT {}::text AS {}", shown(setting), quote_identifier(setting.name)))
        }
        Show::AllSettings => {
            let rows = SETTINGS
                .iter()
                .map(|it| format!("({}, {}, {})", quote_literal(it.name), shown(it), quote_literal(it.about)));
            Ok(format!(
                "SELECT * FROM (VALUES {}) AS settings (name, setting, description)",
                rows.collect::<Vec<_>>().join(", ")
            ))
        }
    }
}

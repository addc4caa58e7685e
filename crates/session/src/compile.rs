//! From a statement to the work that it asks for.

use std::collections::BTreeSet;

use freshet_catalog::{SearchPath, show};
use freshet_coordinator::settings::{self, SETTINGS};
use freshet_plan::{Query, Write, bind};
use freshet_sql::ast::{Show, Statement};
use freshet_sql::{quote_identifier, quote_literal};
use freshet_value::{Column, Error, Result, SqlState, Type};

use crate::Session;
use crate::analyze::analyzed_query;
use crate::locking::ForUpdate;
use crate::others::Signalling;
use crate::placement::{Planned, named_relations};
use crate::subscribe::SubscribePlan;

pub struct Compiled {
    pub work: Work,
    /// Of the rows that the work gives, even where they go to COPY or to a cursor.
    pub columns: Option<Vec<Column>>,
}

pub enum Work {
    Query(Planned),
    /// Its `rows` have been moved to the plan.
    Write(Write, Planned),
    /// EXPLAIN ANALYZE of a query.
    Analyze(Planned),
    Subscribe(SubscribePlan),
    /// The statement is run from its syntax.
    Direct,
}

impl Session {
    pub(crate) fn names(&self) -> SearchPath<'_> {
        SearchPath {
            catalog: self.transaction.catalog(),
            schemas: &self.settings().search_path,
            temporary_schema: &self.temporary.name,
            role: self.role(),
        }
    }

    pub(crate) fn compile(&self, statement: Option<&Statement>, parameters: &mut Vec<Type>) -> Result<Compiled> {
        let direct = |columns| Ok(Compiled { work: Work::Direct, columns });
        let Some(statement) = statement else { return direct(None) };
        if let Some(mut write) = self.bind_write(statement, parameters)? {
            let columns = (!write.returning.is_empty())
                .then(|| write.returning.iter().map(|(column, _)| column.clone()).collect());
            let rows = write.rows.take();
            let mut named = named_relations(&rows);
            named.retain(|id| *id != write.table.id || write.reads_table);
            let planned = self.plan(BTreeSet::new(), |objects| freshet_plan::plan_rows(rows, objects))?;
            return Ok(Compiled { work: Work::Write(write, Planned { named, ..planned }), columns });
        }
        if let Some(query) = analyzed_query(statement) {
            let work = Work::Analyze(self.plan_analysis(query, parameters)?);
            return Ok(Compiled { work, columns: Some(vec![Column::new("QUERY PLAN", Type::Text)]) });
        }
        match statement {
            Statement::Query(query) if let Some((query, for_update)) = ForUpdate::of(query, self.names())? => {
                let query = bind::query(&query, &self.names(), parameters).map_err(|error| match error.code {
                    SqlState::GROUPING_ERROR => Error::unsupported("FOR UPDATE with aggregate functions"),
                    _ => error,
                })?;
                let columns = query.columns[..query.columns.len() - for_update.hidden_columns()].to_vec();
                let mut planned = self.plan_query(query)?;
                planned.for_update = Some(for_update);
                Ok(Compiled { work: Work::Query(planned), columns: Some(columns) })
            }
            Statement::Query(query) => match Signalling::of(query) {
                None => self.compile_query(bind::query(query, &self.names(), parameters)?),
                Some(signalling) => {
                    let query = bind::query(&signalling.query, &self.names(), parameters)?;
                    let mut columns = query.columns.clone();
                    let mut planned = self.plan_query(query)?;
                    planned.signals = signalling.settle(&mut columns);
                    Ok(Compiled { work: Work::Query(planned), columns: Some(columns) })
                }
            },
            Statement::CopyTo { source, .. } => self.compile(Some(source), parameters),
            Statement::Declare { statement, .. } => self.compile(Some(&statement.statement), parameters),
            Statement::Subscribe(subscribe) => {
                let plan = SubscribePlan::bind(subscribe, self.names(), parameters)?;
                Ok(Compiled { columns: Some(plan.columns()), work: Work::Subscribe(plan) })
            }
            Statement::Show(show) => {
                let query = freshet_sql::parse_query(&self.show_query(show)?)?;
                self.compile_query(bind::query(&query, &self.names(), &mut Vec::new())?)
            }
            Statement::Explain(explain) => {
                self.explain(explain, parameters)?;
                direct(Some(vec![Column::new("QUERY PLAN", Type::Text)]))
            }
            Statement::Fetch { cursor, .. } => direct(self.cursor(cursor)?.columns().map(<[Column]>::to_vec)),
            Statement::Execute { name, .. } => direct(self.statement(&name.text)?.description.columns.clone()),
            _ => direct(None),
        }
    }

    /// Nothing unless it is INSERT, UPDATE or DELETE.
    pub(crate) fn bind_write(&self, statement: &Statement, parameters: &mut Vec<Type>) -> Result<Option<Write>> {
        let write = match statement {
            Statement::Insert(insert) => bind::insert(insert, &self.names(), parameters)?,
            Statement::Update(update) => bind::update(update, &self.names(), parameters)?,
            Statement::Delete(delete) => bind::delete(delete, &self.names(), parameters)?,
            _ => return Ok(None),
        };
        self.authorize_write(&write).map(|()| Some(write))
    }

    fn compile_query(&self, query: Query) -> Result<Compiled> {
        let columns = Some(query.columns.clone());
        Ok(Compiled { work: Work::Query(self.plan_query(query)?), columns })
    }

    fn show_query(&self, show: &Show) -> Result<String> {
        let shown = |setting| quote_literal(&self.shown(setting));
        match show {
            Show::Create(kind, name) => show::create(self.names(), *kind, name),
            Show::List { listing, like } => show::listing(self.names(), listing, like.as_deref()),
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
}

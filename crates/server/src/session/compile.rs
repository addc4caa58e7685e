//! From a statement to its plan. A prepared statement keeps its plan for as long as the catalog and settings last.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use freshet_catalog::{Catalog, Entry, PlanningScope, Privilege, SearchPath, builtin, show};
use freshet_expr::{Scalar, Volatility};
use freshet_plan::{KeyReads, Objects, Plan, Query, Relation, Source, Write, bind};
use freshet_sql::ast::{self, Show, Statement};
use freshet_sql::{quote_identifier, quote_literal};
use freshet_value::{Column, Error, Id, Result, SqlState, Type};
use parking_lot::Mutex;

use super::analyze::analyzed_query;
use super::leash::Leash;
use super::others::{Signal, Signalling};
use super::subscribe::SubscribePlan;
use super::{Description, Session, TransactionStatus};
use crate::settings::{self, SETTINGS, Values};

pub struct Prepared {
    /// What the statement's positions are in.
    pub text: Arc<str>,
    /// Absent for a text with no statement.
    pub statement: Option<Statement>,
    pub description: Arc<Description>,
    cache: Mutex<Cache>,
}

struct Cache {
    catalog: Arc<Catalog>,
    settings: Arc<Values>,
    compiled: Arc<Compiled>,
    /// The tables that the plan reads through views and indexes, which do not have a transaction's own writes.
    /// Absent if the plan was made for one transaction's writes.
    bypassed: Option<BTreeSet<Id>>,
}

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

/// A one-shot plan, and what is known of it before it runs.
pub struct Planned {
    pub plan: Arc<Plan>,
    pub sources: Vec<Source>,
    pub key_reads: BTreeMap<Id, KeyReads>,
    /// Where it runs. Absent if it is so small that the session runs it.
    pub cluster: Option<Id>,
    pub reads_clock: bool,
    pub reads_session: bool,
    /// What the user should know about it.
    pub notices: Vec<Error>,
    /// The columns that give sessions to interrupt.
    pub signals: Vec<(usize, Signal)>,
}

impl Session {
    pub(super) fn names(&self) -> SearchPath<'_> {
        SearchPath {
            catalog: self.transaction.catalog(),
            schemas: &self.settings().search_path,
            temporary_schema: &self.temporary.name,
            role: self.role(),
        }
    }

    pub(super) fn prepare_statement(
        &mut self,
        text: Arc<str>,
        statement: Option<Statement>,
        mut parameters: Vec<Type>,
        leash: &Leash,
    ) -> Result<Arc<Prepared>> {
        self.check_usable(statement.as_ref())?;
        let compiled = Arc::new(leash.plan(|| self.compile(statement.as_ref(), &mut parameters))?);
        if let Some(place) = parameters.iter().position(|ty| *ty == Type::Unknown) {
            let message = format!("could not determine data type of parameter ${}", place + 1);
            return Err(Error::new(SqlState::INDETERMINATE_DATATYPE, message));
        }
        let returns_rows = !matches!(statement, Some(Statement::CopyTo { .. } | Statement::Declare { .. }));
        let description =
            Arc::new(Description { parameters, columns: compiled.columns.clone().filter(|_| returns_rows) });
        Ok(Arc::new(Prepared { text, statement, description, cache: Mutex::new(self.cache(compiled)) }))
    }

    /// Fails in an aborted transaction, unless the statement leaves it; and brings the catalog up to date.
    pub(super) fn check_usable(&mut self, statement: Option<&Statement>) -> Result<()> {
        use ast::Transaction::{Commit, Rollback, RollbackTo};
        if matches!(statement, None | Some(Statement::Transaction(Commit | Rollback | RollbackTo(_)))) {
            return Ok(());
        }
        self.check_not_aborted()?;
        self.coordinator.store.confirm_writer()?;
        self.refresh_catalog()
    }

    pub(super) fn check_not_aborted(&self) -> Result<()> {
        if self.transaction.status == TransactionStatus::Failed {
            let message = "current transaction is aborted, commands ignored until end of transaction block";
            return Err(Error::new(SqlState::IN_FAILED_SQL_TRANSACTION, message));
        }
        Ok(())
    }

    /// The statement's plan for the transaction as it is now.
    pub(super) fn compiled(&self, prepared: &Prepared, leash: &Leash) -> Result<Arc<Compiled>> {
        let mut cache = prepared.cache.lock();
        let writes = &self.transaction.changes.writes;
        let is_current = Arc::ptr_eq(&cache.catalog, self.transaction.catalog())
            && Arc::ptr_eq(&cache.settings, self.settings())
            && cache.bypassed.as_ref().is_some_and(|tables| !writes.keys().any(|table| tables.contains(table)));
        if !is_current {
            let parameters = &mut prepared.description.parameters.clone();
            let compiled = leash.plan(|| self.compile(prepared.statement.as_ref(), parameters))?;
            let types = |it: &Compiled| it.columns.iter().flatten().map(|column| column.ty.clone()).collect::<Vec<_>>();
            if types(&compiled) != types(&cache.compiled) {
                return Err(Error::new(SqlState::FEATURE_NOT_SUPPORTED, "cached plan must not change result type"));
            }
            *cache = self.cache(Arc::new(compiled));
        }
        Ok(cache.compiled.clone())
    }

    fn cache(&self, compiled: Arc<Compiled>) -> Cache {
        let catalog = self.transaction.catalog().clone();
        let sources = match &compiled.work {
            Work::Query(planned) | Work::Analyze(planned) | Work::Write(_, planned) => planned.sources.as_slice(),
            Work::Subscribe(_) | Work::Direct => &[],
        };
        let ids = sources.iter().map(|source| source.id());
        let maintained = ids.filter(|id| catalog.get(*id).is_some_and(|entry| entry.record.placement().is_some()));
        let is_general = sources.is_empty() || self.transaction.changes.writes.is_empty();
        Cache {
            bypassed: is_general.then(|| catalog.with_inputs(maintained)),
            catalog,
            settings: self.settings().clone(),
            compiled,
        }
    }

    fn compile(&self, statement: Option<&Statement>, parameters: &mut Vec<Type>) -> Result<Compiled> {
        let direct = |columns| Ok(Compiled { work: Work::Direct, columns });
        let Some(statement) = statement else { return direct(None) };
        if let Some(mut write) = self.bind_write(statement, parameters)? {
            let columns = (!write.returning.is_empty())
                .then(|| write.returning.iter().map(|(column, _)| column.clone()).collect());
            let rows = write.rows.take();
            let planned = self.plan(BTreeSet::new(), |objects| freshet_plan::plan_rows(rows, objects))?;
            return Ok(Compiled { work: Work::Write(write, planned), columns });
        }
        if let Some(query) = analyzed_query(statement) {
            let work = Work::Analyze(self.plan_analysis(query, parameters)?);
            return Ok(Compiled { work, columns: Some(vec![Column::new("QUERY PLAN", Type::Text)]) });
        }
        match statement {
            Statement::Query(query) => match Signalling::of(query) {
                None => self.compile_query(bind::query(query, &self.names(), parameters)?),
                Some(signalling) => {
                    let query = bind::query(&signalling.query, &self.names(), parameters)?;
                    let mut columns = query.columns.clone();
                    let planned = Planned { signals: signalling.settle(&mut columns), ..self.plan_query(query)? };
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
    pub(super) fn bind_write(&self, statement: &Statement, parameters: &mut Vec<Type>) -> Result<Option<Write>> {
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

    pub(super) fn plan_query(&self, query: Query) -> Result<Planned> {
        self.plan(named_relations(&query.relation), |objects| freshet_plan::plan_query(query, objects))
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

    /// Gives the optimizer the session's cluster. What this transaction has created or replaced, or has
    /// written the inputs of, is not maintained as the transaction sees it, and so is not offered.
    pub(super) fn with_scope<T>(&self, plan: impl FnOnce(PlanningScope) -> T) -> T {
        let (catalog, changes) = (self.transaction.catalog(), &self.transaction.changes);
        let changed = || changes.writes.keys().chain(changes.successors.keys()).copied();
        let written = std::cell::LazyCell::new(|| catalog.with_users(changed()));
        let is_turned_off = |id| !self.settings().index_lookups && catalog.get(id).is_some_and(|it| it.is_index());
        plan(PlanningScope {
            catalog,
            cluster: catalog.cluster(&self.settings().cluster).ok().map(|cluster| cluster.id),
            zone: self.time_zone().name(),
            is_readable: &|id| changes.draft.base().contains(id) && !written.contains(&id) && !is_turned_off(id),
            estimated_rows: &|id| self.coordinator.estimated_rows(id),
        })
    }

    /// As [`Self::with_scope`], but what names only built-in relations is given the cluster that it will run on.
    pub(super) fn with_scope_for<T>(&self, named: &BTreeSet<Id>, plan: impl FnOnce(PlanningScope) -> T) -> T {
        let routed = self.is_routed_to_catalog(named.iter().copied()).then_some(builtin::MZ_CATALOG_SERVER);
        self.with_scope(|scope| plan(PlanningScope { cluster: routed.or(scope.cluster), ..scope }))
    }

    /// Whether `ids` are all built in, or plain views of such that have no index, and the session's cluster is a user's.
    fn is_routed_to_catalog(&self, ids: impl Iterator<Item = Id> + Clone) -> bool {
        let catalog = self.transaction.catalog();
        let is_plain = |it: &Arc<Entry>| it.relation.is_some() && it.record.placement().is_none();
        let is_unindexed = |id: Id| catalog.users(id).all(|user| !user.is_index());
        let is_built_in = |id: &Id| matches!(id, Id::System(_));
        let is_allowed = |id: Id| is_built_in(&id) || catalog.get(id).is_some_and(is_plain) && is_unindexed(id);
        if !ids.clone().all(is_allowed) || catalog.cluster(&self.settings().cluster).is_ok_and(|own| own.is_system()) {
            return false;
        }
        let read = catalog.with_inputs(ids);
        read.iter().any(is_built_in) && read.into_iter().all(is_allowed)
    }

    fn plan(&self, named: BTreeSet<Id>, plan: impl FnOnce(&dyn Objects) -> Result<Plan>) -> Result<Planned> {
        let (is_trivial, plan) =
            self.with_scope_for(&named, |scope| plan(&scope).map(|plan| (plan.is_trivial(&scope), plan)))?;
        let sources: Vec<_> = plan.sources().into_iter().collect();
        let cluster = (!is_trivial).then(|| self.cluster_for(&sources)).transpose()?;
        let notices = cluster.map(|cluster| self.indexes_elsewhere(&named, cluster)).unwrap_or_default();
        Ok(Planned {
            key_reads: plan.key_reads(),
            reads_clock: plan.reads_clock(),
            reads_session: plan.find_scalar(is_impure_call).is_some(),
            plan: Arc::new(plan),
            sources,
            cluster,
            notices,
            signals: Vec::new(),
        })
    }

    /// What reads only built-in relations runs on the catalog's own cluster, so that it works when the session's does not.
    pub(super) fn cluster_for(&self, sources: &[Source]) -> Result<Id> {
        if self.is_routed_to_catalog(sources.iter().map(|source| source.id())) {
            return Ok(builtin::MZ_CATALOG_SERVER);
        }
        let own = self.transaction.catalog().cluster(&self.settings().cluster)?;
        self.rights().require(Privilege::Usage, own)?;
        if !self.transaction.is_committed(own.id) {
            let message = format!("{} has no replica until its transaction commits", own.describe());
            return Err(Error::new(SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE, message));
        }
        Ok(own.id)
    }

    fn indexes_elsewhere(&self, named: &BTreeSet<Id>, cluster: Id) -> Vec<Error> {
        let catalog = self.transaction.catalog();
        let notice = |relation: &Id| {
            let indexes = || catalog.users(*relation).filter(|user| user.is_index());
            let homes = || indexes().filter_map(|index| Some((index, index.record.placement()?.cluster)));
            let (index, home) = homes().next().filter(|_| homes().all(|(_, home)| home != cluster))?;
            let (index, home, here) = (index.describe(), catalog.name(home), catalog.name(cluster));
            let message = format!("{index} is in cluster \"{home}\", so a query on cluster \"{here}\" cannot use it");
            let hint = format!("SET CLUSTER = {}, or create an index in this cluster.", quote_identifier(home));
            Some(Error::new(SqlState::SUCCESSFUL_COMPLETION, message).with_hint(hint))
        };
        named.iter().filter(|id| matches!(id, Id::User(_))).filter_map(notice).collect()
    }
}

fn is_impure_call(scalar: &Scalar) -> bool {
    matches!(scalar, Scalar::Call(function, _) if function.volatility() != Volatility::Immutable)
}

/// The tables and views that a statement names.
pub(super) fn named_relations(relation: &Relation) -> BTreeSet<Id> {
    let mut named = BTreeSet::new();
    relation.visit(&mut |node| {
        if let Relation::Get { id, .. } = node {
            named.insert(*id);
        }
    });
    named
}

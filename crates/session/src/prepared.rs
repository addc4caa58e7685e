//! A prepared statement keeps its plan for as long as the catalog and the settings last.

use std::collections::BTreeSet;
use std::sync::Arc;

use freshet_catalog::Catalog;
use freshet_coordinator::settings::Values;
use freshet_sql::ast::{self, Statement};
use freshet_value::{Error, Id, Members, Result, SqlState, Type};
use parking_lot::Mutex;

use crate::compile::{Compiled, Work};
use crate::limits::Limits;
use crate::watch::Watch;
use crate::{Description, Session, TransactionStatus};

pub struct Prepared {
    /// What the statement's positions are in.
    pub text: Arc<str>,
    /// Absent for a text with no statement.
    pub statement: Option<Statement>,
    pub description: Arc<Description>,
    /// It stands for any statement that has literals in place of its parameters.
    is_shape: bool,
    cache: Mutex<Cache>,
}

struct Cache {
    catalog: Arc<Catalog>,
    settings: Arc<Values>,
    compiled: Arc<Compiled>,
    /// The tables that the plan reads through views and indexes, which do not have a transaction's own writes.
    bypassed: BTreeSet<Id>,
    /// The indexes on tables that it reads, which have them while they are few.
    overlaid: Vec<Id>,
    /// The tables that it reads, and that the transaction had written. Without those writes there may be a better plan.
    written: Vec<Id>,
    /// The indexes that the transaction had outlived.
    outlived: BTreeSet<Id>,
}

impl Session {
    /// The type that a client means by an oid. Zero asks for it to be inferred.
    pub fn parameter_type(&mut self, oid: u32) -> Result<Type> {
        if oid >= Type::FIRST_UNFIXED_OID {
            self.refresh_catalog()?;
        }
        let ty = if oid == 0 { Some(Type::Unknown) } else { self.transaction.catalog().type_with_oid(oid) };
        ty.ok_or_else(|| Error::unsupported(format!("a parameter of the type with OID {oid}")))
    }

    /// A parameter's type as it is now, if it holds an enum: that may have gained a label since it was prepared.
    pub fn current_enum(&mut self, ty: &Type) -> Result<Option<Type>> {
        let mut holds_enum = false;
        ty.visit_defined(&mut |defined| holds_enum |= matches!(defined.members, Members::Labels(_)));
        if !holds_enum {
            return Ok(None);
        }
        self.refresh_catalog()?;
        Ok(self.transaction.catalog().type_with_oid(ty.oid()))
    }

    pub(crate) fn prepare_statement(
        &mut self,
        text: Arc<str>,
        statement: Option<Statement>,
        mut parameters: Vec<Type>,
        limits: &Limits,
    ) -> Result<Arc<Prepared>> {
        self.check_usable(statement.as_ref())?;
        let compiled = Arc::new(limits.plan(|| self.compile(statement.as_ref(), &mut parameters))?);
        if let Some(place) = parameters.iter().position(|ty| *ty == Type::Unknown) {
            let message = format!("could not determine data type of parameter ${}", place + 1);
            return Err(Error::new(SqlState::INDETERMINATE_DATATYPE, message));
        }
        let returns_rows = !matches!(statement, Some(Statement::CopyTo { .. } | Statement::Declare { .. }));
        let description =
            Arc::new(Description { parameters, columns: compiled.columns.clone().filter(|_| returns_rows) });
        Ok(Arc::new(Prepared {
            text,
            statement,
            description,
            is_shape: false,
            cache: Mutex::new(self.cache(compiled)),
        }))
    }

    pub(crate) fn prepare_shape(
        &self,
        text: &str,
        statement: Statement,
        parameters: Vec<Type>,
        compiled: Compiled,
    ) -> Arc<Prepared> {
        let description = Arc::new(Description { parameters, columns: compiled.columns.clone() });
        let cache = Mutex::new(self.cache(Arc::new(compiled)));
        Arc::new(Prepared { text: text.into(), statement: Some(statement), description, is_shape: true, cache })
    }

    /// Fails in an aborted transaction, unless the statement leaves it; and brings the catalog up to date.
    pub(crate) fn check_usable(&mut self, statement: Option<&Statement>) -> Result<()> {
        use ast::Transaction::{Commit, Rollback, RollbackTo};
        if matches!(statement, None | Some(Statement::Transaction(Commit | Rollback | RollbackTo(_)))) {
            return Ok(());
        }
        self.check_not_aborted()?;
        self.coordinator.store.confirm_writer()?;
        self.refresh_catalog()
    }

    pub(crate) fn check_not_aborted(&self) -> Result<()> {
        if self.transaction.status == TransactionStatus::Failed {
            let message = "current transaction is aborted, commands ignored until end of transaction block";
            return Err(Error::new(SqlState::IN_FAILED_SQL_TRANSACTION, message));
        }
        Ok(())
    }

    /// The statement's plan for the transaction as it is now.
    pub(crate) fn compiled(&self, prepared: &Prepared, watch: &Watch) -> Result<Arc<Compiled>> {
        let mut cache = prepared.cache.lock();
        if self.is_current(&cache) {
            return Ok(cache.compiled.clone());
        }
        // A shape may no longer stand for the statement, and its positions never did.
        let own_text = watch.text.as_ref().filter(|_| prepared.is_shape);
        let own = own_text.map(|text| watch.limits.parse(text)).transpose()?.and_then(|mut parsed| parsed.pop());
        let statement = own.as_ref().map(|parsed| &parsed.statement).or(prepared.statement.as_ref());
        let parameters = &mut prepared.description.parameters.clone();
        let compiled = Arc::new(watch.limits.plan(|| self.compile(statement, parameters))?);
        // An enum stays the same type to a client when it gains a label.
        let seen = |ty: &Type| (ty.oid(), (ty.oid() < Type::FIRST_UNFIXED_OID).then(|| ty.clone()));
        let types = |it: &Compiled| it.columns.iter().flatten().map(|column| seen(&column.ty)).collect::<Vec<_>>();
        if types(&compiled) != types(&cache.compiled) {
            return Err(Error::new(SqlState::FEATURE_NOT_SUPPORTED, "cached plan must not change result type"));
        }
        if !prepared.is_shape {
            *cache = self.cache(compiled.clone());
        }
        Ok(compiled)
    }

    pub(crate) fn has_current_plan(&self, prepared: &Prepared) -> bool {
        self.is_current(&prepared.cache.lock())
    }

    fn is_current(&self, cache: &Cache) -> bool {
        let writes = &self.transaction.changes.writes;
        Arc::ptr_eq(&cache.catalog, self.transaction.catalog())
            && Arc::ptr_eq(&cache.settings, self.settings())
            && !writes.keys().any(|table| cache.bypassed.contains(table))
            && (writes.is_empty() || cache.overlaid.iter().all(|index| self.can_overlay(*index)))
            && cache.outlived == self.transaction.outlived
            && cache.written.iter().all(|table| writes.contains_key(table))
    }

    fn cache(&self, compiled: Arc<Compiled>) -> Cache {
        let catalog = self.transaction.catalog().clone();
        let sources = match &compiled.work {
            Work::Query(planned) | Work::Analyze(planned) | Work::Write(_, planned) => planned.sources.as_slice(),
            Work::Subscribe(_) | Work::Direct => &[],
        };
        let ids = sources.iter().map(|source| source.id());
        let read = catalog.with_inputs(ids.clone().map(|id| catalog.table_of(id)));
        let maintained = ids.filter(|id| catalog.get(*id).is_some_and(|entry| entry.record.placement().is_some()));
        let (overlaid, maintained): (Vec<_>, Vec<_>) = maintained.partition(|id| self.indexed_table(*id).is_some());
        Cache {
            overlaid,
            outlived: self.transaction.outlived.clone(),
            bypassed: catalog.with_inputs(maintained),
            written: self.transaction.changes.writes.keys().copied().filter(|id| read.contains(id)).collect(),
            catalog,
            settings: self.settings().clone(),
            compiled,
        }
    }
}

//! Which cluster a statement is planned for, and so which indexes it can use and where it runs.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock};

use freshet_catalog::{Entry, PlanningScope, Privilege, Reshaping, builtin};
use freshet_coordinator::settings::Values;
use freshet_expr::{Context, Env, Scalar, Volatility};
use freshet_plan::{KeyReads, Objects, Query, QueryPlan, Relation, Restriction, Source};
use freshet_sql::quote_identifier;
use freshet_value::{Arena, Error, Id, KeyRange, Result, SqlState};

use crate::authority::Authority;
use crate::limits::Limits;
use crate::others::Signal;
use crate::statements::as_of::Instant;
use crate::statements::for_update::ForUpdate;
use crate::transaction::Transaction;

/// A one-shot plan, and what is known of it before it runs.
pub struct Planned {
    pub plan: Arc<QueryPlan>,
    /// The tables and views that its statement reads by name.
    pub named: BTreeSet<Id>,
    pub sources: Vec<Source>,
    pub key_reads: BTreeMap<Id, KeyReads>,
    /// Where it runs. Absent if it is so small that the session tries it first.
    pub cluster: Option<Id>,
    /// The materialized views that it is computed from and whose clusters may be suspended, each with its cluster.
    pub suspendable: Vec<(Id, Id)>,
    pub reads_clock: bool,
    pub reads_session: bool,
    /// Then the session runs it, however large it is: only the server has the sequences.
    pub uses_sequences: bool,
    /// What the user should know about it.
    pub notices: Vec<Error>,
    /// The columns that give sessions to interrupt.
    pub signals: Vec<(usize, Signal)>,
    pub for_update: Option<ForUpdate>,
    pub as_of: Option<Box<Instant>>,
    /// Whether its work follows the rows that it reads, so that a session may run it over borrowed indexes.
    pub is_light: bool,
    pub restrictions: OnceLock<Vec<Restriction>>,
}

impl Planned {
    /// Only a transaction needs them.
    pub fn restrictions(&self) -> &[Restriction] {
        self.restrictions.get_or_init(|| self.plan.restrictions())
    }

    /// The ranges of a stored collection's keys that the plan keeps to, if the statement's context fixes them.
    pub fn key_ranges(&self, id: Id, context: &Context, limits: &Limits) -> Result<Option<Vec<KeyRange>>> {
        let Some(KeyReads::Ranges(bounds)) = self.key_reads.get(&id) else { return Ok(None) };
        // Bounds that fail to evaluate fail the plan too, if it gets that far.
        limits.evaluate(|| Ok(freshet_query::key_ranges(bounds, &Env::new(context, &Arena::new())).ok()))
    }
}

/// Plans for a session's cluster, as its transaction sees that.
pub struct Planner<'a> {
    authority: Authority<'a>,
    settings: &'a Values,
    transaction: &'a Transaction,
    is_historical: bool,
}

impl<'a> Planner<'a> {
    pub fn new(authority: Authority<'a>, settings: &'a Values, transaction: &'a Transaction) -> Self {
        Self { authority, settings, transaction, is_historical: false }
    }

    /// With `is_historical`, its plans read only what keeps a history.
    pub fn historical(self, is_historical: bool) -> Self {
        Self { is_historical, ..self }
    }

    pub fn plan_query(&self, query: Query) -> Result<Planned> {
        let (named, uses_sequences) = (named_relations(&query.relation), self.uses_sequences(&query.relation));
        self.plan(named, uses_sequences, |objects| freshet_plan::plan_query(query, objects))
    }

    /// Those of a write.
    pub fn plan_rows(&self, rows: Relation) -> Result<Planned> {
        self.plan(BTreeSet::new(), self.uses_sequences(&rows), |objects| freshet_plan::plan_rows(rows, objects))
    }

    /// Whether it calls `nextval` or its kin, by itself or in a view.
    fn uses_sequences(&self, relation: &Relation) -> bool {
        let (catalog, mut found) = (self.transaction.catalog(), false);
        let is_plain = |it: &&Arc<Entry>| it.record.placement().is_none();
        let views = catalog
            .with_inputs(named_relations(relation))
            .into_iter()
            .filter_map(|id| catalog.get(id))
            .filter(is_plain);
        for relation in views.filter_map(|view| view.relation.as_deref()).chain([relation]) {
            relation.visit_scalars(0, &mut |scalar, _| found |= scalar.is_sequence_call());
        }
        found
    }

    /// Gives the optimizer the session's cluster. What this transaction has created or replaced, or has
    /// written the inputs of, is not maintained as the transaction sees it, and so is not offered,
    /// unless it is an index on a table, to which the writes are added.
    pub fn with_scope<T>(&self, plan: impl FnOnce(PlanningScope) -> T) -> T {
        let (catalog, changes) = (self.transaction.catalog(), &self.transaction.changes);
        let Reshaping { outdated, restarted, .. } = changes.draft.reshaping();
        let changed =
            || changes.writes.keys().chain(changes.successors.keys()).chain(outdated).chain(restarted).copied();
        let written = std::cell::LazyCell::new(|| catalog.with_users(changed()));
        let is_turned_off = |id| !self.settings.index_lookups && catalog.get(id).is_some_and(|it| it.is_index());
        plan(PlanningScope {
            catalog,
            role: self.authority.role(),
            cluster: catalog.cluster(&self.settings.cluster).ok().map(|cluster| cluster.id),
            zone: self.settings.zone.name(),
            is_readable: &|id| {
                changes.draft.base().contains(id)
                    && (!written.contains(&id) || self.transaction.can_overlay(id))
                    && !self.transaction.outlived.contains(&id)
                    && !is_turned_off(id)
            },
            estimated_rows: &|id| self.transaction.coordinator.estimated_rows(id),
            is_historical: self.is_historical,
        })
    }

    /// As [`Self::with_scope`], but what names only built-in relations is given the cluster that it will run on.
    pub fn with_scope_for<T>(&self, named: &BTreeSet<Id>, plan: impl FnOnce(PlanningScope) -> T) -> T {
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
        if !ids.clone().all(is_allowed) || catalog.cluster(&self.settings.cluster).is_ok_and(|own| own.is_system()) {
            return false;
        }
        let read = catalog.with_inputs(ids);
        read.iter().any(is_built_in) && read.into_iter().all(is_allowed)
    }

    fn plan(
        &self,
        named: BTreeSet<Id>,
        uses_sequences: bool,
        plan: impl FnOnce(&dyn Objects) -> Result<QueryPlan>,
    ) -> Result<Planned> {
        let (is_trivial, plan) = self.with_scope_for(&named, |scope| {
            let scope = PlanningScope { cluster: scope.cluster.filter(|_| !uses_sequences), ..scope };
            plan(&scope).map(|plan| (uses_sequences || plan.is_trivial(&scope), plan))
        })?;
        let sources: Vec<_> = plan.sources().into_iter().collect();
        let cluster = (!is_trivial).then(|| self.cluster_for(&sources, &named)).transpose()?;
        let notices = cluster
            .filter(|_| !self.is_historical)
            .map(|cluster| self.indexes_elsewhere(&named, cluster))
            .unwrap_or_default();
        Ok(Planned {
            key_reads: plan.key_reads(),
            suspendable: self.suspendable_views(&sources),
            reads_clock: plan.reads_clock(),
            reads_session: plan.find_scalar(reads_session).is_some(),
            is_light: plan.is_light(),
            uses_sequences,
            plan: Arc::new(plan),
            named,
            sources,
            cluster,
            notices,
            signals: Vec::new(),
            for_update: None,
            as_of: None,
            restrictions: OnceLock::new(),
        })
    }

    /// What reads only built-in relations runs on the catalog's own cluster, so that it works when the session's does not.
    pub fn cluster_for(&self, sources: &[Source], named: &BTreeSet<Id>) -> Result<Id> {
        if self.is_routed_to_catalog(sources.iter().map(|source| source.id())) {
            return Ok(builtin::MZ_CATALOG_SERVER);
        }
        let own = self.transaction.catalog().cluster(&self.settings.cluster)?;
        self.authority.rights().require(Privilege::Usage, own)?;
        let is_built_in = |id: &Id| matches!(id, Id::System(_));
        let is_of_catalog = match sources {
            [] => named.iter().any(is_built_in),
            sources => sources.iter().all(|source| is_built_in(&source.id())),
        };
        if own.id == builtin::MZ_CATALOG_SERVER && !is_of_catalog {
            let message = format!("{} runs only queries of the catalog", own.describe());
            return Err(Error::new(SqlState::INSUFFICIENT_PRIVILEGE, message).with_hint("SET CLUSTER to another one."));
        }
        if !self.transaction.is_committed(own.id) {
            let message = format!("{} has no replica until its transaction commits", own.describe());
            return Err(Error::new(SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE, message));
        }
        Ok(own.id)
    }

    fn suspendable_views(&self, sources: &[Source]) -> Vec<(Id, Id)> {
        let catalog = self.transaction.catalog();
        let with_cluster = |id: Id| {
            let cluster = catalog.get(id).filter(|it| !it.is_index())?.record.placement()?.cluster;
            catalog.get(cluster)?.as_cluster()?.suspend_after_ms.map(|_| (id, cluster))
        };
        catalog.with_inputs(sources.iter().map(|source| source.id())).into_iter().filter_map(with_cluster).collect()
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

pub fn reads_session(scalar: &Scalar) -> bool {
    matches!(scalar, Scalar::Call(function, _) if function.volatility() != Volatility::Immutable || !function.topics().is_empty())
}

/// The tables and views that a statement names.
pub fn named_relations(relation: &Relation) -> BTreeSet<Id> {
    let mut named = BTreeSet::new();
    relation.visit(&mut |node| {
        if let Relation::Get { id, .. } = node {
            named.insert(*id);
        }
    });
    named
}

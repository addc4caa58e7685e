//! A transaction: a view of the catalog, a time to read at, and writes that nobody else sees yet.
//!
//! Its first read fixes its time; at commit, the coordinator checks that what it read is unchanged. One that writes can
//! do better than that. It locks its rows, and leaves its time for the latest state whenever what it has read is still
//! the same there.

mod extents;
mod new_secrets;
mod read_set;
mod reading;
mod row_locks;
mod staging;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use freshet_catalog::{Catalog, Draft, Entry};
use freshet_coordinator::{Coordinator, Counters, HeldLocks, Hold, PendingWrite, Plans, Successor, conflict, runs_of};
use freshet_store::Run;
use freshet_value::{Error, Id, Result, SqlState, Timestamp, datetime};

pub use self::reading::{Purpose, Reach};
pub use self::row_locks::MAX_LOCKS;
use crate::TransactionStatus;
use crate::transaction::new_secrets::NewSecrets;
use crate::transaction::read_set::ReadSet;
use crate::variables::Variables;

pub struct Transaction {
    pub coordinator: Arc<Coordinator>,
    /// `Idle` until BEGIN: an implicit transaction.
    pub status: TransactionStatus,
    /// Counts the session's transactions.
    pub number: u64,
    /// `now()`, from its first statement on.
    pub began: Option<i64>,
    /// It is one statement, which may therefore read without a time, and be retried.
    pub lone: bool,
    pub hold: Option<Hold>,
    /// The indexes that no longer have its time.
    pub outlived: BTreeSet<Id>,
    pub changes: Changes,
    pub new_secrets: NewSecrets,
    pub reads: ReadSet,
    /// The collections that it has tried to write.
    pub targets: BTreeSet<Id>,
    pub locks: HeldLocks,
    pub plans: Plans,
    /// What a rollback goes back to.
    pub variables_before: Variables,
    pub savepoints: Vec<Savepoint>,
    /// The rows that the parts of the running statement's WITH have given.
    pub returned: BTreeMap<Id, Vec<Run>>,
}

#[derive(Clone)]
pub struct Changes {
    pub draft: Draft,
    pub writes: BTreeMap<Id, PendingWrite>,
    pub restarts: BTreeMap<Id, Arc<Counters>>,
    /// As [`CommitRequest::numbered`].
    pub numbered: BTreeMap<Id, u64>,
    pub truncated: BTreeSet<Id>,
    pub deferred: crate::references::Deferred,
    /// For each materialized view that the draft replaces.
    pub successors: BTreeMap<Id, Arc<Successor>>,
}

pub struct Savepoint {
    pub name: String,
    pub changes: Changes,
    pub variables: Variables,
    /// How many were held.
    pub locks: usize,
}

impl Transaction {
    pub fn new(coordinator: Arc<Coordinator>, catalog: Arc<Catalog>, variables: Variables, locks: HeldLocks) -> Self {
        Self {
            coordinator,
            status: TransactionStatus::Idle,
            number: 0,
            began: None,
            lone: false,
            hold: None,
            changes: Changes {
                draft: Draft::new(catalog),
                writes: BTreeMap::new(),
                restarts: BTreeMap::new(),
                numbered: BTreeMap::new(),
                truncated: BTreeSet::new(),
                deferred: Default::default(),
                successors: BTreeMap::new(),
            },
            new_secrets: NewSecrets::default(),
            outlived: BTreeSet::new(),
            reads: ReadSet::default(),
            targets: BTreeSet::new(),
            locks,
            plans: Plans::default(),
            variables_before: variables,
            savepoints: Vec::new(),
            returned: BTreeMap::new(),
        }
    }

    pub fn catalog(&self) -> &Arc<Catalog> {
        self.changes.draft.catalog()
    }

    pub fn time(&self) -> Option<Timestamp> {
        self.hold.as_ref().map(|hold| hold.time)
    }

    pub fn begin_statement(&mut self) {
        let unix_micros = || SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_micros() as i64);
        self.began.get_or_insert_with(|| datetime::from_unix_micros(unix_micros()));
        self.reads.end_statement();
    }

    /// Has the running statement begin again, from the latest state.
    pub fn leave_time(&mut self) {
        self.reads.forget_statement();
        self.outlived.clear();
        self.hold = None;
    }

    /// Whether no other session can see the collection: it is new, or of a temporary table.
    pub fn is_private(&self, collection: Id) -> bool {
        let catalog = self.catalog();
        !self.is_committed(collection)
            || catalog.get(catalog.table_of(collection)).is_some_and(|it| catalog.is_temporary(it))
    }

    /// Then it changes nothing that another transaction has read, and so has its place at its own time.
    fn writes_only_private(&self) -> bool {
        let (draft, catalog) = (&self.changes.draft, self.catalog());
        let is_private = |it: &Arc<Entry>| catalog.is_temporary(it) || !draft.base().contains(it.id);
        self.changes.writes.keys().chain(self.changes.restarts.keys()).all(|id| self.is_private(*id))
            && draft.written().all(is_private)
            && draft.dropped().all(|entry| draft.base().is_temporary(entry))
    }

    /// Whether the collection exists outside this transaction.
    pub fn is_committed(&self, id: Id) -> bool {
        let draft = &self.changes.draft;
        draft.is_empty()
            || !draft.written().any(|entry| {
                let is_new = |collection| {
                    !draft
                        .base()
                        .get(entry.id)
                        .is_some_and(|old| old.id == collection || old.written_collections().contains(&collection))
                };
                (entry.id == id || entry.written_collections().contains(&id)) && is_new(id)
            })
    }

    /// Its own changes to a stored collection.
    pub fn own_runs(&self, id: Id) -> Vec<Run> {
        if matches!(id, Id::System(_)) && !self.changes.draft.is_empty() {
            let listed = self.changes.draft.row_changes().into_iter().filter(|(relation, ..)| *relation == id);
            return runs_of(listed).map(|(_, run)| run).collect();
        }
        self.changes.writes.get(&id).map(|write| &write.runs).or(self.returned.get(&id)).cloned().unwrap_or_default()
    }

    /// Every table that it has read or written.
    pub fn tables(&self) -> BTreeSet<Id> {
        self.reads.iter().map(|read| read.table).chain(self.targets.iter().copied()).collect()
    }

    /// Lets a transaction that has no time yet see the latest catalog.
    pub fn refresh_catalog(&mut self) -> Result<()> {
        if self.hold.is_none() {
            let (draft, latest) = (&mut self.changes.draft, self.coordinator.catalog());
            if !Arc::ptr_eq(draft.base(), &latest) {
                let rebased = draft.rebase(&latest)?;
                let is_altered =
                    |old: &Arc<Entry>| rebased.catalog().get(old.id).is_some_and(|now| !now.stores_like(old));
                if self.changes.writes.values().filter_map(|write| write.table.as_ref()).any(is_altered) {
                    return Err(conflict("change to a table's definition"));
                }
                *draft = rebased;
            }
        }
        Ok(())
    }

    pub fn check_not_aborted(&self) -> Result<()> {
        if self.status == TransactionStatus::Failed {
            let message = "current transaction is aborted, commands ignored until end of transaction block";
            return Err(Error::new(SqlState::IN_FAILED_SQL_TRANSACTION, message));
        }
        Ok(())
    }

    pub fn require_block(&self, command: &str) -> Result<()> {
        if self.status == TransactionStatus::Idle {
            let message = format!("{command} can only be used in transaction blocks");
            return Err(Error::new(SqlState::NO_ACTIVE_SQL_TRANSACTION, message));
        }
        Ok(())
    }
}

/// A key that another transaction took after this one had found it free.
pub fn as_conflict(mut error: Error) -> Error {
    if error.code == SqlState::UNIQUE_VIOLATION {
        error.code = SqlState::SERIALIZATION_FAILURE;
        error.message = format!("could not serialize access due to a concurrent insert: {}", error.message);
    }
    error
}

//! A transaction: a view of the catalog, a time to read at, and writes that nobody else sees yet.
//!
//! Its first read fixes its time; at commit, the coordinator checks that what it read is unchanged. One that writes can
//! do better than that. It locks its rows, and leaves its time for the latest state whenever what it has read is still
//! the same there.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use freshet_catalog::{Catalog, Draft, Entry};
use freshet_coordinator::{
    CommitRequest, Counters, Extent, HeldLocks, Hold, PendingWrite, Plans, Seen, Successor, TableRead, Waiter,
    check_unique, conflict, runs_of,
};
use freshet_store::{BlobStore, Run, Snapshot};
use freshet_value::{Error, Id, Result, SqlState, Timestamp, datetime};

use crate::new_secrets::NewSecrets;
use crate::read_set::ReadSet;
use crate::variables::Variables;
use crate::{Session, TransactionStatus};

/// So many runs of about one size are merged, so that a long series of small statements stays quick.
const RUNS_PER_MERGE: usize = 8;

pub struct Transaction {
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
    variables_before: Variables,
    pub savepoints: Vec<Savepoint>,
}

#[derive(Clone)]
pub struct Changes {
    pub draft: Draft,
    pub writes: BTreeMap<Id, PendingWrite>,
    pub restarts: BTreeMap<Id, Arc<Counters>>,
    /// As [`CommitRequest::numbered`].
    pub numbered: BTreeMap<Id, u64>,
    pub truncated: BTreeSet<Id>,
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
    pub fn new(catalog: Arc<Catalog>, variables: Variables, locks: HeldLocks) -> Self {
        Self {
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
        self.changes.writes.get(&id).map(|write| write.runs.clone()).unwrap_or_default()
    }

    /// Every table that it has read or written.
    pub fn tables(&self) -> BTreeSet<Id> {
        self.reads.iter().map(|read| read.table).chain(self.targets.iter().copied()).collect()
    }
}

impl Session {
    /// Lets a transaction that has no time yet see the latest catalog.
    pub(crate) fn refresh_catalog(&mut self) -> Result<()> {
        if self.transaction.hold.is_none() {
            let (draft, latest) = (&mut self.transaction.changes.draft, self.coordinator.catalog());
            if !Arc::ptr_eq(draft.base(), &latest) {
                let rebased = draft.rebase(&latest)?;
                let is_altered =
                    |old: &Arc<Entry>| rebased.catalog().get(old.id).is_some_and(|now| !now.stores_like(old));
                if self.transaction.changes.writes.values().filter_map(|write| write.table.as_ref()).any(is_altered) {
                    return Err(conflict("change to a table's definition"));
                }
                *draft = rebased;
            }
        }
        Ok(())
    }

    /// To be called when a statement reads a later state than the earlier ones did.
    pub(crate) fn check_earlier_reads(&mut self) -> Result<()> {
        if self.transaction.reads.are_earlier_current(&self.coordinator)? { Ok(()) } else { Err(conflict("update")) }
    }

    /// Gives the transaction its time. The keys that it wrote before must still be unique then.
    pub(crate) fn fix_time(&mut self, hold: Hold) -> Result<()> {
        self.transaction.hold = Some(hold);
        self.check_earlier_reads()?;
        for (id, write) in &self.transaction.changes.writes {
            let seen = self.committed(*id);
            if let Some(table) = write.table.as_ref().filter(|_| !write.is_checked_at(seen.version)) {
                self.check_keys(table, *id, &seen, &write.runs).map_err(as_conflict)?;
            }
        }
        Ok(())
    }

    /// A table as others have left it: at the transaction's time, or else now.
    pub(crate) fn committed(&self, id: Id) -> Seen {
        self.coordinator.table(id, self.transaction.time().unwrap_or(Timestamp::MAX))
    }

    /// Adds a statement's changes to one of a table's collections.
    pub(crate) fn stage(&mut self, table: &Arc<Entry>, id: Id, runs: Vec<Run>) -> Result<()> {
        let mut checked = None;
        if table.as_table().is_some_and(|table| !table.keys.is_empty()) && !runs.is_empty() {
            let mut seen = checked.insert(self.committed(id)).clone();
            seen.snapshot.runs.extend(self.transaction.own_runs(id));
            if let Err(error) = self.check_keys(table, id, &seen, &runs) {
                // It may have read an earlier version than this one, in which it would have avoided the key.
                let (reads, coordinator) = (&mut self.transaction.reads, &self.coordinator);
                let is_certain = self.transaction.hold.is_some()
                    || (reads.are_earlier_current(coordinator)?
                        && reads.is_statement_current(coordinator, |_| true)?);
                // The error tells of a row, and a savepoint lets the transaction go on with that knowledge.
                let (seen, keys) = (checked.unwrap_or_default(), Snapshot { runs }.key_range());
                let mut read = TableRead {
                    table: id,
                    time: seen.time,
                    version: seen.version,
                    extent: Extent::Keys(seen, vec![keys]),
                };
                let is_certain = is_certain && (self.transaction.hold.is_some() || read.repeat(coordinator)?);
                reads.record(read);
                return Err(if is_certain { error } else { as_conflict(error) });
            }
        }
        self.stage_unchecked(table, id, runs);
        let Some(write) = self.transaction.changes.writes.get_mut(&id) else { return Ok(()) };
        checked.into_iter().for_each(|seen| write.note_check(seen));
        merge_small_runs(self.coordinator.store.blobs(), &mut write.runs)
    }

    /// The same, for changes that cannot make a key repeat.
    pub(crate) fn stage_unchecked(&mut self, table: &Arc<Entry>, id: Id, runs: Vec<Run>) {
        let writes = &mut self.transaction.changes.writes;
        if !runs.is_empty() || writes.contains_key(&id) {
            let write =
                writes.entry(id).or_insert(PendingWrite { table: None, runs: Vec::new(), checked: Some(Vec::new()) });
            write.table = Some(table.clone());
            write.runs.extend(runs.iter().map(|run| run.at(Timestamp::MIN)));
        }
    }

    fn check_keys(&self, table: &Entry, collection: Id, seen: &Seen, runs: &[Run]) -> Result<()> {
        let mut keys =
            table.as_table().into_iter().flat_map(|table| &table.keys).filter(|key| key.collection == collection);
        keys.try_for_each(|key| {
            check_unique(self.coordinator.store.blobs(), table, key, &seen.snapshot, seen.time, runs)
        })
    }

    /// Ends the transaction, whatever the result. `reserved` says that the session has reserved its tables.
    pub(crate) fn commit(&mut self, reserved: bool, waiter: &mut dyn Waiter) -> Result<()> {
        let mut ended = self.end_transaction();
        if ended.changes.draft.is_empty() && ended.changes.writes.is_empty() && ended.changes.restarts.is_empty() {
            return Ok(());
        }
        let allowed = if ended.lone { Ok(()) } else { self.check_rights_kept(&ended.changes) };
        let secrets = ended.new_secrets.take_named(&ended.changes.draft);
        let reads = if ended.writes_only_private() { Vec::new() } else { ended.reads.into_vec() };
        let Changes { draft, writes, restarts, numbered, successors, .. } = ended.changes;
        let draft = (!draft.is_empty()).then_some(draft);
        let mut request = CommitRequest {
            draft,
            plans: ended.plans,
            reads,
            writes,
            restarts,
            numbered,
            reserved,
            ..Default::default()
        };
        let result = allowed.and_then(|()| {
            request.successors = successors.values().map(|successor| successor.promise()).collect::<Result<_>>()?;
            self.coordinator.commit(request, waiter)
        });
        // After an error other than a conflict, the commit may yet take effect.
        if !result.as_ref().is_err_and(|error| error.code == SqlState::SERIALIZATION_FAILURE) {
            secrets.keep();
        }
        match result {
            Ok(()) => successors.values().for_each(|successor| successor.reconcile()),
            Err(_) => self.restore(ended.variables_before),
        }
        result.map_err(|error| if ended.status == TransactionStatus::Idle { error } else { as_conflict(error) })
    }

    pub(crate) fn rollback(&mut self) {
        let before = self.end_transaction().variables_before;
        self.restore(before);
    }

    /// To be called after any error, before it is sent: aborts the transaction.
    pub fn fail(&mut self) {
        if self.transaction.status == TransactionStatus::Idle {
            return self.rollback();
        }
        self.transaction.status = TransactionStatus::Failed;
        if let Some(savepoint) = self.transaction.savepoints.last() {
            self.transaction.locks.truncate(savepoint.locks);
        } else {
            self.portals.clear();
            self.transaction.hold = None;
            self.transaction.locks.truncate(0);
        }
    }

    fn restore(&mut self, variables: Variables) {
        self.transaction.variables_before = variables.clone();
        self.variables = variables;
    }

    fn end_transaction(&mut self) -> Transaction {
        self.portals.clear();
        self.variables.end_transaction();
        let mut next = Transaction::new(
            self.transaction.changes.draft.base().clone(),
            self.variables.clone(),
            self.transaction.locks.successor(),
        );
        next.number = self.transaction.number + 1;
        std::mem::replace(&mut self.transaction, next)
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

fn merge_small_runs(blobs: &BlobStore, runs: &mut Vec<Run>) -> Result<()> {
    while let Some(start) = runs.len().checked_sub(RUNS_PER_MERGE) {
        let (first, rest) = (&runs[start], &runs[start + 1..]);
        if runs[start..].iter().any(Run::is_blob) || first.len() > rest.iter().map(Run::len).sum() {
            break;
        }
        let merged = Snapshot { runs: runs.split_off(start) }.merged_at(blobs, Timestamp::MIN)?;
        runs.extend(merged);
    }
    Ok(())
}

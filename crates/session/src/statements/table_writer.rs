//! From rows to sorted changes of a table's collections, with its defaults and constraints applied.

use std::sync::Arc;

use freshet_catalog::{Entry, Key};
use freshet_coordinator::{Coordinator, Counters, RowLock};
use freshet_expr::{Context, Env};
use freshet_plan::{ColumnDefault, TableRules};
use freshet_store::{Run, Sorter};
use freshet_value::{Arena, Datum, Diff, Error, Id, Order, Result, SqlState, key, row, text};

use crate::Session;
use crate::transaction::Transaction;
use crate::watch::Watch;

/// A statement that would need more takes only those that others hold. An UPDATE counts twice for each row and key.
const MAX_LOCKS_OF_STATEMENT: usize = 4096;
/// How much of a value an error shows.
const SHOWN_CHARACTERS: usize = 64;

/// A table, and what its expressions may read.
pub struct TableRows {
    pub entry: Arc<Entry>,
    pub context: Context,
    coordinator: Arc<Coordinator>,
    /// The transaction's own counters, after a RESTART.
    restarted: Option<Arc<Counters>>,
    /// The columns that declare a precision of seconds, each with it.
    precisions: Vec<(usize, i32)>,
}

pub struct TableWriter {
    /// The table itself, then a copy for each UNIQUE key.
    outputs: Vec<(Id, Option<Key>, Sorter)>,
    /// That of the table's serial columns before any row was made, if it has such columns.
    generation: Option<u64>,
    /// Of the rows so far, unless they are too many. A change that cancels out needs its lock all the same.
    locks: Option<Vec<RowLock>>,
    key: Vec<u8>,
    packed: Vec<u8>,
}

impl TableWriter {
    pub fn new(entry: &Entry, coordinator: &Coordinator) -> Self {
        let keys = entry.as_table().map_or(&[][..], |table| &table.keys);
        let output =
            |id| (id, keys.iter().find(|key| key.collection == id).cloned(), Sorter::new(coordinator.store.blobs()));
        let is_numbered = entry.as_table().is_some_and(|table| table.columns.iter().any(|it| it.serial.is_some()));
        Self {
            outputs: entry.written_collections().into_iter().map(output).collect(),
            generation: is_numbered.then(|| coordinator.counters.generation(entry.id)),
            locks: Some(Vec::new()),
            key: Vec::new(),
            packed: Vec::new(),
        }
    }

    /// Makes the writer's changes part of the transaction, if they keep the table's keys unique.
    pub fn stage(self, entry: &Arc<Entry>, transaction: &mut Transaction) -> Result<()> {
        self.note_generation(entry, transaction);
        self.finish()?.into_iter().try_for_each(|(id, runs)| transaction.stage(entry, id, runs))
    }

    /// The same, once it has locked their rows. False if they have changed meanwhile, and the statement must be run again
    /// instead, which it need not be if it `catches_up`.
    pub fn lock_and_stage(
        mut self,
        entry: &Arc<Entry>,
        transaction: &mut Transaction,
        catches_up: bool,
        watch: &mut Watch,
    ) -> Result<bool> {
        self.note_generation(entry, transaction);
        let (locks, changes) = (self.locks.take(), self.finish()?);
        if !transaction.is_private(entry.id) && !transaction.lock_changes(&changes, locks, catches_up, watch)? {
            return Ok(false);
        }
        changes.into_iter().try_for_each(|(id, runs)| transaction.stage(entry, id, runs)).map(|()| true)
    }

    fn note_generation(&self, entry: &Entry, transaction: &mut Transaction) {
        if let Some(generation) = self.generation {
            transaction.changes.numbered.entry(entry.id).or_insert(generation);
        }
    }

    /// Leaves out the collections that fail `test`.
    pub fn only(mut self, test: impl Fn(Id) -> bool) -> Self {
        self.outputs.retain(|(id, ..)| test(*id));
        self
    }

    /// The changes to each collection.
    pub fn finish(self) -> Result<Vec<(Id, Vec<Run>)>> {
        self.outputs.into_iter().map(|(id, _, sorter)| Ok((id, sorter.finish()?))).collect()
    }

    /// Adds or removes copies of a row. One that is added has passed [`TableRows::check`].
    pub fn push(&mut self, datums: &[Datum], diff: Diff) -> Result<()> {
        self.packed.clear();
        datums.iter().for_each(|datum| row::push(&mut self.packed, *datum));
        self.locks.take_if(|locks| locks.len() > MAX_LOCKS_OF_STATEMENT);
        for (id, key, sorter) in &mut self.outputs {
            self.key.clear();
            if key.as_ref().is_none_or(|key| encode_key(key, datums, &mut self.key)) {
                sorter.push(&self.key, &self.packed, diff)?;
                if let Some(locks) = &mut self.locks {
                    locks.extend(RowLock::of_change(*id, &self.key, &self.packed, diff));
                }
            }
        }
        Ok(())
    }
}

/// Appends the row's value of the key. False if it has a NULL, which conflicts with nothing.
pub fn encode_key(key: &Key, datums: &[Datum], out: &mut Vec<u8>) -> bool {
    key.columns.iter().for_each(|column| key::push(out, datums[*column], Order::ASCENDING));
    key.columns.iter().all(|column| !datums[*column].is_null())
}

impl TableRows {
    /// Fails unless the entry is a table that the transaction may write.
    pub fn open(session: &Session, id: Id, context: Context, command: &str) -> Result<(Self, TableWriter)> {
        session.check_writable(command)?;
        let entry = session.transaction.catalog().entry(id)?.clone();
        if entry.as_table().is_none() {
            let code = if entry.is_system() { SqlState::INSUFFICIENT_PRIVILEGE } else { SqlState::WRONG_OBJECT_TYPE };
            return Err(Error::new(code, format!("cannot change {}", entry.describe())));
        }
        let writer = TableWriter::new(&entry, &session.coordinator);
        let restarted = session.transaction.changes.restarts.get(&id).cloned();
        let declared = entry.as_table().into_iter().flat_map(|table| &table.columns).zip(entry.columns()).enumerate();
        let precisions =
            declared.filter_map(|(at, (stored, it))| Some((at, it.ty.second_digits(stored.type_modifier)?))).collect();
        Ok((Self { entry, context, coordinator: session.coordinator.clone(), restarted, precisions }, writer))
    }

    pub fn arity(&self) -> usize {
        self.entry.columns().len()
    }

    pub fn rules(&self) -> &TableRules {
        const NONE: &TableRules = &TableRules { defaults: Vec::new(), keys: Vec::new(), checks: Vec::new() };
        self.entry.shape.as_ref().and_then(|shape| shape.table.as_ref()).unwrap_or(NONE)
    }

    pub fn default<'a>(&'a self, column: usize, arena: &'a Arena) -> Result<Datum<'a>> {
        if let ColumnDefault::Value(value) = &self.rules().defaults[column] {
            return value.eval(&[], &Env::new(&self.context, arena));
        }
        let (serial, declared) =
            (self.entry.as_table().and_then(|table| table.columns[column].serial), &self.entry.columns()[column]);
        let counter = (self.entry.id, serial.and_then(|serial| serial.counter).unwrap_or(column));
        let counters =
            self.restarted.as_deref().filter(|it| it.replaces(counter)).unwrap_or(&self.coordinator.counters);
        let next = serial.and_then(|serial| counters.next(self.entry.id, column, serial, &declared.ty));
        next.map(Datum::Int).ok_or_else(|| {
            let message =
                format!("column \"{}\" of {} has no more values to generate", declared.name, self.entry.describe());
            Error::new(SqlState::NUMERIC_VALUE_OUT_OF_RANGE, message)
        })
    }

    pub fn rounds(&self) -> bool {
        !self.precisions.is_empty()
    }

    /// Gives each time the precision of its column. To be done before [`Self::check`].
    pub fn round(&self, datums: &mut [Datum]) -> Result<()> {
        for (column, digits) in &self.precisions {
            datums[*column] = freshet_expr::round_seconds(datums[*column], (*digits).into())?;
        }
        Ok(())
    }

    /// NOT NULL and CHECK.
    pub fn check<'a>(&'a self, datums: &[Datum<'a>], arena: &'a Arena) -> Result<()> {
        let table = self.entry.name();
        if let Some((column, _)) =
            self.entry.columns().iter().zip(datums).find(|(column, datum)| !column.nullable && datum.is_null())
        {
            let message = format!(
                "null value in column \"{}\" of relation \"{table}\" violates not-null constraint",
                column.name
            );
            return Err(self.violation(SqlState::NOT_NULL_VIOLATION, message, datums));
        }
        for (name, check) in &self.rules().checks {
            if check.eval(datums, &Env::new(&self.context, arena))? == Datum::Bool(false) {
                let message = format!("new row for relation \"{table}\" violates check constraint \"{name}\"");
                return Err(self.violation(SqlState::CHECK_VIOLATION, message, datums).violating(table, name));
            }
        }
        Ok(())
    }

    fn violation(&self, code: SqlState, message: String, datums: &[Datum]) -> Error {
        let show = |(column, datum): (&freshet_value::Column, &Datum)| {
            let mut shown =
                if datum.is_null() { "null".into() } else { text::to_string(*datum, &column.ty, &self.context.zone) };
            if let Some((end, _)) = shown.char_indices().nth(SHOWN_CHARACTERS) {
                shown.replace_range(end.., "...");
            }
            shown
        };
        let values: Vec<_> = self.entry.columns().iter().zip(datums).map(show).collect();
        Error::new(code, message).with_detail(format!("Failing row contains ({}).", values.join(", ")))
    }
}

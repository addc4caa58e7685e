//! From rows to sorted changes of a table's collections, with its defaults and constraints applied.

use std::sync::{Arc, LazyLock};

use freshet_catalog::{Counted, Entry};
use freshet_coordinator::{Coordinator, RowLock};
use freshet_expr::{Context, Env};
use freshet_plan::{ColumnDefault, TableRules, UniqueKey};
use freshet_store::{Run, Sorter};
use freshet_value::datetime::IntervalModifier;
use freshet_value::{Arena, Datum, Diff, Error, Id, Order, Result, SqlState, key, row, text};

use crate::Session;
use crate::references::Touched;
use crate::sequences::Dispenser;
use crate::transaction::Transaction;
use crate::watch::Watch;

/// A statement that would need more takes only those that others hold. An UPDATE counts twice for each row and key.
const MAX_LOCKS_OF_STATEMENT: usize = 4096;
/// How much of a value an error shows.
const SHOWN_CHARACTERS: usize = 64;

/// For expressions that depend on nothing but their row.
pub static PLAIN_CONTEXT: LazyLock<Context> = LazyLock::new(Context::default);

/// A table, and what its expressions may read.
pub struct TableRows {
    pub entry: Arc<Entry>,
    pub context: Context,
    /// If present, they stand in for the entry's.
    pub own_rules: Option<TableRules>,
    dispenser: Dispenser,
    /// The columns that declare a precision of seconds or the fields of an interval, each with those.
    precisions: Vec<(usize, Option<i32>, Option<IntervalModifier>)>,
}

pub struct TableWriter {
    /// The table itself, then a copy for each UNIQUE key.
    outputs: Vec<(Id, Option<UniqueKey>, Sorter)>,
    pub touched: Touched,
    /// If present, it is given each row that is deleted or changed.
    pub replaced: Option<Sorter>,
    /// That of the table's serial columns before any row was made, if it has such columns.
    generation: Option<u64>,
    /// Of the rows so far, unless they are too many. A change that cancels out needs its lock all the same.
    locks: Option<Vec<RowLock>>,
    key: Vec<u8>,
}

impl TableWriter {
    pub fn new(entry: &Entry, coordinator: &Coordinator) -> Self {
        let keys = entry.as_table().map_or(&[][..], |table| &table.keys);
        let rule =
            |id| entry.shape.as_ref()?.table.as_ref()?.keys.get(keys.iter().position(|key| key.collection == id)?);
        let output = |id| (id, rule(id).cloned(), Sorter::new(coordinator.store.blobs()));
        let is_numbered = entry.as_table().is_some_and(|table| table.columns.iter().any(|it| it.serial.is_some()));
        Self {
            outputs: entry.written_collections().into_iter().map(output).collect(),
            generation: is_numbered.then(|| coordinator.counters.generation(entry.id)),
            locks: Some(Vec::new()),
            touched: Touched::default(),
            replaced: None,
            key: Vec::new(),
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

    /// For a statement that will [`Self::stage`] its rows, and lock none.
    pub fn forgo_locks(&mut self) {
        self.locks = None;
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

    /// As [`Self::push`], for copies of a row that a statement adds, removes or changes.
    pub fn change(&mut self, old: Option<&[Datum]>, new: Option<&[Datum]>, count: Diff) -> Result<()> {
        if let Some(old) = old {
            self.push(old, -count)?;
            self.replaced.as_mut().map_or(Ok(()), |replaced| replaced.push_values(&[], old, count))?;
        }
        new.map_or(Ok(()), |new| self.push(new, count))?;
        self.touched.note(old, new)
    }

    /// Adds or removes copies of a row. One that is added has passed [`TableRows::check`].
    pub fn push(&mut self, datums: &[Datum], diff: Diff) -> Result<()> {
        self.locks.take_if(|locks| locks.len() > MAX_LOCKS_OF_STATEMENT);
        for (id, key, sorter) in &mut self.outputs {
            self.key.clear();
            if key.as_ref().map_or(Ok(true), |key| encode_key(key, datums, &mut self.key))? {
                sorter.push_values(&self.key, datums, diff)?;
                if let Some(locks) = &mut self.locks {
                    let packed =
                        if self.key.is_empty() && diff < 0 { row::pack(datums.iter().copied()) } else { Vec::new() };
                    locks.extend(RowLock::of_change(*id, &self.key, &packed, diff));
                }
            }
        }
        Ok(())
    }
}

/// Appends the row's value of the key. False if it has a NULL, which conflicts with nothing, or is outside a partial key.
pub fn encode_key(key: &UniqueKey, datums: &[Datum], out: &mut Vec<u8>) -> Result<bool> {
    let Some(computed) = &key.computed else {
        key.columns.iter().for_each(|column| key::push(out, datums[*column], Order::ASCENDING));
        return Ok(key.columns.iter().all(|column| !datums[*column].is_null()));
    };
    let arena = Arena::new();
    let env = Env::new(&PLAIN_CONTEXT, &arena);
    if computed
        .filter
        .as_ref()
        .map(|filter| filter.eval(datums, &env))
        .transpose()?
        .is_some_and(|it| it != Datum::Bool(true))
    {
        return Ok(false);
    }
    let values = computed.parts.iter().map(|part| part.eval(datums, &env)).collect::<Result<Vec<_>>>()?;
    values.iter().for_each(|value| key::push(out, *value, Order::ASCENDING));
    Ok(values.iter().all(|value| !value.is_null()))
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
        let declared = entry.as_table().into_iter().flat_map(|table| &table.columns).zip(entry.columns()).enumerate();
        let precisions = declared
            .map(|(at, (stored, it))| {
                (at, it.ty.second_digits(stored.type_modifier), IntervalModifier::of(&it.ty, stored.type_modifier))
            })
            .filter(|(_, digits, fields)| digits.is_some() || fields.is_some())
            .collect();
        Ok((Self { entry, context, own_rules: None, dispenser: Dispenser::new(session), precisions }, writer))
    }

    pub fn arity(&self) -> usize {
        self.entry.columns().len()
    }

    pub fn rules(&self) -> &TableRules {
        const NONE: &TableRules = &TableRules {
            defaults: Vec::new(),
            keys: Vec::new(),
            checks: Vec::new(),
            domains: Vec::new(),
            interval_fields: Vec::new(),
        };
        self.own_rules.as_ref().or_else(|| self.entry.shape.as_ref()?.table.as_ref()).unwrap_or(NONE)
    }

    pub fn default<'a>(&'a self, column: usize, arena: &'a Arena) -> Result<Datum<'a>> {
        match &self.rules().defaults[column] {
            ColumnDefault::Value(value) => value.eval(&[], &Env::new(&self.context, arena)),
            ColumnDefault::Generated(_) => Ok(Datum::Null),
            ColumnDefault::Serial { .. } => {
                let sequence = Counted::of(&self.entry, Some(column))
                    .ok_or_else(|| Error::internal("a serial has no sequence"))?;
                self.dispenser.next(&sequence).map(Datum::Int)
            }
        }
    }

    pub fn is_generated(&self, column: usize) -> bool {
        matches!(self.rules().defaults[column], ColumnDefault::Generated(_))
    }

    pub fn rounds(&self) -> bool {
        !self.precisions.is_empty()
    }

    /// Rounds a row's times, and computes its generated columns. To be done before [`Self::check`].
    pub fn complete<'a>(&'a self, datums: &mut [Datum<'a>], arena: &'a Arena) -> Result<()> {
        self.round(datums)?;
        for (column, default) in self.rules().defaults.iter().enumerate() {
            if let ColumnDefault::Generated(value) = default {
                datums[column] = value.eval(datums, &Env::new(&self.context, arena))?;
                self.round(datums)?;
            }
        }
        Ok(())
    }

    /// Gives each time the precision of its column.
    pub fn round(&self, datums: &mut [Datum]) -> Result<()> {
        for &(column, digits, fields) in &self.precisions {
            if let (Datum::Interval(interval), Some(fields)) = (&mut datums[column], fields) {
                *interval = fields.cut(*interval);
            }
            if let Some(digits) = digits {
                datums[column] = freshet_expr::round_seconds(datums[column], digits.into())?;
            }
        }
        Ok(())
    }

    /// Domains, NOT NULL and CHECK.
    pub fn check<'a>(&'a self, datums: &[Datum<'a>], arena: &'a Arena) -> Result<()> {
        self.rules().domains.iter().try_for_each(|it| it.eval(datums, &Env::new(&self.context, arena)).map(drop))?;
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

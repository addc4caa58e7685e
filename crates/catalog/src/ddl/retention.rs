//! RETAIN HISTORY and RETAIN ROWS, in CREATE and in ALTER.

use std::sync::Arc;

use freshet_sql::ast::{Identifier, NamedOption, Storage};
use freshet_value::{Column, Error, Id, Result, SqlState, Type};

use super::{Ddl, FollowUp};
use crate::options::milliseconds;
use crate::{Entry, Moves, RowRetention};

impl Ddl<'_> {
    /// Runs a CREATE, and gives what it made the `storage` that the statement asks for.
    pub(super) fn create_with(
        &mut self,
        storage: &Storage,
        create: impl FnOnce(&mut Self) -> Result<FollowUp>,
    ) -> Result<FollowUp> {
        if *storage == Storage::default() {
            return create(self);
        }
        let last = self.draft.created().last().map(|entry| entry.id);
        let follow_up = create(self)?;
        // A temporary schema may have been made first, and a source's tables after it.
        let is_new = |entry: &&Arc<Entry>| Some(entry.id) > last && entry.record.parent().is_some();
        let created = self.draft.created().find(is_new).map(|entry| entry.id);
        created.map_or(Ok(()), |id| self.set_storage(id, storage)).map(|()| follow_up)
    }

    /// What `storage` does not give stays as it is.
    pub(super) fn set_storage(&mut self, id: Id, Storage { retain_history, retain_rows }: &Storage) -> Result<()> {
        let entry = self.draft.catalog().entry(id)?.clone();
        let first = retain_history.iter().chain(retain_rows.iter().map(|(period, _)| period)).next();
        if let Some(option) = first.filter(|_| self.draft.catalog().is_temporary(&entry)) {
            let name = option.name.to_uppercase();
            return Err(Error::unsupported(format!("{name} on a temporary object")).at(option.position));
        }
        let history = retain_history.as_ref().map(milliseconds).transpose()?.or(entry.record.retain_history_ms);
        let rows = retain_rows.as_ref().map(|(period, column)| row_retention(&entry, period, column)).transpose()?;
        self.store(&entry, history.filter(|period| *period > 0), rows.or(entry.record.retain_rows))
    }

    pub(super) fn reset_storage(&mut self, id: Id, history: bool, rows: bool) -> Result<()> {
        let entry = self.draft.catalog().entry(id)?.clone();
        self.store(
            &entry,
            entry.record.retain_history_ms.filter(|_| !history),
            entry.record.retain_rows.filter(|_| !rows),
        )
    }

    /// To be called when the relation's columns have changed.
    pub(super) fn follow_in_retention(&mut self, id: Id, moves: &Moves) -> Result<()> {
        let entry = self.draft.catalog().entry(id)?.clone();
        let Some(retention) = entry.record.retain_rows else { return Ok(()) };
        let column = moves.destination(retention.column).filter(|column| is_time(&entry.columns()[*column]));
        let column = column.ok_or_else(|| {
            let message = format!("RETAIN ROWS of {} needs that column", entry.describe());
            Error::new(SqlState::DEPENDENT_OBJECTS_STILL_EXIST, message).with_hint("RESET (RETAIN ROWS) first.")
        })?;
        self.store(&entry, entry.record.retain_history_ms, Some(RowRetention { column, ..retention }))
    }

    fn store(&mut self, entry: &Entry, history: Option<u64>, rows: Option<RowRetention>) -> Result<()> {
        if (entry.record.retain_history_ms, entry.record.retain_rows) != (history, rows) {
            self.draft.edit(entry.id, |record| {
                record.times.retained.take_if(|_| history.is_none());
                (record.retain_history_ms, record.retain_rows) = (history, rows);
            })?;
        }
        Ok(())
    }
}

fn row_retention(entry: &Entry, period: &NamedOption, name: &Identifier) -> Result<RowRetention> {
    let only_appends = entry.as_source().and_then(|source| source.layout.as_ref()).is_some_and(|it| it.key.is_empty());
    if entry.as_table().is_none() && !only_appends {
        return Err(Error::unsupported(format!("RETAIN ROWS on {}", entry.describe()))
            .with_hint("It is for tables, and for sources that only append. In a view, compare with mz_now().")
            .at(period.position));
    }
    let column = entry.column(name)?;
    if !is_time(&entry.columns()[column]) {
        let message = format!("RETAIN ROWS needs a timestamp or a date, and \"{}\" is neither", name.text);
        return Err(Error::new(SqlState::DATATYPE_MISMATCH, message).at(name.position));
    }
    Ok(RowRetention { milliseconds: milliseconds(period)?, column })
}

fn is_time(column: &Column) -> bool {
    matches!(column.ty.without_modifier(), Type::Timestamp | Type::TimestampTz | Type::Date)
}

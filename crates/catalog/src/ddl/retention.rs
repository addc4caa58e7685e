//! RETAIN HISTORY, in CREATE and in ALTER.

use std::sync::Arc;

use freshet_sql::ast::{NamedOption, Storage};
use freshet_value::{Error, Id, Result};

use super::{Ddl, FollowUp};
use crate::Entry;
use crate::options::milliseconds;

impl Ddl<'_> {
    /// Runs a CREATE, and gives what it made the `storage` that the statement asks for.
    pub(super) fn create_with(
        &mut self,
        storage: &Storage,
        create: impl FnOnce(&mut Self) -> Result<FollowUp>,
    ) -> Result<FollowUp> {
        let Some(period) = &storage.retain_history else { return create(self) };
        let last = self.draft.created().last().map(|entry| entry.id);
        let follow_up = create(self)?;
        // A temporary schema may have been made first, and a source's tables after it.
        let is_new = |entry: &&Arc<Entry>| Some(entry.id) > last && entry.record.parent().is_some();
        let created = self.draft.created().find(is_new).map(|entry| entry.id);
        created.map_or(Ok(()), |id| self.retain_history(id, Some(period)))?;
        Ok(follow_up)
    }

    /// With no period, the object keeps no history.
    pub(super) fn retain_history(&mut self, id: Id, period: Option<&NamedOption>) -> Result<()> {
        let entry = self.draft.catalog().entry(id)?;
        if let Some(period) = period.filter(|_| self.draft.catalog().is_temporary(entry)) {
            return Err(Error::unsupported("RETAIN HISTORY on a temporary object").at(period.position));
        }
        let period = period.map(milliseconds).transpose()?.filter(|milliseconds| *milliseconds > 0);
        if entry.record.retain_history_ms == period {
            return Ok(());
        }
        let edited = self.draft.edit(id, |record| {
            record.times.retained.take_if(|_| period.is_none());
            record.retain_history_ms = period;
        });
        edited.map(drop)
    }
}

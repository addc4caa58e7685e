//! ALTER TABLE, and the key that a unique index gives its table.

use std::sync::Arc;

use freshet_sql::ast::{Identifier, TableChange};
use freshet_value::{Error, Id, Result, SqlState};

use super::{Ddl, FollowUp};
use crate::entry::{bind_default, table_columns};
use crate::{Definition, Entry, Key, Table};

impl Ddl<'_> {
    pub(super) fn alter_table(&mut self, before: Arc<Entry>, changes: &[TableChange]) -> Result<FollowUp> {
        let old = before.as_table().ok_or_else(|| Error::unsupported("changing the definition of a source's table"))?;
        let mut table = old.clone();
        changes.iter().try_for_each(|change| self.change_table(&before, &mut table, change))?;
        if table == *old {
            return Ok(FollowUp::None);
        }
        let loses_not_null = old.columns.iter().zip(&table.columns).any(|(old, new)| old.not_null && !new.not_null);
        let loses_primary_key = old.keys.iter().any(|key| key.primary && !table.keys.contains(key));
        if loses_not_null || loses_primary_key {
            self.check_unread(&before)?;
        }
        let now = self.draft.edit(before.id, |record| record.definition = Definition::Table(table))?;
        if loses_not_null || loses_primary_key || now.columns().len() > before.columns().len() {
            self.rebuild_indexes(before.id)?;
        }
        Ok(if now.stores_like(&before) { FollowUp::None } else { FollowUp::Rewrite { before } })
    }

    fn change_table(&mut self, entry: &Entry, table: &mut Table, change: &TableChange) -> Result<()> {
        let of_table = |code, what: &str, name: &Identifier, problem: &str| {
            let message = format!("{what} \"{}\" of relation \"{}\" {problem}", name.text, entry.name());
            Error::new(code, message).at(name.position)
        };
        let place = |table: &Table, name: &Identifier| {
            let place = table.columns.iter().position(|column| column.name == name.text);
            place.ok_or_else(|| of_table(SqlState::UNDEFINED_COLUMN, "column", name, "does not exist"))
        };
        match change {
            TableChange::AddColumn { if_not_exists, column, .. } if place(table, &column.name).is_ok() => {
                let taken = of_table(SqlState::DUPLICATE_COLUMN, "column", &column.name, "already exists");
                self.skip_or_fail(*if_not_exists, taken)?;
            }
            TableChange::AddColumn { column, constraints, .. } => {
                self.add_column(table, column)?;
                constraints.iter().try_for_each(|it| self.add_constraint(entry.id, entry.name(), table, it))?;
            }
            TableChange::AddConstraint(constraint) => self.add_constraint(entry.id, entry.name(), table, constraint)?,
            TableChange::DropConstraint { name, if_exists } => {
                let count = table.keys.len() + table.checks.len();
                table.keys.retain(|key| key.of_index || key.name != name.text);
                table.checks.retain(|(check, _)| *check != name.text);
                if table.keys.len() + table.checks.len() == count {
                    let missing = of_table(SqlState::UNDEFINED_OBJECT, "constraint", name, "does not exist");
                    self.skip_or_fail(*if_exists, missing)?;
                }
            }
            TableChange::SetDefault { column, default } => {
                let at = place(table, column)?;
                if table.columns[at].serial.is_some() {
                    return Err(of_table(SqlState::SYNTAX_ERROR, "column", column, "is an identity column"));
                }
                if let Some(default) = default {
                    bind_default(&default.node, &table_columns(table)?[at].ty)?;
                }
                table.columns[at].default = default.as_ref().map(|default| self.text[default.span.clone()].to_owned());
            }
            TableChange::SetNotNull { column, not_null } => {
                let at = place(table, column)?;
                if !not_null && table.keys.iter().any(|key| key.primary && key.columns.contains(&at)) {
                    return Err(of_table(SqlState::INVALID_TABLE_DEFINITION, "column", column, "is in a primary key"));
                }
                if !not_null && table.columns[at].serial.is_some() {
                    return Err(of_table(SqlState::SYNTAX_ERROR, "column", column, "is an identity column"));
                }
                table.columns[at].not_null = *not_null;
            }
        }
        Ok(())
    }

    /// The plans of views and sinks may rely on the primary key and on NOT NULL.
    fn check_unread(&self, table: &Entry) -> Result<()> {
        let Some(user) = self.draft.catalog().users(table.id).find(|user| !user.is_index()) else { return Ok(()) };
        let message =
            format!("cannot drop a constraint of {} because {} depends on it", table.describe(), user.describe());
        Err(Error::new(SqlState::DEPENDENT_OBJECTS_STILL_EXIST, message)
            .with_hint("Drop it first, and create it again."))
    }

    /// Gives the collection of the new key. `columns` has nothing for a part of the index that is an expression.
    pub(super) fn add_index_key(&mut self, on: &Entry, name: &str, columns: Vec<Option<usize>>) -> Result<Id> {
        let hint = "Create a plain index.";
        on.as_table()
            .ok_or_else(|| Error::unsupported(format!("a unique index on {}", on.describe())).with_hint(hint))?;
        let columns = columns.into_iter().collect::<Option<_>>();
        let columns = columns.ok_or_else(|| Error::unsupported("a unique index on an expression").with_hint(hint))?;
        let collection = (self.new_id)();
        let key = Key { name: name.into(), columns, primary: false, collection, of_index: true };
        self.edit_keys(on.id, |keys| keys.push(key)).map(|()| collection)
    }

    /// Makes the key of a unique index follow it, once it has been renamed or dropped.
    pub(super) fn follow_index(&mut self, before: &Entry) -> Result<()> {
        let Definition::Index(index) = &before.record.definition else { return Ok(()) };
        let Some(collection) = index.unique.filter(|_| self.draft.catalog().contains(index.on)) else { return Ok(()) };
        let name = self.draft.catalog().get(before.id).map(|now| now.name().to_owned());
        self.edit_keys(index.on, |keys| match name {
            Some(name) => {
                keys.iter_mut().filter(|key| key.collection == collection).for_each(|key| key.name = name.clone())
            }
            None => keys.retain(|key| key.collection != collection),
        })
    }

    fn edit_keys(&mut self, table: Id, edit: impl FnOnce(&mut Vec<Key>)) -> Result<()> {
        let edited = self.draft.edit(table, |record| {
            if let Definition::Table(table) = &mut record.definition {
                edit(&mut table.keys);
            }
        });
        edited.map(drop)
    }
}

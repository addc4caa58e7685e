//! Whose rights a session has: those of its user, or of a role that the user has taken on with SET ROLE.

use std::collections::BTreeSet;
use std::sync::Arc;

use freshet_catalog::builtin::roles::NOBODY;
use freshet_catalog::{Catalog, Privilege, Rights, denied};
use freshet_coordinator::settings::Values;
use freshet_coordinator::{Coordinator, conflict};
use freshet_plan::{Action, Write};
use freshet_value::{Error, Id, Result, SqlState};

use crate::planning::compile::Work;
use crate::transaction::{Changes, Transaction};

/// The right to go on reading some relations, for a statement that outlasts its catalog.
pub struct Readership {
    role: Id,
    relations: BTreeSet<Id>,
    coordinator: Arc<Coordinator>,
    checked: Arc<Catalog>,
}

impl Readership {
    pub fn check(&mut self) -> Result<()> {
        let latest = self.coordinator.catalog();
        if !Arc::ptr_eq(&latest, &self.checked) {
            let mut relations = self.relations.iter().filter_map(|id| latest.get(*id));
            relations.try_for_each(|relation| latest.rights(self.role).require_readable(relation))?;
            self.check_views_kept(&latest)?;
            self.checked = latest;
        }
        Ok(())
    }

    /// A plain view's definition is a part of the running plan, which would go on giving the rows that it gave.
    fn check_views_kept(&self, latest: &Catalog) -> Result<()> {
        let mut dropped =
            self.relations.iter().filter(|id| !latest.contains(**id)).filter_map(|id| self.checked.get(*id));
        dropped.find(|old| old.stored_collections().is_empty()).map_or(Ok(()), |view| {
            let message = format!("the subscription ended because {} was dropped", view.describe());
            Err(Error::new(SqlState::UNDEFINED_OBJECT, message))
        })
    }
}

/// What a session may do now.
#[derive(Clone, Copy)]
pub struct Authority<'a> {
    user: Id,
    settings: &'a Values,
    transaction: &'a Transaction,
}

impl<'a> Authority<'a> {
    pub fn new(user: Id, settings: &'a Values, transaction: &'a Transaction) -> Self {
        Self { user, settings, transaction }
    }

    /// The role that logged in.
    pub fn user(&self) -> Id {
        self.user
    }

    pub fn readership(&self, relations: BTreeSet<Id>) -> Readership {
        let (coordinator, checked) = (self.transaction.coordinator.clone(), self.transaction.catalog().clone());
        Readership { role: self.role(), relations, coordinator, checked }
    }

    /// A role that is no longer the user's to take gives no rights, rather than the user's own.
    pub fn role(&self) -> Id {
        self.chosen_role().unwrap_or(NOBODY)
    }

    pub fn rights(&self) -> Rights<'a> {
        self.transaction.catalog().rights(self.role())
    }

    /// For what acts at once, where the rights that the transaction began with do not count.
    pub fn rights_in<'c>(&self, latest: &'c Catalog) -> Rights<'c> {
        let role = self.role();
        latest.rights(if latest.rights(self.user).includes(role) { role } else { NOBODY })
    }

    pub fn chosen_role(&self) -> Result<Id> {
        let (catalog, Some(name)) = (self.transaction.catalog(), &self.settings.role) else { return Ok(self.user) };
        let role = catalog.role(name)?.id;
        if catalog.rights(self.user).includes(role) {
            return Ok(role);
        }
        Err(denied(format!("permission denied to set role \"{name}\"")))
    }

    /// A transaction's first read fixes its catalog, which must not let it go on reading after a REVOKE.
    pub fn check_still_readable(&self, work: &Work) -> Result<()> {
        let Some(latest) = self.transaction.hold.as_ref().map(|_| self.transaction.coordinator.catalog()) else {
            return Ok(());
        };
        let then = self.transaction.changes.draft.base();
        if Arc::ptr_eq(then, &latest) {
            return Ok(());
        }
        // A right that the transaction has given itself is in neither catalog.
        let had = |id: &&Id| then.get(**id).is_some_and(|it| self.rights_in(then).require_readable(it).is_ok());
        let mut relations =
            work.plans().flat_map(|planned| &planned.named).filter(had).filter_map(|id| latest.get(*id));
        relations.try_for_each(|relation| self.rights_in(&latest).require_readable(relation))
    }

    /// Nor may it go on writing.
    pub fn check_rights_kept(&self, changes: &Changes) -> Result<()> {
        let (then, now) = (changes.draft.base(), self.transaction.coordinator.catalog());
        let changed = changes.writes.keys().copied().chain(changes.draft.dropped().map(|entry| entry.id));
        let with_schemas = changed.flat_map(|id| [Some(id), then.get(id).and_then(|it| it.record.parent())]).flatten();
        let is_kept = Arc::ptr_eq(then, &now) || now.rights(self.user).are_kept(then, with_schemas);
        if is_kept { Ok(()) } else { Err(conflict("change to the user's rights")) }
    }

    pub fn authorize_write(&self, write: &Write) -> Result<()> {
        let table = self.transaction.catalog().entry(write.table.id)?;
        let actions =
            if let Action::Merge(actions) = &write.action { actions } else { std::slice::from_ref(&write.action) };
        let needed = actions.iter().flat_map(|action| match action {
            Action::Insert { on_conflict: Some(it) } if it.update.is_some() => {
                &[Privilege::Insert, Privilege::Update][..]
            }
            Action::Insert { .. } => &[Privilege::Insert],
            Action::Update => &[Privilege::Update],
            Action::Delete => &[Privilege::Delete],
            Action::Merge(_) => &[],
        });
        let reading = write.reads_table.then_some(&Privilege::Select);
        needed.chain(reading).try_for_each(|privilege| self.rights().require(*privilege, table))
    }

    /// The detail of a violated constraint shows the row, which a role may be allowed to update and not to read.
    pub fn without_unreadable_row(&self, write: &Write, mut error: Error) -> Error {
        let table = self.transaction.catalog().get(write.table.id);
        let is_readable = || table.is_some_and(|table| self.rights().has(Privilege::Select, table));
        if write.action == Action::Update && error.code.as_str().starts_with("23") && !is_readable() {
            error.detail = None;
        }
        error
    }

    pub fn may_write(&self, collection: Id) -> bool {
        let catalog = self.transaction.catalog();
        let table = catalog.get(catalog.table_of(collection)).filter(|table| table.as_table().is_some());
        let rights = [Privilege::Insert, Privilege::Update, Privilege::Delete, Privilege::Truncate];
        table.is_some_and(|table| rights.into_iter().any(|right| self.rights().has(right, table)))
    }
}

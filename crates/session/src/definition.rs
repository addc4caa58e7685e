//! DDL in a session: the catalog's part, then whatever it leaves to do.

use std::sync::Arc;

use freshet_catalog::ddl::{self, FollowUp};
use freshet_catalog::{Draft, Entry};
use freshet_coordinator::settings::{self, Setting};
use freshet_coordinator::{Plans, Successor};
use freshet_sql::ast::{Access, AlterAction, Definition, Identifier, RoleChange};
use freshet_value::{Error, Id, Result, SqlState};

use crate::Session;
use crate::execute::Outcome;
use crate::watch::Watch;

impl Session {
    pub(crate) fn define(&mut self, definition: &Definition, text: &str, watch: &mut Watch) -> Result<Outcome> {
        let tag = ddl::tag(definition);
        self.check_writable(&tag)?;
        let alteration = if let Definition::Alter(alter) = definition { Some(&alter.action) } else { None };
        let reads_rows = match definition {
            Definition::CreateIndex(index) => index.unique,
            _ => {
                matches!(definition, Definition::CreateTableAs(_)) || matches!(alteration, Some(AlterAction::Table(_)))
            }
        };
        if reads_rows {
            self.pin(watch)?;
        }
        if matches!(alteration, Some(AlterAction::Set { wait: Some(_), .. })) && !self.transaction.lone {
            let message = "ALTER CLUSTER ... WAIT UNTIL READY cannot run inside a transaction block";
            return Err(Error::new(SqlState::ACTIVE_SQL_TRANSACTION, message));
        }
        let checked = self.check_setting(definition)?;

        let mut draft = self.transaction.changes.draft.clone();
        draft.author = Some(draft.catalog().name(self.user).to_owned());
        let run = |ddl: &mut ddl::Ddl| {
            let mut ddl =
                ddl::Ddl { draft: ddl.draft, temporary_schema: &self.temporary.name, notices: Vec::new(), ..*ddl };
            Ok((ddl.run(checked.as_ref().unwrap_or(definition))?, ddl.notices))
        };
        let (follow_up, notices) =
            watch.limits.plan(|| self.coordinator.edit_catalog(&mut draft, text, self.role(), self.settings(), run))?;
        self.transaction.new_secrets.note(&draft, &self.coordinator.secrets);
        self.transaction.plans = watch.limits.plan(|| self.plan_new_dataflows(&draft))?;
        self.adopt(draft);
        notices.into_iter().try_for_each(|notice| watch.notice(notice))?;
        match follow_up {
            FollowUp::None => {}
            FollowUp::Fill { table, query } => {
                return Ok(Outcome::Done(format!("SELECT {}", self.fill(table, query, watch)?)));
            }
            FollowUp::Rewrite { before, values } => {
                watch.limits.clone().evaluate(|| self.rewrite(&before, &values, watch))?
            }
            FollowUp::Hydrate { view } => {
                let changes = &mut self.transaction.changes;
                let successor = Successor::hydrate(&self.coordinator, &changes.draft, view, watch)?;
                changes.successors.insert(view, Arc::new(successor));
            }
            FollowUp::AwaitResize { cluster } => {
                self.commit(false, watch)?;
                self.await_resize(cluster, watch)?;
            }
        }
        Ok(Outcome::Done(tag))
    }

    /// ALTER SYSTEM or ALTER ROLE ... SET with a valid value, under the setting's own name.
    fn check_setting(&self, definition: &Definition) -> Result<Option<Definition>> {
        let check = |setting: &Setting, name: &Identifier, value: &Option<String>| {
            if setting.name == "role" {
                return Err(Error::unsupported("a default for \"role\"").at(name.position));
            }
            value.iter().try_for_each(|value| self.coordinator.defaults.clone().set(setting, value))?;
            Ok(Identifier { text: setting.name.into(), position: name.position })
        };
        Ok(Some(match definition {
            Definition::AlterSystem { name, value } => {
                Definition::AlterSystem { name: check(settings::find(&name.text)?, name, value)?, value: value.clone() }
            }
            Definition::Access(Access::AlterRole { name: role, change: RoleChange::Set { name, value } }) => {
                let name = check(settings::find_for_session(&name.text)?, name, value)?;
                let change = RoleChange::Set { name, value: value.clone() };
                Definition::Access(Access::AlterRole { name: role.clone(), change })
            }
            _ => return Ok(None),
        }))
    }

    /// Makes `draft` the transaction's. Its writes follow their tables, or go with them.
    pub(crate) fn adopt(&mut self, draft: Draft) {
        let changes = &mut self.transaction.changes;
        let is_dropped = |table: Id| changes.draft.catalog().contains(table) && !draft.catalog().contains(table);
        changes.writes.retain(|id, write| {
            let Some(table) = &mut write.table else { return true };
            let Some(now) = draft.catalog().get(table.id) else { return !is_dropped(table.id) };
            *table = now.clone();
            now.written_collections().contains(id)
        });
        changes.restarts.retain(|table, _| !is_dropped(*table));
        changes.successors.retain(|view, _| !is_dropped(*view) && !draft.reshaping().restarted.contains(view));
        changes.draft = draft;
    }

    /// The transaction's plans, with those of the statement's dataflows. The commit uses the ones that still hold.
    fn plan_new_dataflows(&self, draft: &Draft) -> Result<Plans> {
        let mut plans = self.transaction.plans.clone();
        let new = draft.created().filter(|entry| !self.transaction.catalog().contains(entry.id));
        let is_changed =
            |entry: &&Arc<Entry>| !self.transaction.catalog().get(entry.id).is_some_and(|it| Arc::ptr_eq(it, entry));
        plans.dataflows(&self.coordinator, draft.catalog(), new.chain(draft.restarted().filter(is_changed)))?;
        Ok(plans)
    }

    fn await_resize(&self, id: Id, watch: &mut Watch) -> Result<()> {
        self.coordinator.await_catalog(watch, |catalog| {
            let entry = catalog.entry(id)?;
            let Some(cluster) = entry.as_cluster().filter(|cluster| cluster.resize.is_none()) else { return Ok(None) };
            let Some(failure) = &cluster.resize_failure else { return Ok(Some(())) };
            let message = format!("the resize of {} was undone: {failure}", entry.describe());
            Err(Error::new(SqlState::INSUFFICIENT_RESOURCES, message)
                .with_detail(format!("It keeps size '{}'.", cluster.size)))
        })
    }
}

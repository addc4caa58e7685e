//! CREATE VIEW and CREATE MATERIALIZED VIEW.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use freshet_plan::{Names, Shape, bind};
use freshet_sql::ast;
use freshet_value::{Error, Result, SqlState};

use super::{Ddl, column_names, without_parameters};
use crate::{Definition, Entry, Namespace, Privilege, Record, Reference, SearchPath, View};

impl Ddl<'_> {
    pub(super) fn create_view(&mut self, create: &ast::CreateView) -> Result<()> {
        let span = create.query.span.clone();
        let recorder = Recorder { names: self.names(), origin: span.start, references: RefCell::default() };
        let query = without_parameters(|parameters| bind::query(&create.query.node, &recorder, parameters))?;
        let view = View {
            query: self.text[span].to_owned(),
            references: recorder.references.into_inner().into_values().collect(),
            columns: column_names(&query, &create.columns)?,
            maintained: create.materialized.then(|| self.placement(create.cluster.as_ref())).transpose()?,
        };
        let schema = Namespace::In(self.names().schema_for(&create.name)?.id);
        if let Some(old) = self.draft.catalog().find(schema, create.name.last()).filter(|_| create.or_replace).cloned()
        {
            self.owned(&old, create.name.position())?;
            return self.replace_view(&old, view).map_err(|it| it.at(create.name.position()));
        }
        if let Some(namespace) = self.claim_relation(&create.name, create.if_not_exists)? {
            self.create(namespace, create.name.last(), Definition::View(view))?;
        }
        Ok(())
    }

    fn replace_view(&mut self, old: &Entry, view: View) -> Result<()> {
        let catalog = self.draft.catalog().clone();
        let materialized = view.maintained.is_some();
        if old.relation.is_none() || old.record.placement().is_some() != materialized {
            let kind = if materialized { "a materialized view" } else { "a view" };
            return Err(Error::new(SqlState::WRONG_OBJECT_TYPE, format!("\"{}\" is not {kind}", old.name())));
        }
        let users = catalog.with_users([old.id]);
        if view.references.iter().any(|reference| users.contains(&reference.id)) {
            let message = format!("{} would be defined in terms of itself", old.describe());
            return Err(Error::new(SqlState::INVALID_OBJECT_DEFINITION, message));
        }
        // What is stored cannot follow a new definition, nor can anything follow a materialized view's new id.
        let others = users.iter().filter(|id| **id != old.id).filter_map(|id| catalog.get(*id));
        if let Some(user) =
            others.into_iter().find(|user| materialized || (user.record.placement().is_some() && !user.is_index()))
        {
            let message = format!("cannot replace {} because {} depends on it", old.describe(), user.describe());
            return Err(Error::new(SqlState::DEPENDENT_OBJECTS_STILL_EXIST, message).with_hint(
                "Drop it first, or build the new definitions in another schema and use ALTER SCHEMA ... SWAP.",
            ));
        }
        if materialized {
            self.draft.remove(old.id);
            let record = Record { definition: Definition::View(view), comments: Vec::new(), ..old.record.clone() };
            return self.draft.put((self.new_id)(), record).map(drop);
        }
        let new = self.draft.edit(old.id, |record| record.definition = Definition::View(view))?;
        check_columns_kept(old, &new)?;
        // The new definition becomes work for the cluster of each index.
        for cluster in users.iter().filter_map(|user| catalog.get(*user)?.record.cluster()) {
            self.rights().require(Privilege::Create, catalog.entry(cluster)?)?;
        }
        users.into_iter().try_for_each(|user| self.rebuild_indexes(user))
    }
}

fn check_columns_kept(old: &Entry, new: &Entry) -> Result<()> {
    let invalid = |message: String| Err(Error::new(SqlState::INVALID_TABLE_DEFINITION, message));
    if new.columns().len() < old.columns().len() {
        return invalid("cannot drop columns from view".into());
    }
    for (old, new) in old.columns().iter().zip(new.columns()) {
        if old.name != new.name {
            return invalid(format!("cannot change name of view column \"{}\" to \"{}\"", old.name, new.name));
        }
        if old.ty != new.ty {
            return invalid(format!(
                "cannot change data type of view column \"{}\" from {} to {}",
                old.name, old.ty, new.ty
            ));
        }
    }
    Ok(())
}

/// Notes what each name in a query means.
struct Recorder<'a> {
    names: SearchPath<'a>,
    /// Where the query begins in the statement's text.
    origin: usize,
    references: RefCell<BTreeMap<usize, Reference>>,
}

impl Names for Recorder<'_> {
    fn relation(&self, name: &ast::Name) -> Result<Arc<Shape>> {
        let shape = self.names.relation(name)?;
        let reference = Reference {
            span: name.span.start - self.origin..name.span.end - self.origin,
            id: shape.id,
            schema: shape.schema.clone(),
            name: shape.name.clone(),
            columns: shape.columns.iter().map(|column| column.name.clone()).collect(),
        };
        self.references.borrow_mut().insert(name.span.start, reference);
        Ok(shape)
    }
}

//! From the names in a statement to objects.

use std::sync::Arc;

use freshet_plan::{Names, Shape};
use freshet_sql::ast::Name;
use freshet_value::{Error, Id, Result, SqlState};

use crate::{Catalog, DATABASE, Entry, Namespace, builtin};

/// A catalog as one session sees it.
#[derive(Clone, Copy)]
pub struct SearchPath<'a> {
    pub catalog: &'a Catalog,
    /// Need not exist. `mz_catalog` comes before them, unless it is among them.
    pub schemas: &'a [String],
}

impl<'a> SearchPath<'a> {
    pub fn existing(self) -> impl Iterator<Item = &'a Arc<Entry>> {
        self.schemas.iter().filter_map(|name| self.catalog.find(Namespace::Schemas, name))
    }

    /// A relation or an index. `Ok(None)` if it or its schema does not exist.
    pub fn find(self, name: &Name) -> Result<Option<&'a Arc<Entry>>> {
        let within = |schema: Id| self.catalog.find(Namespace::In(schema), name.last());
        if let Some(schema) = schema_part(name, name.qualifiers())? {
            return Ok(self.catalog.find(Namespace::Schemas, schema).and_then(|schema| within(schema.id)));
        }
        let implicit = self.existing().all(|schema| schema.id != builtin::MZ_CATALOG).then_some(builtin::MZ_CATALOG);
        Ok(implicit.into_iter().chain(self.existing().map(|schema| schema.id)).find_map(within))
    }

    pub fn item(self, name: &Name) -> Result<&'a Arc<Entry>> {
        let missing = || Error::new(SqlState::UNDEFINED_TABLE, format!("relation \"{name}\" does not exist"));
        self.find(name)?.ok_or_else(|| missing().at(name.position()))
    }

    /// The schema that `name` itself names.
    pub fn schema(self, name: &Name) -> Result<&'a Arc<Entry>> {
        self.named_schema(schema_part(name, &name.parts)?.unwrap_or_default(), name)
    }

    /// The schema in which an object called `name` is created.
    pub fn schema_for(self, name: &Name) -> Result<&'a Arc<Entry>> {
        match schema_part(name, name.qualifiers())? {
            Some(schema) => self.named_schema(schema, name),
            None => self.current_schema(name.position()),
        }
    }

    /// The schema in which an object with an unqualified name is created.
    pub fn current_schema(self, position: usize) -> Result<&'a Arc<Entry>> {
        let none =
            || Error::new(SqlState::INVALID_SCHEMA_NAME, "no schema has been selected to create in").at(position);
        self.existing().next().ok_or_else(none)
    }

    fn named_schema(self, schema: &str, name: &Name) -> Result<&'a Arc<Entry>> {
        self.catalog.find(Namespace::Schemas, schema).ok_or_else(|| {
            Error::new(SqlState::INVALID_SCHEMA_NAME, format!("schema \"{schema}\" does not exist")).at(name.position())
        })
    }
}

/// The schema among the leading `parts` of `name`, which may begin with the database.
pub(crate) fn schema_part<'n>(name: &Name, parts: &'n [String]) -> Result<Option<&'n str>> {
    match parts {
        [] => Ok(None),
        [schema] => Ok(Some(schema)),
        [database, schema] if database == DATABASE => Ok(Some(schema)),
        [_, _] => Err(Error::unsupported(format!("a reference to another database ({name})")).at(name.position())),
        _ => {
            let message = format!("improper qualified name (too many dotted names): {name}");
            Err(Error::new(SqlState::SYNTAX_ERROR, message).at(name.position()))
        }
    }
}

impl Names for SearchPath<'_> {
    fn relation(&self, name: &Name) -> Result<Arc<Shape>> {
        self.catalog.shape(self.item(name)?.id).cloned().map_err(|error| error.at(name.position()))
    }
}

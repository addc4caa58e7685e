//! From the names in a statement to objects.

use std::sync::Arc;

use freshet_plan::{Names, Shape, bind};
use freshet_sql::TEMPORARY_SCHEMA;
use freshet_sql::ast::Name;
use freshet_value::{Error, Id, Result, Routine, SqlState, Type};

use crate::{Catalog, Definition, Entry, Namespace, Privilege, Rights, TEMPORARY_PREFIX, View, builtin};

/// A catalog as one session sees it.
#[derive(Clone, Copy)]
pub struct SearchPath<'a> {
    pub catalog: &'a Catalog,
    /// The one that a name means if it gives none. Need not exist.
    pub database: &'a str,
    /// Need not exist. `pg_catalog` and `mz_catalog` come before them, unless they are among them.
    pub schemas: &'a [String],
    /// The name of the session's own, which comes first of all if it exists.
    pub temporary_schema: &'a str,
    /// Who looks. It sees into only the schemas that it may use, and gets only the relations that it may read.
    pub role: Id,
}

impl<'a> SearchPath<'a> {
    pub fn rights(self) -> Rights<'a> {
        self.catalog.rights(self.role)
    }

    pub fn existing(self) -> impl Iterator<Item = &'a Arc<Entry>> {
        let names =
            self.schemas.iter().map(move |name| if name == "$user" { self.catalog.name(self.role) } else { name });
        let schemas = names.filter_map(move |name| self.catalog.schema_in(self.database, name));
        let schemas = schemas.filter(|schema| !schema.name().starts_with(TEMPORARY_PREFIX));
        schemas.filter(move |schema| self.rights().has(Privilege::Usage, schema) && self.enter(schema).is_ok())
    }

    pub fn temporary(self) -> Option<&'a Arc<Entry>> {
        self.catalog.find(Namespace::Schemas, self.temporary_schema)
    }

    /// Fails unless the role may use the schema's database.
    fn enter(self, schema: &Entry) -> Result<()> {
        let database = schema.record.parent().and_then(|database| self.catalog.get(database));
        database.map_or(Ok(()), |database| self.rights().require_on_database(Privilege::Usage, database))
    }

    /// `parts` are those of `name` that end with the schema's.
    fn find_schema(self, parts: &[String], name: &Name) -> Result<Option<&'a Arc<Entry>>> {
        let schema = schema_part(name, parts)?.unwrap_or(TEMPORARY_SCHEMA);
        if schema.starts_with(TEMPORARY_PREFIX) && schema != self.temporary_schema {
            return Err(Error::unsupported("using another session's temporary schema").at(name.position()));
        }
        let database = if let [database, _] = parts { database } else { self.database };
        let found =
            if schema == TEMPORARY_SCHEMA { self.temporary() } else { self.catalog.schema_in(database, schema) };
        let found = found.filter(|_| parts.len() < 2 || self.catalog.database(database).is_ok());
        found.map_or(Ok(()), |schema| self.enter(schema)).map(|()| found).map_err(|error| error.at(name.position()))
    }

    /// A relation or an index. `Ok(None)` if it or its schema does not exist.
    pub fn find(self, name: &Name) -> Result<Option<&'a Arc<Entry>>> {
        self.look_up(name, |schema| self.catalog.find(Namespace::In(schema), name.last()))
    }

    /// What `within` finds in the schema that qualifies `name`, or else in the first of those searched.
    pub fn look_up<T>(self, name: &Name, within: impl Fn(Id) -> Option<T>) -> Result<Option<T>> {
        if !name.qualifiers().is_empty() {
            let Some(schema) = self.find_schema(name.qualifiers(), name)? else { return Ok(None) };
            self.rights().require(Privilege::Usage, schema).map_err(|error| error.at(name.position()))?;
            // As in Materialize, where they once were there.
            let moved = || (schema.id == builtin::MZ_INTERNAL).then(|| within(builtin::MZ_INTROSPECTION))?;
            return Ok(within(schema.id).or_else(moved));
        }
        Ok(self.searched().find_map(within))
    }

    /// The functions of this name, but those that an earlier schema's with the same inputs hide.
    pub(crate) fn overloads(self, name: &Name) -> Result<Vec<&'a Arc<Entry>>> {
        let within = |schema| self.catalog.overloads(schema, name.last());
        if !self.catalog.has_functions() {
            return Ok(Vec::new());
        } else if !name.qualifiers().is_empty() {
            return self.look_up(name, |schema| Some(within(schema))).map(Option::unwrap_or_default);
        }
        let inputs = |entry: &Entry| if let Namespace::Functions(_, hash) = entry.record.namespace { hash } else { 0 };
        // As in PostgreSQL, a temporary function is called only with its schema.
        let searched = self.searched().filter(|schema| self.temporary().is_none_or(|own| own.id != *schema));
        let mut found = Vec::from_iter(searched.flat_map(within));
        found.sort_by_key(|entry| inputs(entry));
        found.dedup_by_key(|entry| inputs(entry));
        Ok(found)
    }

    /// Whether the path reaches the built-in functions before the schema of this one.
    fn is_behind_built_ins(self, function: &Entry) -> bool {
        let mut earlier = self.searched().take_while(|schema| *schema != builtin::postgres::PG_CATALOG);
        earlier.all(|schema| function.record.parent() != Some(schema))
    }

    /// The schemas in which an unqualified name is looked for, in order.
    pub(crate) fn searched(self) -> impl Iterator<Item = Id> {
        let is_implicit = move |id: &Id| self.existing().all(|schema| schema.id != *id);
        let implicit = [builtin::postgres::PG_CATALOG, builtin::MZ_CATALOG].into_iter().filter(is_implicit);
        // The temporary schema comes first, unless the path gives it a place.
        let place = self.schemas.iter().position(|name| name == TEMPORARY_SCHEMA);
        let temporary = self.temporary().map(|schema| schema.id);
        let (before, after) = self.schemas.split_at(place.unwrap_or(0));
        let listed = move |schemas| Self { schemas, ..self }.existing().map(|schema| schema.id);
        let (first, placed) = if place.is_some() { (None, temporary) } else { (temporary, None) };
        first.into_iter().chain(implicit).chain(listed(before)).chain(placed).chain(listed(after))
    }

    pub fn item(self, name: &Name) -> Result<&'a Arc<Entry>> {
        let missing = || Error::new(SqlState::UNDEFINED_TABLE, format!("relation \"{name}\" does not exist"));
        self.find(name)?.ok_or_else(|| missing().at(name.position()))
    }

    /// An item on which the role has `privilege`.
    pub fn item_for(self, privilege: Privilege, name: &Name) -> Result<&'a Arc<Entry>> {
        let entry = self.item(name)?;
        let allowed = match privilege {
            Privilege::Select => self.rights().require_readable(entry),
            _ => self.rights().require(privilege, entry),
        };
        allowed.map(|()| entry).map_err(|error| error.at(name.position()))
    }

    /// The schema that `name` itself names.
    pub fn schema(self, name: &Name) -> Result<&'a Arc<Entry>> {
        self.named_schema(&name.parts, name)
    }

    /// The schema in which an object called `name` is created.
    pub fn schema_for(self, name: &Name) -> Result<&'a Arc<Entry>> {
        match self.home_of(name)? {
            Some(_) => self.named_schema(name.qualifiers(), name),
            None => self.current_schema(name.position()),
        }
    }

    /// The schema that a new object's name gives, or the temporary one if the path begins with that.
    pub(crate) fn home_of(self, name: &Name) -> Result<Option<&str>> {
        let before = self.schemas.iter().position(|it| it == TEMPORARY_SCHEMA).map(|place| &self.schemas[..place]);
        let is_first = before.is_some_and(|schemas| Self { schemas, ..self }.existing().next().is_none());
        Ok(schema_part(name, name.qualifiers())?.or(is_first.then_some(TEMPORARY_SCHEMA)))
    }

    /// The schema in which an object with an unqualified name is created.
    pub fn current_schema(self, position: usize) -> Result<&'a Arc<Entry>> {
        let none =
            || Error::new(SqlState::INVALID_SCHEMA_NAME, "no schema has been selected to create in").at(position);
        self.catalog.database(self.database).and_then(|_| self.existing().next().ok_or_else(none))
    }

    /// No `parts` are the temporary schema.
    fn named_schema(self, parts: &[String], name: &Name) -> Result<&'a Arc<Entry>> {
        if let [database, _] = parts {
            self.catalog.database(database).map_err(|error| error.at(name.position()))?;
        }
        self.find_schema(parts, name)?.ok_or_else(|| {
            let schema = parts.last().map_or(TEMPORARY_SCHEMA, String::as_str);
            Error::new(SqlState::INVALID_SCHEMA_NAME, format!("schema \"{schema}\" does not exist")).at(name.position())
        })
    }
}

/// The schema among the leading `parts` of `name`, which may begin with the database.
pub(crate) fn schema_part<'n>(name: &Name, parts: &'n [String]) -> Result<Option<&'n str>> {
    match parts {
        [] => Ok(None),
        [schema] | [_, schema] => Ok(Some(schema)),
        _ => {
            let message = format!("improper qualified name (too many dotted names): {name}");
            Err(Error::new(SqlState::SYNTAX_ERROR, message).at(name.position()))
        }
    }
}

impl Names for SearchPath<'_> {
    fn defined_type(&self, name: &Name) -> Result<Option<Type>> {
        self.look_up(name, |schema| self.catalog.defined_types().find(schema, name.last()).map(|it| it.ty.clone()))
    }

    fn functions(&self, name: &Name) -> Result<Vec<Arc<Routine>>> {
        let visible = |entry: &Arc<Entry>| {
            let may_be_hidden = name.qualifiers().is_empty() && self.is_behind_built_ins(entry);
            self.catalog
                .routine(entry)
                .filter(|routine| !(may_be_hidden && bind::is_like_built_in(name.last(), routine)))
        };
        Ok(self.overloads(name)?.into_iter().filter_map(visible).collect())
    }

    fn relation(&self, name: &Name) -> Result<Arc<Shape>> {
        let entry = self.item_for(Privilege::Select, name)?;
        if entry.as_sequence().is_some() {
            return Err(Error::unsupported("reading a sequence as a table").with_hint("Read pg_sequences."));
        }
        let id = entry.id;
        self.catalog.readable_shape(id).cloned().map_err(|error| error.at(name.position()))
    }

    /// The privileges that a write needs are for its caller to check.
    fn target(&self, name: &Name) -> Result<Arc<Shape>> {
        let entry = self.item(name)?;
        if matches!(entry.record.definition, Definition::View(View { maintained: None, .. })) && !entry.is_system() {
            return Err(Error::unsupported("writing to a view").with_hint("Write to its table.").at(name.position()));
        }
        self.catalog.shape(entry.id).cloned().map_err(|error| error.at(name.position()))
    }
}

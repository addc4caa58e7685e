//! Which columns, types and key a table has here, given its upstream's definition. No I/O happens here.

use freshet_value::{Column, Error, Result, SqlState, Type};
use postgres_protocol::escape::escape_identifier;
use serde::{Deserialize, Serialize};

use super::catalog::{Definition, Found};
use super::types::{Types, keeping_text};
use crate::mirror::{self, unfit};
use crate::{Layout, Redefinition, UpstreamTable};

pub type Mapping = mirror::Mapping<Details>;

/// What is stored in [`UpstreamTable::details`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Details {
    pub oid: u32,
    /// One for each of the layout's.
    pub columns: Vec<UpstreamColumn>,
    /// The first release stored none, so its tables are copied once more.
    pub definition: Option<Definition>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct UpstreamColumn {
    pub name: String,
    pub number: i16,
    pub type_oid: u32,
    pub type_modifier: i32,
    /// [`Types::version`]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub type_version: Option<i64>,
}

impl Mapping {
    pub fn from_stored(upstream: &UpstreamTable, layout: &Layout) -> Result<Self> {
        let Self { mut upstream, details, mut layout } = Self::decode(upstream, layout)?;
        layout.columns.iter_mut().zip(&details.columns).for_each(|(own, it)| own.name.clone_from(&it.name));
        if details.definition.is_none() {
            // Views rely on what the first release took as text, also once the upstream has swapped one enum for another.
            let columns = layout.columns.iter().zip(&details.columns);
            let as_text = columns.filter(|(own, it)| own.ty == Type::Text && it.type_oid != Type::Text.oid());
            upstream.text_columns.extend(as_text.map(|(_, it)| it.name.clone()));
            upstream.text_columns.sort();
            upstream.text_columns.dedup();
        }
        Ok(Self { upstream, details, layout })
    }

    pub fn name(&self) -> [&str; 2] {
        [&self.upstream.schema, &self.upstream.name]
    }

    pub fn quoted(&self) -> String {
        self.name().map(escape_identifier).join(".")
    }

    pub fn is_partitioned(&self) -> bool {
        self.details.definition.as_ref().is_some_and(|it| it.is_partitioned)
    }

    /// Whether its rows can change with no new description of it in the stream.
    pub fn changes_unannounced(&self) -> bool {
        self.is_partitioned() || self.details.columns.iter().any(|column| column.type_version.is_some())
    }

    /// What this one becomes now that its name means `found`, or why that cannot be followed.
    pub fn follow(&self, found: Option<&Found>, types: &Types, publication: &str) -> Result<Self> {
        let name = self.quoted();
        let Some(Found { oid, definition, .. }) = found else {
            let hint = "Make it there again, in the publication, or drop the table here.";
            return Err(unfit(format!("the upstream has no table {name}"), hint));
        };
        check_published(definition, &name, publication)?;
        let upstream = self.with_renames(*oid, definition);
        let kept = definition.published_attributes().filter(|it| !upstream.excluded_columns.contains(&it.name));
        let columns = Vec::from_iter(kept.map(|it| UpstreamColumn {
            name: it.name.clone(),
            number: it.number,
            type_oid: it.type_oid,
            type_modifier: it.type_modifier,
            type_version: types.version(it.type_oid),
        }));
        let key = definition.key.iter().map(|number| columns.iter().position(|it| it.number == *number));
        let key: Vec<usize> = key.collect::<Option<_>>().unwrap_or_default();
        check_identity(definition, &Vec::from_iter(key.iter().map(|place| &columns[*place].name)), &name)?;

        let details = Details { oid: *oid, columns, definition: Some(definition.clone()) };
        let columns = details.columns.iter().zip(self.origins(&details)).enumerate().map(|(place, (it, origin))| {
            let unchanged = origin.filter(|origin| self.details.columns[*origin].type_oid == it.type_oid);
            let before = unchanged.map_or(&Type::Unknown, |origin| &self.layout.columns[origin].ty);
            // Views may rely on it, even once there is a better type for it here.
            let is_text = *before == Type::Text || upstream.text_columns.contains(&it.name);
            let ty = types.resolve(it.type_oid, it.type_modifier).filter(|_| !is_text).unwrap_or(Type::Text);
            let ty = keeping_text(ty, before);
            Column { nullable: !key.contains(&place), ..Column::new(&it.name, ty) }
        });
        let layout = Layout { columns: columns.collect(), key };
        Ok(Self { upstream, details, layout })
    }

    /// TEXT COLUMNS and EXCLUDE COLUMNS go on applying to a column under its new name.
    fn with_renames(&self, oid: u32, now: &Definition) -> UpstreamTable {
        let mut upstream = self.upstream.clone();
        let before = self.details.definition.iter().filter(|_| oid == self.details.oid).flat_map(|it| &it.attributes);
        for old in before {
            let Some(new) = now.attributes.iter().find(|it| it.number == old.number) else { continue };
            for (names, earlier) in [
                (&mut upstream.text_columns, &self.upstream.text_columns),
                (&mut upstream.excluded_columns, &self.upstream.excluded_columns),
            ] {
                if earlier.contains(&old.name) && !names.contains(&new.name) {
                    names.push(new.name.clone());
                }
            }
        }
        upstream
    }

    /// For each column of `now`, its place here. It is the same column, or has the name of one that is gone.
    fn origins(&self, now: &Details) -> Vec<Option<usize>> {
        let is_same =
            |old: &UpstreamColumn, new: &UpstreamColumn| now.oid == self.details.oid && old.number == new.number;
        let is_gone = |old: &UpstreamColumn| !now.columns.iter().any(|new| is_same(old, new));
        let origin = |new: &UpstreamColumn| {
            let before = || self.details.columns.iter();
            let same = before().position(|old| is_same(old, new));
            same.or_else(|| before().position(|old| old.name == new.name && is_gone(old)))
        };
        now.columns.iter().map(origin).collect()
    }

    pub fn redefinition(&self, now: &Self) -> Result<Redefinition> {
        self.redefined_as(now, self.origins(&now.details))
    }

    /// Fails unless the connection's user can copy all of it.
    pub fn check_readable(&self, found: &Found) -> Result<()> {
        let name = self.quoted();
        let hint = if self.details.columns.iter().any(|column| found.unreadable.contains(&column.number)) {
            format!("GRANT it SELECT ON {name}, and USAGE on the schema.")
        } else if found.has_row_security {
            "The table has row-level security. Run ALTER ROLE ... BYPASSRLS there.".to_owned()
        } else {
            return Ok(());
        };
        let message = format!("the connection's user may not read all of upstream table {name}");
        Err(Error::new(SqlState::INSUFFICIENT_PRIVILEGE, message).with_hint(hint))
    }
}

fn check_published(definition: &Definition, name: &str, publication: &str) -> Result<()> {
    let unlogged = definition.partitions.iter().find(|partition| !partition.is_logged);
    if let Some(partition) = unlogged.map(|partition| escape_identifier(&partition.name)) {
        let message = format!("upstream table {name} has the unlogged or foreign partition {partition}");
        return Err(unfit(message, "Its changes are in no log. Detach it there, or run ALTER TABLE ... SET LOGGED."));
    }
    if !definition.is_logged {
        return Err(unfit(
            format!("upstream table {name} is unlogged"),
            format!("Run ALTER TABLE {name} SET LOGGED there."),
        ));
    }
    let publication = escape_identifier(publication);
    if definition.memberships().is_empty() {
        let hint = format!(
            "Run ALTER PUBLICATION {publication} ADD TABLE {name} there. A partitioned table needs \
             publish_via_partition_root, and a partition needs to be without it."
        );
        return Err(unfit(format!("upstream table {name} is not in the publication"), hint));
    }
    if !definition.publication.has_every_change {
        let hint =
            format!("Run ALTER PUBLICATION {publication} SET (publish = 'insert, update, delete, truncate') there.");
        return Err(unfit(format!("publication {publication} leaves out some kinds of change"), hint));
    }
    Ok(())
}

/// A change names its row as its partition does. Without any replica identity, PostgreSQL allows only inserts.
fn check_identity(definition: &Definition, key: &[&String], name: &str) -> Result<()> {
    let has_key = |identity: &Vec<String>| !key.is_empty() && key.iter().all(|column| identity.contains(column));
    let hint = if definition.is_partitioned {
        if definition.partitions.iter().flat_map(|partition| &partition.identity).all(has_key) {
            return Ok(());
        }
        "Each partition needs the same replica identity as the table's key, or REPLICA IDENTITY FULL.".to_owned()
    } else {
        if key.len() == definition.key.len() || matches!(definition.identity, 'f' | 'n') {
            return Ok(());
        }
        format!("Leave no column of its key out, or run ALTER TABLE {name} REPLICA IDENTITY FULL there.")
    };
    Err(unfit(format!("changes to upstream table {name} do not say which row they change"), hint))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_column_that_the_first_release_stored_as_text_stays_text() {
        let column = |name, number| json!({"name": name, "number": number, "type_oid": 23, "type_modifier": -1});
        let stored = json!({"schema": "s", "name": "t", "oid": 7, "columns": [column("a", 1), column("b", 2)]});
        let layout = Layout { columns: ["a", "b"].map(|name| Column::new(name, Type::Text)).into(), key: Vec::new() };
        let stored = Mapping::from_stored(&serde_json::from_value(stored).unwrap(), &layout).unwrap();
        let attribute = |name, number, oid| json!({"f1": name, "f2": number, "f3": oid, "f4": -1, "f5": "1", "f6": ""});
        let found = json!({
            "oid": 7, "is_partitioned": false, "is_logged": true, "file": 7, "toast": 0, "identity": "f", "key": [],
            "publication": {"version": "1", "has_all_tables": true, "is_via_root": false, "has_every_change": true,
                "has_generated_columns": false},
            "attributes": [attribute("renamed", 1, 23), attribute("b", 2, 20), attribute("added", 3, 23)],
            "lineage": [{}], "partitions": [], "unreadable": [], "has_row_security": false, "estimated_rows": 0,
        });
        let now = stored.follow(Some(&serde_json::from_value(found).unwrap()), &Types::default(), "p").unwrap();
        assert_eq!(
            Vec::from_iter(now.layout.columns.iter().map(|it| it.ty.clone())),
            [Type::Text, Type::Text, Type::Int4]
        );
        assert_eq!(stored.origins(&now.details), [Some(0), Some(1), None]);
    }
}

//! The built-in indexes and views. Like users' ones they are computed from relations, so none of their rows is stored.

use freshet_value::{Id, Order, TimeZone};

use super::history::{COLLECTION_LOG, CPU_HISTORY, JOB_HISTORY, LAG_HISTORY, SERVERS, SIZE_HISTORY};
use super::{MZ_CATALOG_SERVER, MZ_INTERNAL, columns, relations};
use crate::{Definition, Expression, Namespace, Placement, Record, Reference};

/// In `mz_internal`, on the cluster `mz_catalog_server`.
pub struct Index {
    pub id: Id,
    pub name: &'static str,
    pub on: Id,
    /// Columns, separated by commas, each perhaps with `DESC`.
    pub key: &'static str,
}

const fn index(id: u64, name: &'static str, on: Id, key: &'static str) -> Index {
    Index { id: Id::System(id), name, on, key }
}

pub const INDEXES: &[Index] = &[
    index(280, "idx_collection_log_watermark", COLLECTION_LOG, "server_id, collector_name, collection_time DESC"),
    index(281, "idx_job_history_server_run", JOB_HISTORY, "server_id, run_datetime DESC, instance_id DESC"),
    index(282, "idx_size_history_object", SIZE_HISTORY, "object_id, collection_timestamp"),
    index(283, "idx_size_history_time", SIZE_HISTORY, "collection_timestamp"),
    index(284, "idx_cpu_history_object", CPU_HISTORY, "object_id, collection_timestamp"),
    index(285, "idx_lag_history_object", LAG_HISTORY, "object_id, collection_timestamp"),
];

/// The indexes that a migration creates. Their records are stored, like those of users' objects.
pub(crate) const FROM_MIGRATIONS: [Id; 2] = [Id::System(280), Id::System(281)];

/// In `mz_internal`.
pub struct View {
    pub id: Id,
    pub name: &'static str,
    /// It has this relation's columns.
    pub like: Id,
    /// The query names each once, with its schema.
    reads: &'static [Id],
    query: &'static str,
    pub about: &'static str,
}

pub const VIEWS: &[View] = &[View {
    id: Id::System(290),
    name: "mz_recent_jobs",
    like: JOB_HISTORY,
    reads: &[SERVERS, JOB_HISTORY],
    query: "SELECT j.* FROM mz_internal.mz_servers s, LATERAL (SELECT * FROM mz_internal.mz_job_history h \
            WHERE h.server_id = s.id ORDER BY h.run_datetime DESC, h.instance_id DESC LIMIT 100) j \
            ORDER BY j.run_datetime DESC, j.instance_id DESC LIMIT 100",
    about: "The newest 100 jobs, found by one index descent for each server.",
}];

pub(super) fn records() -> impl Iterator<Item = (Id, Record)> {
    let indexes = INDEXES.iter().filter(|index| !FROM_MIGRATIONS.contains(&index.id));
    let indexes = indexes.map(|index| (index.id, index.name, Definition::Index(index.definition())));
    let views = VIEWS.iter().map(|view| (view.id, view.name, Definition::View(view.definition())));
    indexes.chain(views).map(|(id, name, definition)| (id, Record::new(Namespace::In(MZ_INTERNAL), name, definition)))
}

fn name_of(relation: Id) -> String {
    relations().find(|it| it.id == relation).expect("a built-in object reads built-in relations").name.into()
}

fn column_names(relation: Id) -> Vec<String> {
    columns(relation).into_iter().map(|column| column.name).collect()
}

impl Index {
    pub(crate) fn definition(&self) -> crate::Index {
        let part = |text: &str| {
            let column = text.trim_end_matches(" DESC");
            let descending = column != text;
            // Without the columns after it, so that a stored record stays the same when the relation gains one.
            let mut columns = column_names(self.on);
            columns.truncate(columns.iter().take_while(|name| *name != column).count() + 1);
            let expression = Expression::new(column.into(), &name_of(self.on), columns);
            (expression, Order { descending, nulls_first: descending })
        };
        let placement = Placement { cluster: MZ_CATALOG_SERVER, time_zone: TimeZone::UTC.name().into() };
        crate::Index {
            on: self.on,
            key: self.key.split(", ").map(part).collect(),
            placement,
            unique: None,
            classes: Vec::new(),
            filter: None,
            fault: None,
        }
    }
}

impl View {
    fn definition(&self) -> crate::View {
        let reference = |&id: &Id| {
            let (schema, name) = ("mz_internal".to_owned(), name_of(id));
            let qualified = format!("{schema}.{name}");
            let start = self.query.find(&qualified).expect("a built-in view names what it reads");
            Reference {
                span: start..start + qualified.len(),
                id,
                schema,
                name,
                columns: column_names(id),
                places: Default::default(),
            }
        };
        crate::View {
            types: Vec::new(),
            query: self.query.into(),
            references: self.reads.iter().map(reference).collect(),
            columns: column_names(self.like),
            maintained: None,
            replaced_at: None,
            not_null: Vec::new(),
            fault: None,
        }
    }
}

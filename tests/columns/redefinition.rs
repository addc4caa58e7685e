//! What a new definition of a source's table does to a draft: which dataflows it restarts, and which views it breaks.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::Arc;

use freshet_catalog::ddl::Ddl;
use freshet_catalog::ddl::migrations::MIGRATIONS;
use freshet_catalog::{Catalog, Draft, Entry, builtin};
use freshet_sql::ast::{Command, Statement};
use freshet_store::Store;
use freshet_value::{Column, Diff, Id, Row, Type};
use tempfile::TempDir;

const SETUP: [&str; 6] = [
    "CREATE SOURCE house FROM LOAD GENERATOR AUCTION FOR ALL TABLES",
    "CREATE INDEX by_amount ON bids (amount)",
    "CREATE VIEW amounts AS SELECT amount FROM bids",
    "CREATE MATERIALIZED VIEW total AS SELECT sum(amount) FROM amounts",
    "CREATE MATERIALIZED VIEW buyers AS SELECT count(DISTINCT buyer) AS n FROM bids",
    "CREATE MATERIALIZED VIEW above AS SELECT n FROM buyers",
];

/// A catalog that is loaded from its stored records after each change.
struct Stored {
    catalog: Arc<Catalog>,
    records: BTreeMap<Row, Diff>,
    ids: Cell<u64>,
    /// Only for its secrets, which a statement about a source asks for.
    store: (Store, TempDir),
}

impl Stored {
    fn new() -> Self {
        let catalog = Arc::new(Catalog::load([], "zone").unwrap());
        let directory = TempDir::new().unwrap();
        let store = (Store::open(directory.path()).unwrap(), directory);
        let mut stored = Self { catalog, records: BTreeMap::new(), ids: Cell::new(0), store };
        MIGRATIONS.iter().for_each(|migration| drop(stored.edit("", |ddl| (migration.apply)(ddl).unwrap())));
        SETUP.into_iter().for_each(|sql| stored.run(sql));
        stored
    }

    fn edit(&mut self, text: &str, edit: impl FnOnce(&mut Ddl)) -> Draft {
        let mut draft = Draft::new(self.catalog.clone());
        edit(&mut Ddl {
            draft: &mut draft,
            text,
            role: builtin::roles::FIRST_ROLE,
            database: freshet_catalog::DATABASE,
            search_path: &["public".into()],
            temporary_schema: "",
            cluster: "default",
            time_zone: "UTC",
            checks_function_bodies: true,
            availability_zones: &["zone".into()],
            now_unix_ms: 0,
            new_id: &|| Id::User(self.ids.replace(self.ids.get() + 1) + 1),
            secrets: Some(&self.store.0.secrets()),
            notices: Vec::new(),
        });
        for (_, record, diff) in draft.row_changes().into_iter().filter(|(id, ..)| *id == builtin::RECORDS) {
            *self.records.entry(record).or_default() += diff;
        }
        self.records.retain(|_, count| *count != 0);
        assert!(self.records.values().all(|count| *count == 1));
        self.catalog = Arc::new(Catalog::load(self.records.keys().map(|record| &record[..]), "zone").unwrap());
        draft
    }

    fn run(&mut self, sql: &str) {
        let Statement::Command(Command::Definition(definition)) = freshet_sql::parse(sql).unwrap().remove(0).statement
        else {
            panic!()
        };
        self.edit(sql, |ddl| drop(ddl.run(&definition).unwrap()));
    }

    fn entry(&self, name: &str) -> &Entry {
        self.catalog.entries().find(|entry| !entry.is_system() && entry.name() == name).unwrap()
    }

    /// Changes the columns of `bids`, each of which comes with its former place. Gives the names of the objects whose
    /// dataflows start again.
    fn redefine(&mut self, change: impl FnOnce(&mut Vec<(Column, Option<usize>)>)) -> Vec<String> {
        let (id, mut table) = (self.entry("bids").id, self.entry("bids").as_source_table().unwrap().clone());
        let mut columns = table.layout.columns.iter().cloned().zip((0..).map(Some)).collect();
        change(&mut columns);
        let origins: Vec<_>;
        (table.layout.columns, origins) = columns.into_iter().unzip();
        let draft = self.edit("", |ddl| ddl.redefine_source_table(id, table, &origins).unwrap());
        draft.created().chain(draft.restarted()).map(|entry| entry.name().to_owned()).collect()
    }

    fn fault(&self, name: &str) -> Option<&str> {
        self.entry(name).record.fault().map(|fault| fault.message.as_str())
    }
}

fn place(columns: &[(Column, Option<usize>)], name: &str) -> usize {
    columns.iter().position(|(column, _)| column.name == name).unwrap()
}

#[test]
fn only_the_dataflows_that_cannot_go_on_start_again() {
    let mut stored = Stored::new();
    assert_eq!(stored.redefine(|_| {}), [""; 0]);
    assert_eq!(stored.redefine(|columns| columns.iter_mut().for_each(|(it, _)| it.name += "_renamed")), [""; 0]);
    assert_eq!(stored.redefine(|columns| columns.push((Column::new("added", Type::Text), None))), ["by_amount"]);
    assert_eq!(stored.redefine(|columns| columns[1..].reverse()), ["by_amount", "total", "buyers"]);
    assert_eq!(stored.entry("total").columns()[0].ty, Type::Int8);
    stored.redefine(|columns| {
        let amount = place(columns, "amount_renamed");
        columns[amount].0.ty = Type::Int8;
    });
    assert_eq!(stored.entry("total").columns()[0].ty, Type::Numeric(None));
}

#[test]
fn a_view_fails_while_its_column_is_gone_or_has_a_type_that_it_cannot_take() {
    let mut stored = Stored::new();
    let drop_amount = |columns: &mut Vec<_>| drop(columns.remove(place(columns, "amount")));
    stored.redefine(drop_amount);
    let gone = "view \"amounts\" cannot be computed: column \"amount\" of relation \"bids\" no longer exists";
    assert_eq!(["amounts", "total", "above"].map(|name| stored.fault(name)), [Some(gone), Some(gone), None]);
    assert!(stored.fault("by_amount").is_some());

    stored.redefine(|columns| columns.push((Column::new("amount", Type::Text), None)));
    assert_eq!(["amounts", "by_amount"].map(|name| stored.fault(name)), [None, None]);
    assert!(stored.fault("total").unwrap().contains("column \"amount\" of type text: function sum(text)"));

    // As a migration does that fills another column, and then gives it the name.
    stored.redefine(|columns| columns.push((Column::new("cents", Type::Int4), None)));
    stored.redefine(drop_amount);
    stored.redefine(|columns| columns.last_mut().unwrap().0.name = "amount".into());
    assert_eq!(stored.fault("total"), None);

    stored.redefine(drop_amount);
    stored.run("CREATE OR REPLACE VIEW amounts AS SELECT id, 1.5 AS amount FROM bids");
    assert_eq!((stored.fault("total"), &stored.entry("total").columns()[0].ty), (None, &Type::Numeric(None)));
}

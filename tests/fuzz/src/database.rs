//! A catalog and some rows in memory, and as much of a session as needs no server.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use freshet_catalog::builtin::roles::FIRST_ROLE;
use freshet_catalog::ddl::{Ddl, migrations};
use freshet_catalog::{Catalog, DATABASE, DEFAULT_CLUSTER, Draft, PlanningScope, SearchPath};
use freshet_expr::Context;
use freshet_plan::{Query, QueryPlan, Source, Target, Write, bind};
use freshet_query::{Sources, Visit};
use freshet_sql::ast::{Command, Definition, ExplainStage, Statement};
use freshet_value::{
    Arena, Column, Datum, Error, Id, KeyRange, Result, Row, SqlState, TimeZone, allowance, key, row, text,
};

const OBJECTS: &str = "
    CREATE TABLE t (a int PRIMARY KEY, b text UNIQUE, c numeric(8, 2) DEFAULT 1 CHECK (c > 0), d timestamptz);
    CREATE TABLE u (a int, e int8, f float8, j jsonb, r int[], i interval, g date);
    CREATE TYPE mood AS ENUM ('sad', 'ok'); CREATE DOMAIN small AS int CHECK (VALUE < 10);
    CREATE TYPE pair AS (m mood, n small[]); CREATE FUNCTION twice(n small, k int = 2) RETURNS int RETURN n * k;
    CREATE INDEX by_a ON u (a, e DESC);
    CREATE VIEW v AS SELECT a, sum(e) AS s FROM u GROUP BY a;
    CREATE MATERIALIZED VIEW m AS SELECT t.a, b, s FROM t LEFT JOIN v USING (a)";

/// A table's rows take the first three of these that each column's type can read, and then NULL.
const VALUES: &[&str] = &["1", "-2147483648", "9223372036854775807", "0", "é", "{1,NULL}", "2024-02-29", "infinity"];

const MEMORY_BYTES: usize = 256 << 10;
/// Of the statement's interrupt. A statement that needs more is cancelled.
const POLLS: usize = 4;

static SCHEMAS: LazyLock<[String; 1]> = LazyLock::new(|| ["public".into()]);

pub static START: LazyLock<Database> = LazyLock::new(|| {
    let mut database = Database::of(Catalog::load([], "here").unwrap());
    migrations::MIGRATIONS.iter().for_each(|migration| database.edit("", migration.apply).unwrap());
    freshet_sql::parse(OBJECTS).unwrap().iter().for_each(|it| database.execute(OBJECTS, &it.statement).unwrap());
    database
});

#[derive(Clone)]
pub struct Database {
    pub draft: Draft,
    last_id: u64,
}

impl Database {
    pub fn of(catalog: Catalog) -> Self {
        Self { draft: Draft::new(Arc::new(catalog)), last_id: 0 }
    }

    /// The same objects, with nothing left to commit.
    pub fn committed(&self) -> Self {
        Self { draft: Draft::new(self.draft.catalog().clone()), ..*self }
    }

    /// `text` is what `statement` was parsed from. A write is computed, and not stored.
    pub fn execute(&mut self, text: &str, statement: &Statement) -> Result<()> {
        let (names, parameters) = (self.names(), &mut Vec::new());
        match statement {
            Statement::Query(query) => self.query(bind::query(query, &names, parameters)?),
            Statement::Write(write) => self.write(bind::write(write, &names, parameters)?),
            Statement::Command(Command::Definition(definition)) => match **definition {
                // These would connect to whatever address the input has.
                Definition::CreateConnector(_) | Definition::ValidateConnection(_) => Ok(()),
                _ => {
                    self.edit(text, |ddl| ddl.run(definition).map(drop))?;
                    self.draft.row_changes();
                    self.draft.written().try_for_each(|entry| self.use_object(entry.id))
                }
            },
            _ => Ok(()),
        }
    }

    /// Plans an object's dataflow, and reads its rows, if it has them.
    pub fn use_object(&self, id: Id) -> Result<()> {
        let catalog = self.draft.catalog();
        let entry = catalog.entry(id)?;
        if entry.record.placement().is_some() {
            self.plan(true, |scope| scope.dataflow(entry))?;
        }
        if entry.shape.is_some() {
            self.run(&self.plan(false, |scope| freshet_plan::plan_rows(catalog.definition(entry)?, &scope))?, &[])?;
        }
        Ok(())
    }

    fn names(&self) -> SearchPath<'_> {
        SearchPath {
            catalog: self.draft.catalog(),
            database: DATABASE,
            schemas: &*SCHEMAS,
            temporary_schema: "pg_temp_1",
            role: FIRST_ROLE,
        }
    }

    fn edit(&mut self, text: &str, edit: impl FnOnce(&mut Ddl) -> Result<()>) -> Result<()> {
        let (mut draft, last_id) = (self.draft.clone(), Cell::from_mut(&mut self.last_id));
        edit(&mut Ddl {
            draft: &mut draft,
            text,
            role: FIRST_ROLE,
            database: DATABASE,
            search_path: &*SCHEMAS,
            temporary_schema: "pg_temp_1",
            cluster: DEFAULT_CLUSTER,
            time_zone: TimeZone::UTC.name(),
            checks_function_bodies: true,
            availability_zones: &["here".into()],
            now_unix_ms: 0,
            new_id: &|| Id::User(last_id.replace(last_id.get() + 1) + 1),
            secrets: None,
            notices: Vec::new(),
        })?;
        self.draft = draft;
        Ok(())
    }

    fn query(&self, query: Query) -> Result<()> {
        let explain = |target| {
            self.plan(true, |scope| freshet_plan::explain(query.clone(), target, ExplainStage::Physical, &scope))
        };
        explain(Target::OneShot)?;
        explain(Target::Dataflow).inspect_err(assert_is_refusal).ok();
        self.run(&self.plan(false, |scope| freshet_plan::plan_query(query.clone(), &scope))?, &query.columns)
    }

    fn write(&self, write: Write) -> Result<()> {
        self.run(&self.plan(false, |scope| freshet_plan::plan_rows(write.rows, &scope))?, &[])
    }

    fn plan<T>(&self, with_indexes: bool, plan: impl FnOnce(PlanningScope) -> Result<T>) -> Result<T> {
        let catalog = self.draft.catalog();
        let scope = PlanningScope {
            catalog,
            role: freshet_catalog::builtin::roles::FIRST_ROLE,
            cluster: catalog.cluster(DEFAULT_CLUSTER).ok().map(|cluster| cluster.id),
            zone: TimeZone::UTC.name(),
            is_readable: &|_| with_indexes,
            estimated_rows: &|_| 1000,
            is_historical: false,
        };
        allowance::within(MEMORY_BYTES, &cancel_after(100 * POLLS), || plan(scope))
    }

    /// Shows the rows as a client is shown them.
    fn run(&self, plan: &QueryPlan, columns: &[Column]) -> Result<()> {
        let rows_left = cancel_after(100);
        freshet_query::run_within(
            MEMORY_BYTES,
            plan,
            &Context::default(),
            self,
            &cancel_after(POLLS),
            &mut |packed, _| {
                assert!(row::is_well_formed(packed));
                for (value, column) in row::iter(packed).zip(columns) {
                    text::to_string(value, &column.ty, &TimeZone::UTC);
                }
                rows_left()
            },
        )
    }
}

impl Sources for Database {
    fn scan(&self, source: Source, range: &KeyRange, _: bool, visit: &mut Visit) -> Result<()> {
        let (table, arena) = (self.draft.catalog().entry(source.id())?, Arena::new());
        let mut rows = BTreeMap::new();
        for number in 0..if table.is_system() { 0 } else { 4 } {
            let value = |column: &Column| {
                let values = VALUES.iter().flat_map(|value| text::parse(value, &column.ty, &TimeZone::UTC, &arena));
                values.take(3).nth(number).unwrap_or_default()
            };
            let values: Vec<Datum> = table.columns().iter().map(value).collect();
            if values.iter().zip(table.columns()).all(|(value, column)| column.nullable || !value.is_null()) {
                let key = key::pack(table.primary_key().unwrap_or_default().iter().map(|column| values[*column]));
                rows.insert((key, number), Row::from_iter(values));
            }
        }
        for ((key, _), row) in rows.iter().filter(|((key, _), _)| range.contains(key)) {
            if visit(key, row, 1)?.is_break() {
                break;
            }
        }
        Ok(())
    }
}

fn cancel_after(calls: usize) -> impl Fn() -> Result<()> {
    let left = Cell::new(calls);
    move || {
        left.set(left.get().checked_sub(1).ok_or_else(|| Error::new(SqlState::QUERY_CANCELED, "that is enough"))?);
        Ok(())
    }
}

pub fn assert_is_refusal(error: &Error) {
    assert_ne!(error.code, SqlState::INTERNAL_ERROR, "{error}");
}

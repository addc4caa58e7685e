//! A replica in this process, with just enough of a server around it: tables, a planner and a clock.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use freshet_compute::Replica;
use freshet_compute::loan::Borrowed;
use freshet_expr::{Context, Linear, Scalar, SortKey};
use freshet_plan::{
    Contents, DataflowPlan, IndexShape, Names, Objects, Plan, QueryPlan, Relation, Shape, Source, bind,
};
use freshet_protocol::{Command, Dataflow, Initial, Output, Query, ReplicaConfig, Report};
use freshet_query::StoredSources;
use freshet_store::{BlobLocation, BlobStore, Run, Snapshot, Updates};
use freshet_value::{Column, Datum, Diff, Id, KeyRange, Order, Result, Row, SqlState, Timestamp, Type, row};
use tempfile::TempDir;

/// Only a hang takes this long.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// Each has the columns `a int8, b int8, n numeric`.
const TABLE_NAMES: [&str; 3] = ["r", "s", "t"];
pub const TABLES: [Id; 3] = [Id::User(0), Id::User(1), Id::User(2)];
pub const R: Id = TABLES[0];

/// Rows with their counts, or the code of the error that stands in their place.
pub type Outcome = std::result::Result<BTreeMap<Row, Diff>, SqlState>;

pub fn pair(a: i64, b: i64) -> Row {
    [Datum::Int(a), Datum::Int(b), Datum::Null].into_iter().collect()
}

pub fn integers(rows: &[&[i64]]) -> Outcome {
    Ok(rows.iter().map(|row| (row.iter().map(|value| Datum::Int(*value)).collect(), 1)).collect())
}

pub fn config(workers: usize, directory: &TempDir) -> ReplicaConfig {
    let blobs = BlobLocation::Directory(directory.path().into());
    ReplicaConfig {
        workers,
        blobs,
        writer_name: "replica".into(),
        addresses: Vec::new(),
        process: 0,
        memory_limit_bytes: 1 << 30,
        disk_limit_bytes: 0,
        lends_indexes: true,
    }
}

pub fn ascending(column: usize) -> Vec<SortKey> {
    vec![SortKey { value: Scalar::Column(column), order: Order::ASCENDING }]
}

pub fn read<X>(source: Source, arity: usize) -> Plan<X> {
    Plan::Read { source, linear: Linear::identity(arity) }
}

/// The indexes on each table.
#[derive(Default)]
pub struct Catalog(BTreeMap<Id, Vec<IndexShape>>);

impl Names for Catalog {
    fn relation(&self, name: &freshet_sql::ast::Name) -> Result<Arc<Shape>> {
        let name = name.parts[0].clone();
        let id = TABLES[TABLE_NAMES.iter().position(|known| *known == name).unwrap()];
        let columns = [("a", Type::Int8), ("b", Type::Int8), ("n", Type::Numeric(None))];
        let columns = columns.map(|(name, ty)| Column::new(name, ty)).into();
        Ok(Arc::new(Shape {
            id,
            schema: "public".into(),
            name,
            columns,
            order: Vec::new(),
            primary_key: Vec::new(),
            table: None,
        }))
    }
}

impl Objects for Catalog {
    fn contents(&self, _: Id) -> Contents {
        Contents::Stored { primary_key: Vec::new(), estimated_rows: 100 }
    }

    fn indexes(&self, id: Id) -> Vec<IndexShape> {
        self.0.get(&id).cloned().unwrap_or_default()
    }

    fn describe(&self, id: Id) -> (String, Vec<String>) {
        (id.to_string(), Vec::new())
    }
}

impl Catalog {
    fn bind(&self, sql: &str) -> Relation {
        let query = freshet_sql::parse_query(sql).unwrap();
        bind::query(&query, self, &mut Default::default()).expect(sql).into_relation()
    }

    pub fn plan_query(&self, sql: &str) -> QueryPlan {
        freshet_plan::plan_rows(self.bind(sql), self).expect(sql)
    }

    pub fn plan(&self, sql: &str) -> DataflowPlan {
        freshet_plan::plan_dataflow(self.bind(sql), self).expect(sql)
    }
}

/// What has been reported of a dataflow.
#[derive(Default)]
pub struct Reported {
    pub upper: Timestamp,
    pub changes: Snapshot,
    pub next_expiry: Option<Timestamp>,
    pub failure: Option<freshet_value::Error>,
}

pub struct Rig {
    pub replica: Replica,
    pub blobs: BlobStore,
    pub catalog: Catalog,
    pub tables: BTreeMap<Id, Snapshot>,
    /// The last time that is complete.
    pub now: Timestamp,
    pub dataflows: BTreeMap<Id, Reported>,
    pub borrowed: Arc<Borrowed>,
    created: u64,
    reports: Receiver<Report>,
    _directory: TempDir,
}

impl Rig {
    pub fn new(workers: usize) -> Self {
        let (directory, (sender, reports)) = (TempDir::new().unwrap(), channel());
        let config = config(workers, &directory);
        Self {
            replica: Replica::start(&config, move |report| drop(sender.send(report))).unwrap(),
            blobs: BlobStore::open(&config.blobs, "server").unwrap(),
            catalog: Catalog::default(),
            tables: TABLES.map(|id| (id, Snapshot::default())).into(),
            now: Timestamp(1000),
            dataflows: BTreeMap::new(),
            borrowed: Arc::new(Borrowed::new(1)),
            created: 0,
            reports,
            _directory: directory,
        }
    }

    /// Starts a dataflow, and advances it to the present.
    pub fn create(&mut self, plan: DataflowPlan, output: Output, as_of: Timestamp, initial: Initial) -> Id {
        self.created += 1;
        // Clear of the ids that tests choose. A transient dataflow would have no account.
        let id = Id::User(100 + self.created);
        let dataflow = Arc::new(Dataflow { output, ..Dataflow::new(id, plan, Context::default()) });
        let create = Command::Create {
            dataflow,
            as_of,
            inputs: self.tables.clone().into_iter().collect(),
            initial,
            saved: None,
        };
        self.replica.command(vec![create, Command::Advance { dataflow: id, upper: self.now.next() }]);
        self.dataflows.insert(id, Reported::default());
        id
    }

    pub fn maintain(&mut self, plan: DataflowPlan, as_of: Timestamp) -> Id {
        self.create(plan, Output::Changes, as_of, Initial::DifferenceFrom(Snapshot::default()))
    }

    pub fn view(&mut self, sql: &str) -> Id {
        self.maintain(self.catalog.plan(sql), self.now)
    }

    pub fn index(&mut self, plan: DataflowPlan, key: Vec<SortKey>) -> Id {
        self.create(plan, Output::Index { key }, self.now, Initial::Skip)
    }

    /// Indexes a table, for the planner to use.
    pub fn index_table(&mut self, table: Id, column: usize) -> Id {
        let id = self.index(read(Source::Stored(table), 3), ascending(column));
        self.catalog.0.entry(table).or_default().push(IndexShape { id, key: ascending(column), arity: 3 });
        id
    }

    pub fn drop_dataflow(&mut self, dataflow: Id) {
        self.replica.command(vec![Command::Drop { dataflow }]);
        self.dataflows.remove(&dataflow);
    }

    /// Changes a table at the next time.
    pub fn write(&mut self, table: Id, changes: impl IntoIterator<Item = (Row, Diff)>) {
        let mut updates = Updates::new();
        changes.into_iter().for_each(|(row, diff)| updates.push(&[], &row, self.now.next(), diff));
        let run = Run::new(updates);
        self.tables.get_mut(&table).unwrap().runs.push(run.clone());
        self.replica.command(vec![Command::Feed { collection: table, runs: vec![run] }]);
    }

    /// Completes so many milliseconds, for every dataflow.
    pub fn pass(&mut self, milliseconds: u64) {
        self.now.0 += milliseconds;
        let advance = |dataflow: &Id| Command::Advance { dataflow: *dataflow, upper: self.now.next() };
        self.replica.command(self.dataflows.keys().map(advance).collect());
    }

    pub fn commit(&mut self, table: Id, changes: impl IntoIterator<Item = (Row, Diff)>) {
        self.write(table, changes);
        self.pass(1);
    }

    /// Waits until the dataflow has passed the present, or failed.
    pub fn wait(&mut self, id: Id) -> &Reported {
        while self.dataflows[&id].upper <= self.now && self.dataflows[&id].failure.is_none() {
            match self.reports.recv_timeout(PATIENCE).unwrap() {
                Report::Progress { dataflow, upper, changes, next_expiry } => {
                    let Some(reported) = self.dataflows.get_mut(&dataflow) else { continue };
                    let times: Vec<_> = changes.iter().map(|run| run.times().into_inner()).collect();
                    assert!(upper > reported.upper && times.is_sorted());
                    assert!(times.iter().all(|(first, last)| first == last && (reported.upper..upper).contains(first)));
                    reported.changes.runs.extend(changes);
                    (reported.upper, reported.next_expiry) = (upper, next_expiry);
                }
                Report::Failed { dataflow, error } => self.dataflows.get_mut(&dataflow).unwrap().failure = Some(error),
                Report::Accounts(_) => unreachable!("nothing keeps the accounts"),
                Report::Saved(_) | Report::Damaged(_) => unreachable!("nothing is saved"),
                Report::Loan(loan) => self.borrowed.take(loan),
            }
        }
        &self.dataflows[&id]
    }

    /// The sum of the changes that a view has reported, through `time`.
    pub fn reported_at(&mut self, view: Id, time: Timestamp) -> Outcome {
        assert_eq!(self.wait(view).failure, None);
        let mut cursor = self.dataflows[&view].changes.read_at(&self.blobs, time, &KeyRange::all()).unwrap();
        collect(|emit| {
            while let Some((_, row, count)) = cursor.next()? {
                assert!(count > 0, "{count} of {:?}", row::as_error(row));
                row::as_error(row).map_or_else(|| emit(row, count), Err)?;
            }
            Ok(())
        })
    }

    pub fn reported(&mut self, view: Id) -> Outcome {
        self.reported_at(view, self.now)
    }

    pub fn query(&self, plan: QueryPlan, index: Id, time: Timestamp) -> Query {
        let (plan, context) = (Arc::new(plan), Context::default());
        Query { plan, context, time, stored: Vec::new(), live_keys: Default::default(), indexes: vec![(index, time)] }
    }

    /// The rows of an index.
    pub fn indexed_at(&self, index: Id, arity: usize, time: Timestamp) -> Outcome {
        let query = self.query(read(Source::Index(index), arity), index, time);
        collect(|emit| self.replica.query(query, &|| Ok(()), emit))
    }

    /// What `sql` gives when it is run once over the tables.
    pub fn recomputed_at(&self, sql: &str, time: Timestamp) -> Outcome {
        let catalog = Catalog::default();
        let plan = freshet_plan::plan_rows(catalog.bind(sql), &catalog).expect(sql);
        let sources =
            StoredSources { blobs: &self.blobs, time, snapshots: &self.tables, live_keys: &Default::default() };
        let context = Context { mz_now: Some(time), ..Context::default() };
        collect(|emit| freshet_query::run(&plan, &context, &sources, &|| Ok(()), emit))
    }
}

fn collect(run: impl FnOnce(&mut dyn FnMut(&[u8], Diff) -> Result<()>) -> Result<()>) -> Outcome {
    let mut rows = BTreeMap::new();
    let ran = run(&mut |row, count| {
        *rows.entry(Row::from(row)).or_default() += count;
        Ok(())
    });
    ran.map(|()| rows).map_err(|error| error.code)
}

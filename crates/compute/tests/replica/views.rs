//! Each query of `views.sql`, as a view and as an index, equals its recomputation at every time under random changes.

use freshet_plan::{DataflowOperator, Plan};
use freshet_protocol::Command;
use freshet_store::{Run, Updates};
use freshet_value::{Arena, Datum, Id, Numeric, Row, Timestamp};

use crate::rig::{Rig, TABLES, ascending};

const ROUNDS: usize = 8;

struct Writer {
    random: fastrand::Rng,
    rows: [Vec<Row>; 3],
}

impl Writer {
    fn new_row(&mut self) -> Row {
        let arena = Arena::new();
        let numeric = Numeric::parse(self.random.choice(["1", "1.0", "1.00", "2.5", "-3"]).unwrap(), &arena).unwrap();
        let datums = [Datum::Int(self.random.i64(0..5)), Datum::Int(self.random.i64(0..5)), Datum::Numeric(numeric)];
        datums.into_iter().map(|datum| if self.random.u8(..8) == 0 { Datum::Null } else { datum }).collect()
    }

    /// Changes some tables, and completes the time.
    fn commit(&mut self, rig: &mut Rig) {
        for (table, id) in TABLES.into_iter().enumerate() {
            let mut changes = Vec::new();
            for _ in 0..self.random.usize(..5) {
                if let Some(present) = Some(self.random.usize(..14)).filter(|row| *row < self.rows[table].len()) {
                    changes.push((self.rows[table].swap_remove(present), -1));
                } else {
                    let row = self.new_row();
                    self.rows[table].push(row.clone());
                    changes.push((row, 1));
                }
            }
            rig.write(id, changes);
        }
        rig.pass(self.random.u64(1..3));
    }
}

/// Makes one run of all that a table holds, as the store's compaction does.
fn merge_runs(rig: &mut Rig, table: Id) {
    let mut changes = rig.tables[&table].changes(&rig.blobs, Timestamp::MIN).unwrap();
    let mut updates = Updates::new();
    while let Some(update) = changes.next().unwrap() {
        updates.push(update.key, update.row, update.time, update.diff);
    }
    rig.tables.get_mut(&table).unwrap().runs = vec![Run::new(updates)];
}

fn compare(workers: usize, with_indexes: bool, seed: u64) {
    let mut rig = Rig::new(workers);
    let mut writer = Writer { random: fastrand::Rng::with_seed(seed), rows: Default::default() };
    writer.commit(&mut rig);
    let keys = TABLES.into_iter().flat_map(|table| [(table, 0), (table, 1)]).filter(|_| with_indexes);
    let table_indexes: Vec<_> = keys.map(|(table, column)| rig.index_table(table, column)).collect();

    // The views start in the past, so their inputs come with a history.
    writer.commit(&mut rig);
    let mut checked = rig.now;
    (0..3).for_each(|_| writer.commit(&mut rig));
    merge_runs(&mut rig, TABLES[0]);
    table_indexes.iter().for_each(|index| _ = rig.wait(*index));
    let (mut views, mut has_delta_join) = (Vec::new(), false);
    for sql in include_str!("views.sql").lines() {
        let plan = rig.catalog.plan(sql);
        plan.visit(&mut |plan| has_delta_join |= matches!(plan, Plan::Own(DataflowOperator::DeltaJoin { .. })));
        views.push((sql, rig.maintain(plan.clone(), checked), rig.index(plan, ascending(0))));
    }
    assert_eq!(has_delta_join, with_indexes);

    for _ in 0..ROUNDS {
        let compact = |index: &Id| Command::Compact { index: *index, since: rig.now };
        rig.replica.command(table_indexes.iter().chain(views.iter().map(|view| &view.2)).map(compact).collect());
        (0..writer.random.usize(1..3)).for_each(|_| writer.commit(&mut rig));
        for &(sql, view, index) in &views {
            for time in (checked.0..=rig.now.0).map(Timestamp) {
                assert_eq!(rig.reported_at(view, time), rig.recomputed_at(sql, time), "seed {seed}, at {time}: {sql}");
            }
            let expected = rig.reported(view);
            let arity = expected.iter().flatten().next().map_or(1, |(row, _)| row.iter().count());
            assert_eq!(rig.indexed_at(index, arity, rig.now), expected, "seed {seed}, indexed: {sql}");
        }
        checked = rig.now.next();
    }
}

#[test]
fn windows_with_constant_offsets_have_a_reach() {
    let rig = Rig::new(1);
    for (call, expected) in [
        ("lag(a) OVER (ORDER BY b)", Some((1, 0))),
        ("lead(a, 1 + 2) OVER (ORDER BY b)", Some((0, 3))),
        ("avg(a) OVER (ORDER BY b ROWS BETWEEN 6 PRECEDING AND 2 FOLLOWING)", Some((6, 2))),
        ("lag(a, b::int) OVER (ORDER BY b)", None),
        ("lag(a, 100001) OVER (ORDER BY b)", None),
        ("percent_rank() OVER (ORDER BY b)", None),
        // What comes before is carried, or found by its value, and not counted in rows.
        ("sum(a) OVER (ORDER BY b ROWS UNBOUNDED PRECEDING)", Some((0, 0))),
        ("sum(a) OVER (ORDER BY b RANGE 1 PRECEDING)", Some((0, 0))),
        ("row_number() OVER (ORDER BY b ROWS 1 PRECEDING)", Some((0, 0))),
    ] {
        let mut reaches = Vec::new();
        rig.catalog.plan(&format!("SELECT {call} FROM r")).visit(&mut |plan| {
            if let Plan::Window { window, .. } = plan {
                reaches.push(window.reach().map(|reach| (reach.preceding, reach.following)));
            }
        });
        assert_eq!(reaches, [expected], "{call}");
    }
}

/// `FRESHET_SEEDS=100` tries that many.
fn seeds(first: u64) -> impl Iterator<Item = u64> {
    (first..).step_by(4).take(std::env::var("FRESHET_SEEDS").map_or(1, |count| count.parse().unwrap()))
}

#[test]
fn one_worker() {
    seeds(0).for_each(|seed| compare(1, false, seed));
}

#[test]
fn three_workers() {
    seeds(1).for_each(|seed| compare(3, false, seed));
}

#[test]
fn one_worker_with_shared_indexes() {
    seeds(2).for_each(|seed| compare(1, true, seed));
}

#[test]
fn two_workers_with_shared_indexes() {
    seeds(3).for_each(|seed| compare(2, true, seed));
}

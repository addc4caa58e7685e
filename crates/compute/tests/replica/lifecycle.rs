//! Starting, resuming, failing and dropping dataflows, and reading indexes meanwhile.

use freshet_expr::Linear;
use freshet_plan::{Bounds, Plan, QueryOperator, Source};
use freshet_protocol::{Command, Initial, Output};
use freshet_value::{Datum, Id, SqlState, row};

use crate::rig::{R, Rig, ascending, integers, pair, read};

#[test]
fn a_resumed_view_reports_only_what_the_server_lacks() {
    let sql = "SELECT a, 100 / b FROM r";
    let mut rig = Rig::new(2);
    rig.commit(R, (0..600).map(|a| (pair(a, a), 1)));
    let first = rig.view(sql);
    assert_eq!(rig.reported(first), Err(SqlState::DIVISION_BY_ZERO));
    let stored = rig.wait(first).changes.clone();

    rig.commit(R, [(pair(0, 0), -1), (pair(700, 1), 1)]);
    let [resumed, skipping] = [Initial::DifferenceFrom(stored.clone()), Initial::Skip]
        .map(|initial| rig.create(rig.catalog.plan(sql), Output::Changes, rig.now, initial));
    assert_eq!(rig.wait(resumed).changes.len(), 2);
    rig.dataflows.get_mut(&resumed).unwrap().changes.runs.extend(stored.runs);
    assert_eq!(rig.reported(resumed), rig.recomputed_at(sql, rig.now));

    rig.commit(R, [(pair(800, 50), 1)]);
    assert_eq!(rig.reported(skipping), integers(&[&[800, 2]]));
}

#[test]
fn an_index_gives_its_error_to_queries_and_importers_until_the_row_is_gone() {
    let mut rig = Rig::new(2);
    rig.commit(R, [(pair(1, 0), 1), (pair(2, 5), 1)]);
    let index = rig.index(rig.catalog.plan("SELECT a, 10 / b FROM r"), ascending(0));
    let (view, broken) = (rig.maintain(read(Source::Index(index), 2), rig.now), rig.now);
    rig.commit(R, [(pair(1, 0), -1)]);
    for (time, expected) in [(broken, Err(SqlState::DIVISION_BY_ZERO)), (rig.now, integers(&[&[2, 2]]))] {
        assert_eq!(rig.indexed_at(index, 2, time), expected);
        assert_eq!(rig.reported_at(view, time), expected);
    }
    rig.replica.command(vec![Command::Compact { index, since: rig.now }]);
    assert_eq!(rig.indexed_at(index, 2, broken), Err(SqlState::SERIALIZATION_FAILURE));
}

#[test]
fn a_reverse_scan_merges_the_workers_and_skips_deleted_rows() {
    let mut rig = Rig::new(3);
    let index = rig.index_table(R, 0);
    rig.commit(R, (0..50).map(|a| (pair(a, 0), 1)));
    rig.commit(R, (0..50).filter(|a| a % 10 != 0).map(|a| (pair(a, 0), -1)));
    let (source, ranges) = (Source::Index(index), vec![Bounds { equal: Vec::new(), next: None }]);
    let plan =
        Plan::Own(QueryOperator::Lookup { source, ranges, reverse: true, linear: Linear::identity(1), limit: None });
    let mut rows = Vec::new();
    let mut emit = |row: &[u8], _| {
        rows.push(row.to_vec());
        Ok(())
    };
    rig.replica.query(rig.query(plan, index, rig.now), &|| Ok(()), &mut emit).unwrap();
    assert_eq!(rows, [40, 30, 20, 10, 0].map(|a| row::pack([Datum::Int(a)])));
}

#[test]
fn a_dataflow_that_cannot_be_built_fails_alone() {
    let mut rig = Rig::new(2);
    let orphan = rig.maintain(read(Source::Index(Id::User(99)), 1), rig.now);
    assert_eq!(rig.wait(orphan).failure.as_ref().unwrap().code, SqlState::INTERNAL_ERROR);
    let view = rig.view("SELECT count(*) FROM r");
    assert_eq!(rig.reported(view), integers(&[&[0]]));
}

#[test]
fn endless_work_leaves_room_for_others_and_can_be_dropped() {
    let mut rig = Rig::new(2);
    rig.commit(R, (0..5000).map(|a| (pair(a, a), 1)));
    let endless = [
        "SELECT count(*) FROM generate_series(1, 1000000000000000)",
        "SELECT count(*) FROM r, generate_series(1, 50000) g WHERE a + g < 0",
    ];
    let endless = endless.map(|sql| rig.view(sql));
    let view = rig.view("SELECT count(*) FROM r");
    assert_eq!(rig.reported(view), integers(&[&[5000]]));
    endless.into_iter().for_each(|dataflow| rig.drop_dataflow(dataflow));
    rig.commit(R, [(pair(0, 0), -1)]);
    assert_eq!(rig.reported(view), integers(&[&[4999]]));
}

#[test]
fn a_recursion_whose_counts_double_for_ever_is_an_error_until_its_cause_is_gone() {
    let mut rig = Rig::new(2);
    let view = rig.view("WITH RECURSIVE p AS (SELECT a FROM r UNION ALL SELECT b FROM p JOIN r USING (a)) TABLE p");
    rig.commit(R, [(pair(1, 1), 2)]);
    assert_eq!(rig.reported(view), Err(SqlState::PROGRAM_LIMIT_EXCEEDED));
    rig.commit(R, [(pair(1, 1), -2), (pair(1, 2), 1)]);
    assert_eq!(rig.reported(view), integers(&[&[1], &[2]]));
}

//! A dataflow says when it next needs to be woken.

use freshet_plan::Source;
use freshet_value::Timestamp;

use crate::rig::{R, Rig, ascending, integers, pair, read};

#[test]
fn expiries_are_reported_through_indexes_too() {
    let mut rig = Rig::new(2);
    rig.commit(R, [(pair(1, 1100), 1), (pair(2, 1200), 1), (pair(3, i64::MAX), 1)]);
    let index = rig.index(rig.catalog.plan("SELECT a FROM r WHERE mz_now() < b"), ascending(0));
    let view = rig.maintain(read(Source::Index(index), 1), rig.now);
    let plain = rig.view("SELECT a FROM r");
    assert_eq!(rig.wait(plain).next_expiry, None);

    for (milliseconds, expiry, rows) in [(0, 1100, 3), (98, 1100, 3), (1, 1200, 2), (500, i64::MAX as u64, 1)] {
        rig.pass(milliseconds);
        assert_eq!(rig.wait(index).next_expiry, Some(Timestamp(expiry)));
        assert_eq!(rig.wait(view).next_expiry, Some(Timestamp(expiry)));
        assert_eq!(rig.reported(view).unwrap().len(), rows);
    }
    assert_eq!(rig.reported_at(view, Timestamp(1199)), integers(&[&[2], &[3]]));
    assert_eq!(rig.reported_at(view, Timestamp(1200)), integers(&[&[3]]));
}

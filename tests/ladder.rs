//! What the upgrade ladder promises, checked on what each rung does to a draft.

use std::cell::Cell;
use std::sync::Arc;

use freshet_catalog::builtin::{self, Rows};
use freshet_catalog::ddl::Ddl;
use freshet_catalog::ddl::ladder::{self, Cost, LADDER, Rung};
use freshet_catalog::{Catalog, Draft};
use freshet_value::{Datum, Id, SqlState, row};

/// Each rung, with what it does to the catalog that the ones before it leave.
fn climbed() -> Vec<(&'static Rung, Draft)> {
    let (mut catalog, ids) = (Arc::new(Catalog::load([], "zone-a").unwrap()), Cell::new(0));
    let climb = |rung: &'static Rung| {
        let mut draft = Draft::new(catalog.clone());
        let mut ddl = Ddl {
            draft: &mut draft,
            text: "",
            role: builtin::roles::FIRST_ROLE,
            search_path: &[],
            temporary_schema: "",
            cluster: "",
            time_zone: "UTC",
            availability_zones: &["zone-a".into()],
            now_unix_ms: 0,
            new_id: &|| Id::User(ids.replace(ids.get() + 1) + 1),
            secrets: None,
            notices: Vec::new(),
        };
        (rung.climb)(&mut ddl).unwrap();
        catalog = draft.catalog().clone();
        (rung, draft)
    };
    LADDER.iter().map(climb).collect()
}

#[test]
fn rungs_are_dense() {
    assert!(LADDER.iter().map(|rung| rung.number as usize).eq(1..=LADDER.len()));
    assert_eq!(ladder::pending(0).unwrap().len(), LADDER.len());
    assert!(ladder::pending(LADDER.len() as u32).unwrap().is_empty());
    let newer = ladder::pending(LADDER.len() as u32 + 1).err().unwrap();
    assert_eq!(newer.code, SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE);
}

/// `fixtures/ladder.txt` only grows. If this fails for a rung that is in it, leave that rung as it was and add another.
#[test]
fn released_rungs_never_change() {
    let mut stored = String::new();
    for (rung, draft) in climbed() {
        stored += &format!("{rung}\n");
        for (_, record, diff) in draft.row_changes().iter().filter(|(id, ..)| *id == builtin::RECORDS) {
            let texts =
                row::iter(record).filter_map(|datum| if let Datum::Text(text) = datum { Some(text) } else { None });
            stored += &format!("  {diff:+} {}\n", texts.collect::<Vec<_>>().join(" "));
        }
    }
    assert!(stored == include_str!("fixtures/ladder.txt"), "the rungs now store:\n{stored}");
}

#[test]
fn every_rung_that_moves_data_declares_its_cost() {
    for (rung, draft) in climbed() {
        let builds = draft.written().any(|entry| entry.record.placement().is_some());
        let deletes = draft.dropped().any(|entry| !entry.stored_collections().is_empty());
        assert_eq!(matches!(rung.cost, Cost::MovesData(cost) if !cost.is_empty()), builds || deletes, "{rung}");
    }
}

#[test]
fn no_rung_truncates_a_history_table() {
    let histories: Vec<Id> =
        builtin::relations().filter(|it| matches!(it.rows, Rows::History)).map(|it| it.id).collect();
    assert!(!histories.is_empty());
    for (rung, draft) in climbed() {
        let dropped = draft.dropped().flat_map(|entry| entry.stored_collections());
        let shrunk = draft.row_changes().into_iter().filter(|(.., diff)| *diff < 0).map(|(id, ..)| id);
        assert!(!dropped.chain(shrunk).any(|id| histories.contains(&id)), "{rung}");
    }
}

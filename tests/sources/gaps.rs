//! What the upstream did while the source was not looking leaves no silent gap.

use super::{Pair, await_rows, await_status, location, refusal};
use crate::support::eventually;

const TABLES: &str = "CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE b (LIKE a INCLUDING ALL);
    CREATE TABLE c (LIKE a INCLUDING ALL); INSERT INTO a VALUES (1)";

impl Pair {
    fn while_paused(&mut self, work: impl FnOnce(&mut Self)) {
        self.here.run("ALTER CLUSTER ingest SET (REPLICATION FACTOR 0)");
        await_status(&mut self.here, "paused");
        await_rows(&mut self.there, "SELECT count(*) FROM pg_replication_slots WHERE active", &["0"]);
        work(self);
        self.here.run("ALTER CLUSTER ingest SET (REPLICATION FACTOR 1)");
    }

    #[track_caller]
    fn await_stop(&mut self, table: &str, reason: &str) {
        let read = format!("TABLE {table}");
        eventually("the table stops", || self.here.query(&read).err());
        let said = refusal(&mut self.here, &read);
        assert!(said.contains(reason), "{said}");
    }
}

#[test]
fn a_slot_that_is_ahead_fails_the_source() {
    let mut pair = Pair::start(TABLES);
    pair.follow("FOR ALL TABLES");
    pair.agree("TABLE a");
    pair.while_paused(|pair| {
        pair.there.run("INSERT INTO a VALUES (2)");
        pair.there.run("SELECT pg_replication_slot_advance(slot_name, pg_current_wal_lsn()) FROM pg_replication_slots");
    });
    let said = await_status(&mut pair.here, "failed");
    assert!(said.contains("is ahead of what is stored") && said.contains("create it again"), "{said}");
}

#[test]
fn a_publication_that_is_changed_and_changed_back_stops_the_tables_concerned() {
    let mut pair = Pair::start(TABLES);
    pair.there.run("DROP PUBLICATION p; CREATE PUBLICATION p FOR TABLE a, b");
    pair.follow("FOR ALL TABLES");
    pair.agree("TABLE a");
    pair.while_paused(|pair| {
        pair.there.run("ALTER PUBLICATION p DROP TABLE b");
        pair.there.run("INSERT INTO b VALUES (1)");
        pair.there.run("ALTER PUBLICATION p ADD TABLE b, c; INSERT INTO a VALUES (2)");
    });
    pair.await_stop("b", "added again");
    pair.agree("TABLE a");
    pair.while_paused(|pair| {
        pair.there.run("ALTER PUBLICATION p SET (publish = 'insert')");
        pair.there.run("DELETE FROM a");
        pair.there.run("ALTER PUBLICATION p SET (publish = 'insert, update, delete, truncate')");
    });
    pair.await_stop("a", "its publication was altered");
}

#[test]
fn a_table_that_cannot_be_copied_stops_alone() {
    let mut pair = Pair::start(TABLES);
    pair.there.run("CREATE ROLE reader LOGIN REPLICATION; GRANT SELECT ON a, b, c TO reader");
    pair.here.run("DROP CONNECTION pg");
    pair.here.run(&format!("CREATE CONNECTION pg TO POSTGRES ({}, USER 'reader')", location(&pair.upstream)));
    pair.follow("FOR TABLES (a)");
    pair.while_paused(|pair| {
        pair.here.run("CREATE TABLE b FROM SOURCE s (REFERENCE b)");
        pair.there.run("ALTER TABLE b ENABLE ROW LEVEL SECURITY");
    });
    pair.await_stop("b", "BYPASSRLS");
    pair.agree("TABLE a");
}

//! Dataflows that go on from saved state: after every kind of restart, and when that state is stale or damaged.

use std::fs;
use std::path::PathBuf;

use rustix::process::{Signal, kill_process};

use crate::support::{Freshet, Session, eventually};

/// Large enough for batches to be files of their own.
const TABLES: &str = "
    CREATE TABLE t (id int PRIMARY KEY, g int, v int, body text, until numeric);
    CREATE TABLE u (g int PRIMARY KEY, name text);
    INSERT INTO t SELECT n, n % 500, n % 97 + 1, md5(n::text), 1e14 FROM generate_series(1, 20000) n;
    INSERT INTO u SELECT n, 'g' || n FROM generate_series(0, 499) n";

/// One for each kind of state.
const QUERIES: &[&str] = &[
    "SELECT name, count(*), sum(v), max(body) FROM t JOIN u USING (g) GROUP BY name",
    "SELECT count(*), sum(v), count(DISTINCT v), min(id) FROM t",
    "SELECT g, id FROM (SELECT g, id, row_number() OVER (PARTITION BY g ORDER BY v, id) AS n FROM t) s WHERE n <= 2",
    "SELECT id, lag(v) OVER (PARTITION BY g ORDER BY id) FROM t WHERE g < 20",
    "SELECT id, body FROM t ORDER BY body LIMIT 5",
    "SELECT u.g, t.id FROM u LEFT JOIN t ON t.id = u.g * 50",
    "SELECT v FROM t EXCEPT ALL SELECT g FROM u",
    "SELECT g, count(*) FROM t WHERE mz_now() < until GROUP BY g",
    "WITH RECURSIVE r (n) AS (SELECT min(id) FROM t UNION SELECT v + g FROM r JOIN t ON id = n) TABLE r",
];

struct Rig {
    server: Freshet,
    session: Session,
    changes: u32,
}

impl Rig {
    /// Each query is a materialized view and an indexed view. They share two indexes.
    fn on(server: Freshet, queries: &[&str]) -> Self {
        let mut session = server.connect();
        save_eagerly(&mut session);
        session.run("CREATE CLUSTER c SIZE 'workers=2'; SET cluster = c");
        session.run(TABLES);
        session.run("CREATE INDEX ON t (g); CREATE INDEX ON u (g)");
        for (n, query) in queries.iter().enumerate() {
            let columns =
                Vec::from_iter((0..session.describe(query).unwrap().len()).map(|it| format!("c{it}"))).join(",");
            session.run(&format!(
                "CREATE MATERIALIZED VIEW m{n} ({columns}) AS {query};
                 CREATE VIEW v{n} ({columns}) AS {query}; CREATE INDEX ON v{n} (c0)"
            ));
        }
        Self { server, session, changes: 0 }
    }

    fn change(&mut self) {
        self.changes += 1;
        let n = self.changes;
        self.session.run(&format!(
            "UPDATE t SET v = v + 1, g = (g + 1) % 500 WHERE id % 211 = {n}; DELETE FROM t WHERE id = {n};
             INSERT INTO t VALUES (-{n} * 50, 3, 7, '0{n}', 1e14); UPDATE u SET name = name || 'x' WHERE g = {n}"
        ));
    }

    #[track_caller]
    fn assert_right(&mut self, queries: &[&str]) {
        let mut sorted = |sql: &str| {
            let mut rows = self.session.rows(sql);
            rows.sort();
            rows
        };
        for (n, query) in queries.iter().enumerate() {
            let expected = sorted(&format!("SET enable_index_lookups = off; {query}; RESET enable_index_lookups"));
            assert!(sorted(&format!("TABLE m{n}")) == expected, "m{n}: {query}");
            assert!(sorted(&format!("TABLE v{n}")) == expected, "v{n}: {query}");
        }
    }

    fn restart(&mut self) {
        self.server.restart();
        self.session = self.server.connect();
        self.session.run("SET cluster = c");
    }

    fn kill_replica(&self) {
        let pids = self.server.replica_pids("c");
        kill_process(pids[0], Signal::KILL).unwrap();
        eventually("a new replica runs", || (self.server.replica_pids("c") != pids).then_some(()));
    }

    /// Makes a change before and after `disruption`, and gives how many dataflows went on from saved state.
    fn through(&mut self, queries: &[&str], disruption: impl FnOnce(&mut Self)) -> usize {
        self.change();
        await_saved(&mut self.session);
        let before = restores(&self.server);
        self.change();
        disruption(self);
        self.change();
        self.assert_right(queries);
        restores(&self.server) - before
    }

    /// The files that replicas have written.
    fn files(&self) -> Vec<PathBuf> {
        let files = fs::read_dir(self.server.data_directory().join("blobs")).unwrap().map(|it| it.unwrap().path());
        files.filter(|path| path.file_name().unwrap().to_str().unwrap().starts_with('u')).collect()
    }
}

pub fn save_eagerly(session: &mut Session) {
    session.run("ALTER SYSTEM SET state_save_interval = '10ms'");
    session.run("ALTER SYSTEM SET state_save_threshold = 0");
}

/// Waits until every index and materialized view is saved as of its last change.
pub fn await_saved(session: &mut Session) {
    let now = session.rows("SELECT now()").remove(0);
    let unsaved = format!(
        "SELECT o.name FROM mz_objects o LEFT JOIN mz_internal.mz_saved_states s ON s.object_id = o.id
         WHERE o.id LIKE 'u%' AND o.type IN ('index', 'materialized-view')
             AND (saved_at IS NULL OR saved_at < '{now}'::timestamptz - interval '1 min' OR size = 0)"
    );
    eventually("all is saved", || session.rows(&unsaved).is_empty().then_some(()));
}

pub fn restores(server: &Freshet) -> usize {
    server.log().matches("resumes from its saved state").count()
}

fn resize(size: &'static str) -> impl FnOnce(&mut Rig) {
    move |rig| rig.session.run(&format!("ALTER CLUSTER c SET (SIZE '{size}') WITH (WAIT UNTIL READY (TIMEOUT '1m'))"))
}

#[test]
fn every_kind_of_state_survives_every_kind_of_restart() {
    let (mut rig, all) = (Rig::on(Freshet::start(), QUERIES), 2 * QUERIES.len() + 2);
    assert_eq!(rig.through(QUERIES, |rig| rig.kill_replica()), all);
    let stop_and_start = |rig: &mut Rig| {
        assert!(rig.server.stop().success());
        rig.restart();
    };
    assert_eq!(rig.through(QUERIES, stop_and_start), all);
    assert_eq!(rig.through(QUERIES, Rig::restart), all);
    let pause = |rig: &mut Rig| {
        rig.session.run("ALTER CLUSTER c SET (REPLICATION FACTOR 0)");
        rig.session.run("INSERT INTO t VALUES (-1, 3, 1, '', 1e14)");
        rig.session.run("ALTER CLUSTER c SET (REPLICATION FACTOR 1)");
    };
    assert_eq!(rig.through(QUERIES, pause), all);
    let second = "ALTER CLUSTER c SET (REPLICATION FACTOR 2)";
    assert_eq!(rig.through(QUERIES, |rig| [second, "SET cluster_replica = r2"].map(|it| rig.session.run(it))[0]), all);
}

#[test]
fn state_is_shared_out_anew_among_another_number_of_workers() {
    let (mut rig, all) = (Rig::on(Freshet::start(), QUERIES), 2 * QUERIES.len() + 2);
    for size in ["workers=3", "workers=1", "scale=2,workers=2", "workers=4"] {
        assert_eq!(rig.through(QUERIES, resize(size)), all, "{size}");
    }
}

#[test]
fn rows_expire_and_errors_end_while_nothing_runs() {
    let queries = &[QUERIES[7], "SELECT g, sum(1000 / v) FROM t GROUP BY g"];
    let mut rig = Rig::on(Freshet::start(), queries);
    rig.session.run("UPDATE t SET v = 0 WHERE id = 9999");
    rig.session.run("UPDATE t SET until = extract(epoch FROM now()) * 1000 + 1500 WHERE g = 7");
    await_saved(&mut rig.session);
    rig.kill_replica();
    assert_eq!(["TABLE m1", "TABLE v1"].map(|sql| rig.session.code(sql)), ["22012"; 2]);
    let wait_out = |rig: &mut Rig| {
        rig.session.run("ALTER CLUSTER c SET (REPLICATION FACTOR 0)");
        rig.session.run("UPDATE t SET v = 1 WHERE id = 9999");
        let has_expired = "SELECT mz_now() >= until FROM t WHERE id = 507";
        eventually("the rows have expired", || (rig.session.rows(has_expired) == ["t"]).then_some(()));
        rig.session.run("ALTER CLUSTER c SET (REPLICATION FACTOR 1)");
    };
    assert_eq!(rig.through(queries, wait_out), 6);
}

#[test]
fn a_file_that_is_damaged_cut_short_or_missing_costs_only_time() {
    let queries = &["SELECT g, count(*), sum(length(name || body)) FROM t JOIN u USING (g) GROUP BY g"];
    let mut rig = Rig::on(Freshet::start(), queries);
    let flip = |file: &PathBuf| {
        let mut bytes = fs::read(file).unwrap();
        *bytes.last_mut().unwrap() ^= 1;
        fs::write(file, bytes).unwrap();
    };
    let cut = |file: &PathBuf| fs::write(file, b"x").unwrap();
    let harms: [&dyn Fn(&PathBuf); 3] = [&flip, &cut, &|file| fs::remove_file(file).unwrap()];
    // The smallest file lists a worker's batches, and the largest is one of those.
    for (harm, is_largest) in harms.into_iter().flat_map(|harm| [(harm, false), (harm, true)]) {
        let refusals = |rig: &Rig| rig.server.log().matches("starting again without saved state").count();
        let before = refusals(&rig);
        rig.through(queries, |rig| {
            assert!(rig.server.stop().success());
            let mut files = rig.files();
            files.sort_by_key(|file| fs::metadata(file).unwrap().len());
            harm(if is_largest { files.last().unwrap() } else { &files[0] });
            rig.restart();
            eventually("the damage is found", || (refusals(rig) > before).then_some(()));
        });
    }
}

#[test]
fn state_of_another_definition_is_not_used() {
    let mut rig = Rig::on(Freshet::start(), &QUERIES[..1]);
    await_saved(&mut rig.session);
    rig.session.run("ALTER CLUSTER c SET (REPLICATION FACTOR 0)");
    rig.session.run("ALTER TABLE t ALTER g TYPE int8 USING g / 2");
    rig.session.run("ALTER CLUSTER c SET (REPLICATION FACTOR 1)");
    rig.assert_right(&QUERIES[..1]);
    assert_eq!(restores(&rig.server), 1, "only the index on u is as it was");
}

#[test]
fn a_plan_stays_as_it_was_saved_when_its_tables_change_size() {
    let queries = &["SELECT count(*) FROM t JOIN u ON u.name = 'g' || t.v JOIN t AS s ON s.id = u.g"];
    let mut rig = Rig::on(Freshet::start(), queries);
    rig.session.run("INSERT INTO u SELECT n, 'h' || n FROM generate_series(500, 60000) n");
    rig.session.run("CREATE INDEX ON u (name)");
    rig.assert_right(queries);
    let restored = rig.through(queries, |rig| {
        assert!(rig.server.stop().success());
        rig.restart();
    });
    assert_eq!(restored, 5);
}

#[test]
fn files_are_counted_and_go_when_saving_is_turned_off() {
    let mut rig = Rig::on(Freshet::start(), &QUERIES[..1]);
    for _ in 0..5 {
        rig.change();
        rig.assert_right(&QUERIES[..1]);
    }
    await_saved(&mut rig.session);
    assert!(rig.server.stop().success());
    let on_disk: u64 = rig.files().iter().map(|file| fs::metadata(file).unwrap().len()).sum();
    rig.restart();
    rig.assert_right(&QUERIES[..1]);
    let listed = "SELECT sum(size) FROM mz_internal.mz_saved_states";
    let listed: u64 = eventually("sizes are listed", || rig.session.rows(listed)[0].parse().ok());
    assert!(listed <= on_disk && on_disk < 2 * listed, "{listed} bytes are listed, and {on_disk} are there");
    rig.session.run("ALTER SYSTEM SET state_save_interval = 0");
    eventually("none is listed", || rig.session.rows("TABLE mz_internal.mz_saved_states").is_empty().then_some(()));
    rig.kill_replica();
    eventually("the files are gone", || rig.files().is_empty().then_some(()));
}

#[test]
fn a_server_on_a_new_host_goes_on_from_shared_storage() {
    let storage = crate::shared::storage();
    let mut rig = Rig::on(crate::shared::serve(&storage, "saved"), &QUERIES[..1]);
    await_saved(&mut rig.session);
    rig.change();
    assert!(rig.server.stop().success());
    rig.server = crate::shared::serve(&storage, "saved");
    rig.session = rig.server.connect();
    rig.session.run("SET cluster = c");
    rig.change();
    rig.assert_right(&QUERIES[..1]);
    assert_eq!(restores(&rig.server), 4);
}

//! Stores of earlier versions, and the way from them to this one. `migrations.rs` tests the migrations themselves.

use std::io::{BufRead, BufReader};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use freshet_catalog::builtin;
use freshet_catalog::ddl::migrations::MIGRATIONS;
use freshet_store::{Commit, Run, Store, Updates};
use freshet_value::{Datum, KeyRange, Timestamp, row};
use tempfile::TempDir;

use crate::support::{Freshet, Kafka, Postgres, Session, eventually, setting};

/// Everything that a catalog says of its objects.
const CATALOG: [&str; 6] = [
    "SELECT * FROM mz_objects",
    "SELECT * FROM mz_schemas",
    "SELECT * FROM mz_clusters",
    "SELECT * FROM mz_cluster_replicas",
    "SELECT * FROM mz_indexes",
    "SELECT * FROM mz_columns",
];

fn catalog(session: &mut Session) -> Vec<String> {
    let mut rows: Vec<_> = CATALOG.iter().flat_map(|query| session.rows(query)).collect();
    rows.sort();
    rows
}

fn pending(directory: &Path) -> Vec<String> {
    let listed = Freshet::run_on(directory, &["migrate", "--dry-run"]).unwrap();
    listed.lines().filter_map(|line| line.strip_prefix("pending ")).map(String::from).collect()
}

fn migrations_after(version: u32) -> Vec<String> {
    MIGRATIONS[version as usize..].iter().map(ToString::to_string).collect()
}

#[test]
fn a_fresh_store_and_an_upgraded_one_are_the_same() {
    let fresh = catalog(&mut Freshet::start().connect());
    for version in 0..MIGRATIONS.len() as u32 {
        let flag = if version == 0 { "--last-rung" } else { "--last-migration" };
        let earlier = |directory: &Path| {
            Store::open(directory).unwrap().close().unwrap();
            Freshet::run_on(directory, &["migrate", flag, &version.to_string()]).unwrap();
            assert_eq!(pending(directory), migrations_after(version));
            assert_eq!(pending(directory), migrations_after(version), "a dry run applies nothing");
        };
        let upgraded = Freshet::start_on(earlier, &[]);
        let mut session = upgraded.connect();
        assert_eq!(catalog(&mut session), fresh, "from version {version}");
        let jobs = "SELECT message FROM mz_internal.mz_job_history WHERE job_name = 'migration' ORDER BY instance_id";
        let logged =
            eventually("the migrations are listed", || Some(session.rows(jobs)).filter(|rows| !rows.is_empty()));
        assert_eq!(logged, migrations_after(version));
        assert_eq!(pending(&upgraded.data_directory()), [""; 0]);
        assert!(Freshet::run_on(&upgraded.data_directory(), &["migrate"]).unwrap_err().contains("is in use"));
    }
}

#[test]
fn a_crash_in_the_middle_resumes() {
    let interrupted = |directory: &Path| {
        Store::open(directory).unwrap().close().unwrap();
        let mut command = Command::new(Freshet::binary());
        command.args(["migrate", "--data-dir"]).arg(directory).stdout(Stdio::null()).stderr(Stdio::piped());
        let mut process = command.spawn().unwrap();
        let mut log = BufReader::new(process.stderr.take().unwrap()).lines();
        let first = log.find(|line| line.as_ref().unwrap().contains("applied migration 1")).unwrap().unwrap();
        process.kill().unwrap();
        process.wait().unwrap();
        assert!(first.contains("duration"), "{first}");
    };
    assert_eq!(catalog(&mut Freshet::start_on(interrupted, &[]).connect()), catalog(&mut Freshet::start().connect()));
}

#[test]
fn a_newer_store_is_refused() {
    let mut server = Freshet::start();
    server.stop();
    let (store, mut migration) = (Store::open(&server.data_directory()).unwrap(), Updates::new());
    migration.push(&[], &row::pack([Datum::Int(MIGRATIONS.len() as i64 + 1)]), Timestamp::MIN, 1);
    let commit =
        Commit { time: store.last_time(), writes: vec![(builtin::VERSION, Run::new(migration))], drops: Vec::new() };
    store.apply(store.log(&[commit]).unwrap());
    store.close().unwrap();
    for command in [&["migrate", "--dry-run"][..], &["serve", "--sql-addr=127.0.0.1:0", "--http-addr=127.0.0.1:0"]] {
        let refusal = Freshet::run_on(&server.data_directory(), command).unwrap_err();
        assert!(refusal.contains("newer than this server's"), "{refusal}");
    }
}

/// The versions that have a directory in `fixtures`: from that of the first release on.
pub const STORED_VERSIONS: RangeInclusive<u32> = 3..=MIGRATIONS.len() as u32;

/// Stands in for a store whose texts meant something else to the build that wrote it.
#[test]
fn a_stored_view_follows_a_new_meaning_of_its_text() {
    let mut first = Freshet::start();
    first.connect().run(
        "CREATE TABLE t (a text, b int); INSERT INTO t VALUES ('é', 1);
         CREATE MATERIALIZED VIEW capitals AS SELECT upper(a COLLATE \"C\") FROM t;
         CREATE MATERIALIZED VIEW pairs AS SELECT v.* FROM t, LATERAL (VALUES (t  )) v;
         CREATE VIEW counted AS SELECT count(*) FROM pairs; CREATE DEFAULT INDEX ON pairs",
    );
    assert_eq!(first.connect().rows("SELECT * FROM capitals, counted"), ["é | 1"]);
    first.stop();
    let rewrite = |directory: &Path| {
        std::fs::rename(first.data_directory(), directory).unwrap();
        let (store, mut changes) = (Store::open(directory).unwrap(), Updates::new());
        let snapshot = store.snapshot(builtin::RECORDS);
        let mut records = snapshot.read_at(store.blobs(), Timestamp::MAX, &KeyRange::all()).unwrap();
        while let Some((_, record, _)) = records.next().unwrap() {
            let [id, Datum::Text(json)] = row::iter(record).collect::<Vec<_>>()[..] else { panic!("no record") };
            let json = json.replace("(t  )", "(t.*)").replace(r#"COLLATE \"C\""#, &" ".repeat(r#"COLLATE "C""#.len()));
            changes.push(&[], record, Timestamp::MIN, -1);
            changes.push(&[], &row::pack([id, Datum::Text(&json)]), Timestamp::MIN, 1);
        }
        drop(records);
        let writes = vec![(builtin::RECORDS, Run::new(changes))];
        store.apply(store.log(&[Commit { time: store.last_time(), writes, drops: Vec::new() }]).unwrap());
        store.close().unwrap();
    };
    let mut second = Freshet::start_on(rewrite, &[]);
    let mut session = second.connect();
    eventually("the view has corrected itself", || (session.rows("TABLE capitals") == ["É"]).then_some(()));
    assert_eq!([session.code("TABLE pairs"), session.code("TABLE counted")], ["42P16"; 2]);
    session.run("DROP MATERIALIZED VIEW pairs CASCADE");
    second.restart();
    assert_eq!(second.connect().rows("TABLE t"), ["é | 1"]);
}

pub fn fixture(version: u32) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("../../tests/fixtures/version-{version}.tar.gz"))
}

pub fn tar(action: &str, archive: &Path, directory: &Path) {
    let mut command = Command::new("tar");
    command.args([action, "--gzip", "--file"]).arg(archive).arg("--directory").arg(directory);
    let owner =
        if action == "--create" { &["--owner=0", "--group=0", "--numeric-owner"][..] } else { &["--no-same-owner"] };
    assert!(command.args(owner).arg(".").status().unwrap().success());
}

/// The statements of a file under `fixtures`, one to a paragraph.
fn statements(script: &str) -> impl Iterator<Item = &str> {
    script.split("\n\n").filter(|paragraph| !paragraph.starts_with("--"))
}

/// Stores a directory with blobs, a manifest and a log, as this build leaves it.
fn write_fixture(archive: &Path) {
    let (broker, upstream) = (Kafka::start(), Postgres::start_with(&["wal_level=logical"]));
    upstream.connect().run(
        "CREATE TABLE stock (id int PRIMARY KEY, name text); INSERT INTO stock VALUES (1, 'nails');
         CREATE PUBLICATION p FOR ALL TABLES",
    );
    let (mut first, copy) = (Freshet::start(), TempDir::new().unwrap());
    let mut session = first.connect();
    let (events, output) = (broker.topic("events", 1), broker.topic("output", 1));
    broker.send(&events, &[("key", r#"{"n": 1}"#)]);
    eventually("a collector has run", || session.rows("SELECT 1 FROM mz_internal.mz_collection_log").pop());
    session.run(&broker.connection());
    let objects = include_str!("fixtures/objects.sql").replace("$EVENTS", &events).replace("$OUTPUT", &output);
    let objects = objects.replace("$PORT", &upstream.address().port().to_string());
    statements(&objects).for_each(|statement| session.run(statement));
    eventually("the sources have their rows", || session.rows("SELECT 1 FROM events, stock").pop());
    // No test may reach for an upstream that has gone.
    session.run("ALTER CLUSTER connectors SET (REPLICATION FACTOR = 0)");
    first.stop();
    let second = Freshet::start_on(|directory| std::fs::rename(first.data_directory(), directory).unwrap(), &[]);
    second.connect().run("INSERT INTO shop.orders (customer, amount) VALUES ('logged', 4)");
    Freshet::run_on(&second.data_directory(), &["backup", copy.path().to_str().unwrap()]).unwrap();
    tar("--create", archive, copy.path());
}

/// With `FRESHET_REWRITE=true`, first writes this version's if it is missing. One that was released is never replaced.
#[test]
fn a_stored_directory_of_each_version_opens_whole() {
    let latest = fixture(*STORED_VERSIONS.end());
    if setting("FRESHET_REWRITE") == Some(true) && !latest.exists() {
        write_fixture(&latest);
    }
    for version in STORED_VERSIONS {
        let unpack = |directory: &Path| {
            std::fs::create_dir(directory).unwrap();
            tar("--extract", &fixture(version), directory);
            assert_eq!(pending(directory), migrations_after(version));
            Freshet::run_on(directory, &["check"]).unwrap();
        };
        let server = Freshet::start_on(unpack, &[]);
        assert_has_the_fixture(&server);
    }
}

pub fn assert_has_the_fixture(server: &Freshet) {
    let mut session = server.connect();
    for check in statements(include_str!("fixtures/checks.sql")) {
        let (query, expected) = check.split_once("\n----\n").unwrap();
        assert_eq!(session.rows(query), Vec::from_iter(expected.lines()), "{query}");
    }
}

#[test]
fn the_blobs_of_format_1_are_written_again_by_column() {
    let mut old_blobs = Vec::new();
    let unpack = |directory: &Path| {
        std::fs::create_dir(directory).unwrap();
        tar("--extract", &fixture(*STORED_VERSIONS.start()), directory);
        let files = std::fs::read_dir(directory.join("blobs")).unwrap().map(|entry| entry.unwrap().path());
        old_blobs.extend(files.filter(|path| !path.ends_with("manifest")));
    };
    let mut server = Freshet::start_on(unpack, &[]);
    assert_eq!(std::fs::read_to_string(server.data_directory().join("FORMAT")).unwrap(), "freshet 2\n");
    assert!(!old_blobs.is_empty());
    eventually("the old blobs are gone", || old_blobs.iter().all(|path| !path.exists()).then_some(()));
    server.kill();
    assert!(Freshet::run_on(&server.data_directory(), &["check"]).unwrap().contains("no damage"));
    server.restart();
    assert_has_the_fixture(&server);
}

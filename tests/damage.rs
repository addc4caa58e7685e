//! A real server on a disk that is full, and on files that have been damaged.

use std::fs;
use std::path::PathBuf;

use rustix::process::{Resource, Rlimit, prlimit};

use crate::support::Freshet;

#[test]
fn a_log_that_cannot_grow_refuses_writes_until_it_can() {
    let mut server = Freshet::start();
    let mut session = server.connect();
    session.run("CREATE TABLE t (n serial, v text); CREATE MATERIALIZED VIEW tally AS SELECT count(*) FROM t");
    session.run("INSERT INTO t (v) VALUES ('kept')");
    let limit = |bytes| prlimit(Some(server.pid()), Resource::Fsize, Rlimit { current: bytes, maximum: None }).unwrap();
    // It applies to the server's own log of messages too.
    limit(Some(0));
    for refused in ["INSERT INTO t (v) VALUES ('refused')", "TRUNCATE t RESTART IDENTITY", "CREATE TABLE u ()"] {
        assert_eq!(session.code(refused), "58030", "{refused}");
    }
    assert_eq!(session.rows("SELECT v, count FROM t, tally"), ["kept | 1"]);
    limit(None);
    session.run("INSERT INTO t (v) VALUES ('later')");
    server.restart();
    let mut session = server.connect();
    session.run("INSERT INTO t (v) VALUES ('last')");
    assert_eq!(session.rows("TABLE t ORDER BY n"), ["1 | kept", "3 | later", "4 | last"]);
}

#[test]
fn a_flipped_byte_is_reported_with_its_file_and_never_served() {
    let mut server = Freshet::start();
    let mut session = server.connect();
    session.run(
        "CREATE TABLE t (k int PRIMARY KEY, v text); CREATE SECRET s AS 'needle'; INSERT INTO t VALUES (-1, 'needle')",
    );
    server.stop();
    server.restart();
    let mut session = server.connect();
    session.run("INSERT INTO t SELECT g, repeat('needle', 500) FROM generate_series(1, 1000) g");
    session.run("INSERT INTO t VALUES (0, 'needle')");
    server.kill();
    let directory = server.data_directory();
    assert!(Freshet::run_on(&directory, &["check"]).unwrap().contains("no damage"));

    let files =
        ["blobs", "log", "secrets"].into_iter().flat_map(|folder| fs::read_dir(directory.join(folder)).unwrap());
    let with_needle = |path: PathBuf| {
        let bytes = fs::read(&path).unwrap();
        Some((bytes.windows(6).rposition(|window| window == b"needle")?, bytes, path))
    };
    let mut files: Vec<_> = files.filter_map(|entry| with_needle(entry.unwrap().path())).collect();
    assert!(files.len() >= 3);
    files.sort_by_key(|(.., path)| path.parent().unwrap().ends_with("blobs") && !path.ends_with("manifest"));
    let flip = |(offset, bytes, path): &(usize, Vec<u8>, PathBuf), bits: u8| {
        fs::write(path, [&bytes[..*offset], &[bytes[*offset] ^ bits], &bytes[offset + 1..]].concat()).unwrap();
        path.display().to_string()
    };
    for file in &files {
        let name = flip(file, 1);
        assert!(Freshet::run_on(&directory, &["check"]).unwrap_err().contains(&name), "{name}");
        flip(file, 0);
    }
    let blob = flip(files.last().unwrap(), 1);
    server.restart();
    let failure = server.connect().query("SELECT max(v) FROM t").unwrap_err();
    assert!(failure.code == "XX001" && failure.message.contains(&blob), "{failure}");
}

#[test]
fn a_secret_that_is_empty_or_zeroed_or_bare_is_damaged() {
    let server = Freshet::start();
    let mut session = server.connect();
    session.run("CREATE SECRET s AS 'needle'");
    let file = fs::read_dir(server.data_directory().join("secrets")).unwrap().next().unwrap().unwrap().path();
    let whole = fs::read(&file).unwrap();
    let connection = "CREATE CONNECTION c TO POSTGRES (HOST '127.0.0.1', DATABASE 'd', USER 'u', PASSWORD SECRET s)
        WITH (VALIDATE = false)";
    for damaged in [&[][..], &[0; 4], &vec![0; whole.len()], b"needle"] {
        fs::write(&file, damaged).unwrap();
        let report = Freshet::run_on(&server.data_directory(), &["check"]).unwrap_err();
        assert!(report.contains(file.to_str().unwrap()), "{report}");
        assert!(session.execute(connection).unwrap_err().message.contains("is damaged"));
    }
    fs::write(&file, whole).unwrap();
    session.run(connection);
}

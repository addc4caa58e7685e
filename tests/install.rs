//! The release archive, and the ways to configure a server.

use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::process::{Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use crate::support::{Freshet, Session};

const FREE_PORTS: [&str; 4] = ["--sql-addr", "127.0.0.1:0", "--http-addr", "127.0.0.1:0"];

/// Runs a server while `visit` uses it, from when it has printed `awaited`. Gives its log.
fn serve(command: &mut Command, awaited: &str, visit: impl FnOnce(&mut Session) + std::panic::UnwindSafe) -> String {
    let mut server = command.args(FREE_PORTS).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let (mut output, mut printed) = (BufReader::new(server.stdout.take().unwrap()), String::new());
    while !printed.contains(awaited) && output.read_line(&mut printed).unwrap() > 0 {}
    let visited = std::panic::catch_unwind(|| {
        let address = printed.split(['=', ' ']).nth(4).expect("the server starts").parse().unwrap();
        visit(&mut Session::connect(address, "freshet").unwrap());
    });
    kill_process(Pid::from_child(&server), Signal::TERM).unwrap();
    let mut log = String::new();
    server.stderr.take().unwrap().read_to_string(&mut log).unwrap();
    assert!(server.wait().unwrap().success() && visited.is_ok(), "{log}");
    log
}

#[test]
fn the_archive_s_binary_runs_the_demo() {
    let (directory, script) =
        (TempDir::new().unwrap(), Path::new(env!("CARGO_MANIFEST_DIR")).join("../../deploy/archive"));
    let run = |command: &mut Command| {
        let output = command.current_dir(&directory).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    };
    let archive = run(Command::new(script).args(["--out", ".", "--binary"]).arg(Freshet::binary()));
    run(Command::new("sha256sum").arg("--check").arg(format!("{}.sha256", archive.trim())));
    run(Command::new("tar").args(["--extract", "--strip-components=1", "--file", archive.trim()]));
    let completions =
        "source share/bash-completion/completions/freshet; COMP_WORDS=(freshet import --date) COMP_CWORD=2
                       _freshet freshet --date import; echo $COMPREPLY";
    assert_eq!(run(Command::new("bash").args(["-c", completions])), "--date-order\n");

    let mut demo = Command::new(directory.path().join("bin/freshet"));
    serve(demo.arg("demo").current_dir(&directory), "Ctrl-C", |session| {
        session.run("INSERT INTO orders (customer_id, product_id, quantity) VALUES (7, 20, 1)");
        assert_eq!(session.rows("SELECT DISTINCT customer_id FROM revenue WHERE customer_id = 7"), ["7"]);
    });
}

#[test]
fn a_flag_overrides_a_variable_and_that_the_file() {
    let directory = TempDir::new().unwrap();
    let file = directory.path().join("freshet.toml");
    let settings = "application_name = 'file'\nsearch_path = 'file'\ncluster = 'file'\n";
    std::fs::write(&file, format!("{}{settings}", include_str!("../deploy/freshet.toml"))).unwrap();
    let command = || {
        let mut command = Command::new(Freshet::binary());
        command.arg("serve").env("FRESHET_CONFIG", &file).env("FRESHET_DATA_DIR", directory.path().join("chosen"));
        command
    };
    let variables =
        [("FRESHET_SET_SEARCH_PATH", "variable"), ("FRESHET_SET_CLUSTER", "variable"), ("FRESHET_SQL_ADDR", "unused")];
    let log = serve(command().envs(variables).args(["--set", "cluster=flag"]), "ready", |session| {
        let shown =
            ["application_name", "search_path", "cluster"].map(|it| session.rows(&format!("SHOW {it}")).concat());
        assert_eq!(shown, ["file", "variable", "flag"]);
    });
    assert!(directory.path().join("chosen").is_dir());
    let events: Vec<serde_json::Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(events.iter().any(|event| event["message"] == "serving" && event["sql"].is_string()), "{log}");
    assert!(events.iter().all(|event| event["level"] == "INFO"), "something complains of the stop: {log}");

    std::fs::write(&file, "data_directory = 'x'").unwrap();
    let refusal = String::from_utf8(command().args(FREE_PORTS).output().unwrap().stderr).unwrap();
    assert!(refusal.contains("freshet.toml: there is no flag \"data_directory\""), "{refusal}");
}

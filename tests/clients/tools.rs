//! Runs the clients that `./x test` installs.

use std::io::{Seek, Write};
use std::net::SocketAddr;
use std::path::Path;
use std::process::Command;

use crate::support::Postgres;

const INSTALLED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../target/clients");
const JDBC_DRIVER: &str = "/usr/share/java/postgresql.jar";

/// A command that runs the program on its standard input, in a language as Markdown names it.
pub fn interpreter(language: &str) -> Command {
    let (mut command, arguments): (_, &[&str]) = match language {
        "psql" => (Postgres::tool("psql"), &["--no-psqlrc", "--set", "ON_ERROR_STOP=1"]),
        "sh" => (Command::new("sh"), &["-e"]),
        "python" => (Command::new(Path::new(INSTALLED).join("python/bin/python")), &[]),
        "js" => (Command::new("node"), &["--input-type=module"]),
        "java" => {
            (Command::new("java"), &["-XX:TieredStopAtLevel=1", "-cp", JDBC_DRIVER, "--source", "17", "/dev/stdin"])
        }
        _ => panic!("no interpreter for {language}"),
    };
    command.args(arguments).current_dir(INSTALLED);
    command
}

/// What the command prints, given `input` and the server at `address`. Panics if it fails.
pub fn run(command: &mut Command, address: SocketAddr, input: &str) -> String {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(input.as_bytes()).and_then(|()| file.rewind()).unwrap();
    command.env("PGHOST", address.ip().to_string()).env("PGPORT", address.port().to_string());
    if command.get_envs().all(|(name, _)| name != "PGUSER") {
        command.env("PGUSER", "freshet");
    }
    command.env("PGDATABASE", "freshet").stdin(file.reopen().unwrap());
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}; `./x test` installs it"));
    let [printed, errors] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    assert!(output.status.success(), "{command:?} failed:\n{printed}\n{errors}");
    printed
}

//! Drives DuckDB's command line, with a database in memory.

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};

use freshet_support::setting;

use crate::process::cores;

/// Printed after each answer.
const END: &str = "end of answer";

/// Ends when dropped, with its input.
pub struct DuckDb {
    process: Child,
    output: BufReader<ChildStdout>,
}

impl DuckDb {
    /// Starts the program that `DUCKDB_BIN` names, if any: on a file, or in memory.
    pub fn start(file: Option<&Path>) -> Option<Self> {
        let mut command = Command::new(setting::<PathBuf>("DUCKDB_BIN")?);
        command.args(["-no-init", "-batch", "-bail", "-list", "-noheader", "-nullvalue", "NULL"]).args(file);
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().expect("DUCKDB_BIN runs");
        let mut duckdb = Self { output: BufReader::new(process.stdout.take().unwrap()), process };
        duckdb.rows(&format!("SET threads = {}", cores()));
        Some(duckdb)
    }

    /// Runs statements, and returns their rows with `|` between the values.
    pub fn rows(&mut self, sql: &str) -> Vec<String> {
        self.process.stdin.as_ref().unwrap().write_all(format!("{sql};\n.print {END}\n").as_bytes()).unwrap();
        let mut lines = (&mut self.output).lines();
        let next = || lines.next().unwrap_or_else(|| panic!("DuckDB failed at {sql}")).unwrap();
        std::iter::repeat_with(next).take_while(|line| line != END).collect()
    }

    pub fn copy_in(&mut self, table: &str, rows: &str) {
        let mut file = tempfile::NamedTempFile::new().unwrap();
        file.write_all(rows.as_bytes()).unwrap();
        let path = file.path().to_str().unwrap().replace('\'', "''");
        self.rows(&format!("COPY {table} FROM '{path}' (FORMAT csv, DELIMITER '|', HEADER false, AUTO_DETECT false)"));
    }
}

impl Drop for DuckDb {
    fn drop(&mut self) {
        self.process.wait().ok();
    }
}

//! A Freshet server on a temporary data directory.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc;
use std::thread;

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use super::{PATIENCE, Session, eventually, setting};

/// Killed when dropped. If a test panics, the end of the server's log is printed.
pub struct Freshet {
    process: Child,
    address: SocketAddr,
    http_address: SocketAddr,
    home: TempDir,
}

impl Freshet {
    /// The binary that `FRESHET_BIN` names, or else the one that cargo built with the running program's profile.
    pub fn binary() -> PathBuf {
        setting("FRESHET_BIN").unwrap_or_else(|| {
            let program = std::env::current_exe().unwrap();
            let profile = program.ancestors().skip(1).find(|directory| !directory.ends_with("deps"));
            profile.unwrap().join("freshet")
        })
    }

    pub fn start() -> Self {
        Self::start_on(|_| {}, &[])
    }

    /// Lets `prepare` create the data directory first. The `arguments` are for this start, and not for a restart.
    pub fn start_on(prepare: impl FnOnce(&Path), arguments: &[&str]) -> Self {
        let home = TempDir::new().unwrap();
        prepare(&home.path().join("data"));
        let (process, [address, http_address]) = launch(home.path(), serve_command(home.path()).args(arguments));
        Self { process, address, http_address, home }
    }

    /// Runs a command on a data directory to its end. Gives its output, or its error output if it fails.
    pub fn run_on(directory: &Path, arguments: &[&str]) -> Result<String, String> {
        let output = Command::new(Self::binary()).args(arguments).arg("--data-dir").arg(directory).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
    }

    pub fn data_directory(&self) -> PathBuf {
        self.home.path().join("data")
    }

    /// What the server and its replicas have logged, over all its starts.
    pub fn log(&self) -> String {
        read_log(self.home.path())
    }

    /// A command that serves this server's data directory.
    pub fn command(&self) -> Command {
        serve_command(self.home.path())
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn http_address(&self) -> SocketAddr {
        self.http_address
    }

    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.process)
    }

    pub fn connect(&self) -> Session {
        Session::connect(self.address, "freshet").expect("the server accepts connections")
    }

    /// For a test that needs more of the driver than a [`Session`] shows.
    pub fn driver(&self) -> postgres::Config {
        let mut config = postgres::Config::new();
        config.hostaddr(self.address.ip()).port(self.address.port()).user("freshet");
        config
    }

    /// Sends SIGTERM, and waits for the server to end.
    pub fn stop(&mut self) -> ExitStatus {
        kill_process(Pid::from_child(&self.process), Signal::TERM).unwrap();
        self.await_end()
    }

    pub fn await_end(&mut self) -> ExitStatus {
        eventually("the server has stopped", || self.process.try_wait().unwrap())
    }

    /// Sends SIGKILL to the server alone, and waits for it to end.
    pub fn kill(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }

    /// Starts again on the same data, after a [`kill`](Self::kill) if it is still running. Its ports change.
    pub fn restart(&mut self) {
        self.restart_with(&[]);
    }

    pub fn restart_with(&mut self, arguments: &[&str]) {
        self.kill();
        (self.process, [self.address, self.http_address]) = launch(self.home.path(), self.command().args(arguments));
    }

    /// The same, with more variables in its environment.
    pub fn restart_in(&mut self, variables: &[(&str, &Path)]) {
        self.kill();
        let mut command = self.command();
        (self.process, [self.address, self.http_address]) = launch(self.home.path(), command.envs(variables.to_vec()));
    }

    /// The processes of a cluster's replicas, once it has any.
    pub fn replica_pids(&self, cluster: &str) -> Vec<Pid> {
        let mut session = self.connect();
        let sql = format!(
            "SELECT p.pid FROM mz_internal.mz_cluster_replica_processes p
             JOIN mz_cluster_replicas r ON r.id = p.replica_id JOIN mz_clusters c ON c.id = r.cluster_id
             WHERE c.name = '{cluster}' AND p.pid IS NOT NULL ORDER BY p.pid"
        );
        let pids = eventually("the cluster has a process", || Some(session.rows(&sql)).filter(|pids| !pids.is_empty()));
        pids.iter().map(|pid| Pid::from_raw(pid.parse().unwrap()).unwrap()).collect()
    }
}

impl Drop for Freshet {
    fn drop(&mut self) {
        self.kill();
        if thread::panicking() {
            eprintln!("the server's log ends with:\n{}", end_of_log(self.home.path()));
        }
    }
}

fn serve_command(home: &Path) -> Command {
    let mut command = Command::new(Freshet::binary());
    command.arg("serve").arg("--data-dir").arg(home.join("data"));
    command.args(["--sql-addr", "127.0.0.1:0", "--http-addr", "127.0.0.1:0"]).stdin(Stdio::null());
    command
}

/// Starts a server, and learns its SQL and HTTP addresses from the line that says it is ready.
fn launch(home: &Path, command: &mut Command) -> (Child, [SocketAddr; 2]) {
    let log = File::options().create(true).append(true).open(home.join("log")).unwrap();
    let mut process = command.stdout(Stdio::piped()).stderr(log).spawn().expect("the server's binary runs");
    let output = BufReader::new(process.stdout.take().unwrap());
    let (sender, addresses) = mpsc::channel();
    // Reads to the end, so that the server never blocks on a full pipe.
    thread::spawn(move || {
        for address in output.lines().map_while(Result::ok).filter_map(|line| announced_addresses(&line)) {
            sender.send(address).ok();
        }
    });
    let Ok(address) = addresses.recv_timeout(PATIENCE) else {
        process.kill().unwrap();
        panic!("the server did not become ready ({}):\n{}", process.wait().unwrap(), end_of_log(home));
    };
    (process, address)
}

fn announced_addresses(line: &str) -> Option<[SocketAddr; 2]> {
    let (sql, rest) = line.strip_prefix("freshet is ready: sql=")?.split_once(" http=")?;
    Some([sql.parse().ok()?, rest.split(' ').next()?.parse().ok()?])
}

fn read_log(home: &Path) -> String {
    String::from_utf8_lossy(&fs::read(home.join("log")).unwrap_or_default()).into()
}

fn end_of_log(home: &Path) -> String {
    let log = read_log(home);
    let lines: Vec<_> = log.lines().collect();
    lines[lines.len().saturating_sub(40)..].join("\n")
}

//! A throwaway PostgreSQL server: the oracle.

use std::fs::{self, File};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::os::unix::fs::chown;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command};

use rustix::process::{Pid, Signal, geteuid, kill_process};
use tempfile::TempDir;

use super::{Session, eventually};

const USER: &str = "postgres";
const SETTINGS: &[&str] =
    &["listen_addresses=127.0.0.1", "unix_socket_directories=", "timezone=UTC", "fsync=off", "jit=off"];
/// Another process may take a free port before the server binds it.
const START_ATTEMPTS: usize = 3;

/// Runs on loopback, in the C locale and UTC. Stopped when dropped.
pub struct Postgres {
    process: Child,
    address: SocketAddr,
    _home: TempDir,
}

impl Postgres {
    pub fn start() -> Self {
        Self::start_with(&[])
    }

    /// Each of `settings` is `name=value`, and overrides the usual one.
    pub fn start_with(settings: &[&str]) -> Self {
        let home = TempDir::new().unwrap();
        if let Some((user, group)) = unprivileged_account() {
            chown(home.path(), Some(user), Some(group)).unwrap();
        }
        let mut initdb = program("initdb", home.path());
        output_of(initdb.args(["--username", USER, "--auth=trust", "--locale=C", "--encoding=UTF8", "--no-sync"]));
        let Some((process, address)) = (0..START_ATTEMPTS).find_map(|_| launch(home.path(), settings)) else {
            panic!("PostgreSQL did not start:\n{}", fs::read_to_string(home.path().join("log")).unwrap());
        };
        Self { process, address, _home: home }
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// One of the programs that come with the server, such as `pgbench`.
    pub fn tool(name: &str) -> Command {
        Command::new(Path::new(&output_of(Command::new("pg_config").arg("--bindir"))).join(name))
    }

    pub fn connect(&self) -> Session {
        Session::connect(self.address, USER).expect("PostgreSQL accepts connections")
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        // An immediate shutdown, which takes the server's children with it.
        kill_process(Pid::from_child(&self.process), Signal::QUIT).ok();
        self.process.wait().ok();
    }
}

/// Starts the server on a free port and waits until it listens there. `None` if it ends instead.
fn launch(home: &Path, settings: &[&str]) -> Option<(Child, SocketAddr)> {
    let address = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap().local_addr().unwrap();
    let mut command = program("postgres", home);
    command.args(["-p", &address.port().to_string()]);
    command.args(SETTINGS.iter().chain(settings).flat_map(|setting| ["-c", setting]));
    let mut process = command.stderr(File::create(home.join("log")).unwrap()).spawn().unwrap();
    // The server's own lock file says when it is ready; a connection might reach whoever took the port.
    let is_ready = || fs::read_to_string(home.join("data/postmaster.pid")).is_ok_and(|lock| lock.contains("\nready"));
    let started = eventually("PostgreSQL has started", || match process.try_wait().unwrap() {
        Some(_) => Some(false),
        None => is_ready().then_some(true),
    });
    started.then_some((process, address))
}

/// One of PostgreSQL's programs, set to work on the data directory under `home`.
fn program(name: &str, home: &Path) -> Command {
    let mut command = Postgres::tool(name);
    command.current_dir(home).arg("-D").arg(home.join("data"));
    if let Some((user, group)) = unprivileged_account() {
        command.uid(user).gid(group);
    }
    command
}

/// The user and group to run as, if this process is root: PostgreSQL refuses to be.
fn unprivileged_account() -> Option<(u32, u32)> {
    let id = |flag| output_of(Command::new("id").args([flag, USER])).parse().unwrap();
    geteuid().is_root().then(|| (id("-u"), id("-g")))
}

fn output_of(command: &mut Command) -> String {
    let output =
        command.output().unwrap_or_else(|error| panic!("{command:?}: {error}; `./x test` installs PostgreSQL"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).trim().into()
}

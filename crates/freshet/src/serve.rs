//! `freshet serve`.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};

use freshet_cluster::{Orchestrator, Processes};
use freshet_coordinator::budget::SMALLEST_BUDGET_BYTES;
use freshet_kubernetes::Kubernetes;
use freshet_protocol::Tokens;
use freshet_server::{Config, Server};
use freshet_value::Result;
use rustix::process::{Resource, Rlimit};
use signal_hook::consts::{SIGINT, SIGTERM, SIGXFSZ};
use signal_hook::iterator::Signals;

use crate::access::Access;
use crate::storage::Storage;

pub const DEFAULT_ZONES: [&str; 3] = ["zone-a", "zone-b", "zone-c"];

#[derive(clap::Args)]
pub struct Arguments {
    /// A TOML file of these flags
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(flatten)]
    storage: Storage,
    #[command(flatten)]
    addresses: Addresses,
    /// Gives a setting's default; may be repeated
    #[arg(long = "set", value_name = "NAME=VALUE", value_parser = parse_assignment)]
    settings: Vec<(String, String)>,
    /// The most memory that the server uses, besides its replicas; by default half of the host's or the cgroup's
    #[arg(long, value_name = "SIZE", value_parser = parse_budget)]
    memory: Option<u64>,
    /// The zones that each cluster's replicas are spread over
    #[arg(long, value_name = "ZONE,...", value_delimiter = ',', default_values = DEFAULT_ZONES)]
    availability_zones: Vec<String>,
    /// Runs replicas on Kubernetes, as pods like the one in this manifest
    #[arg(long, value_name = "FILE", requires = "blob_url")]
    kubernetes_pod: Option<PathBuf>,
    /// How to reach Kubernetes from outside its cluster
    #[arg(long, value_name = "FILE", requires = "kubernetes_pod")]
    kubeconfig: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct Addresses {
    /// Where PostgreSQL clients connect; port 0 picks a free one
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:6875")]
    sql_addr: SocketAddr,
    /// Where HTTP is served
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:6876")]
    http_addr: SocketAddr,
    /// The DNS names by which the console and /api/sql may be reached, besides localhost
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    http_host: Vec<String>,
    #[command(flatten)]
    pub access: Access,
}

impl Arguments {
    pub fn with_defaults(data_dir: PathBuf, addresses: Addresses) -> Self {
        Self {
            config: None,
            storage: Storage::in_directory(data_dir),
            addresses,
            settings: Vec::new(),
            memory: None,
            availability_zones: DEFAULT_ZONES.map(String::from).into(),
            kubernetes_pod: None,
            kubeconfig: None,
        }
    }

    fn orchestrator(&self) -> Result<Arc<dyn Orchestrator>> {
        Ok(match &self.kubernetes_pod {
            Some(pod) => Arc::new(Kubernetes::connect(pod, self.kubeconfig.as_deref(), Tokens::from_environment()?)?),
            None => Arc::new(Processes::new(own_program()?, self.storage.data_dir.join("scratch"))),
        })
    }
}

pub fn run(arguments: Arguments) -> Result<()> {
    run_with(arguments, |_| Ok(()))
}

/// Serves until SIGTERM or SIGINT, or until another server takes over. Calls `started` first.
pub fn run_with(arguments: Arguments, started: impl FnOnce(&Server) -> Result<()>) -> Result<()> {
    let (mut signals, (end, ends)) = (Signals::new([SIGTERM, SIGINT])?, mpsc::channel());
    let (is_serving, signalled) = (Arc::new(AtomicBool::new(false)), end.clone());
    let may_stop = is_serving.clone();
    std::thread::Builder::new().name("signals".into()).spawn(move || {
        signals.forever().next();
        // A standby waits without end, and a start can be cut short at any point.
        if may_stop.load(Ordering::SeqCst) { signalled.send(Ok(())) } else { std::process::exit(0) }
    })?;
    // A limit on the size of files is then an error of the write, like a full disk, and does not end the server.
    signal_hook::flag::register(SIGXFSZ, Arc::default())?;
    allow_more_files();
    let server = Server::start(Config {
        location: arguments.storage.location()?,
        orchestrator: arguments.orchestrator()?,
        sql_address: arguments.addresses.sql_addr,
        http_address: arguments.addresses.http_addr,
        http_hosts: arguments.addresses.http_host,
        password: arguments.addresses.access.password()?,
        tls_files: arguments.addresses.access.tls_files(),
        console: crate::console::ASSETS,
        settings: arguments.settings,
        memory_bytes: arguments.memory,
        availability_zones: arguments.availability_zones,
    })?;
    is_serving.store(true, Ordering::SeqCst);
    server.on_takeover(move |reason| drop(end.send(Err(reason))))?;
    println!("freshet is ready: sql={} http={}", server.sql_address, server.http_address);
    let config = arguments.config.map(|path| path.display().to_string());
    tracing::info!(sql = %server.sql_address, http = %server.http_address, config, "serving");
    let result = started(&server);
    if result.is_ok() {
        ends.recv().unwrap_or(Ok(()))?;
    }
    server.stop().and(result)
}

/// Replicas must be this very build, even after an upgrade has replaced its file.
pub fn own_program() -> Result<PathBuf> {
    Ok(if cfg!(target_os = "linux") { "/proc/self/exe".into() } else { std::env::current_exe()? })
}

/// The usual soft limit, 1024, is below what the connections alone may need.
pub fn allow_more_files() {
    let maximum = rustix::process::getrlimit(Resource::Nofile).maximum;
    if let Err(error) = rustix::process::setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }) {
        tracing::warn!("cannot raise the limit on open files: {error}");
    }
}

fn parse_budget(text: &str) -> Result<u64, String> {
    let bytes = freshet_cluster::parse_bytes(text).filter(|bytes| *bytes >= SMALLEST_BUDGET_BYTES);
    bytes.ok_or_else(|| format!("expected a size such as 4GiB, of at least {}MiB", SMALLEST_BUDGET_BYTES >> 20))
}

pub fn parse_assignment(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(name, value)| (name.to_owned(), value.to_owned())).ok_or("expected NAME=VALUE")
}

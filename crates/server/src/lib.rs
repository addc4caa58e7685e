//! The PostgreSQL and HTTP endpoints, and login. [`Server::start`] puts them together with all that is behind them.
//!
//! Each connection has a thread and a session. Both `wire` and `http` ask `access` who a client is.

mod access;
mod http;
#[cfg(test)]
mod reference;
mod wire;

use std::net::{SocketAddr, TcpListener};
use std::path::PathBuf;
use std::sync::Arc;

use freshet_cluster::Orchestrator;
use freshet_coordinator::{Coordinator, budget, settings, spawn};
use freshet_monitor::Monitor;
use freshet_store::{Location, Store};
use freshet_value::{Error, Result};

use crate::access::{Gate, Tls};
pub use crate::http::Asset;
pub use crate::wire::dry_run;

pub struct Config {
    pub location: Location,
    pub sql_address: SocketAddr,
    pub http_address: SocketAddr,
    /// The DNS names by which HTTP clients may ask for SQL and the console, besides `localhost`.
    pub http_hosts: Vec<String>,
    /// What the password of the role `freshet` is to be.
    pub password: Option<String>,
    /// The certificates and the key.
    pub tls_files: Option<[PathBuf; 2]>,
    pub console: &'static [Asset],
    /// Defaults for settings; ALTER SYSTEM overrides them.
    pub settings: Vec<(String, String)>,
    /// The budget of the server's own memory. By default it follows from the host's.
    pub memory_bytes: Option<u64>,
    /// At least one.
    pub availability_zones: Vec<String>,
    pub orchestrator: Arc<dyn Orchestrator>,
}

pub struct Server {
    pub sql_address: SocketAddr,
    pub http_address: SocketAddr,
    coordinator: Arc<Coordinator>,
    monitor: Arc<Monitor>,
}

impl Server {
    /// Returns once SQL is served. Replicas may still be starting. Until it has a shared store, it stands by.
    pub fn start(config: Config) -> Result<Self> {
        budget::set(config.memory_bytes);
        let defaults = settings::Values::with_defaults(&config.settings)?;
        let tls = config.tls_files.as_ref().map(|[chain, key]| Tls::load(chain, key)).transpose()?;
        let addresses = [config.sql_address, config.http_address];
        let exposed = addresses.into_iter().find(|address| !address.ip().to_canonical().is_loopback());
        let bind = || Ok::<_, Error>((listen(addresses[0], "--sql-addr")?, listen(addresses[1], "--http-addr")?));
        // Beyond loopback nothing is bound until a password is known to guard it. Nor is it by a standby, so that a
        // client with several hosts goes on to the next.
        let bound = (exposed.is_none() && !config.location.is_shared()).then(bind).transpose()?;
        let Config { location, orchestrator, availability_zones, .. } = config;
        let store = Store::open_at(&location, budget::store_limits())?;
        let open = move || Coordinator::open(store, orchestrator, availability_zones, defaults);
        let coordinator = spawn("boot", open)?.join().map_err(|_| Error::internal("the server failed to start"))??;
        let guarded = Gate::new(coordinator.clone(), exposed, config.password.as_deref(), tls)
            .and_then(|gate| Ok((Arc::new(gate), bound.map_or_else(bind, Ok)?)));
        let (gate, (sql, http)) = guarded.or_else(|error| coordinator.stop().and(Err(error)))?;
        let (sql_address, http_address) = (sql.local_addr()?, http.local_addr()?);
        let monitor = Monitor::start(coordinator.clone())?;
        let webhooks = freshet_connectors::start(coordinator.clone())?;
        freshet_session::start_expiry(coordinator.clone())?;
        wire::serve(sql, gate.clone())?;
        http::serve(http, gate, monitor.clone(), webhooks, config.http_hosts, config.console)?;
        Ok(Self { sql_address, http_address, coordinator, monitor })
    }

    /// Has `report` called if the server loses its store to another. The process is then to end, without a `stop`.
    pub fn on_takeover(&self, report: impl FnOnce(Error) + Send + 'static) -> Result<()> {
        let coordinator = self.coordinator.clone();
        spawn("takeover", move || coordinator.store.await_takeover().map(report)).map(drop)
    }

    /// Stops the replicas and closes the store. Connections end with the process.
    pub fn stop(self) -> Result<()> {
        self.monitor.finish();
        self.coordinator.stop()
    }
}

fn listen(address: SocketAddr, flag: &str) -> Result<TcpListener> {
    freshet_protocol::listen(address).map_err(|error| {
        let mut error = Error::from(error).with_hint(format!("Choose another address with {flag}."));
        error.message = format!("cannot listen on {address}: {}", error.message);
        error
    })
}

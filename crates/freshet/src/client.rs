//! How the commands that are clients reach their server.

use std::error::Error as _;

use freshet_store::PostgresUrl;
use freshet_value::{Error, Result, SqlState};
use postgres::{Client, Config};

const DEFAULT_URL: &str = "postgresql://freshet@127.0.0.1:6875/freshet";

#[derive(clap::Args)]
pub struct Server {
    /// The server; takes sslmode and sslrootcert, and a password here or in PGPASSWORD
    #[arg(long, env = "FRESHET_URL", hide_env_values = true, default_value = DEFAULT_URL)]
    url: String,
}

impl Server {
    pub fn connect(&self) -> Result<Client> {
        let PostgresUrl { config, tls } = self.url.parse()?;
        let refused = |error| failure(error).with_hint("--url says where the server is, and who logs in.");
        Config::from(config).connect(tls).map_err(refused)
    }
}

pub fn failure(error: postgres::Error) -> Error {
    let Some(refusal) = error.as_db_error() else {
        let cause = error.source().map(|cause| format!(": {cause}")).unwrap_or_default();
        return Error::new(SqlState::CONNECTION_FAILURE, format!("{error}{cause}"));
    };
    let mut error = Error::new(SqlState::DATA_EXCEPTION, refusal.message());
    let [detail, hint, context] = [refusal.detail(), refusal.hint(), refusal.where_()].map(|it| it.map(String::from));
    (error.detail, error.hint, error.context) = (detail, hint, context);
    error
}

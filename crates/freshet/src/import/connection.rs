//! From a URL to a session.

use std::error::Error as _;

use freshet_store::PostgresUrl;
use freshet_value::{Error, Result, SqlState};
use postgres::{Client, Config};

pub const DEFAULT_URL: &str = "postgresql://freshet@127.0.0.1:6875/freshet";

pub fn open(url: &str) -> Result<Client> {
    let PostgresUrl { config, tls } = url.parse()?;
    Config::from(config).connect(tls).map_err(|error| {
        let mut error = failure(error);
        error.hint.get_or_insert_with(|| "--url says where the server is, and who logs in.".into());
        error
    })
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

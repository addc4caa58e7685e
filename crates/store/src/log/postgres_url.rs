//! A PostgreSQL URL, with TLS and passwords as libpq has them.

use std::error::Error as _;
use std::str::FromStr;

use freshet_value::{Error, Result, SqlState};
use native_tls::{Certificate, TlsConnector};
use postgres_native_tls::MakeTlsConnector;
use tokio_postgres::Config;

#[derive(Clone)]
pub struct PostgresUrl {
    pub config: Config,
    pub tls: MakeTlsConnector,
}

impl FromStr for PostgresUrl {
    type Err = Error;

    fn from_str(url: &str) -> Result<Self> {
        let (base, query) = url.split_once('?').unwrap_or((url, ""));
        let (mut kept, mut mode, mut authority) = (Vec::new(), "", None);
        // The driver knows neither of the modes that verify, nor where the authority is.
        for parameter in query.split('&').filter(|parameter| !parameter.is_empty()) {
            match parameter.split_once('=') {
                Some(("sslrootcert", path)) => {
                    authority = Some(percent_encoding::percent_decode_str(path).decode_utf8_lossy())
                }
                Some(("sslmode", verifying @ ("verify-ca" | "verify-full"))) => {
                    mode = verifying;
                    kept.push("sslmode=require");
                }
                _ => kept.push(parameter),
            }
        }
        let url = if kept.is_empty() { base.to_owned() } else { format!("{base}?{}", kept.join("&")) };
        let mut config: Config = url.parse().map_err(|it| Error::new(SqlState::CONNECTION_FAILURE, describe(&it)))?;
        if let (None, Ok(password)) = (config.get_password(), std::env::var("PGPASSWORD")) {
            config.password(password);
        }

        let mut tls = TlsConnector::builder();
        tls.danger_accept_invalid_certs(mode.is_empty() && authority.is_none());
        tls.danger_accept_invalid_hostnames(mode != "verify-full");
        if let Some(path) = authority.filter(|path| path != "system") {
            let unusable = |cause: &dyn std::error::Error| {
                Error::new(SqlState::CONNECTION_FAILURE, format!("cannot use sslrootcert {path}: {cause}"))
            };
            let pem = std::fs::read(&*path).map_err(|error| unusable(&error))?;
            for certificate in Certificate::stack_from_pem(&pem).map_err(|error| unusable(&error))? {
                tls.add_root_certificate(certificate);
            }
            tls.disable_built_in_roots(true);
        }
        Ok(Self { config, tls: MakeTlsConnector::new(tls.build().map_err(Error::internal)?) })
    }
}

/// The driver's error, with its cause.
pub(super) fn describe(error: &tokio_postgres::Error) -> String {
    match error.as_db_error() {
        Some(refusal) => refusal.message().to_owned(),
        None => error.source().map_or_else(|| error.to_string(), |cause| format!("{error}: {cause}")),
    }
}

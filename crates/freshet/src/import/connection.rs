//! From a URL to a session, with TLS and passwords as libpq has them.

use std::error::Error as _;

use freshet_value::{Error, Result, SqlState};
use native_tls::{Certificate, TlsConnector};
use postgres::{Client, Config};
use postgres_native_tls::MakeTlsConnector;

pub const DEFAULT_URL: &str = "postgresql://freshet@127.0.0.1:6875/freshet";

pub fn open(url: &str) -> Result<Client> {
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
    let mut config: Config = url.parse().map_err(failure)?;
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
    let tls = MakeTlsConnector::new(tls.build().map_err(Error::internal)?);
    config.connect(tls).map_err(|error| {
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

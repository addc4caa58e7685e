//! The flags that say who may connect, and how.

use std::path::PathBuf;

use freshet_value::{Error, Result, SqlState};

/// There is no flag for the password itself, since any user of the machine can read a command line.
const PASSWORD_VARIABLE: &str = "FRESHET_PASSWORD";

#[derive(Clone, clap::Args)]
pub struct Access {
    /// Holds the password that the role freshet is given at start, in place of FRESHET_PASSWORD; it needs one before
    /// the server listens beyond loopback
    #[arg(long, value_name = "FILE")]
    password_file: Option<PathBuf>,
    /// The server's certificate, followed by its issuers', as PEM; turns TLS on for SQL and HTTP
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's private key, as PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
}

impl Access {
    pub fn password(&self) -> Result<Option<String>> {
        let Some(path) = &self.password_file else {
            return Ok(std::env::var(PASSWORD_VARIABLE).ok().filter(|password| !password.is_empty()));
        };
        let text = std::fs::read_to_string(path).map_err(|cause| {
            Error::new(SqlState::CONFIG_FILE_ERROR, format!("cannot read the password in {}: {cause}", path.display()))
        })?;
        Ok(Some(text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']).to_owned()))
    }

    pub fn tls_files(&self) -> Option<[PathBuf; 2]> {
        Some([self.tls_cert.clone()?, self.tls_key.clone()?])
    }
}

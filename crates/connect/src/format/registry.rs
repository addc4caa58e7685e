//! A client of the schema registry's HTTP interface.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use freshet_value::{Error, Result, SqlState};
use serde_json::{Value, json};
use ureq::Agent;
use ureq::http::{Request, Uri};
use ureq::tls::{Certificate, ClientCert, PemItem, PrivateKey, RootCerts, TlsConfig, TlsProvider, parse_pem};

use crate::Options;

const PEM: &str = "in PEM format";
const TIMEOUT: Duration = Duration::from_secs(10);
/// The registry's own codes for a subject, a version and a schema that it does not have. Any other 404 is from a
/// wrong URL or a proxy, and says nothing of the schema.
const NOT_FOUND: [u64; 3] = [40401, 40402, 40403];

pub struct Registry {
    agent: Agent,
    url: String,
    authorization: Option<String>,
}

impl Registry {
    /// Checks the connection's options. Reaches nothing.
    pub fn new(options: &Options) -> Result<Self> {
        options.allow(&["url", "username", "password", "ssl certificate", "ssl key", "ssl certificate authority"])?;
        let url = options.required("url")?.trim_end_matches('/');
        let is_valid = |url: Uri| matches!(url.scheme_str(), Some("http" | "https")) && url.query().is_none();
        if url.contains('@') || !url.parse().is_ok_and(is_valid) {
            return Err(Options::invalid("url", "an http or https address, with no user, password or query"));
        }
        let mut tls = TlsConfig::builder().provider(TlsProvider::NativeTls).root_certs(RootCerts::PlatformVerifier);
        if options.contains("ssl certificate authority") {
            tls = tls.root_certs(RootCerts::new_with_certs(&certificates(options, "ssl certificate authority")?));
        }
        if options.contains("ssl certificate") || options.contains("ssl key") {
            let key = PrivateKey::from_pem(options.required("ssl key")?.as_bytes());
            let key = key.map_err(|_| Options::invalid("ssl key", PEM))?;
            tls = tls.client_cert(Some(ClientCert::new_with_certs(&certificates(options, "ssl certificate")?, key)));
        }
        let mut authorization = None;
        if options.contains("username") || options.contains("password") {
            let login = format!("{}:{}", options.required("username")?, options.text("password")?.unwrap_or(""));
            authorization = Some(format!("Basic {}", BASE64_STANDARD.encode(login)));
        }
        let config = Agent::config_builder().tls_config(tls.build()).timeout_global(Some(TIMEOUT));
        let agent = config.http_status_as_error(false).proxy(None).max_redirects(0).build().into();
        Ok(Self { agent, url: url.into(), authorization })
    }

    pub fn validate(&self) -> Result<()> {
        let subjects = self.call("/subjects", None)?.filter(Value::is_array);
        subjects.map(drop).ok_or_else(|| self.failure("it does not list its subjects"))
    }

    /// The latest schema of a subject, if it has any.
    pub fn latest(&self, subject: &str) -> Result<Option<String>> {
        self.call(&format!("/subjects/{subject}/versions/latest"), None)?.map(|found| self.text(found)).transpose()
    }

    pub fn schema(&self, id: u32) -> Result<Option<String>> {
        self.call(&format!("/schemas/ids/{id}"), None)?.map(|found| self.text(found)).transpose()
    }

    /// Returns the schema's id. Registering it again changes nothing.
    pub fn register(&self, subject: &str, schema: &str) -> Result<u32> {
        let answer = self.call(&format!("/subjects/{subject}/versions"), Some(json!({ "schema": schema })))?;
        let id = answer.and_then(|answer| u32::try_from(answer["id"].as_u64()?).ok());
        id.ok_or_else(|| self.failure("it gave the schema no id"))
    }

    fn text(&self, found: Value) -> Result<String> {
        found["schema"].as_str().map(String::from).ok_or_else(|| self.failure("its answer has no schema"))
    }

    /// A POST if there is a body. Nothing if the registry says that there is no such thing.
    fn call(&self, path: &str, body: Option<Value>) -> Result<Option<Value>> {
        let mut request = Request::builder().uri(format!("{}{path}", self.url));
        if let Some(authorization) = &self.authorization {
            request = request.header("Authorization", authorization);
        }
        let sent = match body {
            None => request.body(()).map(|request| self.agent.run(request)),
            Some(body) => {
                let request = request.method("POST").header("Content-Type", "application/vnd.schemaregistry.v1+json");
                request.body(body.to_string()).map(|request| self.agent.run(request))
            }
        };
        let mut response = sent.map_err(|error| self.failure(error))?.map_err(|error| self.failure(error))?;
        let text = response.body_mut().read_to_string().map_err(|error| self.failure(error))?;
        let (status, answer) = (response.status(), serde_json::from_str(&text).unwrap_or(Value::Null));
        if status.is_success() {
            Ok(Some(answer))
        } else if answer["error_code"].as_u64().is_some_and(|code| NOT_FOUND.contains(&code)) {
            Ok(None)
        } else {
            Err(self.failure(answer["message"].as_str().map_or(status.to_string(), |why| format!("{status}: {why}"))))
        }
    }

    fn failure(&self, reason: impl std::fmt::Display) -> Error {
        Error::new(SqlState::CONNECTION_FAILURE, format!("the schema registry at {} failed: {reason}", self.url))
    }
}

fn certificates(options: &Options, name: &str) -> Result<Vec<Certificate<'static>>> {
    let certificate = |item| if let Ok(PemItem::Certificate(found)) = item { Some(found) } else { None };
    let found: Vec<_> = parse_pem(options.required(name)?.as_bytes()).map_while(certificate).collect();
    if found.is_empty() { Err(Options::invalid(name, PEM)) } else { Ok(found) }
}

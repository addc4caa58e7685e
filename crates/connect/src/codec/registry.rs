//! A client of the schema registry's HTTP interface.

use std::collections::HashSet;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use freshet_format::Definition;
use freshet_value::{Error, Result, SqlState};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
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
const MAX_REFERENCES: usize = 1000;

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
    pub fn latest(&self, subject: &str) -> Result<Option<Definition>> {
        self.definition(&version_path(subject, "latest"))
    }

    pub fn schema(&self, id: u32) -> Result<Option<Definition>> {
        self.definition(&format!("/schemas/ids/{id}"))
    }

    /// Nothing unless the registry has the schema and all that it refers to.
    fn definition(&self, path: &str) -> Result<Option<Definition>> {
        let Some(found) = self.call(path, None)? else { return Ok(None) };
        let language = found["schemaType"].as_str().map(String::from);
        let mut definition = Definition { text: self.text(&found)?, references: Vec::new(), language };
        Ok(self.follow(&found, &mut HashSet::new(), &mut definition.references)?.then_some(definition))
    }

    /// Adds what a schema refers to, each after what it refers to itself. Returns whether all was found.
    fn follow(&self, from: &Value, seen: &mut HashSet<String>, references: &mut Vec<(String, String)>) -> Result<bool> {
        for reference in from["references"].as_array().into_iter().flatten() {
            let [Some(name), Some(subject)] = ["name", "subject"].map(|part| reference[part].as_str()) else {
                return Err(self.failure("a reference has no name or no subject"));
            };
            if !seen.insert(name.into()) {
                continue;
            } else if seen.len() > MAX_REFERENCES {
                return Err(Error::unsupported(format!("a schema with over {MAX_REFERENCES} references")));
            }
            let version = reference["version"].as_u64().map_or("latest".into(), |version| version.to_string());
            // A deleted version is still there for those that refer to it.
            let path = format!("{}?deleted=true", version_path(subject, &version));
            let Some(found) = self.call(&path, None)? else { return Ok(false) };
            if !self.follow(&found, seen, references)? {
                return Ok(false);
            }
            references.push((name.into(), self.text(&found)?));
        }
        Ok(true)
    }

    /// Returns the schema's id. Registering it again changes nothing.
    pub fn register(&self, subject: &str, schema: &str) -> Result<u32> {
        let answer = self.call(&format!("/subjects/{subject}/versions"), Some(json!({ "schema": schema })))?;
        let id = answer.and_then(|answer| u32::try_from(answer["id"].as_u64()?).ok());
        id.ok_or_else(|| self.failure("it gave the schema no id"))
    }

    fn text(&self, found: &Value) -> Result<String> {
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

/// A reference's subject is often a file's path.
fn version_path(subject: &str, version: &str) -> String {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
    format!("/subjects/{}/versions/{version}", utf8_percent_encode(subject, ESCAPED))
}

fn certificates(options: &Options, name: &str) -> Result<Vec<Certificate<'static>>> {
    let certificate = |item| if let Ok(PemItem::Certificate(found)) = item { Some(found) } else { None };
    let found: Vec<_> = parse_pem(options.required(name)?.as_bytes()).map_while(certificate).collect();
    if found.is_empty() { Err(Options::invalid(name, PEM)) } else { Ok(found) }
}

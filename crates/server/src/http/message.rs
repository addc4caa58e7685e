//! What is said over HTTP, in JSON: a [`Request`] one way, and [`Event`]s the other.

use freshet_value::{Column, Error, Result, SqlState};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

/// The most that a body or a WebSocket message may hold.
pub const MAX_REQUEST_BYTES: usize = 4 << 20;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Request {
    pub query: String,
    /// As they were written, so that a number keeps all of its digits.
    #[serde(default)]
    params: Vec<Box<RawValue>>,
}

impl Request {
    /// The text of each parameter: a string's content, or any other value's JSON.
    pub fn parameters(&self) -> Result<Vec<Option<String>>> {
        let text = |json: &str| match json.as_bytes().first() {
            Some(b'"' | b'n') => decode(json.as_bytes()),
            _ => Ok(Some(json.to_owned())),
        };
        self.params.iter().map(|value| text(value.get())).collect()
    }
}

pub fn decode<T: DeserializeOwned>(json: &[u8]) -> Result<T> {
    serde_json::from_slice(json).map_err(|error| {
        Error::new(SqlState::PROTOCOL_VIOLATION, format!("invalid request: {error}"))
            .with_hint(r#"A request looks like {"query": "SELECT $1::int + 1", "params": [41]}."#)
    })
}

pub fn encode(message: &impl Serialize) -> String {
    serde_json::to_string(message).expect("messages have only strings for keys")
}

/// Each value as PostgreSQL shows it, since a JSON number cannot hold every `int8` or `numeric`.
pub type TextRow = Vec<Option<String>>;

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum Event {
    Columns {
        columns: Vec<Heading>,
    },
    Rows {
        rows: Vec<TextRow>,
        /// About the memory that they take.
        #[serde(skip)]
        bytes: usize,
    },
    Complete {
        tag: String,
    },
    Notice(Report),
    Error(Report),
    /// The last event of every request.
    Ready {
        transaction: &'static str,
        cluster: String,
    },
}

#[derive(Serialize)]
pub struct Heading {
    name: String,
    #[serde(rename = "type")]
    ty: String,
}

impl From<&Column> for Heading {
    fn from(column: &Column) -> Self {
        Self { name: column.name.clone(), ty: column.ty.to_string() }
    }
}

/// An error or a notice.
#[derive(Serialize)]
pub struct Report {
    severity: &'static str,
    code: String,
    message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    detail: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    hint: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    context: Option<String>,
    /// In characters, from one.
    #[serde(skip_serializing_if = "Option::is_none")]
    position: Option<usize>,
}

impl Report {
    /// Has a position only if given the `query` that it points into.
    pub fn new(severity: &'static str, error: &Error, query: Option<&str>) -> Self {
        let before = query.zip(error.position).and_then(|(query, offset)| query.get(..offset));
        Self {
            severity,
            code: error.code.to_string(),
            message: error.message.clone(),
            detail: error.detail.clone(),
            hint: error.hint.clone(),
            context: error.context.clone(),
            position: before.map(|before| before.chars().count() + 1),
        }
    }
}

impl From<Error> for Report {
    fn from(error: Error) -> Self {
        Self::new("error", &error, None)
    }
}

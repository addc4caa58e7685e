//! `POST /api/sql`: one request, in a session of its own, answered whole.

use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::extract::{Extension, Query, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use freshet_coordinator::Coordinator;
use freshet_value::{Error, Result, SqlState};
use serde::Serialize;

use super::conversation::Conversation;
use super::login::Visitor;
use super::message::{self, Event, Heading, MAX_REQUEST_BYTES, Report, TextRow};

const JSON: &str = "application/json";
const BODY_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_RESULT_BYTES: usize = 32 << 20;

#[derive(Default, Serialize)]
struct Answer {
    /// One for each statement that completed.
    results: Vec<Outcome>,
    notices: Vec<Report>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<Report>,
}

#[derive(Default, Serialize)]
struct Outcome {
    tag: String,
    columns: Vec<Heading>,
    rows: Vec<TextRow>,
}

pub async fn post(
    State(coordinator): State<Arc<Coordinator>>,
    Extension(visitor): Extension<Visitor>,
    Query(settings): Query<Vec<(String, String)>>,
    headers: HeaderMap,
    body: Body,
) -> Response {
    let body = match json_body(&headers, body, MAX_REQUEST_BYTES).await {
        Ok(body) => body,
        Err((status, error)) => return refusal(status, error),
    };
    let mut answer = Answer::default();
    if let Err(error) = collect(coordinator, visitor, settings, &body, &mut answer).await {
        if error.code == SqlState::TOO_MANY_CONNECTIONS {
            return refusal(StatusCode::SERVICE_UNAVAILABLE, error);
        }
        answer.error.get_or_insert(error.into());
    }
    respond(if answer.error.is_some() { StatusCode::BAD_REQUEST } else { StatusCode::OK }, &answer)
}

pub async fn json_body(headers: &HeaderMap, body: Body, limit_bytes: usize) -> Result<Bytes, (StatusCode, Error)> {
    // No form can send this type, and a browser asks first before it lets another site's script do so.
    let content_type = headers.get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok()?.split(';').next());
    if !content_type.is_some_and(|name| name.trim().eq_ignore_ascii_case(JSON)) {
        let error = Error::new(SqlState::PROTOCOL_VIOLATION, format!("the Content-Type must be {JSON}"));
        return Err((StatusCode::UNSUPPORTED_MEDIA_TYPE, error));
    }
    let late =
        |_| (StatusCode::REQUEST_TIMEOUT, Error::new(SqlState::PROTOCOL_VIOLATION, "the body did not arrive in time"));
    tokio::time::timeout(BODY_TIMEOUT, axum::body::to_bytes(body, limit_bytes)).await.map_err(late)?.map_err(|_| {
        let message = format!("the body can be at most {limit_bytes} bytes");
        (StatusCode::PAYLOAD_TOO_LARGE, Error::new(SqlState::PROGRAM_LIMIT_EXCEEDED, message))
    })
}

/// The answer to a request that was not run.
pub fn refusal(status: StatusCode, error: Error) -> Response {
    respond(status, &Answer { error: Some(error.into()), ..Answer::default() })
}

pub fn respond(status: StatusCode, answer: &impl Serialize) -> Response {
    (status, [(header::CONTENT_TYPE, JSON), (header::CACHE_CONTROL, "no-store")], message::encode(answer))
        .into_response()
}

async fn collect(
    coordinator: Arc<Coordinator>,
    visitor: Visitor,
    settings: Vec<(String, String)>,
    body: &[u8],
    answer: &mut Answer,
) -> Result<()> {
    let request = message::decode(body)?;
    let conversation = Conversation::open(coordinator, visitor, settings).await?;
    conversation.ask(request)?;
    let termination = conversation.termination();
    tokio::select! {
        outcome = gather(conversation, answer) => outcome,
        reason = termination => Err(reason),
    }
}

async fn gather(mut conversation: Conversation, answer: &mut Answer) -> Result<()> {
    let (mut outcome, mut total_bytes) = (Outcome::default(), 0);
    while total_bytes <= MAX_RESULT_BYTES {
        match conversation.next().await? {
            Event::Columns { columns } => outcome.columns = columns,
            Event::Rows { rows, bytes } => {
                outcome.rows.extend(rows);
                total_bytes += bytes;
            }
            Event::Complete { tag } => answer.results.push(Outcome { tag, ..std::mem::take(&mut outcome) }),
            Event::Notice(notice) => answer.notices.push(notice),
            Event::Error(error) => answer.error = Some(error),
            Event::Ready { transaction: "idle", .. } => return Ok(()),
            Event::Ready { .. } => {
                let message = "the request left a transaction open, so it was rolled back";
                return Err(Error::new(SqlState::ACTIVE_SQL_TRANSACTION, message).with_hint("End it with COMMIT."));
            }
        }
    }
    let message = format!("the results exceed {} MiB", MAX_RESULT_BYTES >> 20);
    Err(Error::new(SqlState::PROGRAM_LIMIT_EXCEEDED, message).with_hint("Add a LIMIT, or use the WebSocket."))
}

//! The WebSocket at `/api/sql`: a session that lasts, streams its rows, and can be cancelled.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::ws::{Message, WebSocket, WebSocketUpgrade};
use axum::extract::{Extension, Query, State};
use axum::response::Response;
use freshet_coordinator::Coordinator;
use freshet_value::{Error, Result, SqlState};
use serde::Deserialize;

use super::conversation::Conversation;
use super::login::Visitor;
use super::message::{self, Event, MAX_REQUEST_BYTES};

/// A cancel misses a statement that has yet to start, so it is repeated until the request ends.
const CANCEL_INTERVAL: Duration = Duration::from_millis(20);
/// Keeps proxies from closing a quiet subscription, and finds the clients that vanished without a word.
const PING_INTERVAL: Duration = Duration::from_secs(30);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Cancel {
    cancel: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Idle,
    Running,
    Cancelling,
}

pub async fn upgrade(
    State(coordinator): State<Arc<Coordinator>>,
    Extension(visitor): Extension<Visitor>,
    Query(settings): Query<Vec<(String, String)>>,
    upgrade: WebSocketUpgrade,
) -> Response {
    upgrade.max_message_size(MAX_REQUEST_BYTES).max_frame_size(MAX_REQUEST_BYTES).on_upgrade(async move |mut socket| {
        if let Err(error) = converse(&mut socket, coordinator, visitor, settings).await {
            // The client may be gone already, and then there is no one to tell.
            let _ = socket.send(Message::text(message::encode(&Event::Error(error.into())))).await;
            let _ = socket.send(Message::Close(None)).await;
        }
    })
}

/// An error is the reason why the session cannot go on.
async fn converse(
    socket: &mut WebSocket,
    coordinator: Arc<Coordinator>,
    visitor: Visitor,
    settings: Vec<(String, String)>,
) -> Result<()> {
    let conversation = Conversation::open(coordinator, visitor, settings).await?;
    let termination = conversation.termination();
    tokio::select! {
        biased;
        reason = termination => Err(reason),
        ended = relay(socket, conversation) => ended,
    }
}

async fn relay(socket: &mut WebSocket, mut conversation: Conversation) -> Result<()> {
    let (mut phase, mut cancels) = (Phase::Idle, tokio::time::interval(CANCEL_INTERVAL));
    cancels.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    loop {
        tokio::select! {
            received = socket.recv() => match received.transpose().map_err(violation)? {
                None => return Ok(()),
                Some(Message::Text(text)) => phase = obey(text.as_bytes(), phase, &conversation)?,
                Some(Message::Binary(_)) => return Err(violation("messages must be text")),
                Some(Message::Ping(_) | Message::Pong(_) | Message::Close(_)) => {}
            },
            event = conversation.next() => {
                let event = event?;
                if matches!(event, Event::Ready { .. }) {
                    phase = Phase::Idle;
                }
                socket.send(Message::text(message::encode(&event))).await.map_err(violation)?;
            }
            _ = cancels.tick(), if phase == Phase::Cancelling => conversation.cancel(),
            () = tokio::time::sleep(PING_INTERVAL) => {
                socket.send(Message::Ping(Default::default())).await.map_err(violation)?;
            }
        }
    }
}

fn obey(json: &[u8], phase: Phase, conversation: &Conversation) -> Result<Phase> {
    match (message::decode(json), phase) {
        (Ok(Cancel { cancel: true }), Phase::Idle) => Ok(Phase::Idle),
        (Ok(Cancel { cancel: true }), _) => Ok(Phase::Cancelling),
        (_, Phase::Idle) => conversation.ask(message::decode(json)?).map(|()| Phase::Running),
        _ => Err(violation("a request is already running").with_hint("Wait for its \"ready\" event, or cancel it.")),
    }
}

fn violation(reason: impl ToString) -> Error {
    Error::new(SqlState::PROTOCOL_VIOLATION, reason.to_string())
}

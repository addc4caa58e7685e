//! A session on a thread of its own, as the asynchronous endpoint sees it: requests go in, and events come out.
//!
//! The queue of events is short, so a slow client holds up only its own session. Dropping the [`Conversation`] is
//! how the session learns that its client has gone.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, TrySendError, sync_channel};

use freshet_coordinator::{Caller, Coordinator, terminated};
use freshet_session::{CancelKey, Client, Format, Notice, Session, TransactionStatus};
use freshet_value::{Arena, Column, Datum, Error, Result, Row, SqlState, TimeZone, row, text};
use tokio::sync::{Notify, Semaphore, mpsc, oneshot};

use super::login::{Login, Visitor};
use super::message::{Event, Heading, Report, Request, TextRow};

const MAX_SESSIONS: usize = 128;
const QUEUED_EVENTS: usize = 8;
const BATCH_BYTES: usize = 64 << 10;

static FREE_SESSIONS: Semaphore = Semaphore::const_new(MAX_SESSIONS);

pub struct Conversation {
    coordinator: Arc<Coordinator>,
    cancel_key: CancelKey,
    requests: SyncSender<Request>,
    /// An error is the reason why the session has ended.
    events: mpsc::Receiver<Result<Event>>,
    hung_up: Arc<Notify>,
    login: Option<Login>,
}

impl Conversation {
    pub async fn open(
        coordinator: Arc<Coordinator>,
        visitor: Visitor,
        settings: Vec<(String, String)>,
    ) -> Result<Self> {
        let permit = FREE_SESSIONS.try_acquire().map_err(|_| {
            Error::new(SqlState::TOO_MANY_CONNECTIONS, "sorry, too many clients already")
                .with_hint(format!("The limit is {MAX_SESSIONS} sessions over HTTP. Close idle WebSockets."))
        })?;
        let (requests, incoming) = sync_channel(1);
        let (outgoing, events) = mpsc::channel(QUEUED_EVENTS);
        let (announce, opened) = oneshot::channel();
        let (shared, hung_up) = (coordinator.clone(), Arc::new(Notify::new()));
        let bell = hung_up.clone();
        let caller =
            Caller { user: visitor.user, address: Some(visitor.address), hang_up: Box::new(move || bell.notify_one()) };
        freshet_coordinator::spawn("http-session", move || {
            let _permit = permit;
            let session = Session::open(shared, caller, &settings);
            announce.send(session.as_ref().map(Session::cancel_key).map_err(Error::clone)).ok()?;
            let (mut session, mut client) = (session.ok()?, Events { outgoing, rows: Vec::new(), bytes: 0 });
            loop {
                match next_request(&session, &incoming)? {
                    Ok(request) => answer(&mut session, &request, &mut client).ok()?,
                    Err(reason) => {
                        drop(session);
                        return client.outgoing.blocking_send(Err(reason)).ok();
                    }
                }
            }
        })?;
        let cancel_key = opened.await.map_err(|_| ended())??;
        Ok(Self { coordinator, cancel_key, requests, events, hung_up, login: visitor.login })
    }

    /// The request before must have had its `Ready`.
    pub fn ask(&self, request: Request) -> Result<()> {
        self.login.as_ref().map(Login::check).transpose()?;
        match self.requests.try_send(request) {
            Err(TrySendError::Full(_)) => Err(Error::internal("a request came before the last had begun")),
            // If the session has ended, its next event says why.
            Ok(()) | Err(TrySendError::Disconnected(_)) => Ok(()),
        }
    }

    pub async fn next(&mut self) -> Result<Event> {
        self.events.recv().await.ok_or_else(ended)?
    }

    /// Gives the reason, once another session has terminated this one, or its login has ended.
    pub fn termination(&self) -> impl Future<Output = Error> + use<> {
        let (hung_up, login) = (self.hung_up.clone(), self.login.clone());
        async move {
            tokio::select! {
                () = hung_up.notified() => terminated(),
                Some(reason) = async { Some(login?.end().await) } => reason,
            }
        }
    }

    /// Has no effect on a statement that has yet to start.
    pub fn cancel(&self) {
        self.coordinator.sessions.cancel(self.cancel_key);
    }
}

fn ended() -> Error {
    Error::internal("the session ended unexpectedly")
}

/// Nothing if the client has gone, and an error if it has been idle for too long.
fn next_request(session: &Session, incoming: &Receiver<Request>) -> Option<Result<Request>> {
    let Some((limit, overdue)) = session.idle_limit() else { return incoming.recv().ok().map(Ok) };
    match incoming.recv_timeout(limit) {
        Ok(request) => Some(Ok(request)),
        Err(RecvTimeoutError::Timeout) => Some(Err(overdue)),
        Err(RecvTimeoutError::Disconnected) => None,
    }
}

/// Fails only if the client has gone.
fn answer(session: &mut Session, request: &Request, client: &mut Events) -> Result<()> {
    if let Err(error) = run(session, request, client) {
        session.fail();
        client.send(Event::Error(Report::new("error", &error, Some(&request.query))))?;
    }
    let transaction = match session.rest() {
        TransactionStatus::Idle => "idle",
        TransactionStatus::Open => "open",
        TransactionStatus::Failed => "failed",
    };
    client.send(Event::Ready { transaction, cluster: session.cluster().to_owned() })
}

fn run(session: &mut Session, request: &Request, client: &mut Events) -> Result<()> {
    // JSON can spell a NUL, which no text may hold.
    text::from_utf8(request.query.as_bytes())?;
    let values = request.parameters()?;
    if values.is_empty() {
        return session.simple_query(&request.query, client);
    }
    session.prepare("", &request.query, Vec::new())?;
    let description = session.describe_statement("")?;
    let (given, required) = (values.len(), description.parameters.len());
    if given != required {
        let message = format!("the request supplies {given} parameters, but the statement requires {required}");
        return Err(Error::new(SqlState::PROTOCOL_VIOLATION, message));
    }
    let (arena, mut parameters) = (Arena::new(), Row::default());
    for (index, (value, ty)) in values.iter().zip(&description.parameters).enumerate() {
        let datum = value.as_ref().map_or(Ok(Datum::Null), |value| {
            text::parse(text::from_utf8(value.as_bytes())?, ty, session.time_zone(), &arena)
        });
        parameters.push(datum.map_err(|error| error.with_context(format!("parameter ${}", index + 1)))?);
    }
    session.bind("", "", parameters, &[])?;
    description.columns.as_deref().map_or(Ok(()), |columns| client.describe(columns))?;
    session.execute("", None, true, client)?;
    session.sync()
}

/// The client as the session sees it. Rows wait here until there is a batch, or something else to say.
struct Events {
    outgoing: mpsc::Sender<Result<Event>>,
    rows: Vec<TextRow>,
    bytes: usize,
}

impl Events {
    fn send(&mut self, event: Event) -> Result<()> {
        self.flush()?;
        self.outgoing
            .blocking_send(Ok(event))
            .map_err(|_| Error::new(SqlState::CONNECTION_FAILURE, "the client has gone"))
    }
}

impl Client for Events {
    fn describe(&mut self, columns: &[Column]) -> Result<()> {
        self.send(Event::Columns { columns: columns.iter().map(Heading::from).collect() })
    }

    fn row(&mut self, packed: &[u8], columns: &[Column], _: &[Format], zone: &TimeZone) -> Result<()> {
        let show = |(datum, column): (Datum, &Column)| {
            (!matches!(datum, Datum::Null)).then(|| {
                let mut shown = Vec::new();
                text::format(datum, &column.ty, zone, &mut shown);
                String::from_utf8_lossy(&shown).into_owned()
            })
        };
        let values: TextRow = row::iter(packed).zip(columns).map(show).collect();
        let text_bytes: usize = values.iter().flatten().map(String::len).sum();
        self.bytes += size_of::<TextRow>() + size_of_val(values.as_slice()) + text_bytes;
        self.rows.push(values);
        if self.bytes >= BATCH_BYTES { self.flush() } else { Ok(()) }
    }

    fn complete(&mut self, tag: &str) -> Result<()> {
        self.send(Event::Complete { tag: tag.to_owned() })
    }

    fn suspend(&mut self) -> Result<()> {
        Err(Error::internal("a statement with no row limit was suspended"))
    }

    fn empty(&mut self) -> Result<()> {
        Ok(())
    }

    fn notice(&mut self, notice: &Notice) -> Result<()> {
        self.send(Event::Notice(match notice {
            Notice::Info(notice) => Report::new("notice", notice, None),
            Notice::Warning(warning) => Report::new("warning", warning, None),
        }))
    }

    fn flush(&mut self) -> Result<()> {
        if self.rows.is_empty() {
            return Ok(());
        }
        let (rows, bytes) = (std::mem::take(&mut self.rows), std::mem::take(&mut self.bytes));
        self.send(Event::Rows { rows, bytes })
    }

    fn is_gone(&self) -> bool {
        self.outgoing.is_closed()
    }
}

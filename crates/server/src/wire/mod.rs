//! PostgreSQL's protocol, version 3: one blocking thread for each connection.
//!
//! `input`, `requests` and `output` know the messages' bytes, `startup`, `login` and `connection` their order, and
//! `socket` is the client as a session sees it. Nothing here knows SQL.

mod connection;
mod dry_run;
mod input;
mod login;
mod output;
mod requests;
mod socket;
mod startup;
mod transport;

use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::Duration;

use freshet_coordinator::Caller;
use freshet_session::Session;
use freshet_value::{Error, Result, SqlState};

use self::connection::Connection;
pub use self::dry_run::dry_run;
use self::output::{Output, Severity};
use self::socket::Socket;
use self::startup::Request;
use self::transport::Transport;
use crate::access::Gate;

const MAX_SESSIONS: usize = 1000;

/// More than there are sessions, so that a full server still takes cancel requests.
const MAX_CONNECTIONS: usize = MAX_SESSIONS + 100;

/// Room to plan and evaluate the deepest statement that parses. Only the pages that are touched cost memory.
const STACK_BYTES: usize = 256 << 20;

/// The pause after a failure to accept, which would repeat at once while there are no file descriptors.
const ACCEPT_BACKOFF: Duration = Duration::from_millis(100);

/// Serves `listener` from a new thread, for as long as the process lives.
pub fn serve(listener: TcpListener, gate: Arc<Gate>) -> Result<()> {
    let (connections, sessions) = (Quota::new(MAX_CONNECTIONS), Quota::new(MAX_SESSIONS));
    thread::Builder::new().name("sql-listener".into()).spawn(move || {
        for stream in listener.incoming() {
            let admitted = stream.map_err(Error::from).and_then(|stream| match connections.take() {
                Ok(permit) => spawn(stream, permit, gate.clone(), sessions.clone()),
                Err(error) => {
                    say_goodbye(&mut Output::new(&stream), &error);
                    Ok(())
                }
            });
            if let Err(error) = admitted {
                tracing::warn!(%error, "cannot accept a SQL connection");
                thread::sleep(ACCEPT_BACKOFF);
            }
        }
    })?;
    Ok(())
}

fn spawn(stream: TcpStream, permit: Permit, gate: Arc<Gate>, sessions: Arc<Quota>) -> Result<()> {
    thread::Builder::new().name("session".into()).stack_size(STACK_BYTES).spawn(move || {
        let _permit = permit;
        let transport = Transport::new(stream);
        let mut socket = Socket::new(&transport);
        let outcome = panic::catch_unwind(AssertUnwindSafe(|| converse(&transport, &mut socket, &gate, &sessions)));
        if let Err(error) = outcome.unwrap_or_else(|_| Err(Error::internal("the session panicked"))) {
            tracing::debug!(%error, "closing a SQL connection");
            say_goodbye(&mut socket.output, &error);
        }
    })?;
    Ok(())
}

/// A connection's whole life. An error is the reason why it cannot go on.
fn converse(transport: &Transport, socket: &mut Socket, gate: &Gate, sessions: &Arc<Quota>) -> Result<()> {
    transport.tcp.set_nodelay(true)?;
    rustix::net::sockopt::set_socket_keepalive(&transport.tcp, true).map_err(std::io::Error::from)?;
    gate.tls.iter().try_for_each(|tls| transport.encrypt_if_direct(tls))?;
    let encrypt = gate.tls.as_ref().filter(|_| !transport.is_encrypted()).map(|tls| || transport.encrypt(tls));
    match startup::read_request(transport, &mut socket.output, encrypt)? {
        Request::Cancel(key) => {
            gate.coordinator.sessions.cancel(key);
            Ok(())
        }
        Request::Session(name, parameters) => {
            let user = login::log_in(gate, &name, transport, &mut socket.output)?;
            transport.set_deadline(None)?;
            let _permit = sessions.take()?;
            let caller =
                Caller { user, address: Some(transport.tcp.peer_addr()?), hang_up: Box::new(transport.hang_up()) };
            Connection::new(Session::open(gate.coordinator.clone(), caller, &parameters)?, socket).run()
        }
    }
}

fn say_goodbye(output: &mut Output<impl Write>, reason: &Error) {
    // The client may be gone already, and then there is no one to tell.
    let _ = output.report(Severity::Fatal, reason, None).and_then(|()| output.flush());
}

fn violation(message: impl Into<String>) -> Error {
    Error::new(SqlState::PROTOCOL_VIOLATION, message)
}

/// A limit on how many clients hold a `Permit` at once.
struct Quota {
    free: AtomicUsize,
}

struct Permit(Arc<Quota>);

impl Quota {
    fn new(limit: usize) -> Arc<Self> {
        Arc::new(Self { free: AtomicUsize::new(limit) })
    }

    fn take(self: &Arc<Self>) -> Result<Permit> {
        match self.free.try_update(Ordering::Relaxed, Ordering::Relaxed, |free| free.checked_sub(1)) {
            Ok(_) => Ok(Permit(self.clone())),
            Err(_) => Err(Error::new(SqlState::TOO_MANY_CONNECTIONS, "sorry, too many clients already")
                .with_hint(format!("The limit is {MAX_SESSIONS} sessions. Close idle ones, or use a pool."))),
        }
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.0.free.fetch_add(1, Ordering::Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dropped_permit_makes_room() {
        let quota = Quota::new(1);
        let permit = quota.take();
        assert_eq!(quota.take().err().map(|error| error.code), Some(SqlState::TOO_MANY_CONNECTIONS));
        drop(permit);
        assert!(quota.take().is_ok());
    }
}

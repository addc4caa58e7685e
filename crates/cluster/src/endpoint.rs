//! Queries to replicas, each over a connection of its own, so that a slow reader holds up no one else.

use std::io::{ErrorKind, Read};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use freshet_protocol::{Answer, Channel, Purpose, Query, Tokens, frame};
use freshet_value::Result;
use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, Timespec};

const MAX_IDLE_CONNECTIONS: usize = 64;
const CONNECT_TIMEOUT: Duration = Duration::from_millis(500);
const TASK_GREETING_TIMEOUT: Duration = Duration::from_secs(5);
const READ_BYTES: usize = 64 << 10;

/// Where one incarnation of a replica takes queries.
pub struct Endpoint {
    address: SocketAddr,
    tokens: Tokens,
    idle: Mutex<Vec<Connection>>,
}

struct Connection {
    channel: Channel,
    /// Zeroed once; only `..filled` holds data.
    input: Vec<u8>,
    filled: usize,
    /// Whether the replica's token has come. No one waits for it, since a frozen replica would hold up a race.
    is_trusted: bool,
}

impl Endpoint {
    pub(crate) fn new(address: SocketAddr, tokens: Tokens) -> Self {
        Self { address, tokens, idle: Mutex::default() }
    }

    /// A blocking connection, on which the replica expects a connector task.
    pub fn open_task(&self) -> Result<Channel> {
        self.tokens.connect(self.address, Purpose::Task, TASK_GREETING_TIMEOUT)
    }

    fn connect(&self) -> Result<Connection> {
        if let Some(connection) = self.idle.lock().pop() {
            return Ok(connection);
        }
        let channel = self.tokens.call(self.address, Purpose::Queries, CONNECT_TIMEOUT)?;
        channel.socket().set_nonblocking(true)?;
        Ok(Connection { channel, input: vec![0; READ_BYTES], filled: 0, is_trusted: false })
    }
}

/// One query at one replica. Dropping it before the last answer cancels the query.
struct Attempt {
    endpoint: Arc<Endpoint>,
    connection: Connection,
    /// How much of the request has been sent.
    sent: usize,
}

impl Attempt {
    fn has_more_to_send(&self, request: &[u8]) -> bool {
        self.connection.is_trusted && self.sent < request.len()
    }

    fn send(&mut self, request: &[u8]) -> Result<()> {
        match self.connection.channel.try_write(&request[self.sent..]) {
            Ok(sent) => self.sent += sent,
            Err(error) if is_passing(&error) => {}
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }

    fn receive(&mut self) -> Result<()> {
        let Connection { channel, input, filled, is_trusted } = &mut self.connection;
        if *filled == input.len() {
            input.resize(2 * input.len(), 0);
        }
        match channel.read(&mut input[*filled..]) {
            Ok(0) => return Err(std::io::Error::from(ErrorKind::UnexpectedEof).into()),
            Ok(count) => *filled += count,
            Err(error) if is_passing(&error) => {}
            Err(error) => return Err(error.into()),
        }
        if !*is_trusted && *filled >= self.endpoint.tokens.replica.len() {
            self.endpoint.tokens.check_replica(&input[..*filled])?;
            (*is_trusted, *filled) = (true, 0);
        }
        Ok(())
    }

    /// The length of the first frame, if all of it has arrived.
    fn whole_frame(&self) -> Option<usize> {
        let received = &self.connection.input[..self.connection.filled];
        let length = 4 + u32::from_le_bytes(*received.first_chunk()?) as usize;
        (self.connection.is_trusted && received.len() >= length).then_some(length)
    }
}

fn is_passing(error: &std::io::Error) -> bool {
    matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted)
}

/// One query at any number of replicas. The first to answer wins, and the others are cancelled.
pub struct Race {
    request: Vec<u8>,
    attempts: Vec<Attempt>,
}

/// What [`Race::next`] found.
pub enum Answers {
    Answer(Answer),
    /// The time was up.
    Pending,
    /// No replica that was asked is left.
    Lost,
}

impl Race {
    pub fn new(query: &Query) -> Result<Self> {
        let mut request = Vec::with_capacity(512);
        frame::encode(query, &mut request)?;
        Ok(Self { request, attempts: Vec::new() })
    }

    /// The replicas that are working on the query: after an answer, the winner alone.
    pub fn entrants(&self) -> impl Iterator<Item = &Arc<Endpoint>> {
        self.attempts.iter().map(|attempt| &attempt.endpoint)
    }

    /// Asks one more replica. Not to be called after an answer.
    pub fn enter(&mut self, endpoint: Arc<Endpoint>) -> Result<()> {
        let mut attempt = Attempt { connection: endpoint.connect()?, endpoint, sent: 0 };
        if attempt.has_more_to_send(&self.request) {
            attempt.send(&self.request)?;
        }
        self.attempts.push(attempt);
        Ok(())
    }

    pub fn next(&mut self, timeout: Duration) -> Result<Answers> {
        loop {
            if let Some(winner) = self.attempts.iter().position(|attempt| attempt.whole_frame().is_some()) {
                self.attempts.swap(0, winner);
                self.attempts.truncate(1);
                return self.take_answer();
            }
            if self.attempts.is_empty() {
                return Ok(Answers::Lost);
            }
            if !self.wait(timeout)? {
                return Ok(Answers::Pending);
            }
            let request = &self.request;
            self.attempts.retain_mut(|attempt| {
                if attempt.has_more_to_send(request) { attempt.send(request) } else { attempt.receive() }.is_ok()
            });
        }
    }

    /// Returns the connection for the next query to use. To be called after the last answer.
    pub fn finish(mut self) {
        if let Some(Attempt { endpoint, mut connection, .. }) = self.attempts.pop() {
            connection.input.truncate(READ_BYTES);
            connection.input.shrink_to_fit();
            let mut idle = endpoint.idle.lock();
            if idle.len() < MAX_IDLE_CONNECTIONS {
                idle.push(connection);
            }
        }
    }

    fn take_answer(&mut self) -> Result<Answers> {
        let length = self.attempts[0].whole_frame().unwrap_or(0);
        let Connection { input, filled, .. } = &mut self.attempts[0].connection;
        let answer = frame::read(&mut &input[..length])?;
        input.copy_within(length..*filled, 0);
        *filled -= length;
        Ok(answer.map_or(Answers::Lost, Answers::Answer))
    }

    /// Whether a socket became ready in time.
    fn wait(&self, timeout: Duration) -> Result<bool> {
        if self.attempts.iter().any(|attempt| attempt.connection.channel.has_decrypted_bytes()) {
            return Ok(true);
        }
        let awaited =
            |attempt: &Attempt| if attempt.has_more_to_send(&self.request) { PollFlags::OUT } else { PollFlags::IN };
        let mut sockets: Vec<_> = self
            .attempts
            .iter()
            .map(|attempt| PollFd::new(attempt.connection.channel.socket(), awaited(attempt)))
            .collect();
        match rustix::event::poll(&mut sockets, Timespec::try_from(timeout).ok().as_ref()) {
            Ok(ready) => Ok(ready > 0),
            Err(rustix::io::Errno::INTR) => Ok(false),
            Err(error) => Err(std::io::Error::from(error).into()),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::net::TcpListener;

    use freshet_protocol::Hello;

    use super::*;

    #[test]
    fn a_peer_without_the_replicas_token_is_sent_no_query_and_no_task() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let tokens = Tokens { server: "server".into(), replica: "replica".into(), encryption_key: None };
        let endpoint = Arc::new(Endpoint::new(listener.local_addr().unwrap(), tokens));
        let stranger = std::thread::spawn(move || {
            [(); 2].map(|()| {
                let mut socket = listener.accept().unwrap().0;
                frame::read::<Hello>(&mut socket).unwrap();
                socket.write_all(b"mistake").unwrap();
                socket.read(&mut [0]).unwrap()
            })
        });
        assert!(endpoint.open_task().is_err());
        let mut race = Race { request: b"a query".into(), attempts: Vec::new() };
        race.enter(endpoint).unwrap();
        assert!(matches!(race.next(Duration::from_secs(60)), Ok(Answers::Lost)));
        assert_eq!(stranger.join().unwrap(), [0, 0]);
    }
}

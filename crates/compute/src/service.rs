//! A replica as a process: its standard streams, its listening socket, and a thread for each connection.

use std::cell::Cell;
use std::io::{self, BufReader, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use freshet_query::Rows;
use freshet_value::{Error, Result, SqlState};
use parking_lot::Mutex;
use rustix::io::Errno;
use rustix::net::{RecvFlags, recv};

use crate::protocol::{Answer, Hello, Query, ReplicaConfig, Report};
use crate::{Replica, THREAD_STACK_BYTES, Tokens, frame, memory};

/// A connection has this long, and this many bytes, to say who it is.
const HELLO_TIMEOUT: Duration = Duration::from_secs(10);
const HELLO_BYTES: u64 = 4096;
/// An answer is sent in parts of about this size.
const ANSWER_BYTES: usize = 64 << 10;
/// How often a running query looks whether its connection is still open.
const CANCEL_CHECK_INTERVAL: Duration = Duration::from_millis(10);
/// How long to leave the listener alone when it fails, as it does while there are too many open files.
const ACCEPT_BACKOFF: Duration = Duration::from_millis(50);

/// Serves as a replica: reads a framed [`ReplicaConfig`] from standard input, and prints the address it listens on.
/// Returns when the control connection ends or standard input closes. The caller is then to end the process.
pub fn run_replica() -> Result<()> {
    let config = frame::read(&mut io::stdin())?;
    let config = config.ok_or_else(|| Error::internal("a replica is started by the server, which configures it"))?;
    memory::enforce(&config);
    let service = Service::start(&config)?;
    let ended = service.end.clone();
    spawn("stdin", move || {
        let _ = ended.try_send(io::copy(&mut io::stdin(), &mut io::sink()).map(drop).map_err(Error::from));
    })?;
    writeln!(io::stdout(), "{}", service.address)?;
    io::stdout().flush()?;
    service.wait()
}

/// A replica that listens on loopback.
pub struct Service {
    pub address: SocketAddr,
    end: SyncSender<Result<()>>,
    ended: Receiver<Result<()>>,
}

/// What the connections share.
struct Shared {
    replica: Replica,
    tokens: Tokens,
    /// Where reports are written.
    control: Arc<OnceLock<Mutex<TcpStream>>>,
    end: SyncSender<Result<()>>,
}

fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    thread::Builder::new().name(name.into()).stack_size(THREAD_STACK_BYTES).spawn(work).map(drop)
}

impl Service {
    /// Its threads last as long as the process.
    pub fn start(config: &ReplicaConfig) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let (address, (end, ended)) = (listener.local_addr()?, sync_channel(1));
        let control = Arc::new(OnceLock::<Mutex<TcpStream>>::new());
        let (reports, failed) = (control.clone(), end.clone());
        let replica = Replica::start(config, move |report: Report| {
            let Some(stream) = reports.get() else { return };
            let mut message = Vec::new();
            let sent =
                frame::encode(&[report][..], &mut message).and_then(|()| Ok(stream.lock().write_all(&message)?));
            if sent.is_err() {
                let _ = failed.try_send(sent);
            }
        })?;
        let shared = Arc::new(Shared { replica, tokens: config.tokens.clone(), control, end: end.clone() });
        spawn("listener", move || {
            for stream in listener.incoming() {
                let shared = shared.clone();
                if let Err(error) = stream.and_then(|stream| spawn("connection", move || shared.serve(&stream))) {
                    tracing::warn!(%error, "could not accept a connection");
                    thread::sleep(ACCEPT_BACKOFF);
                }
            }
        })?;
        Ok(Self { address, end, ended })
    }

    /// Returns when the control connection has ended.
    pub fn wait(self) -> Result<()> {
        // A server that leaves with reports unread breaks the connection, which is no fault of the replica's.
        self.ended
            .recv()
            .unwrap_or(Ok(()))
            .or_else(|end| if end.code == SqlState::IO_ERROR { Ok(()) } else { Err(end) })
    }
}

impl Shared {
    fn serve(self: &Arc<Self>, stream: &TcpStream) {
        let mut reader = BufReader::with_capacity(ANSWER_BYTES, stream);
        let served = self.greet(&mut reader).and_then(|hello| match hello {
            Hello::Control { .. } => self.serve_control(&mut reader),
            Hello::Queries { .. } => self.serve_queries(&mut reader),
            Hello::Task { .. } => crate::tasks::serve(&mut reader, &self.replica.blobs),
        });
        if let Err(error) = served {
            tracing::debug!(%error, "a connection ended");
        }
    }

    fn greet(&self, reader: &mut BufReader<&TcpStream>) -> Result<Hello> {
        let stream = *reader.get_ref();
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(HELLO_TIMEOUT))?;
        let hello = frame::read(&mut io::Read::take(reader, HELLO_BYTES))?;
        stream.set_read_timeout(None)?;
        let hello: Hello = hello.ok_or_else(|| Error::new(SqlState::PROTOCOL_VIOLATION, "the peer said nothing"))?;
        let (Hello::Control { token } | Hello::Queries { token } | Hello::Task { token }) = &hello;
        self.tokens.check_server(token)?;
        (&*stream).write_all(self.tokens.replica.as_bytes())?;
        Ok(hello)
    }

    fn serve_control(self: &Arc<Self>, reader: &mut BufReader<&TcpStream>) -> Result<()> {
        if self.control.set(Mutex::new(reader.get_ref().try_clone()?)).is_err() {
            return Err(Error::new(SqlState::PROTOCOL_VIOLATION, "the replica already has a control connection"));
        }
        let shared = self.clone();
        spawn("accountant", move || shared.replica.keep_accounts())?;
        let mut commands = std::iter::from_fn(|| frame::read(reader).transpose());
        let ended = commands.try_for_each(|commands| commands.map(|commands| self.replica.command(commands)));
        let _ = self.end.try_send(ended);
        Ok(())
    }

    fn serve_queries(&self, reader: &mut BufReader<&TcpStream>) -> Result<()> {
        let mut stream = *reader.get_ref();
        while let Some(query) = frame::read(reader)? {
            let answer = catch_unwind(AssertUnwindSafe(|| self.answer(query, stream)));
            let answer = answer.unwrap_or_else(|_| Err(Error::internal("the query made the replica panic")));
            frame::write(&mut stream, &Answer::Done(answer))?;
        }
        Ok(())
    }

    /// Sends all but the last part of the answer.
    fn answer(&self, query: Query, stream: &TcpStream) -> Result<Rows> {
        let checked = Cell::new(Instant::now());
        let interrupt = || {
            if checked.get().elapsed() < CANCEL_CHECK_INTERVAL {
                return Ok(());
            }
            checked.set(Instant::now());
            match recv(stream, &mut [0_u8][..], RecvFlags::PEEK | RecvFlags::DONTWAIT) {
                Ok((1.., _)) | Err(Errno::AGAIN | Errno::INTR) => Ok(()),
                _ => Err(Error::new(SqlState::QUERY_CANCELED, "the query's connection was closed")),
            }
        };
        let mut rows = Rows::new();
        self.replica.query(query, &interrupt, &mut |row, count| {
            rows.push(row, count);
            if rows.bytes() < ANSWER_BYTES {
                return Ok(());
            }
            frame::write(&mut &*stream, &Answer::Rows(std::mem::take(&mut rows)))
        })?;
        Ok(rows)
    }
}

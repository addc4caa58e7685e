//! A connection to a replica's process. Between hosts it is TLS 1.3 under a key that both ends have, so there are no
//! certificates.
//!
//! Like a `TcpStream`, it can be read by one thread while another writes. OpenSSL allows one call at a time, so it is
//! never left to wait: a thread waits on the socket itself, without the lock, and so keeps to the socket's timeouts.

use std::io::{self, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::sync::Arc;

use freshet_value::{Error, Result};
use openssl::error::ErrorStack;
use openssl::ssl::{Ssl, SslContext, SslMethod, SslMode, SslStream, SslVerifyMode, SslVersion};
use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::net::{RecvFlags, SendFlags, recv, send};

pub(crate) type Key = [u8; 32];

/// TLS wants the key to have a name.
const KEY_NAME: &[u8] = b"freshet\0";

/// Its clones are the same connection.
#[derive(Clone)]
pub struct Channel {
    socket: Arc<TcpStream>,
    tls: Option<Arc<Mutex<Tls>>>,
}

struct Tls {
    stream: SslStream<NonBlocking>,
    /// What the caller says first, while it waits for the handshake.
    greeting: Vec<u8>,
}

impl Channel {
    /// The caller's end. It does not wait for the other, so `greeting` may be sent only during a read. Nothing may be
    /// written until something has been read.
    pub(crate) fn call(socket: TcpStream, key: Option<Key>, greeting: Vec<u8>) -> Result<Self> {
        let channel = Self::new(socket, key, |ssl| {
            // No authority is trusted, so a listener that offers a certificate in place of the key is refused.
            ssl.set_verify(SslVerifyMode::PEER);
            ssl.set_connect_state();
        })?;
        let Some(tls) = &channel.tls else { return Ok((&channel).write_all(&greeting).map(|()| channel)?) };
        let mut tls = tls.lock();
        tls.greeting = greeting;
        let greeted = tls.greet();
        drop(tls);
        match greeted {
            Err(error) if error.kind() != ErrorKind::WouldBlock => Err(error.into()),
            _ => Ok(channel),
        }
    }

    /// The listener's end, which reads first. It has no certificate, so only a caller with the key gets through.
    pub(crate) fn answer(socket: TcpStream, key: Option<Key>) -> Result<Self> {
        Self::new(socket, key, |ssl| ssl.set_accept_state())
    }

    fn new(socket: TcpStream, key: Option<Key>, take_side: fn(&mut Ssl)) -> Result<Self> {
        let socket = Arc::new(socket);
        let encrypt = |key| -> Result<_, ErrorStack> {
            let context = context(key)?;
            let mut ssl = Ssl::new(&context)?;
            take_side(&mut ssl);
            let stream = SslStream::new(ssl, NonBlocking(socket.clone()))?;
            Ok(Arc::new(Mutex::new(Tls { stream, greeting: Vec::new() })))
        };
        Ok(Self { tls: key.map(encrypt).transpose().map_err(Error::internal)?, socket })
    }

    /// For its timeouts, for polling and for shutting it down. Not for reading or writing.
    pub fn socket(&self) -> &TcpStream {
        &self.socket
    }

    /// Whether there is something to read that polling the socket would not show.
    pub fn has_decrypted_bytes(&self) -> bool {
        self.tls.as_ref().is_some_and(|tls| tls.lock().stream.ssl().pending() > 0)
    }

    /// Never waits. The next write must start with the bytes that this one did not take.
    pub fn try_write(&self, bytes: &[u8]) -> io::Result<usize> {
        match &self.tls {
            Some(tls) => tls.lock().stream.write(bytes),
            None => send_now(&self.socket, bytes),
        }
    }

    fn await_room(&self) -> io::Result<()> {
        let timeout = self.socket.write_timeout()?.and_then(|timeout| Timespec::try_from(timeout).ok());
        let ready = poll(&mut [PollFd::new(&self.socket, PollFlags::OUT)], timeout.as_ref())?;
        if ready > 0 { Ok(()) } else { Err(ErrorKind::WouldBlock.into()) }
    }
}

fn context(key: Key) -> Result<SslContext, ErrorStack> {
    let mut builder = SslContext::builder(SslMethod::tls())?;
    builder.set_min_proto_version(Some(SslVersion::TLS1_3))?;
    // OpenSSL takes a key that is given this way to be for SHA-256.
    builder.set_ciphersuites("TLS_AES_128_GCM_SHA256")?;
    builder.set_num_tickets(0)?;
    builder.set_mode(SslMode::ENABLE_PARTIAL_WRITE | SslMode::ACCEPT_MOVING_WRITE_BUFFER);
    builder.set_psk_server_callback(move |_, _, mut out| Ok(out.write(&key).unwrap_or(0)));
    builder.set_psk_client_callback(move |_, _, mut name, mut out| {
        Ok(name.write_all(KEY_NAME).and_then(|()| out.write(&key)).unwrap_or(0))
    });
    Ok(builder.build())
}

impl Tls {
    fn greet(&mut self) -> io::Result<()> {
        while !self.greeting.is_empty() {
            let sent = self.stream.write(&self.greeting)?;
            self.greeting.drain(..sent);
        }
        Ok(())
    }

    fn try_read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        self.greet().and_then(|()| self.stream.read(bytes))
    }
}

impl Read for &Channel {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let Some(tls) = &self.tls else { return self.socket().read(bytes) };
        loop {
            let outcome = tls.lock().try_read(bytes);
            if !outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::WouldBlock) {
                return outcome;
            } else if self.socket.peek(&mut [0])? == 0 {
                return Ok(0);
            }
        }
    }
}

impl Write for &Channel {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.tls.is_none() {
            return self.socket().write(bytes);
        }
        loop {
            match self.try_write(bytes) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => self.await_room()?,
                outcome => return outcome,
            }
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Read for Channel {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        (&*self).read(bytes)
    }
}

impl Write for Channel {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        (&*self).write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The socket as OpenSSL has it.
struct NonBlocking(Arc<TcpStream>);

fn send_now(socket: &TcpStream, bytes: &[u8]) -> io::Result<usize> {
    Ok(send(socket, bytes, SendFlags::DONTWAIT | SendFlags::NOSIGNAL)?)
}

impl Read for NonBlocking {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        match recv(&self.0, bytes, RecvFlags::DONTWAIT)? {
            // Told of the end, OpenSSL would close the other direction too. Frames show a stream that was cut short.
            (0, _) => Err(ErrorKind::WouldBlock.into()),
            (count, _) => Ok(count),
        }
    }
}

impl Write for NonBlocking {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        send_now(&self.0, bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

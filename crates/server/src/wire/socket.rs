//! The two directions of a connection, as the `Client` that a session answers.

use std::time::{Duration, Instant};

use freshet_session::{Client, Format, Notice};
use freshet_value::{Column, Error, Result, SqlState, TimeZone};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::input::{Fields, Input};
use super::output::{CopyDirection, Output, Severity, Signal};
use super::transport::Transport;
use super::violation;

/// Linux reports a hang-up even behind unread data, such as a client's parting Terminate.
#[cfg(target_os = "linux")]
const HANG_UP: PollFlags = PollFlags::RDHUP;
#[cfg(not(target_os = "linux"))]
const HANG_UP: PollFlags = PollFlags::HUP;

pub(super) struct Socket<'a> {
    stream: &'a Transport,
    pub input: Input<&'a Transport>,
    pub output: Output<&'a Transport>,
    /// The client broke off a COPY with something that has no place in one, so nothing after it can be trusted.
    pub out_of_step: bool,
}

impl<'a> Socket<'a> {
    pub fn new(stream: &'a Transport) -> Self {
        Self { stream, input: Input::new(stream), output: Output::new(stream), out_of_step: false }
    }

    /// Moves to the next message, and gives its tag; or fails with `overdue` if none has come within `limit`.
    pub fn next_message_within(&mut self, limit: Duration, overdue: Error) -> Result<u8> {
        let deadline = Instant::now() + limit;
        self.stream.set_deadline(Some(deadline))?;
        let arrived = self.input.next_message();
        self.stream.set_deadline(None)?;
        arrived.map_err(|error| if Instant::now() >= deadline { overdue } else { error })
    }

    fn copy_failure(&mut self) -> Result<Error> {
        let mut body = Vec::new();
        self.input.read_body(&mut body)?;
        Ok(Error::new(SqlState::QUERY_CANCELED, format!("COPY from stdin failed: {}", Fields(&body).string()?)))
    }
}

impl Client for Socket<'_> {
    fn describe(&mut self, columns: &[Column]) -> Result<()> {
        self.output.describe_rows(Some(columns), &[])
    }

    fn row(&mut self, row: &[u8], columns: &[Column], formats: &[Format], zone: &TimeZone) -> Result<()> {
        self.output.row(row, columns, formats, zone)
    }

    fn complete(&mut self, tag: &str) -> Result<()> {
        self.output.complete(tag)
    }

    fn suspend(&mut self) -> Result<()> {
        self.output.signal(Signal::PortalSuspended)
    }

    fn empty(&mut self) -> Result<()> {
        self.output.signal(Signal::EmptyQuery)
    }

    fn notice(&mut self, notice: &Notice) -> Result<()> {
        match notice {
            Notice::Info(content) => self.output.report(Severity::Notice, content, None),
            Notice::Warning(content) => self.output.report(Severity::Warning, content, None),
        }
    }

    fn begin_copy_in(&mut self, format: Format, columns: usize) -> Result<()> {
        self.output.begin_copy(CopyDirection::In, format, columns)?;
        self.output.flush()
    }

    fn copy_data(&mut self) -> Result<Option<&[u8]>> {
        let mut in_data = true;
        while !in_data || self.input.at_end_of_body() {
            in_data = match self.input.next_message().inspect_err(|_| self.out_of_step = true)? {
                b'd' => true,
                b'c' => return Ok(None),
                b'f' => return Err(self.copy_failure()?),
                // Drivers send Flush and Sync after Execute without knowing that it starts a COPY.
                b'H' | b'S' => false,
                tag => {
                    self.out_of_step = true;
                    return Err(violation(format!("unexpected message type 0x{tag:02X} during COPY from stdin")));
                }
            };
        }
        self.input.piece().map(Some)
    }

    fn begin_copy_out(&mut self, format: Format, columns: usize) -> Result<()> {
        self.output.begin_copy(CopyDirection::Out, format, columns)
    }

    fn copy_out(&mut self, data: &[u8]) -> Result<()> {
        self.output.copy_data(data)
    }

    fn end_copy_out(&mut self) -> Result<()> {
        self.output.signal(Signal::CopyDone)
    }

    fn flush(&mut self) -> Result<()> {
        self.output.flush()
    }

    fn is_gone(&self) -> bool {
        poll(&mut [PollFd::new(&self.stream.tcp, HANG_UP)], Some(&Timespec::default())).is_ok_and(|events| events > 0)
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::net::{TcpListener, TcpStream};

    use super::*;

    /// The server's end of a connection whose client has sent `bytes`, and the client's.
    fn connected(bytes: &[u8]) -> (Transport, TcpStream) {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mut client = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        client.write_all(bytes).unwrap();
        (Transport::new(listener.accept().unwrap().0), client)
    }

    #[test]
    fn copy_data_passes_over_sync_and_ends_in_three_ways() {
        let (stream, _client) = connected(b"S\0\0\0\x04d\0\0\0\x04d\0\0\0\x06abc\0\0\0\x04f\0\0\0\x07no\0Q\0\0\0\x04");
        let mut socket = Socket::new(&stream);
        assert_eq!(socket.copy_data(), Ok(Some(&b"ab"[..])));
        assert_eq!(socket.copy_data(), Ok(None));
        assert_eq!(socket.copy_data().unwrap_err().message, "COPY from stdin failed: no");
        assert!(!socket.out_of_step);
        assert_eq!(socket.copy_data().unwrap_err().code, SqlState::PROTOCOL_VIOLATION);
        assert!(socket.out_of_step);
    }

    #[test]
    fn a_client_is_gone_once_it_closes() {
        let (stream, client) = connected(b"S\0\0\0\x04");
        let mut socket = Socket::new(&stream);
        assert!(!socket.is_gone());
        drop(client);
        while socket.input.next_message().is_ok() {}
        assert!(socket.is_gone());
    }
}

//! The client's messages: a tag, a length, and a body of fields.

use std::io::{self, BufRead, BufReader, Read};

use freshet_session::Format;
use freshet_value::{Error, Result, SqlState, text};

use super::violation;

/// The longest message that is held in memory. COPY data is streamed, and has no such limit.
const MAX_MESSAGE_BYTES: usize = 64 << 20;

const BUFFER_BYTES: usize = 64 << 10;

/// A stream of messages. A body may be read whole, in pieces, or not at all.
pub(super) struct Input<R> {
    reader: BufReader<R>,
    /// How much of the current body has not been consumed from `reader`.
    unread: usize,
    /// How much of that was given out as the last piece.
    lent: usize,
}

impl<R: Read> Input<R> {
    pub fn new(source: R) -> Self {
        Self { reader: BufReader::with_capacity(BUFFER_BYTES, source), unread: 0, lent: 0 }
    }

    /// Moves to the next message, and gives its tag. After an error the stream is of no more use.
    pub fn next_message(&mut self) -> Result<u8> {
        while !self.at_end_of_body() {
            self.piece()?;
        }
        self.reader.consume(std::mem::take(&mut self.lent));
        let mut header = [0; 5];
        self.reader.read_exact(&mut header).map_err(lost)?;
        let [tag, length @ ..] = header;
        self.unread = body_length(length).ok_or_else(|| violation("invalid message length"))?;
        Ok(tag)
    }

    /// Replaces `body` with the current message's.
    pub fn read_body(&mut self, body: &mut Vec<u8>) -> Result<()> {
        if self.unread > MAX_MESSAGE_BYTES {
            let message = format!("message is longer than {MAX_MESSAGE_BYTES} bytes");
            return Err(Error::new(SqlState::PROGRAM_LIMIT_EXCEEDED, message).with_hint("Load large data with COPY."));
        }
        body.clear();
        body.shrink_to(BUFFER_BYTES);
        freshet_coordinator::budget::check(self.unread)?;
        // All at once, so that the next session's check counts it.
        body.reserve_exact(self.unread);
        while !self.at_end_of_body() {
            body.extend_from_slice(self.piece()?);
        }
        Ok(())
    }

    pub fn at_end_of_body(&self) -> bool {
        self.unread == self.lent
    }

    /// As much of the body as has arrived, without a copy. The body must not be at its end.
    pub fn piece(&mut self) -> Result<&[u8]> {
        self.reader.consume(self.lent);
        self.unread -= std::mem::take(&mut self.lent);
        while let Err(error) = self.reader.fill_buf() {
            if error.kind() != io::ErrorKind::Interrupted {
                return Err(lost(error));
            }
        }
        self.lent = self.reader.buffer().len().min(self.unread);
        if self.lent == 0 {
            return Err(lost(io::ErrorKind::UnexpectedEof.into()));
        }
        Ok(&self.reader.buffer()[..self.lent])
    }

    /// The tag of the message after the current one, if it has arrived.
    pub fn following_tag(&self) -> Option<u8> {
        self.reader.buffer().get(self.unread).copied()
    }
}

/// The size of a body, from a length that counts its own four bytes.
pub(super) fn body_length(length: [u8; 4]) -> Option<usize> {
    usize::try_from(i32::from_be_bytes(length)).ok()?.checked_sub(4)
}

pub(super) fn lost(cause: io::Error) -> Error {
    Error::new(SqlState::CONNECTION_FAILURE, format!("connection to client lost: {cause}"))
}

/// The fields of a body that are still to be read.
pub(super) struct Fields<'a>(pub &'a [u8]);

impl<'a> Fields<'a> {
    fn bytes(&mut self, count: usize) -> Result<&'a [u8]> {
        self.0.split_off(..count).ok_or_else(|| violation("insufficient data left in message"))
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        self.bytes(N).map(|bytes| std::array::from_fn(|index| bytes[index]))
    }

    pub fn byte(&mut self) -> Result<u8> {
        self.array().map(u8::from_be_bytes)
    }

    pub fn integer(&mut self) -> Result<i32> {
        self.array().map(i32::from_be_bytes)
    }

    pub fn string(&mut self) -> Result<&'a str> {
        let length = memchr::memchr(0, self.0).ok_or_else(|| violation("invalid string in message"))?;
        text::from_utf8(&self.bytes(length + 1)?[..length])
    }

    /// A parameter's value; `None` is NULL.
    pub fn value(&mut self) -> Result<Option<&'a [u8]>> {
        match self.integer()? {
            -1 => Ok(None),
            length => self.bytes(usize::try_from(length).unwrap_or(usize::MAX)).map(Some),
        }
    }

    pub fn format(&mut self) -> Result<Format> {
        match self.array().map(i16::from_be_bytes)? {
            0 => Ok(Format::Text),
            1 => Ok(Format::Binary),
            code => Err(Error::new(SqlState::INVALID_PARAMETER_VALUE, format!("unsupported format code: {code}"))),
        }
    }

    /// A count, and that many of `item`.
    pub fn list<T>(&mut self, item: impl Fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let count = self.array().map(u16::from_be_bytes)?;
        (0..count).map(|_| item(self)).collect()
    }

    pub fn finish(self) -> Result<()> {
        if self.0.is_empty() { Ok(()) } else { Err(violation("invalid message format")) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bodies_are_read_or_skipped_across_reads() {
        let bytes = b"Q\0\0\0\x07abcd\0\0\0\x06xyE\0\0\0\x05zS\0\0\0\x04";
        for cut in 0..bytes.len() {
            let mut input = Input::new(bytes[..cut].chain(&bytes[cut..]));
            let mut body = Vec::new();
            assert_eq!(input.next_message(), Ok(b'Q'));
            input.read_body(&mut body).unwrap();
            assert_eq!(body, b"abc");
            assert_eq!([input.next_message(), input.next_message()], [Ok(b'd'), Ok(b'E')]);
            input.read_body(&mut body).unwrap();
            assert_eq!(input.following_tag(), (cut != 21).then_some(b'S'));
            assert_eq!(input.next_message(), Ok(b'S'));
            assert_eq!(input.next_message().unwrap_err().code, SqlState::CONNECTION_FAILURE);
        }
    }

    #[test]
    fn a_message_that_is_too_long_is_refused_and_the_stream_goes_on() {
        let body = vec![0; MAX_MESSAGE_BYTES + 1];
        let length = (body.len() as u32 + 4).to_be_bytes();
        let mut input = Input::new(b"Q".chain(&length[..]).chain(&body[..]).chain(&b"S\0\0\0\x04"[..]));
        assert_eq!(input.next_message(), Ok(b'Q'));
        assert_eq!(input.read_body(&mut Vec::new()).unwrap_err().code, SqlState::PROGRAM_LIMIT_EXCEEDED);
        assert_eq!(input.next_message(), Ok(b'S'));
    }

    #[test]
    fn malformed_fields_are_errors() {
        assert_eq!(Input::new(&b"Q\0\0\0\x03"[..]).next_message().unwrap_err().code, SqlState::PROTOCOL_VIOLATION);
        assert_eq!(Fields(b"abc").string().unwrap_err().code, SqlState::PROTOCOL_VIOLATION);
        assert_eq!(Fields(b"\xff\0").string().unwrap_err().code, SqlState::CHARACTER_NOT_IN_REPERTOIRE);
        assert_eq!(Fields(b"\xff\xff\xff\xfe").value().unwrap_err().code, SqlState::PROTOCOL_VIOLATION);
        assert_eq!(Fields(b"\xff\xff\xff\xff").value(), Ok(None));
    }
}

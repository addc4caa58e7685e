//! The server's messages, encoded straight into one buffer that is written when a reply is whole.

use std::io::Write;

use bytes::BufMut;
use freshet_session::{CancelKey, Format, TransactionStatus};
use freshet_value::{Column, Datum, Error, Result, SqlState, TimeZone, Type, binary, row, text};

use super::input::lost;

/// A reply is written in parts of about this size.
const FLUSH_BYTES: usize = 64 << 10;

/// The messages that have no body, by their tags.
#[derive(Clone, Copy)]
#[repr(u8)]
pub(super) enum Signal {
    ParseComplete = b'1',
    BindComplete = b'2',
    CloseComplete = b'3',
    CopyDone = b'c',
    EmptyQuery = b'I',
    NoData = b'n',
    PortalSuspended = b's',
}

#[derive(Clone, Copy)]
#[repr(u8)]
pub(super) enum CopyDirection {
    In = b'G',
    Out = b'H',
}

/// The steps of a login, by their codes.
#[derive(Clone, Copy)]
pub(super) enum Authentication {
    Done = 0,
    Mechanisms = 10,
    Challenge = 11,
    Signature = 12,
}

#[derive(Clone, Copy)]
pub(super) enum Severity {
    Notice,
    Warning,
    Error,
    /// The connection is about to close.
    Fatal,
}

pub(super) struct Output<W> {
    sink: W,
    buffer: Vec<u8>,
    /// The end of the last whole message. Anything after it was abandoned, by an error or a panic.
    whole: usize,
}

impl<W: Write> Output<W> {
    pub fn new(sink: W) -> Self {
        Self { sink, buffer: Vec::new(), whole: 0 }
    }

    pub fn flush(&mut self) -> Result<()> {
        let written = self.sink.write_all(&self.buffer[..std::mem::take(&mut self.whole)]);
        self.buffer.clear();
        self.buffer.shrink_to(2 * FLUSH_BYTES);
        written.map_err(lost)
    }

    fn message(&mut self, tag: u8, body: impl FnOnce(&mut Vec<u8>)) -> Result<()> {
        self.buffer.truncate(self.whole);
        self.buffer.extend_from_slice(&[tag, 0, 0, 0, 0]);
        body(&mut self.buffer);
        let start = self.whole + 1;
        let length = i32::try_from(self.buffer.len() - start)
            .map_err(|_| Error::new(SqlState::PROGRAM_LIMIT_EXCEEDED, "row is too large to send"))?;
        self.buffer[start..start + 4].copy_from_slice(&length.to_be_bytes());
        self.whole = self.buffer.len();
        if self.whole >= FLUSH_BYTES { self.flush() } else { Ok(()) }
    }

    pub fn signal(&mut self, signal: Signal) -> Result<()> {
        self.message(signal as u8, |_| {})
    }

    /// Answers a request for encryption, with the one reply that is not a message.
    pub fn answer_encryption(&mut self, accepted: bool) -> Result<()> {
        self.sink.write_all(if accepted { b"S" } else { b"N" }).map_err(lost)
    }

    pub fn negotiate_version(&mut self, version: i32, unknown_options: &[&str]) -> Result<()> {
        self.message(b'v', |body| {
            body.put_i32(version);
            body.put_u32(unknown_options.len() as u32);
            unknown_options.iter().for_each(|option| put_string(body, option));
        })
    }

    pub fn authentication(&mut self, step: Authentication, data: &[u8]) -> Result<()> {
        self.message(b'R', |body| {
            body.put_i32(step as i32);
            body.extend_from_slice(data);
        })
    }

    pub fn cancel_key(&mut self, key: CancelKey) -> Result<()> {
        self.message(b'K', |body| {
            body.put_i32(key.process);
            body.put_i32(key.secret);
        })
    }

    pub fn setting(&mut self, name: &str, value: &str) -> Result<()> {
        self.message(b'S', |body| {
            put_string(body, name);
            put_string(body, value);
        })
    }

    pub fn ready(&mut self, status: TransactionStatus) -> Result<()> {
        self.message(b'Z', |body| {
            body.push(match status {
                TransactionStatus::Idle => b'I',
                TransactionStatus::Open => b'T',
                TransactionStatus::Failed => b'E',
            })
        })
    }

    pub fn describe_parameters(&mut self, types: &[Type]) -> Result<()> {
        self.message(b't', |body| {
            body.put_u16(types.len() as u16);
            types.iter().for_each(|ty| body.put_u32(ty.oid()));
        })
    }

    /// A column that `formats` does not reach is text.
    pub fn describe_rows(&mut self, columns: Option<&[Column]>, formats: &[Format]) -> Result<()> {
        let Some(columns) = columns else { return self.signal(Signal::NoData) };
        self.message(b'T', |body| {
            body.put_u16(columns.len() as u16);
            for (index, column) in columns.iter().enumerate() {
                put_string(body, &column.name);
                // Zeros for the table and the column that it comes from: not known.
                body.put_bytes(0, 6);
                body.put_u32(column.ty.oid());
                body.put_i16(column.ty.size());
                body.put_i32(column.ty.typmod());
                body.put_u16(u16::from(formats.get(index) == Some(&Format::Binary)));
            }
        })
    }

    pub fn row(&mut self, packed: &[u8], columns: &[Column], formats: &[Format], zone: &TimeZone) -> Result<()> {
        self.message(b'D', |body| {
            body.put_u16(columns.len() as u16);
            for ((datum, column), format) in row::iter(packed).zip(columns).zip(formats) {
                if *format == Format::Binary || matches!(datum, Datum::Null) {
                    binary::encode_with_length(datum, &column.ty, body);
                } else {
                    body.put_u32(0);
                    let start = body.len();
                    text::format(datum, &column.ty, zone, body);
                    let length = (body.len() - start) as u32;
                    body[start - 4..start].copy_from_slice(&length.to_be_bytes());
                }
            }
        })
    }

    pub fn complete(&mut self, tag: &str) -> Result<()> {
        self.message(b'C', |body| put_string(body, tag))
    }

    pub fn begin_copy(&mut self, direction: CopyDirection, format: Format, columns: usize) -> Result<()> {
        let code = u8::from(format == Format::Binary);
        self.message(direction as u8, |body| {
            body.push(code);
            body.put_u16(columns as u16);
            (0..columns).for_each(|_| body.put_u16(code.into()));
        })
    }

    pub fn copy_data(&mut self, data: &[u8]) -> Result<()> {
        self.message(b'd', |body| body.extend_from_slice(data))
    }

    /// An error or a notice. Its position is sent only with the `query` that it points into.
    pub fn report(&mut self, severity: Severity, error: &Error, query: Option<&str>) -> Result<()> {
        let (tag, severity) = match severity {
            Severity::Notice => (b'N', "NOTICE"),
            Severity::Warning => (b'N', "WARNING"),
            Severity::Error => (b'E', "ERROR"),
            Severity::Fatal => (b'E', "FATAL"),
        };
        let before = query.zip(error.position).and_then(|(query, offset)| query.get(..offset));
        let position = before.map(|before| (before.chars().count() + 1).to_string());
        let code = error.code.to_string();
        let fields = [
            (b'S', Some(severity)),
            (b'V', Some(severity)),
            (b'C', Some(code.as_str())),
            (b'M', Some(error.message.as_str())),
            (b'D', error.detail.as_deref()),
            (b'H', error.hint.as_deref()),
            (b'P', position.as_deref()),
            (b'W', error.context.as_deref()),
            (b't', error.constraint.as_ref().map(|[table, _]| table.as_str())),
            (b'n', error.constraint.as_ref().map(|[_, constraint]| constraint.as_str())),
        ];
        self.message(tag, |body| {
            for (field, value) in fields {
                if let Some(value) = value {
                    body.push(field);
                    put_string(body, value);
                }
            }
            body.push(0);
        })
    }
}

/// A NUL inside the text would end it early, and turn the rest into other fields.
fn put_string(body: &mut Vec<u8>, text: &str) {
    body.extend(text.bytes().map(|byte| if byte == 0 { b'?' } else { byte }));
    body.push(0);
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sent(write: impl FnOnce(&mut Output<Vec<u8>>) -> Result<()>) -> Vec<u8> {
        let mut output = Output::new(Vec::new());
        write(&mut output).unwrap();
        assert!(output.sink.is_empty());
        output.flush().unwrap();
        output.sink
    }

    #[test]
    fn a_row_mixes_formats_and_nulls() {
        let packed = row::pack([Datum::Int(12), Datum::Int(12), Datum::Null]);
        let columns = vec![Column::new("a", Type::Int2); 3];
        let formats = [Format::Text, Format::Binary, Format::Text];
        assert_eq!(
            sent(|output| output.row(&packed, &columns, &formats, &TimeZone::UTC)),
            b"D\0\0\0\x16\0\x03\0\0\0\x0212\0\0\0\x02\0\x0c\xff\xff\xff\xff"
        );
    }

    #[test]
    fn a_position_counts_characters_from_one() {
        let error = Error::new(SqlState::SYNTAX_ERROR, "a\0b").with_hint("h").at(4);
        let message = sent(|output| output.report(Severity::Error, &error, Some("水 x")));
        assert_eq!(&message[5..], b"SERROR\0VERROR\0C42601\0Ma?b\0Hh\0P3\0\0");
    }
}

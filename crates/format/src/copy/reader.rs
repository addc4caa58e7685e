//! COPY data, in pieces of any size, to rows of values.

use freshet_value::{Arena, Column, Datum, Error, Result, SqlState, TimeZone, Type, binary, text};
use memchr::memchr;

use super::fields::{Field, Fields};
use super::lines::LineFinder;
use super::options::{Header, Layout, Options};
use super::{Decoder, END_MARKER, hints, malformed, tuples};
use crate::TakeRow;

/// A row is held in memory until it is whole. One stray quote makes a row of all the rest of a file.
const MAX_ROW_BYTES: usize = 256 << 20;

/// How much data is decoded at a time.
const PIECE_BYTES: usize = 64 << 10;

/// Enough of a piece to end the row that the one before has begun, unless rows are long.
const SEAM_BYTES: usize = 2 << 10;

/// How much of a line or a field an error shows.
const MAX_SHOWN_BYTES: usize = 100;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Start,
    Rows,
    /// After the end marker or the trailer.
    Ended,
}

/// After an error a reader is of no more use.
pub struct Reader {
    options: Options,
    table: String,
    columns: Vec<Column>,
    zone: TimeZone,
    /// Absent for the binary format.
    decoder: Option<Decoder>,
    stage: Stage,
    /// Otherwise a line that looks like one is data.
    has_end_marker: bool,
    /// The start of a row that is not whole yet.
    pending: Vec<u8>,
    finder: LineFinder,
    /// The number of the line, or the tuple, that is being read.
    line: usize,
    /// Holds one row's values.
    arena: Arena,
    scratch: Vec<u8>,
}

impl Reader {
    /// `columns` are those that the data holds, in its order, and that `options` were checked against.
    pub fn new(options: Options, table: &str, columns: Vec<Column>, zone: TimeZone) -> Self {
        Self {
            decoder: (options.layout != Layout::Binary).then(|| Decoder::new(options.encoding)),
            options,
            table: table.to_owned(),
            columns,
            zone,
            stage: Stage::Start,
            has_end_marker: true,
            pending: Vec::new(),
            finder: LineFinder::default(),
            line: 1,
            arena: Arena::new(),
            scratch: Vec::new(),
        }
    }

    /// For a file that no client has sent, which ends only where its bytes do.
    pub(super) fn without_end_marker(self) -> Self {
        Self { has_end_marker: false, ..self }
    }

    /// Calls `row` with each row that `data` completes. Every error, those of `row` too, has the line as its context.
    pub fn feed(&mut self, data: &[u8], row: &mut TakeRow) -> Result<()> {
        let is_parquet = self.stage == Stage::Start && data.starts_with(crate::parquet::BEGINNING);
        let fed = data.chunks(PIECE_BYTES).try_for_each(|piece| self.decode(piece, false, row));
        fed.map_err(|error| if is_parquet { error.with_hint(hints::FOR_PARQUET) } else { error })
    }

    /// Takes a last line that has no line ending.
    pub fn finish(mut self, row: &mut TakeRow) -> Result<()> {
        self.decode(&[], true, row)?;
        self.read_pending(true, row)
    }

    fn decode(&mut self, data: &[u8], last: bool, row: &mut TakeRow) -> Result<()> {
        let Some(decoder) = &mut self.decoder else { return self.take(data, None, row) };
        let mut text = String::new();
        let decoded = decoder.decode(data, last, &mut text);
        let checked = Some(text.as_str()).filter(|text| memchr(0, text.as_bytes()).is_none());
        self.take(text.as_bytes(), checked, row)?;
        decoded.map_err(|error| self.locate(error.with_hint(hints::FOR_BYTES), None, None))
    }

    /// Only the rows at the seam between two pieces are copied. The others are read where they lie. `checked` is
    /// `data` again, if that is known to be text without NUL.
    fn take(&mut self, data: &[u8], checked: Option<&str>, row: &mut TakeRow) -> Result<()> {
        let (seam, rest) = data.split_at(data.len().min(SEAM_BYTES));
        self.pending.extend_from_slice(seam);
        self.read_pending(false, row)?;
        let Some(start) = seam.len().checked_sub(self.pending.len()).filter(|_| !rest.is_empty()) else {
            self.pending.extend_from_slice(rest);
            return if rest.is_empty() { Ok(()) } else { self.read_pending(false, row) };
        };
        let used = start + self.read_rows(&data[start..], checked.and_then(|text| text.get(start..)), false, row)?;
        data[used..].clone_into(&mut self.pending);
        Ok(())
    }

    /// Returns the length of the rows that are whole.
    fn read_rows(&mut self, data: &[u8], checked: Option<&str>, complete: bool, row: &mut TakeRow) -> Result<usize> {
        let mut used = 0;
        loop {
            self.arena.reset();
            let step = match self.options.layout {
                Layout::Binary => self.read_tuple(&data[used..], complete, row),
                _ => self.read_line(&data[used..], checked.and_then(|text| text.get(used..)), complete, row),
            };
            match step.map_err(|error| self.locate(error, None, None))? {
                Some(length) => used += length,
                None => return Ok(used),
            }
        }
    }

    fn read_pending(&mut self, complete: bool, row: &mut TakeRow) -> Result<()> {
        let mut pending = std::mem::take(&mut self.pending);
        let used = self.read_rows(&pending, None, complete, row)?;
        pending.drain(..used);
        self.pending = pending;
        if self.pending.len() > MAX_ROW_BYTES {
            let message = format!("COPY row is longer than {MAX_ROW_BYTES} bytes");
            let error = Error::new(SqlState::PROGRAM_LIMIT_EXCEEDED, message).with_hint("Look for an unclosed quote.");
            return Err(self.locate(error, None, None));
        }
        Ok(())
    }

    /// Reads the line that starts `data` and gives its length, or `None` if it is not whole.
    fn read_line(
        &mut self,
        data: &[u8],
        checked: Option<&str>,
        complete: bool,
        row: &mut TakeRow,
    ) -> Result<Option<usize>> {
        if self.stage == Stage::Ended {
            return Ok(Some(data.len()).filter(|length| *length > 0));
        }
        let Some(line) = self.finder.next(data, complete, &self.options)? else { return Ok(None) };
        self.line += line.inner_endings;
        let first = std::mem::replace(&mut self.stage, Stage::Rows) == Stage::Start;
        if self.has_end_marker && line.content == END_MARKER {
            self.stage = Stage::Ended;
            return Ok(Some(line.length));
        }
        let content = match checked.and_then(|text| text.get(..line.content.len())) {
            Some(content) => content,
            None => text::from_utf8(line.content).map_err(|error| error.with_hint(hints::FOR_NUL))?,
        };
        let mut scratch = std::mem::take(&mut self.scratch);
        let fields = Fields::new(content, &self.options, &self.arena, &mut scratch);
        let outcome = match if first { self.options.header } else { Header::Absent } {
            Header::Absent if self.columns.is_empty() && content.is_empty() => row(&[]),
            Header::Absent => self.parse_fields(fields, row),
            Header::Present => Ok(()),
            Header::Matching => self.match_header(fields),
        };
        outcome.map_err(|error| {
            let error = hints::for_line(error, content, first, &self.options, &self.columns);
            self.locate(error, None, Some(content))
        })?;
        self.scratch = scratch;
        self.line += 1;
        Ok(Some(line.length))
    }

    fn parse_fields(&self, fields: Fields, row: &mut TakeRow) -> Result<()> {
        // A row with too many fields most likely has them in the wrong columns, so that is reported before any value.
        let (found, mut count) = (self.arena.alloc_slice_fill_copy(self.columns.len(), Field::default()), 0);
        for field in fields {
            let slot = found.get_mut(count).ok_or_else(|| malformed("extra data after last expected column"))?;
            // Copying a whole field, with its padding, stalls on the narrow stores that have just made it.
            Field { text: slot.text, is_null: slot.is_null } = field?;
            count += 1;
        }
        let datums = self.arena.alloc_slice_fill_copy(self.columns.len(), Datum::Null);
        for (index, (field, column)) in found[..count].iter().zip(&self.columns).enumerate() {
            let forced = self.options.forced[index];
            let is_null = if field.is_null { !forced.not_null } else { forced.null && field.text == self.options.null };
            if !is_null {
                match text::parse(field.text, &column.ty, &self.zone, &self.arena) {
                    // As in `decode_into`.
                    Ok(Datum::Int(value)) => datums[index] = Datum::Int(value),
                    Ok(Datum::Date(days)) => datums[index] = Datum::Date(days),
                    Ok(Datum::Timestamp(micros)) => datums[index] = Datum::Timestamp(micros),
                    Ok(Datum::Text(text)) => datums[index] = Datum::Text(text),
                    Ok(datum) => datums[index] = datum,
                    Err(error) => return Err(self.locate(error, Some(column), Some(field.text))),
                }
            }
        }
        if let Some(column) = self.columns.get(count) {
            return Err(malformed(format!("missing data for column \"{}\"", column.name)));
        }
        row(datums)
    }

    fn match_header(&self, mut fields: Fields) -> Result<()> {
        let expected = self.columns.len();
        let names: Vec<Field> = fields.by_ref().take(expected).collect::<Result<_>>()?;
        let count = names.len() + fields.count();
        if count != expected {
            return Err(malformed(format!("wrong number of fields in header line: got {count}, expected {expected}")));
        }
        for (number, (field, column)) in (1..).zip(names.iter().zip(&self.columns)) {
            let got = match field {
                Field { is_null: true, .. } => format!("null value (\"{}\")", self.options.null),
                Field { text, .. } if !is_name_of(column, text) => format!("\"{text}\""),
                _ => continue,
            };
            let name = &column.name;
            let message = format!("column name mismatch in header line field {number}: got {got}, expected \"{name}\"");
            return Err(malformed(message));
        }
        Ok(())
    }

    /// Reads the header, tuple or trailer that starts `data` and gives its length, or `None` if it is not whole.
    fn read_tuple(&mut self, data: &[u8], complete: bool, row: &mut TakeRow) -> Result<Option<usize>> {
        let (length, stage) = match self.stage {
            Stage::Start => (tuples::header_length(data)?, Stage::Rows),
            _ if data.is_empty() => return Ok(None),
            Stage::Ended => return Err(malformed("received copy data after EOF marker")),
            Stage::Rows if data.starts_with(tuples::TRAILER) => (Some(tuples::TRAILER.len()), Stage::Ended),
            Stage::Rows => (self.decode_tuple(data, row)?, Stage::Rows),
        };
        match length {
            Some(_) => self.stage = stage,
            None if complete => return Err(malformed("unexpected EOF in COPY data")),
            None => {}
        }
        Ok(length)
    }

    fn decode_tuple(&mut self, data: &[u8], row: &mut TakeRow) -> Result<Option<usize>> {
        let fields = self.arena.alloc_slice_fill_copy(self.columns.len(), None);
        let Some(length) = tuples::split(data, fields)? else { return Ok(None) };
        let datums = self.arena.alloc_slice_fill_copy(self.columns.len(), Datum::Null);
        for ((datum, field), column) in datums.iter_mut().zip(fields).zip(&self.columns) {
            if let Some(bytes) = *field {
                decode_into(datum, bytes, &column.ty, &self.arena).map_err(|it| self.locate(it, Some(column), None))?;
            }
        }
        row(datums)?;
        self.line += 1;
        Ok(Some(length))
    }

    /// Says where in the data `error` arose, unless it says so already.
    fn locate(&self, error: Error, column: Option<&Column>, content: Option<&str>) -> Error {
        if error.context.is_some() {
            return error;
        }
        let column = column.map(|column| format!(", column {}", column.name)).unwrap_or_default();
        let content = content.map(|content| {
            let shown = &content[..content.floor_char_boundary(MAX_SHOWN_BYTES)];
            format!(": \"{shown}{}\"", if shown.len() < content.len() { "..." } else { "" })
        });
        error.with_context(format!("COPY {}, line {}{column}{}", self.table, self.line, content.unwrap_or_default()))
    }
}

/// Where the type is a constant, the value is made in its place. Copying one that has just been made stalls for longer
/// than it takes to decode it.
#[inline(always)]
fn decode_into<'a>(datum: &mut Datum<'a>, bytes: &'a [u8], ty: &Type, arena: &'a Arena) -> Result<()> {
    match ty {
        Type::Int4 => *datum = binary::decode(bytes, &Type::Int4, arena)?,
        Type::Int8 => *datum = binary::decode(bytes, &Type::Int8, arena)?,
        Type::Float8 => *datum = binary::decode(bytes, &Type::Float8, arena)?,
        Type::Text => *datum = binary::decode(bytes, &Type::Text, arena)?,
        Type::Timestamp | Type::TimestampTz => *datum = binary::decode(bytes, &Type::Timestamp, arena)?,
        _ => *datum = binary::decode(bytes, ty, arena)?,
    }
    Ok(())
}

/// Letter case, and spaces around a name, do not count.
pub(super) fn is_name_of(column: &Column, name: &str) -> bool {
    name.trim().to_lowercase() == column.name.trim().to_lowercase()
}

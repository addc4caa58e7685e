//! Packed rows: how values lie in memory, on disk and on the wire between processes.
//!
//! A row is its datums one after another, so rows concatenate and project by copying bytes. Each datum is a tag byte
//! and a payload. The tag gives the payload's length or says that a length follows, and holds the whole of a small
//! value. Every value has exactly one packed form: two rows are equal bytes if and only if they display alike.
//!
//! Whatever reads a row may panic if it is not one. Bytes from a disk are checksummed before they get here.

mod check;
mod utf8;
mod word;

use std::borrow::Borrow;
use std::fmt;
use std::ops::Deref;

use serde::{Deserialize, Serialize};

pub use self::check::is_well_formed;
use self::utf8::read_str;
pub use self::word::Word;
use crate::numeric::Repr;
use crate::{Array, Datum, EnumValue, Error, Interval, Jsonb, Numeric};

const ERROR: u8 = 0;
pub(crate) const NULL: u8 = 1;
const FALSE: u8 = 2;
const TRUE: u8 = 3;
const FLOAT: u8 = 4;
const UUID: u8 = 5;
const INTERVAL: u8 = 6;
const TIME: u8 = 7;
const TIMESTAMP: u8 = 8;
const NEAR_DATE: u8 = 9;
const FAR_DATE: u8 = 10;
const NAN: u8 = 11;
const INFINITY: u8 = 12;
const NEG_INFINITY: u8 = 13;
/// A coefficient of 16 bytes, then a scale of 2.
const WIDE_NUMERIC: u8 = 14;
/// Starts no datum, and so can start the header of an [`Array`].
pub(crate) const DIMENSIONS: u8 = 15;
/// Plus the width less one: an integer of 1 to 8 bytes.
const INT: u8 = 16;
/// Plus the width less one: a coefficient of 1 to 8 bytes, then a scale of 1.
const SCALED_NUMERIC: u8 = 24;
// These are followed by a length of one byte, or, with `LONG` added, of four.
const TEXT: u8 = 32;
const CHAR: u8 = 33;
const BYTES: u8 = 34;
const JSONB: u8 = 35;
const ARRAY: u8 = 36;
const RECORD: u8 = 37;
/// A sign byte, a scale of 2 bytes, and decimal digits.
const LARGE_NUMERIC: u8 = 38;
/// The rarer kinds of value share this tag, and the first byte of the content tells them apart.
const RARE: u8 = 39;
const LONG: u8 = 8;
const LONG_TEXT: u8 = TEXT + LONG;
/// Plus eight times the scale, plus the width less one: a coefficient of 1 to 8 bytes.
const SHORT_NUMERIC: u8 = 48;
/// Plus the length.
const SHORT_CHAR: u8 = 96;
/// Plus the length.
const SHORT_TEXT: u8 = 128;
/// Plus the value.
const TINY_INT: u8 = 192;

// The kinds of `RARE` value.
/// A rank of 4 bytes, then the label.
const ENUM: u8 = 0;
const CITEXT: u8 = 1;

/// The packed row whose only datum is NULL.
pub const ONE_NULL: &[u8] = &[NULL];

/// For each tag, the size of its datum; 0 where a length follows the tag.
static SIZES: [u8; 256] = {
    let mut sizes = [0; 256];
    let mut index = 0;
    while index < sizes.len() {
        let tag = index as u8;
        sizes[index] = match tag {
            NEAR_DATE => 3,
            FAR_DATE => 5,
            FLOAT | TIME | TIMESTAMP => 9,
            UUID | INTERVAL => 17,
            WIDE_NUMERIC => 19,
            INT..SCALED_NUMERIC | SHORT_NUMERIC..SHORT_CHAR => 2 + tag % 8,
            SCALED_NUMERIC..TEXT => 3 + tag % 8,
            TEXT..SHORT_NUMERIC => 0,
            SHORT_CHAR..SHORT_TEXT => 1 + (tag - SHORT_CHAR),
            SHORT_TEXT..TINY_INT => 1 + (tag - SHORT_TEXT),
            _ => 1,
        };
        index += 1;
    }
    sizes
};

/// Appends a datum to a packed row.
#[inline]
pub fn push(row: &mut Vec<u8>, datum: Datum) {
    match datum {
        Datum::Null => row.push(NULL),
        Datum::Bool(value) => row.push(FALSE + u8::from(value)),
        Datum::Int(value @ 0..64) => row.push(TINY_INT + value as u8),
        Datum::Int(value) => push_int(row, INT, value),
        Datum::Float(value) => push_tagged(row, FLOAT, &if value.is_nan() { f64::NAN } else { value }.to_le_bytes()),
        Datum::Numeric(value) => push_numeric(row, value),
        Datum::Text(text) => push_text(row, text),
        Datum::Char(text) if text.len() < 32 => push_tagged(row, SHORT_CHAR + text.len() as u8, text.as_bytes()),
        Datum::Char(text) => push_sized(row, CHAR, text.as_bytes()),
        Datum::Bytes(bytes) => push_sized(row, BYTES, bytes),
        Datum::Uuid(bytes) => push_tagged(row, UUID, &bytes),
        Datum::Date(days) => match i16::try_from(days) {
            Ok(days) => push_tagged(row, NEAR_DATE, &days.to_le_bytes()),
            Err(_) => push_tagged(row, FAR_DATE, &days.to_le_bytes()),
        },
        Datum::Time(micros) => push_tagged(row, TIME, &micros.to_le_bytes()),
        Datum::Timestamp(micros) => push_tagged(row, TIMESTAMP, &micros.to_le_bytes()),
        Datum::Interval(interval) => push_tagged(row, INTERVAL, &interval.to_bytes()),
        Datum::Jsonb(value) => push_sized(row, JSONB, value.packed()),
        Datum::Array(array) => push_sized(row, ARRAY, array.packed()),
        Datum::Record(fields) => push_sized(row, RECORD, fields.packed()),
        Datum::Enum(EnumValue { rank, label }) => push_rare(row, ENUM, &rank.to_le_bytes(), label.as_bytes()),
        Datum::Citext(text) => push_rare(row, CITEXT, &[], text.as_bytes()),
    }
}

/// As [`push`], for text.
#[inline(always)]
pub fn push_text(row: &mut Vec<u8>, text: &str) {
    match text.len() {
        length @ ..64 => push_tagged(row, SHORT_TEXT + length as u8, text.as_bytes()),
        _ => push_sized(row, TEXT, text.as_bytes()),
    }
}

/// As a numeric.
#[inline(always)]
pub(crate) fn push_whole_number(row: &mut Vec<u8>, value: i64) {
    push_int(row, SHORT_NUMERIC, value);
}

#[inline]
fn push_tagged(row: &mut Vec<u8>, tag: u8, payload: &[u8]) {
    row.push(tag);
    row.extend_from_slice(payload);
}

/// How many of the high bytes of a number other than zero are zero. Counting from that end is slow on AMD's processors,
/// in a build that cannot assume LZCNT.
#[inline(always)]
pub(crate) fn leading_zero_bytes(number: u64) -> u8 {
    (number.swap_bytes().trailing_zeros() / 8) as u8
}

/// How many of its high bytes only repeat its sign.
#[inline(always)]
fn spare_bytes(value: i64) -> u8 {
    leading_zero_bytes((value ^ (value >> 63)).cast_unsigned() << 1 | 1)
}

#[inline(always)]
fn push_int(row: &mut Vec<u8>, first_tag: u8, value: i64) {
    let spare_bytes = spare_bytes(value);
    // Writing all eight bytes and taking some back is faster than a copy of varying length.
    let mut packed = [first_tag + 7 - spare_bytes; 9];
    packed[1..].copy_from_slice(&value.to_le_bytes());
    row.extend_from_slice(&packed);
    row.truncate(row.len() - usize::from(spare_bytes));
}

#[inline]
fn push_sized(row: &mut Vec<u8>, tag: u8, payload: &[u8]) {
    push_length(row, tag, payload.len());
    row.extend_from_slice(payload);
}

fn push_rare(row: &mut Vec<u8>, kind: u8, head: &[u8], tail: &[u8]) {
    push_length(row, RARE, 1 + head.len() + tail.len());
    push_tagged(row, kind, head);
    row.extend_from_slice(tail);
}

#[inline]
fn push_length(row: &mut Vec<u8>, tag: u8, length: usize) {
    match u8::try_from(length) {
        Ok(length) => row.extend_from_slice(&[tag, length]),
        Err(_) => {
            let length = u32::try_from(length).expect("whatever makes a value keeps it under 4 GB");
            push_tagged(row, tag + LONG, &length.to_le_bytes());
        }
    }
}

#[inline]
fn push_numeric(row: &mut Vec<u8>, value: Numeric) {
    match value.0 {
        Repr::Small { coefficient, scale } => match (i64::try_from(coefficient.get()), u8::try_from(scale)) {
            (Ok(coefficient), Ok(scale @ 0..6)) => push_int(row, SHORT_NUMERIC + 8 * scale, coefficient),
            (Ok(coefficient), Ok(scale)) => {
                push_int(row, SCALED_NUMERIC, coefficient);
                row.push(scale);
            }
            _ => {
                push_tagged(row, WIDE_NUMERIC, &coefficient.get().to_le_bytes());
                row.extend_from_slice(&scale.to_le_bytes());
            }
        },
        Repr::Large { negative, scale, digits } => {
            push_sized(row, LARGE_NUMERIC, &[&[u8::from(negative)], &scale.to_le_bytes()[..], digits].concat());
        }
        Repr::Infinity { negative } => row.push(INFINITY + u8::from(negative)),
        Repr::NaN => row.push(NAN),
    }
}

pub fn pack<'a>(datums: impl IntoIterator<Item = Datum<'a>>) -> Vec<u8> {
    let mut row = Vec::new();
    datums.into_iter().for_each(|datum| push(&mut row, datum));
    row
}

/// The datums of a packed row, which must not be an error.
#[inline]
pub fn iter(row: &[u8]) -> Iter<'_> {
    Iter(row)
}

/// The packed bytes of the first datum, and the rest. Nothing unless `row` starts with a whole one: any bytes may be given.
#[inline(always)]
pub fn split_first(row: &[u8]) -> Option<(&[u8], &[u8])> {
    let tag = *row.first()?;
    row.split_at_checked(match SIZES[usize::from(tag)] {
        0 if tag < LONG_TEXT => 2 + usize::from(*row.get(1)?),
        0 => 5 + u32::from_le_bytes(*row[1..].first_chunk()?) as usize,
        size => usize::from(size),
    })
}

/// The first `arity` columns of a packed row, and the rest.
#[inline]
pub fn split_at(row: &[u8], arity: usize) -> (&[u8], &[u8]) {
    let mut datums = iter(row);
    for _ in 0..arity {
        datums.skip_datum();
    }
    row.split_at(row.len() - datums.rest().len())
}

/// Reads a packed row from left to right, without allocating.
#[derive(Clone)]
pub struct Iter<'a>(&'a [u8]);

impl<'a> Iter<'a> {
    /// Steps over a datum without decoding it; false at the end of the row.
    #[inline]
    pub fn skip_datum(&mut self) -> bool {
        self.next_raw().is_some()
    }

    /// The packed bytes of the next datum.
    #[inline]
    pub fn next_raw(&mut self) -> Option<&'a [u8]> {
        let tag = *self.0.first()?;
        let size = match SIZES[usize::from(tag)] {
            0 if tag < LONG_TEXT => 2 + usize::from(self.0[1]),
            0 => 5 + u32::from_le_bytes(leading(&self.0[1..])) as usize,
            size => usize::from(size),
        };
        let (datum, rest) = self.0.split_at(size);
        self.0 = rest;
        Some(datum)
    }

    /// The next datum if it is an integer, and otherwise no step. It spares the commonest type a [`Datum`].
    #[inline(always)]
    pub fn next_int(&mut self) -> Option<i64> {
        let (&tag, after_tag) = self.0.split_first()?;
        let (value, width) = match tag {
            TINY_INT.. => (i64::from(tag - TINY_INT), 0),
            INT..SCALED_NUMERIC => (read_int(after_tag, tag), 1 + usize::from(tag - INT)),
            _ => return None,
        };
        self.0 = &after_tag[width..];
        Some(value)
    }

    /// The datums not yet read, as a packed row.
    #[inline]
    pub fn rest(&self) -> &'a [u8] {
        self.0
    }
}

impl<'a> Iterator for Iter<'a> {
    type Item = Datum<'a>;

    #[inline]
    fn next(&mut self) -> Option<Datum<'a>> {
        let (&tag, after_tag) = self.0.split_first()?;
        let payload = &self.next_raw()?[1..];
        Some(match tag {
            TINY_INT.. => Datum::Int(i64::from(tag - TINY_INT)),
            SHORT_TEXT.. => Datum::Text(read_str(payload)),
            SHORT_CHAR.. => Datum::Char(read_str(payload)),
            SHORT_NUMERIC.. => Datum::Numeric(Numeric::new(read_int(after_tag, tag), (tag - SHORT_NUMERIC) / 8)),
            INT..SCALED_NUMERIC => Datum::Int(read_int(after_tag, tag)),
            NULL => Datum::Null,
            FALSE | TRUE => Datum::Bool(tag == TRUE),
            NEAR_DATE => Datum::Date(i16::from_le_bytes(leading(payload)).into()),
            FLOAT => Datum::Float(f64::from_le_bytes(leading(payload))),
            TIMESTAMP => Datum::Timestamp(i64::from_le_bytes(leading(payload))),
            _ => read_uncommon(tag, payload),
        })
    }

    #[inline]
    fn nth(&mut self, index: usize) -> Option<Datum<'a>> {
        for _ in 0..index {
            self.next_raw()?;
        }
        self.next()
    }

    fn count(mut self) -> usize {
        std::iter::from_fn(|| self.next_raw()).count()
    }
}

/// Kept out of line, so that the common cases are small enough to inline.
fn read_uncommon(tag: u8, payload: &[u8]) -> Datum<'_> {
    match tag {
        LONG_TEXT.. => read_sized(tag - LONG, &payload[4..]),
        TEXT.. => read_sized(tag, &payload[1..]),
        SCALED_NUMERIC.. => Datum::Numeric(Numeric::new(read_int(payload, tag), payload[payload.len() - 1])),
        UUID => Datum::Uuid(leading(payload)),
        INTERVAL => Datum::Interval(Interval::from_bytes(leading(payload))),
        TIME => Datum::Time(i64::from_le_bytes(leading(payload))),
        FAR_DATE => Datum::Date(i32::from_le_bytes(leading(payload))),
        NAN => Datum::Numeric(Numeric::NAN),
        INFINITY => Datum::Numeric(Numeric::INFINITY),
        NEG_INFINITY => Datum::Numeric(Numeric::NEG_INFINITY),
        WIDE_NUMERIC => {
            let scale = u16::from_le_bytes(leading(&payload[16..]));
            Datum::Numeric(Numeric::small(i128::from_le_bytes(leading(payload)), scale))
        }
        _ => unreachable!("no datum starts with {tag}"),
    }
}

fn read_sized(tag: u8, content: &[u8]) -> Datum<'_> {
    match tag {
        TEXT => Datum::Text(read_str(content)),
        CHAR => Datum::Char(read_str(content)),
        BYTES => Datum::Bytes(content),
        JSONB => Datum::Jsonb(Jsonb::from_packed(content)),
        ARRAY => Datum::Array(Array::from_packed(content)),
        RECORD => Datum::Record(Array::from_packed(content)),
        LARGE_NUMERIC => {
            let scale = u16::from_le_bytes(leading(&content[1..]));
            Datum::Numeric(Numeric(Repr::Large { negative: content[0] != 0, scale, digits: &content[3..] }))
        }
        RARE if content[0] == ENUM => {
            Datum::Enum(EnumValue { rank: i32::from_le_bytes(leading(&content[1..])), label: read_str(&content[5..]) })
        }
        RARE if content[0] == CITEXT => Datum::Citext(read_str(&content[1..])),
        _ => unreachable!("no datum starts with {tag}"),
    }
}

#[inline]
fn leading<const N: usize>(bytes: &[u8]) -> [u8; N] {
    *bytes.first_chunk().expect("a packed row ends after a whole datum")
}

/// Reads the integer at the start of `bytes`, whose width is in the low bits of `tag`.
#[inline]
fn read_int(bytes: &[u8], tag: u8) -> i64 {
    // Near the end of a row, loads that overlap take the place of a loop.
    let word = if let Some(word) = bytes.first_chunk() {
        i64::from_le_bytes(*word)
    } else if let (Some(first), Some(last)) = (bytes.first_chunk(), bytes.last_chunk()) {
        i64::from(u32::from_le_bytes(*first)) | i64::from(u32::from_le_bytes(*last)) << (8 * (bytes.len() - 4))
    } else {
        let placed = |index: usize| i64::from(bytes[index]) << (8 * index);
        placed(0) | placed(bytes.len() / 2) | placed(bytes.len() - 1)
    };
    let spare_bits = 56 - 8 * (tag % 8);
    word << spare_bits >> spare_bits
}

/// The row that stands for an error in a collection. It sorts before every row that has a datum.
pub fn pack_error(error: &Error) -> Vec<u8> {
    let mut row = vec![ERROR];
    let notes = [&error.detail, &error.hint, &error.context].map(|note| note.as_deref().into());
    let position = error.position.map(|offset| offset as i64).into();
    for field in [Datum::Bytes(&error.code.0), Datum::Text(&error.message), position].into_iter().chain(notes) {
        push(&mut row, field);
    }
    row
}

#[inline]
pub fn is_error(row: &[u8]) -> bool {
    row.first() == Some(&ERROR)
}

/// The error that a row stands for, if it stands for one.
pub fn as_error(row: &[u8]) -> Option<Error> {
    let mut fields = iter(row.strip_prefix(&[ERROR])?);
    let code = crate::SqlState(fields.next()?.as_bytes()?.try_into().ok()?);
    let mut error = Error::new(code, fields.next()?.as_str()?);
    error.position = fields.next()?.as_int().map(|offset| offset as usize);
    let mut note = || fields.next()?.as_str().map(String::from);
    (error.detail, error.hint, error.context) = (note(), note(), note());
    Some(error)
}

/// An owned packed row. It orders by its bytes, which is not SQL's order.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Row(#[serde(with = "serde_bytes")] Vec<u8>);

impl Row {
    /// The datums.
    #[inline]
    pub fn iter(&self) -> Iter<'_> {
        iter(&self.0)
    }

    #[inline]
    pub fn push(&mut self, datum: Datum) {
        push(&mut self.0, datum);
    }

    #[inline]
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    #[inline]
    pub fn into_bytes(self) -> Vec<u8> {
        self.0
    }
}

impl Deref for Row {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl Borrow<[u8]> for Row {
    fn borrow(&self) -> &[u8] {
        &self.0
    }
}

impl AsRef<[u8]> for Row {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl From<Vec<u8>> for Row {
    fn from(packed: Vec<u8>) -> Self {
        Self(packed)
    }
}

impl From<&[u8]> for Row {
    fn from(packed: &[u8]) -> Self {
        Self(packed.to_vec())
    }
}

impl<'a> FromIterator<Datum<'a>> for Row {
    fn from_iter<I: IntoIterator<Item = Datum<'a>>>(datums: I) -> Self {
        Self(pack(datums))
    }
}

impl fmt::Debug for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match as_error(self) {
            Some(error) => error.fmt(f),
            None => f.debug_list().entries(self.iter()).finish(),
        }
    }
}

//! Values in the binary format of PostgreSQL's protocol and of `COPY`.

use crate::array::check_input_size;
use crate::datetime::{self, MICROS_PER_DAY};
use crate::{
    Arena, Array, Column, Cut, Datum, Dimension, Dimensions, EnumValue, Error, Interval, Network, Numeric, Range,
    RangeOf, Result, SqlState, TimeTz, TimeZone, Type, money, row, text,
};

const JSONB_VERSION: u8 = 1;
const JSONPATH_VERSION: u8 = 1;
// The flags of a range.
const EMPTY: u8 = 1;
const INCLUSIVE: [u8; 2] = [2, 4];
const UNBOUNDED: [u8; 2] = [8, 16];
const NULL_LENGTH: i32 = -1;

/// Reads a value of type `ty` from the whole of `bytes`, and applies the type's modifier as an assignment would.
#[inline(always)]
pub fn decode<'a>(bytes: &'a [u8], ty: &Type, arena: &'a Arena) -> Result<Datum<'a>> {
    let as_text = |bytes| text::parse(text::from_utf8(bytes)?, ty, &TimeZone::UTC, arena);
    Ok(match ty {
        Type::Unknown | Type::Text => Datum::Text(text::from_utf8(bytes)?),
        Type::Name | Type::Varchar(_) | Type::Char(_) | Type::Json => as_text(bytes)?,
        Type::Defined(_) if let Some(fields) = ty.fields() => Datum::Record(decode_record(bytes, fields, arena)?),
        Type::Citext | Type::Defined(_) | Type::List(_) | Type::Map(_) => as_text(bytes)?,
        Type::Uint2 => Datum::Int(u16::from_be_bytes(exactly(bytes)?).into()),
        Type::Uint8 | Type::MzTimestamp => Datum::Numeric(i128::from(u64::from_be_bytes(exactly(bytes)?)).into()),
        Type::TimeTz => TimeTz::decode(exactly(bytes)?)?.pack(),
        Type::Inet | Type::Cidr => {
            Network::decode(bytes, ty).ok_or_else(|| invalid(format!("invalid external \"{ty}\" value")))?.pack(arena)
        }
        Type::Range(of) => decode_range(bytes, *of, arena)?,
        Type::Multirange(of) => decode_multirange(bytes, *of, arena)?,
        Type::JsonPath => match bytes {
            [JSONPATH_VERSION, text @ ..] => as_text(text)?,
            _ => return Err(invalid("unsupported jsonpath version number")),
        },
        Type::Money => money::from_cents(Some(i64::from_be_bytes(exactly(bytes)?)))?,
        Type::Letter => as_text(if bytes == [0] { &[] } else { bytes })?,
        Type::Bool => Datum::Bool(exactly(bytes)? != [0]),
        Type::Int2 => Datum::Int(i16::from_be_bytes(exactly(bytes)?).into()),
        Type::Int4 => Datum::Int(i32::from_be_bytes(exactly(bytes)?).into()),
        Type::Int8 => Datum::Int(i64::from_be_bytes(exactly(bytes)?)),
        Type::Oid | Type::Uint4 => Datum::Int(u32::from_be_bytes(exactly(bytes)?).into()),
        Type::Float4 => Datum::Float(f32::from_be_bytes(exactly(bytes)?).into()),
        Type::Float8 => Datum::Float(f64::from_be_bytes(exactly(bytes)?)),
        Type::Numeric(None) => Datum::Numeric(Numeric::decode(bytes, arena)?),
        Type::Numeric(Some((precision, scale))) => {
            Numeric::decode(bytes, arena)?.fit(*precision, *scale, arena)?.into()
        }
        Type::Bytea => Datum::Bytes(bytes),
        Type::Uuid => Datum::Uuid(exactly(bytes)?),
        Type::Date => Datum::Date(match i32::from_be_bytes(exactly(bytes)?) {
            infinite @ (i32::MIN | i32::MAX) => infinite,
            days => datetime::checked_date(days.into())?,
        }),
        Type::Time => match i64::from_be_bytes(exactly(bytes)?) {
            micros @ 0..=MICROS_PER_DAY => Datum::Time(micros),
            _ => return Err(datetime::out_of_range("time")),
        },
        Type::Timestamp | Type::TimestampTz => Datum::Timestamp(match i64::from_be_bytes(exactly(bytes)?) {
            infinite @ (i64::MIN | i64::MAX) => infinite,
            micros => datetime::checked_timestamp(micros.into())?,
        }),
        Type::Interval => Datum::Interval(Interval::from_bytes(exactly(bytes)?)),
        Type::Jsonb => match bytes {
            [JSONB_VERSION, text @ ..] => as_text(text)?,
            _ => return Err(invalid("unsupported jsonb version number")),
        },
        Type::Array(_) | Type::Int2Vector | Type::OidVector => {
            let array = decode_array(bytes, ty.member(0), arena)?;
            let is_vector = || {
                matches!(array.dimensions()[..], [] | [Dimension { lower: 0, .. }])
                    && array.iter().all(|it| !it.is_null())
            };
            if ty.is_vector() && !is_vector() {
                return Err(invalid(format!("invalid {ty} data")));
            }
            Datum::Array(array)
        }
        Type::Reference(_) => as_text(&[])?,
        Type::Record(_) => return Err(Error::unsupported("input of anonymous composite types")),
    })
}

fn decode_range<'a>(mut bytes: &'a [u8], of: RangeOf, arena: &'a Arena) -> Result<Datum<'a>> {
    let flags = *bytes.split_off_first().ok_or_else(too_short)?;
    let mut packed = Vec::new();
    for unbounded in UNBOUNDED {
        match flags & (EMPTY | unbounded) {
            0 => take_member(&mut bytes, of.subtype(), &mut packed, arena)?,
            _ => row::push(&mut packed, Datum::Null),
        }
    }
    exactly::<0>(bytes)?;
    let [lower, upper] = [0, 1].map(|side| row::iter(&packed).nth(side).unwrap_or_default());
    let (lower, upper) = (Cut::lower(lower, flags & INCLUSIVE[0] != 0), Cut::upper(upper, flags & INCLUSIVE[1] != 0));
    if flags & EMPTY == 0 { Range { lower, upper }.checked(of, arena) } else { Ok(Range::EMPTY) }
}

fn decode_multirange<'a>(mut bytes: &'a [u8], of: RangeOf, arena: &'a Arena) -> Result<Datum<'a>> {
    let mut packed = Vec::new();
    for _ in 0..take_int(&mut bytes)? {
        take_member(&mut bytes, &Type::Range(of), &mut packed, arena)?;
    }
    exactly::<0>(bytes).map(|_| Range::pack_all(row::iter(&packed).filter_map(Range::of).collect(), arena))
}

fn encode_range(value: Datum, of: RangeOf, out: &mut Vec<u8>) {
    let Some(Range { lower, upper }) = Range::of(value) else { return out.push(EMPTY) };
    let bounds = [(lower.value(), lower.is_before()), (upper.value(), upper.is_after())];
    let flag = |side: usize| match bounds[side] {
        (Datum::Null, _) => UNBOUNDED[side],
        (_, is_inclusive) => INCLUSIVE[side] * u8::from(is_inclusive),
    };
    out.push(flag(0) | flag(1));
    bounds.iter().filter(|it| !it.0.is_null()).for_each(|it| encode_with_length(it.0, of.subtype(), out));
}

fn decode_array<'a>(mut bytes: &'a [u8], element: &Type, arena: &'a Arena) -> Result<Array<'a>> {
    let (number, _has_nulls) = (take_int(&mut bytes)?, take_int(&mut bytes)?);
    take_oid(&mut bytes, element, "array element type")?;
    let number = usize::try_from(number).map_err(|_| invalid(format!("invalid number of dimensions: {number}")))?;
    Dimension::check_number(number)?;
    let mut dimensions = Dimensions::new();
    for _ in 0..number {
        dimensions.push(Dimension { length: take_int(&mut bytes)?.into(), lower: take_int(&mut bytes)?.into() });
    }
    let mut packed = Vec::new();
    for _ in 0..Dimension::count(&dimensions)? {
        take_member(&mut bytes, element, &mut packed, arena)?;
    }
    exactly::<0>(bytes)?;
    Array::from_packed(arena.alloc_slice_copy(&packed)).with_dimensions(&dimensions, arena)
}

fn decode_record<'a>(mut bytes: &'a [u8], fields: &[Column], arena: &'a Arena) -> Result<Array<'a>> {
    let (count, mut packed) = (take_int(&mut bytes)?, Vec::new());
    if usize::try_from(count) != Ok(fields.len()) {
        let message = format!("wrong number of columns: {count}, expected {}", fields.len());
        return Err(Error::new(SqlState::DATATYPE_MISMATCH, message));
    }
    for field in fields {
        take_oid(&mut bytes, &field.ty, "type")?;
        take_member(&mut bytes, &field.ty, &mut packed, arena)?;
    }
    exactly::<0>(bytes)?;
    Ok(Array::from_packed(arena.alloc_slice_copy(&packed)))
}

/// Only the oids that are the same in every database are checked, so that another's COPY can be read.
fn take_oid(bytes: &mut &[u8], ty: &Type, what: &str) -> Result<()> {
    let (given, own) = (take_int(bytes)?.cast_unsigned(), ty.oid());
    if given == own || given.min(own) >= Type::FIRST_UNFIXED_OID {
        return Ok(());
    }
    let message = format!("binary data has {what} {given} instead of expected {own} ({ty})");
    Err(Error::new(SqlState::DATATYPE_MISMATCH, message))
}

fn take_member(bytes: &mut &[u8], ty: &Type, packed: &mut Vec<u8>, arena: &Arena) -> Result<()> {
    let datum = match take_int(bytes)? {
        NULL_LENGTH => Datum::Null,
        size => decode(bytes.split_off(..size as usize).ok_or_else(too_short)?, ty, arena)?,
    };
    row::push(packed, datum);
    check_input_size(packed.len())
}

fn take_int(bytes: &mut &[u8]) -> Result<i32> {
    Ok(i32::from_be_bytes(exactly(bytes.split_off(..4).ok_or_else(too_short)?)?))
}

fn exactly<const N: usize>(bytes: &[u8]) -> Result<[u8; N]> {
    bytes.try_into().map_err(|_| if bytes.len() < N { too_short() } else { invalid("incorrect binary data format") })
}

fn too_short() -> Error {
    Error::new(SqlState::PROTOCOL_VIOLATION, "insufficient data left in message")
}

fn invalid(message: impl Into<String>) -> Error {
    Error::new(SqlState::INVALID_BINARY_REPRESENTATION, message)
}

/// Appends a value of type `ty`, without a length before it. NULL appends nothing.
pub fn encode(datum: Datum, ty: &Type, out: &mut Vec<u8>) {
    match datum {
        Datum::Null => {}
        Datum::Bool(value) => out.push(value.into()),
        Datum::Int(value) => match ty {
            Type::Int2 | Type::Uint2 => out.extend((value as i16).to_be_bytes()),
            Type::Int4 | Type::Oid | Type::Uint4 => out.extend((value as i32).to_be_bytes()),
            _ => out.extend(value.to_be_bytes()),
        },
        Datum::Float(value) if matches!(ty, Type::Float4) => out.extend((value as f32).to_be_bytes()),
        Datum::Float(value) => out.extend(value.to_be_bytes()),
        Datum::Numeric(value) if matches!(ty, Type::Money) => out.extend(money::cents(value).to_be_bytes()),
        Datum::Numeric(value) if matches!(ty, Type::Uint8 | Type::MzTimestamp) => {
            out.extend((value.to_i128(&Arena::new()).unwrap_or(0) as u64).to_be_bytes())
        }
        Datum::Numeric(value) => value.encode(out),
        Datum::Text(text) if matches!(ty, Type::JsonPath) => {
            out.extend([JSONPATH_VERSION].iter().chain(text.as_bytes()))
        }
        Datum::Uuid(_) if *ty == Type::TimeTz => TimeTz::of(datum).encode(out),
        Datum::Record(_) if matches!(ty, Type::Inet | Type::Cidr) => Network::of(datum).encode(ty, out),
        Datum::Record(_) if let Type::Range(of) = ty => encode_range(datum, *of, out),
        Datum::Record(ranges) if let Type::Multirange(of) = ty => {
            out.extend_from_slice(&(ranges.len() as i32).to_be_bytes());
            ranges.iter().for_each(|range| encode_with_length(range, &Type::Range(*of), out));
        }
        Datum::Array(_) | Datum::Record(_) if ty.is_collection() => text::format(datum, ty, &TimeZone::UTC, out),
        Datum::Text("") if matches!(ty, Type::Letter) => out.push(0),
        Datum::Text(text) | Datum::Char(text) | Datum::Citext(text) | Datum::Enum(EnumValue { label: text, .. }) => {
            out.extend_from_slice(text.as_bytes())
        }
        Datum::Bytes(bytes) => out.extend_from_slice(bytes),
        Datum::Uuid(bytes) => out.extend(bytes),
        Datum::Date(days) => out.extend(days.to_be_bytes()),
        Datum::Time(micros) | Datum::Timestamp(micros) => out.extend(micros.to_be_bytes()),
        Datum::Interval(interval) => out.extend(interval.to_bytes()),
        Datum::Jsonb(value) => {
            out.push(JSONB_VERSION);
            out.extend_from_slice(value.to_string().as_bytes());
        }
        Datum::Array(array) => {
            let (element, has_nulls) = (ty.member(0), array.iter().any(|element| element.is_null()));
            let dimensions = array.dimensions();
            out.extend([dimensions.len() as u32, has_nulls.into(), element.oid()].map(u32::to_be_bytes).as_flattened());
            out.extend(dimensions.iter().flat_map(|it| [it.length, it.lower]).flat_map(|it| (it as i32).to_be_bytes()));
            array.iter().for_each(|datum| encode_with_length(datum, element, out));
        }
        Datum::Record(fields) if matches!(ty, Type::Reference(_)) => {
            encode(fields.get(0).unwrap_or_default(), &Type::Oid, out);
        }
        Datum::Record(fields) => {
            out.extend((fields.len() as u32).to_be_bytes());
            for (index, field) in fields.iter().enumerate() {
                out.extend(ty.member(index).oid().to_be_bytes());
                encode_with_length(field, ty.member(index), out);
            }
        }
    }
}

/// Appends a value after its length in four bytes, which is -1 for NULL.
pub fn encode_with_length(datum: Datum, ty: &Type, out: &mut Vec<u8>) {
    out.extend(NULL_LENGTH.to_be_bytes());
    if !datum.is_null() {
        let start = out.len();
        encode(datum, ty, out);
        let length = (out.len() - start) as u32;
        out[start - 4..start].copy_from_slice(&length.to_be_bytes());
    }
}

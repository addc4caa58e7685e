//! The framing of the binary format: a header, tuples of fields that start with their lengths, and a trailer.
//!
//! A function here gives `None` if the data ends before what it reads does.

use freshet_value::Result;

use super::malformed;

const SIGNATURE: &[u8] = b"PGCOPY\n\xff\r\n\0";

/// A count of fields that is -1.
pub(super) const TRAILER: &[u8] = b"\xff\xff";

pub(super) fn write_header(out: &mut Vec<u8>) {
    out.extend_from_slice(SIGNATURE);
    // No flags, and an empty extension.
    out.extend_from_slice(&[0; 8]);
}

pub(super) fn header_length(data: &[u8]) -> Result<Option<usize>> {
    if data.iter().zip(SIGNATURE).any(|(given, expected)| given != expected) {
        return Err(malformed("COPY file signature not recognized"));
    }
    let mut rest = data.get(SIGNATURE.len()..).unwrap_or_default();
    let (Some(flags), Some(extension)) = (take_integer(&mut rest), take_integer(&mut rest)) else { return Ok(None) };
    if flags >> 16 != 0 {
        return Err(malformed("unrecognized critical flags in COPY file header"));
    }
    let extension = usize::try_from(extension).map_err(|_| malformed("invalid COPY file header (wrong length)"))?;
    Ok(rest.get(extension..).map(|after| data.len() - after.len()))
}

/// Fills `fields` from the tuple that starts `data`, and gives its length. A NULL is `None`.
pub(super) fn split<'a>(data: &'a [u8], fields: &mut [Option<&'a [u8]>]) -> Result<Option<usize>> {
    let Some((count, mut rest)) = data.split_first_chunk() else { return Ok(None) };
    let count = i16::from_be_bytes(*count);
    if usize::try_from(count) != Ok(fields.len()) {
        return Err(malformed(format!("row field count is {count}, expected {}", fields.len())));
    }
    for field in fields {
        *field = match take_integer(&mut rest) {
            None => return Ok(None),
            Some(-1) => None,
            Some(length) => {
                let length = usize::try_from(length).map_err(|_| malformed("invalid field size"))?;
                let Some(bytes) = rest.split_off(..length) else { return Ok(None) };
                Some(bytes)
            }
        };
    }
    Ok(Some(data.len() - rest.len()))
}

fn take_integer(data: &mut &[u8]) -> Option<i32> {
    let (bytes, rest) = data.split_first_chunk()?;
    *data = rest;
    Some(i32::from_be_bytes(*bytes))
}

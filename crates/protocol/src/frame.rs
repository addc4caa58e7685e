//! Messages on a byte stream: a four-byte little-endian length, then that many bytes of postcard.

use std::io::{ErrorKind, Read, Write};

use freshet_value::{Error, Result, SqlState};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// The longest message that is sent or accepted.
pub const MAX_MESSAGE_BYTES: usize = 1 << 30;

const LENGTH_BYTES: usize = 4;

/// A length is believed only up to here; past it, the buffer grows as bytes arrive.
const RESERVE_BYTES: usize = 1 << 20;

/// Appends `message` to `buffer`, which is left as it was on failure.
pub fn encode<T: Serialize + ?Sized>(message: &T, buffer: &mut Vec<u8>) -> Result<()> {
    let start = buffer.len();
    buffer.extend_from_slice(&[0; LENGTH_BYTES]);
    let length = match postcard::to_io(message, &mut *buffer) {
        Ok(buffer) => within_limit(buffer.len() - start - LENGTH_BYTES),
        Err(error) => Err(Error::internal(format!("could not encode a message: {error}"))),
    };
    let length = length.inspect_err(|_| buffer.truncate(start))?;
    buffer[start..start + LENGTH_BYTES].copy_from_slice(&length.to_le_bytes());
    Ok(())
}

/// Sends `message` in one write.
pub fn write<T: Serialize + ?Sized>(stream: &mut impl Write, message: &T) -> Result<()> {
    let mut buffer = Vec::with_capacity(256);
    encode(message, &mut buffer)?;
    Ok(stream.write_all(&buffer)?)
}

/// The next message, or `None` if the stream ends before it starts. Give it a buffered stream.
pub fn read<T: DeserializeOwned>(stream: &mut impl Read) -> Result<Option<T>> {
    let mut header = [0; LENGTH_BYTES];
    match stream.read_exact(&mut header[..1]) {
        Err(error) if error.kind() == ErrorKind::UnexpectedEof => return Ok(None),
        other => other?,
    }
    stream.read_exact(&mut header[1..])?;
    let length = within_limit(u32::from_le_bytes(header) as usize)? as usize;
    let mut body = Vec::with_capacity(length.min(RESERVE_BYTES));
    if stream.take(length as u64).read_to_end(&mut body)? < length {
        return Err(std::io::Error::from(ErrorKind::UnexpectedEof).into());
    }
    postcard::from_bytes(&body)
        .map(Some)
        .map_err(|error| Error::new(SqlState::PROTOCOL_VIOLATION, format!("malformed message: {error}")))
}

fn within_limit(length: usize) -> Result<u32> {
    if length > MAX_MESSAGE_BYTES {
        let message = format!("a message of {length} bytes exceeds the limit of {MAX_MESSAGE_BYTES}");
        return Err(Error::new(SqlState::PROGRAM_LIMIT_EXCEEDED, message));
    }
    Ok(length as u32)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn messages_follow_each_other_until_the_stream_ends() {
        let mut bytes = Vec::new();
        write(&mut bytes, "one").unwrap();
        encode("two", &mut bytes).unwrap();
        let mut stream = &bytes[..];
        assert_eq!(read::<String>(&mut stream).unwrap().as_deref(), Some("one"));
        assert_eq!(read::<String>(&mut stream).unwrap().as_deref(), Some("two"));
        assert_eq!(read::<String>(&mut stream).unwrap(), None);
    }

    #[test]
    fn cut_and_oversized_messages_are_errors() {
        let mut bytes = Vec::new();
        write(&mut bytes, "one").unwrap();
        for end in 1..bytes.len() {
            assert!(read::<String>(&mut &bytes[..end]).is_err());
        }
        assert_eq!(read::<String>(&mut &[0xff; 4][..]).unwrap_err().code, SqlState::PROGRAM_LIMIT_EXCEEDED);
    }
}

//! The encoding of everything durable: a value in `postcard`'s format, then the CRC-32 of those bytes.

use std::fmt::Display;

use freshet_value::{Error, Result, SqlState};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub(crate) const MISSING: &str = "it is missing";
pub(crate) const CUT_SHORT: &str = "it is cut short";
pub(crate) const BAD_CHECKSUM: &str = "it fails its checksum";

pub(crate) fn encode(value: &impl Serialize) -> Result<Vec<u8>> {
    let mut bytes = postcard::to_stdvec(value).map_err(Error::internal)?;
    bytes.extend_from_slice(&crc32fast::hash(&bytes).to_le_bytes());
    Ok(bytes)
}

/// `None` unless `bytes` are exactly what [`encode`] made of a `T`.
pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Option<T> {
    postcard::from_bytes(payload(bytes)?).ok()
}

/// What [`encode`] put before its checksum, if that holds.
pub(crate) fn payload(bytes: &[u8]) -> Option<&[u8]> {
    let (payload, checksum) = bytes.split_last_chunk()?;
    (crc32fast::hash(payload) == u32::from_le_bytes(*checksum)).then_some(payload)
}

/// A value, and the one that follows it, which format 1 lacks.
pub(crate) fn extended<T: DeserializeOwned, E: DeserializeOwned + Default>(payload: &[u8]) -> Option<(T, E)> {
    let (value, rest) = postcard::take_from_bytes(payload).ok()?;
    Some((value, if rest.is_empty() { E::default() } else { postcard::from_bytes(rest).ok()? }))
}

/// The error for a file whose contents are not what was written.
pub(crate) fn damaged(file: impl Display, how: impl Display) -> Error {
    Error::new(SqlState::DATA_CORRUPTED, format!("file \"{file}\" is damaged: {how}"))
        .with_hint("Restore the store from a backup.")
}

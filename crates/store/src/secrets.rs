//! The text of secrets: a document each, outside the catalog, the log's entries and the blobs.
//!
//! One is written before the catalog names it and never changes, so a secret changes with its transaction.

use std::sync::Arc;

use freshet_value::{Error, Id, Result, SqlState};

use crate::{Document, Log, codec};

const MAX_SECRET_BYTES: usize = 512 << 10;
/// A secret may also be bare text, without a checksum. This is not UTF-8, even with one of its bytes damaged.
const MARK: [u8; 2] = [0xff; 2];

#[derive(Clone)]
pub struct Secrets(pub(crate) Arc<dyn Log>);

impl Secrets {
    /// On `Ok` it is durable.
    pub fn write(&self, file: Id, text: &str) -> Result<()> {
        if text.len() > MAX_SECRET_BYTES {
            let message = format!("a secret can have at most {MAX_SECRET_BYTES} bytes");
            return Err(Error::new(SqlState::PROGRAM_LIMIT_EXCEEDED, message));
        }
        self.0.write(Document::Secret(file), Some(&codec::encode(&(MARK, text))?))
    }

    pub fn read(&self, file: Id) -> Result<String> {
        let document = Document::Secret(file);
        codec::read_document(&*self.0, document).map(|(_, text): ([u8; 2], String)| text).or_else(|error| {
            let bare = self.0.read(document)?.and_then(|bytes| String::from_utf8(bytes).ok());
            bare.ok_or(error)
        })
    }

    pub fn remove(&self, file: Id) -> Result<()> {
        self.0.write(Document::Secret(file), None)
    }

    pub fn files(&self) -> Result<Vec<Id>> {
        self.0.secrets()
    }
}

//! The commit log: the one place where a write becomes durable. It has one writer at a time, so the few other things
//! that are ever overwritten are kept with it.

mod connection;
mod frame;
mod lease;
mod local;
mod postgres;
mod postgres_tls;
mod postgres_url;

use freshet_value::{Error, Id, Result};
use serde::{Deserialize, Serialize};

pub(crate) use self::local::LocalLog;
pub(crate) use self::postgres::PostgresLog;
pub use self::postgres_tls::{Authority, PostgresTls, SslMode};
pub use self::postgres_url::PostgresUrl;

/// An entry's number. The first is 1, and there are no gaps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Sequence(pub u64);

impl Sequence {
    pub(crate) fn next(self) -> Self {
        Self(self.0.saturating_add(1))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Document {
    Manifest,
    Secret(Id),
}

/// Anyone may read it. Once another writer has taken it over, every change fails (57P01).
pub trait Log: Send + Sync {
    /// Every entry that was appended before the call, in order, but perhaps not those that are truncated by its end.
    ///
    /// An append that a crash cut short is left out. An entry that has been altered is an error (XX001).
    fn entries(&self) -> Result<Vec<(Sequence, Vec<u8>)>>;

    /// Makes sure that the entries stay as they were read, and that the next is the one after `last`. To be called
    /// once, before any append.
    fn resume(&self, last: Sequence) -> Result<()>;

    /// Appends `entry`, which is not empty, as one unit. On `Ok` it survives power loss. On `Err` it is not there,
    /// unless the error is 08007: it is then gone once a later append has succeeded.
    fn append(&self, entry: &[u8]) -> Result<Sequence>;

    /// The same. It may call `meanwhile`, once nothing but a fault of the hardware can make it fail.
    fn append_and(&self, entry: &[u8], _meanwhile: &dyn Fn()) -> Result<Sequence> {
        self.append(entry)
    }

    /// Says that the entries up to and including `through` are of no more use, so their space may be freed.
    fn truncate(&self, through: Sequence) -> Result<()>;

    fn read(&self, document: Document) -> Result<Option<Vec<u8>>>;

    /// Replaces a document durably, or removes it. On `Err` it is either the old one or the new.
    fn write(&self, document: Document, contents: Option<&[u8]>) -> Result<()>;

    fn secrets(&self) -> Result<Vec<Id>>;

    /// Where an operator finds the document, or else the entries, for messages.
    fn address(&self, document: Option<Document>) -> String;

    /// Succeeds only if no other writer had taken over when it was called. It costs no I/O while that is known.
    fn confirm_writer(&self) -> Result<()> {
        Ok(())
    }

    /// Blocks until this is the writer no more, and says why. Nothing if that is by [`Log::release`], or cannot happen.
    fn await_takeover(&self) -> Option<Error> {
        None
    }

    /// Lets another writer take over at once.
    fn release(&self) {}
}

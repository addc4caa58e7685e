//! What a session needs of the connection that it serves.

use freshet_format::copy;
use freshet_value::{Column, Error, Result, TimeZone};

/// How one column travels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Text,
    Binary,
}

impl Format {
    pub fn of_copy(options: &copy::Options) -> Self {
        if options.is_binary() { Self::Binary } else { Self::Text }
    }
}

/// A message that is not an error.
#[derive(Clone, Debug, PartialEq)]
pub enum Notice {
    Info(Error),
    Warning(Error),
}

/// Replies may be buffered, up to a bound. An `Err` from any method but `copy_data` means that the client is gone.
pub trait Client {
    /// Announces a result's columns. Called only for a simple query: the extended protocol asks for them apart.
    fn describe(&mut self, columns: &[Column]) -> Result<()>;
    /// Sends a packed row. `formats` has one entry for each column.
    fn row(&mut self, row: &[u8], columns: &[Column], formats: &[Format], zone: &TimeZone) -> Result<()>;
    /// Ends a statement, with a tag such as `INSERT 0 1`.
    fn complete(&mut self, tag: &str) -> Result<()>;
    /// Ends an `execute` that reached its row limit.
    fn suspend(&mut self) -> Result<()>;
    /// Answers a text with no statement in it.
    fn empty(&mut self) -> Result<()>;
    fn notice(&mut self, notice: &Notice) -> Result<()>;

    /// Asks the client for COPY data. Only the PostgreSQL protocol can carry it.
    fn begin_copy_in(&mut self, _: Format, _columns: usize) -> Result<()> {
        no_copy()
    }

    /// The next piece of it, or `None` at its end. Fails with 57014 if the client gives up. If the session stops
    /// asking before the end, the rest is discarded.
    fn copy_data(&mut self) -> Result<Option<&[u8]>> {
        no_copy()
    }

    fn begin_copy_out(&mut self, _: Format, _columns: usize) -> Result<()> {
        no_copy()
    }

    /// Sends one row (or a header or trailer) of COPY data.
    fn copy_out(&mut self, _data: &[u8]) -> Result<()> {
        no_copy()
    }

    fn end_copy_out(&mut self) -> Result<()> {
        no_copy()
    }

    /// Sends what is buffered. Called before the session waits for more of a subscription.
    fn flush(&mut self) -> Result<()>;
    /// Whether the client has hung up. Never blocks; called a few times a second while a statement runs.
    fn is_gone(&self) -> bool;
}

fn no_copy<T>() -> Result<T> {
    Err(Error::unsupported("COPY over HTTP").with_hint("Use INSERT, SELECT or SUBSCRIBE, or a PostgreSQL client."))
}

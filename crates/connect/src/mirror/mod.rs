//! What the sources share whose tables mirror those of another database.
//!
//! Such a table follows a stream of changes. Where that cannot tell the whole story, the table leaves the stream
//! (`table`), is copied beside it (`copier`), and comes back with its difference and the changes since the copy.

mod copier;
mod log_ends;
mod mapping;
mod table;

use std::time::{Duration, Instant};

use freshet_value::{Error, Result, SqlState};

pub use self::copier::{Copier, Outcome, Workbench};
pub use self::log_ends::LogEnds;
pub use self::mapping::Mapping;
pub use self::table::{Phase, Table};
use crate::Output;

/// While more is waiting to be read, transactions gather for this long before a commit.
pub const GATHER: Duration = Duration::from_millis(50);
/// How often a commit or a copy that is waited for is looked at.
pub const POLL_INTERVAL: Duration = Duration::from_millis(5);
/// How often the upstream is asked how far its log goes.
pub const PROBE_INTERVAL: Duration = Duration::from_secs(1);
/// When a table leaves the stream, the others wait this long for its copy. So a transaction that migrates a small table
/// is seen whole, and a large one is reported as behind before the others go on.
const HOLD: Duration = Duration::from_secs(1);
/// After a copy that was interrupted, and at least after one that failed.
const SHORT_DELAY: Duration = Duration::from_millis(200);
const LONG_DELAY: Duration = Duration::from_secs(2);
/// A copy that failed rests so many times as long as it took.
const REST_PER_COPY: u32 = 10;

/// Since when a commit has been put off, if it has.
#[derive(Default)]
pub struct Hold(pub Option<Instant>);

impl Hold {
    /// Whether the next commit is to wait for a copy.
    pub fn applies<M, F>(&self, tables: &[Table<M, F>]) -> bool {
        self.0.is_none_or(|since| since.elapsed() < HOLD) && tables.iter().any(Table::has_just_fallen_behind)
    }
}

/// The places of the tables that meet a condition.
pub fn select<T>(tables: &mut [T], mut condition: impl FnMut(&mut T) -> bool) -> Vec<usize> {
    tables.iter_mut().enumerate().filter_map(|(place, table)| condition(table).then_some(place)).collect()
}

/// Tells the driver of the setbacks that are new.
pub fn announce<M, F>(tables: &mut [Table<M, F>], output: &mut Output) -> Result<()> {
    output.set_back(tables.iter_mut().enumerate().filter_map(|(place, table)| Some((place, table.take_setback()?))))
}

/// The copy of the tables at `places` has failed as a whole. That ends the task, unless other tables can go on.
pub fn abandon<M, F>(tables: &mut [Table<M, F>], places: &[usize], error: Error) -> Result<()> {
    if tables.iter_mut().all(|table| table.following().is_none()) {
        return Err(error);
    }
    let reason = format!("its copy has to begin again: {}", error.message);
    places.iter().for_each(|place| tables[*place].postpone(&reason, LONG_DELAY));
    Ok(())
}

pub fn unfit(message: impl Into<String>, hint: impl Into<String>) -> Error {
    Error::new(SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE, message).with_hint(hint)
}

/// The connection leads to a database that has nothing to do with the stored rows.
pub fn elsewhere() -> Error {
    let hint = "If the tables are to become this database's, run ALTER SOURCE ... RESYNC.";
    unfit("the upstream is not the database that the source was reading", hint)
}

/// `table` is quoted.
pub fn unreadable_value(column: &str, table: &str, cause: &Error) -> Error {
    let message = format!("a value of column \"{column}\" in upstream table {table} cannot be read: {}", cause.message);
    Error::new(cause.code, message).with_hint(
        "Change the value there, or drop the table here and add it again with the column in TEXT COLUMNS or \
         EXCLUDE COLUMNS.",
    )
}

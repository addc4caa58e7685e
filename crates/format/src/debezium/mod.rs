//! Debezium's conventions, which are the same in JSON and in Avro: its change events, and its placeholder for a value
//! that the upstream's log did not have.

mod json;
mod unavailable;

pub use self::json::JsonReader;
pub use self::json::{WRAPPED_PAYLOAD, WRAPPED_SCHEMA};
pub use self::unavailable::{UNAVAILABLE, fill_unavailable, has_unavailable};

/// The fields of an event's `source` that place it in the upstream's history: the time of its commit, and its position
/// in PostgreSQL's log or in MySQL's.
pub(super) const ORDER_FIELDS: [&str; 3] = ["ts_ms", "lsn", "pos"];

/// Greater for a later change to one table, if a `TRUNCATE` is between the two or is one of them.
pub type Order = (i64, i64);

/// How far the connector's clock may be from the upstream's. Positions from further apart may be of different logs, as
/// after the database was moved to another server.
const MAX_SKEW_MS: u64 = 60 * 60 * 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Event {
    pub op: Op,
    pub order: Option<Order>,
    /// Its position is in PostgreSQL's log. MySQL's starts again with each file.
    pub has_lsn: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Op {
    /// A row that is complete: that of a snapshot, or of a message that is no change event.
    Read,
    Create,
    Update,
    Delete,
    Truncate,
}

impl Event {
    pub const ROW: Self = Self { op: Op::Read, order: None, has_lsn: false };
    pub const TOMBSTONE: Self = Self { op: Op::Delete, order: None, has_lsn: false };

    /// `source` has the [`ORDER_FIELDS`].
    pub(super) fn new(op: Option<&str>, has_after: bool, mut source: impl Iterator<Item = Option<i64>>) -> Self {
        let op = match op {
            Some("t") => Op::Truncate,
            _ if !has_after => Op::Delete,
            Some("d") => Op::Delete,
            Some("r") => Op::Read,
            Some("c") => Op::Create,
            _ => Op::Update,
        };
        let [time, lsn, position] = [(); 3].map(|()| source.next().flatten());
        Self { op, order: time.map(|time| (time, lsn.or(position).unwrap_or(0))), has_lsn: lsn.is_some() }
    }

    /// Whether it came before that `TRUNCATE`, or is that one.
    pub fn is_undone_by(self, truncation: Order) -> bool {
        self.order.is_some_and(|own| match self.op {
            // A snapshot's row has no commit, and may have the connector's time.
            Op::Read if self.has_lsn && own.0.abs_diff(truncation.0) <= MAX_SKEW_MS => own.1 <= truncation.1,
            Op::Truncate => own <= truncation,
            _ => own < truncation,
        })
    }

    pub fn has_row(self) -> bool {
        !matches!(self.op, Op::Delete | Op::Truncate)
    }
}

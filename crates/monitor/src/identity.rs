//! What tells one environment from another: a random number that stays with the data directory.

use std::sync::Arc;

use freshet_catalog::builtin::history::SERVERS;
use freshet_coordinator::{Coordinator, contents, wall_clock};
use freshet_value::{Datum, Error, Result, Row, SqlState};

use crate::rows::{commit, instant};

pub struct Identity {
    pub number: u64,
    /// The number, as a `server_id`.
    pub text: String,
}

impl Identity {
    pub fn establish(coordinator: &Arc<Coordinator>) -> Result<Self> {
        if let Some((row, _)) = contents(&coordinator.store, SERVERS)?.first() {
            let number = match row.iter().next() {
                Some(Datum::Text(text)) => u64::from_str_radix(text, 16).ok(),
                _ => None,
            };
            return number
                .map(Self::of)
                .ok_or_else(|| Error::new(SqlState::DATA_CORRUPTED, "the server's id is damaged"));
        }
        let new = Self::of(getrandom::u64().map_err(Error::internal)?);
        commit(coordinator, [(SERVERS, Row::from_iter([Datum::Text(&new.text), instant(wall_clock())]), 1)])?;
        Ok(new)
    }

    fn of(number: u64) -> Self {
        Self { number, text: format!("{number:016x}") }
    }
}

//! The source's replication slot. Its name needs no quotes.

use std::time::Duration;

use freshet_value::{Error, Result, SqlState};

use super::client::Client;
use crate::Failure;

pub const START_OVER: &str = "Changes have been missed. Drop the source and create it again.";
const EVICTION_INTERVAL: Duration = Duration::from_millis(20);

/// Ends whoever uses the slot, which can only be an earlier task. Gives the state of its log, if it exists.
fn evict(client: &mut Client, slot: &str) -> Result<Option<String>> {
    let sql = format!(
        "SELECT wal_status, pg_terminate_backend(active_pid) FROM pg_replication_slots WHERE slot_name = '{slot}'"
    );
    loop {
        (client.interrupt)()?;
        match client.query(&sql)?.pop() {
            Some([_, terminated]) if !terminated.is_empty() => std::thread::sleep(EVICTION_INTERVAL),
            found => return Ok(found.map(|[status, _]| status)),
        }
    }
}

/// Makes the slot free for this client. It may be made anew only if the source `is_fresh`: no table relies on it yet.
pub fn claim(client: &mut Client, slot: &str, is_fresh: bool) -> Result<(), Failure> {
    let fate = match evict(client, slot)?.as_deref() {
        None => "is gone",
        Some("lost") => "fell further behind than max_slot_wal_keep_size allows",
        Some(_) => return Ok(()),
    };
    if is_fresh {
        remove(client, slot)?;
        return Ok(client.execute(&format!("CREATE_REPLICATION_SLOT {slot} LOGICAL pgoutput NOEXPORT_SNAPSHOT"))?);
    }
    let message = format!("the upstream's replication slot \"{slot}\" {fate}");
    Err(Failure::Permanent(Error::new(SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE, message).with_hint(START_OVER)))
}

pub fn remove(client: &mut Client, slot: &str) -> Result<()> {
    evict(client, slot)?.map_or(Ok(()), |_| client.execute(&format!("SELECT pg_drop_replication_slot('{slot}')")))
}

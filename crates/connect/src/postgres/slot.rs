//! The source's replication slot. Its name needs no quotes.

use std::time::Duration;

use freshet_value::{Error, Result, SqlState};

use super::Lsn;
use super::client::Client;
use crate::Failure;

pub const START_OVER: &str = "Changes have been missed. Drop the source and create it again.";
const EVICTION_INTERVAL: Duration = Duration::from_millis(20);

/// Ends whoever uses the slot, which can only be an earlier task. If it exists, gives the state of its log and
/// how far it has been acknowledged.
fn evict(client: &mut Client, slot: &str) -> Result<Option<[String; 2]>> {
    let sql = format!(
        "SELECT wal_status, confirmed_flush_lsn, pg_terminate_backend(active_pid)
         FROM pg_replication_slots WHERE slot_name = '{slot}'"
    );
    loop {
        (client.interrupt)()?;
        match client.query(&sql)?.pop() {
            Some([_, _, terminated]) if !terminated.is_empty() => std::thread::sleep(EVICTION_INTERVAL),
            found => return Ok(found.map(|[status, acknowledged, _]| [status, acknowledged])),
        }
    }
}

/// Makes the slot free for this client. It must have every change after `needed`; without that, no table relies on it
/// yet, and it may be made anew.
pub fn claim(client: &mut Client, slot: &str, needed: Option<Lsn>) -> Result<(), Failure> {
    let fate = match (evict(client, slot)?, needed) {
        (None, _) => "is gone",
        (Some([status, _]), _) if status == "lost" => "fell further behind than max_slot_wal_keep_size allows",
        (Some([_, acknowledged]), Some(needed)) if acknowledged.parse::<Lsn>()? > needed => {
            "is ahead of what is stored here, as it is after a backup is restored"
        }
        (Some(_), _) => return Ok(()),
    };
    if needed.is_none() {
        remove(client, slot)?;
        return Ok(client.execute(&format!("CREATE_REPLICATION_SLOT {slot} LOGICAL pgoutput NOEXPORT_SNAPSHOT"))?);
    }
    let message = format!("the upstream's replication slot \"{slot}\" {fate}");
    Err(Failure::Permanent(Error::new(SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE, message).with_hint(START_OVER)))
}

pub fn remove(client: &mut Client, slot: &str) -> Result<()> {
    evict(client, slot)?.map_or(Ok(()), |_| client.execute(&format!("SELECT pg_drop_replication_slot('{slot}')")))
}

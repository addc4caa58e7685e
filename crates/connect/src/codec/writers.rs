//! The schemas that messages name by their ids, each fetched and compiled once.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant, SystemTime};

use freshet_format::{Definition, MAGIC, malformed};
use freshet_value::{Error, Result, SqlState};

use super::{Registry, Undecoded};
use crate::{Line, Notice};

const MAX_REMEMBERED: usize = 1000;
/// How long after a message was written its schema may still be on its way to the registry's node that we ask. It is
/// counted from the message, so that a backlog of bytes that only look like ids is not waited for one by one.
const PROPAGATION_TIME: Duration = Duration::from_secs(30);
/// The shortest wait for an id that is new to us, and the longest pause between two requests for it.
const PAUSE: Duration = Duration::from_secs(1);

/// What it takes to wait for a message's schema.
pub struct Arrival<'a> {
    pub line: &'a Line,
    pub written_unix_ms: Option<i64>,
}

pub struct Writers<T> {
    registry: Registry,
    /// That of the source's own schema.
    subject: String,
    /// Or why an id's messages cannot be read.
    compiled: BTreeMap<u32, Result<T>>,
    /// Waited for in vain. They are still asked for, since they may yet be given out.
    absent: BTreeSet<u32>,
}

impl<T> Writers<T> {
    pub fn new(registry: Registry, subject: String) -> Self {
        Self { registry, subject, compiled: BTreeMap::new(), absent: BTreeSet::new() }
    }

    /// What `compile` made of the message's schema, and the rest of the message.
    pub fn open<'m>(
        &mut self,
        message: &'m [u8],
        arrival: &Arrival,
        compile: impl FnOnce(&Definition) -> Result<T>,
    ) -> Result<(&T, &'m [u8]), Undecoded> {
        let Some((&[MAGIC, id @ ..], rest)) = message.split_first_chunk::<5>() else {
            return Err(malformed("the message does not start with a zero byte and a schema's id").into());
        };
        let id = u32::from_be_bytes(id);
        if !self.compiled.contains_key(&id) {
            let definition = match self.fetch(id, arrival) {
                Err(error) if error.code == SqlState::FEATURE_NOT_SUPPORTED => Err(error),
                fetched => Ok(fetched.map_err(Undecoded::Unavailable)?.ok_or_else(|| unknown(id))?),
            };
            if self.compiled.len() >= MAX_REMEMBERED {
                self.compiled.clear();
            }
            self.compiled.insert(id, definition.and_then(|definition| compile(&definition)));
        }
        Ok((self.compiled[&id].as_ref().map_err(Error::clone)?, rest))
    }

    /// Nothing once the id is taken never to have been given out.
    fn fetch(&mut self, id: u32, arrival: &Arrival) -> Result<Option<Definition>> {
        let patience = if self.absent.contains(&id) { Duration::ZERO } else { arrival.patience() };
        let (began, mut pause, mut is_stalled) = (Instant::now(), PAUSE / 32, false);
        let found = loop {
            let found = self.registry.schema(id)?;
            if found.is_some() || began.elapsed() >= patience {
                break found;
            }
            if pause == PAUSE && !std::mem::replace(&mut is_stalled, true) {
                arrival.line.send(&Notice::Stalled(unknown(id)))?;
            }
            arrival.line.receive(pause.min(patience.saturating_sub(began.elapsed())))?;
            pause = PAUSE.min(pause * 2);
        };
        if found.is_none() {
            self.give_up(id)?;
        }
        if is_stalled {
            arrival.line.send(&Notice::Running)?;
        }
        Ok(found)
    }

    /// Fails if the registry has lost the source's subject too: then the fault is not the message's.
    fn give_up(&mut self, id: u32) -> Result<()> {
        if self.registry.latest(&self.subject)?.is_none() {
            let message = format!("{}, and no subject \"{}\"", unknown(id).message, self.subject);
            return Err(Error::new(SqlState::CONNECTION_FAILURE, message));
        }
        if self.absent.len() >= MAX_REMEMBERED {
            self.absent.clear();
        }
        self.absent.insert(id);
        Ok(())
    }
}

impl Arrival<'_> {
    fn patience(&self) -> Duration {
        let written = self.written_unix_ms.and_then(|ms| u64::try_from(ms).ok()).map(Duration::from_millis);
        let age = SystemTime::UNIX_EPOCH.elapsed().ok().zip(written).map(|(now, written)| now.saturating_sub(written));
        PROPAGATION_TIME.saturating_sub(age.unwrap_or_default()).max(PAUSE)
    }
}

fn unknown(id: u32) -> Error {
    malformed(format!("the registry has no schema with the id {id}"))
}

//! Sinks, whatever they write to.
//!
//! The driver commits the sink's [`progress`], and then gives the task a batch of changes in an [`outbox`]. A kind of
//! sink is a variant of [`Destination`] and a [`SinkWriter`], which applies the changes together with its own record of
//! how far it has come.

pub mod outbox;
pub mod progress;
mod spec;

use std::time::Duration;

use freshet_store::Snapshot;
use freshet_value::{Column, Error, Id, Result, Timestamp};
use serde::{Deserialize, Serialize};

pub use self::spec::{Destination, SinkSpec};
use crate::{Connections, Line, Notice, Order, Statistics};

const IDLE_INTERVAL: Duration = Duration::from_secs(5);

/// An open destination. Opening it has fenced every earlier writer of the same sink. After an error it is dropped.
pub(crate) trait SinkWriter {
    /// How far the destination has come, by its own record.
    fn written(&self) -> Written;

    /// Applies what the destination lacks of the outbox. Whatever it commits, it commits with the record of that.
    fn write(&mut self, outbox: &Snapshot) -> Result<()>;

    /// Called every few seconds while there is nothing to write. Fails if the destination has been replaced.
    fn idle(&mut self) -> Result<()>;

    fn statistics(&self) -> Statistics;
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Written {
    /// The destination has every change before this time.
    pub upper: Timestamp,
    /// Differs once the destination has been deleted and made again. Absent if it cannot tell.
    pub incarnation: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SinkTask {
    /// What the destination knows the sink by. No other sink has it, on any server.
    pub(crate) name: String,
    destination: Destination,
    pub(crate) columns: Vec<Column>,
    pub(crate) key: Vec<usize>,
    pub(crate) connections: Connections,
}

impl SinkTask {
    /// `columns` has one for each of the spec's.
    pub fn new(id: Id, spec: &SinkSpec, columns: Vec<Column>, connections: Connections) -> Self {
        let name = format!("freshet-{id}-{}", spec.identity);
        Self { name, destination: spec.destination.clone(), columns, key: spec.key.clone(), connections }
    }

    pub(crate) fn run(&self, line: &Line) -> Result<()> {
        match &self.destination {
            Destination::Kafka(sink) => serve(sink.open(self, line)?, line),
        }
    }
}

fn serve(mut writer: impl SinkWriter, line: &Line) -> Result<()> {
    line.send(&Notice::Written(writer.written()))?;
    loop {
        match line.receive(IDLE_INTERVAL)? {
            None => writer.idle()?,
            Some(Order::Contents(outbox)) => {
                writer.write(&outbox)?;
                line.send(&Notice::Statistics(writer.statistics()))?;
                line.send(&Notice::Written(writer.written()))?;
            }
            Some(_) => return Err(Error::internal("a sink was given a source's order")),
        }
    }
}

//! The Kafka sink's task: it writes each outbox that it is given as one transaction, and says how far Kafka has come.

use std::time::Duration;

use freshet_store::Snapshot;
use freshet_value::{Array, Column, Datum, Error, Id, Result, SqlState, Timestamp, Type, row};
use rdkafka::producer::BaseRecord;
use serde::{Deserialize, Serialize};

use super::client::{Brokers, Isolation};
use super::outbox::{Entries, project};
use super::producer::Producer;
use super::topic::Topic;
use crate::format::Encoder;
use crate::{Connections, Envelope, Line, Notice, Options, Order, SinkSpec, Statistics};

/// How often an idle producer's events are taken.
const IDLE_INTERVAL: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SinkTask {
    pub id: Id,
    pub spec: SinkSpec,
    pub connections: Connections,
    /// One for each of the spec's.
    pub columns: Vec<Column>,
}

/// Checks a new sink of a relation with these columns.
pub fn check_sink(spec: &SinkSpec, columns: &[Column], connections: &Connections) -> Result<()> {
    let progress = Topic::for_progress(&connections.get(spec.connection)?.options)?;
    if Topic::for_data(&spec.options)?.name == progress.name {
        return Err(Options::invalid("topic", "other than the connection's progress topic"));
    }
    compression(&spec.options)?;
    if spec.key.is_empty() && (spec.envelope == Envelope::Upsert || spec.key_format.is_some()) {
        let message = "ENVELOPE UPSERT and KEY FORMAT need a KEY";
        return Err(Error::new(SqlState::INVALID_OBJECT_DEFINITION, message).with_hint("Add KEY (column, ...)."));
    }
    let (key, value) = message_columns(spec, columns);
    Encoder::check(spec.key_format.as_ref().unwrap_or(&spec.value_format), &key)?;
    Encoder::check(&spec.value_format, &value)
}

fn compression(options: &Options) -> Result<String> {
    let name = options.text("compression type")?.unwrap_or("lz4").to_lowercase();
    let is_known = ["none", "gzip", "snappy", "lz4", "zstd"].contains(&name.as_str());
    if is_known { Ok(name) } else { Err(Options::invalid("compression type", "none, gzip, snappy, lz4 or zstd")) }
}

/// The fields of a message's key, and of its value.
fn message_columns(spec: &SinkSpec, columns: &[Column]) -> (Vec<Column>, Vec<Column>) {
    let key = spec.key.iter().map(|column| columns[*column].clone()).collect();
    let version = |name| Column::new(name, Type::Record(columns.to_vec()));
    (key, if spec.envelope == Envelope::Upsert { columns.to_vec() } else { vec![version("before"), version("after")] })
}

impl SinkTask {
    pub(crate) fn run(&self, line: &Line) -> Result<()> {
        let Self { id, spec, connections, columns } = self;
        let connection = &connections.get(spec.connection)?.options;
        let (brokers, topic, progress) =
            (Brokers::new(connection)?, Topic::for_data(&spec.options)?, Topic::for_progress(connection)?);
        let probe = brokers.probe(Isolation::Uncommitted)?;
        let partitions = topic.ensure(&brokers, &probe, line)?;
        progress.ensure(&brokers, &probe, line)?;
        let (key, value) = message_columns(spec, columns);
        let encoder =
            |format, fields, part| Encoder::new(format, fields, &format!("{}-{part}", topic.name), connections);
        let key_format = spec.key_format.as_ref().unwrap_or(&spec.value_format);
        let transactional_id = format!("freshet-{id}-{}", spec.identity);
        let mut writer = Writer {
            key: (!key.is_empty()).then(|| encoder(key_format, key, "key")).transpose()?,
            value: encoder(&spec.value_format, value, "value")?,
            producer: Producer::new(&brokers, transactional_id, &compression(&spec.options)?, progress.name, line)?,
            statistics: Statistics::default(),
            topic: topic.name,
            partitions,
            spec,
            line,
        };
        let mut upper = writer.producer.upper(&brokers, &probe)?;
        drop(probe);
        line.send(&Notice::Written(upper))?;
        loop {
            match line.receive(IDLE_INTERVAL)? {
                None => writer.producer.serve(),
                Some(Order::Contents(stored)) => {
                    upper = writer.write(&stored, upper)?;
                    line.send(&Notice::Statistics(writer.statistics))?;
                    line.send(&Notice::Written(upper))?;
                }
                Some(_) => return Err(Error::internal("a sink was given a source's order")),
            }
        }
    }
}

struct Writer<'a> {
    spec: &'a SinkSpec,
    line: &'a Line,
    producer: Producer<'a>,
    topic: &'a str,
    partitions: i32,
    key: Option<Encoder>,
    value: Encoder,
    statistics: Statistics,
}

/// A row that is removed, one that is added, or one in the place of another.
#[derive(Default)]
struct Change {
    time: Timestamp,
    group: Vec<u8>,
    before: Option<Vec<u8>>,
    after: Option<Vec<u8>>,
}

impl Writer<'_> {
    /// Writes the outbox from `upper` on, and returns the new upper.
    fn write(&mut self, stored: &Snapshot, mut upper: Timestamp) -> Result<Timestamp> {
        let (mut entries, mut pending) = (Entries::new(&self.line.blobs, stored, upper)?, None::<Change>);
        while let Some(entry) = entries.read()? {
            if pending.is_none() {
                self.producer.begin()?;
            }
            upper = entry.time.next();
            let is_upsert = self.spec.envelope == Envelope::Upsert;
            for _ in 0..if is_upsert { 1 } else { entry.diff.unsigned_abs() } {
                // A key that is not unique gives one UPSERT message still, but a DEBEZIUM message for every row.
                let is_over = |change: &mut Change| {
                    let is_taken = if entry.diff < 0 { &change.before } else { &change.after }.is_some();
                    change.group != entry.group || (is_taken && !is_upsert)
                };
                pending.take_if(is_over).map_or(Ok(()), |change| self.send(&change))?;
                let new = || Change { time: entry.time, group: entry.group.to_vec(), ..Change::default() };
                let change = pending.get_or_insert_with(new);
                *(if entry.diff < 0 { &mut change.before } else { &mut change.after }) = Some(entry.row.to_vec());
            }
        }
        if let Some(last) = pending {
            self.send(&last)?;
            self.producer.commit(upper)?;
        }
        Ok(upper)
    }

    fn send(&mut self, Change { time, before, after, .. }: &Change) -> Result<()> {
        let packed = after.as_deref().or(before.as_deref()).unwrap_or_default();
        let key = self.key.as_ref().map(|encoder| encoder.encode(&row::pack(project(packed, &self.spec.key))));
        let value = if self.spec.envelope == Envelope::Upsert {
            after.as_ref().map(|after| self.value.encode(after))
        } else {
            let versions = [before, after].map(|row| row.as_deref().map(Array::from_packed).map(Datum::Record));
            Some(self.value.encode(&row::pack(versions.map(Option::unwrap_or_default))))
        };
        // Without a key, a row's removal must still follow its addition.
        let partition = key.is_none().then(|| (crc32fast::hash(packed) % self.partitions.unsigned_abs()) as i32);
        let record =
            BaseRecord { key: key.as_deref(), payload: value.as_deref(), partition, ..BaseRecord::to(self.topic) };
        self.producer.send(record, *time)?;
        self.statistics.messages += 1;
        self.statistics.bytes += [key, value].iter().flatten().map(|bytes| bytes.len() as u64).sum::<u64>();
        self.line.check()
    }
}

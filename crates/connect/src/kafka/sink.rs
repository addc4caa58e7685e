//! The Kafka sink: the messages that stand for a relation's changes.

use std::mem;

use freshet_store::Snapshot;
use freshet_value::{Array, Column, Datum, Error, Id, Result, SqlState, Timestamp, Type, row};
use serde::{Deserialize, Serialize};

use super::client::Brokers;
use super::producer::Producer;
use super::topic::Topic;
use crate::codec::Encoder;
use crate::sink::outbox::{Entries, project};
use crate::sink::{SinkTask, SinkWriter, Written};
use crate::{Connections, Envelope, Format, Line, Options, Statistics, kafka_connections};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct KafkaSink {
    pub connection: Id,
    /// Such as `topic`.
    pub options: Options,
    /// Present after KEY FORMAT.
    pub key_format: Option<Format>,
    pub value_format: Format,
    /// Never `None`.
    pub envelope: Envelope,
}

impl KafkaSink {
    pub(crate) fn connections(&self) -> Vec<Id> {
        kafka_connections(self.connection, self.key_format.as_ref(), &self.value_format)
    }

    pub(crate) fn check(&self, columns: &[Column], key: &[usize], connections: &Connections) -> Result<()> {
        let progress = Topic::for_progress(&connections.get(self.connection)?.options)?;
        if Topic::for_data(&self.options, self.envelope)?.name == progress.name {
            return Err(Options::invalid("topic", "other than the connection's progress topic"));
        }
        compression(&self.options)?;
        if key.is_empty() && (self.envelope == Envelope::Upsert || self.key_format.is_some()) {
            let message = "ENVELOPE UPSERT and KEY FORMAT need a KEY";
            return Err(Error::new(SqlState::INVALID_OBJECT_DEFINITION, message).with_hint("Add KEY (column, ...)."));
        }
        let (key, value) = self.message_columns(columns, key);
        Encoder::check(self.key_format.as_ref().unwrap_or(&self.value_format), &key)?;
        Encoder::check(&self.value_format, &value)
    }

    pub(crate) fn open<'a>(&'a self, task: &'a SinkTask, line: &'a Line) -> Result<impl SinkWriter + 'a> {
        let connection = &task.connections.get(self.connection)?.options;
        let topics = [Topic::for_data(&self.options, self.envelope)?, Topic::for_progress(connection)?];
        let (topic, (key, value)) = (topics[0].name, self.message_columns(&task.columns, &task.key));
        let encoder =
            |format, fields, part| Encoder::new(format, fields, &format!("{topic}-{part}"), &task.connections);
        let key_format = self.key_format.as_ref().unwrap_or(&self.value_format);
        Ok(Writer {
            producer: Producer::new(
                &Brokers::new(connection)?,
                &task.name,
                topics,
                &compression(&self.options)?,
                line,
            )?,
            key: (!key.is_empty()).then(|| encoder(key_format, key, "key")).transpose()?,
            value: encoder(&self.value_format, value, "value")?,
            is_upsert: self.envelope == Envelope::Upsert,
            key_columns: &task.key,
            already_sent: 0,
            line,
        })
    }

    /// The fields of a message's key, and of its value.
    fn message_columns(&self, columns: &[Column], key: &[usize]) -> (Vec<Column>, Vec<Column>) {
        let key = key.iter().map(|column| columns[*column].clone()).collect();
        let versions = ["before", "after"].map(|name| Column::new(name, Type::Record(columns.to_vec())));
        (key, if self.envelope == Envelope::Upsert { columns.to_vec() } else { versions.into() })
    }
}

fn compression(options: &Options) -> Result<String> {
    let name = options.text("compression type")?.unwrap_or("lz4").to_lowercase();
    let is_known = ["none", "gzip", "snappy", "lz4", "zstd"].contains(&name.as_str());
    if is_known { Ok(name) } else { Err(Options::invalid("compression type", "none, gzip, snappy, lz4 or zstd")) }
}

struct Writer<'a> {
    line: &'a Line,
    producer: Producer<'a>,
    is_upsert: bool,
    key_columns: &'a [usize],
    key: Option<Encoder>,
    value: Encoder,
    /// How many of the next messages an earlier task has committed.
    already_sent: u64,
}

/// A row that is removed, one that is added, or one in the place of another.
struct Change {
    time: Timestamp,
    /// The message's.
    key: Option<Vec<u8>>,
    before: Option<Vec<u8>>,
    after: Option<Vec<u8>>,
}

impl SinkWriter for Writer<'_> {
    fn written(&self) -> Written {
        let progress = &self.producer.progress;
        Written { upper: Timestamp(progress.upper), incarnation: progress.topic_id.clone() }
    }

    fn statistics(&self) -> Statistics {
        self.producer.statistics
    }

    fn idle(&mut self) -> Result<()> {
        self.producer.check_topic()
    }

    fn write(&mut self, outbox: &Snapshot) -> Result<()> {
        let mut entries = Entries::new(&self.line.blobs, outbox, self.written().upper)?;
        self.already_sent = self.producer.progress.sent;
        // To Kafka, 9.5 and 9.50 are two keys. So a group has a change for each way in which its key is written.
        let (mut group, mut changes) = (Vec::new(), Vec::<Change>::new());
        while let Some(entry) = entries.read()? {
            if entry.group != group {
                self.send_all(mem::take(&mut changes))?;
                entry.group.clone_into(&mut group);
            }
            let key = self.key.as_ref().map(|encoder| encoder.key(&row::pack(project(entry.row, self.key_columns))));
            let key = key.transpose()?;
            let place = changes.iter().position(|change| change.key == key).unwrap_or(changes.len());
            if place == changes.len() {
                changes.push(Change { time: entry.time, key, before: None, after: None });
            }
            let change = &mut changes[place];
            // A key that is not unique gives one UPSERT message still, but a DEBEZIUM message for every row.
            for _ in 0..if self.is_upsert { 1 } else { entry.diff.unsigned_abs() } {
                if !self.is_upsert && if entry.diff < 0 { &change.before } else { &change.after }.is_some() {
                    self.send(change)?;
                    (change.before, change.after) = (None, None);
                }
                *(if entry.diff < 0 { &mut change.before } else { &mut change.after }) = Some(entry.row.to_vec());
            }
        }
        self.send_all(changes)?;
        self.producer.commit(true)
    }
}

impl Writer<'_> {
    /// Removals go first, for a consumer that takes the keys to be equal.
    fn send_all(&mut self, mut changes: Vec<Change>) -> Result<()> {
        changes.sort_by_key(|change| change.after.is_some());
        changes.iter().try_for_each(|change| self.send(change))
    }

    fn send(&mut self, Change { time, key, before, after }: &Change) -> Result<()> {
        if self.already_sent > 0 && time.0 == self.producer.progress.upper {
            self.already_sent -= 1;
            return self.line.check();
        }
        let value = if self.is_upsert {
            after.as_ref().map(|after| self.value.value(after)).transpose()?
        } else {
            let versions = [before, after].map(|row| row.as_deref().map(Array::from_packed).map(Datum::Record));
            Some(self.value.value(&row::pack(versions.map(Option::unwrap_or_default)))?)
        };
        let hash = match key {
            // The Java client's, so that other producers put a key in the same partition.
            Some(key) => murmur2::murmur2(key, murmur2::KAFKA_SEED) & 0x7fff_ffff,
            // A row's removal must still follow its addition.
            None => crc32fast::hash(after.as_deref().or(before.as_deref()).unwrap_or_default()),
        };
        let partition = hash % self.producer.progress.partitions.unsigned_abs();
        self.producer.send(key.as_deref(), value.as_deref(), partition as i32, *time)
    }
}

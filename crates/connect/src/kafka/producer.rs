//! Writing to Kafka exactly once: each transaction ends with a record of how far the sink has come.
//!
//! A sink has one transactional id for life. Taking it up fences every earlier producer, and ends the transaction
//! that one of them left open, so the last record that is then committed says exactly what the topic holds.

use std::time::{Duration, Instant};

use freshet_value::{Error, Result, SqlState, Timestamp};
use rdkafka::consumer::Consumer;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer as _, PurgeConfig};
use rdkafka::{Message, Offset, TopicPartitionList};
use serde::{Deserialize, Serialize};

use super::client::{Brokers, Isolation, Observer, Probe, TIMEOUT};
use crate::Line;

/// A transaction must hold a whole snapshot. Brokers allow up to 15 minutes by default.
const TRANSACTION_TIMEOUT_MS: &str = "600000";
/// How long the brokers may take no message, or give no progress record, before the sink starts again.
const PATIENCE: Duration = Duration::from_secs(30);
const POLL_STEP: Duration = Duration::from_millis(1);
const WAIT_STEP: Duration = Duration::from_millis(100);
const ABORT_TIMEOUT: Duration = Duration::from_secs(1);
/// Only the first partition of a progress topic is used.
const PROGRESS_PARTITION: i32 = 0;

/// The value of a progress record, whose key is the transactional id.
#[derive(Serialize, Deserialize)]
struct Progress {
    /// Every change before this time has been written.
    upper: u64,
}

pub struct Producer<'a> {
    client: BaseProducer<Observer>,
    line: &'a Line,
    id: String,
    progress_topic: &'a str,
}

impl<'a> Producer<'a> {
    /// Takes up the transactional `id`.
    pub fn new(brokers: &Brokers, id: String, compression: &str, progress: &'a str, line: &'a Line) -> Result<Self> {
        let client = brokers.client(&[
            ("transactional.id", &id),
            ("transaction.timeout.ms", TRANSACTION_TIMEOUT_MS),
            ("compression.type", compression),
            // The Java client's, so that other producers put a key in the same partition.
            ("partitioner", "murmur2_random"),
            ("queue.buffering.max.kbytes", "32768"),
            ("linger.ms", "1"),
            // Whether a message is too large is for the broker to say.
            ("message.max.bytes", "33554432"),
        ])?;
        let producer = Self { client, line, id, progress_topic: progress };
        producer.attempt(producer.client.init_transactions(TIMEOUT))?;
        Ok(producer)
    }

    /// The first time that the topic does not have. `all` must see uncommitted messages.
    pub fn upper(&self, brokers: &Brokers, all: &Probe) -> Result<Timestamp> {
        let (topic, began) = (self.progress_topic, Instant::now());
        // Another sink's open transaction hides everything after it, which may include our last record.
        let end_for = |probe: &Probe| probe.offsets(topic, 1, Offset::End).map(|ends| ends[0]);
        let end = end_for(all)?;
        let committed = brokers.probe(Isolation::Committed)?;
        while end_for(&committed)? < end {
            self.wait(began, "another transaction on the progress topic to end")?;
            self.line.receive(WAIT_STEP)?;
        }
        let consumer = brokers.consumer(&self.id)?;
        let failure = |error| consumer.context().failure(&format!("read Kafka topic \"{topic}\""), error);
        let mut start = TopicPartitionList::new();
        start.add_partition_offset(topic, PROGRESS_PARTITION, Offset::Beginning).map_err(failure)?;
        consumer.assign(&start).map_err(failure)?;
        let (mut upper, mut heard) = (Timestamp::MIN, Instant::now());
        loop {
            self.wait(heard, "the progress topic's records")?;
            let message = match consumer.poll(WAIT_STEP) {
                None => continue,
                Some(Err(KafkaError::PartitionEOF(_))) => break,
                Some(message) => message.map_err(failure)?,
            };
            if message.key() == Some(self.id.as_bytes()) {
                let progress: Progress =
                    serde_json::from_slice(message.payload().unwrap_or_default()).map_err(|_| {
                        Error::new(SqlState::DATA_CORRUPTED, format!("Kafka topic \"{topic}\" has a damaged record"))
                    })?;
                upper = Timestamp(progress.upper);
            }
            if message.offset() + 1 >= end {
                break;
            }
            heard = Instant::now();
        }
        Ok(upper)
    }

    pub fn begin(&self) -> Result<()> {
        self.attempt(self.client.begin_transaction())
    }

    pub fn send(&self, record: BaseRecord<[u8], [u8]>, time: Timestamp) -> Result<()> {
        let header = Header { key: "materialize-timestamp", value: Some(&time.0.to_string()) };
        self.enqueue(record.headers(OwnedHeaders::new_with_capacity(1).insert(header)))
    }

    /// On `Ok`, the topic has everything before `upper`. On `Err`, only a new producer can tell.
    pub fn commit(&self, upper: Timestamp) -> Result<()> {
        // A broker that shows open transactions then never shows a record before its data.
        self.flush()?;
        let progress = serde_json::to_vec(&Progress { upper: upper.0 }).map_err(Error::internal)?;
        let record = BaseRecord::to(self.progress_topic).partition(PROGRESS_PARTITION);
        self.enqueue(record.key(self.id.as_bytes()).payload(&progress[..]))?;
        self.flush()?;
        self.attempt(self.client.commit_transaction(TIMEOUT))
    }

    /// Takes the events that have come, which would otherwise pile up.
    pub fn serve(&self) {
        self.client.poll(Duration::ZERO);
    }

    fn enqueue(&self, mut record: BaseRecord<[u8], [u8]>) -> Result<()> {
        let mut full_since = None;
        loop {
            match self.client.send(record) {
                Err((KafkaError::MessageProduction(RDKafkaErrorCode::QueueFull), refused)) => record = refused,
                sent => return self.attempt(sent.map_err(|(error, _)| error)),
            }
            self.wait(*full_since.get_or_insert_with(Instant::now), "Kafka to take messages")?;
            self.client.poll(POLL_STEP);
        }
    }

    /// The client's own flush waits in steps of 100 ms.
    fn flush(&self) -> Result<()> {
        let began = Instant::now();
        while self.client.in_flight_count() > 0 {
            self.wait(began, "Kafka to take messages")?;
            self.client.poll(POLL_STEP);
        }
        Ok(())
    }

    /// Fails if the wait must end.
    fn wait(&self, began: Instant, what: &str) -> Result<()> {
        if began.elapsed() < PATIENCE {
            return self.line.check();
        }
        let timeout = KafkaError::Global(RDKafkaErrorCode::OperationTimedOut);
        Err(self.client.context().failure(&format!("wait for {what}"), timeout))
    }

    fn attempt(&self, result: KafkaResult<()>) -> Result<()> {
        result.map_err(|error| {
            self.client.poll(POLL_STEP);
            self.client.context().failure("write to Kafka", error)
        })
    }
}

impl Drop for Producer<'_> {
    /// An open transaction holds up the topic's readers, and a sink that was dropped has no successor to end it.
    fn drop(&mut self) {
        self.client.purge(PurgeConfig::default().queue().inflight());
        self.client.flush(ABORT_TIMEOUT).and_then(|()| self.client.abort_transaction(ABORT_TIMEOUT)).ok();
    }
}

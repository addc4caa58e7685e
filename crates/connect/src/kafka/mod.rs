//! Kafka sources and sinks, over librdkafka.

mod client;
mod debezium;
mod message;
mod position;
mod producer;
mod progress;
mod reader;
mod sink;
mod source;
mod topic;
mod topic_id;

use freshet_value::Result;

use self::client::{Brokers, Isolation};
pub use self::sink::KafkaSink;
pub use self::source::describe_source;
use self::topic::Topic;
use crate::codec::Registry;
use crate::{Connection, ConnectionKind, Failure, KafkaSource, Output, Source, SourceTask};

impl Source for KafkaSource {
    fn run(&self, task: &SourceTask, output: &mut Output) -> Result<(), Failure> {
        source::run_source(self, task, output)
    }
}

/// Checks the options of a connection to brokers or to a schema registry.
pub(crate) fn check_connection(Connection { kind, options, .. }: &Connection) -> Result<()> {
    match kind {
        ConnectionKind::SchemaRegistry => Registry::new(options).map(drop),
        _ => Brokers::new(options).and(Topic::for_progress(options)).map(drop),
    }
}

pub(crate) fn validate_connection(Connection { kind, options, .. }: &Connection) -> Result<()> {
    match kind {
        ConnectionKind::SchemaRegistry => Registry::new(options)?.validate(),
        _ => Brokers::new(options)?.probe(Isolation::Committed).map(drop),
    }
}

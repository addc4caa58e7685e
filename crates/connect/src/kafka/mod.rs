//! Kafka sources and sinks.

use freshet_value::{Column, Error, Result};

use crate::{Connection, Connections, Failure, KafkaSource, Layout, Output, SinkSpec, SourceTask};

/// Checks the options of a connection to brokers or to a schema registry.
pub(crate) fn check_connection(_: &Connection) -> Result<()> {
    Err(Error::unsupported("Kafka"))
}

pub(crate) fn validate_connection(_: &Connection) -> Result<()> {
    Err(Error::unsupported("Kafka"))
}

/// Checks a new source, pins what must not change, and gives its columns.
pub fn describe_source(_: &mut KafkaSource, _: &Connections) -> Result<Layout> {
    Err(Error::unsupported("Kafka"))
}

/// Checks a new sink of a relation with these columns.
pub fn check_sink(_: &SinkSpec, _: &[Column], _: &Connections) -> Result<()> {
    Err(Error::unsupported("Kafka"))
}

pub(crate) fn run_source(_: &KafkaSource, _: &SourceTask, _: &mut Output) -> Result<(), Failure> {
    Err(Failure::Permanent(Error::unsupported("Kafka")))
}

//! Topics: their names, and making one that is missing.

use std::pin::pin;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use freshet_value::{Error, Result, SqlState};
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};

use super::client::{self, Brokers, Observer, Probe, TIMEOUT};
use crate::{Line, Options};

const MAX_NAME_BYTES: usize = 249;
const BROKER_DEFAULT: i32 = -1;
const WAIT_STEP: Duration = Duration::from_millis(20);

/// The topic that an option names.
pub fn name<'a>(options: &'a Options, option: &str) -> Result<&'a str> {
    let name = options.required(option)?;
    let is_legal = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte));
    if is_legal && name.len() <= MAX_NAME_BYTES && !["", ".", ".."].contains(&name) {
        Ok(name)
    } else {
        Err(Options::invalid(option, "at most 249 letters, digits, dots, hyphens and underscores"))
    }
}

/// A topic that a sink writes, as it is made if it is missing.
pub struct Topic<'a> {
    pub name: &'a str,
    partitions: i32,
    replication: i32,
    settings: &'static [(&'static str, &'static str)],
}

impl<'a> Topic<'a> {
    /// Takes the sink's options.
    pub fn for_data(options: &'a Options) -> Result<Self> {
        options.allow(&["topic", "topic partition count", "topic replication factor", "compression type"])?;
        Ok(Self {
            name: name(options, "topic")?,
            partitions: count(options, "topic partition count")?,
            replication: count(options, "topic replication factor")?,
            settings: &[],
        })
    }

    /// Takes the connection's options.
    pub fn for_progress(options: &'a Options) -> Result<Self> {
        Ok(Self {
            name: if options.contains("progress topic") {
                name(options, "progress topic")?
            } else {
                "_freshet-progress"
            },
            partitions: 1,
            replication: count(options, "progress topic replication factor")?,
            // A sink reads it whole at each start, and only closed segments are compacted.
            settings: &[("cleanup.policy", "compact"), ("segment.bytes", "16777216")],
        })
    }

    /// Returns its number of partitions.
    pub fn ensure(&self, brokers: &Brokers, probe: &Probe, line: &Line) -> Result<i32> {
        if let Some(partitions) = probe.partitions(self.name)? {
            return Ok(partitions);
        }
        use RDKafkaErrorCode::{NotController, TopicAlreadyExists, UnsupportedFeature};
        let admin: AdminClient<Observer> = brokers.client(&[])?;
        let client = admin.inner();
        let failure = |error| client.context().failure(&format!("create Kafka topic \"{}\"", self.name), error);
        // Most brokers pass the request on, and a cluster need not say which is its controller.
        let mut refusal = self.create(&admin, probe.any_broker(), line)?;
        if refusal == Some(KafkaError::AdminOp(NotController)) {
            refusal = self.create(&admin, None, line)?;
        }
        match refusal {
            // A broker that cannot be told to make a topic may make one when a producer asks for it, as below.
            None | Some(KafkaError::AdminOp(TopicAlreadyExists | UnsupportedFeature)) => {}
            Some(error) => return Err(failure(error)),
        }
        // News of the topic takes a moment to reach every broker.
        let began = Instant::now();
        loop {
            let found = client::partitions(client, self.name).and_then(|it| it.ok_or_else(|| missing(self.name)));
            if found.is_ok() || began.elapsed() > TIMEOUT {
                return found;
            }
            line.receive(10 * WAIT_STEP)?;
        }
    }

    /// Asks `broker`, or else the controller. Returns the refusal, if there is one.
    fn create(&self, admin: &AdminClient<Observer>, broker: Option<i32>, line: &Line) -> Result<Option<KafkaError>> {
        let new = NewTopic::new(self.name, self.partitions, TopicReplication::Fixed(self.replication));
        let new = NewTopic { config: self.settings.to_vec(), ..new };
        let limits = AdminOptions::new().request_timeout(Some(TIMEOUT)).operation_timeout(Some(TIMEOUT / 2));
        Ok(match wait(admin.create_topics([&new], &limits.broker_id(broker)), line)? {
            Ok(results) => results.into_iter().find_map(Result::err).map(|(_, code)| KafkaError::AdminOp(code)),
            Err(error) => Some(error),
        })
    }
}

pub fn missing(topic: &str) -> Error {
    Error::new(SqlState::UNDEFINED_OBJECT, format!("Kafka topic \"{topic}\" does not exist"))
}

fn count(options: &Options, name: &str) -> Result<i32> {
    let wanted = "a whole number from 1 to 32767";
    match options.parsed::<i16>(name, wanted)? {
        Some(..=0) => Err(Options::invalid(name, wanted)),
        count => Ok(count.map_or(BROKER_DEFAULT, i32::from)),
    }
}

/// The future must have a time limit of its own.
fn wait<T>(future: impl Future<Output = T>, line: &Line) -> Result<T> {
    let mut future = pin!(future);
    loop {
        if let Poll::Ready(value) = future.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            return Ok(value);
        }
        line.receive(WAIT_STEP)?;
    }
}

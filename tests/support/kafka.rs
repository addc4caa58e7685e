//! The broker that `KAFKA_BROKERS` names, or else librdkafka's mock cluster.

use std::collections::BTreeSet;
use std::time::Duration;

use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::message::OwnedMessage;
use rdkafka::mocking::MockCluster;
use rdkafka::producer::{BaseProducer, BaseRecord, DefaultProducerContext, Producer};
use rdkafka::{ClientConfig, Offset, TopicPartitionList};

use super::{PATIENCE, eventually, setting};

pub struct Kafka {
    pub address: String,
    producer: BaseProducer,
    /// It can be told to fail, but it shows the messages of open and aborted transactions.
    pub mock: Option<MockCluster<'static, DefaultProducerContext>>,
    /// Tells this run's topics from others on a shared broker.
    run: u32,
}

impl Kafka {
    pub fn start() -> Self {
        setting("KAFKA_BROKERS").map_or_else(Self::mock, |address| Self::new(address, None))
    }

    /// For a test that makes the broker fail.
    pub fn mock() -> Self {
        let mock = MockCluster::new(1).unwrap();
        Self::new(mock.bootstrap_servers(), Some(mock))
    }

    fn new(address: String, mock: Option<MockCluster<'static, DefaultProducerContext>>) -> Self {
        let mut config = ClientConfig::new();
        let producer = config.set("bootstrap.servers", &address).set("enable.idempotence", "true").create().unwrap();
        Self { address, producer, mock, run: fastrand::u32(..) }
    }

    pub fn config(&self) -> ClientConfig {
        ClientConfig::from_iter([("bootstrap.servers".to_owned(), self.address.clone())])
    }

    /// The statement that makes the connection `k`.
    pub fn connection(&self) -> String {
        format!("CREATE CONNECTION k TO KAFKA (BROKER '{}', SECURITY PROTOCOL 'PLAINTEXT')", self.address)
    }

    /// A name that no topic has.
    pub fn name(&self, stem: &str) -> String {
        format!("{stem}-{:x}", self.run)
    }

    /// Makes a topic, and returns its name.
    pub fn topic(&self, stem: &str, partitions: i32) -> String {
        let name = self.name(stem);
        if let Some(mock) = &self.mock {
            mock.create_topic(&name, partitions, 1).unwrap();
            return name;
        }
        let admin: AdminClient<DefaultClientContext> = self.config().create().unwrap();
        let topic = NewTopic::new(&name, partitions, TopicReplication::Fixed(-1));
        // The request is sent at once, and its effect is awaited below.
        drop(admin.create_topics([&topic], &AdminOptions::new()));
        let consumer: BaseConsumer = self.config().create().unwrap();
        eventually("the topic exists", || consumer.fetch_watermarks(&name, partitions - 1, PATIENCE).ok());
        name
    }

    /// Returns once the broker has every record.
    pub fn produce<'a>(&self, records: impl IntoIterator<Item = BaseRecord<'a, [u8], [u8]>>) {
        for record in records {
            self.producer.send(record).map_err(|(error, _)| error).unwrap();
        }
        self.producer.flush(PATIENCE).unwrap();
    }

    /// Keys and values. An empty one stands for none.
    pub fn send<K: AsRef<[u8]>, V: AsRef<[u8]>>(&self, topic: &str, messages: &[(K, V)]) {
        self.produce(messages.iter().map(|(key, value)| {
            let [key, payload] = [key.as_ref(), value.as_ref()].map(|bytes| Some(bytes).filter(|it| !it.is_empty()));
            BaseRecord { key, payload, ..BaseRecord::to(topic) }
        }));
    }

    pub fn consumer(&self, group: &str) -> BaseConsumer {
        let mut config = self.config();
        config.set("group.id", group).set("enable.auto.commit", "false").set("enable.partition.eof", "true");
        config.set("isolation.level", "read_committed").set("fetch.wait.max.ms", "10").create().unwrap()
    }

    /// Every committed message, each partition's in order. None if there is no such topic.
    pub fn read(&self, topic: &str) -> Vec<OwnedMessage> {
        let consumer = self.consumer("tests");
        let metadata = consumer.fetch_metadata(None, PATIENCE).unwrap();
        let partitions = metadata.topics().iter().filter(|it| it.name() == topic).flat_map(|it| it.partitions());
        let mut unread: BTreeSet<i32> = partitions.map(|partition| partition.id()).collect();
        let start = unread.iter().map(|partition| ((topic.to_owned(), *partition), Offset::Beginning)).collect();
        consumer.assign(&TopicPartitionList::from_topic_map(&start).unwrap()).unwrap();
        let mut messages = Vec::new();
        while !unread.is_empty() {
            match eventually("the topic is read", || consumer.poll(Duration::from_millis(100))) {
                Err(KafkaError::PartitionEOF(partition)) => drop(unread.remove(&partition)),
                message => messages.push(message.unwrap().detach()),
            }
        }
        messages
    }
}

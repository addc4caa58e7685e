//! A source that parses and stores a topic of JSON, beside a consumer that only receives it.

use freshet_support::{Freshet, Kafka, PATIENCE};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::{Offset, TopicPartitionList};

use crate::figure::{Figure, Unit};
use crate::measure::{Effort, seconds};
use crate::servers::enter_cluster;
use crate::shop::{Order, Shop};

/// A mock broker keeps only a few megabytes of each.
const PARTITIONS: i32 = 32;
/// Fewer than the producer's queue holds.
const MESSAGES_AT_A_TIME: usize = 50_000;

pub fn run(effort: Effort) -> Vec<Figure> {
    let (server, kafka, shop) = (Freshet::start(), Kafka::start(), Shop::new(effort));
    let topic = kafka.topic("orders", PARTITIONS);
    let messages: Vec<_> = (0..effort.count(500_000)).map(|id| (id.to_string(), as_json(shop, id))).collect();
    messages.chunks(MESSAGES_AT_A_TIME).for_each(|messages| kafka.send(&topic, messages));
    let quantity: u32 = (0..messages.len() as u32).map(|id| shop.order(id).quantity).sum();
    let mut session = server.connect();
    session.run(&kafka.connection());
    enter_cluster(&mut session, "ingest", 1, 1);

    let [ours, theirs] = effort.rounds(3, || {
        let ours = seconds(|| {
            session.run(&format!("CREATE SOURCE orders FROM KAFKA CONNECTION k (TOPIC '{topic}') FORMAT JSON"));
            // A read waits for all that the topic had when the source was made.
            session.run("SELECT 1 FROM orders LIMIT 1");
        });
        let totals = session.rows("SELECT count(*), sum((data ->> 'quantity')::int) FROM orders");
        assert_eq!(totals, [format!("{} | {quantity}", messages.len())]);
        session.run("DROP SOURCE orders CASCADE");
        [ours, seconds(|| consume(&kafka, &topic, messages.len()))]
    });
    let broker = if kafka.mock.is_some() { "a mock broker" } else { "a broker" };
    let figure = Figure::new(format!("500k JSON messages from {broker}"), Unit::Seconds, &ours);
    vec![figure.beside("a bare consumer", &theirs).at_most(3.0)]
}

fn as_json(shop: Shop, id: u32) -> String {
    let Order { customer, product, quantity } = shop.order(id);
    format!(r#"{{"id": {id}, "customer": {customer}, "product": {product}, "quantity": {quantity}, "status": "paid"}}"#)
}

fn consume(kafka: &Kafka, topic: &str, messages: usize) {
    let mut config = kafka.config();
    // By default it pauses for a second whenever its queue is full.
    config.set("group.id", "bare").set("enable.auto.commit", "false").set("fetch.queue.backoff.ms", "1");
    let consumer: BaseConsumer = config.set("fetch.wait.max.ms", "10").create().unwrap();
    let start = (0..PARTITIONS).map(|partition| ((topic.to_owned(), partition), Offset::Beginning)).collect();
    consumer.assign(&TopicPartitionList::from_topic_map(&start).unwrap()).unwrap();
    for _ in 0..messages {
        consumer.poll(PATIENCE).expect("the topic has more messages").unwrap();
    }
}

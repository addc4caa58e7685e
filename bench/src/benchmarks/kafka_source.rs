//! A source that parses and stores a topic of JSON or Avro, beside a consumer that only receives it.

use apache_avro::Schema;
use apache_avro::types::Value;
use apache_avro::writer::datum::GenericDatumWriter;
use freshet_support::registry::Registry;
use freshet_support::{Freshet, Kafka, PATIENCE};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::{Offset, TopicPartitionList};

use crate::figure::{Figure, Unit};
use crate::measure::{Effort, seconds};
use crate::servers::enter_cluster;
use crate::shop::{Order, Shop};

const PARTITIONS: i32 = 4;
/// Fewer than the producer's queue holds.
const MESSAGES_AT_A_TIME: usize = 50_000;
const SCHEMA: &str = r#"{"type": "record", "name": "order", "fields": [
    {"name": "id", "type": "long"}, {"name": "customer", "type": "long"}, {"name": "product", "type": "long"},
    {"name": "quantity", "type": "long"}, {"name": "status", "type": "string"}]}"#;

pub fn run(effort: Effort) -> Vec<Figure> {
    let (server, kafka, registry, shop) = (Freshet::start(), Kafka::start(), Registry::start(None), Shop::new(effort));
    let count = effort.count(500_000);
    let quantity: u32 = (0..count).map(|id| shop.order(id).quantity).sum();
    let mut session = server.connect();
    session.run(&kafka.connection());
    session.run(&registry.connection());
    enter_cluster(&mut session, "ingest", 1, 1);

    let mut measure = |name: &str, format: &str, column: &str, values: Vec<Vec<u8>>| {
        let topic = kafka.topic(name, PARTITIONS);
        let messages: Vec<_> = values.into_iter().enumerate().map(|(id, value)| (id.to_string(), value)).collect();
        messages.chunks(MESSAGES_AT_A_TIME).for_each(|messages| kafka.send(&topic, messages));
        // Neither side is to pay for the broker's warming up.
        drop(consume(&kafka, &topic, count));
        let [ours, theirs] = effort.rounds(9, || {
            let ours = seconds(|| {
                session.run(&format!("CREATE SOURCE orders FROM KAFKA CONNECTION k (TOPIC '{topic}') FORMAT {format}"));
                // A read waits for all that the topic had when the source was made.
                session.run("SELECT 1 FROM orders LIMIT 1");
            });
            let totals = session.rows(&format!("SELECT count(*), sum({column}) FROM orders"));
            assert_eq!(totals, [format!("{count} | {quantity}")]);
            session.run("DROP SOURCE orders CASCADE");
            // Neither side's time includes its closing.
            let mut open = Vec::new();
            [ours, seconds(|| open.push(consume(&kafka, &topic, count)))]
        });
        let figure = Figure::new(format!("500k {name} messages"), Unit::Seconds, &ours);
        figure.beside("a bare consumer", &theirs).at_most(2.0)
    };
    let json = (0..count).map(|id| as_json(shop, id).into_bytes()).collect();
    let avro = as_avro(shop, count, registry.register(&format!("{}-value", kafka.name("Avro")), SCHEMA));
    vec![
        measure("JSON", "JSON", "(data ->> 'quantity')::int", json),
        measure("Avro", "AVRO USING CONFLUENT SCHEMA REGISTRY CONNECTION r", "quantity", avro),
    ]
}

fn as_json(shop: Shop, id: u32) -> String {
    let Order { customer, product, quantity } = shop.order(id);
    format!(r#"{{"id": {id}, "customer": {customer}, "product": {product}, "quantity": {quantity}, "status": "paid"}}"#)
}

fn as_avro(shop: Shop, count: u32, schema_id: u32) -> Vec<Vec<u8>> {
    let schema = Schema::parse_str(SCHEMA).unwrap();
    let writer = GenericDatumWriter::builder(&schema).build().unwrap();
    let message = |id| {
        let Order { customer, product, quantity } = shop.order(id);
        let numbers = [("id", id), ("customer", customer), ("product", product), ("quantity", quantity)];
        let fields = numbers.into_iter().map(|(name, number)| (name.into(), Value::Long(number.into())));
        let record = Value::Record(fields.chain([("status".into(), "paid".into())]).collect());
        [&[0][..], &schema_id.to_be_bytes(), &writer.write_value_to_vec(record).unwrap()].concat()
    };
    (0..count).map(message).collect()
}

fn consume(kafka: &Kafka, topic: &str, messages: u32) -> BaseConsumer {
    let mut config = kafka.config();
    // By default it pauses for a second whenever its queue is full.
    config.set("group.id", "bare").set("enable.auto.commit", "false").set("fetch.queue.backoff.ms", "1");
    let consumer: BaseConsumer = config.set("fetch.wait.max.ms", "10").create().unwrap();
    // It would wait half a second before it looked up the beginning.
    let start = (0..PARTITIONS).map(|partition| ((topic.to_owned(), partition), Offset::Offset(0))).collect();
    consumer.assign(&TopicPartitionList::from_topic_map(&start).unwrap()).unwrap();
    for _ in 0..messages {
        consumer.poll(PATIENCE).expect("the topic has more messages").unwrap();
    }
    consumer
}

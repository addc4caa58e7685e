use std::collections::BTreeMap;

use rdkafka::consumer::Consumer;
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{Offset, TopicPartitionList};

use super::Rig;
use crate::support::{Kafka, PATIENCE, eventually};

const REJECTS: &str = "SELECT \"offset\", error FROM mz_internal.mz_source_rejects";

impl Rig {
    /// Makes a topic of one partition that holds the messages, and a source of it.
    fn source_of(&mut self, name: &str, messages: &[(&str, &str)], clauses: &str) -> String {
        let topic = self.kafka.topic(name, 1);
        self.kafka.send(&topic, messages);
        self.session.run(&format!("CREATE SOURCE {name} FROM KAFKA CONNECTION k (TOPIC '{topic}') {clauses}"));
        topic
    }

    fn rejects(&mut self, source: &str) -> Vec<String> {
        self.session.rows(&format!("{REJECTS} JOIN mz_sources ON id = source_id WHERE name = '{source}' ORDER BY 1"))
    }
}

#[test]
fn each_format_gives_its_columns_and_rejects_what_it_cannot_read() {
    let mut rig = Rig::new(Kafka::start(), 0);
    rig.source_of("j", &[("", r#"{"a": 1.50}"#), ("", "{"), ("k", "")], "FORMAT JSON");
    assert_eq!(rig.session.rows("SELECT data -> 'a' FROM j ORDER BY 1"), ["1.50", "NULL"]);
    assert!(rig.rejects("j")[0].starts_with("1 | value: invalid input syntax for type json"));
    rig.await_rows(
        "SELECT messages_received, messages_rejected, lag FROM mz_internal.mz_source_statistics",
        &["3 | 1 | 0"],
    );

    rig.source_of("t", &[("k", "é"), ("", "b"), ("", "\0")], "FORMAT TEXT INCLUDE KEY AS name");
    assert_eq!(rig.session.rows("SELECT name, text FROM t ORDER BY 1"), ["k | é", "NULL | b"]);
    assert_eq!(rig.rejects("t"), ["2 | value: invalid byte sequence for encoding \"UTF8\": 0x00"]);

    rig.source_of("b", &[("", "\0a")], "FORMAT BYTES");
    assert_eq!(rig.session.rows("SELECT data FROM b"), ["\\x0061"]);

    let records = ["1;\"a;\"\"b\"\r\n", "2;", "3;\"\"", "4", "5;\"a", "6;\"a\"b"].map(|record| ("", record));
    rig.source_of("s", &records, "FORMAT CSV WITH 2 COLUMNS DELIMITED BY ';'");
    assert_eq!(rig.session.rows("SELECT column1, column2 FROM s ORDER BY 1"), ["1 | a;\"b", "2 | NULL", "3 | \"\""]);
    assert_eq!(rig.rejects("s").len(), 3);
}

#[test]
fn envelopes_keep_the_last_row_of_each_key() {
    let mut rig = Rig::new(Kafka::start(), 0);
    let messages = [("a", "1"), ("b", "2"), ("a", "3"), ("", "4"), ("b", "{")];
    let topic = rig.source_of("u", &messages, "KEY FORMAT TEXT VALUE FORMAT JSON INCLUDE OFFSET ENVELOPE UPSERT");
    assert_eq!(rig.session.rows("TABLE u ORDER BY 1"), ["a | 3 | 2"], "a value that cannot be read outdates its row");
    assert_eq!(rig.rejects("u")[0], "3 | key: the envelope needs a key, and there is none");
    rig.kafka.send(&topic, &[("a", ""), ("c", ""), ("b", "5")]);
    rig.await_rows("TABLE u", &["b | 5 | 7"]);
    assert_eq!(rig.session.rows("SELECT data FROM u WHERE key = 'b'"), ["5"]);

    let events = [
        ("1", r#"{"before": null, "after": {"n": 1}}"#),
        ("2", r#"{"schema": {}, "payload": {"after": {"n": 2}}}"#),
        ("1", r#"{"before": {"n": 1}, "after": null}"#),
        ("1", ""),
        ("3", r#"{"after": {"n": 3}}"#),
        ("3", r#"{"n": 3}"#),
    ];
    rig.source_of("d", &events, "FORMAT JSON ENVELOPE DEBEZIUM");
    assert_eq!(rig.session.rows("SELECT key, data FROM d"), [r#"2 | {"n": 2}"#]);
    assert_eq!(rig.rejects("d"), ["5 | value: the change event has no field \"after\""]);
}

#[test]
fn metadata_start_offsets_and_the_consumer_group() {
    let mut rig = Rig::new(Kafka::start(), 0);
    let topic = rig.kafka.topic_with("events", 2, &[("message.timestamp.after.max.ms", "4000000000000")]);
    let headers = OwnedHeaders::new().insert(Header { key: "trace", value: Some("x") });
    let record =
        |partition| BaseRecord::to(&topic).partition(partition).payload(&b"m"[..]).timestamp(4_000_000_000_500);
    rig.kafka.produce([record(0), record(0).headers(headers), record(1)]);
    rig.session.run(&format!(
        "CREATE SOURCE e FROM KAFKA CONNECTION k (TOPIC '{topic}', START OFFSET (1), GROUP ID PREFIX 'ours-')
         FORMAT TEXT INCLUDE PARTITION, OFFSET AS o, TIMESTAMP, HEADERS"
    ));
    assert_eq!(
        rig.session.rows("SELECT partition, o, timestamp, (headers[1]).key, (headers[1]).value FROM e ORDER BY 1"),
        ["0 | 1 | 2096-10-02 07:06:40.5 | trace | \\x78", "1 | 0 | 2096-10-02 07:06:40.5 | NULL | NULL"]
    );
    let id = rig.session.rows("SELECT id FROM mz_sources").remove(0);
    let monitor = rig.kafka.consumer(&format!("ours-freshet-{topic}-{id}"));
    eventually("the group has the offsets", || {
        let mut asked = TopicPartitionList::new();
        asked.add_partition_range(&topic, 0, 1);
        let committed = monitor.committed_offsets(asked, PATIENCE).ok()?;
        committed.elements().iter().map(|it| it.offset()).eq([2, 1].map(Offset::Offset)).then_some(())
    });
}

#[test]
fn a_source_passes_the_markers_of_transactions() {
    let mut rig = Rig::new(Kafka::start(), 0);
    let topic = rig.kafka.topic("events", 1);
    let producer: BaseProducer = rig.kafka.config().set("transactional.id", &topic).create().unwrap();
    producer.init_transactions(PATIENCE).unwrap();
    for text in ["aborted", "committed", "aborted"] {
        producer.begin_transaction().unwrap();
        producer.send(BaseRecord::<str, str>::to(&topic).payload(text)).unwrap();
        producer.flush(PATIENCE).unwrap();
        let end = if text == "aborted" { Producer::abort_transaction } else { Producer::commit_transaction };
        end(&producer, PATIENCE).unwrap();
    }
    rig.session.run(&format!("CREATE SOURCE e FROM KAFKA CONNECTION k (TOPIC '{topic}') FORMAT TEXT"));
    assert_eq!(rig.session.rows("TABLE e"), ["committed"]);
    rig.await_rows("SELECT lag FROM mz_internal.mz_source_statistics", &["0"]);
}

#[test]
fn nothing_is_lost_or_doubled_when_replicas_and_the_server_die_during_ingest() {
    let mut rig = Rig::new(Kafka::start(), 2);
    let topic = rig.kafka.topic("events", 3);
    let from = format!("IN CLUSTER c FROM KAFKA CONNECTION k (TOPIC '{topic}') KEY FORMAT TEXT VALUE FORMAT JSON");
    rig.session.run(&format!("CREATE SOURCE every {from}; CREATE SOURCE latest {from} ENVELOPE UPSERT"));
    let (mut sent, mut latest) = (0, BTreeMap::new());
    for round in 0..4 {
        let mut messages: Vec<_> = (sent..sent + 5000).map(|n| (format!("k{}", n * n % 997), n.to_string())).collect();
        latest.extend(messages.iter().map(|(key, n)| (key.clone(), format!("{key} | {n}"))));
        messages.insert(2500, ("bad".into(), "{".into()));
        // Once the first arrive the source is running, and the crash comes while it reads the rest.
        rig.kafka.send(&topic, &messages[..10]);
        rig.await_rows("SELECT count(*) FROM every", &[&(sent + 10).to_string()]);
        rig.kafka.send(&topic, &messages[10..]);
        sent += 5000;
        if round % 2 == 0 { rig.crash_active_replica("source") } else { rig.crash_server() }
    }
    rig.await_rows("SELECT count(*), count(DISTINCT data) FROM every", &[&format!("{sent} | {sent}")]);
    rig.await_rows("TABLE latest ORDER BY key", &Vec::from_iter(latest.values().map(String::as_str)));
    rig.await_rows("SELECT count(*), min(value::text) FROM mz_internal.mz_source_rejects", &["8 | \\x7b"]);
}

#[test]
fn every_reject_is_kept_until_its_retention_ends_or_its_source_is_dropped() {
    let mut rig = Rig::new(Kafka::start(), 0);
    let large = "{".repeat(8000);
    rig.source_of("many", &[("", large.as_str()); 2500], "FORMAT JSON");
    rig.source_of("one", &[("", "{")], "FORMAT JSON");
    rig.session.run("SELECT FROM many, one");
    rig.crash_server();
    const KEPT: &str = "SELECT count(*), max(\"offset\"), sum(length(value)) FROM mz_internal.mz_source_rejects";
    assert_eq!(rig.session.rows(KEPT), ["2501 | 2499 | 20000001"]);
    rig.session.run("DROP SOURCE many");
    rig.await_rows(KEPT, &["1 | 0 | 1"]);
    rig.session.run("ALTER SYSTEM SET source_reject_retention_period = '1s'");
    rig.await_rows(KEPT, &["0 | NULL | NULL"]);
}

#[test]
fn old_rows_leave_a_source_that_only_appends() {
    let mut rig = Rig::new(Kafka::start(), 1);
    let topic = rig.kafka.topic("events", 1);
    let message = |text: &'static str| rdkafka::producer::BaseRecord::to(&topic).payload(text.as_bytes());
    rig.kafka.produce([
        message("old").timestamp(1000),
        message("new").timestamp(std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64 + 600_000),
    ]);
    rig.session.run(&format!(
        "CREATE SOURCE events IN CLUSTER c FROM KAFKA CONNECTION k (TOPIC '{topic}') FORMAT TEXT INCLUDE TIMESTAMP AS at
         WITH (RETAIN ROWS FOR '1s' ON at)"
    ));
    rig.await_rows("SELECT text FROM events", &["new"]);
}

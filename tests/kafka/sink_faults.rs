//! What a sink does about its topics, and when they or its brokers fail it.

use std::collections::{BTreeMap, BTreeSet};

use rdkafka::Message;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::RDKafkaErrorCode;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rustix::process::{Signal, kill_process};

use super::Rig;
use super::avro::AVRO;
use super::registry::Registry;
use super::relay::slow_broker;
use super::sinks::{show, text};
use crate::support::{Freshet, Kafka, PATIENCE, eventually, setting};
use crate::upgrades::{fixture, tar};

const UPSERT: &str = "KEY (id) FORMAT JSON ENVELOPE UPSERT";

fn added(n: i32) -> String {
    format!(r#"- {{"before":null,"after":{{"n":{n}}}}}"#)
}

impl Rig {
    /// What a consumer that keeps each key's last value has.
    fn live_keys(&self, topic: &str) -> BTreeMap<String, String> {
        let last = self.kafka.read(topic).into_iter().map(|it| (text(it.key()), text(it.payload())));
        last.collect::<BTreeMap<_, _>>().into_iter().filter(|(_, value)| value != "-").collect()
    }
}

#[test]
fn a_deleted_topic_is_written_whole_again() {
    let mut rig = Rig::new(Kafka::start(), 1);
    rig.session.run("CREATE TABLE t (n int); INSERT INTO t VALUES (1), (2)");
    let topic = rig.sink_of("o", "t", "FORMAT JSON");
    rig.await_messages(&topic, &[1, 2].map(added));

    // While nothing changes.
    rig.kafka.delete_topic(&topic);
    rig.await_messages(&topic, &[1, 2].map(added));

    // While nothing runs, and with the record of its progress.
    rig.pause("sink");
    rig.kafka.delete_topic(&topic);
    rig.kafka.delete_topic(&rig.kafka.name("progress"));
    rig.kafka.topic("o", 1);
    rig.session.run("DELETE FROM t WHERE n = 1; INSERT INTO t VALUES (3)");
    rig.resume();
    rig.await_messages(&topic, &[2, 3].map(added));

    // Just before a change, which must not be written twice.
    rig.kafka.remake_topic("o");
    rig.session.run("INSERT INTO t VALUES (4)");
    rig.await_messages(&topic, &[2, 3, 4].map(added));
}

#[test]
fn a_progress_topic_must_be_compacted_and_its_loss_repeats_nothing() {
    let mut rig = Rig::new(Kafka::start(), 1);
    let progress = rig.kafka.topic_with("progress", 1, &[("cleanup.policy", "compact,delete")]);
    rig.session.run("CREATE TABLE t (n int); INSERT INTO t VALUES (1)");
    let topic = rig.sink_of("o", "t", "FORMAT JSON");
    rig.await_status("sink", "stalled", "cleanup.policy must be compact");
    rig.kafka.configure(&progress, &[("cleanup.policy", "compact")]);
    rig.await_messages(&topic, &[added(1)]);

    rig.kafka.delete_topic(&progress);
    rig.session.run("INSERT INTO t VALUES (2)");
    rig.await_messages(&topic, &[1, 2].map(added));

    // The sink notes, once it is idle, that its last batch has been written.
    std::thread::sleep(std::time::Duration::from_secs(2));
    rig.server.kill();
    rig.kafka.delete_topic(&progress);
    rig.crash_server();
    rig.session.run("INSERT INTO t VALUES (3)");
    rig.await_messages(&topic, &[1, 2, 3].map(added));
}

#[test]
fn a_key_that_is_written_another_way_is_not_left_behind() {
    let mut rig = Rig::new(Kafka::start(), 1);
    let cases = [
        ("numeric", "9.50", "9.5"),
        ("float8", "-0", "0"),
        ("interval", "24 hours", "1 day"),
        ("jsonb", "[1.0]", "[1]"),
        ("bpchar", "a  ", "a"),
        ("numeric[]", "{1.0}", "{1}"),
    ];
    let mut topics = Vec::new();
    for (n, (ty, first, _)) in cases.iter().enumerate() {
        rig.session.run(&format!("CREATE TABLE t{n} (id {ty} PRIMARY KEY); INSERT INTO t{n} VALUES ('{first}')"));
        topics.push(rig.sink_of(&format!("o{n}"), &format!("t{n}"), UPSERT));
    }
    for (n, ((ty, _, second), topic)) in cases.iter().zip(&topics).enumerate() {
        let old = eventually("the key is written", || rig.live_keys(topic).pop_first()).0;
        rig.session.run(&format!("UPDATE t{n} SET id = '{second}'"));
        eventually("the change is written", || (rig.kafka.read(topic).len() > 1).then_some(()));
        let (key, value) = rig.live_keys(topic).pop_last().unwrap();
        rig.session.run(&format!("DELETE FROM t{n}"));
        assert_ne!(key, old, "{ty}");
        rig.await_messages(
            topic,
            &[format!("{old} {old}"), format!("{old} -"), format!("{key} {value}"), format!("{key} -")],
        );
    }
}

#[test]
fn keys_that_json_would_write_alike_stay_apart() {
    let mut rig = Rig::new(Kafka::start(), 1);
    let cases = [
        ("jsonb", "NULL", "'null'", r#"{"id":null}"#),
        ("int[]", "'{1,2}'", "'[0:1]={1,2}'", r#"{"id":[1,2]}"#),
        ("jsonb[]", "'{NULL}'", r#"'{"null"}'"#, r#"{"id":[null]}"#),
        ("jsonb[]", "'{[1]}'", "'{{1}}'", r#"{"id":[[1]]}"#),
    ];
    for (n, (ty, kept, deleted, key)) in cases.into_iter().enumerate() {
        rig.session.run(&format!("CREATE TABLE t{n} (id {ty}); INSERT INTO t{n} VALUES ({kept}), ({deleted})"));
        rig.session.run(&format!("CREATE MATERIALIZED VIEW v{n} AS SELECT DISTINCT id FROM t{n}"));
        let topic = rig.sink_of(&format!("o{n}"), &format!("v{n}"), UPSERT);
        eventually("both are written", || (rig.kafka.read(&topic).len() == 2).then_some(()));
        rig.session.run(&format!("DELETE FROM t{n} WHERE id = {deleted}"));
        eventually("one is deleted", || (rig.kafka.read(&topic).len() == 3).then_some(()));
        assert_eq!(Vec::from_iter(rig.live_keys(&topic).into_keys()), [key]);
    }
}

#[test]
fn avro_writes_money_as_a_number_and_refuses_what_it_cannot_tell_apart() {
    let (mut rig, registry) = (Rig::new(Kafka::start(), 1), Registry::start(None));
    rig.session.run(&registry.connection());
    let sink_of = |rig: &mut Rig, ty: &str, value: &str, name: &str| {
        rig.session.run(&format!("CREATE TABLE {name} (id {ty} PRIMARY KEY); INSERT INTO {name} VALUES ('{value}')"));
        rig.sink_of(&format!("from_{name}"), name, &format!("KEY (id) {AVRO} ENVELOPE UPSERT"))
    };
    for (ty, value, name, reason) in
        [("timestamp", "294276-01-01", "late", "too late"), ("int[]", "{{1},{2}}", "square", "dimensions")]
    {
        let topic = sink_of(&mut rig, ty, value, name);
        rig.await_status("sink", "stalled", reason);
        assert!(rig.kafka.read(&topic).is_empty());
        rig.session.run(&format!("DROP TABLE {name} CASCADE"));
    }
    let topic = sink_of(&mut rig, "money", "1234.5", "prices");
    let message = eventually("it is written", || rig.kafka.read(&topic).pop());
    assert_eq!(&message.payload().unwrap()[5..], b"\x02\x0e1234.50");
}

#[test]
fn topics_are_made_as_asked_and_a_key_stays_in_its_partition() {
    let mut rig = Rig::new(Kafka::start(), 1);
    let (topic, progress) = (rig.kafka.name("made"), rig.kafka.name("progress"));
    rig.session.run("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t SELECT generate_series(1, 60)");
    rig.session.run(&format!(
        "CREATE SINK o IN CLUSTER c FROM t INTO KAFKA CONNECTION k
         (TOPIC '{topic}', TOPIC PARTITION COUNT 3, TOPIC REPLICATION FACTOR 1, COMPRESSION TYPE 'zstd') {UPSERT}"
    ));
    let places = |kafka: &Kafka, topic: &str, count: usize| {
        let messages = eventually("they are written", || Some(kafka.read(topic)).filter(|it| it.len() == count));
        BTreeSet::from_iter(messages.iter().map(|it| (text(it.key()), it.partition())))
    };
    let first = places(&rig.kafka, &topic, 60);
    assert_eq!([&topic, &progress].map(|it| rig.kafka.topic_setting(it, "cleanup.policy")), ["compact"; 2]);
    assert_eq!(rig.kafka.topic_setting(&progress, "segment.bytes"), "52428800");

    let twin = rig.kafka.topic("twin", 3);
    let like_java: BaseProducer = rig.kafka.config().set("partitioner", "murmur2_random").create().unwrap();
    first.iter().for_each(|(key, _)| like_java.send(BaseRecord::<str, str>::to(&twin).key(key)).unwrap());
    like_java.flush(PATIENCE).unwrap();
    assert_eq!(places(&rig.kafka, &twin, 60), first);

    rig.kafka.grow_topic(&topic, 5);
    rig.crash_server();
    rig.session.run("DELETE FROM t");
    assert_eq!(places(&rig.kafka, &topic, 120), first);
}

#[test]
fn batches_fit_the_topic_s_limit_and_a_larger_message_waits_for_it_to_be_raised() {
    let mut rig = Rig::new(Kafka::start(), 1);
    let topic = rig.kafka.topic_with("small", 1, &[("max.message.bytes", "4000")]);
    rig.session.run("CREATE TABLE t (id int PRIMARY KEY, s text)");
    rig.session.run("INSERT INTO t SELECT n, repeat('x', 500) FROM generate_series(1, 2000) n");
    rig.session.run(&format!(
        "CREATE SINK o IN CLUSTER c FROM t INTO KAFKA CONNECTION k (TOPIC '{topic}', COMPRESSION TYPE 'none') {UPSERT}"
    ));
    eventually("the rows are written", || (rig.kafka.read(&topic).len() == 2000).then_some(()));
    rig.session.run("INSERT INTO t VALUES (0, repeat('x', 5000)), (-1, ''), (-2, '')");
    rig.await_status("sink", "stalled", "too large");
    let hints = rig.session.rows("SELECT details -> 'hints' ->> 0 FROM mz_internal.mz_sink_statuses");
    assert_eq!(hints, ["Raise the topic's max.message.bytes."]);
    rig.kafka.configure(&topic, &[]);
    eventually("the rest is written", || (rig.kafka.read(&topic).len() == 2003).then_some(()));
}

#[test]
fn a_sink_that_starts_fences_the_one_before_it() {
    let mut rig = Rig::new(Kafka::start(), 1);
    rig.session.run("CREATE TABLE t (n int); INSERT INTO t VALUES (1)");
    let topic = rig.sink_of("o", "t", "FORMAT JSON");
    rig.await_messages(&topic, &[added(1)]);
    rig.pause("sink");

    // This stands for a task that has been given up for lost, in the middle of a transaction.
    let id = text(eventually("it has progress", || rig.kafka.read(&rig.kafka.name("progress")).pop()).key());
    let lost: BaseProducer = rig.kafka.config().set("transactional.id", id).create().unwrap();
    lost.init_transactions(PATIENCE).and_then(|()| lost.begin_transaction()).unwrap();
    lost.send(BaseRecord::<str, str>::to(&topic).payload("lost")).unwrap();
    lost.flush(PATIENCE).unwrap();

    rig.session.run("INSERT INTO t VALUES (2)");
    rig.resume();
    rig.await_messages(&topic, &[1, 2].map(added));
    let refusal = lost.commit_transaction(PATIENCE).unwrap_err();
    assert_eq!(refusal.rdkafka_error_code(), Some(RDKafkaErrorCode::Fenced), "{refusal}");
    rig.await_messages(&topic, &[1, 2].map(added));
}

/// `FRESHET_MEGABYTES` makes it larger.
#[test]
fn first_contents_reach_a_slow_broker_in_parts_and_once_though_a_replica_freezes() {
    let rows = setting("FRESHET_MEGABYTES").unwrap_or(10) * 1000;
    let mut rig = Rig::new(Kafka::at(crate::support::Broker::shared().address()), 2);
    let connection = rig.kafka.connection().replace(&rig.kafka.address, &slow_broker(700_000));
    let topic = rig.kafka.topic("out", 2);
    rig.session.run(&format!("DROP CONNECTION k; {connection}"));
    rig.session.run("CREATE TABLE t (id int PRIMARY KEY, s text)");
    rig.session.run(&format!("INSERT INTO t SELECT n, repeat('x', 940) FROM generate_series(1, {rows}) n"));
    rig.session.run(&format!(
        "CREATE SINK o IN CLUSTER c FROM t INTO KAFKA CONNECTION k (TOPIC '{topic}', COMPRESSION TYPE 'none') {UPSERT}"
    ));
    let [committed, all] = ["read_committed", "read_uncommitted"]
        .map(|level| rig.kafka.config().set("isolation.level", level).create::<BaseConsumer>().unwrap());
    let end = |consumer: &BaseConsumer| consumer.fetch_watermarks(&topic, 0, PATIENCE).unwrap().1;
    eventually("a second transaction is open", || (1..end(&all) - 10).contains(&end(&committed)).then_some(()));
    let frozen = rig.active_replica("sink");
    kill_process(frozen, Signal::STOP).unwrap();
    rig.await_rows("SELECT lag FROM mz_internal.mz_sink_statistics", &["0"]);
    kill_process(frozen, Signal::CONT).unwrap();

    rig.session.run("INSERT INTO t VALUES (0, '')");
    let messages = eventually("all is written", || Some(rig.kafka.read(&topic)).filter(|it| it.len() > rows));
    assert_eq!((messages.len(), BTreeSet::from_iter(messages.iter().map(show)).len()), (rows + 1, rows + 1));
}

/// The catalog removes a record by writing it again, byte for byte.
#[test]
fn a_sink_that_the_first_release_stored_can_be_dropped() {
    let unpack = |directory: &std::path::Path| {
        std::fs::create_dir(directory).unwrap();
        tar("--extract", &fixture(3), directory);
    };
    let mut server = Freshet::start_on(unpack, &[]);
    server.connect().run("DROP SINK totals");
    server.restart();
    assert_eq!(server.connect().rows("SELECT count(*) FROM mz_sinks"), ["0"]);
}

#[test]
fn a_paused_sink_gives_every_change_until_its_history_outweighs_a_copy() {
    let mut rig = Rig::new(Kafka::start(), 1);
    rig.session.run("CREATE TABLE t (n int); INSERT INTO t VALUES (1)");
    let topic = rig.sink_of("o", "t", "FORMAT JSON");
    rig.await_messages(&topic, &[added(1)]);
    rig.pause("sink");
    for sql in ["INSERT INTO t VALUES (2)", "SELECT mz_now()", "DELETE FROM t WHERE n = 2"] {
        rig.session.run(sql);
    }
    rig.crash_server();
    rig.resume();
    let mut expected = vec![added(1), added(2), r#"- {"before":{"n":2},"after":null}"#.into()];
    rig.await_messages(&topic, &expected);

    rig.session.run("ALTER TABLE t ADD ballast text");
    rig.pause("sink");
    rig.session.run("INSERT INTO t VALUES (3)");
    let fill = "INSERT INTO t SELECT 0, string_agg(md5(random()::text), '') FROM generate_series(1, 200000) n GROUP BY n % 500";
    eventually("the sink gives up its history", || {
        for sql in [fill, "SELECT mz_now()", "DELETE FROM t WHERE n = 0"] {
            rig.session.run(sql);
        }
        rig.server.log().contains("will combine the changes").then_some(())
    });
    rig.crash_server();
    rig.resume();
    expected.push(added(3));
    rig.await_messages(&topic, &expected);
}

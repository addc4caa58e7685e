use freshet_format::debezium::{JsonReader, Op};
use freshet_format::{Revision, Role};
use freshet_value::{Arena, Column, Type};
use serde_json::{Value, json};

use crate::show;

fn read(role: Role, revision: Revision, message: &Value) -> String {
    let mut packed = Vec::new();
    let event = JsonReader::new(role, revision).decode(message.to_string().as_bytes(), &Arena::new(), &mut packed);
    show(event.map(|_| (packed, vec![Column::new("data", Type::Jsonb)])))
}

fn named(ty: &str, name: &str) -> Value {
    json!({ "type": ty, "name": format!("io.debezium.{name}") })
}

#[test]
fn what_a_schema_describes_is_converted_in_rows_and_in_keys() {
    let decimal = |scale| json!({ "type": "bytes", "name": "org.apache.kafka.connect.data.Decimal", "parameters": { "scale": scale } });
    let date = json!({ "type": "int32", "name": "org.apache.kafka.connect.data.Date" });
    for (mut field, sent, expected) in [
        (decimal("2"), json!("B88="), "19.99"),
        (decimal("-2"), json!("/w=="), "-100"),
        (decimal("2"), json!(19.99), "19.99"),
        (decimal("2"), json!(null), "null"),
        (named("struct", "data.VariableScaleDecimal"), json!({ "scale": 3, "value": "B88=" }), "1.999"),
        (named("int32", "time.Date"), json!(-1), r#""1969-12-31""#),
        (named("int64", "time.MicroTime"), json!(1_500_000), r#""00:00:01.5""#),
        (named("int64", "time.MicroTime"), json!(-3_600_000_000_i64), r#""-01:00:00""#),
        (named("int64", "time.Timestamp"), json!(1500), r#""1970-01-01T00:00:01.5""#),
        (named("int64", "time.NanoTimestamp"), json!(1500), r#""1970-01-01T00:00:00.000001""#),
        (named("string", "time.ZonedTimestamp"), json!("2020-01-02T03:04:05Z"), r#""2020-01-02T03:04:05Z""#),
        (json!({ "type": "array", "items": date }), json!([1, null]), r#"["1970-01-02", null]"#),
        (
            json!({ "type": "map", "keys": { "type": "string" }, "values": date }),
            json!({ "k": 1 }),
            r#"{"k": "1970-01-02"}"#,
        ),
        (json!({ "type": "bytes" }), json!("B88="), r#""B88=""#),
    ] {
        field["field"] = json!("x");
        let (row, expected) =
            (json!({ "type": "struct", "field": "after", "fields": [field] }), format!(r#"{{"x": {expected}}}"#));
        let event = json!({ "schema": { "type": "struct", "fields": [row] }, "payload": { "after": { "x": sent } } });
        assert_eq!(read(Role::Event, Revision::Second, &event), expected);
        assert_eq!(
            read(Role::DebeziumKey, Revision::Second, &json!({ "schema": row, "payload": { "x": sent } })),
            expected
        );
        let as_sent = read(Role::Event, Revision::Second, &event["payload"]);
        assert_eq!(read(Role::Event, Revision::First, &event), as_sent);
    }
}

#[test]
fn only_a_wrapper_is_taken_off_a_key() {
    let key = |key| read(Role::DebeziumKey, Revision::Second, &key);
    assert_eq!(key(json!({ "schema": null, "payload": 1 })), "1");
    assert_eq!(key(json!({ "schema": "public", "payload": 1 })), r#"{"schema": "public", "payload": 1}"#);
    assert_eq!(key(json!({ "schema": {}, "payload": 1, "n": 2 })), r#"{"n": 2, "schema": {}, "payload": 1}"#);
}

#[test]
fn an_event_is_known_by_its_op_and_its_row() {
    let op = |text: &str| {
        let event =
            JsonReader::new(Role::Event, Revision::Second).decode(text.as_bytes(), &Arena::new(), &mut Vec::new());
        event.ok().map(|event| event.op)
    };
    assert_eq!(
        op(r#"{"op": "d", "before": {"x": "\u0000"}, "after": null, "source": {"q": "\ud800"}}"#),
        Some(Op::Delete)
    );
    assert_eq!(op(r#"{"op": "u", "before": {"x": "\u0000"}, "after": {}}"#), Some(Op::Update));
    assert_eq!(op(r#"{"schema": {}, "payload": {"op": "t"}}"#), Some(Op::Truncate));
    assert_eq!(op(r#"{"schema": null, "payload": null}"#), Some(Op::Delete));
    assert_eq!(op(r#"{"op": "c"}"#), None);
    assert_eq!(op(r#"{"op": "t"} and more"#), None);
}

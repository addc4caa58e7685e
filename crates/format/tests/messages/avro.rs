//! Messages are encoded by Apache's library, which shares nothing with the decoder.

use apache_avro::Schema;
use apache_avro::types::Value as Avro;
use apache_avro::writer::datum::GenericDatumWriter;
use fastrand::Rng;
use freshet_format::avro::Reader;
use freshet_format::debezium::{Event, Op};
use freshet_format::{Definition, Revision, Role};
use freshet_value::{Arena, Array, Column, Datum, Jsonb, Result, TimeZone, Type};
use serde_json::{Value, json};

use crate::{definition, describe, show};

/// A value of a logical type is given as what carries it.
fn encode(schema: &Value, value: Avro) -> Vec<u8> {
    let schema = Schema::parse_str(&schema.to_string().replace("logicalType", "note").replace("my-db", "db")).unwrap();
    GenericDatumWriter::builder(&schema).build().unwrap().write_value_to_vec(value).unwrap()
}

fn reader(schema: &Value, role: Role, revision: Revision) -> Result<Reader> {
    Reader::new(&definition(&schema.to_string()), role, revision)
}

fn decode(mut reader: Reader, writer: &Value, bytes: &[u8]) -> Result<(Vec<u8>, Vec<Column>)> {
    let mut packed = Vec::new();
    reader.decode(&reader.resolve(&definition(&writer.to_string()))?, bytes, &mut packed)?;
    Ok((packed, reader.columns()))
}

fn read_bytes(ours: &Value, theirs: &Value, bytes: &[u8]) -> String {
    show(reader(ours, Role::Row, Revision::Second).and_then(|reader| decode(reader, theirs, bytes)))
}

#[track_caller]
fn check(ours: &Value, theirs: &Value, value: Avro, expected: &str) {
    assert_eq!(read_bytes(ours, theirs, &encode(theirs, value)), expected, "{theirs} as {ours}");
}

fn logical(base: &str, name: &str) -> Value {
    json!({ "type": base, "logicalType": name })
}

fn connect(base: &str, name: &str) -> Value {
    json!({ "type": base, "connect.name": format!("io.debezium.{name}") })
}

fn decimal(precision: u32, scale: u32) -> Value {
    json!({ "type": "bytes", "logicalType": "decimal", "precision": precision, "scale": scale })
}

fn variable_decimal() -> Value {
    record("io.debezium.data.VariableScaleDecimal", &[("scale", json!("int")), ("value", json!("bytes"))])
}

fn record(name: &str, fields: &[(&str, Value)]) -> Value {
    let fields = Vec::from_iter(fields.iter().map(|(name, ty)| json!({ "name": name, "type": ty })));
    json!({ "type": "record", "name": name, "fields": fields })
}

fn of_fields(fields: Value) -> Value {
    json!({ "type": "record", "name": "R", "fields": fields })
}

fn row<const N: usize>(fields: [(&str, Avro); N]) -> Avro {
    Avro::Record(fields.map(|(name, value)| (name.into(), value)).into())
}

fn branch(index: u32, value: impl Into<Avro>) -> Avro {
    Avro::Union(index, Box::new(value.into()))
}

fn unscaled(value: i128) -> Avro {
    Avro::Bytes(num_bigint::BigInt::from(value).to_signed_bytes_be())
}

#[test]
fn a_value_keeps_its_meaning_when_its_unit_or_scale_changes() {
    let instant = "1969-12-31 23:59:58.5";
    for ours in ["millis", "micros", "nanos"] {
        for (theirs, count) in [("millis", -1500), ("micros", -1_500_000), ("nanos", -1_500_000_000)] {
            for (kind, shown) in [("timestamp", format!("{instant}+00")), ("local-timestamp", instant.into())] {
                let [ours, theirs] = [ours, theirs].map(|unit| logical("long", &format!("{kind}-{unit}")));
                check(&ours, &theirs, Avro::Long(count), &shown);
            }
        }
    }
    let (millis, micros) = (logical("int", "time-millis"), logical("long", "time-micros"));
    check(&millis, &micros, Avro::Long(1_000_001), "00:00:01.000001");
    check(&micros, &millis, Avro::Int(1001), "00:00:01.001");
    let (date, timestamp) = (logical("int", "date"), logical("long", "local-timestamp-millis"));
    check(&timestamp, &date, Avro::Int(1), "1970-01-02 00:00:00");
    check(&date, &timestamp, Avro::Long(86_400_000), "1970-01-02");
    check(&date, &timestamp, Avro::Long(1), "ERROR: the value does not fit the type date");
    check(
        &timestamp,
        &micros,
        Avro::Long(1),
        "ERROR: an Avro time without time zone cannot be read as timestamp without time zone",
    );

    check(&decimal(10, 2), &decimal(12, 4), unscaled(25_000), "2.5000");
    check(&decimal(4, 2), &decimal(30, 4), unscaled(-10_i128.pow(25) - 1), "-1000000000000000000000.0001");
    check(&decimal(12, 4), &decimal(10, 2), unscaled(-150), "-1.50");
    let fixed =
        json!({ "type": "fixed", "name": "F", "size": 2, "logicalType": "decimal", "precision": 4, "scale": 1 });
    check(&decimal(10, 2), &fixed, Avro::Fixed(2, vec![0xff, 0xfe]), "-0.2");
    check(&fixed, &logical("bytes", "big-decimal"), Avro::Bytes(vec![2, 7, 3]), "700");
    check(&fixed, &variable_decimal(), row([("scale", Avro::Int(3)), ("value", unscaled(7))]), "0.007");
}

#[test]
fn a_logical_type_may_be_added_or_removed() {
    let (long, timestamp) = (json!("long"), logical("long", "timestamp-millis"));
    check(&long, &timestamp, Avro::Long(1000), "1000");
    check(&timestamp, &long, Avro::Long(1000), "1970-01-01 00:00:01+00");
    check(&timestamp, &json!("int"), Avro::Int(1000), "1970-01-01 00:00:01+00");
    check(&json!("bytes"), &decimal(4, 2), unscaled(1), "\\x01");
    check(&decimal(4, 2), &json!("bytes"), unscaled(1), "0.01");
    let (text, uuid, id) = (json!("string"), logical("string", "uuid"), "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11");
    check(&text, &uuid, id.into(), id);
    check(&uuid, &text, id.into(), id);
    check(&logical("long", "furlongs"), &logical("long", "date"), Avro::Long(3), "3");
}

#[test]
fn a_number_is_promoted_or_narrowed_if_it_fits() {
    for ours in ["int", "long", "float", "double"] {
        let sent = [
            ("int", Avro::Int(-3)),
            ("long", Avro::Long(-3)),
            ("float", Avro::Float(-3.0)),
            ("double", Avro::Double(-3.0)),
        ];
        sent.into_iter().for_each(|(theirs, value)| check(&json!(ours), &json!(theirs), value, "-3"));
    }
    check(&json!("int"), &json!("long"), Avro::Long(1 << 31), "ERROR: the value does not fit the type integer");
    check(&json!("long"), &json!("double"), Avro::Double(0.5), "ERROR: the value does not fit the type bigint");
    check(&json!("float"), &json!("double"), Avro::Double(1e300), "ERROR: the value does not fit the type real");
    check(&json!("float"), &json!("double"), Avro::Double(0.1), "0.1");
    check(&json!("string"), &json!("bytes"), Avro::Bytes("é".into()), "é");
    check(&json!("bytes"), &json!("string"), "a\0".into(), "\\x6100");
    check(&json!("long"), &json!("string"), "1".into(), "ERROR: an Avro string cannot be read as bigint");
}

#[test]
fn fields_go_by_name_or_alias_and_may_come_and_go() {
    let renamed = of_fields(json!([{ "name": "new", "type": "string", "aliases": ["old"], "default": "" }]));
    let original = record("R", &[("old", json!("string"))]);
    check(&renamed, &original, row([("old", "Ann".into())]), "Ann");
    check(&original, &renamed, row([("new", "Ann".into())]), "Ann");
    let both = record("R", &[("old", json!("string")), ("new", json!("string"))]);
    check(&renamed, &both, row([("old", "no".into()), ("new", "yes".into())]), "yes");

    let long = json!({ "name": "n", "type": "long", "default": 5 });
    let ours = of_fields(json!([
        { "name": "gone", "type": "string" },
        { "name": "b", "type": "int" },
        { "name": "price", "type": decimal(4, 2), "default": "\u{ff}" },
        { "name": "a", "type": "int" },
        { "name": "u", "type": ["null", "string"], "default": "second" },
        { "name": "r", "type": { "type": "record", "name": "S", "fields": [long] }, "default": {} },
        { "name": "m", "type": { "type": "map", "values": { "type": "array", "items": "double" } }, "default": { "k": [1.5] } },
    ]));
    let theirs = record("R", &[("a", json!("int")), ("next", json!(["null", "R"])), ("b", json!("int"))]);
    let link = |next| row([("a", Avro::Int(1)), ("next", next), ("b", Avro::Int(2))]);
    check(
        &ours,
        &theirs,
        link(branch(1, link(branch(0, ())))),
        r#"NULL | 2 | -0.01 | 1 | second | (5) | {"k": [1.5]}"#,
    );

    let other = record("Other", &[("old", json!("string"))]);
    check(
        &original,
        &other,
        row([("old", "x".into())]),
        "ERROR: the Avro record Other cannot be read as the Avro record R",
    );
    let mut aliased = other;
    aliased["aliases"] = json!(["R"]);
    check(&original, &aliased, row([("old", "x".into())]), "x");
    check(&aliased, &original, row([("old", "x".into())]), "x");
}

#[test]
fn a_branch_goes_by_name_and_a_symbol_by_its_text() {
    let [made, undone] = ["Made", "Undone"].map(|name| record(name, &[("id", json!("int")), (name, json!("int"))]));
    let value = |name| row([("id", Avro::Int(1)), (name, Avro::Int(2))]);
    let ours = json!([made, undone]);
    check(&ours, &json!(["null", undone, made]), branch(1, value("Undone")), r#"{"id": 1, "Undone": 2}"#);
    check(&ours, &undone, value("Undone"), r#"{"id": 1, "Undone": 2}"#);
    let new = record("New", &[("id", json!("int")), ("New", json!("int"))]);
    check(&ours, &json!([made, new]), branch(1, value("New")), r#"{"id": 1, "New": 2}"#);
    let [a, b] = ["a", "b"].map(|space| record(&format!("{space}.E"), &[(space, json!("int"))]));
    check(&json!([a, b]), &json!([b, a]), branch(0, row([("b", Avro::Int(1))])), r#"{"b": 1}"#);
    check(&json!(["float", "long"]), &json!("long"), Avro::Long(16_777_217), "16777217");
    let wider = json!(["null", "int", "string"]);
    check(&json!("long"), &wider, branch(0, ()), "NULL");
    check(&json!("long"), &wider, branch(1, 4), "4");
    check(&json!("long"), &wider, branch(2, "4"), "ERROR: an Avro string cannot be read as bigint");

    let mut ours = json!({ "type": "enum", "name": "E", "symbols": ["A", "B"] });
    let theirs = json!({ "type": "enum", "name": "E", "symbols": ["B", "C"] });
    check(&ours, &theirs, Avro::Enum(0, "B".into()), "B");
    check(&ours, &theirs, Avro::Enum(1, "C".into()), "C");
    ours["default"] = json!("A");
    check(&ours, &theirs, Avro::Enum(1, "C".into()), "A");
}

#[test]
fn two_keys_are_never_read_as_one() {
    let ours = record("R", &[("id", json!("int"))]);
    let read = |theirs: &Value, value| {
        show(decode(reader(&ours, Role::Key, Revision::Second).unwrap(), theirs, &encode(theirs, value)))
    };
    let grown =
        of_fields(json!([{ "name": "id", "type": "long" }, { "name": "site", "type": "string", "default": "eu" }]));
    assert_eq!(read(&grown, row([("id", Avro::Long(1)), ("site", "eu".into())])), "1");
    let other = read(&grown, row([("id", Avro::Long(1)), ("site", "us".into())]));
    assert_eq!(other, "ERROR: field \"site\": the source's key does not have it");
    assert_eq!(read(&record("R", &[]), row([])), "ERROR: field \"id\": the message's key does not have it");
}

#[test]
fn debeziums_types_are_their_sql_counterparts() {
    for (schema, value, shown) in [
        (connect("int", "time.Date"), Avro::Int(19_000), "2022-01-08"),
        (connect("int", "time.Time"), Avro::Int(1500), "00:00:01.5"),
        (connect("long", "time.NanoTime"), Avro::Long(1500), "00:00:00.000001"),
        (connect("long", "time.Timestamp"), Avro::Long(1500), "1970-01-01 00:00:01.5"),
        (connect("long", "time.MicroTimestamp"), Avro::Long(9_223_372_036_825_200_000), "infinity"),
        (connect("long", "time.MicroDuration"), Avro::Long(-60_000_000), "-00:01:00"),
        (connect("string", "time.Interval"), "P1Y2M3DT4H5M6.5S".into(), "1 year 2 mons 3 days 04:05:06.5"),
        (connect("string", "time.ZonedTimestamp"), "2020-01-02T03:04:05.5+02:00".into(), "2020-01-02 01:04:05.5+00"),
        (connect("string", "time.ZonedTimestamp"), "-0043-03-15T12:00:00Z".into(), "0044-03-15 12:00:00+00 BC"),
        (connect("string", "time.ZonedTimestamp"), "+12000-01-01T00:00:00Z".into(), "12000-01-01 00:00:00+00"),
        (connect("string", "time.ZonedTimestamp"), "-infinity".into(), "-infinity"),
        (connect("string", "data.Json"), r#"{"b":1,"a":2}"#.into(), r#"{"a": 2, "b": 1}"#),
        (variable_decimal(), row([("scale", Avro::Int(2)), ("value", unscaled(1999))]), "19.99"),
    ] {
        check(&schema, &schema, value, shown);
    }
    check(
        &connect("long", "time.Timestamp"),
        &connect("long", "time.MicroTimestamp"),
        Avro::Long(1),
        "1970-01-01 00:00:00.000001",
    );
}

#[test]
fn an_event_is_its_row_and_what_happened_and_nothing_else_of_it_is_looked_at() {
    let source =
        record("Source", &[("lsn", json!(["null", "long"])), ("db", json!("string")), ("ts_ms", json!("long"))]);
    let row_type = record("Value", &[("x", json!("string"))]);
    let fields = [
        ("before", json!(["null", row_type])),
        ("after", json!(["null", "Value"])),
        ("source", source),
        ("op", json!("string")),
    ];
    let schema = record("my-db.public.t.Envelope", &fields);
    let read = |op: &str, after| {
        let source = row([("lsn", branch(1, 7_i64)), ("db", "\0".into()), ("ts_ms", Avro::Long(5))]);
        let event = row([
            ("before", branch(1, row([("x", "a\0b".into())]))),
            ("after", after),
            ("source", source),
            ("op", op.into()),
        ]);
        let (mut reader, mut packed) = (reader(&schema, Role::Event, Revision::Second).unwrap(), Vec::new());
        let plan = reader.resolve(&definition(&schema.to_string())).unwrap();
        (reader.decode(&plan, &encode(&schema, event), &mut packed).unwrap(), packed)
    };
    let event = |op| Event { op, order: Some((5, 7)), has_lsn: true };
    let packed = freshet_value::row::pack(["new".into()]);
    assert_eq!(read("u", branch(1, row([("x", "new".into())]))), (event(Op::Update), packed));
    assert_eq!(read("d", branch(0, ())), (event(Op::Delete), Vec::new()));
    assert_eq!(read("t", branch(0, ())), (event(Op::Truncate), Vec::new()));
    let no_event = decode(reader(&schema, Role::Event, Revision::Second).unwrap(), &record("Envelope", &[]), b"");
    assert_eq!(show(no_event), "ERROR: the Avro schema has no field \"after\": it is not Debezium's");
}

#[test]
fn a_source_of_the_first_revision_keeps_its_columns() {
    let nested = json!({ "type": "array", "items": { "type": "array", "items": "int" } });
    let fields = [
        ("d", decimal(10, 2)),
        ("t", connect("long", "time.Timestamp")),
        ("v", variable_decimal()),
        ("n", json!("null")),
        ("a", nested),
    ];
    let types =
        |revision| reader(&record("R", &fields), Role::Row, revision).unwrap().columns().into_iter().map(|it| it.ty);
    let parts = Type::Record(vec![Column::new("scale", Type::Int4), Column::new("value", Type::Bytea)]);
    assert!(types(Revision::First).eq([Type::Numeric(Some((10, 2))), Type::Int8, parts, Type::Text, Type::Jsonb]));
    assert!(types(Revision::Second).eq([
        Type::Numeric(None),
        Type::Timestamp,
        Type::Numeric(None),
        Type::Text,
        Type::Jsonb
    ]));

    let (ours, theirs) = (decimal(10, 2), decimal(12, 4));
    let read =
        |value| show(decode(reader(&ours, Role::Row, Revision::First).unwrap(), &theirs, &encode(&theirs, value)));
    assert_eq!(read(unscaled(25_000)), "2.50");
    assert!(read(unscaled(25_001)).starts_with("ERROR: the value does not fit the type numeric"));
}

#[test]
fn a_schema_may_use_the_types_of_its_references() {
    let references = [record("a.Zip", &[("code", json!("int"))]), record("a.Address", &[("zip", json!("Zip"))])];
    let references = references.iter().map(|it| (it["name"].to_string(), it.to_string())).collect();
    let schema = Definition { references, ..definition(&record("R", &[("home", json!("a.Address"))]).to_string()) };
    let (mut reader, mut packed) = (Reader::new(&schema, Role::Row, Revision::Second).unwrap(), Vec::new());
    reader.decode(&reader.resolve(&schema).unwrap(), &[14], &mut packed).unwrap();
    assert_eq!(describe(&reader.columns()), "home record");
    assert_eq!(show(Ok((packed, reader.columns()))), "(\"(7)\")");
}

#[test]
fn hostile_bytes_and_schemas_are_refused() {
    let (vast, too_large) = (b"\xfe\xff\xff\xff\xff\xff\xff\xff\x7f\0", "the message stands for too large a row");
    let list = |items: Value| json!({ "type": "array", "items": items });
    let read = |schema: Value, bytes: &[u8]| read_bytes(&schema, &schema, bytes);
    assert!(read(list(json!("null")), vast).ends_with(too_large));
    assert!(read(list(record("E", &[])), vast).ends_with(too_large));
    assert!(read(json!("string"), vast).ends_with("the message ends too soon"));
    assert!(read(json!("bytes"), b"\x01").ends_with("a length is negative"));
    assert!(read(json!("long"), &[0xff; 11]).ends_with("a number is too long"));
    assert!(read(json!("int"), &vast[..9]).ends_with("an int is out of range"));
    assert!(read(json!(["null", "int"]), b"\x04").ends_with("no such member"));
    assert!(read(json!("boolean"), b"\x01\x01").ends_with("bytes follow the value"));
    // Each item takes no bytes, and gains a long default.
    let filled = of_fields(json!([{ "name": "s", "type": "string", "default": "x".repeat(10_000) }]));
    assert!(read_bytes(&list(filled), &list(record("R", &[])), b"\xfe\xff\x01\0").ends_with(too_large));

    // These are in fields that the source does not have.
    let skipped = |ty: Value, bytes: &[u8]| read_bytes(&record("R", &[]), &record("R", &[("x", ty)]), bytes);
    assert!(skipped(list(json!("null")), vast).ends_with(too_large));
    assert!(skipped(json!(["null", "R"]), &[2; 5000]).ends_with("nested too deeply"));
    assert!(skipped(json!("R"), b"").ends_with("nested too deeply"));
    let double = |inner, n| record(&format!("T{}", n + 1), &[("a", inner), ("b", json!(format!("T{n}")))]);
    let exponential = (0..30).fold(record("T0", &[]), double);
    assert!(skipped(exponential.clone(), b"").ends_with(too_large));
    assert!(read(exponential, b"").contains("recursive, or very deep or large"));
}

/// A value under one schema, another schema that can read it, and what that should then give, as JSON.
struct Case {
    theirs: Value,
    ours: Value,
    value: Avro,
    expected: Value,
}

fn random_case(random: &mut Rng, depth: u32) -> Case {
    let scalar =
        |theirs: &str, ours: &str, value, expected| Case { theirs: json!(theirs), ours: json!(ours), value, expected };
    let (number, word) =
        (random.i64(..) >> random.u32(..64), String::from_iter((0..random.u8(..90)).map(|_| random.alphabetic())));
    match random.u8(..if depth == 0 { 5 } else { 10 }) {
        0 => scalar("int", "long", Avro::Int(number as i32), json!(number as i32)),
        1 => scalar("long", "long", Avro::Long(number), json!(number)),
        2 => {
            scalar("float", "double", Avro::Float(f32::from(number as i8) / 4.0), json!(f64::from(number as i8) / 4.0))
        }
        3 => scalar("bytes", "string", Avro::Bytes(word.clone().into()), json!(word)),
        4 => scalar("boolean", "boolean", Avro::Boolean(number < 0), json!(number < 0)),
        kind @ (5 | 6) => {
            let (Case { theirs, ours, value, expected }, count) = (random_case(random, depth - 1), random.usize(..4));
            let [theirs, ours] = [theirs, ours]
                .map(|it| json!({ "type": if kind == 5 { "array" } else { "map" }, "items": it, "values": it }));
            let keys = || (0..count).map(|key| format!("k{key}"));
            let (value, expected) = match kind {
                5 => (Avro::Array(vec![value; count]), json!(vec![expected; count])),
                _ => (
                    Avro::Map(keys().map(|key| (key, value.clone())).collect()),
                    keys().map(|key| (key, expected.clone())).collect(),
                ),
            };
            Case { theirs, ours, value, expected }
        }
        7 => match random_case(random, depth - 1) {
            case if case.theirs.is_array() => case,
            Case { theirs, ours, value, expected } => {
                let other = record(&format!("Other{}", random.u64(..)), &[]);
                let ours = if random.bool() { json!([other, ours]) } else { json!([ours, "null"]) };
                Case { theirs: json!(["null", theirs]), ours, value: branch(1, value), expected }
            }
        },
        _ => random_record(random, depth - 1),
    }
}

/// Some fields are only the writer's and some only the reader's, and the reader has them in another order.
fn random_record(random: &mut Rng, depth: u32) -> Case {
    let (mut theirs, mut ours, mut values, mut expected) = (Vec::new(), Vec::new(), Vec::new(), json!({}));
    for name in (0..random.u8(..7)).map(|number| format!("f{number}")) {
        let (case, presence) = (random_case(random, depth), random.u8(..5));
        if presence != 0 {
            theirs.push(json!({ "name": name, "type": case.theirs }));
            values.push((name.clone(), case.value));
        }
        if presence != 1 {
            ours.push(json!({ "name": name, "type": case.ours }));
            expected[&name] = if presence == 0 { Value::Null } else { case.expected };
        }
    }
    if random.bool() {
        random.shuffle(&mut ours);
    }
    let name = format!("R{}", random.u64(..));
    let [theirs, ours] = [theirs, ours].map(|fields| json!({ "type": "record", "name": name, "fields": fields }));
    Case { theirs, ours, value: Avro::Record(values), expected }
}

#[test]
fn random_values_survive_random_changes_of_schema() {
    let mut random = Rng::with_seed(1);
    for _ in 0..500 {
        let (Case { theirs, ours, value, expected }, arena) = (random_record(&mut random, 3), Arena::new());
        let (bytes, new) = (encode(&theirs, value), || reader(&ours, Role::Row, Revision::Second).unwrap());
        let (packed, columns) = decode(new(), &theirs, &bytes).unwrap();
        let record = Datum::Record(Array::from_packed(&packed));
        let found = Jsonb::from_datum(record, &Type::Record(columns), &TimeZone::UTC, &arena).unwrap();
        assert_eq!(found, Jsonb::parse(&expected.to_string(), &arena).unwrap(), "{theirs} as {ours}");
        assert!(bytes.is_empty() || decode(new(), &theirs, &bytes[..random.usize(..bytes.len())]).is_err());
    }
}

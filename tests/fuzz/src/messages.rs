//! Kafka's messages. For Avro and Protobuf, an input is the source's schema, the message's schema, and the message.

use freshet_format::debezium::JsonReader;
use freshet_format::{Definition, Revision, Role, avro, protobuf};
use freshet_value::{Arena, Column, Datum, Result, Type, row, text};

use crate::{SEPARATOR, parts};

const ROLES: [Role; 3] = [Role::Row, Role::DebeziumKey, Role::Event];

/// An empty schema for the message stands for the source's, so that one mutation changes both.
fn split(input: &[u8]) -> Result<(Definition, Definition, &[u8])> {
    let mut parts = parts(input);
    let [reader, writer, message] = [(); 3].map(|()| parts.next().unwrap_or_default());
    let definition = |bytes| text::from_utf8(bytes).map(|text| Definition { text: text.into(), ..Default::default() });
    Ok((definition(reader)?, definition(if writer.is_empty() { reader } else { writer })?, message))
}

/// The input is accepted if it is in any role.
fn in_each_role(run: impl FnMut(Role) -> Result<()>) -> Result<()> {
    ROLES.map(run).into_iter().reduce(Result::or).unwrap()
}

fn check_row(packed: &[u8], columns: &[Column]) {
    assert!(row::is_well_formed(packed) && row::iter(packed).count() == columns.len());
    row::iter(packed).zip(columns).for_each(|(datum, column)| check_type(datum, &column.ty));
}

fn check_type(datum: Datum, ty: &Type) {
    match (datum, ty) {
        (Datum::Record(fields), Type::Record(columns)) => check_row(fields.packed(), columns),
        (Datum::Array(elements), Type::Array(element)) => elements.iter().for_each(|it| check_type(it, element)),
        (Datum::Int(value), Type::Int4) => assert!(i32::try_from(value).is_ok()),
        (Datum::Text(text), Type::Text) => assert!(!text.contains('\0')),
        (Datum::Null, _)
        | (Datum::Bool(_), Type::Bool)
        | (Datum::Int(_), Type::Int8)
        | (Datum::Float(_), Type::Float4 | Type::Float8)
        | (Datum::Numeric(_), Type::Numeric(_))
        | (Datum::Bytes(_), Type::Bytea)
        | (Datum::Uuid(_), Type::Uuid)
        | (Datum::Date(_), Type::Date)
        | (Datum::Time(_), Type::Time)
        | (Datum::Timestamp(_), Type::Timestamp | Type::TimestampTz)
        | (Datum::Interval(_), Type::Interval)
        | (Datum::Jsonb(_), Type::Jsonb) => {}
        _ => panic!("{datum:?} is in a column of type {ty}"),
    }
}

pub fn avro(input: &[u8]) -> Result<()> {
    let (reader, writer, message) = split(input)?;
    let revision = if input.len().is_multiple_of(4) { Revision::First } else { Revision::Second };
    in_each_role(|role| {
        let (mut reader, mut packed) = (avro::Reader::new(&reader, role, revision)?, Vec::new());
        if reader.decode(&reader.resolve(&writer)?, message, &mut packed)?.has_row() {
            check_row(&packed, &reader.columns());
        }
        Ok(())
    })
}

pub fn protobuf(input: &[u8]) -> Result<()> {
    let (reader, writer, message) = split(input)?;
    let (ours, theirs) = (protobuf::message_in_file(&protobuf::compile(&reader)?, None)?, protobuf::compile(&writer)?);
    in_each_role(|role| {
        let (reader, mut packed) = (protobuf::Reader::new(ours.clone(), role)?, Vec::new());
        reader.decode_framed(&theirs, message, &Arena::new(), &mut packed)?;
        check_row(&packed, &reader.columns());
        Ok(())
    })
}

pub fn debezium(input: &[u8]) -> Result<()> {
    in_each_role(|role| {
        let mut packed = Vec::new();
        if JsonReader::new(role, Revision::Second).decode(input, &Arena::new(), &mut packed)?.has_row() {
            check_row(&packed, &[Column::new("data", Type::Jsonb)]);
        }
        Ok(())
    })
}

fn seed(reader: &str, writer: &str, message: &[u8]) -> Vec<u8> {
    [reader.as_bytes(), writer.as_bytes(), message].join(SEPARATOR)
}

pub fn avro_seeds() -> Vec<Vec<u8>> {
    let logical = |base: &str, name: &str| format!(r#"{{"type":"{base}","logicalType":"{name}"}}"#);
    let connect = |base: &str, name: &str| format!(r#"{{"type":"{base}","connect.name":"io.debezium.{name}"}}"#);
    let record = |fields: &str| format!(r#"{{"type":"record","name":"a.R","fields":[{fields}]}}"#);
    let typed: [(String, &[u8]); 15] = [
        (r#""long""#.into(), b"\xfe\xff\xff\xff\x1f"),
        (r#"["null","float","string"]"#.into(), b"\x02\0\0\xc0\x3f"),
        (r#"{"type":"array","items":"null"}"#.into(), b"\x7e\x03\x00\0"),
        (r#"{"type":"array","items":{"type":"array","items":"boolean"}}"#.into(), b"\x02\x04\x01\0\0\0"),
        (r#"{"type":"map","values":["null","bytes"]}"#.into(), b"\x02\x02k\x02\x02\xff\0"),
        (r#"{"type":"enum","name":"E","symbols":["A","B"],"default":"A"}"#.into(), b"\x02"),
        (r#"{"type":"fixed","name":"F","size":12,"logicalType":"duration"}"#.into(), &[1; 12]),
        (r#"{"type":"bytes","logicalType":"decimal","precision":30,"scale":2}"#.into(), b"\x12\x01\0\0\0\0\0\0\0\x07"),
        (logical("bytes", "big-decimal"), b"\x06\x02\x07\x03"),
        (logical("long", "timestamp-millis"), b"\xfe\xff\xff\xff\x1f"),
        (logical("int", "date"), b"\xfe\x7f"),
        (logical("int", "time-millis"), b"\xfe\x7f"),
        (connect("string", "time.ZonedTimestamp"), b"\x2a-0001-02-03T04:05:06Z"),
        (connect("string", "data.Json"), b"\x06[1]"),
        (r#"{"type":"record","name":"S","fields":[{"name":"n","type":"int"}]}"#.into(), b"\x04"),
    ];
    let (mut seeds, list) = (Vec::new(), r#"{"name":"next","type":["null","a.R"]}"#);
    for (place, (ty, value)) in typed.iter().enumerate() {
        let after = format!(r#"{{"name":"after","type":{ty}}}"#);
        let added = r#"{"name":"d","aliases":["e"],"type":{"type":"map","values":"long"},"default":{"k":1}}"#;
        let (other, other_value) = &typed[(place + 1) % typed.len()];
        seeds.extend([
            seed(ty, "", value),
            seed(&record(&after), "", value),
            seed(
                &record(&format!("{added},{after}")),
                &record(&format!("{after},{list}")),
                &[value, &b"\0"[..]].concat(),
            ),
            seed(&format!(r#"["int",{{"type":"map","values":{ty}}}]"#), other, other_value),
        ]);
    }
    seeds
}

pub fn protobuf_seeds() -> Vec<Vec<u8>> {
    let file =
        |fields: &str| format!("syntax='proto3';message M{{{fields} enum E{{A=0;B=1;}} message N{{uint64 u=1;}}}}");
    vec![
        seed(&file("int32 a=1;string b=2;"), "", b"\0\x08\x96\x01\x12\x02hi"),
        seed(&file("int32 a=1;repeated E b=2;"), &file("int64 a=1;E b=2;"), b"\x02\0\x08\x96\x01\x10\x07"),
        seed(&file("repeated N a=1;map<int32,N> b=2;"), "", b"\0\x0a\x02\x08\x01\x12\x06\x08\x01\x12\x02\x08\x02"),
        seed(&file("oneof o{bytes a=1;float b=2;}"), &file("string a=1;"), b"\0\x0a\x01x"),
        seed("message M{required sint64 a=1;optional double b=2[default=1.5];}", "", b"\0\x08\x03"),
    ]
}

pub fn debezium_seeds() -> Vec<Vec<u8>> {
    let fields = [
        (r#""type":"bytes","name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"2"}"#, r#""B88=""#),
        (r#""type":"struct","name":"io.debezium.data.VariableScaleDecimal""#, r#"{"scale":1,"value":"/w=="}"#),
        (r#""type":"array","items":{"type":"int32","name":"io.debezium.time.Date"}"#, "[19000,null]"),
        (r#""type":"int64","name":"io.debezium.time.MicroTime""#, "-1000000"),
        (r#""type":"int64","name":"io.debezium.time.Timestamp""#, "1700000000000"),
    ];
    let seeds = fields.iter().flat_map(|(schema, value)| {
        let (fields, row) =
            (format!(r#""type":"struct","fields":[{{"field":"x",{schema}}}]"#), format!(r#"{{"x":{value}}}"#));
        let event = format!(r#"{{"op":"u","source":{{"ts_ms":1,"lsn":2}},"after":{row}}}"#);
        let described = format!(r#"{{"type":"struct","fields":[{{"field":"after",{fields}}}]}}"#);
        [
            format!(r#"{{"schema":{{{fields}}},"payload":{row}}}"#),
            format!(r#"{{"schema":{described},"payload":{event}}}"#),
            event,
        ]
    });
    seeds.map(String::into_bytes).collect()
}

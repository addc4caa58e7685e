use freshet_format::protobuf::{Reader, compile, message_in_file, message_in_set};
use freshet_format::{Definition, Role};
use freshet_value::{Arena, Result};
use prost_reflect::DynamicMessage;
use prost_reflect::prost::Message;

use crate::{definition, describe, show};

fn proto3(body: &str) -> Definition {
    definition(&format!("syntax = 'proto3'; {body}"))
}

fn reader(schema: &Definition, role: Role) -> Result<Reader> {
    Reader::new(message_in_file(&compile(schema)?, None)?, role)
}

fn read_bytes(ours: &Definition, theirs: &Definition, role: Role, bytes: &[u8]) -> String {
    show(reader(ours, role).and_then(|reader| {
        let mut packed = Vec::new();
        reader.decode_framed(&compile(theirs)?, bytes, &Arena::new(), &mut packed)?;
        Ok((packed, reader.columns()))
    }))
}

/// Of the schema's first type, given in the text format, after the path to that type.
fn encode(schema: &Definition, text: &str) -> Vec<u8> {
    let message = message_in_file(&compile(schema).unwrap(), None).unwrap();
    [vec![0], DynamicMessage::parse_text_format(message, text).unwrap().encode_to_vec()].concat()
}

fn read(ours: &Definition, theirs: &Definition, text: &str) -> String {
    read_bytes(ours, theirs, Role::Row, &encode(theirs, text))
}

#[test]
fn each_type_has_its_column_and_an_unset_field_its_default() {
    let schema = proto3(
        "message M { bool b = 1; sint32 i = 2; sfixed64 l = 3; uint32 u = 4; fixed64 w = 5; float f = 6; double d = 7;
            string s = 8; bytes y = 9; E e = 10; repeated int32 r = 11; N n = 12; map<int32, N> m = 13;
            enum E { A = 0; B = 1; } message N { string t = 1; } }",
    );
    assert_eq!(
        describe(&reader(&schema, Role::Row).unwrap().columns()),
        "b boolean, i integer, l bigint, u bigint, w numeric(20,0), f real, d double precision, s text, y bytea, \
         e text, r integer[], n record, m jsonb"
    );
    let text = "b: true i: -1 l: -2 u: 4294967295 w: 18446744073709551615 f: 0.1 d: 2.5 s: 'é' y: '\\000' e: B
        r: [1, 2] n { t: 'x' } m { key: 7 value { t: 'y' } }";
    assert_eq!(
        read(&schema, &schema, text),
        r#"t | -1 | -2 | 4294967295 | 18446744073709551615 | 0.1 | 2.5 | é | \x00 | B | {1,2} | (x) | {"7": {"t": "y"}}"#
    );
    assert_eq!(read(&schema, &schema, ""), r"f | 0 | 0 | 0 | 0 | 0 | 0 |  | \x | A | {} | NULL | {}");
    let proto2 = definition("message M { required int32 a = 1; optional string b = 2 [default = 'x']; }");
    assert_eq!(read(&proto2, &proto2, "a: 0"), "0 | x");
    assert_eq!(read(&proto2, &proto2, "b: 'y'"), "ERROR: field \"a\": it is required");
}

#[test]
fn fields_go_by_number_and_are_read_as_their_writer_meant() {
    let ours = proto3("message M { int32 a = 1; string gone = 2; E e = 3; repeated string r = 5; enum E { A = 0; } }");
    let theirs =
        proto3("message M { int64 renamed = 1; E e = 3; int32 new = 4; string r = 5; enum E { A = 0; B = 1; } }");
    assert_eq!(read(&ours, &theirs, "renamed: -5 e: B new: 1 r: 'x'"), "-5 |  | B | {x}");
    assert_eq!(
        read(&ours, &theirs, "renamed: 4294967297"),
        "ERROR: field \"a\": the value does not fit the type integer"
    );
    assert_eq!(read_bytes(&ours, &ours, Role::Row, b"\0\x18\x09"), "0 |  | 9 | {}");

    let (ours, theirs) = (proto3("message K { int32 id = 1; }"), proto3("message K { int32 id = 1; int32 site = 2; }"));
    assert_eq!(read_bytes(&ours, &theirs, Role::Key, &encode(&theirs, "id: 1")), "1");
    assert!(read_bytes(&ours, &theirs, Role::Key, &encode(&theirs, "id: 1 site: 2")).ends_with("does not have it"));
}

#[test]
fn a_message_says_which_type_of_its_file_it_is() {
    let ours = proto3("message M { int32 a = 1; }");
    let theirs = proto3("message Other { int32 a = 1; } message Outer { message X {} message M { int32 a = 1; } }");
    let read = |bytes| read_bytes(&ours, &theirs, Role::Row, bytes);
    assert_eq!(read(b"\x04\x02\x02\x08\x07"), "7");
    assert_eq!(read(b"\0\x08\x07"), "ERROR: the Protobuf message Other cannot be read as M");
    assert_eq!(read(b"\x02\x08"), "ERROR: the message names a type that its schema does not have");
}

#[test]
fn imports_are_references_or_well_known() {
    let mut schema = proto3(
        "import 'shop/item.proto'; import 'google/protobuf/timestamp.proto'; import 'google/protobuf/struct.proto';
         import 'google/protobuf/wrappers.proto'; import 'confluent/meta.proto'; import 'confluent/type/decimal.proto';
         import 'google/type/timeofday.proto'; import 'google/type/money.proto'; import 'google/type/latlng.proto';
         message M { shop.Item item = 1; google.protobuf.Timestamp at = 2; google.protobuf.Struct extra = 3;
            google.protobuf.Int32Value n = 4 [(confluent.field_meta) = { params: [{ key: 'k', value: 'v' }] }]; }",
    );
    assert!(show(reader(&schema, Role::Row).map(|_| Default::default())).contains("shop/item.proto"));
    let item = proto3("package shop; import 'google/type/date.proto'; message Item { google.type.Date made = 1; }");
    schema.references.push(("shop/item.proto".into(), item.text));
    let text = "item { made { year: 2020 } } at { seconds: 5 nanos: 6 } extra { fields { key: 'k' value { bool_value: true } } }";
    assert_eq!(read(&schema, &schema, text), r#"("(2020,0,0)") | (5,6) | {"k": true} | NULL"#);

    let set = compile(&schema).unwrap().parent_pool().encode_to_vec();
    assert_eq!(message_in_set(&set, "shop.Item").unwrap().name(), "Item");
    assert_eq!(message_in_set(&set, "Item").unwrap_err().code.to_string(), "42704");
}

#[test]
fn hostile_bytes_and_schemas_are_refused() {
    let code = |schema| reader(&schema, Role::Row).err().unwrap().code.to_string();
    assert_eq!(code(proto3("message M { M next = 1; }")), "0A000");
    assert_eq!(code(proto3("message M {")), "22000");
    let nested = |depth| {
        proto3(&format!(
            "import 'google/protobuf/descriptor.proto'; message M {{ M m = 1; }}
             extend google.protobuf.FileOptions {{ M o = 5000; }} option (o) = {{ {} {} }};",
            "m {".repeat(depth),
            "}".repeat(depth)
        ))
    };
    compile(&nested(100_000)).unwrap();

    let wide = format!(
        "message M {{ repeated N n = 1; }} message N {{ optional string s = 1 [default = '{}']; }}",
        "x".repeat(10_000)
    );
    let (wide, empty_items) = (definition(&wide), [vec![0], b"\x0a\0".repeat(1000)].concat());
    assert!(read_bytes(&wide, &wide, Role::Row, &empty_items).ends_with("too large a row"));
    assert!(read_bytes(&wide, &wide, Role::Row, b"\0\x0a\xff\xff\xff\xff\x0f").starts_with("ERROR: failed to decode"));
}

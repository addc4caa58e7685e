//! The formats from both sides, on a table `t (k int, v text)`.

use freshet_sql::ast::{Command, NamedOption, Statement};
use freshet_value::{Column, Datum, Result, TimeZone, Type, row};

use super::{Options, Reader, Writer};
use crate::csv::{Csv, CsvField};

fn columns() -> Vec<Column> {
    vec![Column::new("k", Type::Int4), Column::new("v", Type::Text)]
}

fn named(options: &str) -> Vec<NamedOption> {
    match freshet_sql::parse(&format!("COPY t FROM STDIN {options}")).unwrap().remove(0).statement {
        Statement::Command(Command::CopyFrom { options, .. }) => options,
        other => panic!("{other:?}"),
    }
}

fn packed(key: i64, value: Option<&str>) -> Vec<u8> {
    row::pack([Datum::Int(key), value.map_or(Datum::Null, Datum::Text)])
}

/// The rows in `data`, which must not depend on how it is cut into pieces.
fn read(options: &str, data: &[u8]) -> Result<Vec<Vec<u8>>> {
    let read_in_pieces = |size| {
        let options = Options::for_reading(&named(options), &columns())?;
        let mut reader = Reader::new(options, "t", columns(), TimeZone::UTC);
        let mut rows = Vec::new();
        let mut keep = |datums: &[Datum]| {
            rows.push(row::pack(datums.iter().copied()));
            Ok(())
        };
        data.chunks(size).try_for_each(|piece| reader.feed(piece, &mut keep))?;
        reader.finish(&mut keep).map(|()| rows)
    };
    let whole = read_in_pieces(usize::MAX);
    for size in 1..4 {
        assert_eq!(read_in_pieces(size), whole, "{options} {} in pieces of {size}", data.escape_ascii());
    }
    whole
}

fn write(options: &str, rows: &[Vec<u8>]) -> Vec<u8> {
    let options = Options::for_writing(&named(options), &columns()).unwrap();
    let mut writer = Writer::new(options, columns(), TimeZone::UTC);
    let mut data = writer.header().unwrap().unwrap_or_default().to_vec();
    rows.iter().for_each(|row| data.extend(writer.row(row).unwrap()));
    data.extend(writer.trailer().unwrap_or_default());
    data
}

#[test]
fn fields_have_their_values() {
    let cases: &[(&str, &str, &[Option<&str>])] = &[
        ("", "1\t\\N\n2\t\\\\N\n3\t", &[None, Some("\\N"), Some("")]),
        ("", "1\ta\\tb\\101\\x42\\xz\\\nc\\\t\n", &[Some("a\tbABxz\nc\t")]),
        ("", "1\ta\r\n\\.\r\nnot read", &[Some("a")]),
        ("", "1\ta\r2\tb\r", &[Some("a"), Some("b")]),
        ("DELIMITER '|' NULL 'nil'", "1|nil\n2|\\N\n", &[None, Some("N")]),
        ("CSV HEADER", "k,v\r\n1,\"a,\"\"b\"\"\r\nc\"\r\n2,\r\n3,\"\"", &[Some("a,\"b\"\r\nc"), None, Some("")]),
        ("CSV", "\u{feff}1, a\"b,\"c\\n\n", &[Some(" ab,c\\n")]),
        ("CSV QUOTE '''' ESCAPE '\\'", "1,'a\\'\n\\\\b\\c'\n", &[Some("a'\n\\b\\c")]),
        ("CSV FORCE NOT NULL v", "1,\n", &[Some("")]),
        ("CSV FORCE NULL v", "1,\"\"\n", &[None]),
        ("(FORMAT csv, HEADER match)", "\u{feff}\"k\",v\n1,水\n", &[Some("水")]),
        ("(FORMAT csv, HEADER match)", " K ,V\u{a0}\n1,a\n", &[Some("a")]),
    ];
    for (options, data, values) in cases {
        let expected = (1..).zip(*values).map(|(key, value)| packed(key, *value)).collect();
        assert_eq!(read(options, data.as_bytes()), Ok(expected), "{options} {data:?}");
    }
}

#[test]
fn other_encodings_are_read_and_written() {
    let cases: &[(&str, &[u8], &str)] = &[
        ("ENCODING 'Windows-1252'", b"1\t\x80\xe9\n", "€é"),
        ("ENCODING 'latin1'", b"1\t\x80\xe9\n", "\u{80}é"),
        // Its second byte is a backslash.
        ("ENCODING 'sjis'", b"1\t\x95\x5c\n", "表"),
        ("ENCODING 'utf-16'", b"\xff\xfe1\0\t\0\x3d\xd8\x00\xde\n\0", "😀"),
        ("ENCODING 'utf-16be'", b"\x001\0\t\0\xe9\0\n", "é"),
    ];
    for (options, data, value) in cases {
        let rows = vec![packed(1, Some(value))];
        assert_eq!(write(options, &rows), *data, "{options}");
        assert_eq!(read(options, data), Ok(rows), "{options}");
    }
    for options in ["", "ENCODING 'utf-16'", "ENCODING 'latin1'"] {
        assert_eq!(read(options, b"\xfe\xff\x001\0\t\0\xe9"), Ok(vec![packed(1, Some("é"))]));
    }
}

#[test]
fn a_hint_names_what_the_file_is_like() {
    let cases: &[(&str, &[u8], &str)] = &[
        ("CSV HEADER", b"k;v\n1;a\n", "DELIMITER ';'"),
        ("", b"1,a\n", "FORMAT csv"),
        ("CSV", b"K,V\n1,a\n", "HEADER"),
        ("CSV", b"1,a\n\n", "blank"),
        ("CSV", b"1,\xe9\n", "ENCODING 'WIN1252'"),
        ("CSV", b"1\0,\0a\0\n\0", "ENCODING 'UTF16LE'"),
        ("CSV", b"1.0,a\n", "freshet import"),
    ];
    for (options, data, words) in cases {
        let hint = read(options, data).unwrap_err().hint.clone().unwrap_or_default();
        assert!(hint.contains(words), "{}: {hint}", data.escape_ascii());
    }
}

#[test]
fn bad_data_is_located() {
    let cases: &[(&str, &[u8], &str, &str)] = &[
        ("CSV HEADER", b"k,v\n4,d\nfive,e\n", "22P02", "line 3, column k: \"five\""),
        ("CSV", b"1,a\n2,\"b\nc\"\nx,d,e\n", "22P04", "line 4: \"x,d,e\""),
        ("CSV", b"1\n", "22P04", "line 1: \"1\""),
        ("CSV", b"1,\"a", "22P04", "line 1: \"1,\"a\""),
        ("CSV", b"1,a\n2,b\r\n", "22P04", "line 2"),
        ("(HEADER match)", b"k\tw\n", "22P04", "line 1: \"k\tw\""),
        ("", b"1\ta\\.b\n", "22P04", "line 1: \"1\ta\\.b\""),
        ("", b"1\t\xff\n", "22021", "line 1"),
        ("", b"1\t\0\n", "22021", "line 1"),
        ("", b"1\t\\0\n", "22021", "line 1: \"1\t\\0\""),
        ("ENCODING 'sjis'", b"1\ta\n2\t\x81\n", "22021", "line 2"),
        ("ENCODING 'utf-16'", b"1\0\t\0a\0\n\x002", "22021", "line 2"),
        ("BINARY", b"1\ta\n", "22P04", "line 1"),
        ("BINARY", b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0\0\x02\0\0", "22P04", "line 1"),
    ];
    for (options, data, code, place) in cases {
        let error = read(options, data).unwrap_err();
        assert_eq!((error.code.to_string(), &error.context), (code.to_string(), &Some(format!("COPY t, {place}"))));
    }
}

#[test]
fn bad_options_are_refused() {
    for (options, code) in [
        ("(FORMAT xml)", "22023"),
        ("(colour 'red')", "42601"),
        ("(HEADER maybe)", "42601"),
        ("DELIMITER '||'", "0A000"),
        ("DELIMITER 'a'", "22023"),
        ("QUOTE '\"'", "0A000"),
        ("BINARY NULL ''", "42601"),
        ("CSV QUOTE ','", "22023"),
        ("CSV FORCE QUOTE *", "0A000"),
        ("CSV FORCE NULL w", "42P10"),
        ("ENCODING 'ebcdic'", "0A000"),
        ("BINARY ENCODING 'latin1'", "0A000"),
    ] {
        assert_eq!(read(options, b"").unwrap_err().code.to_string(), code, "{options}");
    }
}

#[test]
fn values_are_quoted_only_as_needed() {
    let rows = [packed(1, None), packed(2, Some("")), packed(3, Some("a\"\\\n"))];
    assert_eq!(write("", &rows), b"1\t\\N\n2\t\n3\ta\"\\\\\\n\n");
    assert_eq!(write("CSV HEADER", &rows), b"k,v\n1,\n2,\"\"\n3,\"a\"\"\\\n\"\n");
    assert_eq!(write("CSV FORCE QUOTE *", &rows[..1]), b"\"1\",\n");
}

#[test]
fn what_is_written_reads_back_and_damage_to_it_is_harmless() {
    let mut random = fastrand::Rng::with_seed(1);
    let alphabet = ['a', 'N', '.', ',', '|', '"', '\'', '\\', '\t', '\n', '\r', '水'];
    for options in ["", "HEADER DELIMITER '|'", "CSV", "CSV HEADER NULL 'N' QUOTE '''' ESCAPE '\\'", "BINARY"] {
        for _ in 0..100 {
            let mut rows = Vec::new();
            for key in 0..random.i64(0..4) {
                let value: String = (0..random.usize(0..6)).map(|_| random.choice(alphabet).unwrap()).collect();
                rows.push(packed(key, (random.u8(..8) > 0).then_some(&value)));
            }
            let mut data = write(options, &rows);
            assert_eq!(read(options, &data), Ok(rows), "{options}");
            data.insert(random.usize(..=data.len()), random.choice(alphabet).unwrap() as u8);
            assert!(read(options, &data).err().is_none_or(|error| error.context.is_some()));
        }
    }
}

/// The fields of a record that comes a line at a time, each marked with its kind.
fn split(record: &str) -> Vec<String> {
    let (mut lines, mut fields) = (record.split_inclusive('\n'), Vec::new());
    let mut text = lines.next().unwrap_or_default().to_owned();
    let more = |text: &mut String| Ok(lines.next().map(|line| text.push_str(line)).is_some());
    let take = |field: CsvField| {
        fields.push(match field {
            CsvField::Bare(value) => value.into(),
            CsvField::Quoted(value) => format!("<{value}>"),
            CsvField::Unclosed(value) => format!("unclosed {value}"),
            CsvField::Overrun(value) => format!("overrun {value}"),
        });
        Ok(())
    };
    Csv::new(Some(b','), true, " \r").split(&mut text, more, take).unwrap();
    fields
}

#[test]
fn a_quote_in_other_csv_counts_only_at_the_start_of_a_field() {
    assert_eq!(split(""), [""]);
    assert_eq!(split("\u{feff}a, 5\" nail ,, \"\" ,\r\n"), ["\u{feff}a", "5\" nail", "", "<>", ""]);
    assert_eq!(split("\"a\"b,\"a\"b\",\"a\"\"\nb"), ["overrun \"a\"b", "overrun \"a\"b\"", "unclosed \"a\"\"\nb"]);
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..500 {
        let mut value =
            || String::from_iter((0..5).filter_map(|_| random.choice(['a', ',', '"', ' ', '\r', '\n', '水'])));
        let values = [value(), value()];
        let record = values.each_ref().map(|value| format!(" \"{}\" ", value.replace('"', "\"\""))).join(",");
        assert_eq!(split(&record), values.map(|value| format!("<{value}>")), "{record:?}");
    }
}

//! Cases with known answers.

use freshet_value::{
    Arena, Array, Column, Datum, Error, Jsonb, Label, Members, Numeric, Result, SqlState, TimeZone, Type, binary, key,
    row, text,
};

use crate::generate::defined;

/// Runs each line `field | field => answer` of a table, and reports all that differ.
fn check(table: &str, answer: impl Fn(&[&str]) -> Result<String>) {
    let mut differences = Vec::new();
    for line in table.lines().filter(|line| !line.starts_with('#')) {
        let (case, expected) = line.split_once(" => ").unwrap();
        let found = answer(&case.split(" | ").collect::<Vec<_>>());
        let found = found.unwrap_or_else(|error| format!("ERROR {} {error}", error.code));
        if found != expected {
            differences.push(format!("{line}\n    but found {found}"));
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

fn all_types() -> impl Iterator<Item = Type> {
    Type::scalars().filter(|ty| *ty != Type::Unknown).flat_map(|ty| [ty.clone(), Type::array_of(ty)])
}

fn shown(input: &str, ty: &Type) -> Result<String, SqlState> {
    let arena = Arena::new();
    let datum = text::parse(input, ty, &TimeZone::UTC, &arena).map_err(|error| error.code)?;
    Ok(text::to_string(datum, ty, &TimeZone::UTC))
}

#[test]
fn text_and_binary_forms() {
    let (zone, arena) = (TimeZone::parse("America/New_York").unwrap(), Arena::new());
    check(include_str!("data/forms.txt"), |case| {
        let ty = all_types().find(|ty| ty.catalog_name() == case[0]).unwrap();
        let datum = text::parse(case[1], &ty, &zone, &arena)?;
        let mut bytes = Vec::new();
        binary::encode(datum, &ty, &mut bytes);
        let hex: String = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
        Ok(format!("{} | {hex}", text::to_string(datum, &ty, &zone)))
    });
}

#[test]
fn numeric_operations() {
    let arena = &Arena::new();
    check(include_str!("data/numeric.txt"), |case| {
        let (a, b) = (Numeric::parse(case[1], arena)?, Numeric::parse(case[case.len() - 1], arena)?);
        let result = match case[0] {
            "add" => a.add(b, arena),
            "sub" => a.sub(b, arena),
            "mul" => a.mul(b, arena),
            "div" => a.div(b, arena),
            "div_trunc" => a.div_trunc(b, arena),
            "rem" => a.rem(b, arena),
            "round" => a.round(b.to_i64().unwrap() as i32, arena),
            "trunc" => a.trunc(b.to_i64().unwrap() as i32, arena),
            "ceil" => a.ceil(arena),
            "floor" => a.floor(arena),
            "trim_scale" => Ok(a.trim_scale()),
            "sqrt" => a.sqrt(arena),
            "exp" => a.exp(arena),
            "ln" => a.ln(arena),
            "log" => b.log(a, arena),
            "power" => a.power(b, arena),
            other => Err(Error::internal(other)),
        };
        Ok(result?.to_string())
    });
}

#[test]
fn numerics_convert() {
    let arena = Arena::new();
    assert_eq!(Numeric::from_f64(0.1 + 0.2, &arena).to_string(), "0.3");
    assert_eq!(Numeric::from_f32(1234567.0, &arena).to_string(), "1234570");
    assert_eq!(Numeric::from_f64(f64::NEG_INFINITY, &arena), Numeric::NEG_INFINITY);
    assert_eq!(Numeric::new(-25, 1).to_i64(), Some(-3));
    assert_eq!(Numeric::from(i128::from(i64::MAX) + 1).to_i64(), None);
    assert_eq!(Numeric::new(1, 1).to_f64(), Ok(0.1));
    assert!(Numeric::parse("1e400", &arena).unwrap().to_f64().is_err());
}

#[test]
fn modifiers_apply_on_input() {
    let cases = [
        ("1.005", Type::Numeric(Some((5, 2))), Ok("1.01")),
        ("999.995", Type::Numeric(Some((5, 2))), Err(SqlState::NUMERIC_VALUE_OUT_OF_RANGE)),
        ("1250", Type::Numeric(Some((2, -2))), Ok("1300")),
        ("inf", Type::Numeric(Some((5, 2))), Err(SqlState::NUMERIC_VALUE_OUT_OF_RANGE)),
        ("é", Type::Char(Some(3)), Ok("é  ")),
        ("éé   ", Type::Varchar(Some(3)), Ok("éé ")),
        ("abcd", Type::Varchar(Some(3)), Err(SqlState::STRING_DATA_RIGHT_TRUNCATION)),
        ("{a}", Type::array_of(Type::Char(Some(2))), Ok("{\"a \"}")),
    ];
    for (input, ty, expected) in cases {
        assert_eq!(shown(input, &ty), expected.map(String::from), "{input} as {ty}");
        assert_eq!(Type::from_oid(ty.oid()).unwrap().with_typmod(ty.typmod()), ty);
    }
}

#[test]
fn records_are_written_as_text_and_json() {
    let (arena, zone) = (Arena::new(), TimeZone::UTC);
    let fields = [("a", Type::Int4), ("b", Type::Text), ("c", Type::Text), ("d", Type::array_of(Type::Bool))];
    let ty = Type::Record(fields.map(|(name, ty)| Column::new(name, ty)).into());
    let flags = Array::new([true.into(), false.into()], &arena);
    let record = Datum::Record(Array::new([Datum::Null, "".into(), "x\"y".into(), flags.into()], &arena));
    assert_eq!(text::to_string(record, &ty, &zone), r#"(,"","x""y","{t,f}")"#);
    let json = Jsonb::from_datum(record, &ty, &zone, &arena).unwrap();
    assert_eq!(json.to_string(), r#"{"a": null, "b": "", "c": "x\"y", "d": [true, false]}"#);
}

#[test]
fn short_input_cannot_ask_for_much_memory() {
    let tiny_numbers = format!("[{}0]", "1e-16000,".repeat(20_000));
    assert_eq!(shown(&tiny_numbers, &Type::Jsonb), Err(SqlState::PROGRAM_LIMIT_EXCEEDED));
}

#[test]
fn what_is_missing_says_so() {
    for (input, ty) in [("(1)", &Type::Record(Vec::new())), ("today", &Type::Date)] {
        assert_eq!(shown(input, ty), Err(SqlState::FEATURE_NOT_SUPPORTED));
    }
}

#[test]
fn json_strings_and_numbers_are_read_alike_at_any_length() {
    let read = |text: &str| Jsonb::parse(text, &Arena::new()).map(|it| it.to_string()).map_err(|error| error.code);
    let invalid = Err(SqlState::INVALID_TEXT_REPRESENTATION);
    for length in 0..24 {
        let (letters, nines) = ("x".repeat(length), "9".repeat(length + 1));
        for middle in ["", " !#[]", "é€", r"\\", r#"\""#, r"\n"] {
            let text = format!(r#"{{"{letters}{middle}": ["{letters}{middle}{letters}", {nines}, 0, -{nines}]}}"#);
            assert_eq!(read(&text), Ok(text));
        }
        for text in ["[\"?\n?\"]", "{\"?\u{1f}?\": 1}", r#"["?\?"]"#, r#"{"?"#, "[0#]", "[#x]", "[#", "[#,]"] {
            assert_eq!(read(&text.replace('?', &format!("{letters}y")).replace('#', &nines)), invalid, "{text}");
        }
    }
}

#[test]
fn json_nests_only_so_deep() {
    let (arena, nested) = (Arena::new(), |depth| "[".repeat(depth) + &"]".repeat(depth));
    for ty in [Type::Json, Type::Jsonb] {
        assert_eq!(shown(&nested(500), &ty), Ok(nested(500)));
        assert_eq!(shown(&nested(100_000), &ty), Err(SqlState::STATEMENT_TOO_COMPLEX));
    }
    assert!(Jsonb::array([Jsonb::parse(&nested(500), &arena).unwrap()], &arena).is_err());
}

#[test]
fn jsonb_sorts_as_in_postgresql() {
    let arena = Arena::new();
    let ascending = r#"[] null "a" -1 2 false [null] [[]] [1,1] {} {"aa":1} {"b":0} {"a":1,"b":1}"#;
    let values: Vec<_> = ascending.split(' ').map(|text| Jsonb::parse(text, &arena).unwrap()).collect();
    assert!(values.is_sorted_by(|a, b| a < b));
}

#[test]
fn zones_are_found_again_by_their_names() {
    for (setting, name, shown) in [
        ("utc", "UTC", "2000-01-01 00:00:00+00"),
        ("asia/kolkata", "Asia/Kolkata", "2000-01-01 05:30:00+05:30"),
        ("-3.5", "<-03:30>+03:30", "1999-12-31 20:30:00-03:30"),
        ("2", "<+02>-02", "2000-01-01 02:00:00+02"),
        ("+02:00", "+02:00", "1999-12-31 22:00:00-02"),
        ("gmt-2", "GMT-2", "2000-01-01 02:00:00+02"),
    ] {
        let zone = TimeZone::try_from(String::from(TimeZone::parse(setting).unwrap())).unwrap();
        assert_eq!((zone.name(), &*text::to_string(Datum::Timestamp(0), &Type::TimestampTz, &zone)), (name, shown));
    }
    assert!(TimeZone::parse("Mars/Base").is_err());
}

/// Mangles every input of the table, in both forms, and reads it as its type. What is accepted must read back.
#[test]
fn damaged_input_is_refused_or_read() {
    let mut random = fastrand::Rng::with_seed(7);
    let zone = TimeZone::parse("Europe/Paris").unwrap();
    for line in include_str!("data/forms.txt").lines().skip(1) {
        let (name, input) = line.split_once(" => ").unwrap().0.split_once(" | ").unwrap();
        let (ty, arena) = (all_types().find(|ty| ty.catalog_name() == name).unwrap(), Arena::new());
        let reads_back = |datum| {
            let shown = text::to_string(datum, &ty, &TimeZone::UTC);
            assert_eq!(text::parse(&shown, &ty, &zone, &arena), Ok(datum), "{line}");
        };
        for _ in 0..40 {
            let mut damaged = input.to_owned();
            let piece =
                random.choice(["99999999999999999999", "9", "-", ":", ".", "é", "\\", "\"", " ", "T", "e"]).unwrap();
            damaged.insert_str(input.floor_char_boundary(random.usize(..=input.len())), piece);
            damaged.truncate(damaged.floor_char_boundary(random.usize(..3 * damaged.len())));
            let Ok(datum) = text::parse(arena.alloc_str(&damaged), &ty, &zone, &arena) else { continue };
            reads_back(datum);
            let mut bytes = Vec::new();
            binary::encode(datum, &ty, &mut bytes);
            if let Some(byte) = random.choice(&mut bytes) {
                *byte = random.u8(..);
            }
            binary::decode(arena.alloc_slice_copy(&bytes), &ty, &arena).into_iter().for_each(reads_back);
        }
    }
}

#[test]
fn a_vector_has_no_nulls() {
    let (arena, array, mut bytes) = (Arena::new(), Type::array_of(Type::Int2), Vec::new());
    binary::encode(text::parse("{NULL,1}", &array, &TimeZone::UTC, &arena).unwrap(), &array, &mut bytes);
    let refusal = binary::decode(&bytes, &Type::Int2Vector, &arena).unwrap_err();
    assert_eq!(refusal.code, SqlState::INVALID_BINARY_REPRESENTATION);
}

#[test]
fn an_array_of_one_dimension_from_one_is_stored_as_it_always_was() {
    let arena = Arena::new();
    for input in ["{7,NULL}", "[1:2]={7,NULL}"] {
        let array = text::parse(input, &Type::array_of(Type::Int4), &TimeZone::UTC, &arena).unwrap();
        assert_eq!((row::pack([array]), key::pack([array])), (vec![36, 2, 199, 1], vec![0xa4, 0x13, 0xff, 1]));
    }
}

#[test]
fn an_enum_value_is_stored_alike_whatever_the_other_labels() {
    let packed = |name, labels: &[(&str, f32)]| {
        let ty = defined(name, Members::Labels(labels.iter().map(|(text, order)| Label::new(*text, *order)).collect()));
        row::pack([ty.labelled("high").unwrap()])
    };
    assert_eq!(packed("a", &[("high", 2.0)]), packed("b", &[("low", 1.0), ("raised", 1.5), ("high", 2.0)]));
}

#[test]
fn a_renamed_label_is_known_by_its_rank_unless_all_were_numbered_anew() {
    let version = |labels: &[&str]| {
        defined(
            "e",
            Members::Labels((1_u8..).zip(labels).map(|(order, text)| Label::new(*text, order.into())).collect()),
        )
    };
    let renamed = |now: &[&str]| Some(version(now).renamed_label(&version(&["new", "done"]), "new")?.text.clone());
    assert_eq!(renamed(&["open", "done", "lost"]).as_deref(), Some("open"));
    assert_eq!(renamed(&["new", "done"]), None);
    assert_eq!(renamed(&["draft", "open", "done"]), None);
}

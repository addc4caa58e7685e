//! Text and binary forms. An input is a byte for the type, a byte for the form and the time zone, and the value.

use std::sync::LazyLock;

use freshet_value::{
    Arena, Column, Datum, DefinedType, Label, Members, Order, Origin, Result, TimeZone, Type, binary, key, row, text,
};

static TYPES: LazyLock<Vec<Type>> = LazyLock::new(|| {
    let numerics = [(10, 2), (3, -2), (2, 5)].map(|modifier| Type::Numeric(Some(modifier)));
    let origin = Origin::Upstream { source: None, number: 1 };
    let defined = |oid, members| Type::from(DefinedType { name: "t".into(), origin, oid, members });
    let composite = |oid, types: [Type; 2]| defined(oid, Members::Fields(types.map(|ty| Column::new("f", ty)).into()));
    let answer = defined(20_000, Members::Labels(vec![Label::new("yes", -1.0), Label::new("é \"\\", 0.5)]));
    let inner = composite(20_002, [answer.clone(), Type::array_of(Type::Int2)]);
    let outer = composite(20_004, [Type::Citext, Type::array_of(inner.clone())]);
    let (list, map) = (|ty| Type::List(Box::new(ty)), |ty| Type::Map(Box::new(ty)));
    let others = [
        Type::Varchar(Some(5)),
        Type::Char(Some(5)),
        answer,
        inner,
        outer,
        list(list(Type::Text)),
        map(list(Type::Int2)),
    ];
    let scalars = || Type::scalars().chain(numerics.clone()).chain(others.clone());
    scalars().chain(scalars().filter(|ty| !ty.is_vector()).map(Type::array_of)).collect()
});

static ZONES: LazyLock<[TimeZone; 4]> = LazyLock::new(|| {
    ["UTC", "America/New_York", "Australia/Lord_Howe", "Asia/Kathmandu"].map(|name| TimeZone::parse(name).unwrap())
});

const BINARY: u8 = 1;

pub fn run(input: &[u8]) -> Result<()> {
    let [ty, form, bytes @ ..] = input else { return Ok(()) };
    let (ty, zone) = (&TYPES[usize::from(*ty) % TYPES.len()], &ZONES[usize::from(form >> 1) % ZONES.len()]);
    let arena = Arena::new();
    let value = match form & BINARY {
        BINARY => binary::decode(bytes, ty, &arena)?,
        _ => text::parse(text::from_utf8(bytes)?, ty, zone, &arena)?,
    };
    check_round_trips(value, ty, zone);
    Ok(())
}

fn check_round_trips(value: Datum, ty: &Type, zone: &TimeZone) {
    let (arena, packed) = (Arena::new(), row::pack([value]));
    assert!(row::is_well_formed(&packed));
    assert_eq!(row::iter(&packed).collect::<Vec<_>>(), [value]);
    let key = key::pack([value]);
    assert_eq!(key::datum_len(&key, Order::ASCENDING), key.len());

    let shown = text::to_string(value, ty, zone);
    let read = text::parse(&shown, ty, zone, &arena).unwrap_or_else(|error| panic!("{ty} {shown:?}: {error}"));
    assert!(row::pack([read]) == packed, "{ty} {shown:?} reads back as {read:?}");

    let mut bytes = Vec::new();
    binary::encode(value, ty, &mut bytes);
    let read = binary::decode(&bytes, ty, &arena).unwrap_or_else(|error| panic!("binary {ty} {shown:?}: {error}"));
    assert!(row::pack([read]) == packed, "binary {ty} {shown:?} reads back as {read:?}");
}

const SAMPLES: &[&str] = &[
    "yes",
    "-32768",
    "1 2 3",
    "-1.25e-3",
    "-Infinity",
    "123456789012345678901234567890123456789012.50",
    "é \"\\",
    "\\x00ff",
    "a\\001\\\\",
    "{a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11}",
    "2024-02-29 23:59:60.5 Europe/Paris",
    "0044-03-15T12:00:00+05:30:15 BC",
    "Monday, January 8, 1999 4:05 PM PST",
    "294276-12-31",
    "J2451187",
    "19990108 040506",
    "24:00:00",
    "04:05:06.7-08:30",
    "10.1.2.3/8",
    "192.168",
    "::ffff:1.2.3.4/120",
    "(-1,5]",
    r#"["2024-01-01 12:00",)"#,
    r#"{{a,"b c"},NULL,{}}"#,
    r#"{a=>{1,NULL},"b c"=>"{}"}"#,
    "@ 1.5 years -2 mons 3 days 04:05:06.7 ago",
    "P1Y2M3W4DT5H6M7.5S",
    "P0001-02-03T04:05:06",
    "1-2 3 4:05",
    "($1,234.565)",
    "[0:1][-2:-1]={{1,2},{NULL,4}}",
    r#"(yes,"{{1},{2}}")"#,
    r#"("A ""b""","[2:2]={\"(,{1})\"}")"#,
    r#"{"a": [1.0e2, null, true], "\u00e9\ud83d\ude00": {"b": "\n"}}"#,
];

/// Each sample, alone and in an array, in both forms of each type that takes it.
pub fn seeds() -> Vec<Vec<u8>> {
    let listed = SAMPLES.iter().map(|it| format!("{{NULL, \"{}\"}}", it.replace('\\', "\\\\").replace('"', "\\\"")));
    let (arena, mut seeds) = (Arena::new(), Vec::new());
    for sample in SAMPLES.iter().map(ToString::to_string).chain(listed) {
        for (number, ty) in (0..).zip(&*TYPES) {
            let Ok(value) = text::parse(&sample, ty, &TimeZone::UTC, &arena) else { continue };
            let mut encoded = vec![number, BINARY];
            binary::encode(value, ty, &mut encoded);
            seeds.extend([[&[number, 0], sample.as_bytes()].concat(), encoded]);
        }
    }
    seeds
}

/// For each type, a row of the samples that it takes.
pub fn packed_samples() -> Vec<Vec<u8>> {
    let arena = Arena::new();
    let samples = || SAMPLES.iter().chain(&["{1,NULL}"]);
    let values = |ty| row::pack(samples().flat_map(|sample| text::parse(sample, ty, &TimeZone::UTC, &arena)));
    TYPES.iter().map(values).filter(|row| !row.is_empty()).collect()
}

//! JSON paths. An input is a path, and a document to follow it through.

use std::cell::Cell;

use freshet_expr::{Context, Env, Scalar, resolve};
use freshet_value::jsonpath::JsonPath;
use freshet_value::{Arena, Error, Result, SqlState, TimeZone, Type, allowance, text};

use crate::{SEPARATOR, parts};

const DOCUMENT: &str =
    r#"{"a": [1, -2.5, "3e2", null, true, {"b": [[]], "c": "2024-02-29 12:00:00+01"}], "x": "12:00:00"}"#;

pub fn run(input: &[u8]) -> Result<()> {
    let mut parts = parts(input).map(text::from_utf8);
    let (path, document) = (parts.next().unwrap_or(Ok(""))?, parts.next().unwrap_or(Ok(DOCUMENT))?);
    let tree = JsonPath::parse(path)?;
    assert_eq!(JsonPath::parse(&tree.to_string()).as_ref(), Ok(&tree), "{path} is written as {tree}");

    let (arena, context, types) = (Arena::new(), Context::default(), [Type::Jsonb, Type::JsonPath, Type::Jsonb]);
    let literal = |(text, ty)| text::parse(text, ty, &TimeZone::UTC, &arena).map(Scalar::literal);
    let arguments = [document, path, DOCUMENT].into_iter().zip(&types).map(literal).collect::<Result<Vec<_>>>()?;
    // A short path can ask for any amount of work.
    let polls = Cell::new(0);
    let interrupt = || match polls.replace(polls.get() + 1) {
        ..3 => Ok(()),
        _ => Err(Error::new(SqlState::QUERY_CANCELED, "enough")),
    };
    for name in ["jsonb_path_query_array_tz", "jsonb_path_exists"] {
        let call = Scalar::Call(resolve::function(name, &types)?.function, arguments.clone());
        allowance::within(64 << 20, &interrupt, || call.eval(&[], &Env::new(&context, &arena)).map(drop))
            .inspect_err(|error| assert_ne!(error.code, SqlState::INTERNAL_ERROR, "{error}"))?;
    }
    Ok(())
}

pub fn seeds() -> Vec<Vec<u8>> {
    let paths = [
        "strict $.a[0, 1 to last - 1].type()",
        "lax $.**{1 to 2} ? (@ > 0 && !(@ == $x) || (@ starts with \"3\") is unknown)",
        "-($.a[0] + 2) * 3.5e1 % $.a.size() / .5",
        "$.keyvalue().value.* ? (exists (@[*]))",
        r#"$."\u00e9\x41\u{1F600}".b\n /* none */"#,
        r#"$.a ? (@ like_regex "^3.*" flag "iq").double().abs().floor().ceiling()"#,
        r#"$.a.c.datetime() < "29.02.2024".datetime("dd.mm.yyyy").datetime() || $x.datetime() <> null"#,
        "($.a[*] >= true).type()",
        "$.**{last}",
    ];
    paths
        .iter()
        .flat_map(|path| [path.as_bytes().to_vec(), [path.as_bytes(), SEPARATOR, DOCUMENT.as_bytes()].concat()])
        .collect()
}

//! SQL. An input is statements, which are parsed, bound, planned and run, and of which none may be an internal error.

use std::fs;
use std::path::Path;

use freshet_expr::Signature;
use freshet_expr::resolve::Kind;
use freshet_sql::quote_literal;
use freshet_value::{Arena, Result, TimeZone, Type, text};

use crate::database::{START, assert_is_refusal};

const MAX_SEED_BYTES: usize = 400;

pub fn run(input: &[u8]) -> Result<()> {
    let text = text::from_utf8(input)?;
    let execute = || {
        let mut database = START.committed();
        freshet_sql::parse(text)?.iter().try_for_each(|parsed| database.execute(text, &parsed.statement))
    };
    execute().inspect_err(|error| {
        assert_is_refusal(error);
        assert!(error.position.is_none_or(|position| text.is_char_boundary(position)), "{error:?}");
    })
}

/// A call with a constant of each parameter's type.
fn call(function: &Signature) -> String {
    let is_about_time = function.parameters.iter().any(|(_, ty)| ty.starts_with("time") || ty == "interval");
    let argument = |(oid, ty): &(u32, String)| {
        let Some(ty) = Type::from_oid(*oid).filter(|ty| !matches!(ty, Type::Record(_))) else {
            return if ty == "anyarray" { "ARRAY[1, 2]".into() } else { "1".into() };
        };
        let samples = ["day", "[1, {\"a\": 2}]", "2.5", "2", "{1,2}", "2024-02-29 12:00", "t"];
        let reads = |sample: &&str| text::parse(sample, &ty, &TimeZone::UTC, &Arena::new()).is_ok();
        let sample = samples.into_iter().skip(usize::from(!is_about_time && ty == Type::Text) * 3).find(reads);
        format!("{}::{ty}", sample.map_or("NULL".into(), quote_literal))
    };
    let arguments: Vec<String> = function.parameters.iter().map(argument).collect();
    let over = if function.kind == Kind::Window { " OVER (ORDER BY e) FROM u" } else { "" };
    format!("SELECT \"{}\"({}){over}", function.name, arguments.join(", "))
}

/// A call of each function, the statements in `seeds.sql`, and the short queries of the end-to-end scripts.
pub fn seeds() -> Vec<Vec<u8>> {
    let mut seeds: Vec<String> = include_str!("seeds.sql").lines().map(String::from).collect();
    seeds.extend(freshet_expr::signatures().iter().map(call));
    let scripts = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("../sql/postgres")).unwrap();
    for script in scripts.map(|entry| fs::read_to_string(entry.unwrap().path()).unwrap()) {
        for record in script.split("\n\n") {
            let Some((header, rest)) = record.split_once('\n') else { continue };
            let sql = rest.split("\n----").next().unwrap_or_default();
            let stands_alone = !sql.contains("FROM") || sql.contains("VALUES") || sql.contains("generate_series");
            if header.starts_with("query") && !header.contains("error") && stands_alone && sql.len() <= MAX_SEED_BYTES {
                seeds.push(sql.into());
            }
        }
    }
    seeds.sort();
    seeds.into_iter().map(String::into_bytes).collect()
}

//! SQL. An input is statements, which are parsed, bound, planned and run, and of which none may be an internal error.

use std::fs;
use std::path::Path;

use freshet_value::{Result, text};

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

/// The statements in `seeds.sql`, and those of the end-to-end scripts that need no tables of their own.
pub fn seeds() -> Vec<Vec<u8>> {
    let mut seeds: Vec<String> = include_str!("seeds.sql").lines().map(String::from).collect();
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

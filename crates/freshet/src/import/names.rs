//! From what people call files and columns to names in SQL.

use std::path::Path;

use freshet_sql::ast::{Command, Parsed, Statement};
use freshet_sql::quote_identifier;
use freshet_value::Result;

use super::load::Target;
use super::{shown, unreadable};

/// Leaves room, in the 63 bytes of a name, for a number that tells two apart.
const MAX_BYTES: usize = 58;

/// `Unit Price (€)` is `unit_price`.
fn plain(name: &str) -> String {
    let lower = name.to_lowercase();
    let is_accent = |it: char| ('\u{300}'..='\u{36f}').contains(&it);
    let words = lower.split(|it: char| !it.is_alphanumeric() && !is_accent(it)).filter(|word| !word.is_empty());
    let joined = words.collect::<Vec<_>>().join("_");
    joined[..joined.floor_char_boundary(MAX_BYTES)].to_owned()
}

pub fn of_column(written: &str, place: usize) -> String {
    Some(plain(written)).filter(|name| !name.is_empty()).unwrap_or_else(|| format!("column_{}", place + 1))
}

/// `stem`, or else `stem_2` and so on.
pub fn unused(stem: &str, is_free: impl Fn(&String) -> bool) -> String {
    let numbered = (2..).map(|number| format!("{stem}_{number}"));
    [stem.to_owned()].into_iter().chain(numbered).find(is_free).unwrap_or_default()
}

/// Letter case, spaces and punctuation do not count.
pub fn are_alike(one: &str, other: &str) -> bool {
    let [one, other] = [one, other].map(|name| plain(name).replace('_', ""));
    !one.is_empty() && one == other
}

/// The column of that very name, or else the only one that is alike.
pub fn find<'a>(table: &'a [Target], written: &str) -> Option<&'a Target> {
    let mut alike = table.iter().filter(|column| are_alike(&column.name, written));
    table.iter().find(|column| column.name == written).or_else(|| alike.next().filter(|_| alike.next().is_none()))
}

/// The table's name, ready to stand in a statement. A `given` one is read as SQL would read it.
pub fn of_table(given: Option<&str>, file: &Path) -> Result<String> {
    let is_packed = file.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gz"));
    let file = if is_packed { file.with_extension("") } else { file.to_owned() };
    let stem = plain(&file.file_stem().unwrap_or_default().to_string_lossy());
    let name = given.map_or_else(|| quote_identifier(&stem), String::from);
    if let Ok([Parsed { statement: Statement::Command(Command::Truncate { tables, .. }), .. }]) =
        freshet_sql::parse(&format!("TRUNCATE {name}")).as_deref()
        && tables[0].span.len() == name.len()
    {
        return Ok(tables[0].parts.iter().map(|part| quote_identifier(part)).collect::<Vec<_>>().join("."));
    }
    let hint = "Give one with --table, as in SQL: with double quotes around a keyword or a name that has spaces.";
    Err(unreadable(format!("{} is not a table's name", shown(given.unwrap_or(&stem))), hint))
}

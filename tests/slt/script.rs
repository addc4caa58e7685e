//! The format of `.slt` files, which `tests/README.md` describes: reading them, and writing them back.

use std::fmt;

use crate::support::Failure;

/// What a statement or a query does.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Behaviour {
    Succeeds,
    Affects(u64),
    Returns {
        types: String,
        lines: Vec<String>,
    },
    /// As an expectation, the message is a part of the real one, and may be empty.
    Fails(Failure),
}

impl Behaviour {
    /// Whether `actual` meets this expectation.
    pub fn admits(&self, actual: &Self) -> bool {
        match (self, actual) {
            (Self::Succeeds, Self::Affects(_)) => true,
            (Self::Fails(expected), Self::Fails(actual)) => {
                expected.code == actual.code && actual.message.contains(&expected.message)
            }
            _ => self == actual,
        }
    }
}

impl fmt::Display for Behaviour {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Succeeds => write!(formatter, "ok"),
            Self::Affects(count) => write!(formatter, "count {count}"),
            Self::Returns { types, lines } => {
                write!(formatter, "({types})")?;
                lines.iter().try_for_each(|line| write!(formatter, "\n    {line}"))
            }
            Self::Fails(failure) => failure.fmt(formatter),
        }
    }
}

/// Sorts the rows before comparing them.
pub const ROW_SORT: &str = "rowsort";
/// The first line of the result is the columns' names.
pub const COLUMN_NAMES: &str = "colnames";
/// The query cannot be the definition of a maintained view.
pub const NO_VIEW: &str = "noview";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    pub line_number: usize,
    /// The comments and blank lines before the record, as they were written.
    preamble: String,
    pub is_query: bool,
    options: Vec<String>,
    pub sql: String,
    pub expected: Behaviour,
}

impl Record {
    pub fn has(&self, option: &str) -> bool {
        self.options.iter().any(|given| given == option)
    }
}

/// Fails with the number of a line that makes no sense.
pub fn parse(text: &str) -> Result<Vec<Record>, usize> {
    let mut records = Vec::new();
    let mut preamble = String::new();
    let mut lines = (1..).zip(text.lines());
    while let Some((line_number, line)) = lines.next() {
        if line.is_empty() || line.starts_with('#') {
            preamble.extend([line, "\n"]);
            continue;
        }
        let body: Vec<_> = lines.by_ref().map(|(_, line)| line).take_while(|line| !line.is_empty()).collect();
        records.push(parse_record(line_number, preamble, line, &body).ok_or(line_number)?);
        preamble = "\n".into();
    }
    Ok(records)
}

fn parse_record(line_number: usize, preamble: String, header: &str, body: &[&str]) -> Option<Record> {
    let mut sections = body.splitn(2, |line| *line == "----");
    let sql = sections.next().filter(|sql| !sql.is_empty())?.join("\n");
    let lines: Vec<String> = sections.next().unwrap_or_default().iter().map(|line| line.to_string()).collect();
    let (options, words): (Vec<_>, Vec<_>) =
        header.split_whitespace().partition(|word| [ROW_SORT, COLUMN_NAMES, NO_VIEW].contains(word));
    let expected = match words[..] {
        ["statement", "ok"] => Behaviour::Succeeds,
        ["statement", "count", count] => Behaviour::Affects(count.parse().ok()?),
        ["statement" | "query", "error", code] => {
            Behaviour::Fails(Failure { code: code.into(), message: lines.join("\n") })
        }
        ["query"] => Behaviour::Returns { types: String::new(), lines },
        ["query", types] => Behaviour::Returns { types: types.into(), lines },
        _ => return None,
    };
    let options = options.into_iter().map(String::from).collect();
    Some(Record { line_number, preamble, is_query: words[0] == "query", options, sql, expected })
}

impl fmt::Display for Record {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let (verdict, lines) = match &self.expected {
            Behaviour::Succeeds | Behaviour::Affects(_) => (self.expected.to_string(), None),
            Behaviour::Returns { types, lines } => (types.clone(), Some(lines.as_slice())),
            Behaviour::Fails(Failure { code, message }) => {
                (format!("error {code}"), (!message.is_empty()).then_some(std::slice::from_ref(message)))
            }
        };
        write!(formatter, "{}{} {verdict}", self.preamble, if self.is_query { "query" } else { "statement" })?;
        self.options.iter().try_for_each(|option| write!(formatter, " {option}"))?;
        writeln!(formatter, "\n{}", self.sql)?;
        if let Some(lines) = lines {
            writeln!(formatter, "----")?;
            lines.iter().try_for_each(|line| writeln!(formatter, "{line}"))?;
        }
        Ok(())
    }
}

#[test]
fn a_script_is_written_back_as_it_was_read() {
    let text = "# Title\n\nstatement count 2\nDELETE\nFROM t\n\n# Why\nquery int4,text rowsort\nTABLE t\n----\n1 | a\n\n\
                query error 22012 noview\nSELECT 1 / 0\n----\nby zero\n";
    let records = parse(text).unwrap();
    assert_eq!(records.iter().map(|record| record.line_number).collect::<Vec<_>>(), [3, 8, 13]);
    assert_eq!(records.iter().map(Record::to_string).collect::<String>(), text);
    assert_eq!(parse("\nstatement fine\nSELECT 1\n"), Err(2));
}

//! Rows of CSV and TSV, whose separator and header are found from the first of them.

use std::collections::BTreeMap;

use freshet_format::csv::{Csv, CsvField};
use freshet_value::{Error, Result};

use super::header::{self, names_columns};
use super::load::Target;
use super::reading::is_typed;
use super::sheet::{Cell, Form, NULL, Row, Visit};
use super::source::{Source, Text};
use super::{Given, locate, names, shown, unreadable};

/// Of two that fit equally, the earlier is less likely to be part of the values.
const SEPARATORS: [u8; 4] = *b"\t;|,";
const SAMPLE_ROWS: usize = 200;
const SAMPLE_BYTES: usize = 4 << 20;
/// As many as a spreadsheet has columns.
const MAX_FIELDS: usize = 16_384;

pub struct Layout {
    /// Absent if there is one column.
    pub separator: Option<u8>,
    /// The header, or else the first row.
    pub first: Row,
    /// Whether something above the header was taken for a title.
    pub has_title: bool,
}

impl Layout {
    pub fn find(source: &Source, given: &Given, table: &[Target]) -> Result<Self> {
        let mut start = String::new();
        source.text(None)?.take_line(&mut start)?;
        let by_excel = start.strip_prefix("sep=").and_then(|rest| rest.trim_end_matches(['\r', '\n']).parse().ok());
        let by_excel = by_excel.filter(char::is_ascii).map(|separator| separator as u8);
        let first_line = given.header_line.unwrap_or(1 + u64::from(by_excel.is_some()));
        // The first rows as one separator cuts them, and the error that ended them early.
        let sample = |separator| -> Result<(Vec<Row>, Option<Error>)> {
            let (mut rows, mut bytes) = (Vec::new(), 0);
            let ended = each_row(source.text(None)?, separator, first_line, given, &mut |row| {
                bytes += row.cells.iter().map(|cell| cell.text.len()).sum::<usize>();
                rows.push(row);
                Ok(rows.len() < SAMPLE_ROWS && bytes < SAMPLE_BYTES)
            });
            Ok((rows, ended.err()))
        };
        let (mut separator, mut most) = (given.separator.or(by_excel), 0);
        let (mut rows, mut failure) = sample(separator)?;
        // A value of one column may have a separator in it, as a number has its decimal comma.
        let is_whole = |row: &Row| !row.cell(0).text.bytes().any(|byte| SEPARATORS.contains(&byte));
        let are_values = failure.is_none() && rows.iter().all(|row| is_whole(row) || is_typed(row.cell(0)));
        let is_one_column = rows.first().is_some_and(|it| is_whole(it) && (are_values || names_columns(it, table)));
        for other in if separator.is_some() || is_one_column { &[][..] } else { &SEPARATORS } {
            let (cut, ended) = sample(Some(*other))?;
            let (count, width) = usual_width(&cut);
            if width > 1 && count > most {
                (most, separator, rows, failure) = (count, Some(*other), cut, ended);
            }
        }
        let place = match rows.first() {
            None => Err(unreadable("the file is empty", "It needs at least a line that names the columns.")),
            Some(_) if given.no_header || given.header_line.is_some() => Ok(0),
            Some(_) => header::find(&rows, usual_width(&rows).1, table),
        };
        let place = place.map_err(|error| failure.unwrap_or(error))?;
        if !given.keep_odd_rows {
            header::refuse_units(&rows[place + usize::from(!given.no_header)..])?;
        }
        Ok(Self { separator, first: rows.swap_remove(place), has_title: place > 0 })
    }

    pub fn read(&self, text: Text, given: &Given, visit: &mut Visit) -> Result<Vec<String>> {
        let name = |cell: &Cell| if given.no_header { String::new() } else { cell.text.clone() };
        let (names, mut last, mut count) = (Vec::from_iter(self.first.cells.iter().map(name)), None, 0);
        let quotes_all = |row: &Row| row.cells.iter().all(|cell| cell.form == Form::Quoted);
        each_row(text, self.separator, self.first.line, given, &mut |mut row| {
            // Files that were joined end to end have their header several times.
            let is_same = |(place, name): (usize, &String)| row.cell(place).text.trim_start_matches('\u{feff}') == name;
            let is_repeat = !given.keep_odd_rows && names.len() > 1 && names.iter().enumerate().all(is_same);
            if given.no_header || (row.line != self.first.line && !is_repeat) {
                check_width(&row, &names, given)?;
                // Where everything is quoted, `""` is the only way to write NULL.
                if quotes_all(&self.first) && quotes_all(&row) {
                    row.cells.iter_mut().filter(|cell| cell.text.is_empty()).for_each(|cell| *cell = NULL.clone());
                }
                visit(&mut row)?;
                (last, count) = (Some(row), count + 1);
            }
            Ok(true)
        })?;
        last.filter(|_| count > 1 && !given.keep_odd_rows).map_or(Ok(()), |last| header::refuse_totals(&last))?;
        Ok(names)
    }
}

fn check_width(row: &Row, names: &[String], given: &Given) -> Result<()> {
    let (line, width) = (row.line, row.cells.len());
    let missing = (width..names.len()).find(|place| given.no_header || !names[*place].is_empty());
    let problem = match (missing, (names.len()..width).find(|place| !row.cells[*place].text.is_empty())) {
        (Some(place), _) => format!("column {} is missing", names::of_column(&names[place], place)),
        (_, Some(place)) => format!("column {} has the extra value {}", place + 1, shown(&row.cells[place].text)),
        _ => return Ok(()),
    };
    let hint = format!("Quote a value that has the separator in it. --skip-line {line} leaves the line out.");
    Err(unreadable(format!("line {line}: {problem}"), hint))
}

/// How many rows have it, and the width.
fn usual_width(rows: &[Row]) -> (usize, usize) {
    let mut counts = BTreeMap::new();
    rows.iter().for_each(|row| *counts.entry(row.cells.len()).or_insert(0) += 1);
    counts.into_iter().map(|(width, count)| (count, width)).max().unwrap_or_default()
}

/// Takes rows for as long as it gives true.
type Taker<'a> = dyn FnMut(Row) -> Result<bool> + 'a;

/// Leaves out those that are blank.
fn each_row(mut text: Text, separator: Option<u8>, first_line: u64, given: &Given, visit: &mut Taker) -> Result<()> {
    let mut csv = Csv::new(separator, !given.no_quotes, " \t\r");
    while let (line, mut record, mut cells) = (text.line, String::new(), Vec::new())
        && text.take_line(&mut record)?
    {
        if line < first_line || given.skip_line.contains(&line) {
            continue;
        }
        let take = |field: CsvField| {
            let refuse = |value: &str, problem: &str| {
                let message = format!("{} {problem}", locate(line, &(cells.len() + 1).to_string(), value));
                Err(unreadable(message, "Write a quote inside quotes twice. If nothing is quoted, add --no-quotes."))
            };
            let (value, form) = match field {
                CsvField::Bare(value) => (value.trim(), if value.trim().is_empty() { Form::Null } else { Form::Bare }),
                CsvField::Quoted(value) => (value, Form::Quoted),
                // Most programs that write tabs quote nothing, so this is a text that starts with a quotation.
                CsvField::Overrun(value) if separator == Some(b'\t') && !value.contains(['\t', '\r', '\n']) => {
                    (value, Form::Bare)
                }
                CsvField::Overrun(value) => return refuse(value, "has text after its closing quote"),
                CsvField::Unclosed(value) => return refuse(value, "has no closing quote"),
            };
            if cells.len() == MAX_FIELDS {
                return refuse(value, "is one field more than a row may have");
            }
            cells.push(Cell { text: value.into(), form });
            Ok(())
        };
        csv.split(&mut record, |record| text.take_line(record), take)?;
        let row = Row { line, cells };
        let is_markdown_fence = row.cells.len() == 1 && record.starts_with("```");
        if row.filled().next().is_some() && !is_markdown_fence && !visit(row)? {
            break;
        }
    }
    Ok(())
}

//! Finds the separator and the header of a delimited file, from its first rows.

use std::collections::BTreeMap;

use freshet_value::{Error, Result};

use super::delimited::Dialect;
use super::load::TableColumn;
use super::reading::is_typed;
use super::row::Row;
use super::source::{Source, Text};
use super::{Given, names, shown, unreadable};

/// Of two that fit equally, the earlier is less likely to be part of the values.
const SEPARATORS: [u8; 4] = *b"\t;|,";
const SAMPLE_ROWS: usize = 200;
const SAMPLE_BYTES: usize = 4 << 20;

pub struct Layout {
    pub dialect: Dialect,
    pub header: Option<Row>,
    /// Of the header, or else of the first row.
    pub first_line: u64,
    pub width: usize,
    /// Whether something above the header was taken for a title.
    pub has_title: bool,
}

/// The first rows that are not blank, as one separator cuts them.
struct Sample {
    dialect: Dialect,
    rows: Vec<Row>,
    /// What ended it early.
    failure: Option<Error>,
}

impl Layout {
    pub fn find(source: &Source, given: &Given, table: Option<&[TableColumn]>) -> Result<Self> {
        let announced = announced_separator(source.text(None)?)?;
        let first_line = given.header_line.unwrap_or(1 + u64::from(announced.is_some()));
        let take =
            |separator| Sample::take(source, Dialect { separator, has_quotes: !given.no_quotes }, first_line, given);
        let mut sample = take(given.separator.or(announced))?;
        if sample.dialect.separator.is_none() {
            let is_whole = |row: &Row| !row.cell(0).text.bytes().any(|byte| SEPARATORS.contains(&byte));
            let is_one_column = match (sample.rows.split_first(), table) {
                (Some((first, _)), Some(table)) if is_whole(first) && names_columns(first, table) => true,
                // Such as numbers with a decimal comma.
                (Some((first, rest)), _) if is_whole(first) && sample.failure.is_none() => {
                    rest.iter().all(|row| is_whole(row) || is_typed(row.cell(0)))
                }
                _ => false,
            };
            let mut best = 0;
            for separator in SEPARATORS.into_iter().filter(|_| !is_one_column) {
                let other = take(Some(separator))?;
                let (count, width) = other.usual_width();
                if width > 1 && count > best {
                    (best, sample) = (count, other);
                }
            }
        }
        let place = match sample.rows.first() {
            None => return Err(sample.failure.unwrap_or_else(|| unreadable("the file is empty"))),
            Some(_) if given.no_header || given.header_line.is_some() => 0,
            Some(_) => sample.find_header(table).map_err(|error| sample.failure.take().unwrap_or(error))?,
        };
        let first = sample.rows.swap_remove(place);
        let (first_line, width) = (first.line, first.width());
        let header = (!given.no_header).then_some(first);
        Ok(Self { dialect: sample.dialect, header, first_line, width, has_title: place > 0 })
    }
}

/// Excel's first line `sep=;`.
fn announced_separator(mut text: Text) -> Result<Option<u8>> {
    let start = [text.take()?, text.take()?, text.take()?, text.take()?, text.take()?, text.take()?];
    let is_announced = start[..4] == b"sep=".map(Some) && matches!(start[5], Some(b'\r' | b'\n'));
    Ok(start[4].filter(|_| is_announced))
}

impl Sample {
    fn take(source: &Source, dialect: Dialect, first_line: u64, given: &Given) -> Result<Self> {
        let (mut text, mut row, mut bytes) = (source.text(None)?, Row::default(), 0);
        let mut sample = Self { dialect, rows: Vec::new(), failure: None };
        while sample.rows.len() < SAMPLE_ROWS && bytes < SAMPLE_BYTES && text.peek()?.is_some() {
            if text.line < first_line || given.skip_line.contains(&text.line) {
                text.skip_line()?;
            } else if let Err(error) = dialect.read(&mut text, &mut row) {
                sample.failure = Some(error);
                break;
            } else if !row.is_blank() {
                bytes += row.bytes();
                sample.rows.push(row.clone());
            }
        }
        Ok(sample)
    }

    /// How many rows have it, and the width.
    fn usual_width(&self) -> (usize, usize) {
        let mut counts = BTreeMap::new();
        self.rows.iter().for_each(|row| *counts.entry(row.width()).or_insert(0) += 1);
        counts.into_iter().map(|(width, count)| (count, width)).max().unwrap_or_default()
    }

    fn find_header(&self, table: Option<&[TableColumn]>) -> Result<usize> {
        let (rows, (_, width)) = (&self.rows, self.usual_width());
        let used = (0..width).filter(|place| rows.iter().any(|row| !row.cell(*place).text.is_empty())).count();
        let is_remark = |row: &Row| {
            let first = row.cell(0).text;
            first.ends_with(':') || first.starts_with("# ") || (first.starts_with('#') && row.width() != width)
        };
        let has_values = |row: &Row| row.filled().any(is_typed);
        let is_full = |row: &Row| row.filled().count() * 2 > used && !is_remark(row);
        let is_named = |row: &Row| table.is_some_and(|table| names_columns(row, table));
        let is_wide = |row: &Row| row.width() >= width;
        let found = rows.iter().position(|row| is_full(row) && (is_named(row) || is_wide(row) || !has_values(row)));
        // Above a header there are only titles, which have no values.
        let is_data = |row: &Row| is_wide(row) && !is_remark(row) && row.filled().count() > 1 && has_values(row);
        let mut place = rows.iter().position(is_data).into_iter().chain(found).min().unwrap_or(0);
        if has_values(&rows[place]) && !is_named(&rows[place]) {
            let value = rows[place].filled().find(|cell| is_typed(*cell)).unwrap_or_default();
            let (line, value) = (rows[place].line, shown(value.text));
            return Err(unreadable(format!("line {line} has the value {value}, so it does not look like a header"))
                .with_hint(
                    "Say which line names the columns with --header-line, or that none does with --no-header.",
                ));
        }
        // A row of group names has gaps, which the row of names below it has not.
        while let [this, next, rest @ ..] = &rows[place..]
            && !is_named(this)
            && !has_values(next)
            && next.filled().count() > this.filled().count()
            && (is_named(next) || rest.iter().any(has_values))
        {
            place += 1;
        }
        let is_plain = |row: &Row| is_remark(row) || row.line + 1 < rows[place].line;
        if !(rows[..place].iter().all(is_plain) || is_named(&rows[place]) || rows[place..].iter().any(has_values)) {
            let (first, second) = (rows[0].line, rows[place].line);
            return Err(unreadable(format!("either line {first} or line {second} could name the columns"))
                .with_hint("Say which with --header-line, and what separates them with --separator."));
        }
        Ok(place)
    }
}

/// Whether most of the row's cells are names of the table's columns.
fn names_columns(row: &Row, table: &[TableColumn]) -> bool {
    row.filled().filter(|cell| names::find(table, cell.text).is_some()).count() * 2 > row.filled().count()
}

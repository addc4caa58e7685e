//! The file as a table: the names of its columns, and its rows of data.

use freshet_value::Result;

use super::json::{self, Objects};
use super::layout::Layout;
use super::load::TableColumn;
use super::row::{Form, Row};
use super::source::Source;
use super::{Given, names, shown, unreadable};

pub struct Sheet<'a> {
    source: Source,
    pub given: &'a Given,
    /// Absent for JSON.
    pub layout: Option<Layout>,
}

type Visit<'a> = dyn FnMut(&Row) -> Result<()> + 'a;

impl<'a> Sheet<'a> {
    /// The columns of a `table` that exists help to tell the header from a title.
    pub fn new(source: Source, given: &'a Given, table: Option<&[TableColumn]>) -> Result<Self> {
        let is_delimited =
            given.separator.is_some() || given.header_line.is_some() || given.no_header || given.no_quotes;
        let is_json = !is_delimited && json::is_json(source.text(None)?)?;
        let layout = (!is_json).then(|| Layout::find(&source, given, table)).transpose()?;
        Ok(Self { source, given, layout })
    }

    /// What was decided that could be wrong.
    pub fn notes(&self) -> Vec<String> {
        let encoding = "the file is not UTF-8, and is read as WIN1252; --encoding names another".to_owned();
        let titled = self.layout.as_ref().filter(|layout| layout.has_title);
        let title =
            titled.map(|it| format!("what is above line {} is left out; --header-line names another", it.first_line));
        self.source.is_guessed.then_some(encoding).into_iter().chain(title).collect()
    }

    /// Visits each row of data, and returns the columns' names as they are written.
    pub fn read(&self, task: &'static str, visit: &mut Visit) -> Result<Vec<String>> {
        let (mut text, mut row, given) = (self.source.text(Some(task))?, Row::default(), self.given);
        let is_null = |text: &str| given.null.iter().any(|null| null == text);
        let Some(layout) = &self.layout else {
            let mut objects = Objects::default();
            while objects.read(&mut text, &mut row, &given.skip_line)? {
                row.nullify(|cell| is_null(cell.text));
                visit(&row)?;
            }
            return Ok(objects.keys);
        };
        // Where everything is quoted, `""` is the only way to write NULL.
        let quotes_all = |row: &Row| row.cells().all(|cell| cell.form == Form::Quoted);
        let quotes_names = layout.header.as_ref().is_none_or(quotes_all);
        while text.peek()?.is_some() {
            if text.line < layout.first_line || given.skip_line.contains(&text.line) {
                text.skip_line()?;
            } else if layout.dialect.read(&mut text, &mut row)? && !row.is_blank() && !self.is_header(layout, &row) {
                check_width(layout, &row)?;
                let empty_is_null = quotes_names && quotes_all(&row);
                row.nullify(|cell| is_null(cell.text) || (empty_is_null && cell.text.is_empty()));
                visit(&row)?;
            }
        }
        let name = |place| layout.header.as_ref().map_or("", |header| header.cell(place).text).to_owned();
        Ok((0..layout.width).map(name).collect())
    }

    /// Files that were joined end to end have their header several times.
    fn is_header(&self, layout: &Layout, row: &Row) -> bool {
        let Some(header) = &layout.header else { return false };
        let is_same = |place| row.cell(place).text.trim_start_matches('\u{feff}') == header.cell(place).text;
        row.line == header.line || (!self.given.keep_odd_rows && layout.width > 1 && (0..layout.width).all(is_same))
    }
}

fn check_width(layout: &Layout, row: &Row) -> Result<()> {
    let is_named = |place| layout.header.as_ref().is_none_or(|header| !header.cell(place).text.is_empty());
    let missing = (row.width()..layout.width).find(|place| is_named(*place));
    let extra = (layout.width..row.width()).find(|place| !row.cell(*place).text.is_empty());
    let problem = match (missing, extra) {
        (Some(place), _) => {
            let name = names::of_column(layout.header.as_ref().map_or("", |header| header.cell(place).text), place);
            format!("column {name} is missing after {}", shown(row.cell(row.width() - 1).text))
        }
        (_, Some(place)) => format!("column {} has the extra value {}", place + 1, shown(row.cell(place).text)),
        _ => return Ok(()),
    };
    let (line, first, width) = (row.line, layout.first_line, layout.width);
    Err(unreadable(format!("line {line}: {problem}"))
        .with_detail(format!("Line {first} has {width} fields, and this one {}.", row.width()))
        .with_hint(format!("Quote a value that has the separator in it. --skip-line {line} leaves the line out.")))
}

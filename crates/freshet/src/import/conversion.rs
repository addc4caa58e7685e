//! From a cell to the text that COPY takes for its column.

use std::borrow::Cow;

use freshet_value::{Error, Result, SqlState, Type};

use super::columns::Column;
use super::reading::{Reading, Value};
use super::row::{Cell, Form, Row};
use super::{date, json, number, shown};

impl Column {
    /// Nothing for NULL.
    pub fn value<'a>(&self, row: &'a Row) -> Result<Option<Cow<'a, str>>> {
        let (cell, ty) = (row.cell(self.place), &self.target.ty);
        let is_json = matches!(ty, Type::Json | Type::Jsonb);
        Ok(Some(match self.reading {
            _ if cell.text.contains('\0') => {
                return Err(self.refuse(row, "has a NUL character, which text cannot hold"));
            }
            _ if is_json && cell.form == Form::JsonString => serde_json::Value::from(cell.text).to_string().into(),
            _ if cell.form == Form::Null || (cell.is_placeholder() && !self.target.takes_any_text()) => {
                return Ok(None);
            }
            Some(reading) => self.read(reading, cell).ok_or_else(|| self.misfit(row))?.into(),
            None if matches!(ty, Type::Array(_)) && cell.text.starts_with('[') => {
                json::array_literal(cell.text).ok_or_else(|| self.misfit(row))?.into()
            }
            None if *ty == Type::Time => date::read_time(cell.text).map_or(cell.text.into(), Cow::from),
            None => cell.text.into(),
        }))
    }

    fn read(&self, reading: Reading, cell: Cell) -> Option<String> {
        let Some(Value { text, unit, ty, .. }) = reading.read(cell) else {
            let is_compact = cell.text.len() == "YYYYMMDD".len() && number::is_digits(cell.text);
            let is_plain_to_sql = is_compact || cell.text.ends_with("infinity");
            return (matches!(reading, Reading::Date(_)) && is_plain_to_sql).then(|| cell.text.to_owned());
        };
        match (&self.target.ty, ty) {
            _ if unit.is_some() && unit != self.unit => None,
            (Type::Int2 | Type::Int4 | Type::Int8, Type::Numeric(_) | Type::Text) => number::as_integer(&text),
            // The server would cut off the time, and the zone, without a word.
            (Type::Date, Type::Timestamp | Type::TimestampTz) => {
                date::in_utc(&text)?.strip_suffix(" 00:00:00").map(String::from)
            }
            (Type::Timestamp, Type::TimestampTz) => date::in_utc(&text),
            _ => Some(text),
        }
    }

    fn misfit(&self, row: &Row) -> Error {
        let hint = match self.reading {
            Some(Reading::Date(_)) if date::read_serial(row.cell(self.place).text).is_some() => {
                "If it is a spreadsheet's count of days, add --date-order serial."
            }
            Some(Reading::Date(_)) => "--date-order says how dates are written, and --null what stands for no value.",
            Some(_) => "--decimal says how numbers are written, and --null what stands for no value.",
            None => "--null says what stands for no value.",
        };
        self.refuse(row, &format!("is not a value of type {}", self.target.ty)).with_hint(hint)
    }

    fn refuse(&self, row: &Row, problem: &str) -> Error {
        Error::new(SqlState::INVALID_TEXT_REPRESENTATION, format!("{} {problem}", self.locate(row)))
    }

    /// Its line, its name and its value in `row`.
    pub fn locate(&self, row: &Row) -> String {
        format!("line {}, column {}: {}", row.line, self.target.name, shown(row.cell(self.place).text))
    }
}

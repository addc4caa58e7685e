//! The ways in which a cell can be something other than text.

use freshet_value::Type;

use super::date::{self, DateOrder};
use super::number::{self, DecimalMark};
use super::row::{Cell, Form};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reading {
    Number(DecimalMark),
    Date(DateOrder),
    Time,
    Boolean,
    Uuid,
}

pub const NUMBERS: [Reading; 2] = [Reading::Number(DecimalMark::Point), Reading::Number(DecimalMark::Comma)];
pub const DATES: [Reading; 2] = [Reading::Date(DateOrder::Dmy), Reading::Date(DateOrder::Mdy)];
pub const OTHERS: [Reading; 3] = [Reading::Time, Reading::Boolean, Reading::Uuid];

const UUID_LENGTH: usize = 36;

pub struct Value {
    /// As SQL writes it.
    pub text: String,
    pub unit: Option<char>,
    /// The narrowest type that loses nothing of it.
    pub ty: Type,
    /// A column of nothing but such values is text: `NO` may be a country, `Nan` a name, and `"12"` in JSON is meant so.
    pub is_doubtful: bool,
}

impl Reading {
    pub fn read(self, cell: Cell) -> Option<Value> {
        let (written, is_string) = (cell.text.trim(), cell.form == Form::JsonString);
        let value = |text, ty, is_doubtful| Value { text, unit: None, ty, is_doubtful };
        match self {
            Self::Number(mark) => {
                let number =
                    number::read(written, if cell.form == Form::JsonLiteral { DecimalMark::Point } else { mark })?;
                let ty = match number.text.parse::<i64>() {
                    _ if number.is_code => Type::Text,
                    Ok(_) => Type::Int8,
                    Err(_) => Type::Numeric(None),
                };
                let is_word = number.text.ends_with(char::is_alphabetic);
                let is_address = mark == DecimalMark::Comma && written.parse::<std::net::Ipv4Addr>().is_ok();
                Some(Value { unit: number.unit, ..value(number.text, ty, is_string || is_word || is_address) })
            }
            Self::Date(DateOrder::Serial) if let Some(date) = date::read_serial(written) => {
                Some(value(date, Type::Timestamp, true))
            }
            Self::Date(order) => {
                let date = date::read(written, order)?;
                let ty = match date::time_of(&date) {
                    None => Type::Date,
                    Some(time) if date::has_zone(time) => Type::TimestampTz,
                    Some(_) => Type::Timestamp,
                };
                Some(value(date, ty, false))
            }
            Self::Time => {
                let time = date::read_time(written).filter(|it| !date::has_zone(it) && date::is_valid(it, &Type::Time));
                Some(value(time?, Type::Time, false))
            }
            Self::Boolean => {
                let is_any = |words: [&str; 2]| words.iter().any(|word| written.eq_ignore_ascii_case(word));
                let is_plain = is_any(["true", "false"]);
                let is_boolean = is_plain || is_any(["yes", "no"]) || matches!(written, "t" | "f");
                let is_true = written.starts_with(['t', 'T', 'y', 'Y']);
                is_boolean.then(|| value(is_true.to_string(), Type::Bool, is_string || !(is_plain || is_true)))
            }
            Self::Uuid => (written.len() == UUID_LENGTH && date::is_valid(written, &Type::Uuid))
                .then(|| value(written.to_owned(), Type::Uuid, false)),
        }
    }
}

/// Whether a cell is plainly a value, and so no name or title.
pub fn is_typed(cell: Cell) -> bool {
    let mut values = NUMBERS.into_iter().chain(DATES).chain(OTHERS).filter_map(|reading| reading.read(cell));
    values.any(|value| !value.is_doubtful)
}

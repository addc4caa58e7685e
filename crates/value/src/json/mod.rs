//! SQL's `json`: text that was checked once, and is kept as it was written.

mod reader;
mod write;

use std::borrow::Cow;

pub(crate) use self::reader::{MAX_DEPTH, Reader, Start, too_deep, unescape};
pub use self::write::{key_text, write_datum, write_members, write_string};
use crate::Result;

pub(crate) fn validate(text: &str) -> Result<()> {
    let mut reader = Reader::new(text);
    reader.skip_value()?;
    reader.finish()
}

/// The outermost level of a JSON text. What is nested in it stays text, exactly as written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Json<'a> {
    Null,
    Bool(bool),
    Number(&'a str),
    String(Cow<'a, str>),
    Array(Vec<&'a str>),
    /// In the order written, with any keys that repeat.
    Object(Vec<(Cow<'a, str>, &'a str)>),
}

impl<'a> Json<'a> {
    pub fn open(text: &'a str) -> Result<Self> {
        let mut reader = Reader::new(text);
        let opened = match reader.start_value()? {
            Start::Null => Self::Null,
            Start::Bool(value) => Self::Bool(value),
            Start::Number(text) => Self::Number(text),
            Start::String(escaped) => Self::String(unescape(escaped)?),
            Start::Array => {
                let mut elements = Vec::new();
                reader.each_element(|reader| reader.skip_value().map(|element| elements.push(element)))?;
                Self::Array(elements)
            }
            Start::Object => {
                let mut fields = Vec::new();
                reader.each_field(|reader, key| {
                    fields.push((key.text()?, reader.skip_value()?));
                    Ok(())
                })?;
                Self::Object(fields)
            }
        };
        reader.finish().map(|()| opened)
    }
}

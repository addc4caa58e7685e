//! Rows of JSON: objects one after another, on a line each or not, and perhaps in one array.

use std::collections::HashMap;
use std::fmt;

use freshet_value::{Error, Result};
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::row::{Form, MAX_ROW_BYTES, Row};
use super::source::Text;
use super::{shown, unreadable};

/// As many as a table may have columns.
const MAX_KEYS: usize = 1600;
/// How many bytes before a fault an error shows.
const SHOWN_BEFORE: usize = 30;

#[derive(Default)]
pub struct Objects {
    /// In order of first appearance, which is the order of a row's cells.
    pub keys: Vec<String>,
    places: HashMap<String, usize>,
    object: Vec<u8>,
    in_array: bool,
}

/// Whether the text begins as JSON does, which a header such as `[id],[name]` does not.
pub fn is_json(mut text: Text) -> Result<bool> {
    let mut objects = Objects::default();
    objects.skip_to_object(&mut text)?;
    if text.take()? != Some(b'{') {
        return Ok(false);
    }
    while text.take_if(|byte| byte.is_ascii_whitespace())?.is_some() {}
    Ok(matches!(text.peek()?, Some(b'"' | b'\'' | b'}')))
}

impl Objects {
    /// False at the end of the text. A row that starts on one of the `skipped` lines is not looked at.
    pub fn read(&mut self, text: &mut Text, row: &mut Row, skipped: &[u64]) -> Result<bool> {
        self.skip_to_object(text)?;
        while skipped.contains(&text.line) && text.peek()?.is_some() {
            text.skip_line()?;
            self.skip_to_object(text)?;
        }
        let line = text.line;
        match text.peek()? {
            None if self.in_array => {
                return Err(unreadable(format!("line {line}: the file ends before its array does")));
            }
            None => return Ok(false),
            Some(b'{') => self.cut_object(text)?,
            Some(_) => {
                return Err(unreadable(format!("line {line}: a row must be a JSON object"))
                    .with_hint(format!("--skip-line {line} leaves it out.")));
            }
        }
        row.start(line);
        let object = Text::string(&self.object, line)?;
        let invalid = |error| invalid(&error, object, line);
        for (key, value) in serde_json::Deserializer::from_str(object).deserialize_map(Members).map_err(invalid)? {
            let place = self.places.get(&key).copied().unwrap_or(self.keys.len());
            if place == MAX_KEYS {
                return Err(unreadable(format!("line {line}: the objects have more than {MAX_KEYS} different keys")));
            } else if place == self.keys.len() {
                self.places.insert(key.clone(), place);
                self.keys.push(key);
            } else if row.cell(place).form != Form::Null {
                return Err(unreadable(format!("line {line}: the key {} is there twice", shown(&key))));
            }
            match value.get().as_bytes() {
                b"null" => {}
                [b'"', ..] => {
                    row.set(place, &serde_json::from_str::<String>(value.get()).map_err(invalid)?, Form::JsonString);
                }
                [b'[' | b'{', ..] => row.set(place, value.get(), Form::JsonNested),
                _ => row.set(place, value.get(), Form::JsonLiteral),
            }
        }
        Ok(true)
    }

    /// Passes over spaces, an array's punctuation, comments and Markdown's fences.
    fn skip_to_object(&mut self, text: &mut Text) -> Result<()> {
        loop {
            match text.peek()? {
                Some(b'/' | b'#' | b'`') => text.skip_line()?,
                Some(byte) if byte == (if self.in_array { b']' } else { b'[' }) => {
                    self.in_array = !self.in_array;
                    text.take()?;
                }
                Some(byte) if byte == b',' || byte.is_ascii_whitespace() => drop(text.take()?),
                _ => return Ok(()),
            }
        }
    }

    /// Takes the text up to the matching brace, or to where it is plain that there is none.
    fn cut_object(&mut self, text: &mut Text) -> Result<()> {
        let (line, mut depth, mut in_string, mut is_escaped) = (text.line, 0, false, false);
        self.object.clear();
        while let Some(byte) = text.take()? {
            self.object.push(byte);
            match byte {
                b'\n' | b'\r' if in_string => break,
                _ if std::mem::take(&mut is_escaped) => {}
                b'\\' => is_escaped = in_string,
                b'"' => in_string = !in_string,
                _ if in_string => {}
                b'{' => depth += 1,
                b'}' => {
                    depth -= 1;
                    self.drop_last_comma();
                }
                b']' => self.drop_last_comma(),
                b'N' | b'y' => self.quote_word(),
                _ => {}
            }
            if depth == 0 {
                break;
            } else if self.object.len() > MAX_ROW_BYTES {
                let message = format!("line {line}: the object is not closed within {} MiB", MAX_ROW_BYTES >> 20);
                return Err(unreadable(message));
            }
        }
        Ok(())
    }

    /// Hand-written JSON often has one before the bracket that was just taken.
    fn drop_last_comma(&mut self) {
        let before = self.object[..self.object.len() - 1].trim_ascii_end().len();
        if self.object[..before].ends_with(b",") {
            self.object[before - 1] = b' ';
        }
    }

    /// Python writes these numbers, which JSON lacks, as bare words.
    fn quote_word(&mut self) {
        if let Some(word) = ["NaN", "-Infinity", "Infinity"].iter().find(|it| self.object.ends_with(it.as_bytes())) {
            self.object.insert(self.object.len() - word.len(), b'"');
            self.object.push(b'"');
        }
    }
}

fn invalid(error: &serde_json::Error, object: &str, line: u64) -> Error {
    let text = error.to_string();
    let problem = text.split(" at line ").next().unwrap_or_default();
    let within = error.line().saturating_sub(1);
    let faulty = object.lines().nth(within).unwrap_or(object);
    let near = shown(&faulty[faulty.floor_char_boundary(error.column().saturating_sub(SHOWN_BEFORE))..]);
    unreadable(format!("line {}, near {near}: invalid JSON: {problem}", line + within as u64))
}

/// An object's members in their order, with numbers as they are written.
struct Members;

impl<'de> Visitor<'de> for Members {
    type Value = Vec<(String, &'de RawValue)>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        std::iter::from_fn(|| map.next_entry().transpose()).collect()
    }
}

/// A JSON array of plain values, as SQL writes an array.
pub fn array_literal(json: &str) -> Option<String> {
    let element = |value: &RawValue| match value.get().as_bytes() {
        [b'[' | b'{', ..] => None,
        [b'"', ..] => {
            let text: String = serde_json::from_str(value.get()).ok()?;
            Some(format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"")))
        }
        _ => Some(value.get().to_owned()),
    };
    let elements: Vec<&RawValue> = serde_json::from_str(json).ok()?;
    Some(format!("{{{}}}", elements.into_iter().map(element).collect::<Option<Vec<_>>>()?.join(",")))
}

//! `jsonb` as text.

use std::fmt;

use super::{Jsonb, JsonbValue};
use crate::json::write_string;

impl Jsonb<'_> {
    /// The text with each member on a line of its own.
    pub fn pretty(self) -> String {
        let mut text = String::new();
        self.write(Some(0), &mut text);
        text
    }

    /// `indent` is the level of nesting, if the text is to be broken into lines.
    fn write(self, indent: Option<usize>, out: &mut String) {
        match self.value() {
            JsonbValue::Null => out.push_str("null"),
            JsonbValue::Bool(value) => out.push_str(if value { "true" } else { "false" }),
            JsonbValue::Number(value) => out.push_str(&value.to_string()),
            JsonbValue::String(text) => write_string(text, out),
            JsonbValue::Array(elements) => write_members(['[', ']'], elements.map(|value| (None, value)), indent, out),
            JsonbValue::Object(fields) => {
                write_members(['{', '}'], fields.map(|(key, value)| (Some(key), value)), indent, out)
            }
        }
    }
}

fn write_members<'a>(
    [open, close]: [char; 2],
    members: impl Iterator<Item = (Option<&'a str>, Jsonb<'a>)>,
    indent: Option<usize>,
    out: &mut String,
) {
    let inner = indent.map(|level| level + 1);
    out.push(open);
    for (index, (key, value)) in members.enumerate() {
        if index > 0 {
            out.push_str(if indent.is_some() { "," } else { ", " });
        }
        break_line(inner, out);
        if let Some(key) = key {
            write_string(key, out);
            out.push_str(": ");
        }
        value.write(inner, out);
    }
    break_line(indent, out);
    out.push(close);
}

fn break_line(indent: Option<usize>, out: &mut String) {
    if let Some(level) = indent {
        out.push('\n');
        out.extend(std::iter::repeat_n("    ", level));
    }
}

impl fmt::Display for Jsonb<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = String::new();
        self.write(None, &mut text);
        f.write_str(&text)
    }
}

impl fmt::Debug for Jsonb<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

//! What the client's messages ask for, from their fields. No I/O.

use freshet_session::Format;
use freshet_value::{Arena, Datum, Result, TimeZone, Type, binary, text};

use super::input::Fields;
use super::violation;

pub(super) fn query(mut fields: Fields<'_>) -> Result<&str> {
    let query = fields.string()?;
    fields.finish().map(|()| query)
}

pub(super) struct Parse<'a> {
    pub name: &'a str,
    pub query: &'a str,
    pub oids: Vec<u32>,
}

impl<'a> Parse<'a> {
    pub fn read(mut fields: Fields<'a>) -> Result<Self> {
        let (name, query) = (fields.string()?, fields.string()?);
        let oids = fields.list(|fields| Ok(fields.integer()?.cast_unsigned()))?;
        fields.finish().map(|()| Self { name, query, oids })
    }
}

pub(super) struct Bind<'a> {
    pub portal: &'a str,
    pub statement: &'a str,
    formats: Vec<Format>,
    values: Vec<Option<&'a [u8]>>,
    pub result_formats: Vec<Format>,
}

impl<'a> Bind<'a> {
    pub fn read(mut fields: Fields<'a>) -> Result<Self> {
        let (portal, statement) = (fields.string()?, fields.string()?);
        let formats = fields.list(Fields::format)?;
        let values = fields.list(Fields::value)?;
        let result_formats = fields.list(Fields::format)?;
        fields.finish().map(|()| Self { portal, statement, formats, values, result_formats })
    }

    /// Fails unless it has so many parameters, and a format for each.
    pub fn check_count(&self, required: usize) -> Result<()> {
        let (statement, formats, given) = (self.statement, self.formats.len(), self.values.len());
        if formats > 1 && formats != given {
            return Err(violation(format!("bind message has {formats} parameter formats but {given} parameters")));
        }
        if given != required {
            return Err(violation(format!(
                "bind message supplies {given} parameters, but prepared statement \"{statement}\" requires {required}"
            )));
        }
        Ok(())
    }

    pub fn parameter(&self, index: usize, ty: &Type, zone: &TimeZone, arena: &'a Arena) -> Result<Datum<'a>> {
        let Some(bytes) = self.values[index] else { return Ok(Datum::Null) };
        let datum = match self.formats.get(index).or(self.formats.first()).unwrap_or(&Format::Text) {
            Format::Binary => binary::decode(bytes, ty, arena),
            Format::Text => text::from_utf8(bytes).and_then(|written| text::parse(written, ty, zone, arena)),
        };
        datum.map_err(|error| error.with_context(parameter_context(self.portal, index)))
    }
}

/// The portal, and the most rows that it is to give.
pub(super) fn execute(mut fields: Fields<'_>) -> Result<(&str, Option<u64>)> {
    let portal = fields.string()?;
    let limit = u64::try_from(fields.integer()?).ok().filter(|limit| *limit > 0);
    fields.finish().map(|()| (portal, limit))
}

/// What a Describe or a Close is about.
pub(super) enum Subject<'a> {
    Statement(&'a str),
    Portal(&'a str),
}

pub(super) fn subject<'a>(mut fields: Fields<'a>, message: &str) -> Result<Subject<'a>> {
    let (kind, name) = (fields.byte()?, fields.string()?);
    fields.finish()?;
    match kind {
        b'S' => Ok(Subject::Statement(name)),
        b'P' => Ok(Subject::Portal(name)),
        _ => Err(violation(format!("invalid {message} message subtype {kind}"))),
    }
}

fn parameter_context(portal: &str, index: usize) -> String {
    match portal {
        "" => format!("unnamed portal parameter ${}", index + 1),
        _ => format!("portal \"{portal}\" parameter ${}", index + 1),
    }
}

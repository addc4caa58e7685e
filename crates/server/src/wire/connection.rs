//! The simple and the extended query protocol: each message becomes one call on the session.

use std::sync::Arc;

use freshet_session::{Format, Session};
use freshet_value::{Arena, Datum, Error, Result, Row, SqlState, Type, binary, text};

use super::input::Fields;
use super::output::{Authentication, Severity, Signal};
use super::socket::Socket;
use super::violation;

const SYNC: u8 = b'S';

/// A failed message, with the query that the error's position is in.
struct Failure {
    error: Error,
    query: Option<Arc<str>>,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { error, query: None }
    }
}

type Handled = std::result::Result<(), Failure>;

pub(super) struct Connection<'a, 'stream> {
    session: Session,
    socket: &'a mut Socket<'stream>,
    /// Holds the parameters of a Bind while they are decoded.
    arena: Arena,
}

impl<'a, 'stream> Connection<'a, 'stream> {
    pub fn new(session: Session, socket: &'a mut Socket<'stream>) -> Self {
        Self { session, socket, arena: Arena::new() }
    }

    /// Answers messages until the client leaves. An error is the reason why the connection cannot go on.
    pub fn run(mut self) -> Result<()> {
        self.socket.output.authentication(Authentication::Done, &[])?;
        self.socket.output.cancel_key(self.session.cancel_key())?;
        self.ready()?;
        let mut body = Vec::new();
        // After an error in the extended protocol, what the client has sent ahead is void until its next Sync.
        let mut skipping = false;
        let mut is_idle = true;
        loop {
            let arrived = match std::mem::take(&mut is_idle).then(|| self.session.idle_limit()).flatten() {
                Some((limit, overdue)) => self.socket.next_message_within(limit, overdue),
                None => self.socket.input.next_message(),
            };
            let tag = self.session.check_alive().and(arrived)?;
            let handler: fn(&mut Self, Fields) -> Handled = match tag {
                b'X' => return Ok(()),
                b'Q' => Self::query,
                b'P' => Self::parse,
                b'B' => Self::bind,
                b'D' => Self::describe,
                b'E' => Self::execute,
                b'C' => Self::close,
                b'H' => |connection, _| Ok(connection.socket.output.flush()?),
                SYNC => |connection, _| Ok(connection.session.sync()?),
                b'F' => |_, _| Err(Error::unsupported("the function call message").into()),
                // The rest of a COPY that failed.
                b'd' | b'c' | b'f' => continue,
                _ => return Err(violation(format!("invalid frontend message type {tag}"))),
            };
            if skipping && tag != SYNC {
                continue;
            }
            let outcome = match self.socket.input.read_body(&mut body) {
                Ok(()) => handler(&mut self, Fields(&body)),
                Err(error) => Err(error.into()),
            };
            skipping = outcome.is_err();
            if let Err(failure) = outcome {
                self.fail(failure)?;
            }
            if matches!(tag, b'Q' | b'F' | SYNC) {
                (skipping, is_idle) = (false, true);
                self.ready()?;
            } else if skipping {
                // The client may be waiting for this reply, with a Flush that will be skipped.
                self.socket.output.flush()?;
            }
        }
    }

    fn fail(&mut self, Failure { error, query }: Failure) -> Result<()> {
        self.session.fail();
        if self.socket.out_of_step || error.code == SqlState::ADMIN_SHUTDOWN {
            return Err(error);
        }
        self.socket.output.report(Severity::Error, &error, query.as_deref())
    }

    fn ready(&mut self) -> Result<()> {
        for (name, value) in self.session.changed_settings() {
            self.socket.output.setting(name, &value)?;
        }
        self.socket.output.ready(self.session.rest())?;
        self.socket.output.flush()
    }

    fn query(&mut self, mut fields: Fields) -> Handled {
        let query = fields.string()?;
        fields.finish()?;
        self.session.simple_query(query, self.socket).map_err(|error| Failure { error, query: Some(query.into()) })
    }

    fn parse(&mut self, mut fields: Fields) -> Handled {
        let (name, query) = (fields.string()?, fields.string()?);
        let oids = fields.list(|fields| Ok(fields.integer()?.cast_unsigned()))?;
        fields.finish()?;
        let types = oids.into_iter().map(|oid| self.session.parameter_type(oid)).collect::<Result<_>>()?;
        self.session.prepare(name, query, types).map_err(|error| Failure { error, query: Some(query.into()) })?;
        Ok(self.socket.output.signal(Signal::ParseComplete)?)
    }

    fn bind(&mut self, mut fields: Fields) -> Handled {
        let (portal, statement) = (fields.string()?, fields.string()?);
        let formats = fields.list(Fields::format)?;
        let values = fields.list(Fields::value)?;
        let result_formats = fields.list(Fields::format)?;
        fields.finish()?;
        let description = self.session.describe_statement(statement)?;
        let (given, required) = (values.len(), description.parameters.len());
        if formats.len() > 1 && formats.len() != given {
            let message = format!("bind message has {} parameter formats but {given} parameters", formats.len());
            return Err(violation(message).into());
        }
        if given != required {
            let message = format!(
                "bind message supplies {given} parameters, but prepared statement \"{statement}\" requires {required}"
            );
            return Err(violation(message).into());
        }
        self.arena.reset();
        let mut parameters = Row::default();
        for (index, (value, ty)) in values.into_iter().zip(&description.parameters).enumerate() {
            let format = formats.get(index).or(formats.first()).copied().unwrap_or(Format::Text);
            let current = self.session.current_enum(ty)?;
            let datum = self.decode(value, format, current.as_ref().unwrap_or(ty));
            parameters.push(datum.map_err(|error| error.with_context(parameter_context(portal, index)))?);
        }
        self.session.bind(portal, statement, parameters, &result_formats)?;
        Ok(self.socket.output.signal(Signal::BindComplete)?)
    }

    fn decode<'value>(&'value self, value: Option<&'value [u8]>, format: Format, ty: &Type) -> Result<Datum<'value>> {
        match (value, format) {
            (None, _) => Ok(Datum::Null),
            (Some(bytes), Format::Binary) => binary::decode(bytes, ty, &self.arena),
            (Some(bytes), Format::Text) => {
                text::parse(text::from_utf8(bytes)?, ty, self.session.time_zone(), &self.arena)
            }
        }
    }

    fn describe(&mut self, fields: Fields) -> Handled {
        let output = &mut self.socket.output;
        match subject(fields, "DESCRIBE")? {
            Subject::Statement(name) => {
                let description = self.session.describe_statement(name)?;
                output.describe_parameters(&description.parameters)?;
                Ok(output.describe_rows(description.columns.as_deref(), &[])?)
            }
            Subject::Portal(name) => {
                let (description, formats) = self.session.describe_portal(name)?;
                Ok(output.describe_rows(description.columns.as_deref(), formats)?)
            }
        }
    }

    fn execute(&mut self, mut fields: Fields) -> Handled {
        let portal = fields.string()?;
        let limit = u64::try_from(fields.integer()?).ok().filter(|limit| *limit > 0);
        fields.finish()?;
        let last = self.socket.input.following_tag() == Some(SYNC);
        let query = self.session.portal_text(portal);
        self.session.execute(portal, limit, last, self.socket).map_err(|error| Failure { error, query })
    }

    fn close(&mut self, fields: Fields) -> Handled {
        match subject(fields, "CLOSE")? {
            Subject::Statement(name) => self.session.close_statement(name),
            Subject::Portal(name) => self.session.close_portal(name),
        }
        Ok(self.socket.output.signal(Signal::CloseComplete)?)
    }
}

/// What a Describe or a Close is about.
enum Subject<'a> {
    Statement(&'a str),
    Portal(&'a str),
}

fn subject<'a>(mut fields: Fields<'a>, message: &str) -> Result<Subject<'a>> {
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

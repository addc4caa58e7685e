//! The simple and the extended query protocol: each message becomes one call on the session.

use std::sync::Arc;

use freshet_session::Session;
use freshet_value::{Arena, Error, Result, Row, SqlState};

use super::input::Fields;
use super::output::{Authentication, Severity, Signal};
use super::requests::{self, Bind, Parse, Subject, subject};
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

    fn query(&mut self, fields: Fields) -> Handled {
        let query = requests::query(fields)?;
        self.session.simple_query(query, self.socket).map_err(|error| Failure { error, query: Some(query.into()) })
    }

    fn parse(&mut self, fields: Fields) -> Handled {
        let Parse { name, query, oids } = Parse::read(fields)?;
        let types = oids.into_iter().map(|oid| self.session.parameter_type(oid)).collect::<Result<_>>()?;
        self.session.prepare(name, query, types).map_err(|error| Failure { error, query: Some(query.into()) })?;
        Ok(self.socket.output.signal(Signal::ParseComplete)?)
    }

    fn bind(&mut self, fields: Fields) -> Handled {
        let bind = Bind::read(fields)?;
        let description = self.session.describe_statement(bind.statement)?;
        bind.check_count(description.parameters.len())?;
        self.arena.reset();
        let mut parameters = Row::default();
        for (index, ty) in description.parameters.iter().enumerate() {
            let current = self.session.current_enum(ty)?;
            let ty = current.as_ref().unwrap_or(ty);
            parameters.push(bind.parameter(index, ty, self.session.time_zone(), &self.arena)?);
        }
        self.session.bind(bind.portal, bind.statement, parameters, &bind.result_formats)?;
        Ok(self.socket.output.signal(Signal::BindComplete)?)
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

    fn execute(&mut self, fields: Fields) -> Handled {
        let (portal, limit) = requests::execute(fields)?;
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

//! COPY, with both of its option syntaxes.

use freshet_value::Result;

use super::option::distinct;
use super::query::select_from;
use super::{Parser, invalid, unsupported};
use crate::ast::{Command, Name, NamedOption, OptionValue, S3Place, Statement};

const CONNECTION: &str = "aws connection";

/// What follows an option in the syntax without brackets.
#[derive(Clone, Copy)]
enum Argument {
    None,
    /// Nothing: the word is itself the value.
    Implied(&'static str),
    String,
    Columns,
}

/// Each option of the syntax without brackets, with its name in the other.
const BARE_OPTIONS: &[(&str, (&str, Argument))] = &[
    ("csv", ("format", Argument::Implied("csv"))),
    ("binary", ("format", Argument::Implied("binary"))),
    ("header", ("header", Argument::None)),
    ("freeze", ("freeze", Argument::None)),
    ("delimiter", ("delimiter", Argument::String)),
    ("null", ("null", Argument::String)),
    ("quote", ("quote", Argument::String)),
    ("escape", ("escape", Argument::String)),
    ("encoding", ("encoding", Argument::String)),
    ("force quote", ("force_quote", Argument::Columns)),
    ("force not null", ("force_not_null", Argument::Columns)),
    ("force null", ("force_null", Argument::Columns)),
];

impl Parser<'_> {
    pub(super) fn copy(&mut self) -> Result<Statement> {
        let mut is_whole_table = false;
        let source = if self.at("(") {
            self.bracketed(|parser| {
                parser.refuse("COPY of", &["insert", "update", "delete"])?;
                parser.query_or_subscribe()
            })?
        } else {
            let is_into = self.eat("into");
            let table = self.name()?;
            let columns = self.optional_columns()?;
            is_whole_table = columns.is_empty();
            if self.eat("from") {
                let (place, options) = self.copy_place()?;
                let filter = self.after("where", Self::expression)?.map(Box::new);
                return Ok(Statement::Command(Command::CopyFrom { table, columns, options, filter, place }));
            } else if is_into {
                return Err(self.unexpected());
            }
            Statement::Query(Box::new(select_from(table, columns)))
        };
        self.expect("to")?;
        let (place, options) = self.copy_place()?;
        Ok(Statement::CopyTo { is_whole_table, source: Box::new(source), options, place })
    }

    /// All that follows FROM or TO.
    fn copy_place(&mut self) -> Result<(Option<Box<S3Place>>, Vec<NamedOption>)> {
        let position = self.position();
        let url = self.token().is_string().then(|| self.string()).transpose()?;
        if url.as_ref().map_or(self.at("program"), |url| !url.starts_with("s3://")) {
            return Err(unsupported("COPY with a file or a program on the server", position)
                .with_hint("Use STDIN or STDOUT, as psql's \\copy does, or 's3://bucket/prefix'."));
        }
        if url.is_none() {
            self.eat_any(&["stdin", "stdout"]).ok_or_else(|| self.unexpected())?;
        }
        self.eat("with");
        let mut connection = None;
        let mut options = if self.at("(") {
            distinct(self.bracketed_list(|parser| parser.copy_option(&mut connection))?)?
        } else {
            self.bare_copy_options()?
        };
        options.retain(|option| option.name != CONNECTION);
        match (url, connection) {
            (Some(url), Some(connection)) => Ok((Some(Box::new(S3Place { url, position, connection })), options)),
            (None, None) => Ok((None, options)),
            (Some(_), None) => Err(invalid("COPY with S3 needs the option AWS CONNECTION", position)),
            (None, Some(name)) => Err(invalid("AWS CONNECTION is only for COPY with 's3://...'", name.position())),
        }
    }

    fn copy_option(&mut self, connection: &mut Option<Name>) -> Result<NamedOption> {
        let position = self.position();
        let name = match self.eat_any(&[CONNECTION, "max file size"]) {
            Some(name) => name.to_owned(),
            None => self.label()?.text,
        };
        self.eat("=");
        let value = if name == CONNECTION {
            *connection = Some(self.name()?);
            None
        } else if name == "files" {
            let close = self.expect_choice(&[("[", "]"), ("(", ")")])?;
            Some(OptionValue::List(self.list_until(close, Self::string)?))
        } else {
            self.optional_value()?
        };
        Ok(NamedOption { name, value, position })
    }

    fn bare_copy_options(&mut self) -> Result<Vec<NamedOption>> {
        let mut options = Vec::new();
        loop {
            let position = self.position();
            let Some((name, argument)) = self.choose(BARE_OPTIONS) else { return distinct(options) };
            let value = match argument {
                Argument::None => None,
                Argument::Implied(value) => Some(OptionValue::Text(value.to_owned())),
                Argument::String => {
                    self.eat("as");
                    Some(OptionValue::Text(self.string()?))
                }
                Argument::Columns if self.eat("*") => Some(OptionValue::AllColumns),
                Argument::Columns => Some(OptionValue::Columns(self.list(Self::identifier)?)),
            };
            options.push(NamedOption { name: name.to_owned(), value, position });
        }
    }
}

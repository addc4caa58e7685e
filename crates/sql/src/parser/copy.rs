//! COPY, with both of its option syntaxes.

use freshet_value::Result;

use super::option::distinct;
use super::query::select_from;
use super::{Parser, unsupported};
use crate::ast::{NamedOption, OptionValue, Statement};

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
            let table = self.name()?;
            let columns = self.optional_columns()?;
            is_whole_table = columns.is_empty();
            if self.eat("from") {
                let options = self.copy_options()?;
                let filter = self.after("where", Self::expression)?.map(Box::new);
                return Ok(Statement::CopyFrom { table, columns, options, filter });
            }
            Statement::Query(Box::new(select_from(table, columns)))
        };
        self.expect("to")?;
        Ok(Statement::CopyTo { is_whole_table, source: Box::new(source), options: self.copy_options()? })
    }

    /// All that follows FROM or TO.
    fn copy_options(&mut self) -> Result<Vec<NamedOption>> {
        if self.token().is_string() || self.at("program") {
            return Err(unsupported("COPY with a file or a program on the server", self.position())
                .with_hint("Use STDIN or STDOUT, as psql's \\copy does."));
        }
        self.eat_any(&["stdin", "stdout"]).ok_or_else(|| self.unexpected())?;
        self.eat("with");
        if self.at("(") {
            return self.word_options();
        }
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

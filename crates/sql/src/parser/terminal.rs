//! The leaves of the grammar: names, strings and numbers.

use freshet_value::Result;

use super::{Parser, invalid};
use crate::ast::{Identifier, Name};
use crate::keywords::{self, Names};
use crate::lexer::Kind;
use crate::{MAX_NAME_BYTES, quoting};

impl Parser<'_> {
    /// Whether the next token can name a column or a relation.
    pub(super) fn at_identifier(&self) -> bool {
        matches!(self.next_names(), Names::Anything | Names::Columns)
    }

    pub(super) fn next_names(&self) -> Names {
        match self.token().kind {
            Kind::Word => keywords::names(self.peek()),
            Kind::QuotedName => Names::Anything,
            _ => Names::Nothing,
        }
    }

    pub(super) fn identifier(&mut self) -> Result<Identifier> {
        if self.at_identifier() { self.label() } else { Err(self.unexpected()) }
    }

    /// A name in a place where even a reserved word is one.
    pub(super) fn label(&mut self) -> Result<Identifier> {
        let token = self.token();
        let mut text = match token.kind {
            Kind::Word => token.text.to_owned(),
            Kind::QuotedName => quoting::unquote(self.written(token), '"').map_err(|it| it.at(token.position))?,
            _ => return Err(self.unexpected()),
        };
        self.advance();
        text.truncate(text.floor_char_boundary(MAX_NAME_BYTES));
        Ok(Identifier { text, position: token.position })
    }

    /// `(a, b)`, or nothing.
    pub(super) fn optional_columns(&mut self) -> Result<Vec<Identifier>> {
        if self.at("(") { self.bracketed_list(Self::identifier) } else { Ok(Vec::new()) }
    }

    /// The first cluster is named `default`, which needs no quotes here.
    pub(super) fn cluster_name(&mut self) -> Result<Identifier> {
        if self.at("default") { self.label() } else { self.identifier() }
    }

    pub(super) fn in_cluster(&mut self) -> Result<Option<Identifier>> {
        self.after("in cluster", Self::cluster_name)
    }

    pub(super) fn name(&mut self) -> Result<Name> {
        if self.at_identifier() { self.dotted_labels() } else { Err(self.unexpected()) }
    }

    /// Labels between dots. Stops before `.*`.
    pub(crate) fn dotted_labels(&mut self) -> Result<Name> {
        let first = self.label()?;
        let mut parts = vec![first.text];
        while !self.at(". *") && self.eat(".") {
            parts.push(self.label()?.text);
        }
        Ok(Name { parts, span: first.position..self.end() })
    }

    /// The name of a table that is read or written. No table has children, so ONLY changes nothing.
    pub(super) fn relation_name(&mut self) -> Result<Name> {
        if self.eat("only") && self.at("(") { self.bracketed(Self::name) } else { self.name() }
    }

    /// A string literal, with those that continue it on later lines.
    pub(super) fn string(&mut self) -> Result<String> {
        let first = self.token();
        if !first.is_string() {
            return Err(self.unexpected());
        }
        let written = self.written(first);
        self.advance();
        let decode = |quoted| match first.kind {
            Kind::EscapeString => quoting::unescape(quoted),
            _ => quoting::unquote(quoted, '\''),
        };
        let decode = |quoted| decode(quoted).map_err(|error| error.at(first.position));
        let mut value = match first.kind {
            Kind::DollarString => return Ok(quoting::undollar(written).to_owned()),
            Kind::EscapeString => decode(&written[1..])?,
            _ => decode(written)?,
        };
        while self.peek().starts_with('\'') && self.text[self.end()..self.position()].contains(['\n', '\r']) {
            let part = self.advance();
            value += &decode(self.written(part))?;
        }
        Ok(value)
    }

    /// A number with an optional sign, as text.
    pub(super) fn signed_number(&mut self) -> Result<String> {
        let sign = self.choose(&[("-", "-"), ("+", "")]).unwrap_or_default();
        if self.token().kind != Kind::Number {
            return Err(self.unexpected());
        }
        Ok(format!("{sign}{}", self.advance().text))
    }

    pub(super) fn integer(&mut self) -> Result<i64> {
        let position = self.position();
        let number = self.signed_number()?;
        number.parse().map_err(|_| invalid(format!("syntax error at or near \"{number}\""), position))
    }

    /// The value of a setting or an option: a string, a word or a number, as text.
    pub(super) fn plain_value(&mut self) -> Result<String> {
        match self.token().kind {
            Kind::Word | Kind::QuotedName => Ok(self.label()?.text),
            Kind::Number | Kind::Operator => self.signed_number(),
            _ => self.string(),
        }
    }
}

/// A name of one part that stands for other words.
pub(super) fn implied_name(text: &str, position: usize) -> Name {
    Name { parts: vec![text.to_owned()], span: position..position }
}

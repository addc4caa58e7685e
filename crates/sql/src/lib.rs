//! SQL text to syntax trees.

pub mod ast;

use freshet_value::Result;

/// Parses any number of statements, separated by semicolons.
pub fn parse(_text: &str) -> Result<Vec<ast::Parsed>> {
    todo!()
}

/// Parses a text that is one query.
pub fn parse_query(_text: &str) -> Result<ast::Query> {
    todo!()
}

/// Parses a text that is one expression.
pub fn parse_expression(_text: &str) -> Result<ast::Expr> {
    todo!()
}

/// Writes a name so that it parses as itself, in quotes only if it needs them.
pub fn quote_identifier(_name: &str) -> String {
    todo!()
}

/// Writes a text as a string literal.
pub fn quote_literal(_text: &str) -> String {
    todo!()
}

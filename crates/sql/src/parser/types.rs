//! The names of types, and the literals that start with one.

use freshet_value::datetime::Unit;
use freshet_value::{Error, Result, SqlState};

use super::Parser;
use crate::ast::{Expr, ExprKind, Literal, Name, TypeName};
use crate::keywords::Names;
use crate::lexer::Kind;

/// The standard's spellings, each before those that are a prefix of it, with the name that they stand for.
const STANDARD_TYPES: &[(&str, &str)] = &[
    ("int", "int4"),
    ("integer", "int4"),
    ("smallint", "int2"),
    ("bigint", "int8"),
    ("real", "float4"),
    ("double precision", "float8"),
    ("float", "float"),
    ("numeric", "numeric"),
    ("decimal", "numeric"),
    ("dec", "numeric"),
    ("boolean", "bool"),
    ("varchar", "varchar"),
    ("character varying", "varchar"),
    ("char varying", "varchar"),
    ("nchar varying", "varchar"),
    ("national character varying", "varchar"),
    ("character", "bpchar"),
    ("char", "bpchar"),
    ("nchar", "bpchar"),
    ("national character", "bpchar"),
    ("bit varying", "varbit"),
    ("bit", "bit"),
    ("timestamp", "timestamp"),
    ("time", "time"),
    ("interval", "interval"),
];

const INTERVAL_FIELDS: &[(&str, [Unit; 2])] = &[
    ("year to month", [Unit::Year, Unit::Month]),
    ("day to hour", [Unit::Day, Unit::Hour]),
    ("day to minute", [Unit::Day, Unit::Minute]),
    ("day to second", [Unit::Day, Unit::Second]),
    ("hour to minute", [Unit::Hour, Unit::Minute]),
    ("hour to second", [Unit::Hour, Unit::Second]),
    ("minute to second", [Unit::Minute, Unit::Second]),
    ("year", [Unit::Year, Unit::Year]),
    ("month", [Unit::Month, Unit::Month]),
    ("day", [Unit::Day, Unit::Day]),
    ("hour", [Unit::Hour, Unit::Hour]),
    ("minute", [Unit::Minute, Unit::Minute]),
    ("second", [Unit::Second, Unit::Second]),
];

impl Parser<'_> {
    pub(super) fn type_name(&mut self) -> Result<TypeName> {
        self.refuse("", &["setof"])?;
        if self.at("map [ text") {
            self.expect("map [ text")?;
            return self.map_type().and_then(|ty| self.list_suffixes(ty));
        }
        let mut ty = match self.choose_standard_type()? {
            Some(ty) if ty.name.last() == "bpchar" && ty.modifiers.is_empty() => TypeName { modifiers: vec![1], ..ty },
            Some(ty) => ty,
            None if matches!(self.next_names(), Names::Anything | Names::Functions) => {
                let name = self.dotted_labels()?;
                TypeName { modifiers: self.type_modifiers()?, ..TypeName::plain(name) }
            }
            None => return Err(self.unexpected()),
        };
        self.interval_fields(&mut ty)?;
        ty.array = self.eat("array");
        // The size of an array is a comment, in PostgreSQL too.
        while self.eat("[") {
            if self.token().kind == Kind::Number {
                self.integer()?;
            }
            self.expect("]")?;
            ty.array = true;
        }
        self.list_suffixes(ty)
    }

    fn interval_fields(&mut self, ty: &mut TypeName) -> Result<()> {
        if ty.name.last() == "interval" && ty.modifiers.is_empty() {
            ty.fields = self.choose(INTERVAL_FIELDS);
            if let Some([_, Unit::Second]) = ty.fields {
                ty.modifiers = self.type_modifiers()?;
            }
        }
        Ok(())
    }

    fn type_modifiers(&mut self) -> Result<Vec<i64>> {
        if self.at("(") { self.bracketed_list(Self::integer) } else { Ok(Vec::new()) }
    }

    fn choose_standard_type(&mut self) -> Result<Option<TypeName>> {
        let start = self.position();
        let Some(mut name) = self.choose(STANDARD_TYPES) else { return Ok(None) };
        let takes_modifiers = !matches!(name, "int2" | "int4" | "int8" | "float4" | "float8" | "bool");
        let mut modifiers = if takes_modifiers { self.type_modifiers()? } else { Vec::new() };
        match name {
            "float" => name = float_type(&std::mem::take(&mut modifiers)).map_err(|error| error.at(start))?,
            "timestamp" if self.eat("with time zone") => name = "timestamptz",
            "time" if self.eat("with time zone") => name = "timetz",
            "timestamp" | "time" => drop(self.eat("without time zone")),
            _ => {}
        }
        let name = Name { parts: vec![name.to_owned()], span: start..self.end() };
        Ok(Some(TypeName { modifiers, ..TypeName::plain(name) }))
    }

    /// Whether a literal such as `timestamp(3) '...'` is next, rather than a column that is named like a type.
    pub(super) fn at_standard_literal(&self) -> bool {
        let following = self.token_after(1);
        let continues = match following.text {
            "(" | "precision" | "varying" | "character" => true,
            "with" | "without" => self.token_after(2).text == "time",
            _ => following.is_string(),
        };
        continues && STANDARD_TYPES.iter().any(|(phrase, _)| self.at(phrase))
    }

    pub(super) fn standard_literal(&mut self) -> Result<ExprKind> {
        let ty = self.choose_standard_type()?.ok_or_else(|| self.unexpected())?;
        self.typed_literal(ty)
    }

    /// The string after the name of a type.
    pub(super) fn typed_literal(&mut self, mut ty: TypeName) -> Result<ExprKind> {
        let (position, text) = (self.position(), self.string()?);
        self.interval_fields(&mut ty)?;
        let operand = Box::new(Expr { kind: ExprKind::Literal(Literal::String(text)), position });
        Ok(ExprKind::Cast { operand, ty: Box::new(ty) })
    }
}

/// The type that `float(bits)` stands for.
fn float_type(modifiers: &[i64]) -> Result<&'static str> {
    let problem = match modifiers {
        [1..=24] => return Ok("float4"),
        [] | [25..=53] => return Ok("float8"),
        [..=0] => "precision for type float must be at least 1 bit",
        _ => "precision for type float must be less than 54 bits",
    };
    Err(Error::new(SqlState::INVALID_PARAMETER_VALUE, problem))
}

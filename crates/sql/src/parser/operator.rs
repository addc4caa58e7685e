//! Operators, by precedence climbing.

use freshet_value::Result;

use super::call::plain_call;
use super::{Parser, invalid, unsupported};
use crate::ast::{Expr, ExprKind, Literal, Quantifier, Test};
use crate::lexer::Kind;

/// PostgreSQL's levels, from the loosest to the tightest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Precedence {
    Lowest,
    Or,
    And,
    Not,
    Is,
    Comparison,
    /// BETWEEN, IN, LIKE and their kin.
    Membership,
    /// Every operator that has no level of its own.
    Other,
    Sum,
    Product,
    Power,
    AtTimeZone,
    Collate,
    Sign,
    Cast,
}

const TESTS: &[(&str, Test)] =
    &[("null", Test::Null), ("true", Test::True), ("false", Test::False), ("unknown", Test::Unknown)];

/// Each pattern match, and the operator that it stands for.
const MATCHES: &[(&str, &str)] = &[("like", "~~"), ("ilike", "~~*"), ("similar to", "~")];

const QUANTIFIERS: &[(&str, Quantifier)] =
    &[("any", Quantifier::Any), ("some", Quantifier::Any), ("all", Quantifier::All)];

impl Parser<'_> {
    pub(crate) fn expression(&mut self) -> Result<Expr> {
        self.expression_above(Precedence::Lowest)
    }

    /// An expression that stops before any operator that is no tighter than `floor`.
    pub(super) fn expression_above(&mut self, floor: Precedence) -> Result<Expr> {
        self.nested(|parser| {
            let mut left = parser.prefixed()?;
            while let Some(precedence) = parser.next_precedence().filter(|precedence| *precedence > floor) {
                let position = parser.position();
                parser.deepen()?;
                left = Expr { kind: parser.infix(left, precedence)?, position };
            }
            Ok(left)
        })
    }

    fn boxed_above(&mut self, floor: Precedence) -> Result<Box<Expr>> {
        self.expression_above(floor).map(Box::new)
    }

    /// The level of the next token, if it continues an expression.
    fn next_precedence(&self) -> Option<Precedence> {
        let following = || self.token_after(1).text;
        Some(match self.peek() {
            "," | ")" => return None,
            "or" => Precedence::Or,
            "and" => Precedence::And,
            "is" | "isnull" | "notnull" => Precedence::Is,
            "=" | "<" | ">" | "<=" | ">=" | "<>" | "!=" => Precedence::Comparison,
            "between" | "in" | "like" | "ilike" | "overlaps" => Precedence::Membership,
            "similar" if following() == "to" => Precedence::Membership,
            "not" if matches!(following(), "between" | "in" | "like" | "ilike" | "similar") => Precedence::Membership,
            "+" | "-" => Precedence::Sum,
            "*" | "/" | "%" => Precedence::Product,
            "^" => Precedence::Power,
            "at" if following() == "time" => Precedence::AtTimeZone,
            "collate" => Precedence::Collate,
            "::" => Precedence::Cast,
            "operator" if following() == "(" => Precedence::Other,
            _ if self.token().kind == Kind::Operator => Precedence::Other,
            _ => return None,
        })
    }

    fn prefixed(&mut self) -> Result<Expr> {
        let position = self.position();
        let kind = match self.next_precedence() {
            Some(Precedence::Sum) => {
                let sign = self.advance().text;
                signed(sign, self.expression_above(Precedence::Sign)?)
            }
            Some(Precedence::Other) => {
                let name = self.operator_name()?;
                ExprKind::Operator { name, left: None, right: self.boxed_above(Precedence::Other)? }
            }
            _ if self.eat("not") => ExprKind::Not(self.boxed_above(Precedence::Not)?),
            _ => return self.operand(),
        };
        Ok(Expr { kind, position })
    }

    fn infix(&mut self, left: Expr, precedence: Precedence) -> Result<ExprKind> {
        let position = self.position();
        Ok(match precedence {
            Precedence::Or => ExprKind::Or(self.chain(left, "or", precedence)?),
            Precedence::And => ExprKind::And(self.chain(left, "and", precedence)?),
            Precedence::Is => self.test(Box::new(left))?,
            Precedence::Membership => self.membership(Box::new(left))?,
            Precedence::AtTimeZone => {
                self.expect("at time zone")?;
                plain_call("timezone", vec![self.expression_above(precedence)?, left], position)
            }
            Precedence::Collate => {
                self.advance();
                ExprKind::Collate { operand: Box::new(left), collation: self.name()? }
            }
            Precedence::Cast => {
                self.advance();
                ExprKind::Cast { operand: Box::new(left), ty: Box::new(self.type_name()?) }
            }
            _ => {
                let name = self.operator_name()?;
                self.right_side(Box::new(left), name, precedence)?
            }
        })
    }

    /// The operands of a run of AND or of OR. A run in brackets on the left joins it: some tools write
    /// `((a AND b) AND c)`.
    fn chain(&mut self, first: Expr, word: &str, precedence: Precedence) -> Result<Vec<Expr>> {
        let mut operands = match (first.kind, precedence) {
            (ExprKind::And(operands), Precedence::And) | (ExprKind::Or(operands), Precedence::Or) => operands,
            (kind, _) => vec![Expr { kind, position: first.position }],
        };
        while self.eat(word) {
            operands.push(self.expression_above(precedence)?);
        }
        Ok(operands)
    }

    fn operator_name(&mut self) -> Result<String> {
        let qualified = self.eat("operator (");
        if qualified && !self.eat("pg_catalog .") && self.at_identifier() {
            return Err(unsupported("an operator outside pg_catalog", self.position()));
        }
        if self.token().kind != Kind::Operator {
            return Err(self.unexpected());
        }
        let symbol = self.advance().text;
        if qualified {
            self.expect(")")?;
        }
        Ok(if symbol == "!=" { "<>" } else { symbol }.to_owned())
    }

    /// What follows a binary operator: an operand, or ANY or ALL of many.
    fn right_side(&mut self, left: Box<Expr>, operator: String, precedence: Precedence) -> Result<ExprKind> {
        let Some(quantifier) = self.choose(QUANTIFIERS) else {
            let right = Box::new(self.last_operand(precedence)?);
            return Ok(ExprKind::Operator { name: operator, left: Some(left), right });
        };
        let many = self.bracketed(Self::expression_or_query)?;
        Ok(match many.kind {
            ExprKind::Subquery(query) => ExprKind::QuantifiedQuery { left, operator, quantifier, query },
            _ => ExprKind::QuantifiedArray { left, operator, quantifier, array: Box::new(many) },
        })
    }

    /// The last operand of an operator. Some levels do not associate: `a < b < c` is an error.
    fn last_operand(&mut self, precedence: Precedence) -> Result<Expr> {
        let operand = self.expression_above(precedence)?;
        let associates = precedence > Precedence::Membership;
        if !associates && self.next_precedence() == Some(precedence) { Err(self.unexpected()) } else { Ok(operand) }
    }

    fn test(&mut self, operand: Box<Expr>) -> Result<ExprKind> {
        if let Some(negated) = self.choose(&[("isnull", false), ("notnull", true)]) {
            return Ok(ExprKind::Is { operand, test: Test::Null, negated });
        }
        self.expect("is")?;
        let negated = self.eat("not");
        if self.eat("distinct from") {
            let right = Box::new(self.last_operand(Precedence::Is)?);
            return Ok(ExprKind::IsDistinct { left: operand, right, negated });
        }
        self.refuse("IS", &["document", "normalized", "json"])?;
        Ok(ExprKind::Is { operand, test: self.expect_choice(TESTS)?, negated })
    }

    fn membership(&mut self, operand: Box<Expr>) -> Result<ExprKind> {
        let position = self.position();
        let negated = self.eat("not");
        if self.eat("in") {
            self.in_many(operand, negated, position)
        } else if self.eat("between") {
            let symmetric = self.choose(&[("symmetric", true), ("asymmetric", false)]).unwrap_or(false);
            let low = self.boxed_above(Precedence::Is)?;
            self.expect("and")?;
            let high = Box::new(self.last_operand(Precedence::Membership)?);
            Ok(ExprKind::Between { operand, low, high, symmetric, negated })
        } else if self.eat("overlaps") {
            let mut bounds = period(*operand, "left")?;
            bounds.extend(period(self.operand()?, "right")?);
            Ok(plain_call("overlaps", bounds, position))
        } else {
            self.pattern_match(operand, negated, position)
        }
    }

    fn in_many(&mut self, operand: Box<Expr>, negated: bool, position: usize) -> Result<ExprKind> {
        let query = match <[Expr; 1]>::try_from(self.bracketed(Self::expressions_or_query)?) {
            Ok([Expr { kind: ExprKind::Subquery(query), .. }]) => query,
            Ok(one) => return Ok(ExprKind::InList { operand, list: one.into(), negated }),
            Err(list) => return Ok(ExprKind::InList { operand, list, negated }),
        };
        let kind =
            ExprKind::QuantifiedQuery { left: operand, operator: "=".into(), quantifier: Quantifier::Any, query };
        Ok(if negated { ExprKind::Not(Box::new(Expr { kind, position })) } else { kind })
    }

    fn pattern_match(&mut self, operand: Box<Expr>, negated: bool, position: usize) -> Result<ExprKind> {
        let symbol = self.expect_choice(MATCHES)?;
        let name = if negated { format!("!{symbol}") } else { symbol.to_owned() };
        let similar = symbol == "~";
        if !similar && QUANTIFIERS.iter().any(|(word, _)| self.at(word)) {
            return self.right_side(operand, name, Precedence::Membership);
        }
        let mut pattern = self.last_operand(Precedence::Membership)?;
        let escape = self.after("escape", |parser| parser.last_operand(Precedence::Membership))?;
        if similar || escape.is_some() {
            let function = if similar { "similar_to_escape" } else { "like_escape" };
            let arguments = [pattern].into_iter().chain(escape).collect();
            pattern = Expr { kind: plain_call(function, arguments, position), position };
        }
        Ok(ExprKind::Operator { name, left: Some(operand), right: Box::new(pattern) })
    }
}

/// A minus before a number is part of it, so that the least integer of each type has that type.
fn signed(sign: &str, operand: Expr) -> ExprKind {
    match (sign, &operand.kind) {
        ("-", ExprKind::Literal(Literal::Integer(integer))) => ExprKind::Literal(
            integer
                .checked_neg()
                .map_or_else(|| Literal::Decimal(integer.unsigned_abs().to_string()), Literal::Integer),
        ),
        ("-", ExprKind::Literal(Literal::Decimal(digits))) => ExprKind::Literal(match digits.strip_prefix('-') {
            Some(positive) => number(positive),
            None => number(&format!("-{digits}")),
        }),
        _ => ExprKind::Operator { name: sign.to_owned(), left: None, right: Box::new(operand) },
    }
}

pub(crate) fn number(text: &str) -> Literal {
    text.parse().map_or_else(|_| Literal::Decimal(text.to_owned()), Literal::Integer)
}

/// The two bounds on one side of OVERLAPS.
fn period(row: Expr, side: &str) -> Result<Vec<Expr>> {
    match row.kind {
        ExprKind::Row(bounds) if bounds.len() == 2 => Ok(bounds),
        _ => Err(invalid(format!("wrong number of parameters on {side} side of OVERLAPS expression"), row.position)),
    }
}

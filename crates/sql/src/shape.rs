//! A statement with its literals lifted out as parameters, so that statements that differ only in those share a plan.
//!
//! Only plain statements about one table have a shape, and only where a parameter of the literal's type means what
//! the literal does: as a value that is stored, or one that a column is compared with.

use std::fmt::Write;

use crate::ast::{
    self, Assignment, Call, ConflictAction, Expr, ExprKind, FromItem, FromKind, Literal, Query, QueryBody, Select,
    SelectItem, Statement,
};
use crate::lexer::{self, Kind, Token};
use crate::parser::number;

/// A longer statement seldom comes twice, and its plan is too large to keep.
const MAX_BYTES: usize = 2048;
const VERBS: [&str; 4] = ["select", "insert", "update", "delete"];

#[derive(Debug, PartialEq)]
pub struct Shape {
    /// With `$1` for the first literal, and so on.
    pub text: String,
    /// Numbers and strings.
    pub literals: Vec<Literal>,
}

impl Shape {
    /// This only cuts the text into tokens. It is [`parse_shape`] that tells whether the shape stands for it.
    pub fn of(text: &str) -> Option<Self> {
        let verb = text.trim_ascii_start().get(..VERBS[0].len())?;
        if text.len() > MAX_BYTES || !VERBS.iter().any(|it| it.eq_ignore_ascii_case(verb)) {
            return None;
        }
        let folded = text.to_ascii_lowercase();
        let tokens = lexer::tokenize(text, &folded).ok()?;
        let (mut shape, mut copied) = (Self { text: String::with_capacity(text.len() + 16), literals: Vec::new() }, 0);
        for (place, token) in tokens.iter().enumerate() {
            let (literal, start) = match (token.kind, &tokens[..place]) {
                (Kind::Number, [.., Token { text: "limit", .. }]) => continue,
                (Kind::Number, [.., before, sign @ Token { text: "-", .. }])
                    if before.kind == Kind::Operator || matches!(before.text, "(" | ",") =>
                {
                    (number(&format!("-{}", token.text)), sign.position)
                }
                (Kind::Number, _) => (number(token.text), token.position),
                (Kind::String, _) => {
                    let quoted = text[token.position..token.end()].strip_prefix('\'')?.strip_suffix('\'')?;
                    (Literal::String(quoted.replace("''", "'")), token.position)
                }
                (Kind::Parameter | Kind::EscapeString | Kind::DollarString, _) => return None,
                _ => continue,
            };
            shape.literals.push(literal);
            write!(shape.text, "{} ${}", &text[copied..start], shape.literals.len()).ok()?;
            copied = token.end();
        }
        shape.text.push_str(&text[copied..]);
        Some(shape)
    }
}

/// The statement of a [`Shape`]'s text, if it is one and has parameters only where they mean what literals do.
pub fn parse_shape(text: &str) -> Option<Statement> {
    let [parsed] = <[_; 1]>::try_from(crate::parse(text).ok()?).ok()?;
    is_plain(&parsed.statement).then_some(parsed.statement)
}

fn is_plain(statement: &Statement) -> bool {
    match statement {
        Statement::Query(query) => match plain_body(query) {
            Some(QueryBody::Select(select)) => is_plain_select(select),
            _ => false,
        },
        Statement::Write(ast::Write::Insert(insert)) => {
            let Some(QueryBody::Values(rows)) = insert.source.as_ref().and_then(plain_body) else { return false };
            insert.with.is_none()
                && rows.iter().flatten().all(is_stored_value)
                && insert.on_conflict.iter().all(|clause| clause.action == ConflictAction::Nothing)
                && are_columns(&insert.returning)
        }
        Statement::Write(ast::Write::Update(update)) => {
            let is_plain = |it: &Assignment| matches!(it, Assignment::Column { value, .. } if is_stored_value(value));
            update.with.is_none()
                && update.from.is_empty()
                && update.assignments.iter().all(is_plain)
                && update.filter.iter().all(is_condition)
                && are_columns(&update.returning)
        }
        Statement::Write(ast::Write::Delete(delete)) => {
            delete.with.is_none()
                && delete.using.is_empty()
                && delete.filter.iter().all(is_condition)
                && are_columns(&delete.returning)
        }
        _ => false,
    }
}

fn plain_body(query: &Query) -> Option<&QueryBody> {
    let Query { with: None, body, order_by, limit, offset: None, .. } = query else { return None };
    let is_limit_fixed = limit.iter().all(|limit| matches!(limit.kind, ExprKind::Literal(_)));
    (is_limit_fixed && order_by.iter().all(|key| is_column(&key.expr))).then_some(body)
}

fn is_plain_select(select: &Select) -> bool {
    let Select { distinct: None, items, from, filter, group_by, having: None, windows, .. } = select else {
        return false;
    };
    matches!(from[..], [FromItem { kind: FromKind::Relation(_), .. }])
        && are_columns(items)
        && filter.iter().all(is_condition)
        && group_by.is_empty()
        && windows.is_empty()
}

fn are_columns(items: &[SelectItem]) -> bool {
    items.iter().all(|item| matches!(item.expr.kind, ExprKind::Column(_) | ExprKind::Star(_)))
}

fn is_column(expr: &Expr) -> bool {
    matches!(expr.kind, ExprKind::Column(_))
}

fn is_constant(expr: &Expr) -> bool {
    matches!(expr.kind, ExprKind::Parameter(_) | ExprKind::Literal(_))
}

/// Whether it is `column operator constant`. Nothing can fold that, and no index on an expression answers it.
fn is_operation(expr: &Expr, operators: &[&str]) -> bool {
    matches!(&expr.kind, ExprKind::Operator { name, left: Some(left), right }
        if operators.contains(&name.as_str()) && is_column(left) && is_constant(right))
}

fn is_condition(expr: &Expr) -> bool {
    match &expr.kind {
        ExprKind::And(terms) => terms.iter().all(is_condition),
        ExprKind::Is { operand, .. } => is_column(operand),
        _ => is_operation(expr, &["=", "<>", "<", "<=", ">", ">="]),
    }
}

fn is_stored_value(expr: &Expr) -> bool {
    match &expr.kind {
        ExprKind::Default => true,
        ExprKind::Call(call) => {
            matches!(&**call, Call { arguments, order_by, filter: None, over: None, .. }
                if arguments.is_empty() && order_by.is_empty())
        }
        _ => is_constant(expr) || is_column(expr) || is_operation(expr, &["+", "-", "*"]),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn literals_are_lifted_as_the_parser_reads_them() {
        let shape = Shape::of("UPDATE t SET a = a+-5, b = b -5, c='It''s', d = -1.50 WHERE k=-9223372036854775808;");
        let Shape { text, literals } = shape.unwrap();
        assert_eq!(text, "UPDATE t SET a = a+ $1, b = b - $2, c= $3, d =  $4 WHERE k= $5;");
        let (string, decimal) = (Literal::String("It's".into()), Literal::Decimal("-1.50".into()));
        assert_eq!(literals, [Literal::Integer(-5), Literal::Integer(5), string, decimal, Literal::Integer(i64::MIN)]);
        assert!(parse_shape(&text).is_some());
    }

    #[test]
    fn only_plain_statements_have_a_shape() {
        let has_shape = |text| Shape::of(text).and_then(|shape| parse_shape(&shape.text)).is_some();
        for text in [
            "select * from t where k > 1 and v is null order by k limit 5 for update",
            "INSERT INTO t VALUES (1, 'a', DEFAULT), (-2, NULL, now()) ON CONFLICT DO NOTHING RETURNING k",
            "DELETE FROM t WHERE k = 1 -- 2",
        ] {
            assert!(has_shape(text), "{text}");
        }
        for text in [
            "SELECT 1 FROM t",
            "SELECT a'b' FROM t",
            "SELECT k FROM t ORDER BY 1",
            "SELECT k FROM t GROUP BY 1",
            "SELECT k FROM t LIMIT (1)",
            "SELECT k FROM t OFFSET 1",
            "SELECT k FROM t WHERE k = $1",
            "SELECT k FROM t WHERE k + 1 = 2",
            "SELECT k FROM t WHERE k = - -1",
            "SELECT k FROM t WHERE k = -1::text",
            "SELECT k FROM t WHERE k = 'a'\n'b'",
            "SELECT k FROM t WHERE k = U&'a'",
            "SELECT k FROM t WHERE k = date '2020-01-01'",
            "SELECT k FROM t WHERE k = 1; SELECT k FROM t",
            "UPDATE t SET v = 1 / 0",
            "INSERT INTO t VALUES (1) ON CONFLICT (k) DO UPDATE SET v = 2",
        ] {
            assert!(!has_shape(text), "{text}");
        }
    }
}

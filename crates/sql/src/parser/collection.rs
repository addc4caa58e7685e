//! Materialize's lists and maps. Neither word is reserved, so each is known by what no subscript could be.

use freshet_value::{Error, Result, SqlState, Type};

use super::Parser;
use super::call::plain_call;
use super::terminal::implied_name;
use crate::ast::{Collection, Expr, ExprKind, TypeName};

/// Whether it is the bare name `word`.
fn is_word(expr: &Expr, word: &str) -> bool {
    matches!(&expr.kind, ExprKind::Column(name) if name.parts == [word])
}

impl Parser<'_> {
    /// The rest of `LIST[...]` or `MAP[...]`, if that is what `base[` starts, perhaps with `first` after it. A list of
    /// one element stays a subscript, and the binder tells the two apart.
    pub(super) fn collection_literal(&mut self, base: &Expr, first: &mut Option<Expr>) -> Result<Option<ExprKind>> {
        let marks: &[&str] = match (is_word(base, "list"), is_word(base, "map"), first.is_some()) {
            (true, _, false) => &["]", "["],
            (true, _, true) => &[","],
            (_, true, false) => &["]"],
            (_, true, true) => &["=>"],
            _ => &[],
        };
        match marks.contains(&self.peek()) {
            true if is_word(base, "list") => self.list_literal(first.take(), base.position).map(Some),
            true => self.map_literal(first.take(), base.position).map(Some),
            false => Ok(None),
        }
    }

    fn list_literal(&mut self, first: Option<Expr>, position: usize) -> Result<ExprKind> {
        let mut elements = Vec::from_iter(first);
        while !self.eat("]") {
            if !elements.is_empty() {
                self.expect(",")?;
            }
            elements.push(self.member_or(Self::list_literal)?);
        }
        Ok(plain_call("list", elements, position))
    }

    fn map_literal(&mut self, mut first: Option<Expr>, position: usize) -> Result<ExprKind> {
        let (mut keys, mut values) = (Vec::new(), Vec::new());
        while first.is_some() || !self.eat("]") {
            if !keys.is_empty() {
                self.expect(",")?;
            }
            keys.push(first.take().map_or_else(|| self.expression(), Ok)?);
            self.expect("=>")?;
            values.push(self.member_or(Self::map_literal)?);
        }
        let at = |kind| Expr { kind, position };
        let ty = Box::new(TypeName { array: true, ..TypeName::plain(implied_name("text", position)) });
        let keys = ExprKind::Cast { operand: Box::new(at(ExprKind::Array(keys))), ty };
        Ok(plain_call("map", vec![at(keys), at(plain_call("list", values, position))], position))
    }

    /// An expression, or bare brackets that `inner` reads.
    fn member_or(&mut self, inner: fn(&mut Self, Option<Expr>, usize) -> Result<ExprKind>) -> Result<Expr> {
        let position = self.position();
        if !self.eat("[") {
            return self.expression();
        }
        Ok(Expr { kind: self.nested(|parser| inner(parser, None, position))?, position })
    }

    /// After `map[text`.
    pub(super) fn map_type(&mut self) -> Result<TypeName> {
        self.expect("=>")?;
        let mut ty = self.nested(Self::type_name)?;
        ty.collections.push(Collection::Map);
        self.expect("]").map(|()| ty)
    }

    pub(super) fn list_suffixes(&mut self, mut ty: TypeName) -> Result<TypeName> {
        while self.eat("list") {
            ty.collections.push(Collection::List);
        }
        if ty.collections.len() > Type::MAX_NESTING {
            let message = format!("lists and maps can be nested at most {} deep", Type::MAX_NESTING);
            return Err(Error::new(SqlState::STATEMENT_TOO_COMPLEX, message).at(ty.name.position()));
        }
        Ok(ty)
    }
}

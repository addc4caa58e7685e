//! The SEARCH and CYCLE clauses of a recursive query.

use freshet_value::Result;

use super::{Parser, invalid};
use crate::ast::{Cycle, Expr, ExprKind, Literal, Search, Traversal};

impl Parser<'_> {
    pub(super) fn traversal(&mut self) -> Result<Option<Box<Traversal>>> {
        let (search, cycle) = (self.after("search", Self::search)?, self.after("cycle", Self::cycle)?);
        Ok((search.is_some() || cycle.is_some()).then(|| Box::new(Traversal { search, cycle })))
    }

    fn search(&mut self) -> Result<Search> {
        let is_breadth_first = self.expect_choice(&[("breadth first by", true), ("depth first by", false)])?;
        let columns = self.list(Self::identifier)?;
        self.expect("set")?;
        Ok(Search { is_breadth_first, columns, sequence: self.identifier()? })
    }

    fn cycle(&mut self) -> Result<Cycle> {
        let columns = self.list(Self::identifier)?;
        self.expect("set")?;
        let mark = self.identifier()?;
        let mut values =
            [true, false].map(|it| Expr { kind: ExprKind::Literal(Literal::Bool(it)), position: mark.position });
        if self.eat("to") {
            values[0] = self.constant()?;
            self.expect("default")?;
            values[1] = self.constant()?;
        }
        self.expect("using")?;
        Ok(Cycle { columns, mark, values, path: self.identifier()? })
    }

    /// A literal, perhaps with its type.
    fn constant(&mut self) -> Result<Expr> {
        let value = self.expression()?;
        let bare = if let ExprKind::Cast { operand, .. } = &value.kind { operand } else { &value };
        if matches!(bare.kind, ExprKind::Literal(_)) {
            Ok(value)
        } else {
            Err(invalid("a constant is needed here", value.position))
        }
    }
}

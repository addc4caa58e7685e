//! The items of FROM, and the joins between them.

use freshet_value::Result;

use super::{Parser, invalid, unsupported};
use crate::ast::{Alias, Call, ExprKind, FromItem, FromKind, Identifier, Join, JoinCondition, JoinKind};
use crate::keywords::Names;

const JOINS: &[(&str, JoinKind)] = &[
    ("join", JoinKind::Inner),
    ("inner join", JoinKind::Inner),
    ("left join", JoinKind::Left),
    ("left outer join", JoinKind::Left),
    ("right join", JoinKind::Right),
    ("right outer join", JoinKind::Right),
    ("full join", JoinKind::Full),
    ("full outer join", JoinKind::Full),
];

impl Parser<'_> {
    /// An item with all that is joined to it.
    pub(super) fn joined_item(&mut self) -> Result<FromItem> {
        self.nested(|parser| {
            let mut item = parser.single_item()?;
            while matches!(parser.peek(), "cross" | "natural" | "join" | "inner" | "left" | "right" | "full") {
                parser.deepen()?;
                let position = item.position;
                item = FromItem { kind: FromKind::Join(Box::new(parser.join(item)?)), alias: None, position };
            }
            Ok(item)
        })
    }

    fn join(&mut self, left: FromItem) -> Result<Join> {
        if self.eat("cross join") {
            return Ok(Join {
                kind: JoinKind::Inner,
                left,
                right: self.single_item()?,
                condition: JoinCondition::Cross,
            });
        }
        let natural = self.eat("natural");
        let kind = self.expect_choice(JOINS)?;
        if natural {
            return Ok(Join { kind, left, right: self.single_item()?, condition: JoinCondition::Natural });
        }
        // Joins before the condition belong to the right side: `a JOIN b JOIN c ON x ON y`.
        let right = self.joined_item()?;
        let condition = if self.eat("using") {
            let columns = self.bracketed_list(Self::identifier)?;
            JoinCondition::Using(columns, if self.at_as_of() { None } else { self.after("as", Self::identifier)? })
        } else {
            self.expect("on")?;
            JoinCondition::On(self.expression()?)
        };
        Ok(Join { kind, left, right, condition })
    }

    fn single_item(&mut self) -> Result<FromItem> {
        let position = self.position();
        let lateral = self.eat("lateral");
        let kind = if lateral && self.at("(") {
            FromKind::Subquery { lateral, query: Box::new(self.bracketed(Self::query)?) }
        } else if self.at("(") {
            self.bracketed(Self::query_or_join)?
        } else if self.eat("rows from") {
            let calls = self.bracketed_list(Self::table_function)?;
            FromKind::Functions { calls, ordinality: self.eat("with ordinality") }
        } else if lateral || self.at_table_function() {
            FromKind::Functions { calls: vec![self.table_function()?], ordinality: self.eat("with ordinality") }
        } else {
            FromKind::Relation(self.relation_name()?)
        };
        let function = if let FromKind::Functions { calls, .. } = &kind { calls.first() } else { None };
        let alias = self.alias(function.map(|call| call.name.last()))?;
        self.refuse("", &["tablesample"])?;
        Ok(FromItem { kind, alias, position })
    }

    /// The inside of brackets. As in an expression, a query in inner brackets may be the start of either.
    fn query_or_join(&mut self) -> Result<FromKind> {
        let query = if self.at_query() {
            self.query()?
        } else {
            match self.joined_item()? {
                FromItem { kind: FromKind::Subquery { lateral: false, query }, alias: None, .. } => {
                    self.continue_query(*query)?
                }
                FromItem { kind: join @ FromKind::Join(_), alias: None, .. } => return Ok(join),
                _ => return Err(self.unexpected()),
            }
        };
        Ok(FromKind::Subquery { lateral: false, query: Box::new(query) })
    }

    fn at_table_function(&self) -> bool {
        if self.next_names() == Names::Nothing || self.at("current_schema") {
            return self.peek().starts_with("current_") || matches!(self.peek(), "user" | "session_user");
        }
        let mut length = 1;
        while self.token_after(length).text == "." {
            length += 2;
        }
        self.token_after(length).text == "("
    }

    fn table_function(&mut self) -> Result<Call> {
        let function = self.nested(Self::operand)?;
        match function.kind {
            ExprKind::Call(call) => Ok(*call),
            ExprKind::Column(_) => Err(self.unexpected()),
            _ => Err(unsupported("this expression in FROM", function.position).with_hint("Put it in a subquery.")),
        }
    }

    /// That of a `function` may have types, and then needs no name.
    fn alias(&mut self, function: Option<&str>) -> Result<Option<Alias>> {
        if self.at_as_of() || self.at_hints() || !self.eat("as") && !self.at_identifier() {
            return Ok(None);
        }
        let unnamed = function.filter(|_| self.at("("));
        let name = match unnamed {
            Some(function) => Identifier { text: function.into(), position: self.position() },
            None => self.identifier()?,
        };
        let (mut columns, mut types) = (Vec::new(), Vec::new());
        if self.at("(") {
            columns = self.bracketed_list(|parser| {
                let column = parser.identifier()?;
                if unnamed.is_some() || function.is_some() && !matches!(parser.peek(), "," | ")") {
                    types.push(parser.type_name()?);
                }
                Ok(column)
            })?;
        }
        if !types.is_empty() && types.len() != columns.len() {
            return Err(invalid("either every column of an alias has a type, or none has", name.position));
        }
        Ok(Some(Alias { name, columns, types }))
    }
}

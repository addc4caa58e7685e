//! What the parts of the generator share: the choices, the names in scope, and a budget.

use super::choices::Chooser;
use super::vocabulary::{KINDS, Kind};

/// A table or a common table expression. Its columns are `c0`, `c1` and so on, and the first is an integer.
#[derive(Clone, Debug)]
pub struct Relation {
    pub name: String,
    pub kinds: Vec<Kind>,
    /// The fuel that it takes to read it.
    pub cost: usize,
}

/// A column, or in a grouped or windowed query, a key or a call.
#[derive(Clone, Debug)]
pub struct Term {
    pub sql: String,
    pub kind: Kind,
    /// Only columns may be used inside a subquery.
    pub is_column: bool,
}

impl Term {
    pub fn columns(relation: &str, kinds: &[Kind]) -> Vec<Self> {
        let column = |(position, &kind)| Self { sql: format!("{relation}.c{position}"), kind, is_column: true };
        kinds.iter().enumerate().map(column).collect()
    }
}

/// What an expression may refer to.
#[derive(Clone, Debug, Default)]
pub struct Scope {
    pub local: Vec<Term>,
    pub outer: Vec<Term>,
}

impl Scope {
    pub fn new(local: &[Term], outer: &[Term]) -> Self {
        Self { local: local.to_vec(), outer: outer.to_vec() }
    }

    /// The outer terms of a subquery.
    pub fn visible_columns(&self) -> Vec<Term> {
        self.local.iter().chain(&self.outer).filter(|term| term.is_column).cloned().collect()
    }
}

pub struct Generator {
    pub choose: Chooser,
    pub relations: Vec<Relation>,
    /// How many more joins, subqueries and set operations the query may have. It bounds the size of results.
    pub fuel: usize,
    names_given: usize,
}

impl Generator {
    pub fn new(choose: Chooser, relations: &[Relation]) -> Self {
        Self { choose, relations: relations.to_vec(), fuel: 0, names_given: 0 }
    }

    /// Generates something that shrinks apart from the rest, and that may be replaced by a like-labelled part of itself.
    pub fn part<T>(&mut self, label: &'static str, generate: impl FnOnce(&mut Self) -> T) -> T {
        self.choose.enter(label);
        let generated = generate(self);
        self.choose.leave();
        generated
    }

    /// Decides, with the given chance, to use a unit of fuel if there is one.
    pub fn spend(&mut self, percent: usize) -> bool {
        let spends = self.choose.percent(percent) && self.fuel > 0;
        self.fuel -= usize::from(spends);
        spends
    }

    pub fn without_fuel<T>(&mut self, generate: impl FnOnce(&mut Self) -> T) -> T {
        let fuel = std::mem::take(&mut self.fuel);
        let generated = generate(self);
        self.fuel = fuel;
        generated
    }

    pub fn fresh_name(&mut self, prefix: &str) -> String {
        self.names_given += 1;
        format!("{prefix}{}", self.names_given)
    }

    pub fn kind(&mut self) -> Kind {
        self.choose.pick_weighted(KINDS)
    }

    /// The columns of a relation: an integer, then fewer than `limit` others.
    pub fn kinds(&mut self, limit: usize) -> Vec<Kind> {
        self.part("kinds", |this| {
            let others = this.choose.below(limit);
            std::iter::once(Kind::Integer).chain((0..others).map(|_| this.kind())).collect()
        })
    }

    pub fn term(&mut self, terms: &[Term], kind: Kind) -> Option<String> {
        let candidates: Vec<_> = terms.iter().filter(|term| term.kind == kind).collect();
        (!candidates.is_empty()).then(|| self.choose.pick(&candidates).sql.clone())
    }
}

/// The items, separated by commas.
pub fn list(items: impl IntoIterator<Item = String>) -> String {
    items.into_iter().collect::<Vec<_>>().join(", ")
}

pub fn column_names(arity: usize) -> String {
    list((0..arity).map(|position| format!("c{position}")))
}

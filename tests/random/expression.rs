//! Random expressions of a given kind. Each is safe to use as an operand without more brackets.

use super::generator::{Generator, Scope, Term, list};
use super::vocabulary::{COMPARISONS, CONDITIONALS, EXTREMES, KINDS, Kind, ORDERED_AGGREGATES};

/// What a template's `{distinct}` and `{over}` become.
#[derive(Default)]
pub struct Call<'a> {
    pub distinct: &'a str,
    pub over: &'a str,
}

impl Generator {
    /// An expression with at most `depth` levels of operations.
    pub fn expression(&mut self, kind: Kind, scope: &Scope, depth: usize) -> String {
        self.part("expression", |this| {
            if this.spend(if depth > 0 { 8 } else { 0 }) {
                return this.scalar_subquery(kind, scope);
            }
            let operation_weight = if kind == Kind::Boolean { 12 } else { 3 };
            let templates = match this.choose.weighted(&[5, depth.min(1) * operation_weight, depth.min(1)]) {
                0 => return this.part("leaf", |this| this.leaf(kind, scope)),
                1 => kind.vocabulary().operations,
                _ => CONDITIONALS,
            };
            let template = this.choose.pick(templates);
            this.fill(template, kind, scope, depth - 1, &Call::default())
        })
    }

    pub fn literal(&mut self, kind: Kind, null_percent: usize) -> String {
        let vocabulary = kind.vocabulary();
        let literal = self.choose.pick(vocabulary.literals);
        if self.choose.percent(null_percent) { format!("NULL::{}", vocabulary.types[0]) } else { literal.into() }
    }

    fn leaf(&mut self, kind: Kind, scope: &Scope) -> String {
        let terms =
            self.choose.pick_weighted(&[(12, &scope.local[..]), (scope.outer.len().min(3), &scope.outer), (2, &[])]);
        self.term(terms, kind)
            .or_else(|| Some(kind.vocabulary().from_integer.replace('#', &self.term(terms, Kind::Integer)?)))
            .unwrap_or_else(|| self.literal(kind, 10))
    }

    /// Replaces the holes of a template, as the vocabulary describes them.
    pub fn fill(&mut self, template: &str, result: Kind, scope: &Scope, depth: usize, call: &Call) -> String {
        let any_kind = self.kind();
        let mut pieces = template.split(['{', '}']);
        let mut sql = String::from(pieces.next().unwrap());
        let mut operand = String::new();
        while let (Some(hole), Some(text)) = (pieces.next(), pieces.next()) {
            let kind = match hole {
                "x" => Some(result),
                "y" => Some(any_kind),
                _ => KINDS.iter().map(|(_, kind)| *kind).find(|kind| kind.vocabulary().letter == hole),
            };
            if let Some(kind) = kind {
                operand = self.expression(kind, scope, depth);
            }
            sql += match hole {
                "distinct" => call.distinct,
                "over" => call.over,
                _ => &operand,
            };
            sql += text;
        }
        sql
    }

    /// A condition for WHERE, ON or HAVING, often in a shape that the optimizer looks for.
    pub fn predicate(&mut self, scope: &Scope) -> String {
        self.part("predicate", |this| {
            if this.spend(25) {
                return this.subquery_test(scope);
            }
            let term = this.choose.pick(&scope.local);
            let comparison = this.choose.pick(COMPARISONS);
            match this.choose.weighted(&[6, 5, 1, 1, 2, 1]) {
                0 => this.expression(Kind::Boolean, scope, 2),
                1 => format!("({} {comparison} {})", term.sql, this.literal(term.kind, 3)),
                2 => format!("({} IN ({}))", term.sql, list((0..3).map(|_| this.literal(term.kind, 10)))),
                3 => format!("({} IS {}NULL)", term.sql, this.choose.pick(&["", "NOT "])),
                4 => format!("({} AND {})", this.predicate(scope), this.predicate(scope)),
                _ => format!("({} OR {})", this.predicate(scope), this.predicate(scope)),
            }
        })
    }

    /// Compares a term of `left` with one of `right`, if they have a kind in common.
    pub fn link(&mut self, left: &[Term], comparison: &str, right: &[Term]) -> Option<String> {
        self.part("link", |this| {
            let wanted = this.kind();
            [wanted, Kind::Integer]
                .into_iter()
                .find_map(|kind| Some(format!("{} {comparison} {}", this.term(left, kind)?, this.term(right, kind)?)))
        })
    }

    fn subquery_test(&mut self, scope: &Scope) -> String {
        let outer = scope.visible_columns();
        let kinds = [self.kind(), Kind::Integer];
        let comparison = self.choose.pick(COMPARISONS);
        let negation = self.choose.pick(&["", "NOT "]);
        let shape = self.choose.weighted(&[4, 3, 2, 2, 2]);
        let kinds = &kinds[..if shape == 2 { 2 } else { 1 }];
        if shape == 4 {
            let subquery = self.scalar_subquery(kinds[0], scope);
            return format!("({} {comparison} {subquery})", self.expression(kinds[0], scope, 1));
        }
        let subquery = self.query(kinds, &outer);
        let operands = list(kinds.iter().map(|kind| self.expression(*kind, scope, 0)));
        match shape {
            0 => format!("({negation}EXISTS ({subquery}))"),
            1 | 2 => format!("(({operands}) {negation}IN ({subquery}))"),
            _ => format!("({operands} {comparison} {} ({subquery}))", self.choose.pick(&["ANY", "ALL"])),
        }
    }

    /// A subquery that never has more than one row.
    fn scalar_subquery(&mut self, kind: Kind, scope: &Scope) -> String {
        let outer = scope.visible_columns();
        if self.choose.percent(20)
            && let Some(latest) = self.nearest_value(kind, &outer)
        {
            return latest;
        }
        let (rows, scope) = self.filtered_rows(&outer);
        if self.choose.percent(30) {
            let value = self.expression(kind, &scope, 1);
            format!("(SELECT {value} {rows} {} LIMIT 1)", self.total_order(1))
        } else {
            format!("(SELECT {} {rows})", self.aggregate(kind, &scope.local))
        }
    }

    /// An aggregate of `columns`. It reads no outer column, which could make it an aggregate of the outer query.
    pub fn aggregate(&mut self, kind: Kind, columns: &[Term]) -> String {
        self.part("aggregate", |this| {
            let scope = Scope::new(columns, &[]);
            let ordered = if kind == Kind::Text { ORDERED_AGGREGATES } else { &[] };
            let template = this.choose.pick(&[&aggregates_of(kind), ordered].concat());
            let distinct = if this.choose.percent(25) { "DISTINCT " } else { "" };
            let filter = this.choose.percent(15).then(|| format!(" FILTER (WHERE {})", this.predicate(&scope)));
            let call = Call { distinct, over: &filter.unwrap_or_default() };
            this.without_fuel(|this| this.fill(template, kind, &scope, 1, &call))
        })
    }
}

/// The templates of aggregates that give `kind`, and that also work as window functions.
pub fn aggregates_of(kind: Kind) -> Vec<&'static str> {
    let has_extremes = !matches!(kind, Kind::Boolean | Kind::Range | Kind::Composite);
    [kind.vocabulary().aggregates, if has_extremes { EXTREMES } else { &[] }].concat()
}

//! Random queries whose rows are determined: whatever picks rows by their position orders them totally first.

use super::choices::{Choices, Chooser};
use super::expression::{Call, aggregates_of};
use super::generator::{Generator, Relation, Scope, Term, column_names, list};
use super::vocabulary::{DIRECTIONS, Kind, NEIGHBOURS, NUMBERINGS, PEER_FRAMES, RANGE_FRAMES, RANKS, ROW_FRAMES};

const SET_OPERATIONS: &[&str] = &["UNION ALL", "UNION", "EXCEPT", "EXCEPT ALL", "INTERSECT", "INTERSECT ALL"];
const LIMITS: &[&str] = &["LIMIT 1", "LIMIT 2", "LIMIT 4", "LIMIT 2 OFFSET 1", "OFFSET 2", "LIMIT 0"];
const MAXIMUM_FUEL: usize = 5;

#[derive(Clone, Debug)]
pub struct Query {
    pub sql: String,
    pub arity: usize,
    /// Whether the order of its rows is determined too.
    pub is_ordered: bool,
    pub choices: Choices,
}

impl Query {
    pub fn generate(choose: Chooser, tables: &[Relation]) -> Self {
        let mut generator = Generator::new(choose, tables);
        generator.fuel = MAXIMUM_FUEL - generator.choose.below(MAXIMUM_FUEL - 1);
        let is_ordered = generator.choose.percent(15);
        let kinds = generator.kinds(4);
        let mut sql = generator.query(&kinds, &[]);
        if is_ordered {
            sql = format!("SELECT * FROM ({sql}) sorted {}", generator.total_order(kinds.len()));
        }
        Self { sql, arity: kinds.len(), is_ordered, choices: generator.choose.finish() }
    }
}

impl Generator {
    pub fn query(&mut self, kinds: &[Kind], outer: &[Term]) -> String {
        self.part("query", |this| {
            if this.spend(12) {
                let (left, right) = (this.query(kinds, outer), this.query(kinds, outer));
                return format!("({left}) {} ({right})", this.choose.pick(SET_OPERATIONS));
            }
            let may_name = usize::from(this.fuel > 1);
            match this.choose.weighted(&[40, 5 * may_name, 3 * may_name, 1]) {
                0 => this.select(kinds, outer),
                1 => this.with(kinds, outer, Self::common_table),
                2 => this.with(kinds, outer, Self::recursive_table),
                _ => this.values(kinds, outer),
            }
        })
    }

    /// `ORDER BY` every column.
    pub fn total_order(&mut self, arity: usize) -> String {
        let keys = self.part("order", |this| list((1..=arity).map(|position| this.sort_key(&position.to_string()))));
        format!("ORDER BY {keys}")
    }

    fn sort_key(&mut self, value: &str) -> String {
        format!("{value}{}", self.choose.pick(DIRECTIONS))
    }

    fn values(&mut self, kinds: &[Kind], outer: &[Term]) -> String {
        let scope = Scope::new(&[], outer);
        let rows = (0..=self.choose.below(3)).map(|_| list(kinds.iter().map(|kind| self.expression(*kind, &scope, 0))));
        format!("VALUES {}", list(rows.map(|row| format!("({row})"))))
    }

    fn with(&mut self, kinds: &[Kind], outer: &[Term], define: fn(&mut Self, &[Term]) -> (String, Relation)) -> String {
        // Each use of the relation pays for it.
        let fuel = std::mem::replace(&mut self.fuel, 1);
        let (definition, relation) = self.part("definition", |this| define(this, outer));
        self.fuel = fuel - 1;
        self.relations.push(relation);
        let body = self.select(kinds, outer);
        self.relations.pop();
        format!("WITH {definition} {body}")
    }

    fn common_table(&mut self, outer: &[Term]) -> (String, Relation) {
        let (name, kinds) = (self.fresh_name("w"), self.kinds(4));
        let definition = format!("{name}({}) AS ({})", column_names(kinds.len()), self.query(&kinds, outer));
        (definition, Relation { name, kinds, cost: 1 - self.fuel })
    }

    /// A recursion that ends: either it counts its rounds, or it is distinct over a few values and may have cycles.
    fn recursive_table(&mut self, outer: &[Term]) -> (String, Relation) {
        let (name, kinds) = (self.fresh_name("r"), vec![Kind::Integer; 2]);
        let small = |this: &mut Self, scope: &Scope| format!("({} % 5)::int", this.expression(Kind::Integer, scope, 1));
        let (rows, scope) = self.without_fuel(|this| this.filtered_rows(outer));
        let seed = small(self, &scope);

        let (table, alias) =
            (self.relations.iter().rfind(|table| table.cost == 0).unwrap().clone(), self.fresh_name("a"));
        let (previous, joined) = (Term::columns(&name, &kinds), Term::columns(&alias, &table.kinds));
        let link = self.link(&previous[1..], "=", &joined).unwrap();
        let scope = Scope::new(&[previous, joined].concat(), outer);
        let (union, first, condition) = match self.choose.below(3) {
            0 => ("UNION", small(self, &scope), self.predicate(&scope)),
            1 => ("UNION", format!("{name}.c1"), "true".into()),
            _ => ("UNION ALL", format!("{name}.c0 + 1"), format!("{name}.c0 < 2")),
        };
        let step = format!("{first}, {} FROM {name} JOIN {} {alias} ON {link}", small(self, &scope), table.name);
        let body = format!("SELECT 0, {seed} {rows} {union} SELECT {step} WHERE {condition}");
        (format!("RECURSIVE {name}(c0, c1) AS ({body})"), Relation { name, kinds, cost: 1 })
    }

    fn select(&mut self, kinds: &[Kind], outer: &[Term]) -> String {
        self.part("select", |this| {
            let (is_grouped, is_windowed) = (this.choose.percent(30), this.choose.percent(18));
            let (rows, mut scope) = this.filtered_rows(outer);
            let grouping = this.part("grouping", |this| is_grouped.then(|| this.group(kinds, &mut scope)));
            this.part("windows", |this| is_windowed.then(|| this.add_windows(kinds, &mut scope)));
            let outputs = this.part("outputs", |this| list(kinds.iter().map(|kind| this.output(*kind, &scope))));
            let grouping = grouping.unwrap_or_default();
            let (mut body, form) = (format!("{outputs} {rows}{grouping}"), this.choose.weighted(&[28, 4, 5, 1, 2]));
            // PostgreSQL 15 skips the sort of a column that WHERE fixes, even where a grouping set makes it NULL.
            if form > 0 && ["ROLLUP", "CUBE", "GROUPING SETS"].iter().any(|sets| grouping.contains(sets)) {
                body = format!("* FROM (SELECT {body} OFFSET 0) fenced");
            }
            match form {
                0 => format!("SELECT {body}"),
                1 => format!("SELECT DISTINCT {body}"),
                2 => format!("SELECT {body} {} {}", this.total_order(kinds.len()), this.choose.pick(LIMITS)),
                3 => format!("SELECT DISTINCT {body} {} LIMIT 3", this.total_order(kinds.len())),
                _ => format!("SELECT DISTINCT ON (1) {body} {}", this.total_order(kinds.len())),
            }
        })
    }

    fn output(&mut self, kind: Kind, scope: &Scope) -> String {
        let depth = self.choose.below(3);
        format!("{} AS {}", self.expression(kind, scope, depth), self.fresh_name("o"))
    }

    /// `GROUP BY ... HAVING ...`. Leaves in `scope` the keys, and an aggregate of each of `kinds`.
    fn group(&mut self, kinds: &[Kind], scope: &mut Scope) -> String {
        let columns = std::mem::take(&mut scope.local);
        let shape = self.choose.weighted(&[6, 3, 2, 1, 1, 1]);
        let [mut first, second] = [(); 2].map(|()| self.choose.pick(&columns));
        if shape == 0 && first.kind == Kind::Integer && self.choose.percent(30) {
            first = Term { sql: format!("({} % 2)", first.sql), is_column: false, ..first };
        }
        let (a, b) = (&first.sql, &second.sql);
        let (key_count, mut clause) = match shape {
            0 => (1, format!(" GROUP BY {a}")),
            1 => (0, " GROUP BY ()".into()),
            2 => (2, format!(" GROUP BY {a}, {b}")),
            3 => (2, format!(" GROUP BY ROLLUP ({a}, {b})")),
            4 => (2, format!(" GROUP BY CUBE ({a}, {b})")),
            _ => (2, format!(" GROUP BY GROUPING SETS (({a}), ({b}), ({a}), ())")),
        };
        if shape >= 3 {
            scope.local.push(Term { sql: format!("GROUPING({a}, {b})"), kind: Kind::Integer, is_column: false });
        }
        scope.local.extend([first, second].into_iter().take(key_count));
        for &kind in kinds {
            scope.local.push(Term { sql: self.aggregate(kind, &columns), kind, is_column: false });
        }
        if self.choose.percent(25) {
            clause += &format!(" HAVING {}", self.predicate(scope));
        }
        clause
    }

    /// Leaves in `scope` two of its terms, and a window function of each of `kinds`.
    ///
    /// A total order sorts by both terms, so the rows that still tie cannot be told apart. All calls then share one
    /// window, since two windows might break those ties differently. Otherwise they often share an ordering, and not a frame.
    fn add_windows(&mut self, kinds: &[Kind], scope: &mut Scope) {
        let is_total = self.choose.percent(40);
        scope.local = vec![self.choose.pick(&scope.local), self.choose.pick(&scope.local)];
        let inputs = Scope::new(&scope.local, &[]);
        let mut keys = &inputs.local[..if is_total { 2 } else { self.choose.weighted(&[1, 4]) }];
        let mut ordering = self.ordering(&inputs.local, keys);
        let shared_frame = is_total.then(|| self.choose.pick(ROW_FRAMES).to_owned());
        for &kind in kinds {
            let mut templates = aggregates_of(kind);
            templates.retain(|template| template.contains("{over}"));
            for (applies, more) in [(kind == Kind::Integer, RANKS), (is_total, NEIGHBOURS)] {
                templates.extend(if applies { more } else { &[] });
            }
            if kind == Kind::Integer && is_total {
                templates.extend(NUMBERINGS);
            }
            let template = self.choose.pick(&templates);
            if !is_total && self.choose.percent(30) {
                keys = &inputs.local[..self.choose.below(2)];
                ordering = self.ordering(&inputs.local, keys);
            }
            let over = format!(" OVER ({ordering}{})", shared_frame.clone().unwrap_or_else(|| self.peer_frame(keys)));
            let call = Call { distinct: "", over: &over };
            let sql = self.without_fuel(|this| this.fill(template, kind, &inputs, 0, &call));
            scope.local.extend(std::iter::repeat_n(Term { sql, kind, is_column: false }, 3));
        }
    }

    /// A window that is sorted by `keys`, and perhaps partitioned by one of `terms`.
    fn ordering(&mut self, terms: &[Term], keys: &[Term]) -> String {
        let mut clauses = Vec::new();
        if self.choose.percent(50) {
            clauses.push(format!("PARTITION BY {}", self.choose.pick(terms).sql));
        }
        if !keys.is_empty() {
            clauses.push(format!("ORDER BY {}", list(keys.iter().map(|term| self.sort_key(&term.sql)))));
        }
        clauses.join(" ")
    }

    fn peer_frame(&mut self, keys: &[Term]) -> String {
        let Some(key) = keys.first() else { return String::new() };
        match key.kind.offsets().filter(|_| self.choose.percent(60)) {
            Some([near, far]) => self.choose.pick(RANGE_FRAMES).replace("{near}", near).replace("{far}", far),
            None => self.choose.pick(PEER_FRAMES).into(),
        }
    }
}

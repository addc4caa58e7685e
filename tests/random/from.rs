//! Random FROM and WHERE clauses.

use super::generator::{Generator, Scope, Term, column_names, list};
use super::vocabulary::{COMPARISONS, Kind};

const JOINS: &[(usize, &str)] =
    &[(5, "JOIN"), (5, "LEFT JOIN"), (2, "RIGHT JOIN"), (2, "FULL JOIN"), (1, "CROSS JOIN")];

impl Generator {
    /// `FROM ... WHERE ...`, and the scope of its rows. Where there are outer columns, it is usually correlated.
    pub fn filtered_rows(&mut self, outer: &[Term]) -> (String, Scope) {
        let (from, local) = self.joins(outer);
        let scope = Scope::new(&local, outer);
        let conditions = self.part("where", |this| {
            let (is_correlated, is_filtered) = (this.choose.percent(65), this.choose.percent(40));
            let comparison = this.choose.pick(&[&["="; 6], COMPARISONS].concat());
            let correlation = is_correlated.then(|| this.link(&local, comparison, outer)).flatten();
            correlation.into_iter().chain(is_filtered.then(|| this.predicate(&scope))).collect::<Vec<_>>()
        });
        let filter = if conditions.is_empty() { String::new() } else { format!(" WHERE {}", conditions.join(" AND ")) };
        (format!("FROM {from}{filter}"), scope)
    }

    fn joins(&mut self, outer: &[Term]) -> (String, Vec<Term>) {
        self.part("joins", |this| {
            if !this.spend(42) {
                return this.part("item", |this| this.item(outer));
            }
            let (left, left_columns) = this.joins(outer);
            let join = this.choose.pick_weighted(JOINS);
            let is_lateral = this.choose.percent(20) && !["RIGHT JOIN", "FULL JOIN"].contains(&join);
            let (right, right_columns) = if is_lateral {
                this.part("lateral", |this| this.lateral_item(&Scope::new(&left_columns, outer)))
            } else if this.choose.percent(15) && join != "CROSS JOIN" {
                // `a JOIN b JOIN c ON x ON y` nests to the right without brackets.
                this.joins(outer)
            } else {
                this.part("item", |this| this.item(outer))
            };
            let columns = [&left_columns[..], &right_columns].concat();
            if join == "CROSS JOIN" {
                return (format!("{left} {join} {right}"), columns);
            }
            // PostgreSQL runs a full join only on an equality.
            let has_equality = !this.choose.percent(if is_lateral { 70 } else { 15 }) || join == "FULL JOIN";
            let equality = has_equality.then(|| this.link(&left_columns, "=", &right_columns)).flatten();
            let is_keyless = !has_equality && !is_lateral && this.choose.percent(70);
            let has_range = is_keyless || has_equality && this.choose.percent(15);
            let range = has_range.then(|| this.keyless(&left_columns, &right_columns)).flatten();
            let has_more = this.choose.percent(25) || range.is_none() && !has_equality;
            let more = has_more.then(|| this.predicate(&Scope::new(&columns, outer)));
            let condition = equality.into_iter().chain(range).chain(more).collect::<Vec<_>>().join(" AND ");
            (format!("{left} {join} {right} ON {condition}"), columns)
        })
    }

    /// Alternatives, a band or an overlap.
    fn keyless(&mut self, left: &[Term], right: &[Term]) -> Option<String> {
        let kind = self.kind();
        if let Some([near, far]) = kind.offsets().filter(|_| self.choose.percent(40))
            && let (Some(point), Some(middle)) = (self.term(left, kind), self.term(right, kind))
        {
            return Some(format!("({point} BETWEEN {middle} - {near} AND {middle} + {far})"));
        }
        let (first, joint, second) = self.choose.pick(&[("=", "OR", "="), (">=", "AND", "<"), ("<", "AND", ">")]);
        let left = if self.choose.percent(50) { &[self.choose.pick(left)] } else { left };
        Some(format!("({} {joint} {})", self.link(left, first, right)?, self.link(left, second, right)?))
    }

    /// The rows of a table on one side of an outer value of that `kind`, perhaps with a key: `FROM ... WHERE ...`, the
    /// table's columns, the one that is compared, and whether the greatest is the nearest.
    fn rows_beyond(&mut self, kind: Kind, outer: &[Term]) -> Option<(String, Vec<Term>, String, bool)> {
        let tables = Vec::from_iter(self.relations.iter().filter(|table| table.cost == 0).cloned());
        let table = self.choose.pick(&tables);
        let (from, columns) = self.aliased(&table.name, &table.kinds);
        let (time, asked) = (self.term(&columns, kind)?, self.term(outer, kind)?);
        let key = self.choose.percent(50).then(|| self.link(&columns, "=", outer)).flatten();
        let (key, comparison) = (key.map(|key| key + " AND "), self.choose.pick(&["<=", "<", ">=", ">"]));
        let rows = format!("FROM {from} WHERE {}{time} {comparison} {asked}", key.unwrap_or_default());
        Some((rows, columns, time, comparison.starts_with('<')))
    }

    /// The latest value before an outer one, or the earliest after it.
    pub fn nearest_value(&mut self, kind: Kind, outer: &[Term]) -> Option<String> {
        let (rows, _, time, is_latest) = kind.offsets().and_then(|_| self.rows_beyond(kind, outer))?;
        Some(format!("(SELECT {}({time}) AS nearest {rows})", if is_latest { "max" } else { "min" }))
    }

    /// The same for a whole row.
    fn nearest_row(&mut self, outer: &[Term]) -> Option<(String, Vec<Term>)> {
        let kind = self.kind();
        let (rows, columns, time, is_latest) =
            self.rows_beyond(kind, outer).or_else(|| self.rows_beyond(Kind::Integer, outer))?;
        let (all, direction) = (list(columns.iter().map(|it| it.sql.clone())), if is_latest { "DESC" } else { "ASC" });
        let query = format!("(SELECT {all} {rows} ORDER BY {time} {direction}, {all} FETCH FIRST ROW ONLY)");
        Some(self.aliased(&query, &Vec::from_iter(columns.iter().map(|column| column.kind))))
    }

    fn item(&mut self, outer: &[Term]) -> (String, Vec<Term>) {
        if self.spend(22) {
            return self.derived_table(outer);
        }
        // Common table expressions come last, and are worth reading.
        let weight = |(position, cost)| if cost <= self.fuel { 1 + position * position / 3 } else { 0 };
        let weights: Vec<_> = self.relations.iter().map(|relation| relation.cost).enumerate().map(weight).collect();
        let relation = self.relations[self.choose.weighted(&weights)].clone();
        self.fuel -= relation.cost;
        self.aliased(&relation.name, &relation.kinds)
    }

    fn derived_table(&mut self, outer: &[Term]) -> (String, Vec<Term>) {
        let kinds = self.kinds(4);
        let query = self.query(&kinds, outer);
        self.aliased(&format!("({query})"), &kinds)
    }

    fn lateral_item(&mut self, scope: &Scope) -> (String, Vec<Term>) {
        let (item, columns) = match self.choose.weighted(&[4, 1, 1, 2]) {
            3 if let Some(nearest) = self.nearest_row(&scope.visible_columns()) => nearest,
            0 | 3 => self.derived_table(&scope.visible_columns()),
            1 => {
                let end = self.expression(Kind::Integer, scope, 0);
                self.aliased(&format!("generate_series(1, {end} % 4)"), &[Kind::Integer])
            }
            _ => {
                let [first, second] = [(); 2].map(|()| self.expression(Kind::Integer, scope, 0));
                self.aliased(&format!("unnest(ARRAY[{first}, {second}]) WITH ORDINALITY"), &[Kind::Integer; 2])
            }
        };
        (format!("LATERAL {item}"), columns)
    }

    fn aliased(&mut self, item: &str, kinds: &[Kind]) -> (String, Vec<Term>) {
        let alias = self.fresh_name("a");
        let names = if item.contains('(') { format!("({})", column_names(kinds.len())) } else { String::new() };
        (format!("{item} {alias}{names}"), Term::columns(&alias, kinds))
    }
}

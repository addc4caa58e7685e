//! Binds the statements of `bind.txt`, and compares what a client would be told with the line that follows each.

use std::collections::BTreeMap;
use std::sync::Arc;

use freshet_expr::Scalar;
use freshet_plan::{ColumnDefault, JoinKind, Names, Relation, Shape, TableRules, UniqueKey, bind};
use freshet_sql::ast::{self, Command, ConstraintKind, Definition, Statement};
use freshet_value::{Column, Error, Id, Result, SqlState};

#[derive(Default)]
struct Tables(BTreeMap<String, Arc<Shape>>);

impl Names for Tables {
    fn relation(&self, name: &ast::Name) -> Result<Arc<Shape>> {
        self.0.get(name.last()).cloned().ok_or_else(|| Error::new(SqlState::UNDEFINED_TABLE, "no such relation"))
    }
}

impl Tables {
    fn create(&mut self, table: &ast::CreateTable) {
        let (mut columns, mut rules) = (Vec::new(), TableRules::default());
        for column in &table.columns {
            let ty = bind::data_type(&column.ty, self).unwrap();
            columns.push(Column { nullable: !column.not_null, ..Column::new(&column.name.text, ty) });
            let serial = column.identity.map(|identity| ColumnDefault::Serial { always: identity.always });
            rules.defaults.push(serial.unwrap_or(ColumnDefault::Value(Scalar::null())));
        }
        for constraint in &table.constraints {
            if let ConstraintKind::PrimaryKey(names) = &constraint.kind {
                let position = |name: &ast::Identifier| columns.iter().position(|column| column.name == name.text);
                let columns = names.iter().filter_map(position).collect();
                rules.keys.push(UniqueKey {
                    name: "key".into(),
                    columns,
                    primary: true,
                    is_deferrable: false,
                    computed: None,
                });
            }
        }
        let primary_key = rules.keys.first().map(|key| key.columns.clone()).unwrap_or_default();
        let (id, name) = (Id::User(self.0.len() as u64), table.name.last().to_owned());
        self.0.insert(
            name.clone(),
            Arc::new(Shape {
                id,
                schema: "public".into(),
                name,
                columns,
                order: Vec::new(),
                primary_key,
                table: Some(rules),
            }),
        );
    }

    /// The types of the parameters, then the columns.
    fn describe(&mut self, text: &str) -> Result<String> {
        let mut parameters = Vec::new();
        let written = |write: freshet_plan::Write| (write.rows, write.returning.into_iter().map(|it| it.0).collect());
        let (relation, columns) = match freshet_sql::parse(text)?.remove(0).statement {
            Statement::Query(query) => {
                bind::query(&query, self, &mut parameters).map(|it| (it.relation, it.columns))?
            }
            Statement::Write(write) => written(bind::write(&write, self, &mut parameters)?),
            Statement::Command(Command::Definition(definition)) => {
                let Definition::CreateTable(table) = &*definition else { panic!("unexpected definition: {text}") };
                self.create(table);
                (Relation::unit(), Vec::new())
            }
            _ => panic!("unexpected statement: {text}"),
        };
        assert!(reads_only_what_exists(&relation, &[]), "{text} gives {relation:?}");
        let parameters = parameters.iter().zip(1..).map(|(ty, number)| format!("${number} {ty}"));
        let columns = columns.iter().map(|column| format!("{} {}", column.name, column.ty));
        Ok(format!("({})", parameters.chain(columns).collect::<Vec<_>>().join(", ")))
    }

    fn outcome(&mut self, text: &str) -> String {
        self.describe(text).unwrap_or_else(|error| format!("{} at {}", error.code, error.position.unwrap_or(0)))
    }
}

/// `outer` has the arities of the rows that enclosing applies visit, the nearest first.
fn reads_only_what_exists(relation: &Relation, outer: &[usize]) -> bool {
    let readable = match relation {
        Relation::Map { .. } => relation.arity(),
        Relation::Apply { input, subquery, .. } => {
            let nested = [&[input.arity()], outer].concat();
            return reads_only_what_exists(input, outer) && reads_only_what_exists(subquery, &nested);
        }
        _ => relation.children().map(Relation::arity).sum(),
    };
    let is_missing = |part: &Scalar| match part {
        Scalar::Column(column) => *column >= readable,
        Scalar::Outer { level, column, .. } => outer.get(*level).is_none_or(|arity| column >= arity),
        _ => false,
    };
    !relation.has_scalar(|scalar| scalar.contains(&is_missing))
        && relation.children().all(|child| reads_only_what_exists(child, outer))
}

#[test]
fn statements_are_described_as_postgresql_describes_them() {
    let mut tables = Tables::default();
    let mut lines = include_str!("bind.txt").lines().filter(|line| !line.is_empty() && !line.starts_with("--"));
    while let Some(statement) = lines.next() {
        assert_eq!(Some(tables.outcome(statement).as_str()), lines.next().map(str::trim), "{statement}");
    }
}

#[test]
fn lateral_without_a_reference_is_a_join() {
    let query = freshet_sql::parse_query("SELECT * FROM (VALUES (1)) a LEFT JOIN LATERAL (VALUES (2)) b ON true");
    let relation = bind::query(&query.unwrap(), &Tables::default(), &mut Vec::new()).unwrap().relation;
    assert!(matches!(relation, Relation::Join { kind: JoinKind::Left, .. }), "{relation:?}");
}

#[test]
fn repeated_operands_do_not_multiply() {
    let nested = (0..25).fold("b".to_owned(), |inner, _| format!("nullif({inner}, false)"));
    let query = freshet_sql::parse_query(&format!("SELECT {nested} FROM (VALUES (true)) v (b)")).unwrap();
    let mut nodes = 0;
    let relation = bind::query(&query, &Tables::default(), &mut Vec::new()).unwrap().relation;
    relation.visit_scalars(0, &mut |_, _| nodes += 1);
    assert!(nodes < 5000, "{nodes} nodes");
    let error =
        bind::scalar(&freshet_sql::parse_expression(&nested.replace('b', "true")).unwrap(), "", &[], None, "CHECK");
    assert_eq!(error.unwrap_err().code, SqlState::STATEMENT_TOO_COMPLEX);
}

#[test]
fn limits_are_refused() {
    let code = |text: String| Tables::default().describe(&text).unwrap_err().code;
    let list = |item: &str, count| vec![item; count].join(", ");
    assert_eq!(code(format!("SELECT {}", list("1", bind::MAX_COLUMNS + 1))), SqlState::TOO_MANY_COLUMNS);
    assert_eq!(
        code(format!("SELECT {}", list("(SELECT 1)", bind::MAX_RELATIONS + 1))),
        SqlState::STATEMENT_TOO_COMPLEX
    );
    assert_eq!(code(format!("SELECT 1 GROUP BY CUBE ({})", list("1", 13))), SqlState::STATEMENT_TOO_COMPLEX);
}

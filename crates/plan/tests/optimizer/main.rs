//! Plans of telling queries, as snapshots, and what the server asks of a plan.

mod catalog;

use catalog::Catalog;
use freshet_plan::{
    DataflowOperator, KeyReads, Plan, QueryOperator, QueryPlan, Target, explain, plan_dataflow, plan_query,
};
use freshet_sql::ast::ExplainStage;
use freshet_value::{Datum, Row, SqlState};

fn shop() -> Catalog {
    let mut catalog = Catalog::default();
    catalog.create("CREATE TABLE customers (id int PRIMARY KEY, name text, region int)", 10_000);
    catalog.create("CREATE TABLE regions (id int PRIMARY KEY, name text)", 10);
    catalog.create("CREATE TABLE orders (id int PRIMARY KEY, customer int, total numeric, at timestamp)", 1_000_000);
    catalog.create("CREATE VIEW revenue AS SELECT customer, sum(total) AS total FROM orders GROUP BY customer", 0);
    catalog
}

fn indexed_shop() -> Catalog {
    let mut catalog = shop();
    catalog.create(
        "CREATE INDEX newest_orders ON orders (customer, at DESC);
         CREATE INDEX orders_by_customer ON orders (customer);
         CREATE INDEX customers_by_id ON customers (id);
         CREATE INDEX customers_by_region ON customers (region);
         CREATE INDEX regions_by_id ON regions (id);
         CREATE INDEX revenue_by_customer ON revenue (customer)",
        0,
    );
    catalog
}

/// Each query, followed by its physical plan.
fn plans(catalog: &Catalog, target: Target, queries: &[&str]) -> String {
    let plan = |text| explain(catalog.bind(text).unwrap(), target, ExplainStage::Physical, catalog).unwrap();
    queries.iter().map(|text| format!("> {text}\n{}\n", plan(text))).collect()
}

fn one_shot(catalog: &Catalog, text: &str) -> QueryPlan {
    plan_query(catalog.bind(text).unwrap(), catalog).unwrap()
}

#[test]
fn lookups() {
    let queries = [
        "SELECT name FROM customers WHERE id IN (1, $1)",
        "SELECT name FROM customers WHERE id = ANY ($1)",
        "SELECT * FROM revenue WHERE customer = 7",
        "SELECT id FROM orders WHERE customer = 7 AND at >= '2026-01-01' ORDER BY at LIMIT 3",
        "SELECT min(at), max(at) FROM orders WHERE customer = 7",
        "SELECT o.id, c.name FROM customers c JOIN orders o ON o.customer = c.id WHERE o.id = 5",
        "SELECT (SELECT at FROM orders WHERE customer = c AND at >= $2 ORDER BY at DESC LIMIT 1) FROM unnest($1::int[]) c",
        "SELECT o.id FROM customers c, LATERAL (SELECT * FROM orders WHERE customer = c.id ORDER BY at DESC LIMIT $1) o",
    ];
    insta::assert_snapshot!(plans(&indexed_shop(), Target::OneShot, &queries));
}

#[test]
fn joins_and_filters() {
    let queries = [
        "SELECT o.id FROM orders o, regions r, customers c WHERE o.customer = c.id AND c.region = r.id AND r.name = 'EU'",
        "SELECT o.id FROM customers c LEFT JOIN orders o ON o.customer = c.id WHERE o.total > 9 AND c.id > 5",
        "SELECT o.id FROM orders o LEFT JOIN customers c ON o.customer = c.id",
        "SELECT o.id FROM orders o, customers c \
         WHERE (customer = c.id AND total < 1 AND region < 2) OR (customer = c.id AND total > 9 AND region > 8)",
        "SELECT q.share FROM (SELECT customer, 100 / total AS share FROM orders) q JOIN customers c ON customer = c.id",
        "SELECT * FROM revenue WHERE total = (SELECT max(total) FROM revenue)",
    ];
    insta::assert_snapshot!(plans(&shop(), Target::OneShot, &queries));
}

#[test]
fn subqueries() {
    let queries = [
        "SELECT id FROM customers c WHERE NOT EXISTS (SELECT FROM orders WHERE customer = c.id)",
        "SELECT id, (SELECT count(*) FROM orders WHERE customer = c.id) FROM customers c",
        "SELECT id, (SELECT total FROM orders WHERE customer = c.id) FROM customers c",
        "SELECT (SELECT max(o.total::text || p.id) FROM orders p WHERE p.total < o.total) FROM orders o",
        "SELECT (SELECT id FROM orders WHERE total > n LIMIT 1) FROM generate_series(1, 200) n",
        "SELECT region, count(DISTINCT name) FROM customers GROUP BY region",
    ];
    insta::assert_snapshot!(plans(&shop(), Target::OneShot, &queries));
}

#[test]
fn dataflows() {
    let queries = [
        "SELECT o.id, c.name FROM orders o LEFT JOIN customers c ON o.customer = c.id ORDER BY 1",
        "SELECT c.id FROM customers c WHERE EXISTS (SELECT FROM orders o WHERE customer = c.id AND o.id > region)",
        "SELECT o.id, r.name FROM orders o JOIN customers c ON o.customer = c.id JOIN regions r ON c.region = r.id",
        "SELECT id FROM orders WHERE total > 0 AND mz_now() BETWEEN at AND at + interval '5 minutes'",
        "WITH RECURSIVE n (i) AS (SELECT 1 UNION SELECT r FROM n, (SELECT region, max(id) r FROM customers GROUP BY 1) c \
         WHERE region = i) SELECT * FROM n",
        "SELECT c.id, o.id FROM customers c LEFT JOIN orders o ON customer = c.id AND total > 9",
        "SELECT id, hop FROM (VALUES (1), (2)) hops (hop), orders WHERE id > hop",
        "SELECT id FROM orders WHERE (date_trunc('day', at), total) IN \
         (SELECT date_bin('1 day', at, '2000-01-01'), max(total * 2) FROM orders GROUP BY 1)",
    ];
    insta::assert_snapshot!(plans(&indexed_shop(), Target::Dataflow, &queries));
}

#[test]
fn stages() {
    let catalog = shop();
    let query =
        catalog.bind("SELECT name FROM customers WHERE id IN (SELECT customer FROM revenue WHERE total > 2 * 5)");
    let stage =
        |stage| format!("{stage:?}:\n{}", explain(query.clone().unwrap(), Target::Dataflow, stage, &catalog).unwrap());
    insta::assert_snapshot!(
        [ExplainStage::Raw, ExplainStage::Decorrelated, ExplainStage::Optimized].map(stage).join("\n")
    );
}

#[test]
fn a_dataflow_depends_only_on_its_sources_and_the_clock() {
    let catalog = shop();
    let relation = |text| catalog.bind(text).unwrap().into_relation();
    for text in [
        "SELECT now() FROM orders",
        "SELECT id FROM orders WHERE random() < 0.5",
        "SELECT mz_now() FROM orders",
        "SELECT id FROM orders WHERE mz_now() <> total",
        "SELECT id FROM orders WHERE mz_now() < total OR id = 1",
        "SELECT id FROM orders WHERE id = $1",
        "SELECT (SELECT max(n) FROM (SELECT count(*) OVER (ROWS o.id PRECEDING) n FROM regions) q) FROM orders o",
    ] {
        let error = plan_dataflow(relation(text), &catalog).unwrap_err();
        assert_eq!(error.code, SqlState::FEATURE_NOT_SUPPORTED, "{text}");
    }
    let mut bound = relation("SELECT id FROM orders WHERE id = $1 AND mz_now() < total");
    bound.bind_parameters(&Row::from_iter([Datum::Int(1)]));
    assert!(plan_dataflow(bound, &catalog).unwrap().reads_clock());
}

#[test]
fn reads_by_key_are_told_from_scans() {
    let catalog = shop();
    let summary = |text| {
        let plan = one_shot(&catalog, text);
        let ranges = |reads| if let KeyReads::Ranges(ranges) = reads { Some(ranges.len()) } else { None };
        (plan.key_reads().into_values().map(ranges).collect::<Vec<_>>(), plan.is_trivial(&catalog))
    };
    assert_eq!(summary("SELECT 1"), (vec![], true));
    assert_eq!(summary("SELECT sum(total) FROM orders WHERE id IN (1, 2)"), (vec![Some(2)], true));
    assert_eq!(summary("SELECT * FROM orders WHERE id > 1"), (vec![Some(1)], false));
    assert_eq!(summary("SELECT * FROM orders ORDER BY id LIMIT 1"), (vec![None], true));
    assert_eq!(summary("SELECT max(id) FROM orders"), (vec![None], true));
    assert_eq!(summary("SELECT * FROM orders ORDER BY id LIMIT 5000"), (vec![None], false));
    let lookup_join = "SELECT * FROM orders o JOIN customers c ON customer = c.id WHERE o.id = 1";
    assert_eq!(summary(lookup_join), (vec![None, Some(1)], false));
}

#[test]
fn plans_grow_with_their_definitions_and_not_with_their_expansion() {
    let mut catalog = shop();
    catalog.create("CREATE VIEW v0 AS SELECT id AS a, region AS b FROM customers", 0);
    for (below, level) in (0..40).zip(1..) {
        let query = format!("SELECT x.a + x.a AS a, y.b FROM v{below} x JOIN v{below} y ON x.b = y.a");
        catalog.create(&format!("CREATE VIEW v{level} AS {query}"), 0);
    }
    let mut joins = 0;
    one_shot(&catalog, "SELECT * FROM v40 WHERE a = 1")
        .visit(&mut |plan| joins += usize::from(matches!(plan, Plan::Own(QueryOperator::Join(_)))));
    assert_eq!(joins, 40);
}

#[test]
fn a_shuffled_chain_of_joins_has_no_cross_product() {
    let check = || {
        let catalog = shop();
        let tables: Vec<_> = (0..64).map(|at| format!("customers t{}", at * 37 % 64)).collect();
        let links: Vec<_> = (1..64).map(|at| format!("t{}.region = t{at}.id", at - 1)).collect();
        let query =
            catalog.bind(&format!("SELECT 1 FROM {} WHERE {}", tables.join(", "), links.join(" AND "))).unwrap();
        let mut keys = Vec::new();
        plan_dataflow(query.into_relation(), &catalog).unwrap().visit(&mut |plan| {
            if let Plan::Own(DataflowOperator::Join(join)) = plan {
                keys.push(join.left.key.len());
            }
        });
        assert_eq!(keys, [1; 63]);
    };
    // A test's own stack is far smaller than a session's.
    std::thread::Builder::new().stack_size(64 << 20).spawn(check).unwrap().join().unwrap();
}

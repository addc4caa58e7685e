//! Other people's clients, unchanged. Each program here must print the same for Freshet as for PostgreSQL.

mod tokio_example;
pub mod tools;

use std::process::Command;

use freshet_catalog::builtin::postgres;

use self::tools::{interpreter, run};
use crate::support::{Freshet, Postgres, Session, sql_examples};

const PAGE: &str = include_str!("../../docs/connecting.md");

fn agrees_with_postgres(language: &str, program: &str) {
    let (server, oracle) = (Freshet::start(), Postgres::start());
    oracle.connect().run("CREATE ROLE freshet SUPERUSER LOGIN");
    oracle.connect().run("CREATE DATABASE freshet OWNER freshet");
    let [got, expected] = [server.address(), oracle.address()].map(|address| {
        Session::connect(address, "freshet").unwrap().run(include_str!("schema.sql"));
        run(&mut interpreter(language), address, program)
    });
    assert!(!expected.is_empty());
    for (got, expected) in got.lines().zip(expected.lines()) {
        assert_eq!(got, expected);
    }
    assert_eq!(got, expected);
}

/// The blocks in `language` under a heading of the page, directed at `server`.
fn examples(heading: &str, language: &str, server: &Freshet) -> Vec<String> {
    let section = PAGE.split("\n## ").find(|section| section.starts_with(heading)).unwrap();
    let blocks = section.split("```").filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n'));
    let blocks: Vec<_> = blocks.map(|block| block.replace("127.0.0.1:6875", &server.address().to_string())).collect();
    assert!(!blocks.is_empty());
    blocks
}

#[test]
fn psql_describes_objects() {
    agrees_with_postgres("psql", include_str!("describe.psql"));
}

#[test]
fn psql_lists_what_differs_from_postgres() {
    let server = Freshet::start();
    server.connect().run(include_str!("schema.sql"));
    server.connect().run("INSERT INTO item (name) VALUES ('rope')");
    for (command, expected) in [
        (r"\l+", "freshet|freshet|UTF8|C.UTF-8|C.UTF-8||libc|"),
        (r"\du", "freshet|Superuser"),
        (r"\dn", "mz_catalog|freshet"),
        (r"\dp item", "clerks=ar/freshet"),
        (r"\dt+", " bytes|What is for sale."),
        (r"\d+ cheap", "FROM public.item WHERE price < 5;"),
        (r"\d mz_catalog.mz_clusters", "replication_factor|integer"),
    ] {
        let shown = run(interpreter("psql").arg("--no-align"), server.address(), command);
        assert!(shown.contains(expected), "{command}:\n{shown}");
    }
}

#[test]
fn every_computed_relation_is_read_in_both_formats() {
    let server = Freshet::start();
    let mut session = server.connect();
    session.run(include_str!("schema.sql"));
    session.run("DECLARE listed CURSOR WITH HOLD FOR SELECT");
    let mut holder = server.connect();
    holder.run("CREATE TABLE held (id int PRIMARY KEY)");
    holder.run("BEGIN; INSERT INTO held VALUES (1)");
    for relation in postgres::relations() {
        let schema = session.rows(&format!("SELECT name FROM mz_schemas WHERE id = '{}'", relation.schema)).remove(0);
        let query = format!("TABLE {schema}.{}", relation.name);
        let (text, binary) = (session.rows(&query), session.client().query(&query, &[]).unwrap());
        assert_eq!((text.is_empty(), text.len()), (relation.is_empty(), binary.len()), "{query}");
    }
}

#[test]
fn python_drivers_work() {
    agrees_with_postgres("python", include_str!("drivers.py"));
}

#[test]
fn sqlalchemy_and_pandas_work() {
    agrees_with_postgres("python", include_str!("reflection.py"));
}

#[test]
fn django_migrates() {
    agrees_with_postgres("python", include_str!("django_project.py"));
}

#[test]
fn alembic_migrates() {
    agrees_with_postgres("python", include_str!("alembic_project.py"));
}

#[test]
fn adbc_works() {
    agrees_with_postgres("python", include_str!("arrow.py"));
}

#[test]
fn node_postgres_works() {
    agrees_with_postgres("js", include_str!("driver.js"));
}

#[test]
fn jdbc_works() {
    agrees_with_postgres("java", include_str!("Metadata.java"));
}

#[test]
fn the_examples_of_connecting_run() {
    let server = Freshet::start();
    let mut session = server.connect();
    sql_examples(PAGE).for_each(|example| session.run(example));
    for (heading, language) in [("psql", "sh"), ("Python", "python"), ("Node.js", "js"), ("Java", "java")] {
        for example in examples(heading, language, &server) {
            assert_eq!(run(&mut interpreter(language), server.address(), &example).trim(), "19.99", "{example}");
            session.run("TRUNCATE orders");
        }
    }
    assert_eq!(examples("Rust", "rust", &server), [include_str!("tokio_example.rs")]);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let url = format!("postgresql://freshet@{}/freshet", server.address());
    assert_eq!(runtime.block_on(tokio_example::total(&url)).unwrap(), "19.99");
}

#[test]
fn pgbench_keeps_its_books() {
    let server = Freshet::start();
    run(&mut interpreter("sh"), server.address(), &examples("pgbench", "sh", &server)[0]);
    for (mode, script) in [("extended", "tpcb-like"), ("prepared", "tpcb-like"), ("prepared", "select-only")] {
        let arguments = ["--no-vacuum", "--transactions", "5", "--protocol", mode, "--builtin", script];
        run(Postgres::tool("pgbench").args(arguments), server.address(), "");
    }
    let books = "SELECT count(*), sum(delta) = (SELECT sum(abalance) FROM pgbench_accounts),
        sum(delta) = (SELECT sum(bbalance) FROM pgbench_branches) FROM pgbench_history";
    assert_eq!(server.connect().rows(books), ["50 | t | t"]);
}

#[test]
fn dbt_builds_and_deploys_the_example() {
    let (server, project) = (Freshet::start(), tempfile::tempdir().unwrap());
    let original = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/dbt/.");
    assert!(Command::new("cp").arg("-R").arg(original).arg(project.path()).status().unwrap().success());
    let dbt = |commands: &str| {
        let mut python = interpreter("python");
        python.env("PGUSER", "builder");
        run(
            python.args(["-c", include_str!("dbt_commands.py")]).current_dir(project.path()),
            server.address(),
            commands,
        )
    };
    let [build, deploy] = examples("dbt", "sh", &server).try_into().unwrap();
    let (mut session, revenue) = (server.connect(), "SELECT name, cents FROM shop.revenue ORDER BY 1");

    // The adapter checks more when it is no superuser.
    session.run("CREATE USER builder; GRANT CREATECLUSTER ON SYSTEM TO builder");
    session.run("GRANT CREATE ON DATABASE freshet TO builder");
    dbt(&build);
    session.run("INSERT INTO shop_raw.orders VALUES (5, 2, 1, 'paid')");
    assert_eq!(session.rows(revenue), ["Harbour Books | 2499", "Hill Bakery | 1251"]);
    let documented = std::fs::read_to_string(project.path().join("target/catalog.json")).unwrap();
    assert!(documented.contains("The key of the index."), "{documented}");

    let model = project.path().join("models/paid_orders.sql");
    std::fs::write(&model, std::fs::read_to_string(&model).unwrap().replace("= 'paid'", "<> 'paid'")).unwrap();
    session.run("CREATE ROLE analyst; GRANT USAGE ON SCHEMA shop TO analyst; GRANT USAGE ON CLUSTER shop TO analyst");
    dbt(&deploy);
    assert_eq!(session.rows(revenue), ["Hill Bakery | 800"]);
    assert_eq!(session.rows("SHOW INDEXES ON shop.revenue").len(), 1);
    assert_eq!(session.rows("SELECT name FROM mz_clusters WHERE name LIKE 'shop%'"), ["shop"]);
    let granted =
        "SELECT has_schema_privilege('analyst', 'shop', 'USAGE'), has_cluster_privilege('analyst', 'shop', 'USAGE')";
    assert_eq!(session.rows(granted), ["t | t"]);
}

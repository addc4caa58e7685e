//! The extended protocol, COPY, cancel and notices, through an ordinary driver.

use std::io::{Read, Write};
use std::sync::mpsc;
use std::thread;

use postgres::NoTls;
use postgres::error::{ErrorPosition, SqlState};
use postgres::types::Type;

use crate::support::{Freshet, Postgres, Session, eventually};

#[test]
fn parameters_get_their_types_from_the_statement() {
    let server = Freshet::start();
    let mut client = server.driver().connect(NoTls).unwrap();
    client.batch_execute("CREATE TABLE notes (id int8 PRIMARY KEY, tags text[], score float4)").unwrap();
    let insert = client.prepare("INSERT INTO notes VALUES ($1, $2, $3) RETURNING id + 1").unwrap();
    assert_eq!(insert.params(), [Type::INT8, Type::TEXT_ARRAY, Type::FLOAT4]);
    let tags = vec!["a'b", "水"];
    assert_eq!(client.query_one(&insert, &[&7i64, &tags, &None::<f32>]).unwrap().get::<_, i64>(0), 8);

    let select = client.prepare("SELECT * FROM notes WHERE id = $1").unwrap();
    client.batch_execute("CREATE INDEX ON notes (id)").unwrap();
    assert_eq!(client.query_one(&select, &[&7i64]).unwrap().get::<_, Vec<&str>>(1), tags);
    client.batch_execute("ALTER TABLE notes ADD body text").unwrap();
    assert_eq!(client.query(&select, &[&7i64]).unwrap_err().code(), Some(&SqlState::FEATURE_NOT_SUPPORTED));
}

#[test]
fn portals_give_their_rows_a_few_at_a_time() {
    let server = Freshet::start();
    let mut client = server.driver().connect(NoTls).unwrap();
    let mut transaction = client.transaction().unwrap();
    let portals = [5, 2].map(|last: i32| transaction.bind("SELECT generate_series(1, $1)", &[&last]).unwrap());
    let mut take = |portal: usize| -> Vec<i32> {
        transaction.query_portal(&portals[portal], 2).unwrap().iter().map(|row| row.get(0)).collect()
    };
    assert_eq!([0, 1, 0, 1, 0].map(&mut take), [vec![1, 2], vec![1, 2], vec![3, 4], vec![], vec![5]]);
}

#[test]
fn an_error_points_at_a_character_in_either_protocol() {
    let server = Freshet::start();
    let mut client = server.driver().connect(NoTls).unwrap();
    for (sql, position) in [("SELECT '水', nothing", 13), ("CREATE VIEW é AS SELECT nothing", 25)] {
        for error in [client.batch_execute(sql).unwrap_err(), client.execute(sql, &[]).unwrap_err()] {
            assert_eq!(error.as_db_error().unwrap().position(), Some(&ErrorPosition::Original(position)), "{sql}");
        }
    }
}

#[test]
fn copy_loads_all_of_its_rows_or_none() {
    let server = Freshet::start();
    let mut client = server.driver().connect(NoTls).unwrap();
    client.batch_execute("CREATE TABLE people (id serial PRIMARY KEY, name text NOT NULL, age int DEFAULT 1)").unwrap();
    let mut load = |data: &str| {
        let mut writer = client.copy_in("COPY people (name) FROM STDIN CSV HEADER").unwrap();
        writer.write_all(data.as_bytes()).unwrap();
        writer.finish()
    };
    assert_eq!(load("name\r\n\"a,\"\"b\"\"\"\r\n\"\"").unwrap(), 2);
    let error = load("name\nc\n\n").unwrap_err();
    assert_eq!(error.code(), Some(&SqlState::NOT_NULL_VIOLATION));
    assert!(error.as_db_error().unwrap().where_().unwrap().contains("line 3"));

    let mut copied = String::new();
    client.copy_out("COPY (TABLE people ORDER BY id) TO STDOUT").unwrap().read_to_string(&mut copied).unwrap();
    assert_eq!(copied, "1\ta,\"b\"\t1\n2\t\t1\n");
}

#[test]
fn copy_filters_freezes_and_recodes_as_postgres_does() {
    let (server, oracle) = (Freshet::start(), Postgres::start());
    let servers: [&dyn Fn() -> Session; 2] = [&|| server.connect(), &|| oracle.connect()];
    let [ours, theirs] = servers.map(|connect| {
        let mut session = connect();
        session.run("CREATE TABLE t (k int NOT NULL, v text DEFAULT '水')");
        let code = |error: postgres::Error| error.code().unwrap().code().to_owned();
        let loads: [(&str, &str, &[u8]); 5] = [
            ("BEGIN; TRUNCATE t", "t FROM STDIN (FREEZE)", b"1\ta\n"),
            ("", "t FROM STDIN (FREEZE false, ENCODING 'WIN1252')", b"2\t\x80\xe9\n"),
            ("", "t FROM STDIN CSV ENCODING 'LATIN9'", b"3,\xa4\n"),
            ("", "t (k) FROM STDIN WHERE k > 4 AND t.v = '水'", b"4\n5\n\\N\n"),
            ("", "t FROM STDIN WHERE 1 / k > 0", b"0\ta\n"),
        ];
        let loaded = loads.map(|(before, copy, data)| {
            let mut session = connect();
            session.run(before);
            let mut writer = session.client().copy_in(&format!("COPY {copy}")).unwrap();
            writer.write_all(data).unwrap();
            writer.finish().map_err(code).inspect(|_| session.run("COMMIT"))
        });
        let written = ["k < 5", "k = 5"].map(|rows| {
            let copy = format!("COPY (SELECT * FROM t WHERE {rows} ORDER BY k) TO STDOUT (ENCODING 'WIN1252')");
            let mut data = Vec::new();
            let read = session.client().copy_out(&copy).ok().and_then(|mut it| it.read_to_end(&mut data).ok());
            read.map(|_| data)
        });
        (loaded, written)
    });
    assert_eq!(ours, theirs);
    assert_eq!(ours.1, [Some(b"1\ta\n2\t\x80\xe9\n3\t\x80\n".to_vec()), None]);

    // Through psql: the driver may lose its connection, and the error, when a COPY is refused before it begins.
    for (user, address) in [("freshet", server.address()), ("postgres", oracle.address())] {
        for (copy, code) in [("(FREEZE)", "55000"), ("WHERE count(*) > 0", "42803")] {
            let mut psql = Postgres::tool("psql");
            psql.args(["-X", "-v", "VERBOSITY=sqlstate", "-c", &format!("COPY t FROM STDIN {copy}")]);
            let refusal = psql.arg(format!("postgres://{user}@{address}/{user}")).output().unwrap().stderr;
            assert_eq!(String::from_utf8(refusal).unwrap(), format!("ERROR:  {code}\n"), "{user}: {copy}");
        }
    }
}

#[test]
fn a_cancel_ends_a_query_or_a_subscription_but_not_the_session() {
    let server = Freshet::start();
    let mut client = server.driver().connect(NoTls).unwrap();
    for endless in ["SELECT count(*) FROM generate_series(1, 1e15::int8)", "SUBSCRIBE (SELECT 1)"] {
        let token = client.cancel_token();
        let error = thread::scope(|scope| {
            let running = scope.spawn(|| client.batch_execute(endless).unwrap_err());
            eventually("the statement is cancelled", || {
                token.cancel_query(NoTls).unwrap();
                running.is_finished().then_some(())
            });
            running.join().unwrap()
        });
        assert_eq!(error.code(), Some(&SqlState::QUERY_CANCELED), "{endless}");
    }
    assert_eq!(client.query_one("SELECT 1", &[]).unwrap().get::<_, i32>(0), 1);
}

#[test]
fn hints_get_a_notice() {
    let server = Freshet::start();
    let (sender, notices) = mpsc::channel();
    let mut driver = server.driver();
    driver.notice_callback(move |notice| sender.send(notice.message().to_owned()).unwrap());
    let (mut client, hinted) = (driver.connect(NoTls).unwrap(), "SELECT max(1) OPTIONS (EXPECTED GROUP SIZE = 1)");
    client.batch_execute(&format!("{hinted}; SELECT 1")).unwrap();
    client.query(hinted, &[]).unwrap();
    assert_eq!(notices.try_iter().filter(|notice| notice.starts_with("OPTIONS is ignored")).count(), 2);
}

#[test]
fn ranges_addresses_times_and_paths_have_the_binary_forms_of_postgres() {
    let copy = "COPY (SELECT '(1,5]'::int4range, '(,1.5]'::numrange, 'empty'::daterange, '[2024-01-01Z,)'::tstzrange,
        '10.1.2.3/8'::inet, '2001:db8::/32'::cidr, '12:00:00.5-03:30'::timetz, '$.a[0]'::jsonpath) TO STDOUT (FORMAT binary)";
    let (freshet, postgres) = (Freshet::start(), Postgres::start());
    let [ours, theirs] = [freshet.connect(), postgres.connect()].map(|mut session| {
        let mut bytes = Vec::new();
        session.client().copy_out(copy).unwrap().read_to_end(&mut bytes).unwrap();
        bytes
    });
    assert_eq!(ours, theirs);
}

#[test]
fn a_notice_names_the_index_that_another_cluster_has() {
    let server = Freshet::start();
    server.connect().run("CREATE CLUSTER other SIZE '25cc'; CREATE TABLE t (k int); CREATE INDEX by_k ON t (k)");
    let (sender, notices) = mpsc::channel();
    let mut driver = server.driver();
    driver.options("-c cluster=other").notice_callback(move |notice| sender.send(notice.message().to_owned()).unwrap());
    driver.connect(NoTls).unwrap().batch_execute("SELECT * FROM t WHERE k = 1").unwrap();
    let expected = "index \"by_k\" is in cluster \"default\", so a query on cluster \"other\" cannot use it";
    assert_eq!(notices.try_iter().collect::<Vec<_>>(), [expected]);
}

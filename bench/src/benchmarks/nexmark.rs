//! Nexmark's queries as indexed views, beside hand-typed dbsp circuits. PostgreSQL checks every answer.

use std::sync::Mutex;
use std::{iter, thread};

use freshet_support::{Freshet, Session, setting};

use crate::digest::Digest;
use crate::figure::{Figure, Unit};
use crate::measure::{Effort, geometric_means, is_chosen};
use crate::nexmark::{Dbsp, Piece, QUERIES, Query, SCHEMA, Table, pieces};
use crate::process::{Cost, cores};
use crate::servers::{analytic_postgres, copy_in, enter_cluster, processes_for, without_timeout};

const EVENTS: u32 = 1_000_000;
const BATCH_EVENTS: usize = 100_000;
/// One client parses while the other waits for its sync.
const CLIENTS_PER_CORE: usize = 2;
const ROUNDS: usize = 3;

/// The events in batches, each of which is a transaction.
struct Stream {
    pieces: Vec<Piece>,
    events: usize,
    batch_events: usize,
}

pub fn run(effort: Effort) -> Vec<Figure> {
    let stream = Stream::new(setting("NEXMARK_EVENTS").unwrap_or(effort.count(EVENTS)) as usize);
    let (freshet, postgres, dbsp) = (Freshet::start(), analytic_postgres(), Dbsp::find());
    let mut oracle = without_timeout(postgres.connect());
    oracle.run(&SCHEMA.replace("CREATE TABLE", "CREATE UNLOGGED TABLE"));
    stream.pieces.iter().for_each(|piece| send(&mut oracle, piece, &Table::ALL));
    oracle.run("VACUUM ANALYZE");

    let (mut figures, mut compared) = (Vec::new(), [const { Vec::new() }; 5]);
    for query in QUERIES.iter().filter(|query| is_chosen("NEXMARK_QUERIES", query.number)) {
        let (name, answer) = (format!("q{}, {}", query.number, query.about), Digest::of_query(&mut oracle, query.sql));
        let rate = |seconds: f64| stream.rows(query) as f64 / seconds;
        let in_sql = |hydrates| in_sql(&freshet, &stream, query, answer, hydrates);
        let Some(dbsp) = dbsp.as_ref().filter(|_| Dbsp::has(query)) else {
            let [ours] = effort.rounds(ROUNDS, || [rate(in_sql(false)[0].seconds)]);
            figures.push(Figure::new(name, Unit::PerSecond, &ours));
            continue;
        };
        let in_dbsp = |batch_events| {
            let (cost, digest) = dbsp.run(query, stream.events, batch_events);
            assert_eq!(digest, answer, "dbsp and PostgreSQL disagree on {name}");
            cost
        };
        let measured = effort.rounds(ROUNDS, || {
            let (ours, [stepwise, at_once]) = (in_sql(true), [stream.batch_events, stream.events].map(in_dbsp));
            let theirs = if stepwise.seconds < at_once.seconds { stepwise } else { at_once };
            let [live, stored, their_rate] = [ours[0], ours[1], theirs].map(|cost| rate(cost.seconds));
            [live, stored, their_rate, ours[0].cpu_seconds, theirs.cpu_seconds]
        });
        figures.extend(beside_dbsp(&name, &measured));
        compared.iter_mut().zip(measured).for_each(|(all, values)| all.push(values));
    }
    if !compared[0].is_empty() {
        let name = format!("geometric mean of {} queries", compared[0].len());
        let [live, stored, cpu] = beside_dbsp(&name, &compared.map(|all| geometric_means(&all)));
        figures.extend([live.at_least(1.0), stored, cpu]);
    }
    figures
}

fn beside_dbsp(name: &str, [live, stored, theirs, cpu, their_cpu]: &[Vec<f64>; 5]) -> [Figure; 3] {
    [
        Figure::new(name, Unit::PerSecond, live).beside("dbsp", theirs),
        Figure::new(format!("{name}, from tables"), Unit::PerSecond, stored).beside("dbsp", theirs),
        Figure::new(format!("{name}, CPU"), Unit::Seconds, cpu).beside("dbsp", their_cpu),
    ]
}

/// The cost of streaming the events through the query. If it `hydrates`, then that of computing it from the tables.
fn in_sql(server: &Freshet, stream: &Stream, query: &Query, answer: Digest, hydrates: bool) -> Vec<Cost> {
    let mut session = without_timeout(server.connect());
    let mut clients: Vec<_> = (0..CLIENTS_PER_CORE * cores()).map(|_| server.connect()).collect();
    enter_cluster(&mut session, "auctions", cores(), 1);
    let pids = processes_for(server, "auctions");
    let index = format!("CREATE INDEX kept ON result ({})", query.key);
    let await_result = |session: &mut Session| _ = session.rows("SELECT FROM result LIMIT 1");
    let check = |session: &mut Session| {
        assert_eq!(Digest::of_query(session, "TABLE result"), answer, "Freshet is wrong on q{}", query.number);
    };
    session.run(&format!("{SCHEMA}; CREATE VIEW result AS {}; {index}", query.sql));
    await_result(&mut session);

    let mut costs = vec![Cost::of(&pids, || {
        let pieces = &Mutex::new(stream.pieces.iter());
        thread::scope(|scope| {
            for client in &mut clients {
                let next = || pieces.lock().unwrap().next();
                scope.spawn(move || iter::from_fn(next).for_each(|piece| send(client, piece, query.tables)));
            }
        });
        await_result(&mut session);
    })];
    check(&mut session);
    if hydrates {
        session.run("DROP INDEX kept");
        costs.push(Cost::of(&pids, || {
            session.run(&index);
            await_result(&mut session);
        }));
        check(&mut session);
    }
    session.run("DROP TABLE person, auction, bid CASCADE; DROP CLUSTER auctions");
    costs
}

fn send(session: &mut Session, piece: &Piece, tables: &[Table]) {
    session.run("BEGIN");
    for &table in tables {
        copy_in(session, &format!("COPY {} FROM STDIN (FORMAT binary)", table.name()), &piece.copies[table as usize]);
    }
    session.run("COMMIT");
}

impl Stream {
    /// Rounds `events` down to whole batches.
    fn new(events: usize) -> Self {
        let size = BATCH_EVENTS.min(events / 4);
        Self { pieces: pieces(events / size, size), events: events / size * size, batch_events: size }
    }

    /// How many of the events the query reads.
    fn rows(&self, query: &Query) -> usize {
        self.pieces.iter().flat_map(|piece| query.tables.iter().map(|&table| piece.rows[table as usize])).sum()
    }
}

//! A store in MinIO and PostgreSQL, beside an embedded one. All are on this machine, so no figure has a network in it.

use std::net::Ipv4Addr;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;
use std::time::{Duration, Instant};

use freshet_support::{Freshet, Session, SharedStorage};

use crate::figure::{Figure, Unit};
use crate::measure::{Effort, median_seconds, seconds};
use crate::servers::prepare;

const SCHEMA: &str = "CREATE TABLE events (k int, v text);
    CREATE MATERIALIZED VIEW tally AS SELECT k, count(*) AS n FROM events GROUP BY k; CREATE INDEX ON tally (k)";
/// 1,000 rows, of 100 bytes each.
const BATCH: &str = "INSERT INTO events SELECT g, repeat('x', 96) FROM generate_series(1, 1000) g";
const BATCH_INTERVAL: Duration = Duration::from_millis(100);

pub fn run(effort: Effort) -> Vec<Figure> {
    let storage = SharedStorage::start_on(Ipv4Addr::LOCALHOST, &["fsync=on"]);
    let serve = || Freshet::start_on(|_| {}, &storage.flags("store").each_ref().map(String::as_str));
    let (mut shared, mut embedded) = (serve(), Freshet::start());
    let mut sessions = [shared.connect(), embedded.connect()];
    sessions.iter_mut().for_each(|session| session.run(SCHEMA));
    let [write, embedded_write] = effort.rounds(5, || sessions.each_mut().map(|it| write_time(it, effort.count(1000))));

    let requests_an_hour = |period: Duration, step: &mut dyn FnMut()| {
        let (before, began) = (storage.s3.requests.load(SeqCst), Instant::now());
        for due in (1..).map(|count| BATCH_INTERVAL * count).take_while(|due| *due <= effort.duration(period)) {
            step();
            thread::sleep(due.saturating_sub(began.elapsed()));
        }
        [(storage.s3.requests.load(SeqCst) - before) as f64 * 3600.0 / began.elapsed().as_secs_f64()]
    };
    let idle = requests_an_hour(Duration::from_secs(20), &mut || {});
    let busy = requests_an_hour(Duration::from_secs(60), &mut || sessions[0].run(BATCH));

    let expected = sessions.each_mut().map(tally);
    let mut write_and_read = |server: &Freshet, side: usize| {
        sessions[side] = server.connect();
        sessions[side].run("INSERT INTO events VALUES (0, '')");
        sessions[side].run("DELETE FROM events WHERE v = '' AND k = 0");
        assert_eq!(tally(&mut sessions[side]), expected[side]);
    };
    let [takeover, restart] = effort.rounds(3, || {
        let takeover = thread::scope(|scope| {
            let standby = scope.spawn(serve);
            storage.await_standby();
            seconds(|| {
                shared.kill();
                shared = standby.join().unwrap();
                shared.connect().run("INSERT INTO events VALUES (0, '')");
            })
        });
        write_and_read(&shared, 0);
        let restart = seconds(|| {
            embedded.restart();
            embedded.connect().run("INSERT INTO events VALUES (0, '')");
        });
        write_and_read(&embedded, 1);
        [takeover, restart]
    });
    vec![
        Figure::new("a one-row write, median", Unit::Seconds, &write).beside("embedded", &embedded_write),
        Figure::new("from kill -9 to the standby's first write", Unit::Seconds, &takeover)
            .beside("a restart", &restart),
        Figure::new("S3 requests an hour, idle", Unit::Count, &idle),
        Figure::new("S3 requests an hour, at 10,000 rows a second", Unit::Count, &busy),
    ]
}

fn write_time(session: &mut Session, times: u32) -> f64 {
    let insert = prepare(session, "INSERT INTO events VALUES (1, 'a short note')");
    median_seconds(times, || assert_eq!(session.client().execute(&insert, &[]).unwrap(), 1))
}

fn tally(session: &mut Session) -> Vec<String> {
    let maintained = session.rows("SELECT sum(n) FROM tally");
    assert_eq!(maintained, session.rows("SELECT count(*) FROM events"));
    maintained
}

//! The protocol, over the connections of a service that the test starts.

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use freshet_compute::Service;
use freshet_expr::Context;
use freshet_plan::{QueryPlan, Source};
use freshet_protocol::{
    Answer, Channel, Command, Dataflow, Initial, Launch, Output, Purpose, Query, ReplicaConfig, Report, Tokens,
    await_start, frame,
};
use freshet_value::{Id, Result, SqlState, Timestamp};
use tempfile::TempDir;

use crate::rig::{Catalog, PATIENCE, ascending, config, read};

const INDEX: Id = Id::User(7);
const TIME: Timestamp = Timestamp(5);

fn tokens() -> Tokens {
    Tokens::of_key(b"what both ends know")
}

fn launch(tokens: &Tokens, directory: &TempDir) -> Service {
    let (address, tokens) = (([127, 0, 0, 1], 0).into(), tokens.clone());
    Service::start(Launch { address, tokens, scratch_directory: directory.path().into() }).unwrap()
}

fn connect(tokens: &Tokens, address: SocketAddr, purpose: Purpose) -> Channel {
    let channel = tokens.connect(address, purpose, PATIENCE).unwrap();
    channel.socket().set_read_timeout(Some(PATIENCE)).unwrap();
    channel
}

/// With its control connection.
fn start(workers: usize, directory: &TempDir) -> (Service, Channel) {
    let service = launch(&tokens(), directory);
    let mut control = connect(&tokens(), service.address, Purpose::Control);
    frame::write(&mut control, &config(workers, directory)).unwrap();
    await_start(&control).unwrap();
    (service, control)
}

fn query(plan: QueryPlan, indexes: Vec<(Id, Timestamp)>) -> Query {
    Query {
        plan: Arc::new(plan),
        context: Context::default(),
        time: TIME,
        stored: Vec::new(),
        live_keys: Default::default(),
        indexes,
    }
}

fn ask(service: &Service, plan: QueryPlan, indexes: Vec<(Id, Timestamp)>) -> Channel {
    let mut channel = connect(&tokens(), service.address, Purpose::Queries);
    frame::write(&mut channel, &query(plan, indexes)).unwrap();
    channel
}

fn create_index(sql: &str) -> Vec<Command> {
    let (plan, output) = (Catalog::default().plan(sql), Output::Index { key: ascending(0) });
    let dataflow = Arc::new(Dataflow { output, ..Dataflow::new(INDEX, plan, Context::default()) });
    vec![Command::Create { dataflow, as_of: TIME, inputs: Vec::new(), initial: Initial::Skip, saved: None }]
}

/// The number of rows in each part of the answer.
fn answer(stream: &mut Channel) -> Result<Vec<usize>> {
    let mut parts = Vec::new();
    loop {
        match frame::read(stream)?.unwrap() {
            Answer::Rows(rows) => parts.push(rows.len()),
            Answer::Done(last) => return Ok([parts, vec![last?.len()]].concat()),
        }
    }
}

#[test]
fn a_query_waits_for_its_index_and_the_service_ends_with_the_control_connection() {
    let directory = TempDir::new().unwrap();
    let (service, mut control) = start(2, &directory);
    let mut early = ask(&service, read(Source::Index(INDEX), 1), vec![(INDEX, TIME)]);

    frame::write(&mut control, &create_index("SELECT generate_series(1, 10000)")).unwrap();
    let reports = std::iter::from_fn(|| frame::read::<Vec<Report>>(&mut control).unwrap());
    let report = reports.flatten().find(|report| !matches!(report, Report::Accounts(_)));
    assert!(matches!(report, Some(Report::Progress { dataflow: INDEX, upper: Timestamp(6), .. })));

    let parts = answer(&mut early).unwrap();
    assert!(parts.len() > 1 && parts.iter().sum::<usize>() == 10_000);
    drop(control);
    assert_eq!(service.wait(), Ok(()));
}

#[test]
fn closing_the_connection_cancels_a_query_that_waits_or_runs() {
    let directory = TempDir::new().unwrap();
    let (service, _control) = start(1, &directory);
    let endless = Catalog::default().plan_query("SELECT count(*) FROM generate_series(1, 1000000000000000)");
    for (plan, indexes) in [(read(Source::Index(INDEX), 1), vec![(INDEX, TIME)]), (endless, Vec::new())] {
        let mut stream = ask(&service, plan, indexes);
        stream.socket().shutdown(Shutdown::Write).unwrap();
        assert_eq!(answer(&mut stream).unwrap_err().code, SqlState::QUERY_CANCELED);
    }
}

#[test]
fn a_caller_without_the_token_or_the_key_is_turned_away() {
    let directory = TempDir::new().unwrap();
    let (service, _control) = start(1, &directory);
    for stranger in [
        Tokens { server: "mistaken".into(), ..tokens() },
        Tokens { encryption_key: Some([7; 32]), ..tokens() },
        Tokens { encryption_key: None, ..tokens() },
    ] {
        assert!(stranger.connect(service.address, Purpose::Control, PATIENCE).is_err());
    }
    assert_eq!(answer(&mut ask(&service, Catalog::default().plan_query("SELECT 1"), Vec::new())), Ok(vec![1]));
}

/// Passes connections on to `target`, and adds what they carry to `seen`.
fn relay(target: SocketAddr, seen: &Arc<Mutex<Vec<u8>>>) -> SocketAddr {
    let (listener, seen) = (TcpListener::bind("127.0.0.1:0").unwrap(), seen.clone());
    let address = listener.local_addr().unwrap();
    thread::spawn(move || {
        for caller in listener.incoming().map(|caller| Arc::new(caller.unwrap())) {
            let called = Arc::new(TcpStream::connect(target).unwrap());
            for (from, to) in [(caller.clone(), called.clone()), (called, caller)] {
                let (seen, mut bytes) = (seen.clone(), vec![0; 64 << 10]);
                thread::spawn(move || {
                    while let Ok(count @ 1..) = (&*from).read(&mut bytes) {
                        seen.lock().unwrap().extend(&bytes[..count]);
                        let _ = (&*to).write_all(&bytes[..count]);
                    }
                });
            }
        }
    });
    address
}

#[test]
fn with_a_key_nothing_is_legible_between_the_server_and_a_replica_or_among_its_processes() {
    for tokens in [tokens(), Tokens { encryption_key: None, ..tokens() }] {
        let (directory, seen) = (TempDir::new().unwrap(), Arc::default());
        let services = [(); 2].map(|()| launch(&tokens, &directory));
        let addresses = Vec::from_iter(services.iter().map(|service| relay(service.address, &seen)));
        let (first, mut control) = (addresses[0], connect(&tokens, addresses[0], Purpose::Control));
        frame::write(&mut control, &ReplicaConfig { addresses, ..config(1, &directory) }).unwrap();
        await_start(&control).unwrap();
        // The command has `command`, the exchange `EXCHANGE`, and the scan and the answer `8 rows`.
        let sql =
            "SELECT length(word) || ' rows ' || n FROM (SELECT DISTINCT n, upper(substr('command exchange', 9 + n * 0))
            FROM generate_series(1, 20000) n) made (n, word)";
        frame::write(&mut control, &create_index(sql)).unwrap();
        let mut channel = connect(&tokens, first, Purpose::Queries);
        frame::write(&mut channel, &query(read(Source::Index(INDEX), 1), vec![(INDEX, TIME)])).unwrap();
        assert_eq!(answer(&mut channel).unwrap().iter().sum::<usize>(), 20_000);
        let seen = String::from_utf8_lossy(&seen.lock().unwrap()).into_owned();
        for text in [&tokens.server, "command", "EXCHANGE", "8 rows"] {
            assert_eq!(seen.contains(text), tokens.encryption_key.is_none(), "{text}");
        }
    }
}

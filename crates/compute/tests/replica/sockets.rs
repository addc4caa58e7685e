//! The protocol, over the connections of a service that the test starts.

use std::io::Read;
use std::net::{Shutdown, TcpStream};
use std::sync::Arc;

use freshet_compute::protocol::{Answer, Command, Dataflow, Hello, Initial, Output, Purpose, Query, Report};
use freshet_compute::{Launch, Service, Tokens, await_start, frame};
use freshet_expr::Context;
use freshet_plan::{Plan, Source};
use freshet_value::{Id, Result, SqlState, Timestamp};
use tempfile::TempDir;

use crate::rig::{Catalog, PATIENCE, ascending, config, read};

const INDEX: Id = Id::User(7);
const TIME: Timestamp = Timestamp(5);

/// With its control connection.
fn start(workers: usize, directory: &TempDir) -> (Service, TcpStream) {
    let tokens = Tokens { server: "secret".into(), replica: "answer".into() };
    let launch = Launch { address: ([127, 0, 0, 1], 0).into(), tokens, scratch_directory: directory.path().into() };
    let service = Service::start(launch).unwrap();
    let mut control = connect(&service, Purpose::Control, "secret");
    frame::write(&mut control, &config(workers, directory)).unwrap();
    await_start(&control).unwrap();
    (service, control)
}

fn connect(service: &Service, purpose: Purpose, token: &str) -> TcpStream {
    let mut stream = TcpStream::connect(service.address).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    frame::write(&mut stream, &Hello { token: token.into(), purpose }).unwrap();
    let mut answer = String::new();
    (&stream).take(6).read_to_string(&mut answer).unwrap();
    assert_eq!(answer, if token == "secret" { "answer" } else { "" });
    stream
}

fn ask(service: &Service, plan: Plan, indexes: Vec<(Id, Timestamp)>) -> TcpStream {
    let mut stream = connect(service, Purpose::Queries, "secret");
    let query = Query { plan: Arc::new(plan), context: Context::default(), time: TIME, stored: Vec::new(), indexes };
    frame::write(&mut stream, &query).unwrap();
    stream
}

/// The number of rows in each part of the answer.
fn answer(stream: &mut TcpStream) -> Result<Vec<usize>> {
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

    let (plan, key) = (Catalog::default().plan("SELECT generate_series(1, 10000)"), ascending(0));
    let output = Output::Index { key };
    let dataflow = Arc::new(Dataflow { id: INDEX, plan, context: Context::default(), output, is_echo: false });
    let create = Command::Create { dataflow, as_of: TIME, inputs: Vec::new(), initial: Initial::Skip };
    frame::write(&mut control, &vec![create]).unwrap();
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
    let endless = Catalog::default().plan("SELECT count(*) FROM generate_series(1, 1000000000000000)");
    for (plan, indexes) in [(read(Source::Index(INDEX), 1), vec![(INDEX, TIME)]), (endless, Vec::new())] {
        let mut stream = ask(&service, plan, indexes);
        stream.shutdown(Shutdown::Write).unwrap();
        assert_eq!(answer(&mut stream).unwrap_err().code, SqlState::QUERY_CANCELED);
    }
}

#[test]
fn a_connection_with_the_wrong_token_is_closed() {
    let directory = TempDir::new().unwrap();
    let (service, _control) = start(1, &directory);
    let mut stranger = connect(&service, Purpose::Control, "mistaken");
    assert_eq!(stranger.read(&mut [0]).unwrap(), 0);
    assert_eq!(answer(&mut ask(&service, Catalog::default().plan("SELECT 1"), Vec::new())), Ok(vec![1]));
}

//! Steady load on a full server: every session taken, subscribers that read and some that do not, and views that come
//! and go. What it uses has to level off.

mod clients;
pub mod events;
mod report;
mod subscribers;
mod usage;

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use fastrand::Rng;
use freshet_support::{Freshet, Session, eventually};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

pub use self::report::Report;
use self::usage::Usage;
use crate::server::{Flags, alarms};

const SAMPLES: u32 = 180;
/// Threads that share the ordinary sessions, so that statements overlap.
const POOLS: usize = 4;
/// The sessions that write large rows, that make views, and that forget their transaction.
const SPECIAL_SESSIONS: usize = 3;

#[derive(clap::Parser, Clone, Debug)]
pub struct Options {
    #[arg(long, default_value_t = 1)]
    pub seed: u64,
    #[arg(long, default_value_t = 1800)]
    pub seconds: u64,
    /// Sessions of all kinds
    #[arg(long, default_value_t = 1000)]
    pub connections: usize,
    /// How many of the sessions subscribe
    #[arg(long, default_value_t = 200)]
    pub subscribers: usize,
    /// How many of the subscribers do not read until they have been cut off
    #[arg(long, default_value_t = 10)]
    pub stalled: usize,
    /// Requests a second, of the ordinary sessions together; views come and go at a fiftieth of this
    #[arg(long, default_value_t = 100.0)]
    pub rate: f64,
    #[command(flatten)]
    pub flags: Flags,
}

#[derive(Default)]
struct Counts {
    requests: AtomicU64,
    reconnections: AtomicU64,
    views: AtomicU64,
    changes: AtomicU64,
    bulk_bytes: AtomicU64,
    cut_off: AtomicU64,
    forgotten: AtomicU64,
}

fn count(counter: &AtomicU64, more: usize) {
    counter.fetch_add(more as u64, Ordering::Relaxed);
}

/// What the threads share. Any error but a conflict is a panic.
struct Run<'a> {
    server: &'a Freshet,
    options: &'a Options,
    counts: Counts,
    is_over: AtomicBool,
}

impl Run<'_> {
    /// A full server has room again only a moment after a session has left.
    fn connect(&self) -> Session {
        eventually("the server has room", || match Session::connect(self.server.address(), "freshet") {
            Err(failure) if failure.code == "53300" => None,
            outcome => Some(outcome.unwrap()),
        })
    }

    /// Gives `rate` turns a second, or fewer if they take too long, until the run is over.
    fn turns(&self, rate: f64) -> impl Iterator<Item = usize> {
        let mut due = Instant::now();
        (0..).take_while(move |_| {
            due = Instant::now().max(due + Duration::from_secs_f64(1.0 / rate));
            thread::sleep(due.saturating_duration_since(Instant::now()));
            !self.is_over.load(Ordering::Relaxed)
        })
    }
}

pub fn run(options: &Options) -> Report {
    let server = options.flags.start();
    // Only now, since the server has to see to its own limit.
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).unwrap();
    let run = &Run { server: &server, options, counts: Counts::default(), is_over: AtomicBool::new(false) };
    let mut rng = Rng::with_seed(options.seed);
    run.connect().run(clients::SCHEMA);

    let ordinary = options.connections.checked_sub(options.subscribers + SPECIAL_SESSIONS).filter(|it| *it >= POOLS);
    let ordinary = ordinary.expect("there are more connections than subscribers");
    let pools: Vec<Vec<_>> =
        (0..POOLS).map(|pool| (pool..ordinary).step_by(POOLS).map(|_| run.connect()).collect()).collect();
    let reading = options.subscribers.checked_sub(options.stalled).expect("the stalled are among the subscribers");
    let mut readers: Vec<_> = (0..reading).map(|_| subscribers::Reader::start(run, &mut rng)).collect();

    let mut samples = Vec::new();
    thread::scope(|scope| {
        let mut threads = Vec::new();
        for (sessions, rng) in pools.into_iter().map(|sessions| (sessions, rng.fork())) {
            threads.push(scope.spawn(move || clients::request(run, sessions, options.rate / POOLS as f64, rng)));
        }
        let (readers, for_views, for_readers) = (&mut readers, rng.fork(), rng.fork());
        threads.push(scope.spawn(move || clients::make_views(run, for_views)));
        threads.push(scope.spawn(move || clients::forget_transactions(run)));
        threads.push(scope.spawn(move || subscribers::stall(run)));
        threads.push(scope.spawn(move || subscribers::read(run, readers, for_readers)));
        for _ in run.turns(f64::from(SAMPLES) / options.seconds as f64).take(SAMPLES as usize) {
            if threads.iter().any(|thread| thread.is_finished()) {
                break;
            }
            samples.push(Usage::of(&server));
        }
        run.is_over.store(true, Ordering::Relaxed);
    });
    let mut session = run.connect();
    readers.iter_mut().for_each(|reader| reader.catch_up(&mut session));
    Report::new(options, &run.counts, samples, alarms(&server.log()))
}

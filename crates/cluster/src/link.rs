//! Keeps one replica running: starts it, listens to it, and starts it again when it ends.

use std::io::BufReader;
use std::net::TcpStream;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use freshet_compute::protocol::{Command, Hello, Report};
use freshet_compute::{Tokens, frame};
use freshet_value::Result;
use parking_lot::{Condvar, Mutex};

use crate::outbox::Outbox;
use crate::{Endpoint, Enforcement, Exit, Instance, Orchestrator, ReplicaSpec};

const FIRST_BACKOFF: Duration = Duration::from_millis(50);
const MAX_BACKOFF: Duration = Duration::from_secs(10);
/// A replica that lived this long is not in a crash loop.
const STABLE_LIFE: Duration = Duration::from_secs(60);

pub enum LinkEvent {
    Online(Online),
    Reports(Vec<Report>),
    /// The connection has ended. Comes before `Ended`, which waits for the process.
    Lost,
    /// The process is gone, and will write no more blobs under this name.
    Ended {
        exit: Exit,
        writer_name: String,
    },
}

/// One life of a replica.
pub struct Online {
    pub pid: u32,
    pub enforcement: Enforcement,
    pub endpoint: Arc<Endpoint>,
    outbox: Arc<Outbox>,
}

impl Online {
    /// Never blocks. If the replica is too far behind, it is restarted instead.
    pub fn send(&self, commands: Vec<Command>) {
        self.outbox.send(commands);
    }

    pub fn restart(&self) {
        self.outbox.close();
    }
}

/// Dropping it stops the replica, without waiting.
pub struct Link {
    control: Arc<Control>,
    thread: Option<JoinHandle<()>>,
}

#[derive(Default)]
struct Control {
    state: Mutex<ControlState>,
    woken: Condvar,
}

#[derive(Default)]
struct ControlState {
    stopped: bool,
    outbox: Option<Arc<Outbox>>,
}

impl Link {
    /// `events` is called on the link's own thread.
    pub fn start(
        orchestrator: Arc<dyn Orchestrator>,
        spec: ReplicaSpec,
        events: impl Fn(LinkEvent) + Send + 'static,
    ) -> Result<Self> {
        let control = Arc::<Control>::default();
        let shared = control.clone();
        let builder = thread::Builder::new().name(format!("link {}", spec.id));
        let thread = builder.spawn(move || supervise(&*orchestrator, &spec, &shared, &events))?;
        Ok(Self { control, thread: Some(thread) })
    }

    /// Cuts a back-off short, because what made the replica fail may be gone.
    pub fn retry_now(&self) {
        self.control.woken.notify_one();
    }

    /// Stops the replica, and waits until it is gone.
    pub fn join(mut self) {
        let thread = self.thread.take();
        drop(self);
        if thread.is_some_and(|thread| thread.join().is_err()) {
            tracing::error!("a replica's link panicked");
        }
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        let mut state = self.control.state.lock();
        state.stopped = true;
        state.outbox.iter().for_each(|outbox| outbox.close());
        self.control.woken.notify_one();
    }
}

fn supervise(orchestrator: &dyn Orchestrator, spec: &ReplicaSpec, control: &Control, events: &dyn Fn(LinkEvent)) {
    let mut backoff = FIRST_BACKOFF;
    loop {
        let began = Instant::now();
        let writer_name = format!("{}_{}", spec.id, random_hex::<6>());
        let tokens = Tokens { server: random_hex::<16>(), replica: random_hex::<16>() };
        let exit = match orchestrator.start(spec, &writer_name, &tokens) {
            Ok(instance) => {
                if let Err(error) = listen(&*instance, tokens, control, events) {
                    tracing::warn!(replica = %spec.id, "{error}");
                }
                events(LinkEvent::Lost);
                let overflowed = control.state.lock().outbox.take().is_some_and(|outbox| outbox.overflowed());
                let exit = instance.stop();
                if overflowed { Exit::FellBehind } else { exit }
            }
            Err(error) => {
                tracing::error!(replica = %spec.id, "cannot start: {error}");
                Exit::FailedToStart
            }
        };
        events(LinkEvent::Ended { exit, writer_name });

        backoff = if began.elapsed() > STABLE_LIFE { FIRST_BACKOFF } else { backoff };
        let mut state = control.state.lock();
        if !state.stopped {
            tracing::warn!(replica = %spec.id, reason = exit.name(), "restarting in {backoff:?}");
            control.woken.wait_for(&mut state, backoff);
        }
        if state.stopped {
            return;
        }
        backoff = MAX_BACKOFF.min(backoff * 2);
    }
}

/// Passes reports on until the connection ends.
fn listen(instance: &dyn Instance, tokens: Tokens, control: &Control, events: &dyn Fn(LinkEvent)) -> Result<()> {
    let mut socket = TcpStream::connect(instance.address())?;
    socket.set_nodelay(true)?;
    frame::write(&mut socket, &Hello::Control { token: tokens.server.clone() })?;
    let outbox = Arc::new(Outbox::new(socket.try_clone()?));
    {
        let mut state = control.state.lock();
        if state.stopped {
            return Ok(());
        }
        state.outbox = Some(outbox.clone());
    }
    // By now a stop can end the wait, through the outbox.
    tokens.check_replica(&socket)?;
    let endpoint = Arc::new(Endpoint::new(instance.address(), tokens));
    thread::scope(|scope| {
        thread::Builder::new().name("outbox".into()).spawn_scoped(scope, || outbox.drain())?;
        events(LinkEvent::Online(Online {
            pid: instance.pid(),
            enforcement: instance.enforcement(),
            endpoint: endpoint.clone(),
            outbox: outbox.clone(),
        }));
        let result = forward_reports(socket, &endpoint, events);
        outbox.close();
        endpoint.borrowed.clear();
        result
    })
}

fn forward_reports(socket: TcpStream, endpoint: &Endpoint, events: &dyn Fn(LinkEvent)) -> Result<()> {
    let mut socket = BufReader::with_capacity(64 << 10, socket);
    while let Some(reports) = frame::read::<Vec<Report>>(&mut socket)? {
        let mut others = Vec::new();
        for report in reports {
            match report {
                Report::Loan(loan) => endpoint.borrowed.take(loan),
                other => others.push(other),
            }
        }
        if !others.is_empty() {
            events(LinkEvent::Reports(others));
        }
    }
    Ok(())
}

fn random_hex<const BYTES: usize>() -> String {
    let mut bytes = [0; BYTES];
    getrandom::fill(&mut bytes).expect("the operating system gives random bytes");
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

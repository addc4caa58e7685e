//! Keeps one replica running: starts it, listens to it, and starts it again when it ends.

use std::io::BufReader;
use std::net::Shutdown;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use freshet_protocol::{Channel, Command, Loan, Purpose, ReplicaConfig, Report, await_end, await_start, frame};
use freshet_value::{Error, Result};
use parking_lot::{Condvar, Mutex};

use crate::outbox::Outbox;
use crate::{Ending, Endpoint, Exit, Orchestrator, Placement, ReplicaSpec};

const FIRST_BACKOFF: Duration = Duration::from_millis(50);
const MAX_BACKOFF: Duration = Duration::from_secs(10);
/// A replica that lived this long is not in a crash loop.
const STABLE_UPTIME: Duration = Duration::from_secs(60);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
/// A replica that takes this long to answer its configuration is stuck.
const START_TIMEOUT: Duration = Duration::from_secs(30);

pub enum LinkEvent {
    Online(Online),
    /// Any but loans.
    Reports(Vec<Report>),
    /// It holds until the next of the same index, or until `Lost`.
    Loan(Loan),
    /// The connection has ended. Comes before `Ended`, which waits for the process.
    Lost,
    /// The incarnation is over. Only a process that was cut off may still write a blob under this name.
    Ended {
        exit: Exit,
        writer_name: String,
    },
}

/// One incarnation of a replica.
pub struct Online {
    pub placement: Arc<Placement>,
    pub endpoint: Arc<Endpoint>,
    outbox: Arc<Outbox>,
}

impl Online {
    /// Never blocks. If the replica is too far behind, it is restarted instead.
    pub fn send(&self, commands: Vec<Command>, limit_bytes: usize) {
        self.outbox.send(commands, limit_bytes);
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
    /// `events` is called on the link's own thread. So is `confirm`, which fails if the replica may be another server's.
    pub fn start(
        orchestrator: Arc<dyn Orchestrator>,
        spec: ReplicaSpec,
        confirm: impl Fn() -> Result<()> + Send + 'static,
        events: impl Fn(LinkEvent) + Send + 'static,
    ) -> Result<Self> {
        let control = Arc::<Control>::default();
        let shared = control.clone();
        let builder = thread::Builder::new().name(format!("link {}", spec.id));
        let thread = builder.spawn(move || {
            Supervisor { orchestrator: &*orchestrator, spec, control: &shared, confirm: &confirm, events: &events }
                .run()
        })?;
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
            tracing::error!("the thread of a replica's connection panicked");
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

struct Supervisor<'a> {
    orchestrator: &'a dyn Orchestrator,
    spec: ReplicaSpec,
    control: &'a Control,
    confirm: &'a dyn Fn() -> Result<()>,
    events: &'a dyn Fn(LinkEvent),
}

impl Supervisor<'_> {
    fn run(&self) {
        let (replica, mut backoff) = (self.spec.id, FIRST_BACKOFF);
        loop {
            let (began, writer_name) = (Instant::now(), format!("{replica}_{}", random_hex::<6>()));
            let exit = self.run_once(&writer_name).unwrap_or_else(|(exit, error)| {
                if !self.control.state.lock().stopped {
                    tracing::error!(%replica, "cannot start: {error}");
                }
                exit
            });
            (self.events)(LinkEvent::Ended { exit, writer_name });

            backoff = if began.elapsed() > STABLE_UPTIME { FIRST_BACKOFF } else { backoff };
            let mut state = self.control.state.lock();
            if !state.stopped {
                tracing::warn!(%replica, reason = exit.name(), "restarting in {backoff:?}");
                self.control.woken.wait_for(&mut state, backoff);
            }
            if state.stopped {
                return;
            }
            backoff = MAX_BACKOFF.min(backoff * 2);
        }
    }

    fn run_once(&self, writer_name: &str) -> Result<Exit, (Exit, Error)> {
        (self.confirm)().map_err(|error| (Exit::FailedToStart, error))?;
        let instance = self.orchestrator.start(&self.spec, &|| !self.control.state.lock().stopped)?;
        let (placement, began) = (instance.placement(), Instant::now());
        let connected = (self.confirm)().and_then(|()| self.connect(&placement, writer_name));
        let never_answered = connected.is_err() && began.elapsed() >= START_TIMEOUT;
        let listened = connected.and_then(|(control, outbox)| self.listen(placement, control, outbox));
        (self.events)(LinkEvent::Lost);
        let mut state = self.control.state.lock();
        let (overflowed, stopped) = (state.outbox.take().is_some_and(|outbox| outbox.overflowed()), state.stopped);
        drop(state);
        if let (Err(error), false) = (listened, stopped) {
            tracing::warn!(replica = %self.spec.id, "{error}");
        }
        let is_stuck = (overflowed || never_answered) && (self.confirm)().is_ok();
        let exit = instance.stop(match (stopped, is_stuck) {
            (true, _) => Ending::Unwanted,
            (false, true) => Ending::Stuck,
            (false, false) => Ending::Lost,
        });
        Ok(if overflowed { Exit::FellBehind } else { exit })
    }

    /// Returns once every process has started.
    fn connect(&self, placement: &Placement, writer_name: &str) -> Result<(Channel, Arc<Outbox>)> {
        let Placement { processes, tokens, workers, is_local, .. } = placement;
        let mut control = tokens.call(processes[0].address, Purpose::Control, CONNECT_TIMEOUT)?;
        let outbox = Arc::new(Outbox::new(control.clone()));
        let mut state = self.control.state.lock();
        // From here on a stop ends any wait, through the outbox.
        if state.stopped {
            outbox.close();
        }
        state.outbox = Some(outbox.clone());
        drop(state);
        control.socket().set_read_timeout(Some(START_TIMEOUT))?;
        tokens.check_replica(&control)?;
        let config = ReplicaConfig {
            addresses: processes.iter().map(|process| process.address).collect(),
            process: 0,
            workers: *workers,
            blobs: self.spec.blobs.clone(),
            writer_name: writer_name.to_owned(),
            memory_limit_bytes: self.spec.size.memory_bytes,
            disk_limit_bytes: self.spec.size.disk_bytes,
            lends_indexes: *is_local && processes.len() == 1,
        };
        frame::write(&mut control, &config)?;
        await_start(&control)?;
        control.socket().set_read_timeout(None)?;
        Ok((control, outbox))
    }

    /// Passes reports on until the connection ends.
    fn listen(&self, placement: Arc<Placement>, control: Channel, outbox: Arc<Outbox>) -> Result<()> {
        let (address, tokens) = (placement.processes[0].address, placement.tokens.clone());
        let watch =
            (!placement.is_local).then(|| tokens.connect(address, Purpose::Watch, START_TIMEOUT)).transpose()?;
        let endpoint = Arc::new(Endpoint::new(address, tokens));
        thread::scope(|scope| {
            thread::Builder::new().name("outbox".into()).spawn_scoped(scope, || {
                outbox.drain();
                watch.as_ref().map(|watch| watch.socket().shutdown(Shutdown::Both))
            })?;
            if let Some(watch) = &watch {
                let watcher = thread::Builder::new().name("watch".into()).spawn_scoped(scope, || {
                    await_end(watch);
                    outbox.close();
                });
                watcher.inspect_err(|_| outbox.close())?;
            }
            (self.events)(LinkEvent::Online(Online { placement, endpoint, outbox: outbox.clone() }));
            let result = forward_reports(control, self.events);
            outbox.close();
            result
        })
    }
}

fn forward_reports(control: Channel, events: &dyn Fn(LinkEvent)) -> Result<()> {
    let mut control = BufReader::with_capacity(64 << 10, control);
    while let Some(reports) = frame::read::<Vec<Report>>(&mut control)? {
        let mut others = Vec::new();
        for report in reports {
            match report {
                Report::Loan(loan) => events(LinkEvent::Loan(loan)),
                other => others.push(other),
            }
        }
        if !others.is_empty() {
            events(LinkEvent::Reports(others));
        }
    }
    Ok(())
}

pub(crate) fn random_hex<const BYTES: usize>() -> String {
    let mut bytes = [0; BYTES];
    getrandom::fill(&mut bytes).expect("the operating system gives random bytes");
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

//! Timely's channels among all of a replica's workers, over a connection between each two processes.

use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::sync::Arc;
use std::sync::mpsc::Receiver;

use freshet_protocol::{Channel, Purpose, ReplicaConfig, Tokens};
use freshet_value::{Error, Result, SqlState};
use timely::CommunicationConfig;
use timely::communication::allocator::ProcessBuilder;
use timely::communication::allocator::zero_copy::initialize::initialize_networking_from_sockets;
use timely::communication::allocator::zero_copy::stream::Stream;
use timely::communication::{Allocator, AllocatorBuilder, Hooks};

use super::MEETING_TIMEOUT;

/// A connection from an earlier process of the replica.
pub struct Caller {
    pub incarnation: String,
    pub process: usize,
    pub channel: Channel,
}

/// One for each worker of a replica that is one process.
pub fn within_process(workers: usize) -> Result<Vec<AllocatorBuilder>> {
    let threads = if workers > 1 { CommunicationConfig::Process(workers) } else { CommunicationConfig::Thread };
    Ok(threads.try_build().map_err(Error::internal)?.0)
}

/// One for each of this process's workers. It calls the later processes, and waits for the earlier ones among
/// `callers`. `on_break` is to end the process.
pub fn connect(
    config: &ReplicaConfig,
    tokens: &Tokens,
    callers: &Receiver<Caller>,
    on_break: Arc<dyn Fn() + Send + Sync>,
) -> Result<Vec<AllocatorBuilder>> {
    let ReplicaConfig { process, addresses, workers, writer_name: incarnation, .. } = config;
    if addresses.len() <= 1 {
        return within_process(*workers);
    }
    let mut wires: Vec<_> = addresses.iter().map(|_| None).collect();
    let wire = |channel| Some(Wire { channel, on_break: on_break.clone() });
    for later in process + 1..addresses.len() {
        let purpose = Purpose::Exchange { incarnation: incarnation.clone(), process: *process };
        wires[later] = wire(tokens.connect(addresses[later], purpose, MEETING_TIMEOUT)?);
    }
    while wires[..*process].iter().any(Option::is_none) {
        let caller = callers.recv_timeout(MEETING_TIMEOUT).map_err(|_| {
            Error::new(SqlState::CONNECTION_FAILURE, "the processes of a replica cannot reach each other")
        })?;
        if caller.incarnation == *incarnation && caller.process < *process {
            wires[caller.process] = wire(caller.channel);
        }
    }
    let hooks = Hooks::default();
    let local = ProcessBuilder::new_typed_vector(*workers, hooks.refill.clone(), hooks.spill.clone());
    let (builders, threads) = initialize_networking_from_sockets(local, wires, *process, *workers, hooks)?;
    // Dropping it would wait for them, and they last as long as the process.
    std::mem::forget(threads);
    Ok(builders.into_iter().map(AllocatorBuilder::Tcp).collect())
}

/// Joins the calling thread to the other workers.
pub fn join(builder: AllocatorBuilder) -> Allocator {
    match builder {
        AllocatorBuilder::Thread(_) => Allocator::Thread(Default::default()),
        AllocatorBuilder::Process(builder) => Allocator::Process(builder.build()),
        AllocatorBuilder::Tcp(builder) => Allocator::Tcp(builder.build()),
    }
}

/// A connection that never fails, since timely would panic: its thread waits for the process to end instead.
struct Wire {
    channel: Channel,
    on_break: Arc<dyn Fn() + Send + Sync>,
}

impl Wire {
    fn transfer(&mut self, mut step: impl FnMut(&mut Channel) -> io::Result<usize>) -> io::Result<usize> {
        loop {
            match step(&mut self.channel) {
                Ok(count @ 1..) => return Ok(count),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                _ => break,
            }
        }
        (self.on_break)();
        loop {
            std::thread::park();
        }
    }
}

impl Read for Wire {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        self.transfer(|channel| channel.read(bytes))
    }
}

impl Write for Wire {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if bytes.is_empty() { Ok(0) } else { self.transfer(|channel| channel.write(bytes)) }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Stream for Wire {
    fn try_clone(&self) -> io::Result<Self> {
        Ok(Self { channel: self.channel.clone(), on_break: self.on_break.clone() })
    }

    fn set_nonblocking(&self, nonblocking: bool) -> io::Result<()> {
        self.channel.socket().set_nonblocking(nonblocking)
    }

    fn shutdown(&self, how: Shutdown) -> io::Result<()> {
        self.channel.socket().shutdown(how)
    }
}

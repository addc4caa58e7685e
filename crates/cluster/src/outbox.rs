//! A bounded queue of commands for one replica. Sending never blocks.

use std::collections::VecDeque;
use std::io::Write;
use std::net::Shutdown;

use freshet_protocol::{Channel, Command, frame};
use freshet_store::Run;
use parking_lot::{Condvar, Mutex, MutexGuard};

/// Up to this much is sent by the caller, which saves a wake-up on the path of a small write.
const MAX_DIRECT_BYTES: usize = 16 << 10;
const COMMAND_BYTES: usize = 128;

pub struct Outbox {
    channel: Channel,
    queue: Mutex<Queue>,
    filled: Condvar,
}

#[derive(Default)]
struct Queue {
    /// The rest of a frame that the socket took only a part of. It goes before `batches`.
    unsent: Vec<u8>,
    batches: VecDeque<Vec<Command>>,
    bytes: usize,
    draining: bool,
    closed: bool,
    has_overflowed: bool,
}

impl Outbox {
    pub fn new(channel: Channel) -> Self {
        Self { channel, queue: Mutex::default(), filled: Condvar::new() }
    }

    /// A replica with more than `limit_bytes` unread is cut off, and starts again from the store.
    pub fn send(&self, commands: Vec<Command>, limit_bytes: usize) {
        let bytes = weight(&commands);
        let mut queue = self.queue.lock();
        if queue.closed {
            return;
        }
        let idle = !queue.draining && queue.unsent.is_empty() && queue.batches.is_empty();
        let creates = commands.iter().any(|command| matches!(command, Command::Create { .. }));
        if idle && !creates && bytes <= MAX_DIRECT_BYTES && frame::encode(&commands, &mut queue.unsent).is_ok() {
            let sent = self.channel.try_write(&queue.unsent);
            queue.unsent.drain(..sent.unwrap_or(0));
            if queue.unsent.is_empty() {
                return;
            }
        } else {
            queue.bytes += bytes;
            queue.batches.push_back(commands);
        }
        // However large one batch is, it is no sign that the replica is behind.
        if queue.bytes > limit_bytes.saturating_add(bytes) {
            queue.has_overflowed = true;
            drop(queue);
            return self.close();
        }
        self.filled.notify_one();
    }

    /// Writes what is queued, until the outbox is closed or the socket fails.
    pub fn drain(&self) {
        let mut queue = self.queue.lock();
        while !queue.closed {
            let unsent = std::mem::take(&mut queue.unsent);
            let commands = queue.batches.pop_front().unwrap_or_default();
            queue.draining = !unsent.is_empty() || !commands.is_empty();
            if !queue.draining {
                self.filled.wait(&mut queue);
                continue;
            }
            queue.bytes -= weight(&commands);
            if !MutexGuard::unlocked(&mut queue, || self.write(&unsent, &commands)) {
                drop(queue);
                return self.close();
            }
        }
    }

    fn write(&self, unsent: &[u8], commands: &[Command]) -> bool {
        let mut channel = &self.channel;
        // Each dataflow's snapshots make a frame of their own, so that a frame's size does not follow their number.
        let mut frames = commands.split_inclusive(|command| matches!(command, Command::Create { .. }));
        channel.write_all(unsent).is_ok() && frames.all(|commands| frame::write(&mut channel, &commands).is_ok())
    }

    /// Ends the connection, in both directions.
    pub fn close(&self) {
        let mut queue = self.queue.lock();
        queue.closed = true;
        queue.batches.clear();
        // Fails only if the connection has ended already.
        let _ = self.channel.socket().shutdown(Shutdown::Both);
        self.filled.notify_one();
    }

    pub fn overflowed(&self) -> bool {
        self.queue.lock().has_overflowed
    }
}

/// The memory that the commands alone keep alive. A snapshot's runs are shared with the store.
fn weight(commands: &[Command]) -> usize {
    let fed = commands.iter().flat_map(|command| match command {
        Command::Feed { runs, .. } => runs.as_slice(),
        _ => &[],
    });
    commands.len() * COMMAND_BYTES + fed.map(Run::memory_bytes).sum::<usize>()
}

//! Asking a replica whether it is there. An idle one sends nothing, and so does one that is frozen.

use std::io::{ErrorKind, Read};
use std::time::Duration;

use freshet_protocol::{Channel, Purpose};

use crate::Placement;

const CONNECT_TIMEOUT: Duration = Duration::from_millis(500);

/// A greeting to each process of a replica. One that is frozen answers it when it thaws.
pub struct Probe(Vec<Channel>);

impl Probe {
    /// Nothing if a process cannot be reached.
    pub fn send(placement: &Placement) -> Option<Self> {
        let greet = |address| {
            let channel = placement.tokens.call(address, Purpose::Queries, CONNECT_TIMEOUT).ok()?;
            channel.socket().set_nonblocking(true).ok().map(|()| channel)
        };
        placement.processes.iter().map(|process| greet(process.address)).collect::<Option<_>>().map(Self)
    }

    /// Never blocks. A connection that has ended is an answer too: its process is not frozen.
    pub fn is_answered(&mut self) -> bool {
        self.0.retain_mut(|channel| channel.read(&mut [0; 256]).is_err_and(|it| it.kind() == ErrorKind::WouldBlock));
        self.0.is_empty()
    }
}

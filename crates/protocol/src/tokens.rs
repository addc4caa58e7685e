//! How a replica's process and whoever calls it know each other, on each of their connections.
//!
//! The caller's [`Hello`] has the server's token, and the process answers with the bytes of the replica's. So a process
//! that has taken the port of a dead replica is sent no query and no secret, and is not believed. Between hosts,
//! all of this is inside the [`Channel`]'s encryption.

use std::io::{self, Read};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use freshet_value::{Error, Result, SqlState};
use rustix::net::sockopt;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::channel::{Channel, Key};
use crate::{Hello, Purpose, frame};

/// Where the server and the replicas that it does not start itself find the key that they share.
const KEY_VARIABLE: &str = "FRESHET_REPLICA_KEY";
const SHORTEST_KEY_BYTES: usize = 16;
/// An idle connection ends after five seconds without a sign of the other host.
const IDLE_BEFORE_PROBES: Duration = Duration::from_secs(2);
const PROBE_INTERVAL: Duration = Duration::from_secs(1);
const PROBES: u32 = 3;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Tokens {
    pub server: String,
    pub replica: String,
    /// Absent only for children of the server, whose traffic stays on loopback.
    pub encryption_key: Option<Key>,
}

impl Tokens {
    pub fn of_key(key: &[u8]) -> Self {
        let derive = |purpose: &str| Sha256::digest([purpose.as_bytes(), key].concat());
        let [server, replica] = ["server", "replica"].map(|role| format!("{:x}", derive(role)));
        Self { server, replica, encryption_key: Some(derive("encryption").into()) }
    }

    pub fn from_environment() -> Result<Self> {
        let key = std::env::var_os(KEY_VARIABLE).filter(|key| key.len() >= SHORTEST_KEY_BYTES).ok_or_else(|| {
            Error::new(
                SqlState::CONFIG_FILE_ERROR,
                format!("{KEY_VARIABLE} must have {SHORTEST_KEY_BYTES} bytes or more"),
            )
            .with_hint("Give the server and its replicas the same random text.")
        })?;
        Ok(Self::of_key(key.as_encoded_bytes()))
    }

    /// Connects and says hello. The replica's token is yet to be checked.
    pub fn call(&self, address: SocketAddr, purpose: Purpose, timeout: Duration) -> Result<Channel> {
        let (socket, mut hello) = (TcpStream::connect_timeout(&address, timeout)?, Vec::new());
        tune(&socket)?;
        frame::encode(&Hello { token: self.server.clone(), purpose }, &mut hello)?;
        Channel::call(socket, self.encryption_key, hello)
    }

    /// As [`Self::call`], and waits for the replica's token.
    pub fn connect(&self, address: SocketAddr, purpose: Purpose, timeout: Duration) -> Result<Channel> {
        let channel = self.call(address, purpose, timeout)?;
        channel.socket().set_read_timeout(Some(timeout))?;
        self.check_replica(&channel)?;
        channel.socket().set_read_timeout(None)?;
        Ok(channel)
    }

    /// A replica's end of a connection. The caller's token is yet to be checked.
    pub fn answer(&self, socket: TcpStream) -> Result<Channel> {
        tune(&socket)?;
        Channel::answer(socket, self.encryption_key)
    }

    pub fn check_server(&self, presented: &str) -> Result<()> {
        check(presented.as_bytes(), &self.server, "server")
    }

    /// Reads the replica's token, and nothing after it.
    pub fn check_replica(&self, mut connection: impl Read) -> Result<()> {
        let mut presented = vec![0; self.replica.len()];
        connection.read_exact(&mut presented)?;
        check(&presented, &self.replica, "replica")
    }
}

/// The kernels watch a connection between hosts, so that no thread has to wake to show that it is alive.
fn tune(socket: &TcpStream) -> io::Result<()> {
    if !socket.peer_addr()?.ip().to_canonical().is_loopback() {
        sockopt::set_socket_keepalive(socket, true)?;
        sockopt::set_tcp_keepidle(socket, IDLE_BEFORE_PROBES)?;
        sockopt::set_tcp_keepintvl(socket, PROBE_INTERVAL)?;
        sockopt::set_tcp_keepcnt(socket, PROBES)?;
    }
    socket.set_nodelay(true)
}

/// Blocks until a [`Purpose::Watch`] connection ends.
pub fn await_end(mut watch: &Channel) {
    // However it ends, that is all that it has to say.
    let _ = io::copy(&mut watch, &mut io::sink());
}

/// Takes as long wherever the two differ.
fn check(presented: &[u8], expected: &str, peer: &str) -> Result<()> {
    let difference =
        presented.iter().zip(expected.bytes()).fold(0, |difference, (one, other)| difference | (one ^ other));
    if presented.len() == expected.len() && difference == 0 {
        return Ok(());
    }
    Err(Error::new(SqlState::INVALID_AUTHORIZATION_SPECIFICATION, format!("the token is not the {peer}'s")))
}

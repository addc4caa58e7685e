//! How a replica's process starts and ends, as whoever runs it sees that.

use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::PathBuf;

use freshet_value::Result;
use rustix::io::Errno;
use serde::{Deserialize, Serialize};

use crate::{Channel, Tokens, frame};

/// The exit status of a replica that went over its memory.
pub const OUT_OF_MEMORY_STATUS: i32 = 86;

/// What a replica's process needs before it can listen.
#[derive(Serialize, Deserialize)]
pub struct Launch {
    pub address: SocketAddr,
    pub tokens: Tokens,
    /// Where it spills to. Its files have no names, so processes can share it.
    pub scratch_directory: PathBuf,
}

/// `[::]` means every address, of IPv4 too, and so also on a host that has no IPv6.
pub fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    match TcpListener::bind(address) {
        Err(error) if address.ip().is_unspecified() && Errno::from_io_error(&error) == Some(Errno::AFNOSUPPORT) => {
            TcpListener::bind((Ipv4Addr::UNSPECIFIED, address.port()))
        }
        bound => bound,
    }
}

/// Reads a process's answer to its configuration.
pub fn await_start(mut control: &Channel) -> Result<()> {
    frame::read(&mut control)?.unwrap_or_else(|| Err(std::io::Error::other("a replica ended as it started").into()))
}

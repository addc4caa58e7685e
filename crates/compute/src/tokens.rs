//! How the server and one life of a replica know each other, on each of their connections.
//!
//! The server's [`Hello`](crate::protocol::Hello) has its token, and the replica answers with the bytes of its own. So
//! a process that has taken the port of a dead replica is sent no query and no secret, and is not believed.

use std::io::Read;

use freshet_value::{Error, Result, SqlState};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Tokens {
    pub server: String,
    pub replica: String,
}

impl Tokens {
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

/// Takes as long wherever the two differ.
fn check(presented: &[u8], expected: &str, peer: &str) -> Result<()> {
    let difference =
        presented.iter().zip(expected.bytes()).fold(0, |difference, (one, other)| difference | (one ^ other));
    if presented.len() == expected.len() && difference == 0 {
        return Ok(());
    }
    Err(Error::new(SqlState::INVALID_AUTHORIZATION_SPECIFICATION, format!("the token is not the {peer}'s")))
}

//! The messages by which a client proves that it is the user that it named.

use std::io::Read;
use std::net::IpAddr;

use freshet_value::{Error, Id, Result, SqlState, text};

use super::input::{Fields, lost};
use super::output::{Authentication, Output};
use super::startup::read_packet;
use super::transport::Transport;
use super::violation;
use crate::access::scram::{self, Exchange};
use crate::access::{self, Gate, Login};

pub(super) fn log_in(gate: &Gate, name: &str, transport: &Transport, output: &mut Output<&Transport>) -> Result<Id> {
    let peer = transport.tcp.peer_addr()?.ip();
    if gate.tls.is_some() && !transport.is_encrypted() {
        allow_plaintext(peer)?;
    }
    let claim = match gate.begin_login(name, peer)? {
        Login::Free(role) => return Ok(role),
        Login::Guarded(claim) => claim,
    };
    let binding = gate.tls.as_ref().filter(|_| transport.is_encrypted()).and_then(|it| it.certificate_hash.as_deref());
    let mut ask = |step, data: String| {
        output.authentication(step, data.as_bytes()).and_then(|()| output.flush())?;
        read_response(transport)
    };
    let first = ask(Authentication::Mechanisms, scram::mechanisms(binding).join("\0") + "\0\0")?;
    let (mechanism, first) = first_response(&first)?;
    let nonce = openssl::base64::encode_block(&access::random()?);
    let exchange = Exchange::begin(mechanism, first, binding, &claim.verifier, &nonce)?;
    let last = ask(Authentication::Challenge, exchange.challenge.clone())?;
    let proof = exchange.proof(text::from_utf8(&last)?)?;
    let role = gate.settle(&claim, || claim.verifier.accepts_proof(&exchange.transcript, &proof))?;
    output.authentication(Authentication::Signature, exchange.signature(&claim.verifier)?.as_bytes())?;
    Ok(role)
}

/// On a server that has a certificate, only what never leaves the machine may do without it.
fn allow_plaintext(peer: IpAddr) -> Result<()> {
    if peer.to_canonical().is_loopback() {
        return Ok(());
    }
    Err(Error::new(SqlState::INVALID_AUTHORIZATION_SPECIFICATION, "this server requires TLS")
        .with_hint("Connect with sslmode=verify-full or sslmode=require."))
}

/// The mechanism that the client has chosen, and its first message.
pub(super) fn first_response(body: &[u8]) -> Result<(&str, &str)> {
    let mut fields = Fields(body);
    Ok((fields.string()?, text::from_utf8(fields.value()?.unwrap_or_default())?))
}

pub(super) fn read_response(mut source: impl Read) -> Result<Vec<u8>> {
    let mut tag = [0];
    source.read_exact(&mut tag).map_err(lost)?;
    if tag == *b"p" { read_packet(&mut source) } else { Err(violation("expected a SASL response")) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_loopback_may_decline_tls() {
        for (peer, allowed) in [("127.0.0.1", true), ("::1", true), ("::ffff:127.0.0.1", true), ("192.0.2.1", false)] {
            assert_eq!(allow_plaintext(peer.parse().unwrap()).is_ok(), allowed, "{peer}");
        }
    }
}

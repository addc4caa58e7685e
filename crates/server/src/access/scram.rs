//! The server's side of SCRAM-SHA-256 (RFC 5802), with `tls-server-end-point` channel binding (RFC 5929). No I/O.

use freshet_catalog::{Digest, Verifier};
use freshet_value::{Error, Result, SqlState};
use openssl::base64;

const PLAIN: &str = "SCRAM-SHA-256";
const BOUND: &str = "SCRAM-SHA-256-PLUS";

/// `binding` is the hash of the server's certificate, on a connection that has TLS.
pub fn mechanisms(binding: Option<&[u8]>) -> &'static [&'static str] {
    if binding.is_some() { &[BOUND, PLAIN] } else { &[PLAIN] }
}

/// An exchange that awaits the client's proof.
pub struct Exchange {
    /// The server's first message.
    pub challenge: String,
    /// How the client's last message must begin.
    expected: String,
    /// All that the proof signs.
    pub transcript: String,
}

impl Exchange {
    pub fn begin(
        mechanism: &str,
        first: &str,
        binding: Option<&[u8]>,
        verifier: &Verifier,
        nonce: &str,
    ) -> Result<Self> {
        let (flag, greeting) = first.split_once(",,").ok_or_else(malformed)?;
        let bound_to = match (mechanism, flag, binding) {
            (BOUND, "p=tls-server-end-point", Some(binding)) => binding,
            // With `y` the client says that it was offered no binding. If it was, someone has removed the offer.
            (PLAIN, "n", _) | (PLAIN, "y", None) => &[],
            _ => return Err(Error::new(SqlState::PROTOCOL_VIOLATION, "SCRAM channel binding negotiation failed")),
        };
        // The user's name is that of the startup packet, and the one here is left empty.
        let client_nonce = greeting.strip_prefix("n=").and_then(|rest| rest.split(',').nth(1)?.strip_prefix("r="));
        let nonce = format!("{}{nonce}", client_nonce.ok_or_else(malformed)?);
        let challenge = format!("r={nonce},s={},i={}", base64::encode_block(&verifier.salt), verifier.iterations);
        let channel = base64::encode_block(&[flag.as_bytes(), b",,", bound_to].concat());
        let expected = format!("c={channel},r={nonce}");
        Ok(Self { transcript: format!("{greeting},{challenge},{expected}"), challenge, expected })
    }

    /// The proof in the client's last message.
    pub fn proof(&self, last: &str) -> Result<Digest> {
        let (start, proof) = last.rsplit_once(",p=").ok_or_else(malformed)?;
        if start != self.expected {
            return Err(Error::new(SqlState::PROTOCOL_VIOLATION, "the SCRAM nonce or channel binding does not match"));
        }
        base64::decode_block(proof).ok().and_then(|proof| proof.try_into().ok()).ok_or_else(malformed)
    }

    /// The server's last message.
    pub fn signature(&self, verifier: &Verifier) -> Result<String> {
        Ok(format!("v={}", base64::encode_block(&verifier.sign(&self.transcript)?)))
    }
}

fn malformed() -> Error {
    Error::new(SqlState::PROTOCOL_VIOLATION, "malformed SCRAM message")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_that_is_malformed_or_for_another_channel_is_refused() {
        let begin =
            |mechanism, first, binding| Exchange::begin(mechanism, first, binding, &Verifier::decoy(&[1; 32]), "S");
        let (bound, certificate) = ("p=tls-server-end-point,,n=,r=C", Some(&b"hash"[..]));
        assert!(begin(BOUND, bound, certificate).is_ok() && begin(PLAIN, "y,,n=,r=C", None).is_ok());
        for (mechanism, first, binding) in [
            (PLAIN, "y,,n=,r=C", certificate),
            (PLAIN, bound, certificate),
            (BOUND, bound, None),
            (BOUND, "n,,n=,r=C", certificate),
            (PLAIN, "n,a=other,n=,r=C", None),
            (PLAIN, "n,,n=", None),
            ("MD5", "n,,n=,r=C", None),
        ] {
            assert!(begin(mechanism, first, binding).is_err(), "{mechanism} {first}");
        }
        let (exchange, proof) = (begin(PLAIN, "n,,n=,r=C", None).unwrap(), base64::encode_block(&[7; 32]));
        assert_eq!(exchange.proof(&format!("c=biws,r=CS,p={proof}")), Ok([7; 32]));
        for last in [format!("c=biws,r=C,p={proof}"), format!("c=eSws,r=CS,p={proof}"), "c=biws,r=CS,p=AA==".into()] {
            assert!(exchange.proof(&last).is_err(), "{last}");
        }
    }
}

//! What is kept in place of a password: a SCRAM-SHA-256 verifier (RFC 5802 and 7677), written as PostgreSQL writes it.

use std::borrow::Cow;
use std::fmt;

use freshet_value::{Error, Result, SqlState};
use openssl::base64;
use openssl::hash::MessageDigest;
use openssl::pkey::PKey;
use openssl::sha::sha256;
use openssl::sign::Signer;
use serde::{Deserialize, Serialize};

const PREFIX: &str = "SCRAM-SHA-256$";
const ITERATIONS: u32 = 4096;
/// A login over HTTP makes the server do them.
const MAX_ITERATIONS: u32 = 1_000_000;
const SALT_BYTES: usize = 16;

pub type Digest = [u8; 32];

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Verifier {
    pub iterations: u32,
    pub salt: Vec<u8>,
    stored_key: Digest,
    server_key: Digest,
}

impl Verifier {
    /// `text` is a password, or a verifier that a client has made of one.
    pub fn new(text: &str) -> Result<Self> {
        if text.is_empty() {
            return Err(Error::new(SqlState::INVALID_PARAMETER_VALUE, "a password cannot be empty"));
        }
        if text
            .strip_prefix("md5")
            .is_some_and(|hash| hash.len() == 32 && hash.bytes().all(|it| it.is_ascii_hexdigit()))
        {
            return Err(Error::unsupported("an MD5 password"));
        }
        if text.starts_with(PREFIX) {
            return text.to_owned().try_into();
        }
        let mut salt = vec![0; SALT_BYTES];
        openssl::rand::rand_bytes(&mut salt).map_err(Error::internal)?;
        Self::derive(text, salt, ITERATIONS)
    }

    /// One that nothing satisfies. To a client it looks like any other, and the same for the same `seed`.
    pub fn decoy(seed: &Digest) -> Self {
        Self { iterations: ITERATIONS, salt: seed[..SALT_BYTES].to_vec(), stored_key: [0; 32], server_key: [0; 32] }
    }

    fn derive(password: &str, salt: Vec<u8>, iterations: u32) -> Result<Self> {
        // Clients too use the text as it is if it cannot be normalized.
        let password = stringprep::saslprep(password).unwrap_or(Cow::Borrowed(password));
        let (mut salted, rounds) = (Digest::default(), iterations as usize);
        openssl::pkcs5::pbkdf2_hmac(password.as_bytes(), &salt, rounds, MessageDigest::sha256(), &mut salted)
            .map_err(Error::internal)?;
        let (client_key, server_key) = (hmac(&salted, b"Client Key")?, hmac(&salted, b"Server Key")?);
        Ok(Self { iterations, salt, stored_key: sha256(&client_key), server_key })
    }

    /// Takes as long as the iterations do.
    pub fn accepts_password(&self, password: &str) -> Result<bool> {
        let derived = Self::derive(password, self.salt.clone(), self.iterations)?;
        Ok(openssl::memcmp::eq(&derived.stored_key, &self.stored_key))
    }

    /// Whether the client that signed `transcript` with `proof` knows the password.
    pub fn accepts_proof(&self, transcript: &str, proof: &Digest) -> Result<bool> {
        let signature = hmac(&self.stored_key, transcript.as_bytes())?;
        let client_key: Digest = std::array::from_fn(|place| proof[place] ^ signature[place]);
        Ok(openssl::memcmp::eq(&sha256(&client_key), &self.stored_key))
    }

    /// Shows the client that the server has the verifier.
    pub fn sign(&self, transcript: &str) -> Result<Digest> {
        hmac(&self.server_key, transcript.as_bytes())
    }

    fn parse(text: &str) -> Option<Self> {
        let (recipe, keys) = text.strip_prefix(PREFIX)?.split_once('$')?;
        let ((iterations, salt), (stored_key, server_key)) = (recipe.split_once(':')?, keys.split_once(':')?);
        let key = |text| base64::decode_block(text).ok()?.try_into().ok();
        Some(Self {
            iterations: iterations.parse().ok().filter(|it| (1..=MAX_ITERATIONS).contains(it))?,
            salt: base64::decode_block(salt).ok().filter(|salt| !salt.is_empty())?,
            stored_key: key(stored_key)?,
            server_key: key(server_key)?,
        })
    }
}

fn hmac(key: &Digest, message: &[u8]) -> Result<Digest> {
    let mut digest = Digest::default();
    let signed = PKey::hmac(key).and_then(|key| {
        let mut signer = Signer::new(MessageDigest::sha256(), &key)?;
        signer.sign_oneshot(&mut digest, message)
    });
    signed.map(|_| digest).map_err(Error::internal)
}

impl TryFrom<String> for Verifier {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        Self::parse(&text).ok_or_else(|| {
            Error::new(SqlState::INVALID_PARAMETER_VALUE, "the SCRAM-SHA-256 verifier is malformed")
                .with_hint(format!("It has a salt, two keys, and at most {MAX_ITERATIONS} iterations."))
        })
    }
}

impl From<Verifier> for String {
    fn from(Verifier { iterations, salt, stored_key, server_key }: Verifier) -> Self {
        let [salt, stored_key, server_key] = [&salt[..], &stored_key, &server_key].map(base64::encode_block);
        format!("{PREFIX}{iterations}:{salt}${stored_key}:{server_key}")
    }
}

impl fmt::Debug for Verifier {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("Verifier")
    }
}

//! The first packets of a connection, which say what the client wants.

use std::io::{self, Read};

use freshet_session::CancelKey;
use freshet_value::{Arena, Datum, Error, Result, SqlState, TimeZone, Type, text};

use super::input::{Fields, body_length, lost};
use super::output::Output;
use super::violation;

const MAX_PACKET_BYTES: usize = 10_000;

/// A packet starts with a version, of two halves, or with one of the codes that no version will have.
const VERSION: i32 = 3 << 16;
const CANCEL: i32 = 1234 << 16 | 5678;
const TLS: i32 = 1234 << 16 | 5679;
const ENCRYPTIONS: [i32; 2] = [TLS, 1234 << 16 | 5680];

#[derive(Debug, PartialEq)]
pub(super) enum Request {
    /// With its user, and its database and settings. Of two with one name, the later counts.
    Session(String, Vec<(String, String)>),
    Cancel(CancelKey),
}

/// Reads no further than the request. `encrypt` is given if the server has TLS, and puts it under both directions.
pub(super) fn read_request(
    mut source: impl Read,
    output: &mut Output<impl io::Write>,
    mut encrypt: Option<impl FnOnce() -> Result<()>>,
) -> Result<Request> {
    // A client may ask for TLS and for GSSAPI before it goes on without either.
    for _ in 0..=ENCRYPTIONS.len() {
        let packet = read_packet(&mut source)?;
        let mut fields = Fields(&packet);
        match fields.integer()? {
            code if ENCRYPTIONS.contains(&code) => {
                let encrypt = encrypt.take_if(|_| code == TLS);
                output.answer_encryption(encrypt.is_some())?;
                encrypt.map_or(Ok(()), |encrypt| encrypt())?;
            }
            CANCEL => return Ok(Request::Cancel(CancelKey { process: fields.integer()?, secret: fields.integer()? })),
            version if version >> 16 == VERSION >> 16 => return session_request(version, fields, output),
            version => {
                let (major, minor) = (version >> 16, version & 0xffff);
                return Err(Error::unsupported(format!("protocol version {major}.{minor}")).with_hint("Use 3.0."));
            }
        }
    }
    Err(violation("too many requests for encryption"))
}

pub(super) fn read_packet(source: &mut impl Read) -> Result<Vec<u8>> {
    let mut length = [0; 4];
    source.read_exact(&mut length).map_err(lost)?;
    let length = body_length(length).filter(|length| *length <= MAX_PACKET_BYTES);
    let mut packet = vec![0; length.ok_or_else(|| violation("invalid length of startup packet"))?];
    source.read_exact(&mut packet).map_err(lost)?;
    Ok(packet)
}

fn session_request(version: i32, mut fields: Fields, output: &mut Output<impl io::Write>) -> Result<Request> {
    let (mut settings, mut named, mut extensions) = (Vec::new(), Vec::new(), Vec::new());
    let mut user = "";
    loop {
        match fields.string()? {
            "" => break,
            "user" => user = fields.string()?,
            "options" => settings.extend(option_settings(fields.string()?)?),
            "replication" => refuse_replication(fields.string()?)?,
            name if name.starts_with("_pq_.") => extensions.push(fields.string().map(|_| name)?),
            name => named.push((name.to_owned(), fields.string()?.to_owned())),
        }
    }
    fields.finish()?;
    if version != VERSION || !extensions.is_empty() {
        output.negotiate_version(VERSION, &extensions)?;
    }
    if user.is_empty() {
        return Err(Error::new(SqlState::INVALID_AUTHORIZATION_SPECIFICATION, "no user name in startup packet"));
    }
    settings.extend(named);
    Ok(Request::Session(user.into(), settings))
}

/// Some clients send the parameter in any case, to say that they want an ordinary session.
fn refuse_replication(mode: &str) -> Result<()> {
    let arena = Arena::new();
    let is_wanted = mode == "database" || text::parse(mode, &Type::Bool, &TimeZone::UTC, &arena)? == Datum::Bool(true);
    if is_wanted { Err(Error::unsupported("a replication connection").with_hint("Use SUBSCRIBE.")) } else { Ok(()) }
}

/// The settings in a command line such as `-c cluster=serving --search-path=a`.
fn option_settings(options: &str) -> Result<Vec<(String, String)>> {
    let mut words = split_words(options).into_iter();
    let mut settings = Vec::new();
    while let Some(mut word) = words.next() {
        if word == "-c" {
            word += &words.next().unwrap_or_default();
        }
        let assignment = word.strip_prefix("-c").or_else(|| word.strip_prefix("--"));
        let Some((name, value)) = assignment.and_then(|assignment| assignment.split_once('=')) else {
            let message = format!("invalid command-line argument for server process: {word}");
            return Err(Error::new(SqlState::SYNTAX_ERROR, message).with_hint("Write each option as -c name=value."));
        };
        settings.push((name.replace('-', "_"), value.to_owned()));
    }
    Ok(settings)
}

/// Splits at spaces, except those after a backslash.
fn split_words(text: &str) -> Vec<String> {
    let (mut words, mut word) = (Vec::new(), String::new());
    let mut characters = text.chars();
    while let Some(character) = characters.next() {
        match character {
            '\\' => word.extend(characters.next()),
            _ if character.is_ascii_whitespace() => words.push(std::mem::take(&mut word)),
            _ => word.push(character),
        }
    }
    words.push(word);
    words.retain(|word| !word.is_empty());
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    fn packet(code: i32, body: &[u8]) -> Vec<u8> {
        [&(body.len() as i32 + 8).to_be_bytes(), &code.to_be_bytes(), body].concat()
    }

    /// The request that `packets` make, and the server's replies to them.
    fn exchange(packets: &[Vec<u8>]) -> (Result<Request>, Vec<u8>) {
        let mut replies = Vec::new();
        let mut output = Output::new(&mut replies);
        let request = read_request(&packets.concat()[..], &mut output, None::<fn() -> Result<()>>);
        output.flush().unwrap();
        (request, replies)
    }

    #[test]
    fn encryption_is_declined_and_options_become_settings() {
        let startup = packet(VERSION, b"user\0u\0options\0 -c a=1\\ 2  -cb=x=y --c-d=\0\0");
        let (request, replies) = exchange(&[packet(ENCRYPTIONS[1], b""), packet(ENCRYPTIONS[0], b""), startup]);
        let expected = [("a", "1 2"), ("b", "x=y"), ("c_d", "")];
        assert_eq!(
            request,
            Ok(Request::Session("u".into(), expected.map(|(name, value)| (name.into(), value.into())).into()))
        );
        assert_eq!(replies, b"NN");
    }

    #[test]
    fn a_newer_client_is_told_the_version() {
        let (request, replies) = exchange(&[packet(VERSION + 2, b"user\0u\0_pq_.x\0on\0\0")]);
        assert_eq!(request, Ok(Request::Session("u".into(), Vec::new())));
        assert_eq!(replies, b"v\0\0\0\x13\0\x03\0\0\0\0\0\x01_pq_.x\0");
    }

    #[test]
    fn a_cancel_request_carries_its_key() {
        let (request, _) = exchange(&[packet(CANCEL, b"\0\0\0\x01\0\0\0\x02")]);
        assert_eq!(request, Ok(Request::Cancel(CancelKey { process: 1, secret: 2 })));
    }

    #[test]
    fn bad_packets_are_refused() {
        for (bytes, code) in [
            (b"GET / HTTP/1.1\r\n".to_vec(), SqlState::PROTOCOL_VIOLATION),
            (packet(ENCRYPTIONS[0], b"").repeat(3), SqlState::PROTOCOL_VIOLATION),
            (packet(2 << 16, b""), SqlState::FEATURE_NOT_SUPPORTED),
            (packet(VERSION, b"\0"), SqlState::INVALID_AUTHORIZATION_SPECIFICATION),
            (packet(VERSION, b"user\0u\0options\0-c\0\0"), SqlState::SYNTAX_ERROR),
        ] {
            assert_eq!(exchange(&[bytes]).0.unwrap_err().code, code);
        }
    }
}

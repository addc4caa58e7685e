//! All that a connection decodes, without a socket or a session. It is what the fuzzer runs.

use std::io;

use freshet_catalog::Verifier;
use freshet_value::{Arena, Error, Result, TimeZone, Type, text};

use super::input::{Fields, Input};
use super::login::{first_response, read_response};
use super::output::{Output, Severity};
use super::requests::{self, Bind, Parse};
use super::startup::{self, Request};
use super::violation;
use crate::access::scram::Exchange;

/// Decodes what a client sends, through its Terminate or its first error. Nothing is run. The server's nonce is `S`, any
/// proof is right, and a Bind has the built-in types that the last Parse named.
pub fn dry_run(sent: &[u8]) -> Result<()> {
    let mut output = Output::new(io::sink());
    decode(sent, &mut output).or_else(|error| output.report(Severity::Fatal, &error, None).and(Err(error)))
}

fn decode(mut sent: &[u8], output: &mut Output<io::Sink>) -> Result<()> {
    if let Request::Cancel(_) = startup::read_request(&mut sent, output, None::<fn() -> Result<()>>)? {
        return Ok(());
    }
    if sent.starts_with(b"p") {
        let response = read_response(&mut sent)?;
        let (mechanism, first) = first_response(&response)?;
        let exchange = Exchange::begin(mechanism, first, None, &Verifier::decoy(&[0; 32]), "S")?;
        exchange.proof(text::from_utf8(&read_response(&mut sent)?)?)?;
    }
    let (mut input, mut body, mut types) = (Input::new(sent), Vec::new(), Vec::new());
    loop {
        let tag = input.next_message()?;
        input.read_body(&mut body)?;
        let fields = Fields(&body);
        match tag {
            b'X' => return Ok(()),
            b'Q' | b'f' => requests::query(fields).map(drop)?,
            b'P' => {
                let ty = |oid| Type::from_oid(oid).ok_or_else(|| Error::unsupported("a parameter of this type"));
                types = Parse::read(fields)?.oids.into_iter().map(ty).collect::<Result<_>>()?;
            }
            b'B' => {
                let (arena, bind) = (Arena::new(), Bind::read(fields)?);
                bind.check_count(types.len())?;
                for (index, ty) in types.iter().enumerate() {
                    bind.parameter(index, ty, &TimeZone::UTC, &arena)?;
                }
            }
            b'D' | b'C' => requests::subject(fields, "DESCRIBE or CLOSE").map(drop)?,
            b'E' => requests::execute(fields).map(drop)?,
            b'H' | b'S' | b'd' | b'c' => {}
            _ => return Err(violation("invalid frontend message type")),
        }
    }
}

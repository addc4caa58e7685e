//! The wire protocol. An input is all that a client sends, in parts: start-up packets, an empty part, and messages.
//!
//! A wrong length stops nearly any change, so the parts have none, and the right ones are added here. An input of one
//! part is sent as it is.

use freshet_value::{Result, Type};

use crate::{SEPARATOR, parts};

pub fn run(input: &[u8]) -> Result<()> {
    freshet_server::dry_run(&if parts(input).count() == 1 { input.to_vec() } else { framed(input) })
}

fn framed(input: &[u8]) -> Vec<u8> {
    let (mut sent, mut tag_bytes) = (Vec::new(), 0);
    for part in parts(input) {
        if part.is_empty() {
            tag_bytes = 1;
            continue;
        }
        let (tag, body) = part.split_at(tag_bytes);
        sent.extend([tag, &(body.len() as u32 + 4).to_be_bytes(), body].concat());
    }
    sent
}

const STARTUP: &[u8] = b"\0\x03\0\0user\0u\0\0";

/// A session of these messages.
fn session(messages: &[&[u8]]) -> Vec<u8> {
    [&[STARTUP, b""], messages, &[b"X"]].concat().join(SEPARATOR)
}

/// A statement that is run with a NULL and then `value`, in the format with that code.
fn with_parameter(ty: &Type, format: u8, value: &[u8]) -> Vec<u8> {
    let parse = [&b"Ps\0SELECT $1, $2\0\0\x02\0\0\0\x19"[..], &ty.oid().to_be_bytes()].concat();
    let length = (value.len() as u32).to_be_bytes();
    let bind = [&b"Bp\0s\0\0\x02\0\0\0"[..], &[format], b"\0\x02\xff\xff\xff\xff", &length, value, b"\0\x01\0\x01"];
    session(&[&parse, b"DSs\0", &bind.concat(), b"Ep\0\0\0\0\x02", b"H", b"CPp\0", b"S"])
}

pub fn seeds() -> Vec<Vec<u8>> {
    let options = b"\0\x03\0\x02user\0u\0options\0-c a=1\\ 2 --b-c=d\0replication\0off\0_pq_.x\0y\0database\0d\0\0";
    let (tls, gssapi) = (b"\x04\xd2\x16\x2f", b"\x04\xd2\x16\x30");
    let proof = format!("pc=biws,r=CS,p={}=", "A".repeat(43));
    let mut seeds = vec![
        [&gssapi[..], tls, options, b"", b"X"].join(SEPARATOR),
        [&tls[..], b"\x04\xd2\x16\x2e\0\0\0\x01\0\0\0\x02"].join(SEPARATOR),
        session(&[b"pSCRAM-SHA-256\0\0\0\0\x09n,,n=,r=C", proof.as_bytes()]),
        session(&[b"QCOPY t FROM STDIN\0", b"d1\ta\n", b"c", b"fno\0"]),
        with_parameter(&Type::Int4, 1, b"\0\0\0\x07"),
        with_parameter(&Type::Jsonb, 1, b"\x01{\"a\": [1]}"),
        with_parameter(&Type::TimestampTz, 0, b"2024-02-29 12:00+01"),
        with_parameter(&Type::array_of(Type::Text), 0, b"{a,NULL}"),
    ];
    seeds.extend(Vec::from_iter(seeds.iter().map(|seed| framed(seed))));
    seeds
}

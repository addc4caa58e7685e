use std::io::{Read, Write};
use std::net::TcpListener;
use std::thread;

use openssl::asn1::Asn1Time;
use openssl::ec::{EcGroup, EcKey};
use openssl::hash::MessageDigest;
use openssl::nid::Nid;
use openssl::pkey::PKey;
use openssl::ssl::{SslAcceptor, SslMethod, SslVerifyMode};
use openssl::x509::extension::SubjectAlternativeName;
use openssl::x509::{X509, X509Name};

use super::Rig;
use super::registry::Registry;
use crate::support::{Freshet, Kafka};

/// A server that demands a client's certificate; and the one certificate that both sides have, and its key, in PEM.
pub fn mutual_tls() -> (SslAcceptor, String, String) {
    let key = EcKey::generate(&EcGroup::from_curve_name(Nid::X9_62_PRIME256V1).unwrap()).unwrap();
    let key = PKey::from_ec_key(key).unwrap();
    let mut name = X509Name::builder().unwrap();
    name.append_entry_by_text("CN", "127.0.0.1").unwrap();
    let (name, mut certificate) = (name.build(), X509::builder().unwrap());
    let address = SubjectAlternativeName::new().ip("127.0.0.1").build(&certificate.x509v3_context(None, None));
    certificate.set_version(2).and(certificate.append_extension(address.unwrap())).unwrap();
    certificate.set_subject_name(&name).and(certificate.set_issuer_name(&name)).unwrap();
    certificate.set_not_before(&Asn1Time::from_unix(0).unwrap()).unwrap();
    certificate.set_not_after(&Asn1Time::days_from_now(1).unwrap()).unwrap();
    certificate.set_pubkey(&key).and(certificate.sign(&key, MessageDigest::sha256())).unwrap();
    let (certificate, mut server) = (certificate.build(), SslAcceptor::mozilla_intermediate(SslMethod::tls()).unwrap());
    server.set_private_key(&key).and(server.set_certificate(&certificate)).unwrap();
    server.cert_store_mut().add_cert(certificate.clone()).unwrap();
    server.set_verify(SslVerifyMode::PEER | SslVerifyMode::FAIL_IF_NO_PEER_CERT);
    let pem = |bytes: Result<Vec<u8>, _>| String::from_utf8(bytes.unwrap()).unwrap();
    (server.build(), pem(certificate.to_pem()), pem(key.private_key_to_pem_pkcs8()))
}

/// The mock cluster has neither TLS nor SASL. This broker has both, and can only sign a client in and name itself.
fn guarded_broker(tls: SslAcceptor) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let tls = tls.clone();
            thread::spawn(move || converse(tls.accept(stream).ok()?, port));
        }
    });
    port
}

fn converse(mut stream: impl Read + Write, port: u16) -> Option<()> {
    const METADATA: u8 = 3;
    const SASL_HANDSHAKE: u8 = 17;
    const API_VERSIONS: u8 = 18;
    const SASL_AUTHENTICATE: u8 = 36;
    let mut is_signed_in = false;
    loop {
        let mut length = [0; 4];
        stream.read_exact(&mut length).ok()?;
        let mut request = vec![0; u32::from_be_bytes(length) as usize];
        stream.read_exact(&mut request).ok()?;
        let body = match (request[1], request[3]) {
            (API_VERSIONS, 0) => {
                let highest = [(METADATA, 0), (SASL_HANDSHAKE, 1), (API_VERSIONS, 0), (SASL_AUTHENTICATE, 0)];
                [&[0, 0, 0, 0, 0, 4][..], &highest.map(|(key, version)| [0, key, 0, 0, 0, version]).concat()].concat()
            }
            // UNSUPPORTED_VERSION
            (API_VERSIONS, _) => vec![0, 35, 0, 0, 0, 1, 0, API_VERSIONS, 0, 0, 0, 0],
            (SASL_HANDSHAKE, _) => b"\0\0\0\0\0\x01\0\x05PLAIN".to_vec(),
            (SASL_AUTHENTICATE, _) => {
                is_signed_in = request.ends_with(b"\0user\0open sesame");
                // SASL_AUTHENTICATION_FAILED
                [&[0, if is_signed_in { 0 } else { 58 }][..], b"\0\x0cWho are you?\0\0\0\0"].concat()
            }
            (METADATA, _) if is_signed_in => {
                [&b"\0\0\0\x01\0\0\0\x01\0\x09127.0.0.1\0\0"[..], &port.to_be_bytes(), &[0; 4]].concat()
            }
            _ => return None,
        };
        stream.write_all(&[&(body.len() as u32 + 4).to_be_bytes(), &request[4..8], &body].concat()).ok()?;
    }
}

#[test]
fn connections_check_certificates_and_sign_in() {
    let (server, (tls, certificate, key)) = (Freshet::start(), mutual_tls());
    let (broker, registry) = (guarded_broker(tls.clone()), Registry::start(Some(tls)).port);
    server.connect().run(&format!(
        "CREATE SECRET good AS 'open sesame'; CREATE SECRET bad AS 'open barley'; CREATE SECRET pem AS '{key}'"
    ));
    let identity = format!("SSL CERTIFICATE '{certificate}', SSL KEY SECRET pem");
    let trust = format!("SSL CERTIFICATE AUTHORITY '{certificate}'");
    let systems = [
        format!("KAFKA (BROKER '127.0.0.1:{broker}', SASL MECHANISMS 'PLAIN', SASL USERNAME 'user', SASL PASSWORD"),
        format!("CONFLUENT SCHEMA REGISTRY (URL 'https://127.0.0.1:{registry}', USERNAME 'user', PASSWORD"),
    ];
    let mut session = server.connect();
    for to in systems {
        let mut attempt = |rest: String| session.execute(&format!("CREATE CONNECTION x TO {to} SECRET {rest})"));
        let untrusted = attempt(format!("good, {identity}")).unwrap_err();
        assert!(untrusted.message.contains("certificate verify failed"), "{untrusted}");
        let refused = attempt(format!("bad, {identity}, {trust}")).unwrap_err();
        assert!(refused.message.contains("Who are you?") && !refused.message.contains("barley"), "{refused}");
        attempt(format!("good, {identity}, {trust}")).unwrap();
        session.run("VALIDATE CONNECTION x");
        session.run("DROP CONNECTION x");
    }
}

#[test]
fn what_cannot_work_is_refused_when_it_is_made() {
    let mut rig = Rig::new(Kafka::start(), 0);
    let topic = rig.kafka.topic("events", 1);
    rig.session.run("CREATE TABLE t (id int, n int); CREATE SECRET pw AS 'x'");
    let broker = format!("CREATE CONNECTION x TO KAFKA (BROKER '{}'", rig.kafka.address);
    let source = format!("CREATE SOURCE x FROM KAFKA CONNECTION k (TOPIC '{topic}'");
    let sink = format!("CREATE SINK x FROM t INTO KAFKA CONNECTION k (TOPIC '{topic}'");
    let cases = [
        (&broker, ", SECURITY PROTOCOL 'NONE')", "22023"),
        (&broker, ", SECURITY PROTOCOL 'PLAINTEXT', SASL PASSWORD SECRET pw)", "22023"),
        (&broker, ", SASL MECHANISMS 'GSSAPI')", "0A000"),
        (&broker, ", SSL CERTIFICATE 'x', SSL KEY SECRET pw)", "22023"),
        (&broker, ", PROGRESS TOPIC 'a b')", "22023"),
        (&source, ", START OFFSET (1)) FORMAT JSON", "22023"),
        (&source, ", START OFFSET (0, 0)) FORMAT JSON", "22023"),
        (&source, ", START TIMESTAMP 5) FORMAT JSON", "0A000"),
        (&source, ") FORMAT TEXT ENVELOPE DEBEZIUM", "0A000"),
        (&source, ") FORMAT CSV WITH 2 COLUMNS DELIMITED BY 'é'", "22023"),
        (&source, ") FORMAT JSON INCLUDE OFFSET AS data", "42701"),
        (&sink, ") FORMAT TEXT", "0A000"),
        (&sink, ") FORMAT JSON ENVELOPE UPSERT", "42P17"),
        (&sink, ") KEY (id) FORMAT JSON ENVELOPE UPSERT", "42P10"),
        (&sink, ", TOPIC PARTITION COUNT 0) FORMAT JSON", "22023"),
        (&sink, ") KEY (id) NOT ENFORCED FORMAT JSON ENVELOPE UPSERT", "ok"),
    ];
    for (start, rest, code) in cases {
        assert_eq!(rig.session.code(&format!("{start}{rest}")), code, "{start}{rest}");
    }
    assert_eq!(rig.session.code("CREATE SOURCE y FROM KAFKA CONNECTION k (TOPIC 'absent') FORMAT JSON"), "42704");
}

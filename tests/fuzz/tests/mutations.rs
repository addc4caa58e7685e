//! A short run of each target, on its seeds and on seeded changes to them.

use std::panic::catch_unwind;
use std::thread;

use fastrand::Rng;
use freshet_fuzz::{AVRO, COPY, DEBEZIUM, JSONPATH, PARQUET, PGOUTPUT, PROTOBUF, SQL, STORED, Target, VALUES, WIRE};

/// As much as a session's thread has.
const STACK_BYTES: usize = 256 << 20;

fn mutate(input: &mut Vec<u8>, other: &[u8], random: &mut Rng) {
    let mut stretch = |length: usize| {
        let start = random.usize(..=length);
        start..length.min(start + random.usize(..12))
    };
    let (place, borrowed) = (stretch(input.len()), stretch(other.len()));
    match (random.u8(..5), input.get_mut(place.start)) {
        (0, Some(byte)) => *byte ^= 1 << random.u8(..8),
        (1, Some(byte)) => *byte = random.choice(*b"\0\x01\x7f\x80\xff'\"\\,-09").unwrap(),
        (2, _) => drop(input.drain(place)),
        (3, _) => drop(input.splice(place.start..place.start, other[borrowed].iter().copied())),
        _ => drop(input.splice(place, other[borrowed].iter().copied())),
    }
}

/// Whether the input is accepted.
fn accepts(target: &Target, input: &[u8]) -> bool {
    catch_unwind(|| (target.run)(input).is_ok()).unwrap_or_else(|_| panic!("on b\"{}\"", input.escape_ascii()))
}

fn survives(target: &'static Target, runs: usize) {
    let trial = move || {
        let (seeds, mut random) = ((target.seeds)(), Rng::with_seed(1));
        let good = seeds.iter().filter(|seed| accepts(target, seed)).count();
        assert!(good * 3 >= seeds.len() * 2, "only {good} of {} seeds are accepted", seeds.len());
        // A long seed has more to get wrong.
        let weighted: Vec<_> = seeds.iter().flat_map(|seed| std::iter::repeat_n(seed, 1 + seed.len() / 50)).collect();
        let mut accepted = 0;
        for _ in 0..runs {
            let mut input = random.choice(&weighted).unwrap().to_vec();
            for _ in 0..random.usize(1..4) {
                mutate(&mut input, random.choice(&seeds).unwrap(), &mut random);
            }
            accepted += usize::from(accepts(target, &input));
        }
        assert!(0 < accepted && accepted < runs, "{accepted} of {runs} are accepted");
    };
    thread::Builder::new().stack_size(STACK_BYTES).spawn(trial).unwrap().join().unwrap();
}

#[test]
fn sql() {
    survives(&SQL, 5000);
}

#[test]
fn copy() {
    survives(&COPY, 10_000);
}

#[test]
fn values() {
    survives(&VALUES, 50_000);
}

#[test]
fn jsonpath() {
    survives(&JSONPATH, 20_000);
}

#[test]
fn wire() {
    (WIRE.seeds)().iter().for_each(|seed| assert_eq!((WIRE.run)(seed), Ok(()), "{}", seed.escape_ascii()));
    survives(&WIRE, 20_000);
}

#[test]
fn pgoutput() {
    survives(&PGOUTPUT, 10_000);
}

#[test]
fn avro() {
    survives(&AVRO, 10_000);
}

#[test]
fn protobuf() {
    survives(&PROTOBUF, 1000);
}

#[test]
fn debezium() {
    survives(&DEBEZIUM, 10_000);
}

#[test]
fn parquet() {
    survives(&PARQUET, 1000);
    // Most of those changes move what follows them, which the footer then no longer finds.
    let (seeds, mut random) = ((PARQUET.seeds)(), Rng::with_seed(1));
    for _ in 0..2000 {
        let mut input = random.choice(&seeds).unwrap().clone();
        for _ in 0..random.usize(1..4) {
            let (place, any) = (random.usize(..input.len()), random.u8(..));
            input[place] = random.choice([0, 0x7f, 0xff, any, input[place] ^ 1]).unwrap();
        }
        accepts(&PARQUET, &input);
    }
}

#[test]
fn stored() {
    let mut directories = (STORED.seeds)().into_iter().filter(|seed| seed[0] == 0);
    assert!(directories.all(|seed| accepts(&STORED, &seed)));
    survives(&STORED, 500);
}

#[test]
fn a_catalog_whose_records_cannot_both_be_true_is_refused() {
    let is_catalog = |seed: &Vec<u8>| seed.starts_with(b"\x01u");
    let catalog = String::from_utf8((STORED.seeds)().into_iter().find(is_catalog).unwrap()).unwrap();
    let view = catalog.lines().find(|record| record.contains(r#""name":"v","definition""#)).unwrap();
    let key_past_columns = catalog.replace(r#""columns":[0]"#, r#""columns":[9]"#);
    for damaged in [format!("{catalog}\n{view}"), key_past_columns] {
        assert_eq!((STORED.run)(damaged.as_bytes()).unwrap_err().code.to_string(), "XX001");
    }
}

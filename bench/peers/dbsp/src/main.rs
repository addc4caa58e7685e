//! Runs one Nexmark query in dbsp, for `freshet-bench`, which holds the clock.
//!
//! It generates the events and prints `ready`. Given a line, it runs the circuit and prints `done`. Given another, it
//! prints the result as COPY would.

mod circuits;

use std::collections::HashMap;
use std::io::{BufWriter, Write, stdin, stdout};

use dbsp::typed_batch::IndexedZSetReader;
use dbsp::utils::{Tup2, Tup7, Tup8, Tup10};
use dbsp::{DBData, Runtime, ZWeight};
use nexmark::EventGenerator;
use nexmark::config::NexmarkConfig;
use nexmark::event::Event;

use crate::circuits::{Auction, Bid, Inputs, Person, Rows};

#[global_allocator]
static ALLOCATOR: dbsp::mimalloc::MiMalloc = dbsp::mimalloc::MiMalloc;

const USAGE: &str = "usage: dbsp-nexmark QUERY TABLE[,TABLE...] WORKERS EVENTS EVENTS_IN_A_BATCH";

struct Job {
    workers: usize,
    batches: Vec<Batch>,
}

#[derive(Default)]
struct Batch {
    people: Vec<Tup2<Person, ZWeight>>,
    auctions: Vec<Tup2<Auction, ZWeight>>,
    bids: Vec<Tup2<Bid, ZWeight>>,
}

fn main() {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [query, tables, workers, events, batch_size] = &arguments[..] else { panic!("{USAGE}") };
    let [workers, events, batch_size] = [workers, events, batch_size].map(|it| it.parse::<usize>().expect(USAGE));
    let job = Job { workers, batches: generate(tables, events, batch_size) };
    match query.as_str() {
        "1" => job.run(circuits::q1, |it| {
            format!("{}\t{}\t{}.{:03}\t{}\t{}", it.0, it.1, it.2 / 1000, it.2 % 1000, timestamp(it.3), it.4)
        }),
        "2" => job.run(circuits::q2, pair),
        "3" => job.run(circuits::q3, |it| format!("{}\t{}\t{}\t{}", it.0, it.1, it.2, it.3)),
        "4" => job.run(circuits::q4, pair),
        "5" => job.run(circuits::q5, pair),
        "7" => job.run(circuits::q7, |it| format!("{}\t{}\t{}\t{}\t{}", it.0, it.1, it.2, timestamp(it.3), it.4)),
        "8" => job.run(circuits::q8, |it| format!("{}\t{}\t{}", it.0, it.1, timestamp(it.2))),
        _ => panic!("there is no circuit for query {query}"),
    }
}

fn pair(row: &Tup2<i64, i64>) -> String {
    format!("{}\t{}", row.0, row.1)
}

/// For a time on the first day.
fn timestamp(ms: i64) -> String {
    let fraction = format!(".{:03}", ms % 1000);
    let fraction = fraction.trim_end_matches('0').trim_end_matches('.');
    format!("1970-01-01 {:02}:{:02}:{:02}{fraction}", ms / 3_600_000, ms / 60_000 % 60, ms / 1000 % 60)
}

/// Of the first `events`, those that belong in `tables`.
fn generate(tables: &str, events: usize, batch_size: usize) -> Vec<Batch> {
    let [people, auctions, bids] = ["person", "auction", "bid"].map(|table| tables.contains(table));
    let mut batches: Vec<_> = (0..events.div_ceil(batch_size)).map(|_| Batch::default()).collect();
    let generator = EventGenerator::new(NexmarkConfig { base_time: 0, ..NexmarkConfig::default() });
    for (number, event) in generator.take(events).enumerate() {
        let (batch, at) = (&mut batches[number / batch_size], event.timestamp() as i64);
        match event {
            Event::Person(it) if people => {
                let row =
                    Tup8(it.id as i64, it.name, it.email_address, it.credit_card, it.city, it.state, at, it.extra);
                batch.people.push(Tup2(row, 1));
            }
            Event::Auction(it) if auctions => {
                let [id, initial, reserve, seller, category] =
                    [it.id, it.initial_bid, it.reserve, it.seller, it.category].map(|number| number as i64);
                let (name, expires) = (it.item_name, it.expires as i64);
                let row = Tup10(id, name, it.description, initial, reserve, at, expires, seller, category, it.extra);
                batch.auctions.push(Tup2(row, 1));
            }
            Event::Bid(it) if bids => {
                let row = Tup7(it.auction as i64, it.bidder as i64, it.price as i64, it.channel, it.url, at, it.extra);
                batch.bids.push(Tup2(row, 1));
            }
            _ => {}
        }
    }
    batches
}

impl Job {
    fn run<T: DBData>(self, query: fn(&Inputs) -> Rows<T>, show: fn(&T) -> String) {
        let (mut circuit, (people, auctions, bids, output)) = Runtime::init_circuit(self.workers, move |circuit| {
            let (people, person_handle) = circuit.add_input_zset::<Person>();
            let (auctions, auction_handle) = circuit.add_input_zset::<Auction>();
            let (bids, bid_handle) = circuit.add_input_zset::<Bid>();
            let output = query(&Inputs { people, auctions, bids }).accumulate_output();
            Ok((person_handle, auction_handle, bid_handle, output))
        })
        .unwrap();

        say_and_wait("ready");
        let mut changes = Vec::new();
        for mut batch in self.batches {
            people.append(&mut batch.people);
            auctions.append(&mut batch.auctions);
            bids.append(&mut batch.bids);
            circuit.transaction().unwrap();
            changes.extend(output.take_from_all());
        }
        say_and_wait("done");

        let mut counts = HashMap::<String, ZWeight>::new();
        for (row, (), weight) in changes.iter().flat_map(|changes| changes.iter()) {
            *counts.entry(show(&row)).or_default() += weight;
        }
        let mut out = BufWriter::new(stdout().lock());
        for (line, count) in counts {
            assert!(count >= 0, "{line} was retracted too often");
            (0..count).for_each(|_| writeln!(out, "{line}").unwrap());
        }
        out.flush().unwrap();
    }
}

fn say_and_wait(word: &str) {
    println!("{word}");
    stdin().read_line(&mut String::new()).unwrap();
}

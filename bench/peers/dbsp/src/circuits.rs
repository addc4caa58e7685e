//! The queries of `bench/src/nexmark/queries.rs`, as circuits. Rows have the columns of the tables there.
//!
//! Times are milliseconds. The circuits rely on events never being retracted, which Freshet's views cannot.

use dbsp::operator::Max;
use dbsp::utils::{Tup2, Tup3, Tup4, Tup5, Tup7, Tup8, Tup10};
use dbsp::{DBData, OrdIndexedZSet, OrdZSet, RootCircuit, Stream};

pub type Person = Tup8<i64, String, String, String, String, String, i64, String>;
pub type Auction = Tup10<i64, String, String, i64, i64, i64, i64, i64, i64, String>;
pub type Bid = Tup7<i64, i64, i64, String, String, i64, String>;
pub type Rows<T> = Stream<RootCircuit, OrdZSet<T>>;
type Keyed<K, V> = Stream<RootCircuit, OrdIndexedZSet<K, V>>;
type Pair = Tup2<i64, i64>;
/// Its auction, bidder, price, time and extra.
type ShortBid = Tup5<i64, i64, i64, i64, String>;

const WINDOW_MS: i64 = 10_000;
const HOP_MS: i64 = 2000;

pub struct Inputs {
    pub people: Rows<Person>,
    pub auctions: Rows<Auction>,
    pub bids: Rows<Bid>,
}

fn window_of(at: i64) -> i64 {
    at - at % WINDOW_MS
}

/// Keeps only the greatest value so far.
fn greatest<K: DBData>(values: &Keyed<K, i64>) -> Keyed<K, i64> {
    values.chain_aggregate(|value: &i64, _| *value, |most: i64, value: &i64, _| most.max(*value))
}

/// The price is in thousandths.
pub fn q1(inputs: &Inputs) -> Rows<ShortBid> {
    inputs
        .bids
        .map(|Tup7(auction, bidder, price, _, _, at, extra)| Tup5(*auction, *bidder, *price * 908, *at, extra.clone()))
}

pub fn q2(inputs: &Inputs) -> Rows<Pair> {
    inputs.bids.flat_map(|Tup7(auction, _, price, ..)| (*auction % 123 == 0).then_some(Tup2(*auction, *price)))
}

pub fn q3(inputs: &Inputs) -> Rows<Tup4<String, String, String, i64>> {
    let auctions = inputs
        .auctions
        .flat_map_index(|Tup10(id, .., seller, category, _)| (*category == 10).then_some((*seller, *id)));
    let sellers = inputs.people.flat_map_index(|Tup8(id, name, _, _, city, state, ..)| {
        matches!(state.as_str(), "or" | "id" | "ca").then(|| (*id, Tup3(name.clone(), city.clone(), state.clone())))
    });
    auctions
        .join(&sellers, |_, auction, Tup3(name, city, state)| Tup4(name.clone(), city.clone(), state.clone(), *auction))
}

pub fn q4(inputs: &Inputs) -> Rows<Pair> {
    let auctions = inputs
        .auctions
        .map_index(|Tup10(id, .., opens, expires, _, category, _)| (*id, Tup3(*opens, *expires, *category)));
    let bids = inputs.bids.map_index(|Tup7(auction, _, price, _, _, at, _)| (*auction, Tup2(*price, *at)));
    let in_time = auctions.join_index(&bids, |id, Tup3(opens, expires, category), Tup2(price, at)| {
        (opens <= at && at <= expires).then_some((Tup2(*id, *category), *price))
    });
    greatest(&in_time)
        .map_index(|(Tup2(_, category), price)| (*category, *price))
        .aggregate_linear_postprocess(|price| Tup2(*price, 1_i64), |Tup2(sum, count): Pair| sum / count)
        .map(|(category, average)| Tup2(*category, *average))
}

pub fn q5(inputs: &Inputs) -> Rows<Pair> {
    let in_windows = inputs.bids.flat_map_index(|Tup7(auction, .., at, _)| {
        let (auction, last) = (*auction, *at - *at % HOP_MS);
        (0..WINDOW_MS / HOP_MS).map(move |hop| (Tup2(last - hop * HOP_MS, auction), ()))
    });
    let counts = in_windows.aggregate_linear_postprocess(|_| 1_i64, |count: i64| count);
    let most = counts.map_index(|(Tup2(window, _), count)| (*window, *count)).aggregate(Max);
    let most = most.map_index(|(window, count)| (Tup2(*window, *count), ()));
    let by_count = counts.map_index(|(Tup2(window, auction), count)| (Tup2(*window, *count), *auction));
    by_count.join(&most, |Tup2(_, count), auction, _| Tup2(*auction, *count))
}

pub fn q7(inputs: &Inputs) -> Rows<ShortBid> {
    let highest = greatest(&inputs.bids.map_index(|Tup7(_, _, price, _, _, at, _)| (window_of(*at), *price)));
    let highest = highest.map_index(|(window, price)| (Tup2(*window, *price), ()));
    let bids = inputs.bids.map_index(|Tup7(auction, bidder, price, _, _, at, extra)| {
        (Tup2(window_of(*at), *price), Tup5(*auction, *bidder, *price, *at, extra.clone()))
    });
    bids.join(&highest, |_, bid, _| bid.clone())
}

pub fn q8(inputs: &Inputs) -> Rows<Tup3<i64, String, i64>> {
    let people = inputs.people.map_index(|Tup8(id, name, .., at, _)| (Tup2(*id, window_of(*at)), name.clone()));
    let sellers = inputs.auctions.map_index(|Tup10(.., at, _, seller, _, _)| (Tup2(*seller, window_of(*at)), ()));
    people.join(&sellers.distinct(), |Tup2(id, window), name, _| Tup3(*id, name.clone(), *window))
}

//! Strict serializability of transactions on lists.
//!
//! A list only grows, so its last state tells the order of its appends, and a read's length tells between which two it
//! came. That gives every dependency between transactions.

use std::collections::{HashMap, HashSet};

use super::graph::Graph;
use super::{Kind, Violation};
use crate::history::{Fate, Item, Key, Lists, Step, Transaction};

pub fn violations(lists: &Lists) -> Vec<Violation> {
    let Lists { transactions, last } = lists;
    let writes = transactions.iter().enumerate().flat_map(|(id, it)| appends(&it.steps).map(move |write| (write, id)));
    let writers: HashMap<(Key, Item), usize> = writes.collect();
    let possible_writer = |write| writers.get(&write).copied().filter(|id| transactions[*id].fate != Fate::Aborted);
    let (mut found, mut graph, mut kept) = (Vec::new(), Graph::new(transactions.len()), HashSet::new());

    for (&key, items) in last {
        for &item in items {
            if !kept.insert((key, item)) || possible_writer((key, item)).is_none() {
                found.push(Kind::AbortedRead.shown_by(format!("{item} in list {key}, which ends as {items:?}")));
            }
        }
        let writers: Vec<_> = items.iter().filter_map(|item| possible_writer((key, *item))).collect();
        writers.windows(2).for_each(|pair| graph.order(pair[0], pair[1]));
    }

    let has_landed = |it: &Transaction| match it.fate {
        Fate::Committed => true,
        Fate::Aborted => false,
        Fate::Unknown => appends(&it.steps).any(|write| kept.contains(&write)),
    };
    for (id, transaction) in transactions.iter().enumerate().filter(|(_, it)| has_landed(it)) {
        let mut complain = |kind: Kind, key| {
            found.push(kind.shown_by(format!("{transaction:?}, and list {key} ends as {:?}", last.get(key))));
        };
        for (position, step) in transaction.steps.iter().enumerate() {
            let (Step::Append(key, _) | Step::Read(key, ..)) = step;
            let order = last.get(key).map_or(&[][..], Vec::as_slice);
            let writer = |item: &Item| possible_writer((*key, *item));
            let own = || appends(&transaction.steps[..=position]).filter(|it| it.0 == *key).map(|(_, item)| item);
            match step {
                Step::Append(_, item) if !order.contains(item) => complain(Kind::LostWrite, key),
                Step::Append(..) if !own().map(|item| order.iter().position(|it| *it == item)).is_sorted() => {
                    complain(Kind::Unserializable, key)
                }
                Step::Append(..) => {}
                Step::Read(_, seen, _) if seen.iter().any(|item| writer(item).is_none()) => {
                    complain(Kind::AbortedRead, key)
                }
                Step::Read(_, seen, _) if seen.iter().any(|item| !order.contains(item)) => {
                    complain(Kind::LostWrite, key)
                }
                Step::Read(_, seen, _) => {
                    let own_seen = seen.iter().copied().filter(|item| writer(item) == Some(id));
                    if !order.starts_with(seen) || !own_seen.eq(own()) {
                        complain(Kind::Unserializable, key);
                        continue;
                    }
                    seen.last().and_then(writer).into_iter().for_each(|before| graph.order(before, id));
                    order.get(seen.len()).and_then(writer).into_iter().for_each(|after| graph.order(id, after));
                }
            }
        }
    }

    let cycle_in = |graph: &Graph, kind: Kind| {
        let members = graph.cycle()?.into_iter().filter_map(|node| transactions.get(node));
        let lines: Vec<_> = members.map(|transaction| format!("{transaction:?}")).collect();
        Some(kind.shown_by(format!("each of these must come before the next:\n{}", lines.join("\n"))))
    };
    found.extend(cycle_in(&graph, Kind::Unserializable).or_else(|| {
        add_real_time(&mut graph, transactions);
        cycle_in(&graph, Kind::StaleRead)
    }));
    found
}

fn appends(steps: &[Step]) -> impl Iterator<Item = (Key, Item)> {
    steps.iter().filter_map(|step| if let Step::Append(key, item) = step { Some((*key, *item)) } else { None })
}

/// Puts each transaction after those that were acknowledged before it began. A chain of nodes, one for each
/// acknowledgement, keeps the number of edges linear.
fn add_real_time(graph: &mut Graph, transactions: &[Transaction]) {
    let committed = transactions.iter().enumerate().filter(|(_, it)| it.fate == Fate::Committed);
    let mut ends: Vec<_> = committed.map(|(id, it)| (it.span.end, id, graph.add_node())).collect();
    ends.sort_unstable();
    ends.iter().for_each(|(_, id, moment)| graph.order(*id, *moment));
    ends.windows(2).for_each(|pair| graph.order(pair[0].2, pair[1].2));
    for (id, transaction) in transactions.iter().enumerate() {
        if let Some((.., moment)) = ends[..ends.partition_point(|(end, ..)| *end < transaction.span.start)].last() {
            graph.order(*moment, id);
        }
    }
}

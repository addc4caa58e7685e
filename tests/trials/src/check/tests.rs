//! Histories with one planted bug each, beside their nearest lawful ones.

use std::time::Duration;

use super::Kind::{self, *};
use super::violations;
use crate::bank::{Bank, Totals, Transfer, all_views};
use crate::history::Fate::{self, *};
use crate::history::*;

fn kinds(history: &History) -> Vec<Kind> {
    let mut kinds: Vec<_> = violations(history).iter().map(|violation| violation.kind).collect();
    kinds.sort();
    kinds.dedup();
    kinds
}

fn span(start: u64, end: u64) -> Span {
    Span { start: Duration::from_secs(start), end: Duration::from_secs(end) }
}

fn read(key: Key, items: &[Item]) -> Step {
    Step::Read(key, items.to_vec(), "test")
}

/// Each transaction has its start and its end. `last` has lists 0, 1 and so on.
fn of_lists(transactions: &[(u64, u64, Fate, &[Step])], last: &[&[Item]]) -> Vec<Kind> {
    let transactions = transactions.iter().map(|&(start, end, fate, steps)| Transaction {
        steps: steps.to_vec(),
        fate,
        span: span(start, end),
    });
    let last = (0..).zip(last.iter().map(|items| items.to_vec())).collect();
    kinds(&History { lists: Lists { transactions: transactions.collect(), last }, ..History::default() })
}

#[test]
fn an_append_lasts_if_it_was_acknowledged_and_is_unseen_if_it_was_aborted() {
    let append = |fate, last| of_lists(&[(1, 2, fate, &[Step::Append(0, 7)])], &[last]);
    assert_eq!([append(Committed, &[7]), append(Aborted, &[]), append(Unknown, &[]), append(Unknown, &[7])], [[]; 4]);
    assert_eq!(append(Committed, &[]), [LostWrite]);
    assert_eq!(append(Aborted, &[7]), [AbortedRead]);
    assert_eq!(append(Committed, &[7, 7]), [AbortedRead]);
    let seen_once = |fate| of_lists(&[(1, 4, fate, &[Step::Append(0, 7)]), (2, 3, Committed, &[read(0, &[7])])], &[]);
    assert_eq!(seen_once(Aborted), [AbortedRead]);
    assert_eq!(seen_once(Unknown), [LostWrite]);
    assert_eq!(of_lists(&[(1, 2, Unknown, &[Step::Append(0, 7), Step::Append(1, 8)])], &[&[7]]), [LostWrite]);
}

#[test]
fn a_read_may_miss_only_what_was_not_yet_acknowledged() {
    let missed = |fate, start| {
        let other = (1, 4, Committed, &[read(1, &[])][..]);
        of_lists(&[(1, 3, fate, &[Step::Append(0, 7)]), other, (start, 9, Committed, &[read(0, &[])])], &[&[7]])
    };
    assert_eq!([missed(Committed, 2), missed(Unknown, 5)], [[]; 2]);
    assert_eq!(missed(Committed, 5), [StaleRead]);
    let slow = (1, 9, Committed, &[Step::Append(0, 7)][..]);
    let went_back = [slow, (2, 3, Committed, &[read(0, &[7])]), (4, 5, Committed, &[read(0, &[])])];
    assert_eq!(of_lists(&went_back, &[&[7]]), [StaleRead]);
}

#[test]
fn transactions_at_the_same_time_still_need_an_order() {
    let both =
        |first: &[Step], second: &[Step], last| of_lists(&[(1, 2, Committed, first), (1, 2, Committed, second)], last);
    let (a, b) = (|key| Step::Append(key, 1), |key| Step::Append(key, 2));
    assert_eq!(both(&[read(0, &[]), a(0)], &[read(0, &[1]), b(0), read(0, &[1, 2])], &[&[1, 2]]), []);
    for (anomaly, found) in [
        ("lost update", both(&[read(0, &[]), a(0)], &[read(0, &[]), b(0)], &[&[1, 2]])),
        ("write skew", both(&[read(1, &[]), a(0)], &[read(0, &[]), b(1)], &[&[1], &[2]])),
        ("crossed writes", both(&[a(0), a(1)], &[b(0), b(1)], &[&[1, 2], &[2, 1]])),
        ("half a transaction", both(&[a(0), a(1)], &[read(0, &[1]), read(1, &[])], &[&[1], &[1]])),
        ("a write in between", both(&[a(0), b(0)], &[read(0, &[1])], &[&[1, 2]])),
        ("another order", both(&[a(0), b(0)], &[read(0, &[2, 1])], &[&[1, 2]])),
        ("own writes swapped", both(&[a(0), b(0)], &[], &[&[2, 1]])),
        ("own write unseen", both(&[a(0), read(0, &[])], &[], &[&[1]])),
    ] {
        assert_eq!(found, [Unserializable], "{anomaly}");
    }
}

const TRANSFERS: [Transfer; 3] = [
    Transfer { teller: 0, number: 0, payer: 0, payee: 1, amount: 5 },
    Transfer { teller: 1, number: 0, payer: 1, payee: 2, amount: 7 },
    Transfer { teller: 0, number: 1, payer: 3, payee: 0, amount: 9 },
];

fn audit(transfers: &[Transfer], span: Span) -> Audit {
    Audit { views: all_views(), rows: transfers.iter().fold(Totals::default(), Totals::with).rows(&all_views()), span }
}

/// Three transfers, at 10, 20 and 30, each followed by an audit and a feed's changes; and then `plant`.
fn of_bank(bank: Bank, plant: impl FnOnce(&mut Banking)) -> Vec<Kind> {
    let mut history = History::default();
    let (banking, mut events, mut before) = (history.bank(bank), Vec::new(), Vec::new());
    for (done, time) in (1..=3).zip([10, 20, 30]) {
        banking.attempts.push(Attempt { transfer: TRANSFERS[done - 1], fate: Committed, span: span(time, time + 1) });
        let audit = audit(&TRANSFERS[..done], span(time + 2, time + 3));
        for (rows, others, diff) in [(&before, &audit.rows, -1), (&audit.rows, &before, 1)] {
            let changed = rows.iter().filter(|row| !others.contains(*row));
            events.extend(changed.map(|row| Event { time, change: Some((*row, diff)) }));
        }
        before.clone_from(&audit.rows);
        banking.audits.push(audit);
    }
    banking.feeds.push(Feed { name: "test".into(), views: all_views(), start: Duration::ZERO, events, is_whole: true });
    banking.ledger = TRANSFERS.to_vec();
    plant(banking);
    kinds(&history)
}

#[test]
fn a_bank_s_ledger_has_what_was_acknowledged_and_its_views_follow_from_it() {
    for bank in Bank::ALL {
        assert_eq!(of_bank(bank, |it| it.attempts[1].fate = Unknown), []);
        assert!(of_bank(bank, |it| it.ledger.truncate(2)).contains(&LostWrite));
        assert!(of_bank(bank, |it| it.attempts[2].fate = Aborted).contains(&AbortedRead));
        assert_eq!(of_bank(bank, |it| it.ledger.push(TRANSFERS[0])), [AbortedRead]);
        for row in 0..audit(&TRANSFERS, span(0, 0)).rows.len() {
            assert_eq!(of_bank(bank, |it| it.audits[2].rows[row].values[1] += 1), [WrongView]);
        }
        assert_eq!(of_bank(bank, |it| it.audits[0].span = span(40, 41)), [StaleRead]);
        assert_eq!(of_bank(bank, |it| it.audits[2].span = span(25, 26)), [StaleRead]);
        assert_eq!(of_bank(bank, |it| it.audits.push(audit(&TRANSFERS[1..2], span(1, 50)))), [Unserializable]);
    }
    let lagging = |it: &mut Banking| it.audits = vec![audit(&TRANSFERS[..1], span(40, 41))];
    assert_eq!(of_bank(Bank::Local, lagging), [StaleRead]);
    assert_eq!(of_bank(Bank::Upstream, lagging), []);
}

#[test]
fn a_feed_has_each_change_once_and_in_order() {
    let of_feed = |plant: &dyn Fn(&mut Feed)| of_bank(Bank::Local, |it| plant(&mut it.feeds[0]));
    let mut events = 0;
    assert_eq!(of_bank(Bank::Local, |it| events = it.feeds[0].events.len()), []);
    for event in 0..events {
        assert_eq!(of_feed(&|it| _ = it.events.remove(event)), [WrongFeed]);
        assert_eq!(of_feed(&|it| it.events.insert(event, it.events[event])), [WrongFeed]);
    }
    for time in [10, 20, 30] {
        assert_eq!(of_feed(&|it| it.events.retain(|event| event.time != time)), [WrongFeed]);
    }
    assert_eq!(of_feed(&|it| it.events.insert(0, Event { time: 11, change: None })), [WrongFeed]);
    assert_eq!(of_feed(&|it| it.start = Duration::from_secs(25)), [WrongFeed]);
    assert_eq!(of_feed(&|it| (_, it.is_whole) = (it.events.pop(), false)), []);
}

#[test]
fn alarms_and_stalls_are_violations() {
    let history = History { alarms: vec!["a panic".into()], stalls: vec!["a sink".into()], ..History::default() };
    assert_eq!(kinds(&history), [Alarm, TooLittleProgress]);
}

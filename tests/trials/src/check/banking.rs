//! Every audit of a bank, and every time in a feed, must equal what the ledger gives for its tallies.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::{Kind, Violation};
use crate::bank::{Bank, Row, TALLIES, TELLERS, Totals};
use crate::history::{Attempt, Audit, Banking, Fate, Feed};

/// How many transfers of each teller a state has.
type Counts = [usize; TELLERS];

pub fn violations(bank: Bank, banking: &Banking) -> Vec<Violation> {
    let mut found = Vec::new();
    let mut unexplained = BTreeSet::new();
    let doubled = banking.ledger.iter().filter(|transfer| !unexplained.insert(**transfer));
    found.extend(doubled.map(|transfer| Kind::AbortedRead.shown_by(format!("{transfer:?} was made twice"))));
    let mut landed = Vec::new();
    for attempt in banking.attempts.iter().filter(|attempt| attempt.fate != Fate::Aborted) {
        if unexplained.remove(&attempt.transfer) {
            landed.push(attempt);
        } else if attempt.fate == Fate::Committed {
            found.push(Kind::LostWrite.shown_by(format!("{attempt:?}")));
        }
    }
    found.extend(unexplained.iter().map(|transfer| Kind::AbortedRead.shown_by(format!("{transfer:?}"))));

    let ledger = Ledger::new(bank, landed);
    found.extend(ledger.check_audits(&banking.audits));
    for feed in &banking.feeds {
        found.extend(ledger.check_feed(feed).err().map(|why| Kind::WrongFeed.shown_by(format!("{} {why}", feed.name))));
    }
    found.iter_mut().for_each(|violation| violation.evidence.insert_str(0, &format!("{bank:?} bank: ")));
    found
}

/// The transfers that took effect.
struct Ledger<'a> {
    bank: Bank,
    /// By teller, in order.
    transfers: [Vec<&'a Attempt>; TELLERS],
    /// By teller, the sum of its first so many.
    sums: [Vec<Totals>; TELLERS],
}

impl<'a> Ledger<'a> {
    fn new(bank: Bank, mut landed: Vec<&'a Attempt>) -> Self {
        landed.sort_by_key(|attempt| attempt.transfer);
        let (mut transfers, mut sums) =
            ([const { Vec::new() }; TELLERS], [(); TELLERS].map(|()| vec![Totals::default()]));
        for attempt in landed {
            let teller = attempt.transfer.teller;
            let sum = sums[teller][transfers[teller].len()].with(&attempt.transfer);
            sums[teller].push(sum);
            transfers[teller].push(attempt);
        }
        Self { bank, transfers, sums }
    }

    /// The state that sorted `rows` are of, or what is wrong with them.
    fn identify(&self, views: &[usize], rows: &[Row]) -> Result<Counts, String> {
        let counts: Counts = std::array::from_fn(|teller| {
            let tally = rows.iter().find(|row| row.view == TALLIES && row.values[0] == teller as i64);
            tally.map_or(0, |row| row.values[1] as usize).min(self.transfers[teller].len())
        });
        let totals = (0..TELLERS).map(|teller| self.sums[teller][counts[teller]]).fold(Totals::default(), Totals::plus);
        let expected = totals.rows(views);
        if rows == expected { Ok(counts) } else { Err(format!("has {rows:?} in place of {expected:?}")) }
    }

    /// What a read that begins at `start` must see. A source may lag behind its upstream.
    fn acknowledged(&self, start: Duration) -> Counts {
        self.transfers.each_ref().map(|transfers| {
            let ended = &transfers[..transfers.partition_point(|it| self.bank == Bank::Local && it.span.end < start)];
            ended.iter().rposition(|it| it.fate == Fate::Committed).map_or(0, |last| last + 1)
        })
    }

    fn begun(&self, end: Duration) -> Counts {
        self.transfers.each_ref().map(|transfers| transfers.partition_point(|it| it.span.start <= end))
    }

    fn check_audits(&self, audits: &[Audit]) -> Vec<Violation> {
        let (mut found, mut audits) = (Vec::new(), Vec::from_iter(audits));
        audits.sort_by_key(|audit| audit.span.end);
        // At each audit's end, the most that any has seen.
        let mut seen: Vec<(Duration, Counts)> = vec![Default::default()];
        let mut states = Vec::new();
        for Audit { views, rows, span } in audits {
            let counts = match self.identify(views, rows) {
                Ok(counts) => counts,
                Err(why) => {
                    found.push(Kind::WrongView.shown_by(format!("the audit of {span:?} {why}")));
                    continue;
                }
            };
            let seen_before = seen[seen.partition_point(|(end, _)| *end < span.start).saturating_sub(1)].1;
            let (least, most) = (join(seen_before, self.acknowledged(span.start)), self.begun(span.end));
            if !includes(counts, least) || !includes(most, counts) {
                let evidence = format!("the audit of {span:?} saw {counts:?}, outside {least:?} to {most:?}");
                found.push(Kind::StaleRead.shown_by(evidence));
            }
            seen.push((span.end, join(counts, seen[seen.len() - 1].1)));
            states.push(counts);
        }
        states.sort_unstable();
        let forks = states.windows(2).filter(|pair| !includes(pair[1], pair[0]));
        found.extend(forks.map(|pair| Kind::Unserializable.shown_by(format!("audits saw both of {pair:?}"))));
        found
    }

    fn check_feed(&self, feed: &Feed) -> Result<(), String> {
        let (mut sum, mut reached) = (BTreeMap::<Row, i64>::new(), self.acknowledged(feed.start));
        let mut times = feed.events.chunk_by(|left, right| left.time == right.time).peekable();
        while let Some(events) = times.next() {
            let time = events[0].time;
            match times.peek() {
                Some(next) if next[0].time < time => return Err(format!("goes back from {time} to {}", next[0].time)),
                // It was cut off, perhaps in the middle of this time.
                None if !feed.is_whole => return Ok(()),
                _ if events.iter().all(|event| event.change.is_none()) => continue,
                _ => {}
            }
            events.iter().filter_map(|event| event.change).for_each(|(row, diff)| *sum.entry(row).or_default() += diff);
            sum.retain(|_, copies| *copies != 0);
            if let Some((row, copies)) = sum.iter().find(|(_, copies)| **copies != 1) {
                return Err(format!("at {time} has {copies} of {row:?}"));
            }
            let rows = Vec::from_iter(sum.keys().copied());
            let counts = self.identify(&feed.views, &rows).map_err(|why| format!("at {time} {why}"))?;
            if !includes(counts, reached) {
                return Err(format!("at {time} has {counts:?} transfers, after {reached:?}"));
            }
            reached = counts;
        }
        let all = self.transfers.each_ref().map(Vec::len);
        if feed.is_whole && (reached != all || sum.is_empty()) {
            return Err(format!("ends with {} rows, and {reached:?} of {all:?} transfers", sum.len()));
        }
        Ok(())
    }
}

fn join(left: Counts, right: Counts) -> Counts {
    std::array::from_fn(|teller| left[teller].max(right[teller]))
}

fn includes(larger: Counts, smaller: Counts) -> bool {
    join(larger, smaller) == larger
}

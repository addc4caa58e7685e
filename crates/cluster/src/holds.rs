//! Read holds: promises that a time stays readable.
//!
//! A *firm* hold keeps the history of some collections. A transaction may go on to read any collection, and may be
//! forgotten, so its hold keeps a collection's history only while that is cheap. After that it is given a snapshot of a
//! stored collection, which costs no one else anything, and it does without an index.

use std::collections::{BTreeMap, HashMap};

use freshet_store::Snapshot;
use freshet_value::{Id, Timestamp};

/// For this long a hold that is not firm keeps any history.
const GRACE_MILLISECONDS: u64 = 1000;
/// After that it keeps this much, which every read of the collection may have to step over.
const CHEAP_HISTORY_BYTES: usize = 256 << 10;
/// Or this much, of an index that it has been used with.
const USED_HISTORY_BYTES: usize = 16 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct HoldId(Timestamp, u64);

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Firm,
    /// Of a query that has its inputs, and needs them again only if its replica is lost.
    Loose,
    Transaction,
}

#[derive(Default)]
pub struct Holds {
    /// In the order of their times, each with its collections: for a transaction, the indexes that it has read.
    held: BTreeMap<HoldId, (Kind, Vec<Id>)>,
    /// Stored collections that have given up the time of some transaction.
    pinned: BTreeMap<(Timestamp, Id), Snapshot>,
    issued: u64,
}

/// The holds, arranged for asking how far each collection may be compacted.
#[derive(Default)]
pub struct Limits {
    firm: HashMap<Id, Timestamp>,
    history: HashMap<Id, Timestamp>,
    /// In order, like those of each index.
    transactions: Vec<Timestamp>,
    users: HashMap<Id, Vec<Timestamp>>,
    closed: Timestamp,
}

impl Holds {
    /// With no collections, for a transaction.
    pub fn insert(&mut self, time: Timestamp, collections: Option<Vec<Id>>) -> HoldId {
        self.issued += 1;
        let kind = if collections.is_some() { Kind::Firm } else { Kind::Transaction };
        self.held.insert(HoldId(time, self.issued), (kind, collections.unwrap_or_default()));
        HoldId(time, self.issued)
    }

    pub fn loosen(&mut self, hold: HoldId) {
        self.held.entry(hold).and_modify(|(kind, _)| *kind = Kind::Loose);
    }

    pub fn note_use(&mut self, transaction: HoldId, index: Id) {
        if let Some((_, used)) = self.held.get_mut(&transaction).filter(|(_, used)| !used.contains(&index)) {
            used.push(index);
        }
    }

    /// Returns the snapshots that no one needs any more.
    pub fn remove(&mut self, hold @ HoldId(time, _): HoldId) -> Vec<Snapshot> {
        self.held.remove(&hold);
        if self.pinned.is_empty() || self.transactions_from(time).next() == Some(time) {
            return Vec::new();
        }
        let theirs = (time, Id::System(0))..(time.next(), Id::System(0));
        self.pinned.extract_if(theirs, |_, _| true).map(|(_, snapshot)| snapshot).collect()
    }

    /// The first time that is held, of those from `time` on.
    pub fn first_from(&self, time: Timestamp) -> Option<Timestamp> {
        self.held.range(HoldId(time, 0)..).next().map(|(HoldId(time, _), _)| *time)
    }

    pub fn transactions_from(&self, time: Timestamp) -> impl Iterator<Item = Timestamp> {
        let held = self.held.range(HoldId(time, 0)..);
        held.filter(|(_, (kind, _))| *kind == Kind::Transaction).map(|(HoldId(time, _), _)| *time)
    }

    /// To be called before a stored collection gives up `times`.
    pub fn pin(&mut self, id: Id, times: std::ops::Range<Timestamp>, snapshot: impl Fn() -> Snapshot) {
        for time in Vec::from_iter(self.transactions_from(times.start).take_while(|time| *time < times.end)) {
            self.pinned.entry((time, id)).or_insert_with(&snapshot);
        }
    }

    pub fn pinned(&self, id: Id, time: Timestamp) -> Option<&Snapshot> {
        self.pinned.get(&(time, id))
    }

    pub fn all_pinned(&mut self) -> &mut BTreeMap<(Timestamp, Id), Snapshot> {
        &mut self.pinned
    }

    pub fn limits(&self, closed: Timestamp) -> Limits {
        let mut limits = Limits { closed, ..Limits::default() };
        for (HoldId(time, _), (kind, collections)) in &self.held {
            limits.transactions.extend((*kind == Kind::Transaction).then_some(*time));
            for id in collections {
                match kind {
                    Kind::Firm => limits.hold_back(*id, *time),
                    Kind::Loose | Kind::Transaction => limits.users.entry(*id).or_default().push(*time),
                }
            }
        }
        limits
    }
}

impl Limits {
    pub fn hold_back(&mut self, id: Id, time: Timestamp) {
        self.firm.entry(id).and_modify(|limit| *limit = time.min(*limit)).or_insert(time);
    }

    pub fn keep_history(&mut self, id: Id, time: Timestamp) {
        self.history.entry(id).and_modify(|limit| *limit = time.min(*limit)).or_insert(time);
    }

    /// The first time that a collection's history is to keep.
    pub fn of_history(&self, id: Id) -> Timestamp {
        self.history.get(&id).into_iter().chain(self.firm.get(&id)).copied().min().unwrap_or(Timestamp::MAX)
    }

    /// The first time that a collection is to keep, if it has been changed by `history_bytes` after `since`.
    pub fn of(&self, id: Id, since: Timestamp, history_bytes: usize) -> Timestamp {
        let first = |times: &[Timestamp], affordable_bytes: usize| {
            let young = Timestamp(self.closed.0.saturating_sub(GRACE_MILLISECONDS));
            let from = if history_bytes <= affordable_bytes { since } else { since.max(young) };
            times.get(times.partition_point(|time| *time < from)).copied()
        };
        let used = self.users.get(&id).and_then(|times| first(times, USED_HISTORY_BYTES));
        let held = [self.firm.get(&id).copied(), first(&self.transactions, CHEAP_HISTORY_BYTES), used];
        held.into_iter().flatten().min().unwrap_or(Timestamp::MAX)
    }
}

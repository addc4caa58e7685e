//! Read holds: promises that a time stays readable.

use std::collections::HashMap;

use freshet_value::{Id, Timestamp};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct HoldId(u64);

#[derive(Default)]
pub struct Holds {
    /// A hold with no list covers every collection, since a transaction may go on to read any of them.
    held: HashMap<HoldId, (Timestamp, Option<Vec<Id>>)>,
    issued: u64,
}

impl Holds {
    pub fn insert(&mut self, time: Timestamp, collections: Option<Vec<Id>>) -> HoldId {
        self.issued += 1;
        self.held.insert(HoldId(self.issued), (time, collections));
        HoldId(self.issued)
    }

    pub fn remove(&mut self, hold: HoldId) {
        self.held.remove(&hold);
    }

    /// The earliest time held on every collection, and the earliest held on each of some.
    pub fn earliest(&self) -> (Timestamp, HashMap<Id, Timestamp>) {
        let (mut all, mut some) = (Timestamp::MAX, HashMap::new());
        for (time, collections) in self.held.values() {
            match collections {
                None => all = all.min(*time),
                Some(collections) => collections.iter().for_each(|id| hold_back(&mut some, *id, *time)),
            }
        }
        (all, some)
    }
}

pub fn hold_back(limits: &mut HashMap<Id, Timestamp>, id: Id, time: Timestamp) {
    limits.entry(id).and_modify(|limit| *limit = time.min(*limit)).or_insert(time);
}

//! What the spine takes for one batch: a few batches, whose merge is put off until there are enough for a wide one.
//!
//! The spine merges two at a time, which would copy each update once for every doubling. With room for eight batches
//! in a tier, an update is copied once in four doublings, and a reader has more batches to search.

use differential_dataflow::trace::implementations::spine_fueled::{Merger, SpineBatch};
use freshet_value::Timestamp;
use timely::progress::frontier::AntichainRef;

use super::batch::{Batch, Batches};
use super::merge::Merge;

#[derive(Clone)]
pub struct Tier {
    pub batches: Batches,
    /// How many batches it may come to have: at most half of [`WIDEST_MERGE`](super::merge::WIDEST_MERGE).
    pub room: usize,
}

impl SpineBatch for Tier {
    type Time = u64;
    type Merger = TierMerge;

    fn len(&self) -> usize {
        self.batches.iter().map(|batch| batch.len()).sum()
    }
}

/// Two tiers on their way to becoming one, which has the room of the newer.
pub enum TierMerge {
    Joined(Tier),
    Merging { merge: Box<Merge>, room: usize },
}

impl Merger<Tier> for TierMerge {
    fn new(older: &Tier, newer: &Tier, since: AntichainRef<u64>) -> Self {
        let (batches, room): (Vec<Batch>, _) = ([&older.batches[..], &newer.batches[..]].concat(), newer.room);
        if batches.len() <= room {
            return Self::Joined(Tier { batches: batches.into(), room });
        }
        let since = since.first().map_or(Timestamp::MAX, |since| Timestamp(*since));
        Self::Merging { merge: Box::new(Merge::new(batches, since)), room }
    }

    fn work(&mut self, _: &Tier, _: &Tier, fuel: &mut isize) {
        if let Self::Merging { merge, .. } = self {
            merge.work(fuel);
        }
    }

    fn done(self) -> Option<Tier> {
        let tier = match self {
            Self::Joined(tier) => tier,
            Self::Merging { merge, room } => Tier { batches: [merge.finish()].into(), room },
        };
        (tier.len() > 0).then_some(tier)
    }
}

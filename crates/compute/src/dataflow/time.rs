//! Time inside a dataflow: each millisecond of the timeline is divided into stages, and each stage into rounds.
//!
//! Only the millisecond has meaning. The rest orders the work within it: a source reads a large input one round at a
//! time, and each recursion has a later stage, whose rounds are its iterations. The order is total, so every operator
//! deals with one time after another.

use freshet_value::Timestamp;

/// The stage in which changes enter. Nothing happens in the one before it, so an operator whose frontier has reached
/// this stage knows that every source on every worker has been cleared to read the millisecond.
pub const READING_STAGE: u32 = 1;

/// Compares field by field.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Time {
    pub timestamp: Timestamp,
    pub stage: u32,
    pub round: u32,
}

/// A [`Time`] as timely sees it. Adding one gives the next round.
pub type PackedTime = u128;

impl Time {
    pub const MAX: Self = Self { timestamp: Timestamp::MAX, stage: u32::MAX, round: u32::MAX };

    /// Before anything that happens at `timestamp`.
    pub fn start(timestamp: Timestamp) -> Self {
        Self { timestamp, stage: 0, round: 0 }
    }

    /// The first time at which there are changes at `timestamp`.
    pub fn opening(timestamp: Timestamp) -> Self {
        Self { timestamp, stage: READING_STAGE, round: 0 }
    }

    pub fn pack(self) -> PackedTime {
        u128::from(self.timestamp.0) << 64 | u128::from(self.stage) << 32 | u128::from(self.round)
    }

    pub fn unpack(packed: PackedTime) -> Self {
        Self { timestamp: Timestamp((packed >> 64) as u64), stage: (packed >> 32) as u32, round: packed as u32 }
    }
}

/// When an operator that sums up its input speaks.
#[derive(Clone, Copy, Debug)]
pub enum Settling {
    /// Once a millisecond, when this stage is over. The pieces of a large input then cause no output of their own.
    AfterStage(u32),
    /// In every round, as it must inside a recursion.
    EveryRound,
}

impl Settling {
    /// The time of the output that input at `time` causes.
    pub fn due(self, time: Time) -> Time {
        match self {
            Self::AfterStage(stage) => time.max(Time { stage, round: u32::MAX, ..time }),
            Self::EveryRound => time,
        }
    }
}

//! The one timeline, in milliseconds.
//!
//! A time is *closed* once no commit can take it; only closed times are read, and only they move dataflows. A commit's
//! time stays *open*, and later commits share it, until a read needs it closed, or the clock has reached it and a
//! dataflow is free to work on it. So writes alone never outrun the clock, and a busy dataflow gets fewer, larger
//! pieces of work. Every closed time is in the log, which is why time does not go back after a restart.

use std::time::{SystemTime, UNIX_EPOCH};

use freshet_value::Timestamp;

/// How far reads that each follow a write may push the timeline ahead of the clock before commits are slowed.
const MAX_LEAD_MS: u64 = 1000;
/// How long a time is kept open for busy dataflows.
pub const MAX_OPEN_MS: u64 = 20;

pub fn wall_clock() -> Timestamp {
    Timestamp(SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as u64))
}

#[derive(Debug)]
pub struct Timeline {
    closed: Timestamp,
    /// The time after `closed`, if a commit has been acknowledged at it.
    open: Option<Timestamp>,
    /// The time of the commits that are on their way to the log.
    writing: Option<Timestamp>,
    close_after_writing: bool,
    /// A read has needed the latest commit.
    is_followed: bool,
}

impl Timeline {
    pub fn new(closed: Timestamp) -> Self {
        Self { closed, open: None, writing: None, close_after_writing: false, is_followed: false }
    }

    pub fn closed(&self) -> Timestamp {
        self.closed
    }

    /// The time of the latest acknowledged commit.
    pub fn latest(&self) -> Timestamp {
        self.open.unwrap_or(self.closed)
    }

    /// Whether the next commit should let a millisecond pass first.
    pub fn is_running_away(&self, now: Timestamp) -> bool {
        self.open.is_none() && self.closed.0 > now.0.saturating_add(MAX_LEAD_MS)
    }

    /// The time for the next group of commits. With `may_share` that can be a little before `now`.
    pub fn begin(&mut self, now: Timestamp, may_share: bool) -> Timestamp {
        let shared = self.open.filter(|open| may_share && now.0 < open.0.saturating_add(MAX_OPEN_MS));
        *self.writing.insert(shared.unwrap_or(now.max(self.closed.next())))
    }

    pub fn note_read_of_latest(&mut self) {
        self.is_followed = true;
    }

    /// Whether the group that is being written has its time to itself, and that is about to be closed in any case: by
    /// the clock, or by a client that reads after each write.
    pub fn will_close(&self, now: Timestamp) -> bool {
        self.open.is_none() && self.writing.is_some_and(|time| time <= now || self.is_followed)
    }

    /// The group is durable.
    pub fn finish(&mut self, close: bool) {
        let Some(time) = self.writing.take() else { return };
        self.is_followed = false;
        if std::mem::take(&mut self.close_after_writing) || close {
            (self.closed, self.open) = (time, None);
        } else {
            (self.closed, self.open) = (time.previous(), Some(time));
        }
    }

    /// Whether a time is open that the clock has reached.
    pub fn is_due(&self, now: Timestamp) -> bool {
        self.open.is_some_and(|open| open <= now)
    }

    /// The group was not written.
    pub fn abandon(&mut self) {
        self.writing = None;
        if std::mem::take(&mut self.close_after_writing) {
            self.close();
        }
    }

    /// Closes [`Self::latest`]: now, or if commits are being written at it, when they finish.
    pub fn close(&mut self) {
        if self.open.is_some() && self.open == self.writing {
            self.close_after_writing = true;
        } else if let Some(open) = self.open.take() {
            self.closed = open;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn commit(timeline: &mut Timeline, now: u64) -> u64 {
        let time = timeline.begin(Timestamp(now), false);
        timeline.finish(false);
        if timeline.is_due(Timestamp(now)) {
            timeline.close();
        }
        time.0
    }

    #[test]
    fn commits_in_one_millisecond_share_a_time_until_it_is_closed() {
        let mut timeline = Timeline::new(Timestamp(5));
        assert_eq!([10, 10, 10].map(|now| commit(&mut timeline, now)), [10, 11, 11]);
        assert_eq!((timeline.closed(), timeline.latest()), (Timestamp(10), Timestamp(11)));
        timeline.close();
        assert_eq!(commit(&mut timeline, 10), 12);
    }

    #[test]
    fn a_time_that_is_being_written_closes_only_afterwards() {
        let mut timeline = Timeline::new(Timestamp(10));
        commit(&mut timeline, 10);
        timeline.begin(Timestamp(10), false);
        timeline.close();
        assert_eq!(timeline.closed(), Timestamp(10));
        timeline.finish(false);
        assert_eq!(timeline.closed(), Timestamp(11));
    }

    #[test]
    fn an_open_time_is_shared_only_for_a_while() {
        let mut timeline = Timeline::new(Timestamp(5));
        let times = [10, 11, 9 + MAX_OPEN_MS, 10 + MAX_OPEN_MS].map(|now| {
            let time = timeline.begin(Timestamp(now), true);
            timeline.finish(false);
            time.0
        });
        assert_eq!(times, [10, 10, 10, 10 + MAX_OPEN_MS]);
        assert_eq!(timeline.closed(), Timestamp(9 + MAX_OPEN_MS));
    }

    #[test]
    fn time_does_not_follow_the_clock_back() {
        let mut timeline = Timeline::new(Timestamp(5000));
        assert!(timeline.is_running_away(Timestamp(7)));
        assert_eq!(commit(&mut timeline, 7), 5001);
    }
}

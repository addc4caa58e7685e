//! The one timeline, in milliseconds.
//!
//! A time is *closed* once no commit can take it; only closed times are read, and only they move dataflows. A commit
//! at the wall clock's time closes it at once. Later commits in the same millisecond share the next time, which stays
//! *open* until somebody needs it closed, so that writes alone never outrun the clock. Every closed time is in the
//! log, which is why time does not go back after a restart.

use std::time::{SystemTime, UNIX_EPOCH};

use freshet_value::Timestamp;

/// How far reads that each follow a write may push the timeline ahead of the clock before commits are slowed.
const MAX_LEAD_MS: u64 = 1000;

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
}

impl Timeline {
    pub fn new(closed: Timestamp) -> Self {
        Self { closed, open: None, writing: None, close_after_writing: false }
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

    /// The time for the next group of commits.
    pub fn begin(&mut self, now: Timestamp) -> Timestamp {
        *self.writing.insert(now.max(self.closed.next()))
    }

    /// The group is durable.
    pub fn finish(&mut self, now: Timestamp, close: bool) {
        let Some(time) = self.writing.take() else { return };
        if std::mem::take(&mut self.close_after_writing) || close || time <= now {
            (self.closed, self.open) = (time, None);
        } else {
            (self.closed, self.open) = (time.previous(), Some(time));
        }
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
        let time = timeline.begin(Timestamp(now));
        timeline.finish(Timestamp(now), false);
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
        timeline.begin(Timestamp(10));
        timeline.close();
        assert_eq!(timeline.closed(), Timestamp(10));
        timeline.finish(Timestamp(10), false);
        assert_eq!(timeline.closed(), Timestamp(11));
    }

    #[test]
    fn time_does_not_follow_the_clock_back() {
        let mut timeline = Timeline::new(Timestamp(5000));
        assert!(timeline.is_running_away(Timestamp(7)));
        assert_eq!(commit(&mut timeline, 7), 5001);
    }
}

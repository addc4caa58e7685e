//! How fresh a source is: how long ago the upstream's log ended where the stream now is.

use std::collections::VecDeque;
use std::time::Instant;

use freshet_value::Result;

use crate::{Notice, Output};

/// A source that is far behind says how far less exactly.
const MAX_PROBES: usize = 600;

/// Where the log ended at the times of the probes that the stream has not reached.
#[derive(Default)]
pub struct LogEnds<P>(VecDeque<(Instant, P)>);

impl<P> LogEnds<P> {
    /// When it is full, this takes the place of the latest.
    pub fn push(&mut self, probed_at: Instant, end: P) {
        self.0.truncate(MAX_PROBES - 1);
        self.0.push_back((probed_at, end));
    }

    /// Tells the driver the age of the latest probe that the stream has reached since the last call.
    pub fn tell_freshness(&mut self, is_reached: impl Fn(&P) -> bool, output: &mut Output) -> Result<()> {
        self.take_reached(is_reached).map_or(Ok(()), |at| output.line.send(&Notice::Freshness(Some(at.elapsed()))))
    }

    fn take_reached(&mut self, is_reached: impl Fn(&P) -> bool) -> Option<Instant> {
        std::iter::from_fn(|| self.0.pop_front_if(|(_, end)| is_reached(end))).last().map(|(at, _)| at)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_source_that_is_far_behind_keeps_its_earliest_probes_and_its_latest() {
        let (start, mut ends) = (Instant::now(), LogEnds::<u64>::default());
        let at = |second| start + Duration::from_secs(second);
        (0..2000).for_each(|second| ends.push(at(second), second));
        assert_eq!(ends.0.len(), MAX_PROBES);
        let reached = [10, 10, 1998, 1999].map(|position| ends.take_reached(|end| *end <= position));
        assert_eq!(reached, [Some(at(10)), None, Some(at(598)), Some(at(1999))]);
    }
}

//! Frontiers and lag, which change with every write, and so are sampled.
//!
//! An object's row changes at most once a second, and only if the object itself has changed. Publishing is a write too:
//! it changes the views of built-in relations. So their changes alone are never a reason to sample.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use freshet_catalog::builtin;
use freshet_catalog::builtin::status::{FRONTIERS, LAG};
use freshet_coordinator::observation::{Frontiers, Observation};
use freshet_value::{Datum, Id, Numeric, Timestamp};

use crate::rows::{Rows, maybe_interval};

const INTERVAL: Duration = Duration::from_secs(1);
/// A lag that grows is sampled again when it has grown by one part in this many.
const LAG_DAMPING: u32 = 25;

#[derive(Default)]
pub struct Freshness {
    samples: HashMap<Id, Sample>,
    sampled: Timestamp,
    /// The objects that are computed from a source that lags, each with the time since which the worst one has.
    stale: HashMap<Id, Timestamp>,
    /// The materialized views that no replica is there to compute. They lag even if they have not hydrated.
    stranded: BTreeSet<Id>,
}

struct Sample {
    frontiers: Frontiers,
    /// While it is behind: a change that was waiting when that was first seen.
    waiting: Option<Timestamp>,
    lag: Option<Duration>,
    peak_lag: Option<Duration>,
}

impl Freshness {
    /// Returns when to look again, even without news.
    pub fn sample(&mut self, seen: &Observation) -> Option<Duration> {
        let echoes = seen.catalog.with_users(builtin::relations().map(|relation| relation.id));
        self.stale.clear();
        for &(lagging, since) in &seen.lagging {
            for object in seen.catalog.with_users([lagging]) {
                self.stale.entry(object).and_modify(|worst| *worst = since.min(*worst)).or_insert(since);
            }
        }
        let stopped = seen.clusters.values().filter(|it| it.replicas.is_empty()).flat_map(|it| &it.objects);
        let is_view = |id: &Id| seen.catalog.get(*id).is_some_and(|entry| !entry.is_index());
        self.stranded = stopped.map(|object| object.id).filter(is_view).collect();
        self.sample_frontiers(&seen.frontiers, &echoes, seen.time)
    }

    /// `echoes` are the objects that publishing may change.
    fn sample_frontiers(&mut self, all: &[Frontiers], echoes: &BTreeSet<Id>, now: Timestamp) -> Option<Duration> {
        let is_news = |it: &Frontiers| self.samples.get(&it.object).is_some_and(|sample| sample.is_outdated(it));
        let has_news = all.iter().any(|it| is_news(it) && !echoes.contains(&it.object));
        let wait = INTERVAL.saturating_sub(Duration::from_millis(now.0.abs_diff(self.sampled.0)));
        let is_due = has_news && wait.is_zero();
        if is_due {
            self.sampled = now;
        }
        let mut former = std::mem::take(&mut self.samples);
        for frontiers in all {
            let new = Sample { frontiers: *frontiers, waiting: None, lag: None, peak_lag: None };
            let mut sample = former.remove(&frontiers.object).unwrap_or(new);
            if sample.frontiers.upper == Timestamp::MIN && frontiers.upper > Timestamp::MIN
                || is_due && sample.is_outdated(frontiers)
            {
                sample.frontiers = *frontiers;
            }
            let has_lag = frontiers.upper > Timestamp::MIN || self.stranded.contains(&frontiers.object);
            sample.measure_lag(frontiers, has_lag, self.stale.get(&frontiers.object).copied(), now);
            self.samples.insert(frontiers.object, sample);
        }
        let growing =
            self.samples.iter().filter(|(id, sample)| sample.waiting.is_some() || self.stale.contains_key(id));
        let lags = growing.filter_map(|(_, sample)| sample.lag);
        lags.map(|lag| (lag / LAG_DAMPING).max(INTERVAL)).chain((has_news && !is_due).then_some(wait)).min()
    }

    pub fn list(&self, rows: &mut Rows) {
        let time = |time: Timestamp| match time {
            Timestamp::MIN => Datum::Null,
            time => Datum::Numeric(Numeric::new(time.0 as i64, 0)),
        };
        for (id, Sample { frontiers, lag, .. }) in &self.samples {
            let id = id.to_string();
            rows.push(FRONTIERS, &[Datum::Text(&id), time(frontiers.since), time(frontiers.upper)]);
            rows.push(LAG, &[Datum::Text(&id), maybe_interval(*lag)]);
        }
    }

    pub fn lag(&self, object: Id) -> Option<Duration> {
        self.samples.get(&object)?.lag
    }

    /// The greatest lag since the previous call.
    pub fn take_peak_lag(&mut self, object: Id) -> Option<Duration> {
        let sample = self.samples.get_mut(&object)?;
        std::mem::replace(&mut sample.peak_lag, sample.lag)
    }
}

impl Sample {
    /// The upper of an object that is up to date moves with every commit, which is no news of the object.
    fn is_outdated(&self, now: &Frontiers) -> bool {
        let sampled = &self.frontiers;
        sampled.changed != now.changed || sampled.upper <= sampled.changed && sampled.upper != now.upper
    }

    fn measure_lag(&mut self, frontiers: &Frontiers, has_lag: bool, stale_since: Option<Timestamp>, now: Timestamp) {
        let is_behind = has_lag && frontiers.upper <= frontiers.changed;
        self.waiting = is_behind.then(|| self.waiting.unwrap_or(frontiers.changed));
        let waited_ms = self.waiting.map_or(0, |waiting| now.0.saturating_sub(waiting.max(frontiers.upper).0));
        let stale_ms = stale_since.map_or(0, |since| now.0.saturating_sub(since.0));
        let lag = has_lag.then(|| Duration::from_secs(waited_ms.max(stale_ms) / 1000));
        if self.lag.zip(lag).is_none_or(|(before, lag)| before.abs_diff(lag) >= before / LAG_DAMPING) {
            self.lag = lag;
        }
        self.peak_lag = self.peak_lag.max(lag);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const VIEW: Id = Id::User(1);

    fn at(upper: u64, changed: u64) -> [Frontiers; 1] {
        [Frontiers { object: VIEW, since: Timestamp(1), upper: Timestamp(upper), changed: Timestamp(changed) }]
    }

    fn upper(freshness: &Freshness) -> u64 {
        freshness.samples[&VIEW].frontiers.upper.0
    }

    #[test]
    fn frontiers_follow_changes_once_a_second_and_then_rest() {
        let (mut freshness, none) = (Freshness::default(), BTreeSet::new());
        freshness.sample_frontiers(&at(11, 10), &none, Timestamp(10));
        assert_eq!(freshness.sample_frontiers(&at(2001, 2000), &none, Timestamp(2000)), None);
        let again = freshness.sample_frontiers(&at(2301, 2300), &none, Timestamp(2300));
        assert_eq!((again, upper(&freshness)), (Some(Duration::from_millis(700)), 2001));
        freshness.sample_frontiers(&at(2301, 2300), &none, Timestamp(3000));
        assert_eq!(freshness.sample_frontiers(&at(9000, 2300), &none, Timestamp(9000)), None);
        assert_eq!(upper(&freshness), 2301);
    }

    #[test]
    fn an_echo_of_publishing_is_not_news() {
        let (mut freshness, echoes) = (Freshness::default(), BTreeSet::from([VIEW]));
        freshness.sample_frontiers(&at(11, 10), &echoes, Timestamp(10));
        assert_eq!(freshness.sample_frontiers(&at(5001, 5000), &echoes, Timestamp(5000)), None);
        assert_eq!(upper(&freshness), 11);
    }

    #[test]
    fn lag_grows_while_a_change_waits_and_its_peak_is_kept() {
        let (mut freshness, none) = (Freshness::default(), BTreeSet::new());
        assert_eq!(freshness.sample_frontiers(&at(5000, 5000), &none, Timestamp(5000)), Some(INTERVAL));
        let again = freshness.sample_frontiers(&at(5000, 9000), &none, Timestamp(105_000));
        assert_eq!((freshness.lag(VIEW), again), (Some(Duration::from_secs(100)), Some(Duration::from_secs(4))));
        freshness.sample_frontiers(&at(9001, 9000), &none, Timestamp(106_000));
        assert_eq!(freshness.take_peak_lag(VIEW), Some(Duration::from_secs(100)));
        assert_eq!(freshness.take_peak_lag(VIEW), Some(Duration::ZERO));
    }
}

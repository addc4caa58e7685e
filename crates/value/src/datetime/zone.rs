//! Time zones. The rules are compiled in, so that every process of a deployment agrees on them.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::{Arc, LazyLock};

use jiff::tz::{self, AmbiguousOffset};
use serde::{Deserialize, Serialize};

use super::abbreviations::{self, Meaning};
use super::calendar::DAYS_PER_CYCLE;
use super::write::{Style, write_offset};
use super::{MICROS_PER_DAY, MICROS_PER_HOUR, MICROS_PER_MINUTE, MICROS_PER_SECOND};
use super::{checked_timestamp, is_finite, to_unix_micros};
use crate::datum::compare_by_ord;
use crate::{Error, Result, SqlState};

static DATABASE: LazyLock<tz::TimeZoneDatabase> = LazyLock::new(tz::TimeZoneDatabase::bundled);

/// How many of a zone's changes of offset are searched for an abbreviation, in each direction.
const MAX_CHANGES: usize = 100;

/// Says how far local time is from UTC at each instant. Zones compare, hash and serialize by name.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct TimeZone(Option<Arc<Named>>);

struct Named {
    name: String,
    rules: tz::TimeZone,
    /// The name is an abbreviation, which stands for only some of the offsets of the rules.
    is_abbreviation: bool,
}

impl Named {
    /// What the abbreviation last meant by `instant`, or else first meant after it. Nothing if the rules never use it.
    fn abbreviated_offset(&self, instant: jiff::Timestamp) -> Option<tz::Offset> {
        if !self.is_abbreviation {
            return None;
        }
        let present = self.rules.to_offset_info(instant);
        if present.abbreviation() == self.name {
            return Some(present.offset());
        }
        let mut changes =
            self.rules.preceding(instant).take(MAX_CHANGES).chain(self.rules.following(instant).take(MAX_CHANGES));
        changes.find(|change| change.abbreviation() == self.name).map(|change| change.offset())
    }

    fn offset_at(&self, instant: i64) -> i64 {
        let instant = equivalent_instant(instant);
        micros(self.abbreviated_offset(instant).unwrap_or_else(|| self.rules.to_offset(instant)))
    }
}

impl TimeZone {
    pub const UTC: Self = Self(None);

    /// Reads the `TimeZone` setting: a name such as `Europe/Paris`, hours east of Greenwich, or a POSIX rule.
    pub fn parse(name: &str) -> Result<Self> {
        match name.parse::<f64>() {
            Ok(hours) if hours.is_finite() => Self::fixed((hours * MICROS_PER_HOUR as f64) as i64),
            _ => Self::find(name).ok_or_else(|| not_recognized(name)),
        }
    }

    /// Reads a zone as a timestamp or `AT TIME ZONE` names it: by an abbreviation, a name or a POSIX rule.
    pub fn lookup(name: &str) -> Result<Self> {
        match abbreviations::meaning(name) {
            Some(Meaning::MinutesEast(0)) => Ok(Self::UTC),
            Some(Meaning::MinutesEast(minutes)) => Self::fixed(minutes * MICROS_PER_MINUTE),
            Some(Meaning::Zone(zone)) => {
                let rules = DATABASE.get(zone).map_err(|_| not_recognized(name))?;
                Ok(Self(Some(Arc::new(Named { name: name.to_ascii_uppercase(), rules, is_abbreviation: true }))))
            }
            None => Self::find(name).ok_or_else(|| not_recognized(name)),
        }
    }

    /// The same, except that an abbreviation with a history stands for its zone, in summer and in winter.
    pub fn lookup_region(name: &str) -> Result<Self> {
        Self::lookup(if let Some(Meaning::Zone(zone)) = abbreviations::meaning(name) { zone } else { name })
    }

    /// The zone that is always `offset_micros` ahead of UTC.
    pub fn fixed(offset_micros: i64) -> Result<Self> {
        let offset = offset_micros / MICROS_PER_SECOND * MICROS_PER_SECOND;
        let [east, west] = [offset, -offset].map(|offset| {
            let mut text = Vec::new();
            write_offset(offset, Style::Sql, &mut text);
            String::from_utf8_lossy(&text).into_owned()
        });
        Self::find(&format!("<{east}>{west}")).ok_or_else(|| not_recognized(&east))
    }

    fn find(name: &str) -> Option<Self> {
        if name.eq_ignore_ascii_case("UTC") {
            return Some(Self::UTC);
        }
        let listed = DATABASE.get(name).ok().filter(|rules| !rules.is_unknown());
        let rules = listed.or_else(|| posix_rules(name))?;
        let name = rules.iana_name().map_or_else(|| name.to_ascii_uppercase(), String::from);
        Some(Self(Some(Arc::new(Named { name, rules, is_abbreviation: false }))))
    }

    pub fn name(&self) -> &str {
        self.0.as_ref().map_or("UTC", |zone| &zone.name)
    }

    /// How many microseconds local time is ahead of UTC at a finite `instant`.
    #[inline]
    pub fn offset_at(&self, instant: i64) -> i64 {
        self.0.as_ref().map_or(0, |zone| zone.offset_at(instant))
    }

    /// Its offset, if no date is needed to tell it. For an abbreviation, that is its latest meaning.
    pub(super) fn standing_offset(&self) -> Option<i64> {
        const YEAR_2040: i64 = 40 * 365 * MICROS_PER_DAY;
        let is_standing = |zone: &Named| {
            zone.is_abbreviation || zone.rules.following(equivalent_instant(-4 * YEAR_2040)).next().is_none()
        };
        self.0.as_deref().is_none_or(is_standing).then(|| self.offset_at(YEAR_2040))
    }

    /// What the zone is called at a finite `instant`, such as `CEST`.
    pub fn abbreviation_at(&self, instant: i64) -> String {
        match &self.0 {
            Some(zone) => zone.rules.to_offset_info(equivalent_instant(instant)).abbreviation().into(),
            None => self.name().into(),
        }
    }

    /// What the clocks of this zone show at an `instant`.
    #[inline]
    pub fn to_local(&self, instant: i64) -> Result<i64> {
        if !is_finite(instant) {
            return Ok(instant);
        }
        checked_timestamp(i128::from(instant) + i128::from(self.offset_at(instant)))
    }

    /// The instant at which the clocks of this zone show `local`. A time that the clocks skip or show twice gives the
    /// later of its two readings.
    #[inline]
    pub fn to_utc(&self, local: i64) -> Result<i64> {
        let Some(zone) = self.0.as_ref().filter(|_| is_finite(local)) else { return Ok(local) };
        let shown = tz::Offset::UTC.to_datetime(equivalent_instant(local));
        let (AmbiguousOffset::Unambiguous { offset }
        | AmbiguousOffset::Gap { before: offset, .. }
        | AmbiguousOffset::Fold { after: offset, .. }) = zone.rules.to_ambiguous_timestamp(shown).offset();
        let abbreviated =
            zone.is_abbreviation.then(|| zone.abbreviated_offset(equivalent_instant(local - micros(offset))));
        checked_timestamp(i128::from(local) - i128::from(micros(abbreviated.flatten().unwrap_or(offset))))
    }
}

/// Reads `EST5EDT,M3.2.0,M11.1.0`, `UTC+3`, `<+05:30>-05:30` or `+05:30`. POSIX counts hours westward.
fn posix_rules(rule: &str) -> Option<tz::TimeZone> {
    if let Ok(rules) = tz::TimeZone::posix(&rule.to_ascii_uppercase()) {
        return Some(rules);
    }
    let offset = if rule.starts_with('<') { rule.split_once('>')?.1 } else { rule };
    let rules = tz::TimeZone::posix(&format!("UTC{offset}")).ok().filter(|_| !offset.contains(char::is_alphabetic))?;
    Some(tz::TimeZone::fixed(rules.to_offset(jiff::Timestamp::UNIX_EPOCH)))
}

/// An instant within the years that `jiff` covers, which has the same place in the 400-year cycle of the calendar.
fn equivalent_instant(timestamp: i64) -> jiff::Timestamp {
    const CYCLE: i64 = DAYS_PER_CYCLE * MICROS_PER_DAY;
    let near = if timestamp > CYCLE { CYCLE + timestamp % CYCLE } else { timestamp };
    jiff::Timestamp::from_second(to_unix_micros(near).div_euclid(MICROS_PER_SECOND)).unwrap_or_default()
}

fn micros(offset: tz::Offset) -> i64 {
    i64::from(offset.seconds()) * MICROS_PER_SECOND
}

fn not_recognized(name: &str) -> Error {
    Error::new(SqlState::INVALID_PARAMETER_VALUE, format!("time zone \"{name}\" not recognized"))
}

impl TryFrom<String> for TimeZone {
    type Error = Error;

    fn try_from(name: String) -> Result<Self> {
        Self::find(&name).ok_or_else(|| not_recognized(&name))
    }
}

impl From<TimeZone> for String {
    fn from(zone: TimeZone) -> Self {
        zone.name().into()
    }
}

impl Ord for TimeZone {
    fn cmp(&self, other: &Self) -> Ordering {
        self.name().cmp(other.name())
    }
}

compare_by_ord!(TimeZone);

impl Hash for TimeZone {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name().hash(state);
    }
}

impl fmt::Debug for TimeZone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

//! Stretches between two values, in an order in which those that overlap a given one can be found by seeking.
//!
//! Spans are ordered by their *level*, which bounds their width, and then by their start. Within a level, those that
//! overlap a given span start no later than it ends, and at most that width before it starts.

use freshet_value::{Datum, datetime, row};

use crate::{Env, Evaluator};

/// The level of a span without an end.
pub(crate) const ENDLESS: i16 = 2000;
/// Fewer levels mean fewer places to look in, and more pairs that do not match.
const BITS_PER_LEVEL: i16 = 2;
const RANK_BYTES: usize = 10;

/// It starts at its first value and ends at its second, even if that is the lesser.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    level: i16,
    low: f64,
    high: f64,
}

/// A place in the order of spans.
pub type SpanRank = [u8; RANK_BYTES];

/// A number that does not decrease as the value grows.
///
/// It is never NaN. Values of a type that has no measure are all at 0.
pub(crate) fn position(value: Datum) -> f64 {
    let leading = |bytes: &[u8]| (0..6).fold(0.0, |sum, at| sum * 256.0 + f64::from(*bytes.get(at).unwrap_or(&0)));
    let position = match value {
        Datum::Int(number) | Datum::Time(number) | Datum::Timestamp(number) => number as f64,
        Datum::Date(date) => datetime::date_to_timestamp(date).unwrap_or(i64::MAX) as f64,
        Datum::Float(number) => number,
        Datum::Numeric(number) => number.to_f64().unwrap_or_else(|_| {
            let is_tiny = number.abs() < 1i64.into();
            f64::copysign(if is_tiny { 0.0 } else { f64::INFINITY }, if number.is_negative() { -1.0 } else { 1.0 })
        }),
        Datum::Interval(interval) => interval.total_micros() as f64,
        Datum::Text(text) => leading(text.as_bytes()),
        Datum::Bytes(bytes) => leading(bytes),
        Datum::Uuid(bytes) => leading(&bytes),
        _ => 0.0,
    };
    if position.is_nan() { f64::INFINITY } else { position + 0.0 }
}

/// The exponent of a power of two that is more than the distance between two positions.
pub(crate) fn level_of(low: f64, high: f64) -> i16 {
    const EXPONENT_BIAS: i16 = 1023;
    let width = (high - low).max(1e-9);
    let exponent = (width.to_bits() >> (f64::MANTISSA_DIGITS - 1)) as i16 - EXPONENT_BIAS;
    if width < 1e300 { (exponent.div_euclid(BITS_PER_LEVEL) + 1) * BITS_PER_LEVEL } else { ENDLESS }
}

fn rank(level: i16, low: f64) -> SpanRank {
    let bits = if low.is_sign_negative() { !low.to_bits() } else { low.to_bits() | (1 << 63) };
    let mut rank = [0; RANK_BYTES];
    rank[..2].copy_from_slice(&level.abs_diff(i16::MIN).to_be_bytes());
    rank[2..].copy_from_slice(&bits.to_be_bytes());
    rank
}

impl Span {
    fn between(low: f64, high: f64) -> Self {
        Self { level: level_of(low, high), low, high }
    }

    /// A NULL is neither before nor after anything.
    pub fn new(low: Datum, high: Datum) -> Self {
        match low.is_null() || high.is_null() {
            true => Self::between(f64::INFINITY, f64::NEG_INFINITY),
            false => Self::between(position(low), position(high)),
        }
    }

    /// Between the two values that `bounds` gives for a row. If that fails it overlaps all others, and so leaves the
    /// error to whatever tests the pairs.
    pub fn of_row(bounds: &Evaluator, packed: &[u8], env: &Env, scratch: &mut Vec<u8>) -> Self {
        scratch.clear();
        if bounds.apply(packed, env, scratch).is_err() {
            return Self::between(f64::NEG_INFINITY, f64::INFINITY);
        }
        let mut values = row::iter(scratch);
        Self::new(values.next().unwrap_or_default(), values.next().unwrap_or_default())
    }

    /// True at least if neither's first value is above the other's second.
    #[inline]
    pub fn overlaps(self, other: Self) -> bool {
        self.low <= other.high && other.low <= self.high
    }

    pub fn rank(self) -> SpanRank {
        rank(self.level, self.low)
    }

    /// If `other` is where no span overlaps this one, the next place at which one may.
    pub fn next_after(self, other: Self) -> Option<SpanRank> {
        if other.low > self.high {
            return Some(rank(other.level + 1, f64::NEG_INFINITY));
        }
        let earliest = self.low - 2f64.powi(other.level.into());
        (other.level < ENDLESS && other.low < earliest).then(|| rank(other.level, earliest))
    }

    /// Appends bytes that begin with its rank.
    pub fn push(self, out: &mut Vec<u8>) {
        out.extend_from_slice(&self.rank());
        out.extend_from_slice(&self.high.to_be_bytes());
    }

    /// The span that was pushed at the start of `bytes`, and what follows it.
    #[inline]
    pub fn split(bytes: &[u8]) -> Option<(Self, &[u8])> {
        let (level, rest) = bytes.split_first_chunk()?;
        let (low, rest) = rest.split_first_chunk()?;
        let (high, rest) = rest.split_first_chunk()?;
        let (level, low) = (i16::MIN.wrapping_add_unsigned(u16::from_be_bytes(*level)), u64::from_be_bytes(*low));
        let low = f64::from_bits(if low >> 63 == 0 { !low } else { low ^ (1 << 63) });
        Some((Self { level, low, high: f64::from_be_bytes(*high) }, rest))
    }
}

#[test]
fn seeking_passes_no_span_that_overlaps() {
    let values =
        [f64::NEG_INFINITY, -1e305, -7.0, -0.0, 1e-12, 1.0, 3.0, 4.0, 5.0, 17.0, 1e18, f64::INFINITY, f64::NAN];
    let values = Vec::from_iter(values.map(Datum::Float).into_iter().chain([Datum::Null]));
    let spans = Vec::from_iter(values.iter().flat_map(|low| values.iter().map(|high| Span::new(*low, *high))));
    for (sought, met) in spans.iter().flat_map(|sought| spans.iter().map(move |met| (sought, met))) {
        let mut bytes = Vec::new();
        met.push(&mut bytes);
        let Some(next) = sought.next_after(Span::split(&bytes).unwrap().0) else { continue };
        let mut passed = spans.iter().filter(|span| (met.rank()..next).contains(&span.rank()));
        assert!(next > met.rank() && !passed.any(|span| sought.overlaps(*span)), "{sought:?} at {met:?}");
    }
}

//! Frames: which rows of its partition a call sees from each row.

use std::cmp::Ordering;
use std::fmt;
use std::ops::Range;

use freshet_value::{Datum, Error, Numeric, Order, Result, SqlState, Type, datetime};
use serde::{Deserialize, Serialize};

use super::partition::Partition;
use super::reach::{Reach, constant_offset};
use crate::{CastContext, Env, Function, Scalar, can_cast, resolve};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum FrameUnits {
    Rows,
    #[default]
    Range,
    Groups,
}

/// An offset reads no column, and has the type that [`Frame::offset_type`] gives.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum FrameBound {
    UnboundedPreceding,
    Preceding(Scalar),
    CurrentRow,
    Following(Scalar),
    UnboundedFollowing,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum FrameExclusion {
    #[default]
    NoOthers,
    CurrentRow,
    Group,
    Ties,
}

/// The default is SQL's: from the partition's start to the current row's last peer.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Frame {
    units: FrameUnits,
    /// The start and the end.
    bounds: [FrameBound; 2],
    exclusion: FrameExclusion,
    /// The operators `-` and `+` for a RANGE offset from a timestamp, where the calendar and the zone come in.
    calendar: Option<[Function; 2]>,
}

/// The positions in a frame: before what is excluded, the current row if it alone is spared, and after.
pub(super) type Stretches = [Range<usize>; 3];

impl Default for Frame {
    fn default() -> Self {
        let bounds = [FrameBound::UnboundedPreceding, FrameBound::CurrentRow];
        Self { units: FrameUnits::Range, bounds, exclusion: FrameExclusion::NoOthers, calendar: None }
    }
}

fn windowing_error(message: &str) -> Error {
    Error::new(SqlState::WINDOWING_ERROR, message)
}

fn range_key(order: &[Type]) -> Result<&Type> {
    let [key] = order else {
        return Err(windowing_error("RANGE with offset PRECEDING/FOLLOWING requires exactly one ORDER BY column"));
    };
    Ok(key)
}

impl Frame {
    pub(crate) fn reads_zone(&self) -> bool {
        self.calendar.iter().flatten().any(Function::reads_zone)
    }

    pub(super) fn has_rows(&self) -> bool {
        self.units == FrameUnits::Rows
    }

    /// Whether it goes by positions alone, whichever rows are peers.
    pub(super) fn counts_rows(&self) -> bool {
        self.units == FrameUnits::Rows
            && matches!(self.exclusion, FrameExclusion::NoOthers | FrameExclusion::CurrentRow)
    }

    pub(super) fn exclusion(&self) -> FrameExclusion {
        self.exclusion
    }

    pub(super) fn starts_unbounded(&self) -> bool {
        self.bounds[0] == FrameBound::UnboundedPreceding
    }

    /// The offset of its start or its end, if that is a RANGE before the row.
    pub(super) fn range_before(&self, is_end: bool) -> Option<&Scalar> {
        match &self.bounds[usize::from(is_end)] {
            FrameBound::Preceding(offset) if self.units == FrameUnits::Range => Some(offset),
            _ => None,
        }
    }

    pub(super) fn looks_back(&self) -> bool {
        self.range_before(false).or(self.range_before(true)).is_some()
    }

    /// Whether it ends a RANGE after the row.
    pub(super) fn looks_ahead(&self) -> bool {
        self.units == FrameUnits::Range && matches!(self.bounds[1], FrameBound::Following(_))
    }

    /// Where the start or the end is for a row with that `key`. It must be a finite [range](Self::range_before).
    pub(super) fn edge_before<'a>(
        &'a self,
        is_end: bool,
        key: Datum<'a>,
        order: Order,
        env: &Env<'a>,
    ) -> Result<Edge<'a>> {
        let offset = self.range_before(is_end).ok_or_else(|| Error::internal("a frame's edge has no offset"))?;
        let limit = self.shift(as_timestamp(key), offset.eval(&[], env)?, order.descending, env)?;
        Ok(Edge { limit, is_end, order })
    }

    /// Whether its last row is within its reach, however sparse the keys.
    pub(super) fn has_near_last_row(&self) -> bool {
        self.exclusion == FrameExclusion::NoOthers
            && (self.has_rows() || !matches!(self.bounds[1], FrameBound::Preceding(_)))
    }

    /// Adds what its bounds see, other than the start of the partition. Nothing if that may be any row.
    pub(super) fn extend(&self, reach: &mut Reach) -> Option<()> {
        reach.has_peers |= self.units != FrameUnits::Rows;
        for bound in &self.bounds {
            let (offset, sign) = match bound {
                FrameBound::UnboundedPreceding | FrameBound::CurrentRow => continue,
                FrameBound::UnboundedFollowing => return None,
                FrameBound::Preceding(offset) => (offset, -1),
                FrameBound::Following(offset) => (offset, 1),
            };
            match (self.units, offset.as_literal()?) {
                (FrameUnits::Rows, _) => reach.include(sign * constant_offset(offset)?),
                (FrameUnits::Groups, _) => return None,
                (_, Datum::Interval(it)) if it.months < 0 || it.days < 0 || it.micros < 0 => return None,
                (_, offset) if infinity_sign(offset).is_some() || self.check_offset(offset, false).is_err() => {
                    return None;
                }
                (FrameUnits::Range, _) => reach.has_range = true,
            }
        }
        Some(())
    }

    /// As [`Window::sees`](super::Window::sees), of two keys.
    pub(super) fn sees<'a>(
        &'a self,
        keys: [Datum<'a>; 2],
        following: bool,
        order: Order,
        env: &Env<'a>,
    ) -> Result<bool> {
        let ([own, other], up) = (keys.map(as_timestamp), following != order.descending);
        for bound in self.bounds.iter().filter(|_| self.units == FrameUnits::Range) {
            let offset = match (bound, following) {
                (FrameBound::Preceding(offset), false) | (FrameBound::Following(offset), true) => {
                    offset.eval(&[], env)?
                }
                _ => continue,
            };
            let mut limit = self.shift(own, offset, up, env)?;
            // Rounding and the calendar can put a later key's bound before an earlier one's, but not by a whole offset.
            let is_uneven = match offset {
                Datum::Interval(offset) => self.calendar.is_some() && (offset.months, offset.days) != (0, 0),
                offset => matches!(offset, Datum::Float(_)),
            };
            if let (Limit::At(key), true) = (&limit, is_uneven) {
                limit = self.shift(*key, offset, up, env)?;
            }
            if limit.place(other, order) != if following { Ordering::Greater } else { Ordering::Less } {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The type to which an offset of type `offset` must be cast (as in an assignment), in a window ordered by values
    /// of the types `order`.
    pub fn offset_type(units: FrameUnits, order: &[Type], offset: &Type) -> Result<Type> {
        if units != FrameUnits::Range {
            return Ok(Type::Int8);
        }
        let key = range_key(order)?.without_modifier();
        let refusal = format!("RANGE with offset PRECEDING/FOLLOWING is not supported for column type {key}");
        let wanted = match key {
            Type::Int2 | Type::Int4 | Type::Int8 => Type::Int8,
            Type::Float4 | Type::Float8 => Type::Float8,
            Type::Numeric(_) => Type::Numeric(None),
            Type::Date | Type::Time | Type::Timestamp | Type::TimestampTz | Type::Interval => Type::Interval,
            _ => return Err(Error::new(SqlState::FEATURE_NOT_SUPPORTED, refusal)),
        };
        if can_cast(offset, &wanted, CastContext::Implicit) {
            return Ok(wanted);
        }
        let message = format!("{refusal} and offset type {}", offset.without_modifier());
        Err(Error::new(SqlState::FEATURE_NOT_SUPPORTED, message).with_hint(format!("Cast the offset to {wanted}.")))
    }

    /// Fails with 42P20 if the bounds make no frame.
    pub fn new(
        units: FrameUnits,
        start: FrameBound,
        end: FrameBound,
        exclusion: FrameExclusion,
        order: &[Type],
    ) -> Result<Self> {
        use FrameBound::*;
        let problem = match (&start, &end) {
            (UnboundedFollowing, _) => Some("frame start cannot be UNBOUNDED FOLLOWING"),
            (_, UnboundedPreceding) => Some("frame end cannot be UNBOUNDED PRECEDING"),
            (CurrentRow, Preceding(_)) => Some("frame starting from current row cannot have preceding rows"),
            (Following(_), Preceding(_) | CurrentRow) => {
                Some("frame starting from following row cannot have preceding rows")
            }
            _ if units == FrameUnits::Groups && order.is_empty() => Some("GROUPS mode requires an ORDER BY clause"),
            _ => None,
        };
        if let Some(problem) = problem {
            return Err(windowing_error(problem));
        }
        let mut frame = Self { units, bounds: [start, end], exclusion, calendar: None };
        if units == FrameUnits::Range && frame.offsets().next().is_some() {
            let key = range_key(order)?;
            if matches!(key, Type::Date | Type::Timestamp | Type::TimestampTz) {
                let key = if *key == Type::Date { Type::Timestamp } else { key.clone() };
                let operator = |symbol| resolve::operator(symbol, &[key.clone(), Type::Interval]);
                frame.calendar = Some([operator("-")?.function, operator("+")?.function]);
            }
        }
        Ok(frame)
    }

    pub fn offsets(&self) -> impl Iterator<Item = &Scalar> {
        self.bounds.iter().filter_map(|bound| match bound {
            FrameBound::Preceding(offset) | FrameBound::Following(offset) => Some(offset),
            _ => None,
        })
    }

    pub(super) fn offsets_mut(&mut self) -> impl Iterator<Item = &mut Scalar> {
        self.bounds.iter_mut().filter_map(|bound| match bound {
            FrameBound::Preceding(offset) | FrameBound::Following(offset) => Some(offset),
            _ => None,
        })
    }

    /// The frame of the row at `position`.
    pub(super) fn around(&self, partition: &Partition, position: usize, env: &Env) -> Result<Stretches> {
        let start = self.edge(false, partition, position, env)?;
        let end = self.edge(true, partition, position, env)?.max(start);
        let within = |range: Range<usize>| range.start.clamp(start, end)..range.end.clamp(start, end);
        let (excluded, spared) = match self.exclusion {
            FrameExclusion::NoOthers => return Ok([start..end, 0..0, 0..0]),
            FrameExclusion::CurrentRow => (position..position + 1, 0..0),
            FrameExclusion::Group => (partition.peers(position), 0..0),
            FrameExclusion::Ties => (partition.peers(position), position..position + 1),
        };
        Ok([start..excluded.start, spared, excluded.end..end].map(within))
    }

    /// The first position in the frame, or if `is_end` the first after it.
    fn edge(&self, is_end: bool, partition: &Partition, position: usize, env: &Env) -> Result<usize> {
        let past = usize::from(is_end);
        let (offset, following) = match &self.bounds[past] {
            FrameBound::UnboundedPreceding => return Ok(0),
            FrameBound::UnboundedFollowing => return Ok(partition.len()),
            FrameBound::CurrentRow if self.units == FrameUnits::Rows => return Ok(position + past),
            FrameBound::CurrentRow => return Ok(partition.group_start(partition.group(position) + past)),
            FrameBound::Preceding(offset) => (offset, false),
            FrameBound::Following(offset) => (offset, true),
        };
        let offset = self.check_offset(offset.eval(&[], env)?, is_end)?;
        let step = |from: usize| {
            let count = offset.as_int().unwrap_or(0) as usize;
            if following { from.saturating_add(count) } else { from.saturating_sub(count) }
        };
        Ok(match self.units {
            FrameUnits::Rows => step(position + past).min(partition.len()),
            FrameUnits::Groups => partition.group_start(step(partition.group(position) + past)),
            FrameUnits::Range => {
                let order = partition.order[0].order;
                let (key, up) = (as_timestamp(partition.key(position)), following != order.descending);
                // Infinity less infinity could be any number, so the bound leaves none out.
                let limit = match infinity_sign(key).zip(infinity_sign(offset)) {
                    Some((is_positive, _)) if is_positive != up => {
                        Limit::At(infinity(key, is_end != order.descending, env))
                    }
                    _ => self.shift(key, offset, up, env)?,
                };
                let edge = Edge { limit, is_end, order };
                partition.search(|key| edge.follows(key))
            }
        })
    }

    fn check_offset<'a>(&self, offset: Datum<'a>, is_end: bool) -> Result<Datum<'a>> {
        let which = if is_end { "ending" } else { "starting" };
        let valid = match offset {
            Datum::Int(offset) => offset >= 0,
            Datum::Float(offset) => offset >= 0.0,
            Datum::Numeric(offset) => !offset.is_negative() && !offset.is_nan(),
            Datum::Interval(offset) => offset.total_micros() >= 0,
            _ => {
                let message = format!("frame {which} offset must not be null");
                return Err(Error::new(SqlState::NULL_VALUE_NOT_ALLOWED, message));
            }
        };
        let message = match self.units {
            _ if valid => return Ok(offset),
            FrameUnits::Range => "invalid preceding or following size in window function".to_owned(),
            _ => format!("frame {which} offset must not be negative"),
        };
        Err(Error::new(SqlState::INVALID_PRECEDING_OR_FOLLOWING_SIZE, message))
    }

    /// `key` plus `offset` if `up`, else minus.
    fn shift<'a>(&'a self, key: Datum<'a>, offset: Datum<'a>, up: bool, env: &Env<'a>) -> Result<Limit<'a>> {
        let sign: i64 = if up { 1 } else { -1 };
        let shifted = match (key, offset, &self.calendar) {
            (_, _, Some(operators)) => Some(operators[usize::from(up)].apply(&[key, offset], env)?),
            (Datum::Int(key), Datum::Int(offset), _) => key.checked_add(sign * offset).map(Datum::Int),
            (Datum::Time(key), Datum::Interval(offset), _) => {
                key.checked_add(offset.micros.saturating_mul(sign)).map(Datum::Time)
            }
            (Datum::Interval(key), Datum::Interval(offset), _) => {
                Some(Datum::Interval(if up { key.checked_add(offset)? } else { key.checked_sub(offset)? }))
            }
            (Datum::Float(key), Datum::Float(offset), _) if !key.is_nan() => {
                Some(Datum::Float(key + offset * sign as f64))
            }
            (Datum::Numeric(key), Datum::Numeric(offset), _) if !key.is_nan() => {
                Some(Datum::Numeric(key.add(offset.mul(Numeric::from(sign), env.arena)?, env.arena)?))
            }
            // NULL and NaN reach only their peers.
            _ => Some(key),
        };
        Ok(shifted.map_or(Limit::Beyond { up }, Limit::At))
    }
}

/// The start or the end of a RANGE frame.
pub(super) struct Edge<'a> {
    limit: Limit<'a>,
    is_end: bool,
    order: Order,
}

impl Edge<'_> {
    /// Whether it comes after the rows that have `key`.
    pub(super) fn follows(&self, key: Datum) -> bool {
        let place = self.limit.place(as_timestamp(key), self.order);
        if self.is_end { place.is_le() } else { place.is_lt() }
    }
}

/// The value at which a RANGE bound lies.
enum Limit<'a> {
    At(Datum<'a>),
    /// Above or below every value that is not NULL.
    Beyond {
        up: bool,
    },
}

impl Limit<'_> {
    /// Whether `key` comes before the limit in `order`, at it, or after it.
    fn place(&self, key: Datum, order: Order) -> Ordering {
        let before = match self {
            Self::At(limit) => return order.compare(key, *limit),
            Self::Beyond { .. } if key.is_null() => order.nulls_first,
            Self::Beyond { up } => *up != order.descending,
        };
        if before { Ordering::Less } else { Ordering::Greater }
    }
}

/// If it is an infinite number, whether it is the positive one.
fn infinity_sign(value: Datum) -> Option<bool> {
    match value {
        Datum::Float(number) if number.is_infinite() => Some(number > 0.0),
        Datum::Numeric(number) if !number.is_finite() && !number.is_nan() => Some(!number.is_negative()),
        _ => None,
    }
}

/// An infinity of the same type as `key`.
fn infinity<'a>(key: Datum, is_positive: bool, env: &Env<'a>) -> Datum<'a> {
    let number = if is_positive { f64::INFINITY } else { f64::NEG_INFINITY };
    if let Datum::Float(_) = key { Datum::Float(number) } else { Datum::Numeric(Numeric::from_f64(number, env.arena)) }
}

/// A date as its midnight, since an interval is added to that; any other value as it is.
fn as_timestamp(key: Datum) -> Datum {
    match key {
        Datum::Date(date) => Datum::Timestamp(datetime::date_to_timestamp(date).unwrap_or(i64::MAX)),
        other => other,
    }
}

impl fmt::Display for FrameBound {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::UnboundedPreceding => f.write_str("UNBOUNDED PRECEDING"),
            Self::Preceding(offset) => write!(f, "{offset} PRECEDING"),
            Self::CurrentRow => f.write_str("CURRENT ROW"),
            Self::Following(offset) => write!(f, "{offset} FOLLOWING"),
            Self::UnboundedFollowing => f.write_str("UNBOUNDED FOLLOWING"),
        }
    }
}

impl fmt::Display for Frame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let units = match self.units {
            FrameUnits::Rows => "ROWS",
            FrameUnits::Range => "RANGE",
            FrameUnits::Groups => "GROUPS",
        };
        let exclusion = match self.exclusion {
            FrameExclusion::NoOthers => "",
            FrameExclusion::CurrentRow => " EXCLUDE CURRENT ROW",
            FrameExclusion::Group => " EXCLUDE GROUP",
            FrameExclusion::Ties => " EXCLUDE TIES",
        };
        write!(f, "{units} BETWEEN {} AND {}{exclusion}", self.bounds[0], self.bounds[1])
    }
}

//! The window functions that go by a row's position: ranks, and values from other rows.

use freshet_value::{Datum, Error, Result, SqlState};

use super::WindowCall;
use super::carry::Carried;
use super::partition::Partition;
use crate::Env;
use crate::call::ok;

#[derive(Clone, Copy)]
pub(crate) enum Positional {
    RowNumber,
    Rank,
    DenseRank,
    PercentRank,
    CumulativeDistribution,
    Ntile,
    Lag,
    Lead,
    /// The first row of the frame, unless a second argument says which.
    NthValue,
    LastValue,
}

impl Positional {
    pub(super) fn at<'a>(
        self,
        call: &'a WindowCall,
        carried: &'a Carried,
        partition: &Partition<'a>,
        position: usize,
        env: &Env<'a>,
    ) -> Result<Datum<'a>> {
        let argument = |index: usize, position: usize, absent: Datum<'a>| {
            call.arguments.get(index).map_or(Ok(absent), |argument| argument.eval(partition.columns(position), env))
        };
        let value_at =
            |source: Option<usize>| source.map_or(Ok(Datum::Null), |source| argument(0, source, Datum::Null));
        let frame = || call.frame.around(partition, position, env);
        let (peers, length) = (partition.peers(position), partition.len());
        match self {
            Self::RowNumber => ok(carried.count() + position as i64 + 1),
            Self::Rank => ok(carried.count() + peers.start as i64 + 1),
            Self::DenseRank => ok(carried.count() + partition.group(position) as i64 + 1),
            Self::PercentRank => ok(peers.start as f64 / (length - 1).max(1) as f64),
            Self::CumulativeDistribution => ok(peers.end as f64 / length as f64),
            Self::Ntile => {
                let buckets = positive(value_at(Some(0))?, "ntile", SqlState::INVALID_ARGUMENT_FOR_NTILE)?;
                ok(buckets.map(|buckets| bucket(position, length, buckets) as i64 + 1))
            }
            Self::Lag | Self::Lead => {
                let Datum::Int(offset) = argument(1, position, Datum::Int(1))? else { return Ok(Datum::Null) };
                let offset = if let Self::Lag = self { -offset } else { offset };
                match position.checked_add_signed(offset as isize).filter(|source| *source < length) {
                    Some(source) => value_at(Some(source)),
                    None => argument(2, position, Datum::Null),
                }
            }
            Self::NthValue if let Some(first) = carried.value()? => Ok(first),
            Self::NthValue => {
                let number = argument(1, position, Datum::Int(1))?;
                match positive(number, "nth_value", SqlState::INVALID_ARGUMENT_FOR_NTH_VALUE)? {
                    Some(number) => value_at(frame()?.into_iter().flatten().nth(number - 1)),
                    None => Ok(Datum::Null),
                }
            }
            Self::LastValue => value_at(frame()?.into_iter().flatten().next_back()),
        }
    }
}

fn positive(argument: Datum, function: &str, code: SqlState) -> Result<Option<usize>> {
    match argument.as_int() {
        Some(..=0) => Err(Error::new(code, format!("argument of {function} must be greater than zero"))),
        number => Ok(number.map(|number| number as usize)),
    }
}

/// Which of `buckets` holds `position`, from 0. Where `length` does not divide evenly, the first are one larger.
fn bucket(position: usize, length: usize, buckets: usize) -> usize {
    let (size, larger) = (length / buckets, length % buckets);
    match position.checked_sub(larger * (size + 1)) {
        Some(beyond) => larger + beyond / size,
        None => position / (size + 1),
    }
}

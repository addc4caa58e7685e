//! What the earlier rows of a partition mean to the later ones, so that a window can start in the middle of it.

use freshet_value::{Datum, Diff, Error, Result, row};
use serde::{Deserialize, Serialize};

use super::{Positional, Window, WindowCall};
use crate::aggregate::compare_extremes;
use crate::definition::Body;
use crate::{Accumulator, Aggregate, Env, Scalar, Strategy, columns_needed, unpack};

/// One part for each call; or none, for no rows. If two are equal, the rows after them get the same results.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Carry(Vec<Carried>);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) enum Carried {
    #[default]
    Nothing,
    /// Of rows, or of groups of peers.
    Count(Diff),
    Total(Accumulator),
    /// The first or the best, packed.
    Value(Vec<u8>),
    Failure(Error),
}

/// How a call sums up rows.
enum Summary {
    Nothing,
    Rows,
    Groups,
    First(Scalar),
    Aggregate(Aggregate, Scalar),
}

/// Adds rows to a [`Carry`].
pub struct Carrier {
    summaries: Vec<Summary>,
    arity: usize,
}

impl Carry {
    pub(super) fn of_call(&self, position: usize) -> &Carried {
        self.0.get(position).unwrap_or(&Carried::Nothing)
    }
}

impl Carried {
    pub(super) fn count(&self) -> Diff {
        if let Self::Count(count) = self { *count } else { 0 }
    }

    pub(super) fn value(&self) -> Result<Option<Datum<'_>>> {
        match self {
            Self::Value(packed) => Ok(row::iter(packed).next()),
            Self::Failure(error) => Err(error.clone()),
            _ => Ok(None),
        }
    }
}

impl WindowCall {
    fn summary(&self) -> Summary {
        match self.function.0.definition.body {
            Body::Window(Positional::RowNumber | Positional::Rank) => Summary::Rows,
            Body::Window(Positional::DenseRank) => Summary::Groups,
            _ if !self.frame.starts_unbounded() || self.has_tails() => Summary::Nothing,
            Body::Window(Positional::NthValue) => Summary::First(self.arguments[0].clone()),
            Body::Aggregate(_) => Summary::Aggregate(self.aggregate(), self.aggregate().value()),
            _ => Summary::Nothing,
        }
    }
}

impl Carrier {
    /// Nothing if no call looks back to the start of the partition. The window must have a [reach](Window::reach).
    pub fn new(window: &Window) -> Option<Self> {
        let summaries = Vec::from_iter(window.calls.iter().map(WindowCall::summary));
        let is_needed = summaries.iter().any(|summary| !matches!(summary, Summary::Nothing));
        is_needed.then(|| Self { summaries, arity: columns_needed(window.scalars()) })
    }

    /// Adds the copies of the next row, which may be the first of its peers.
    pub fn add(&self, carry: &mut Carry, (packed, count): (&[u8], Diff), starts_group: bool, env: &Env) {
        let columns = unpack(packed, self.arity, env.arena);
        carry.0.resize(self.summaries.len(), Carried::Nothing);
        for (summary, carried) in self.summaries.iter().zip(&mut carry.0) {
            let added = match (summary, &*carried) {
                (Summary::Nothing, _) | (_, Carried::Failure(_)) | (Summary::First(_), Carried::Value(_)) => continue,
                (Summary::Rows, _) => Ok(Carried::Count(carried.count().saturating_add(count))),
                (Summary::Groups, _) => Ok(Carried::Count(carried.count() + Diff::from(starts_group))),
                (Summary::First(value), _) => value.eval(columns, env).map(|value| Carried::Value(row::pack([value]))),
                (Summary::Aggregate(aggregate, value), _) => value
                    .eval(columns, env)
                    .and_then(|value| with_value(std::mem::take(carried), aggregate, value, count)),
            };
            *carried = added.unwrap_or_else(Carried::Failure);
        }
    }
}

fn with_value(carried: Carried, aggregate: &Aggregate, value: Datum, count: Diff) -> Result<Carried> {
    if let Strategy::Extreme(order) = aggregate.strategy() {
        let is_better = compare_extremes(order, value, carried.value()?.unwrap_or_default()).is_lt();
        return Ok(if is_better { Carried::Value(row::pack([value])) } else { carried });
    }
    let mut total = if let Carried::Total(total) = carried { total } else { Accumulator::default() };
    aggregate.accumulate(&mut total, value, count).map(|()| Carried::Total(total))
}

//! Window functions: one pass along a sorted partition, in which each call follows its frame as it slides.

mod carry;
mod frame;
mod partition;
mod positional;
mod reach;
mod sliding;
mod tail;

use std::sync::Arc;

use freshet_value::{Arena, Diff, Error, Result, Type, row};
use serde::{Deserialize, Serialize};

use self::carry::Carried;
pub use self::carry::{Carrier, Carry};
pub use self::frame::{Frame, FrameBound, FrameExclusion, FrameUnits};
use self::partition::{MAX_ROWS, Partition, too_many_rows};
pub(crate) use self::positional::Positional;
pub use self::reach::Reach;
use self::sliding::Sliding;
pub use self::tail::{Earlier, Tail, TailTotal};
use crate::definition::Body;
use crate::function::Overload;
use crate::{Aggregate, AggregateFunction, Context, Env, Scalar, SortKey};

/// A resolved window function, or an aggregate used as one.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct WindowFunction(pub(crate) Arc<Overload>);

impl WindowFunction {
    pub fn name(&self) -> &'static str {
        self.0.name()
    }
}

/// The calls that share a partitioning and an order.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Window {
    pub partition: Vec<Scalar>,
    pub order: Vec<SortKey>,
    /// The order among peers.
    pub ties: Vec<SortKey>,
    pub calls: Vec<WindowCall>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct WindowCall {
    pub function: WindowFunction,
    pub arguments: Vec<Scalar>,
    /// Only for an aggregate.
    pub filter: Option<Scalar>,
    pub frame: Frame,
}

/// A call on its way through a partition.
enum Cursor<'c> {
    Positional(Positional, &'c Carried),
    Aggregate(Box<Sliding<'c>>),
}

impl WindowCall {
    /// `max` or `min` of a value of any type.
    pub fn extreme(is_max: bool, value: Scalar, frame: Frame) -> Self {
        let function = WindowFunction(AggregateFunction::untyped(if is_max { "max" } else { "min" }, Type::Unknown).0);
        Self { function, arguments: vec![value], filter: None, frame }
    }

    /// Of a function that is one.
    fn aggregate(&self) -> Aggregate {
        let aggregate = Aggregate::new(AggregateFunction(self.function.0.clone()), self.arguments.clone());
        Aggregate { filter: self.filter.clone(), ..aggregate }
    }

    fn start<'c>(&self, carried: &'c Carried) -> Result<Cursor<'c>> {
        match self.function.0.definition.body {
            Body::Window(function) => Ok(Cursor::Positional(function, carried)),
            Body::Aggregate(_) => Ok(Cursor::Aggregate(Box::new(Sliding::new(self.aggregate(), carried)))),
            _ => Err(Error::internal(format_args!("{} is not a window function", self.function.name()))),
        }
    }
}

impl Window {
    /// Every expression in it, the frames' offsets included.
    pub fn scalars(&self) -> impl Iterator<Item = &Scalar> {
        let calls =
            self.calls.iter().flat_map(|call| call.arguments.iter().chain(&call.filter).chain(call.frame.offsets()));
        self.partition.iter().chain(self.sort_keys().map(|key| &key.value)).chain(calls)
    }

    pub fn scalars_mut(&mut self) -> impl Iterator<Item = &mut Scalar> {
        let calls = self.calls.iter_mut();
        let calls =
            calls.flat_map(|call| call.arguments.iter_mut().chain(&mut call.filter).chain(call.frame.offsets_mut()));
        self.partition
            .iter_mut()
            .chain(self.order.iter_mut().chain(&mut self.ties).map(|key| &mut key.value))
            .chain(calls)
    }

    /// A copy whose scalars are [specialized](Scalar::specialize).
    pub fn specialized(&self, context: &Context) -> Self {
        let mut copy = self.clone();
        copy.scalars_mut().for_each(|scalar| scalar.specialize(context));
        copy
    }

    pub fn sort_keys(&self) -> impl Iterator<Item = &SortKey> {
        self.order.iter().chain(&self.ties)
    }

    /// Puts peers in the order of `keys`, if any call can tell.
    pub fn break_ties(&mut self, keys: &[SortKey]) {
        let ignores_peers = |call: &WindowCall| match call.function.0.definition.body {
            Body::Window(Positional::RowNumber | Positional::Ntile | Positional::Lag | Positional::Lead) => true,
            Body::Window(Positional::NthValue | Positional::LastValue) | Body::Aggregate(_) => call.frame.counts_rows(),
            _ => false,
        };
        let shows_order = |call: &WindowCall| match call.function.0.definition.body {
            Body::Window(Positional::NthValue | Positional::LastValue) => true,
            _ => ignores_peers(call) || call.frame.has_rows() || call.function.name().ends_with("_agg"),
        };
        if self.calls.iter().all(ignores_peers) {
            self.order.extend_from_slice(keys);
        } else if self.calls.iter().any(shows_order) {
            self.ties = keys.to_vec();
        }
    }

    /// Emits each of one partition's packed rows, followed by a column for each call. The rows have positive counts
    /// and may come in any order: they are emitted in the window's, with ties by bytes. It uses arenas of its own.
    pub fn evaluate(
        &self,
        rows: &[(&[u8], Diff)],
        env: &Env,
        emit: &mut dyn FnMut(&[u8], Diff) -> Result<()>,
    ) -> Result<()> {
        let (lasting, mut scratch) = (Arena::new(), Arena::new());
        if rows.iter().fold(0, |total: Diff, (_, count)| total.saturating_add(*count)) > MAX_ROWS as Diff {
            return Err(too_many_rows());
        }
        let (partition, carry) = (Partition::new(self, rows, &Env { arena: &lasting, ..*env })?, Carry::default());
        let (mut cursors, mut out) = (self.start(&carry)?, Vec::new());
        for position in 0..partition.len() {
            scratch.reset();
            self.write_row(&mut cursors, &partition, (position, None), &Env { arena: &scratch, ..*env }, &mut out)?;
            emit(&out, 1)?;
        }
        Ok(())
    }

    fn start<'c>(&self, carry: &'c Carry) -> Result<Vec<Cursor<'c>>> {
        self.calls.iter().enumerate().map(|(position, call)| call.start(carry.of_call(position))).collect()
    }

    /// Leaves in `out` the row at `position`, followed by a column for each call.
    fn write_row(
        &self,
        cursors: &mut [Cursor],
        partition: &Partition,
        (position, earlier): (usize, Option<&Earlier>),
        env: &Env,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        out.clear();
        out.extend_from_slice(partition.packed(position));
        for (number, (call, cursor)) in self.calls.iter().zip(cursors).enumerate() {
            match cursor {
                Cursor::Positional(function, carried) => {
                    row::push(out, function.at(call, carried, partition, position, env)?)
                }
                Cursor::Aggregate(sliding) => {
                    let mut frame = call.frame.around(partition, position, env)?;
                    let earlier = earlier.and_then(|earlier| earlier.of_call(number)).transpose()?;
                    if earlier.is_some() {
                        let first = partition.peers(position).start;
                        frame = frame.map(|rows| rows.start.max(first)..rows.end.max(first));
                    }
                    out.extend_from_slice(sliding.over(frame, earlier, partition, env)?);
                }
            }
        }
        Ok(())
    }
}

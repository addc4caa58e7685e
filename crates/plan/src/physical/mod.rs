//! Physical plans: what `query` runs once, and what `compute` maintains as a dataflow.
//!
//! A [`Plan`] has the operators that both have, and is generic over those of one of them. So each executor can run
//! every plan of its type.

mod dataflow;
mod query;

use freshet_expr::{Aggregate, Linear, Scalar, SortKey, TableFunction, Window};
use freshet_value::Id;
use serde::{Deserialize, Serialize};

pub use self::dataflow::{
    DataflowOperator, DataflowPlan, DeltaPath, DeltaStep, DistinctKeys, InnerJoin, JoinRows, UnmatchedKeys,
};
pub use self::query::{Bounds, ColumnBounds, Join, Merge, QueryOperator, QueryPlan, SkipScan};
use crate::{IterationLimit, LocalId};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Plan<X> {
    /// Rows of expressions that read no `Scalar::Column`.
    Values {
        rows: Vec<Vec<Scalar>>,
    },
    /// Rows may have more columns than `linear.input_arity`: the rest are ignored.
    Read {
        source: Source,
        linear: Linear,
    },
    Local(LocalId),
    Let {
        id: LocalId,
        value: Box<Self>,
        body: Box<Self>,
    },
    /// As [`crate::Relation::Recursive`]. `step` is linear in `Local(id)`, so the result is also the least fixed
    /// point of `base + step(result)`, made distinct if asked.
    Recursive {
        id: LocalId,
        base: Box<Self>,
        step: Box<Self>,
        distinct: bool,
        /// How many rounds a dataflow runs at most, with the base's, if no later one is needed.
        rounds: Option<u32>,
    },
    Linear {
        input: Box<Self>,
        linear: Linear,
    },
    /// `linear` reads the input's columns followed by the function's.
    Expand {
        input: Box<Self>,
        function: TableFunction,
        linear: Linear,
    },
    /// As [`crate::Relation::Reduce`]. Where a group's values are equal but display differently (1.0 and 1.00),
    /// the least row bytes among its present rows stand for it.
    Reduce {
        input: Box<Self>,
        group: Vec<Scalar>,
        aggregates: Vec<Aggregate>,
    },
    Window {
        input: Box<Self>,
        window: Window,
    },
    /// As [`crate::Relation::TopK`]. Run once with no `group`, it yields its rows in order: this is ORDER BY, and a
    /// `Linear` above it keeps that order. In a dataflow, `limit` and `offset` may read the columns in `group`.
    TopK {
        input: Box<Self>,
        group: Vec<Scalar>,
        order: Vec<SortKey>,
        limit: Option<Scalar>,
        offset: Option<Scalar>,
    },
    Union {
        inputs: Vec<Self>,
    },
    /// EXCEPT ALL, by SQL equality.
    Except {
        left: Box<Self>,
        right: Box<Self>,
    },
    /// One that only this plan's executor has.
    Own(X),
    /// As [`crate::Relation::Fixpoint`].
    Fixpoint {
        id: LocalId,
        arity: usize,
        step: Box<Self>,
        limit: Option<IterationLimit>,
    },
}

/// What a walk over a plan needs to know of the operators that only one executor has.
pub trait OwnOperator: Sized {
    /// The plans directly under it.
    fn children(&self) -> Vec<&Plan<Self>>;
    /// Its expressions, without those of its children.
    fn scalars(&self) -> Box<dyn Iterator<Item = &Scalar> + '_>;
    /// Adds what it reads, without what its children do.
    fn add_sources(&self, sources: &mut impl Extend<Source>);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Source {
    /// A table or materialized view in the store, ordered by its primary key if it has one.
    Stored(Id),
    /// An index of the cluster that runs the plan. Its values are whole rows of the indexed relation.
    Index(Id),
}

impl Source {
    pub fn id(self) -> Id {
        let (Self::Stored(id) | Self::Index(id)) = self;
        id
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct JoinInput<R> {
    pub rows: R,
    /// Read from this side's own columns.
    pub key: Vec<SortKey>,
    /// The columns that the join sees. Any after them are there only for `key`, and are not kept.
    pub arity: usize,
    /// The ends of each row's [`freshet_expr::Span`], read from those columns. Both sides have them or neither, and
    /// rows whose spans do not overlap need not be paired: the join's conditions would drop them.
    pub span: Option<[Scalar; 2]>,
}

pub(crate) fn of_linear(linear: &Linear) -> impl Iterator<Item = &Scalar> {
    linear.maps.iter().chain(&linear.filters)
}

pub(crate) fn of_key(key: &[SortKey]) -> impl Iterator<Item = &Scalar> {
    key.iter().map(|column| &column.value)
}

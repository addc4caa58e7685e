//! Physical plans: what `query` runs once, and what `compute` maintains as a dataflow.
//!
//! Both read the same operators. A few belong to one of them alone, and say so.

use freshet_expr::{Aggregate, Linear, Scalar, SortKey, TableFunction, Window};
use freshet_value::{Id, Order, key};
use serde::{Deserialize, Serialize};

use crate::relation::{ApplyKind, JoinKind, LocalId};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Plan {
    /// Rows of expressions that read no `Scalar::Column`.
    Values {
        rows: Vec<Vec<Scalar>>,
    },
    /// Rows may have more columns than `linear.input_arity`: the rest are ignored.
    Read {
        source: Source,
        linear: Linear,
    },
    /// One-shot only: the rows of `source` within each of `ranges` in turn, in key order or its reverse.
    /// Stops once `limit` rows have passed `linear`.
    Lookup {
        source: Source,
        ranges: Vec<Bounds>,
        reverse: bool,
        linear: Linear,
        limit: Option<Scalar>,
    },
    /// One-shot only.
    SkipScan(Box<SkipScan>),
    /// One-shot only, and only at the root: runs `input`, and gives the counts of what it read in place of its rows.
    Analyze {
        input: Box<Plan>,
    },
    Local(LocalId),
    Let {
        id: LocalId,
        value: Box<Plan>,
        body: Box<Plan>,
    },
    /// As [`crate::Relation::Recursive`]. `step` is linear in `Local(id)`, so the result is also the least fixed
    /// point of `base + step(result)`, made distinct if asked.
    Recursive {
        id: LocalId,
        base: Box<Plan>,
        step: Box<Plan>,
        distinct: bool,
        /// How many rounds a dataflow runs at most, with the base's, if no later one is needed.
        rounds: Option<u32>,
    },
    Linear {
        input: Box<Plan>,
        linear: Linear,
    },
    /// Dataflow only: keeps a row while `from <= mz_now() < until`, for every bound. Bounds are numeric
    /// milliseconds computed from the row; a NULL bound drops it.
    Temporal {
        input: Box<Plan>,
        from: Vec<Scalar>,
        until: Vec<Scalar>,
    },
    /// `linear` reads the input's columns followed by the function's.
    Expand {
        input: Box<Plan>,
        function: TableFunction,
        linear: Linear,
    },
    Join(Box<Join>),
    /// Dataflow only: an inner join of indexes that keeps no state of its own. One path for each input.
    DeltaJoin {
        paths: Vec<DeltaPath>,
    },
    /// One-shot only: a nested loop. The subquery sees the input row as `Outer` level 0.
    Apply {
        input: Box<Plan>,
        subquery: Box<Plan>,
        arity: usize,
        kind: ApplyKind,
    },
    /// One-shot only.
    Merge(Box<Merge>),
    /// As [`crate::Relation::Reduce`]. Where a group's values are equal but display differently (1.0 and 1.00),
    /// the least row bytes among its present rows stand for it.
    Reduce {
        input: Box<Plan>,
        group: Vec<Scalar>,
        aggregates: Vec<Aggregate>,
    },
    Window {
        input: Box<Plan>,
        window: Window,
    },
    /// As [`crate::Relation::TopK`]. Run once with no `group`, it yields its rows in order: this is ORDER BY, and a
    /// `Linear` above it keeps that order. In a dataflow, `limit` and `offset` may read the columns in `group`.
    TopK {
        input: Box<Plan>,
        group: Vec<Scalar>,
        order: Vec<SortKey>,
        limit: Option<Scalar>,
        offset: Option<Scalar>,
    },
    Union {
        inputs: Vec<Plan>,
    },
    /// EXCEPT ALL, by SQL equality.
    Except {
        left: Box<Plan>,
        right: Box<Plan>,
    },
    /// Dataflow only, and only under a `Union` whose counts it cannot make negative.
    Negate {
        input: Box<Plan>,
    },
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

/// A range of keys. Its scalars read no `Scalar::Column`, and if one of them is NULL the range is empty.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bounds {
    /// The values of the key's first columns.
    pub equal: Vec<SortKey>,
    /// Limits on the next column, which then is not NULL.
    pub next: Option<ColumnBounds>,
}

/// Limits in SQL's order of values, whichever way the column is sorted. Each says whether it is inclusive.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ColumnBounds {
    pub order: Order,
    pub low: Option<(Scalar, bool)>,
    pub high: Option<(Scalar, bool)>,
}

/// For each value that the first columns of an index's key have within `ranges`, the first `limit` rows that pass
/// `linear`, in key order or its reverse. The groups come in no particular order.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SkipScan {
    pub index: Id,
    /// They bound no column after the prefix.
    pub ranges: Vec<Bounds>,
    /// How each of those first columns is sorted.
    pub prefix: Vec<Order>,
    /// Limits on the column after the prefix, which then is not NULL.
    pub within: Option<ColumnBounds>,
    pub reverse: bool,
    pub linear: Linear,
    pub limit: Scalar,
}

/// A `TopK` over a cross `Apply` whose subquery gives its rows in `order` already, and so can be stopped early.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Merge {
    pub input: Plan,
    pub subquery: Plan,
    /// Reads the input's columns, then the subquery's.
    pub linear: Linear,
    /// Reads what `linear` gives.
    pub order: Vec<SortKey>,
    pub limit: Scalar,
    pub offset: Option<Scalar>,
}

/// Pairs the rows whose keys have equal encodings. NULL therefore matches NULL: for `=`, the planner filters it out.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Join {
    /// Run once, it streams past a hash table of `right`.
    pub left: JoinInput,
    pub right: JoinInput,
    /// The parts of the key in which a NULL gets as far as the join, and then fails `on` or `linear` in every pair.
    pub unmatched_nulls: Vec<usize>,
    /// Run once, whether to read `left` first, since it is much the smaller, and leave out of `right` what cannot match.
    pub reads_left_first: bool,
    /// Always `Inner` in a dataflow.
    pub kind: JoinKind,
    /// What else a pair needs in order to match. Empty in an inner join, where `linear` filters.
    pub on: Vec<Scalar>,
    /// Reads the left columns, then the right ones unless the join is `Semi` or `Anti`.
    pub linear: Linear,
}

impl Join {
    /// Tells the encoded keys that need not be looked up, because they have one of [`Self::unmatched_nulls`].
    pub fn unmatched_keys(&self) -> UnmatchedKeys {
        let parts = self.left.key.iter().take(self.unmatched_nulls.iter().max().map_or(0, |last| last + 1));
        UnmatchedKeys(parts.enumerate().map(|(at, part)| (part.order, self.unmatched_nulls.contains(&at))).collect())
    }
}

/// For each leading part of a key, its order, and whether a NULL in it matches nothing.
#[derive(Default)]
pub struct UnmatchedKeys(Vec<(Order, bool)>);

impl UnmatchedKeys {
    #[inline]
    pub fn contains(&self, mut key: &[u8]) -> bool {
        self.0.iter().any(|&(order, is_strict)| {
            let part;
            (part, key) = key.split_at(key::datum_len(key, order));
            is_strict && key::is_null(part, order)
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct JoinInput {
    pub rows: JoinRows,
    /// Read from this side's own columns.
    pub key: Vec<SortKey>,
    /// The columns that the join sees. Any after them are there only for `key`, and are not kept.
    pub arity: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum JoinRows {
    Computed(Plan),
    /// Dataflow only: an index with exactly this key, shared instead of built again.
    Index(Id),
}

/// How the changes to one input of a delta join become changes to its output.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DeltaPath {
    pub index: Id,
    pub linear: Linear,
    pub steps: Vec<DeltaStep>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DeltaStep {
    /// The position, in `paths`, of the input that this step looks into. Changes at the same time are seen only
    /// in inputs before the path's own, so that each combination is counted once.
    pub input: usize,
    pub index: Id,
    /// The index's whole key, computed from the row so far.
    pub key: Vec<SortKey>,
    /// Reads the row so far, followed by the index's row.
    pub linear: Linear,
}

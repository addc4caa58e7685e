//! The operators that only a query has: it reads parts of its sources, runs nested loops, and has every kind of join.

use freshet_expr::{Linear, Scalar, SortKey};
use freshet_value::{Id, Order};
use serde::{Deserialize, Serialize};

use super::{JoinInput, OwnOperator, Plan, Source, of_key, of_linear};
use crate::{ApplyKind, JoinKind};

/// What `freshet_query` runs once.
pub type QueryPlan = Plan<QueryOperator>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum QueryOperator {
    /// The rows of `source` within each of `ranges` in turn, in key order or its reverse.
    /// Stops once `limit` rows have passed `linear`.
    Lookup {
        source: Source,
        ranges: Vec<Bounds>,
        reverse: bool,
        linear: Linear,
        limit: Option<Scalar>,
    },
    SkipScan(Box<SkipScan>),
    Join(Box<Join>),
    /// A nested loop. The subquery sees the input row as `Outer` level 0.
    Apply {
        input: Box<QueryPlan>,
        subquery: Box<QueryPlan>,
        arity: usize,
        kind: ApplyKind,
    },
    Merge(Box<Merge>),
    /// Only at the root: runs `input`, and gives the counts of what it read in place of its rows.
    Analyze {
        input: Box<QueryPlan>,
    },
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
    pub input: QueryPlan,
    pub subquery: QueryPlan,
    /// Reads the input's columns, then the subquery's.
    pub linear: Linear,
    /// Reads what `linear` gives.
    pub order: Vec<SortKey>,
    pub limit: Scalar,
    pub offset: Option<Scalar>,
}

/// Pairs rows as an [`super::InnerJoin`] does, and then gives what `kind` asks for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Join {
    /// It streams past a hash table of `right`.
    pub left: JoinInput<QueryPlan>,
    pub right: JoinInput<QueryPlan>,
    pub unmatched_nulls: Vec<usize>,
    /// Whether to read `left` first, since it is much the smaller, and leave out of `right` what cannot match.
    pub reads_left_first: bool,
    pub kind: JoinKind,
    /// What else a pair needs in order to match. Empty in an inner join, where `linear` filters.
    pub on: Vec<Scalar>,
    /// Reads the left columns, then the right ones unless the join is `Semi` or `Anti`.
    pub linear: Linear,
}

impl ColumnBounds {
    fn scalars(&self) -> impl Iterator<Item = &Scalar> {
        self.low.iter().chain(&self.high).map(|(limit, _)| limit)
    }
}

impl Bounds {
    pub fn scalars(&self) -> impl Iterator<Item = &Scalar> {
        self.equal.iter().map(|key| &key.value).chain(self.next.iter().flat_map(ColumnBounds::scalars))
    }

    /// Whether it leaves some keys out, and the statement's context says which.
    pub(crate) fn is_fixed(&self) -> bool {
        self.scalars().next().is_some() && !self.reads_outer()
    }

    /// Whether the range depends on the row that an `Apply` is visiting.
    pub fn reads_outer(&self) -> bool {
        self.scalars().any(|scalar| scalar.contains(&|node| matches!(node, Scalar::Outer { .. })))
    }
}

impl OwnOperator for QueryOperator {
    fn children(&self) -> Vec<&QueryPlan> {
        match self {
            Self::Lookup { .. } | Self::SkipScan(_) => Vec::new(),
            Self::Join(join) => vec![&join.left.rows, &join.right.rows],
            Self::Apply { input, subquery, .. } => vec![input, subquery],
            Self::Merge(merge) => vec![&merge.input, &merge.subquery],
            Self::Analyze { input } => vec![input],
        }
    }

    fn scalars(&self) -> Box<dyn Iterator<Item = &Scalar> + '_> {
        match self {
            Self::Lookup { ranges, linear, limit, .. } => {
                Box::new(ranges.iter().flat_map(Bounds::scalars).chain(of_linear(linear)).chain(limit))
            }
            Self::SkipScan(scan) => {
                let within = scan.within.iter().flat_map(ColumnBounds::scalars);
                let bounds = scan.ranges.iter().flat_map(Bounds::scalars).chain(within);
                Box::new(bounds.chain(of_linear(&scan.linear)).chain([&scan.limit]))
            }
            Self::Join(join) => {
                let keys = of_key(&join.left.key).chain(of_key(&join.right.key));
                Box::new(keys.chain(&join.on).chain(of_linear(&join.linear)))
            }
            Self::Merge(merge) => {
                let counts = merge.offset.iter().chain([&merge.limit]);
                Box::new(of_linear(&merge.linear).chain(of_key(&merge.order)).chain(counts))
            }
            Self::Apply { .. } | Self::Analyze { .. } => Box::new(std::iter::empty()),
        }
    }

    fn add_sources(&self, sources: &mut impl Extend<Source>) {
        match self {
            Self::Lookup { source, .. } => sources.extend([*source]),
            Self::SkipScan(scan) => sources.extend([Source::Index(scan.index)]),
            Self::Join(_) | Self::Apply { .. } | Self::Merge(_) | Self::Analyze { .. } => {}
        }
    }
}

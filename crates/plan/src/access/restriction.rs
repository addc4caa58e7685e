//! Which rows of its sources a one-shot plan's result can depend on.

use freshet_expr::{Scalar, SortKey};
use freshet_value::Order;

use super::Request;
use crate::scalars::ScalarExt;
use crate::{Bounds, QueryOperator, QueryPlan, Source};

/// One operator's read. A row outside any of its bounds makes no difference to it. The statement's context fixes them.
pub struct Restriction {
    pub source: Source,
    /// On the source's own key.
    pub ranges: Option<Vec<Bounds>>,
    /// On single columns, from its filters.
    pub columns: Vec<(SortKey, Vec<Bounds>)>,
}

impl QueryPlan {
    pub fn restrictions(&self) -> Vec<Restriction> {
        let restriction = |read: &Self| {
            let (source, ranges, linear) = match read {
                Self::Read { source, linear } => (*source, None, linear),
                Self::Own(QueryOperator::Lookup { source, ranges, linear, .. }) => (*source, Some(ranges), linear),
                Self::Own(QueryOperator::SkipScan(scan)) => {
                    (Source::Index(scan.index), Some(&scan.ranges), &scan.linear)
                }
                _ => return None,
            };
            let request = Request { arity: linear.input_arity, filters: &linear.filters, order: &[], primary_key: &[] };
            let filtered =
                (0..request.arity).filter(|column| linear.filters.iter().any(|it| it.reads(|at| at == *column)));
            let columns = filtered.map(|column| {
                let key = SortKey { value: Scalar::Column(column), order: Order::ASCENDING };
                let ranges = request.path(source, std::slice::from_ref(&key)).ranges;
                (key, ranges)
            });
            let are_fixed = |ranges: &Vec<Bounds>| ranges.iter().all(Bounds::is_fixed);
            let columns = columns.filter(|(_, ranges)| are_fixed(ranges)).collect();
            Some(Restriction { source, ranges: ranges.filter(|ranges| are_fixed(ranges)).cloned(), columns })
        };
        self.reads().into_iter().filter_map(restriction).collect()
    }
}

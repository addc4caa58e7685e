//! ORDER BY, with a limit or without, over all rows or in each group.

use freshet_batch::BATCH_ROWS;
use freshet_expr::{Context, Evaluator, Scalar, SortKey};
use freshet_value::{Diff, Order};

use super::limit::Stretch;
use super::sorter::{Kept, Sorter, merge};
use crate::flow::{Emit, Flow, Node, Operator, Outbox, Scope};
use crate::threads::{PerLane, share};

pub(super) struct Sort<'a> {
    input: Node<'a>,
    /// The group's columns, then the order's.
    key: Evaluator,
    group_arity: usize,
    stretch: Stretch<'a>,
}

impl<'a> Sort<'a> {
    pub fn new(input: Node<'a>, group: &[Scalar], order: &[SortKey], stretch: Stretch<'a>, context: &Context) -> Self {
        let ascending = group.iter().map(|value| SortKey { value: value.clone(), order: Order::ASCENDING });
        let key = Evaluator::for_keys(&Vec::from_iter(ascending.chain(order.iter().cloned())), context);
        Self { input, key, group_arity: group.len(), stretch }
    }
}

impl Operator for Sort<'_> {
    fn run(&mut self, scope: Scope, emit: &Emit) -> Flow {
        let quota = self.stretch.quota(scope)?;
        if quota.is_spent() {
            return Ok(());
        }
        Outbox::fill(scope, emit, |out| {
            sort_input(&mut *self.input, scope, &self.key, (quota, self.group_arity), |_, row, count| {
                out.push(row, count)
            })
        })
    }
}

/// Gives `visit` the key, the row and the count of the rows that are kept, in order. Each thread sorts what it reads.
pub(super) fn sort_input(
    input: &mut dyn Operator,
    scope: Scope,
    key: &Evaluator,
    kept: Kept,
    visit: impl FnMut(&[u8], &[u8], Diff) -> Flow,
) -> Flow {
    let memory = scope.runtime.reserve_or_spill(true);
    let sorters = PerLane::new(scope.runtime, || Sorter::new(kept, &memory));
    input.run(scope.for_sink(), &|lane, batch| {
        let (mut sorter, mut keys, mut buffer) = (sorters.of(lane), key.keys(&batch, lane.bindings), Vec::new());
        for row in 0..batch.len() {
            buffer.clear();
            keys.push(row, &mut buffer)?;
            if !sorter.is_too_late(&buffer) {
                sorter.push(&buffer, batch.diff(row), lane, |out| batch.push_row(row, None, out))?;
            }
        }
        Ok(())
    })?;
    let large = Vec::from_iter((0..scope.runtime.threads()).filter(|number| sorters.get(*number).len() > BATCH_ROWS));
    share(scope.for_sink(), large.len(), &|lane, place| Ok(sorters.get(large[place]).sort(lane)?))?;
    let mut runs = Vec::new();
    for mut sorter in sorters.into_values() {
        sorter.sort(scope.lane)?;
        runs.extend(sorter.take_runs()?);
    }
    merge(runs, kept, scope.lane, visit)
}

//! Reading a source: all of it, or ranges of its keys.

use std::ops::ControlFlow;

use freshet_expr::{Context, Linear, Scalar};
use freshet_plan::{Bounds, Source};
use freshet_value::{Arena, Diff, KeyRange};

use super::limit::{Quota, Stretch};
use crate::analyze::Tally;
use crate::flow::{Emit, Flow, Operator, Relay, Scope};
use crate::key_ranges;
use crate::transform::Transform;

/// A source, and where to count what is read of it.
#[derive(Clone, Copy)]
pub(super) struct Reader<'a> {
    source: Source,
    tally: Option<&'a Tally>,
}

impl Reader<'_> {
    /// One descent: gives `visit` each key, row and count within `range`, until it breaks.
    pub fn read(
        self,
        range: &KeyRange,
        reverse: bool,
        scope: Scope,
        mut visit: impl FnMut(&[u8], &[u8], Diff) -> Flow<ControlFlow<()>>,
    ) -> Flow {
        let mut examined = 0;
        let mut each = |key: &[u8], row: &[u8], count: Diff| {
            examined += 1;
            // No operator merges equal rows, so copies that are split here are each evaluated on their own.
            let (copies, count) = if count > 1 && scope.runtime.is_volatile() { (count, 1) } else { (1, count) };
            for _ in 0..copies {
                scope.runtime.tick()?;
                if visit(key, row, count)?.is_break() {
                    return Ok(ControlFlow::Break(()));
                }
            }
            Ok(ControlFlow::Continue(()))
        };
        let (sources, mut relay) = (scope.runtime.sources, Relay::default());
        sources.scan(self.source, range, reverse, &mut |key, row, count| Ok(relay.pass(each(key, row, count))))?;
        if let Some(Tally { descents, rows }) = self.tally {
            descents.update(|descents| descents + 1);
            rows.update(|rows| rows + examined);
        }
        relay.finish()
    }
}

pub(super) struct Scan<'a> {
    pub reader: Reader<'a>,
    pub linear: Transform,
}

impl<'a> Scan<'a> {
    pub fn new(source: Source, linear: &Linear, context: &Context, tally: Option<&'a Tally>) -> Self {
        Self { reader: Reader { source, tally }, linear: Transform::linear(linear, context) }
    }

    fn read(&mut self, range: &KeyRange, reverse: bool, quota: &mut Quota, scope: Scope, emit: &mut Emit) -> Flow {
        self.reader.read(range, reverse, scope, |_, row, count| match self.linear.apply(row, scope)? {
            Some(row) => quota.pass(row, count, emit),
            None => Ok(ControlFlow::Continue(())),
        })
    }
}

impl Operator for Scan<'_> {
    fn run(&mut self, scope: Scope, emit: &mut Emit) -> Flow {
        self.read(&KeyRange::all(), false, &mut Quota::default(), scope, emit)
    }
}

pub(super) struct Lookup<'a> {
    scan: Scan<'a>,
    bounds: &'a [Bounds],
    reverse: bool,
    stretch: Stretch<'a>,
    arena: Arena,
}

impl<'a> Lookup<'a> {
    pub fn new(scan: Scan<'a>, bounds: &'a [Bounds], reverse: bool, limit: Option<&'a Scalar>) -> Self {
        Self { scan, bounds, reverse, stretch: Stretch::new(None, limit), arena: Arena::new() }
    }
}

impl Operator for Lookup<'_> {
    fn run(&mut self, scope: Scope, emit: &mut Emit) -> Flow {
        let mut quota = self.stretch.quota(scope)?;
        let mut ranges = key_ranges(self.bounds, &scope.env(&mut self.arena))?;
        if self.reverse {
            ranges.reverse();
        }
        for range in &ranges {
            if quota.is_spent() {
                break;
            }
            scope.runtime.tick()?;
            self.scan.read(range, self.reverse, &mut quota, scope, emit)?;
        }
        Ok(())
    }
}

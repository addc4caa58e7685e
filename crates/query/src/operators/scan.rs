//! Reading a source: all of it, or ranges of its keys.

use std::ops::ControlFlow;

use freshet_expr::{Context, Linear, Scalar};
use freshet_plan::{Bounds, Source};
use freshet_value::{Arena, Diff, KeyRange};

use super::limit::{Quota, Stretch};
use crate::flow::{Emit, Flow, Operator, Relay, Scope};
use crate::key_ranges;
use crate::transform::Transform;

pub(super) struct Scan {
    source: Source,
    linear: Transform,
}

impl Scan {
    pub fn new(source: Source, linear: &Linear, context: &Context) -> Self {
        Self { source, linear: Transform::linear(linear, context) }
    }

    fn read(&mut self, range: &KeyRange, reverse: bool, quota: &mut Quota, scope: Scope, emit: &mut Emit) -> Flow {
        let mut visit = |row: &[u8], count: Diff| {
            // No operator merges equal rows, so copies that are split here are each evaluated on their own.
            let (copies, count) = if count > 1 && scope.runtime.is_volatile() { (count, 1) } else { (1, count) };
            for _ in 0..copies {
                scope.runtime.tick()?;
                if let Some(row) = self.linear.apply(row, scope)?
                    && quota.pass(row, count, emit)?.is_break()
                {
                    return Ok(ControlFlow::Break(()));
                }
            }
            Ok(ControlFlow::Continue(()))
        };
        let mut relay = Relay::default();
        scope
            .runtime
            .sources
            .scan(self.source, range, reverse, &mut |_, row, count| Ok(relay.pass(visit(row, count))))?;
        relay.finish()
    }
}

impl Operator for Scan {
    fn run(&mut self, scope: Scope, emit: &mut Emit) -> Flow {
        self.read(&KeyRange::all(), false, &mut Quota::default(), scope, emit)
    }
}

pub(super) struct Lookup<'a> {
    scan: Scan,
    bounds: &'a [Bounds],
    reverse: bool,
    stretch: Stretch<'a>,
    arena: Arena,
}

impl<'a> Lookup<'a> {
    pub fn new(scan: Scan, bounds: &'a [Bounds], reverse: bool, limit: Option<&'a Scalar>) -> Self {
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

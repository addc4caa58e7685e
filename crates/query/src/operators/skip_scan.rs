//! The first rows of each group of an index's keys, with a descent past the rest.
//!
//! A descent costs as much as several steps, so the scan first takes a few steps over rows that it does not want.
//! Small groups are then read as by a plain scan, and large ones cost a descent or two each.

use std::ops::ControlFlow;

use freshet_expr::Context;
use freshet_plan::{self as plan, Source};
use freshet_value::{Arena, Diff, KeyRange, key};

use super::limit::{Quota, Stretch};
use super::scan::Scan;
use crate::analyze::Tally;
use crate::flow::{Emit, Flow, Operator, Outbox, Scope};
use crate::key_ranges;
use crate::ranges::range_under;

const STEPS_BEFORE_DESCENT: usize = 3;

pub(super) struct SkipScan<'a> {
    plan: &'a plan::SkipScan,
    scan: Scan<'a>,
    stretch: Stretch<'a>,
    arena: Arena,
}

/// The keys that share a prefix.
struct Group {
    prefix: Vec<u8>,
    /// Those of them that are within bounds, if there can be any.
    wanted: Option<KeyRange>,
    quota: Quota,
    unwanted_rows: usize,
}

impl Group {
    fn wants(&self, key: &[u8]) -> bool {
        !self.quota.is_spent() && self.wanted.as_ref().is_some_and(|wanted| wanted.contains(key))
    }

    /// What is left to read of `range` after the unwanted `key`.
    fn skip(&self, key: &[u8], range: &KeyRange, reverse: bool) -> Option<KeyRange> {
        let wanted = self.wanted.as_ref().filter(|_| !self.quota.is_spent());
        let rest = if reverse {
            let ahead = wanted.and_then(|wanted| wanted.end.as_ref()).filter(|end| end.as_slice() <= key);
            KeyRange { start: range.start.clone(), end: Some(ahead.unwrap_or(&self.prefix).clone()) }
        } else {
            let ahead = wanted.map(|wanted| &wanted.start).filter(|start| start.as_slice() > key);
            KeyRange { start: ahead.cloned().or_else(|| key::prefix_end(&self.prefix))?, end: range.end.clone() }
        };
        (!rest.is_empty()).then_some(rest)
    }
}

impl<'a> SkipScan<'a> {
    pub fn new(plan: &'a plan::SkipScan, context: &Context, tally: Option<&'a Tally>) -> Self {
        let scan = Scan::new(Source::Index(plan.index), &plan.linear, context, tally);
        Self { plan, scan, stretch: Stretch::new(None, Some(&plan.limit)), arena: Arena::new() }
    }

    fn read(&mut self, range: KeyRange, quota: Quota, scope: Scope, out: &mut Outbox) -> Flow {
        let Self { plan, scan: Scan { reader, evaluator: linear, .. }, arena, .. } = self;
        let (mut unread, mut current) = (Some(range), None::<Group>);
        while let Some(range) = unread.take() {
            reader.read(&range, plan.reverse, scope, |key: &[u8], row: &[u8], count: Diff| {
                let group = match &mut current {
                    Some(group) if key.starts_with(&group.prefix) => group,
                    other => {
                        let length = plan.prefix.iter().fold(0, |at, order| at + key::datum_len(&key[at..], *order));
                        let prefix = key[..length].to_vec();
                        let wanted = range_under(prefix.clone(), plan.within.as_ref(), &scope.env(arena))?;
                        other.insert(Group { prefix, wanted, quota, unwanted_rows: 0 })
                    }
                };
                if group.wants(key) {
                    out.evaluate(linear, [row, &[]], || group.quota.take(count))?;
                    return Ok(ControlFlow::Continue(()));
                }
                group.unwanted_rows += 1;
                if group.unwanted_rows < STEPS_BEFORE_DESCENT {
                    return Ok(ControlFlow::Continue(()));
                }
                unread = group.skip(key, &range, plan.reverse);
                Ok(ControlFlow::Break(()))
            })?;
        }
        Ok(())
    }
}

impl Operator for SkipScan<'_> {
    fn run(&mut self, scope: Scope, emit: &Emit) -> Flow {
        let quota = self.stretch.quota(scope)?;
        let ranges = key_ranges(&self.plan.ranges, &scope.env(&mut self.arena))?;
        Outbox::fill(scope, emit, |out| ranges.into_iter().try_for_each(|range| self.read(range, quota, scope, out)))
    }
}

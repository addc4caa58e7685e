//! OFFSET and LIMIT, over rows with counts.

use std::ops::ControlFlow;

use freshet_batch::{Batch, Rows};
use freshet_expr::Scalar;
use freshet_value::{Arena, Datum, Diff, Error, Result, SqlState};

use crate::flow::{Emit, Flow, Node, Operator, Scope, run_until};

/// The expressions of OFFSET and LIMIT. They may read outer rows, so each run evaluates them.
pub(super) struct Stretch<'a> {
    offset: Option<&'a Scalar>,
    limit: Option<&'a Scalar>,
    arena: Arena,
}

impl<'a> Stretch<'a> {
    pub fn new(offset: Option<&'a Scalar>, limit: Option<&'a Scalar>) -> Self {
        Self { offset, limit, arena: Arena::new() }
    }

    pub fn quota(&mut self, scope: Scope) -> Result<Quota> {
        let env = scope.env(&mut self.arena);
        let count = |scalar: Option<&'a Scalar>, clause: &str, code: SqlState| match scalar
            .map(|scalar| scalar.eval(&[], &env))
            .transpose()?
        {
            Some(Datum::Int(..0)) => Err(Error::new(code, format!("{clause} must not be negative"))),
            Some(Datum::Int(count)) => Ok(Some(count)),
            _ => Ok(None),
        };
        Ok(Quota {
            to_skip: count(self.offset, "OFFSET", SqlState::INVALID_ROW_COUNT_IN_RESULT_OFFSET_CLAUSE)?.unwrap_or(0),
            to_keep: count(self.limit, "LIMIT", SqlState::INVALID_ROW_COUNT_IN_LIMIT_CLAUSE)?,
        })
    }
}

/// What is left of an offset and a limit. The default passes every row.
#[derive(Clone, Copy, Default)]
pub(super) struct Quota {
    to_skip: Diff,
    to_keep: Option<Diff>,
}

impl Quota {
    #[inline]
    pub fn is_spent(self) -> bool {
        self.to_keep == Some(0)
    }

    /// Breaks if no later row is kept.
    #[inline]
    pub fn flow(self) -> ControlFlow<()> {
        if self.is_spent() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    /// A quota that keeps every row that this one skips or keeps, unless that is all of them.
    pub fn reach(self) -> Option<Self> {
        Some(Self { to_skip: 0, to_keep: Some(self.to_keep?.checked_add(self.to_skip)?) })
    }

    /// Counts the next `count` rows, and returns how many of them to keep.
    #[inline]
    pub fn take(&mut self, count: Diff) -> Diff {
        let skipped = count.min(self.to_skip);
        self.to_skip -= skipped;
        let kept = (count - skipped).min(self.to_keep.unwrap_or(Diff::MAX));
        self.to_keep = self.to_keep.map(|to_keep| to_keep - kept);
        kept
    }
}

/// A stretch of the rows in the order in which they come. The input is stopped after it.
pub(super) struct Limit<'a> {
    pub input: Node<'a>,
    pub stretch: Stretch<'a>,
}

impl Operator for Limit<'_> {
    fn run(&mut self, scope: Scope, emit: &Emit) -> Flow {
        let mut quota = self.stretch.quota(scope)?;
        if quota.is_spent() {
            return Ok(());
        }
        run_until(&mut *self.input, if quota.to_keep.is_some() { scope.stopping() } else { scope }, |batch| {
            let mut kept = Rows::new();
            for row in 0..batch.len() {
                if let count @ 1.. = quota.take(batch.diff(row)) {
                    batch.push_row(row, None, kept.buffer());
                    kept.finish_row(count);
                }
            }
            if !kept.is_empty() {
                emit(scope.lane, Batch::Rows(kept))?;
            }
            Ok(quota.flow())
        })
    }
}

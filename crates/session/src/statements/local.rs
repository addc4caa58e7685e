//! Running a trivial plan in the session's own thread, for as long as it stays small.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::ops::ControlFlow;

use freshet_batch::Rows;
use freshet_expr::Context;
use freshet_plan::{Plan, QueryOperator, Source};
use freshet_query::{Sources, StoredSources, Visit};
use freshet_value::{Error, Id, KeyRange, Result, Row, SqlState};

use crate::planning::planner::Planned;
use crate::watch::Watch;

/// What a plan may hold and return, besides a few times its statement's text and parameters.
const SMALL_BYTES: usize = 2 << 20;
const BYTES_PER_STATEMENT_BYTE: usize = 8;
/// How often it may poll, which it does for each thousand rows or each mebibyte that a function goes over.
const FEW_POLLS: usize = 16;
const STATEMENT_BYTES_PER_POLL: usize = 256;

/// The rows, and the ranges of each collection's keys that were looked at to find them.
pub struct LocalAnswer {
    pub rows: Rows,
    pub scanned: BTreeMap<Id, Vec<KeyRange>>,
}

struct Recording<'a> {
    sources: StoredSources<'a>,
    scanned: Option<RefCell<BTreeMap<Id, Vec<KeyRange>>>>,
}

/// Nothing if it is not small, and so is for a cluster. The ranges are given only if the plan stops at a limit.
pub fn run(
    planned: &Planned,
    (context, parameters): (&Context, &Row),
    sources: StoredSources,
    watch: &mut Watch,
) -> Result<Option<LocalAnswer>> {
    let statement_bytes = watch.text.as_ref().map_or(0, |text| text.len()) + parameters.len();
    let (plan, (most_bytes, polls)) = (
        &planned.plan,
        match planned.uses_sequences {
            true => (freshet_query::DEFAULT_MEMORY_BYTES, usize::MAX),
            false => (
                SMALL_BYTES + BYTES_PER_STATEMENT_BYTE * statement_bytes,
                FEW_POLLS + statement_bytes / STATEMENT_BYTES_PER_POLL,
            ),
        },
    );
    let polls_left = Cell::new(polls);
    let give_up = || Err(Error::new(SqlState::OUT_OF_MEMORY, "the query is too large to run in the server"));
    let mut is_limited = false;
    plan.visit(&mut |plan| is_limited |= matches!(plan, Plan::Own(QueryOperator::Lookup { limit: Some(_), .. })));
    let (sources, mut rows) = (Recording { sources, scanned: is_limited.then(RefCell::default) }, Rows::new());
    let outcome = watch.interruptible(|interrupt| {
        let poll = || if polls_left.replace(polls_left.get().saturating_sub(1)) == 0 { give_up() } else { interrupt() };
        freshet_query::run_within(most_bytes, plan, context, &sources, &poll, &mut |row, count| {
            rows.push(row, count);
            if rows.bytes() > most_bytes { give_up() } else { Ok(()) }
        })
    });
    match outcome {
        Err(error) if error.code == SqlState::OUT_OF_MEMORY && !planned.uses_sequences => Ok(None),
        outcome => outcome.map(|()| Some(LocalAnswer { rows, scanned: sources.scanned.unwrap_or_default().take() })),
    }
}

impl Sources for Recording<'_> {
    fn scan(&self, source: Source, range: &KeyRange, reverse: bool, visit: &mut Visit) -> Result<()> {
        let Some(scanned) = &self.scanned else { return self.sources.scan(source, range, reverse, visit) };
        let mut seen = range.clone();
        self.sources.scan(source, range, reverse, &mut |key, row, count| {
            let flow = visit(key, row, count)?;
            match flow {
                ControlFlow::Break(()) if reverse => seen.start = key.to_vec(),
                ControlFlow::Break(()) => seen.end = Some([key, &[0]].concat()),
                ControlFlow::Continue(()) => {}
            }
            Ok(flow)
        })?;
        scanned.borrow_mut().entry(source.id()).or_default().push(seen);
        Ok(())
    }
}

//! Reading a source: all of it, or ranges of its keys.

use std::ops::ControlFlow;

use freshet_batch::{BATCH_ROWS, Batch, Selection};
use freshet_expr::{Context, Evaluator, Linear, Scalar};
use freshet_plan::{Bounds, Source};
use freshet_store::{BlobStore, BlockColumns, Part, Piece, Snapshot};
use freshet_value::{Arena, Diff, KeyRange, Result, Timestamp, row};

use super::limit::Stretch;
use crate::analyze::Tally;
use crate::flow::{Emit, Flow, Lane, Operator, Outbox, Relay, Scope};
use crate::join_filter::ColumnFilter;
use crate::key_ranges;
use crate::sources::negative_count;
use crate::threads::share;

/// A join's filter that passes more than so many rows in ten of a block is not tried on the rest of its part.
const USELESS_TENTHS: usize = 9;
/// How many rows of a block are read first, for a consumer that may stop.
const FIRST_SLICE_ROWS: usize = 16;
/// The rows that all threads read at once take at most this fraction of the query's memory. Expressions multiply them,
/// nothing that is in flight can spill, and other queries run too.
const SLICE_DIVISOR: usize = 128;

/// A source, and where to count what is read of it.
#[derive(Clone, Copy)]
pub(super) struct Reader<'a> {
    source: Source,
    tally: Option<&'a Tally>,
}

impl Reader<'_> {
    fn count(self, descents: u64, rows: usize) {
        self.tally.inspect(|tally| tally.add(descents, rows));
    }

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
                scope.lane.tick(1)?;
                if visit(key, row, count)?.is_break() {
                    return Ok(ControlFlow::Break(()));
                }
            }
            Ok(ControlFlow::Continue(()))
        };
        let (sources, mut relay) = (scope.runtime.sources, Relay::default());
        sources.scan(self.source, range, reverse, &mut |key, row, count| Ok(relay.pass(each(key, row, count))))?;
        self.count(1, examined);
        relay.finish()
    }
}

pub(super) struct Scan<'a> {
    pub reader: Reader<'a>,
    pub evaluator: Evaluator,
    linear: &'a Linear,
}

impl<'a> Scan<'a> {
    pub fn new(source: Source, linear: &'a Linear, context: &Context, tally: Option<&'a Tally>) -> Self {
        Self { reader: Reader { source, tally }, evaluator: linear.compile(context), linear }
    }

    fn read_blocks(
        &self,
        (snapshot, blobs, time): (&Snapshot, &BlobStore, Timestamp),
        scope: Scope,
        emit: &Emit,
    ) -> Flow {
        if let Some(error) =
            snapshot.read_part(blobs, time, &Part::of_errors())?.next()?.and_then(|it| row::as_error(it.1))
        {
            return Err(error.into());
        }
        let (parts, filters) = (snapshot.scan_parts(blobs, 1)?, ColumnFilter::through(scope.filters, self.linear));
        let first_rows = if scope.may_stop { FIRST_SLICE_ROWS } else { BATCH_ROWS };
        let slice_bytes = scope.runtime.resources.memory_bytes / SLICE_DIVISOR / scope.runtime.threads();
        self.reader.count(1, 0);
        share(scope, parts.len(), &|lane, part| {
            let (mut scan, mut filters) = (snapshot.scan(blobs, time, &parts[part])?, filters.clone());
            let mut slice_rows = first_rows;
            while let Some(piece) = scan.next()? {
                match piece {
                    Piece::Rows(rows) if rows.iter().any(|(_, count)| count < 0) => {
                        return Err(negative_count(self.reader.source).into());
                    }
                    Piece::Rows(rows) => {
                        self.reader.count(0, rows.len());
                        lane.tick(rows.len())?;
                        lane.evaluate(&self.evaluator, Batch::Rows(rows), emit)?;
                    }
                    Piece::Block(block, _) if self.evaluator.excludes(&block) => lane.tick(1)?,
                    Piece::Block(block, rows) => {
                        let (mut start, most) = (0, (slice_bytes / block.row_bytes().max(1)).max(1));
                        while start < rows.len() {
                            let slice = start..rows.len().min(start + slice_rows.min(most));
                            (start, slice_rows) = (slice.end, BATCH_ROWS.min(2 * slice_rows));
                            self.read_slice(&block, rows.narrowed(&Selection::Range(slice)), &mut filters, lane, emit)?;
                        }
                    }
                }
            }
            Ok(())
        })
    }

    fn read_slice(
        &self,
        block: &BlockColumns,
        rows: Selection,
        filters: &mut Vec<ColumnFilter>,
        lane: Lane,
        emit: &Emit,
    ) -> Flow {
        self.reader.count(0, rows.len());
        lane.tick(rows.len())?;
        let rows = apply_filters(block, rows, filters)?;
        if rows.is_empty() {
            return Ok(());
        }
        lane.finish(&self.evaluator, self.evaluator.start_on(block, rows, lane.bindings)?, emit)
    }
}

/// Drops the filters that prove useless, and puts the others in the order of how few rows they passed.
fn apply_filters(block: &BlockColumns, mut rows: Selection, filters: &mut Vec<ColumnFilter>) -> Result<Selection> {
    let mut useful = Vec::with_capacity(filters.len());
    for filter in filters.drain(..) {
        let given = rows.len();
        rows = filter.filter.apply(block, filter.column, rows)?;
        if rows.len() * 10 <= given * USELESS_TENTHS {
            useful.push(((rows.len() + 1) * 1000 / (given + 1), filter));
        }
    }
    useful.sort_by_key(|(share, _)| *share);
    filters.extend(useful.into_iter().map(|(_, filter)| filter));
    Ok(rows)
}

impl Operator for Scan<'_> {
    fn run(&mut self, scope: Scope, emit: &Emit) -> Flow {
        if let Some(stored) = scope.runtime.sources.blocks(self.reader.source).filter(|_| !scope.runtime.is_volatile())
        {
            return self.read_blocks(stored, scope, emit);
        }
        Outbox::fill(scope, &|lane, batch| lane.evaluate(&self.evaluator, batch, emit), |out| {
            self.reader
                .read(&KeyRange::all(), false, scope, |_, row, count| out.push(row, count).map(ControlFlow::Continue))
        })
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
    fn run(&mut self, scope: Scope, emit: &Emit) -> Flow {
        let mut quota = self.stretch.quota(scope)?;
        let mut ranges = key_ranges(self.bounds, &scope.env(&mut self.arena))?;
        if self.reverse {
            ranges.reverse();
        }
        Outbox::fill(scope, emit, |out| {
            for range in &ranges {
                if quota.is_spent() {
                    break;
                }
                scope.lane.tick(1)?;
                self.scan.reader.read(range, self.reverse, scope, |_, row, count| {
                    out.evaluate(&self.scan.evaluator, [row, &[]], || quota.take(count))?;
                    Ok(quota.flow())
                })?;
            }
            Ok(())
        })
    }
}

//! The right side of a hash join in memory, and what a batch of left rows makes with it.

use std::ops::{ControlFlow, Range};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use freshet_batch::{ABSENT, BATCH_ROWS, Column, ColumnSource, Columns, Diffs, KeyTable, Sameness, Selection};
use freshet_expr::{Context, Evaluator, Linear, Span};
use freshet_plan::{Join, JoinKind};
use freshet_value::{Arena, Datum, Result, Word};
use parking_lot::Mutex;

use crate::flow::{Emit, Flow, Lane, Scope, Stop, pair_count};
use crate::runtime::{Reservation, Runtime};
use crate::spill::Feed;

/// Testing so many pairs of a row costs less than finding its span.
const FEW_PAIRS: u32 = 4;

pub(super) struct JoinTable<'a> {
    pub keys: KeyTable,
    /// Empty if all that matters is which keys there are.
    rows: Columns,
    /// For each key, where its rows start in `positions`; then their number. Empty if each key has its own number's row.
    starts: Vec<u32>,
    positions: Vec<u32>,
    /// Those of the rows in `positions`, which has each key's in their order. Empty unless they are of use.
    spans: Vec<Span>,
    _memory: Reservation<'a>,
}

/// Turns left rows into the join's rows.
pub(super) struct Prober<'a> {
    pub join: &'a Join,
    /// How many of the right side's columns are needed.
    pub right_arity: usize,
    needs_rows: bool,
    /// Gives the number of each pair that meets the join's further conditions.
    condition: Option<Evaluator>,
    linear: Evaluator,
    /// Give the ends of a left row's span, and of a right row's.
    spans: Option<[Evaluator; 2]>,
}

/// The places of the rows that a left row may match.
struct Candidates<'a> {
    /// Those not yet looked at.
    places: Range<u32>,
    spans: &'a [Span],
    sought: Option<&'a Span>,
}

impl Iterator for Candidates<'_> {
    type Item = u32;

    #[inline(always)]
    fn next(&mut self) -> Option<u32> {
        let Some(sought) = self.sought else { return self.places.next() };
        loop {
            let place = self.places.next()?;
            let span = self.spans[place as usize];
            if sought.overlaps(span) {
                return Some(place);
            } else if let Some(next) = sought.next_after(span) {
                let rest = &self.spans[self.places.start as usize..self.places.end as usize];
                self.places.start += rest.partition_point(|span| span.rank() < next) as u32;
            }
        }
    }
}

fn spans_of(rows: &Columns, ends: &Evaluator, lane: Lane) -> Vec<Span> {
    if let Some(Columns { columns, .. }) = ends.apply_columns(rows, Selection::all(rows.len), lane.bindings) {
        return (0..rows.len).map(|row| Span::new(columns[0].datum(row), columns[1].datum(row))).collect();
    }
    let (mut arena, mut packed, mut scratch) = (Arena::new(), Vec::new(), Vec::new());
    let span = |row| {
        packed.clear();
        rows.push_row(row, &mut packed);
        Span::of_row(ends, &packed, &lane.bindings.env(&mut arena), &mut scratch)
    };
    (0..rows.len).map(span).collect()
}

/// Rows of both sides by position, side by side, and then each pair's number. Either row may be [`ABSENT`].
struct Pairs<'a> {
    sides: [(&'a Columns, usize, Selection); 2],
    may_lack: bool,
}

impl<'a> JoinTable<'a> {
    /// Nothing if it is to spill.
    pub fn build(
        prober: &Prober,
        feed: &mut Feed,
        scope: Scope,
        runtime: &'a Runtime,
        may_spill: bool,
    ) -> Flow<Option<Self>> {
        let (memory, arity, key_arity) =
            (runtime.reserve_or_spill(may_spill), prober.right_arity, prober.join.right.key.len());
        let built = Mutex::new((KeyTable::new(key_arity, Sameness::Equal), Vec::new(), Vec::new()));
        // Then one row says all that there is to know.
        let needs_one_row = key_arity == 0 && !prober.needs_rows;
        let outcome = feed(Scope { may_stop: needs_one_row, ..scope.for_sink() }, &|_, batch| {
            let mut rows = batch.into_columns();
            let (key, rows) = (rows.columns.split_off(arity), rows.compacted());
            let (keys, numbers, parts) = &mut *built.lock();
            let (before, found) = (keys.bytes(), keys.insert(&key, rows.len)?);
            let span_bytes = if prober.spans.is_some() { 2 * rows.len * size_of::<Span>() } else { 0 };
            let row_bytes = if prober.needs_rows { rows.bytes() + span_bytes } else { 0 };
            if prober.needs_rows {
                numbers.extend(found);
                parts.push(rows);
            }
            memory.change_or_stop(before, keys.bytes() + row_bytes)?;
            if needs_one_row { Err(Stop::Enough) } else { Ok(()) }
        });
        if !(needs_one_row && matches!(outcome, Err(Stop::Enough)) || memory.fits(outcome)?) {
            return Ok(None);
        }
        let (keys, numbers, parts) = built.into_inner();
        let (mut starts, mut positions) = (Vec::new(), Vec::new());
        if numbers.len() > keys.len() {
            (starts, positions) = (vec![0; keys.len() + 1], vec![0; numbers.len()]);
            numbers.iter().for_each(|&number| starts[number as usize] += 1);
            (1..starts.len()).for_each(|number| starts[number] += starts[number - 1]);
            for (position, &number) in numbers.iter().enumerate().rev() {
                starts[number as usize] -= 1;
                positions[starts[number as usize] as usize] = position as u32;
            }
        }
        let mut spans = Vec::new();
        if let Some([_, ends]) = &prober.spans
            && starts.windows(2).any(|key| key[1] - key[0] > FEW_PAIRS)
        {
            let by_row = Vec::from_iter(parts.iter().flat_map(|part| spans_of(part, ends, scope.lane)));
            for key in starts.windows(2) {
                positions[key[0] as usize..key[1] as usize].sort_by_cached_key(|row| by_row[*row as usize].rank());
            }
            spans.extend(positions.iter().map(|row| by_row[*row as usize]));
        }
        Ok(Some(Self { keys, rows: Columns::concat(&parts, arity), starts, positions, spans, _memory: memory }))
    }

    /// The places of a key's rows, for [`Self::position`].
    #[inline(always)]
    fn places(&self, number: u32) -> Range<u32> {
        match number {
            ABSENT => 0..0,
            _ if self.starts.is_empty() => number..number + 1,
            _ => self.starts[number as usize]..self.starts[number as usize + 1],
        }
    }

    #[inline(always)]
    fn position(&self, place: u32) -> u32 {
        self.positions.get(place as usize).copied().unwrap_or(place)
    }
}

impl<'a> Prober<'a> {
    pub fn new(join: &'a Join, context: &Context) -> Self {
        let needs_rows = join.kind.keeps_right() || !join.on.is_empty();
        let arity = join.left.arity + join.right.arity;
        let condition = Linear { filters: join.on.clone(), projection: vec![arity], ..Linear::identity(arity + 1) };
        Self {
            join,
            right_arity: if needs_rows { join.right.arity } else { 0 },
            needs_rows,
            condition: (!join.on.is_empty()).then(|| condition.compile(context)),
            linear: join.linear.compile(context),
            spans: (join.left.span.as_ref().zip(join.right.span.as_ref()))
                .map(|(left, right)| [left, right].map(|ends| Evaluator::for_scalars(ends, context))),
        }
    }

    /// Whether a left row without a match is dropped.
    pub fn needs_a_match(&self) -> bool {
        matches!(self.join.kind, JoinKind::Inner | JoinKind::Semi)
    }

    pub fn drops_all(&self, table: &JoinTable) -> bool {
        table.keys.is_empty() && self.needs_a_match()
    }

    pub fn probe_all(&self, table: &JoinTable, left: &mut Feed, scope: Scope, emit: &Emit) -> Flow {
        if self.drops_all(table) {
            return Ok(());
        }
        // In a full join, whether each right row has had a match.
        let tracked = if self.join.kind == JoinKind::Full { table.rows.len } else { 0 };
        let matched = Vec::from_iter((0..tracked).map(|_| AtomicBool::new(false)));
        let first_pairs = if scope.may_stop { 1 } else { BATCH_ROWS };
        left(scope, &|lane, batch| {
            let left = batch.into_columns();
            let ends = self.spans.as_ref().filter(|_| !table.spans.is_empty());
            let spans = ends.map(|[ends, _]| spans_of(&left, ends, lane)).unwrap_or_default();
            let probe = Probe { prober: self, table, left: &left, spans: &spans, matched: &matched, lane, emit };
            let numbers = probe.find()?;
            if self.join.kind.keeps_right() { probe.pair(&numbers, first_pairs) } else { probe.sift(&numbers) }
        })?;
        let left = Columns { columns: Vec::new(), diffs: Diffs::Ones, len: 0 };
        let probe = Probe { prober: self, table, left: &left, spans: &[], matched: &matched, lane: scope.lane, emit };
        let unmatched =
            Vec::from_iter((0..tracked as u32).filter(|position| !matched[*position as usize].load(Relaxed)));
        unmatched.chunks(BATCH_ROWS).try_for_each(|rights| probe.emit(vec![ABSENT; rights.len()], rights.to_vec()))
    }
}

/// One batch of left rows.
struct Probe<'a> {
    prober: &'a Prober<'a>,
    table: &'a JoinTable<'a>,
    left: &'a Columns,
    /// Of each row, if the table has spans.
    spans: &'a [Span],
    matched: &'a [AtomicBool],
    lane: Lane<'a>,
    emit: &'a Emit<'a>,
}

impl Probe<'_> {
    /// The number of each row's key in the table.
    fn find(&self) -> Result<Vec<u32>> {
        let key = &self.left.columns[self.prober.join.left.arity..];
        let mut numbers = self.table.keys.find(key, self.left.len)?;
        for &part in &self.prober.join.unmatched_nulls {
            numbers.iter_mut().enumerate().filter(|(row, _)| key[part].is_null(*row)).for_each(|(_, it)| *it = ABSENT);
        }
        Ok(numbers)
    }

    #[inline(always)]
    fn candidates(&self, row: u32, number: u32) -> Candidates<'_> {
        Candidates { places: self.table.places(number), spans: &self.table.spans, sought: self.spans.get(row as usize) }
    }

    fn pairs(&self, lefts: Selection, rights: Selection, may_lack: bool) -> Pairs<'_> {
        let Join { left, right, .. } = self.prober.join;
        Pairs { sides: [(self.left, left.arity, lefts), (&self.table.rows, right.arity, rights)], may_lack }
    }

    fn emit(&self, lefts: Vec<u32>, rights: Vec<u32>) -> Flow {
        let (linear, len) = (&self.prober.linear, lefts.len());
        self.lane.tick(len)?;
        let is_all = len == self.left.len && lefts.iter().copied().eq(0..len as u32);
        let lefts = if is_all { Selection::all(len) } else { lefts.into() };
        let pairs = self.pairs(lefts, rights.into(), self.prober.join.kind != JoinKind::Inner);
        self.lane.finish(linear, linear.start_on(&pairs, Selection::all(len), self.lane.bindings)?, self.emit)
    }

    /// Gives `found` the number of each pair that meets the condition, in order. If it breaks, the rest of that left
    /// row's pairs cannot fail.
    fn test(
        &self,
        condition: &Evaluator,
        lefts: &[u32],
        rights: &[u32],
        mut found: impl FnMut(usize) -> ControlFlow<()>,
    ) -> Result<()> {
        self.lane.tick(lefts.len())?;
        let (pairs, all) =
            (self.pairs(lefts.to_vec().into(), rights.to_vec().into(), false), Selection::all(lefts.len()));
        if let Some(met) = condition.apply_columns(&pairs, all, self.lane.bindings) {
            let numbers = (0..met.len).filter_map(|row| met.columns[0].datum(row).as_int());
            numbers.for_each(|number| _ = found(number as usize));
            return Ok(());
        }
        let (mut arena, mut row, mut out, mut settled) = (Arena::new(), Vec::new(), Vec::new(), ABSENT);
        for (number, (&left, &right)) in lefts.iter().zip(rights).enumerate() {
            row.clear();
            self.left.columns[..self.prober.join.left.arity]
                .iter()
                .for_each(|it| it.push_value(left as usize, &mut row));
            self.table.rows.push_row(right as usize, &mut row);
            if left != settled
                && condition.apply(&row, &self.lane.bindings.env(&mut arena), &mut out)?
                && found(number).is_break()
            {
                settled = left;
            }
        }
        Ok(())
    }

    /// A semi or an anti join. Each round tries more of the rows of each left row that has no match yet.
    fn sift(&self, numbers: &[u32]) -> Flow {
        let mut has_match = Vec::from_iter(numbers.iter().map(|number| *number != ABSENT));
        if let Some(condition) = &self.prober.condition {
            has_match.fill(false);
            let mut open = Vec::from_iter((0..).zip(numbers).map(|(row, number)| (row, self.candidates(row, *number))));
            for round in 0.. {
                open.retain(|(row, rest)| !rest.places.is_empty() && !has_match[*row as usize]);
                let Some(share) = (4 * BATCH_ROWS).checked_div(open.len()) else { break };
                let (step, mut lefts, mut rights) = (share.clamp(1, 2 << round.min(16)), Vec::new(), Vec::new());
                for (row, rest) in &mut open {
                    rights.extend(rest.take(step).map(|place| self.table.position(place)));
                    lefts.resize(rights.len(), *row);
                }
                if lefts.is_empty() {
                    break;
                }
                self.test(condition, &lefts, &rights, |number| {
                    has_match[lefts[number] as usize] = true;
                    ControlFlow::Break(())
                })?;
            }
        }
        let is_semi = self.prober.join.kind == JoinKind::Semi;
        let (kept, linear) = (Selection::of(has_match.into_iter().map(|it| it == is_semi)), &self.prober.linear);
        self.lane.finish(linear, linear.start_on(self.left, kept, self.lane.bindings)?, self.emit)
    }

    /// An inner or an outer join. In an outer one, each left row's pairs are followed by one without a right row.
    fn pair(&self, numbers: &[u32], mut most_pairs: usize) -> Flow {
        let (is_outer, mut has_match) = (self.prober.join.kind != JoinKind::Inner, false);
        let (mut lefts, mut rights) = (Vec::with_capacity(numbers.len()), Vec::with_capacity(numbers.len()));
        for (row, &number) in (0..).zip(numbers) {
            let candidates = self.candidates(row, number);
            let may_be_alone = is_outer && (candidates.places.is_empty() || self.prober.condition.is_some());
            for place in candidates {
                lefts.push(row);
                rights.push(self.table.position(place));
                if lefts.len() >= most_pairs {
                    self.settle(std::mem::take(&mut lefts), std::mem::take(&mut rights), &mut has_match)?;
                    most_pairs = BATCH_ROWS.min(2 * most_pairs);
                }
            }
            if may_be_alone {
                lefts.push(row);
                rights.push(ABSENT);
            }
        }
        self.settle(lefts, rights, &mut has_match)
    }

    /// Emits the pairs that match, and a left row alone if it had none. `has_match` is of the row that is not finished.
    fn settle(&self, mut lefts: Vec<u32>, mut rights: Vec<u32>, has_match: &mut bool) -> Flow {
        if let Some(condition) = &self.prober.condition {
            let tested = Selection::of(rights.iter().map(|right| *right != ABSENT));
            let mut is_kept = vec![false; lefts.len()];
            self.test(condition, &tested.map(|it| lefts[it]), &tested.map(|it| rights[it]), |number| {
                is_kept[tested.get(number)] = true;
                ControlFlow::Continue(())
            })?;
            for (is_kept, right) in is_kept.iter_mut().zip(&rights) {
                if *right == ABSENT { *is_kept = !std::mem::take(has_match) } else { *has_match |= *is_kept }
            }
            let kept = Selection::of(is_kept.into_iter());
            (lefts, rights) = (kept.map(|it| lefts[it]), kept.map(|it| rights[it]));
        }
        if !self.matched.is_empty() {
            rights.iter().filter_map(|right| self.matched.get(*right as usize)).for_each(|it| it.store(true, Relaxed));
        }
        if lefts.is_empty() { Ok(()) } else { self.emit(lefts, rights) }
    }
}

impl ColumnSource for Pairs<'_> {
    fn column(&self, mut index: usize, rows: &Selection) -> Result<Column> {
        for (side, arity, positions) in &self.sides {
            match side.columns.get(index).filter(|_| index < *arity) {
                Some(column) if self.may_lack => return Ok(column.select_or_null(&positions.narrowed(rows))),
                Some(column) => return Ok(column.select(&positions.narrowed(rows))),
                None if index < *arity => return Ok(Column::constant(Datum::Null, rows.len())),
                None => index -= arity,
            }
        }
        Ok(if index == 0 {
            Column::words(Word::Int, rows.map(|row| row as i64), None)
        } else {
            Column::constant(Datum::Null, rows.len())
        })
    }

    fn diffs(&self, rows: &Selection) -> Result<Diffs> {
        if self.sides.iter().all(|(side, ..)| matches!(side.diffs, Diffs::Ones)) {
            return Ok(Diffs::Ones);
        }
        let count = |row: usize| {
            let count = |(side, _, positions): &(&Columns, _, Selection)| match positions.get(row) {
                position if position == ABSENT as usize => 1,
                position => side.diffs.get(position),
            };
            pair_count(count(&self.sides[0]), count(&self.sides[1]))
        };
        rows.iter().map(count).collect::<Result<Vec<_>>>().map(Diffs::from)
    }
}

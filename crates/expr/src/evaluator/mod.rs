//! Expressions compiled to a short program of maps and filters, which runs on batches.
//!
//! Many rows are evaluated a column at a time (`frame`), under a selection that each filter narrows. That either gives
//! just what each row would, or gives up: at an error, or at values too large to hold thousands of. Those batches, and
//! the ones too small to gain by columns, are evaluated row by row (`packed`). So an error belongs to its row.

mod compile;
mod frame;
mod keys;
mod packed;

use std::ops::Range;

use freshet_batch::{BATCH_BYTES, Batch, ColumnSource, Columns, Rows, Selection};
use freshet_value::{Arena, Diff, Error, Order, Result};

use self::frame::Frame;
pub use self::keys::Keys;
use crate::{Bindings, Scalar};

/// Fewer packed rows than this are not worth making columns of.
const FEWEST_UNPACKED_ROWS: usize = 32;
/// Nor are rows that are this wide.
const WIDEST_UNPACKED_BYTES: usize = 2 << 10;
/// The most that a column may take while it is computed, and a batch of results.
const LARGEST_BYTES: usize = 4 << 20;

/// Goes from rows to rows, or to keys. Extra columns of its input are ignored, and those that it lacks are NULL.
///
/// It is specialized to the context that it was compiled with, and must be applied in the same one.
#[derive(Clone, Debug, Default)]
pub struct Evaluator {
    /// How many input columns there are up to the last that is needed.
    reach: usize,
    /// For each slot, the input column that it holds, unless a map fills it.
    slots: Vec<Option<usize>>,
    steps: Vec<Step>,
    outputs: Vec<Output>,
    /// Such as `random()` is called once for each row that is asked for, and for no other.
    is_volatile: bool,
}

#[derive(Clone, Debug)]
enum Step {
    /// In a packed row, walks on until this many input columns are behind.
    Pass(usize),
    /// From a column of a packed row into a slot.
    Decode(usize, usize),
    /// The columns of this expression, and of a filter, are slots.
    Map(Scalar, usize),
    Filter(Scalar),
}

#[derive(Clone, Debug)]
enum Output {
    /// These input columns, as they are.
    Copy(Range<usize>),
    Value(usize),
    Key(usize, Order),
}

/// A batch on its way through an evaluator.
pub struct Evaluation {
    ready: Option<Columns>,
    /// Rows to be evaluated one by one, from `next_row` on.
    input: Batch,
    next_row: usize,
    failure: Option<(Error, Diff)>,
}

impl Evaluator {
    /// Whether it does more than pick columns.
    fn computes(&self) -> bool {
        self.steps.iter().any(|step| matches!(step, Step::Map(..) | Step::Filter(_)))
    }

    fn needed_columns(&self) -> Vec<bool> {
        let mut needed = vec![false; self.reach];
        self.slots.iter().flatten().for_each(|&column| needed[column] = true);
        for output in &self.outputs {
            if let Output::Copy(columns) = output {
                needed[columns.clone()].fill(true);
            }
        }
        needed
    }

    /// The columns that it needs of some packed rows, if they are better evaluated as columns.
    pub fn unpack(&self, rows: &Rows) -> Option<Columns> {
        let is_worthwhile = rows.len() >= FEWEST_UNPACKED_ROWS && rows.bytes() <= rows.len() * WIDEST_UNPACKED_BYTES;
        (is_worthwhile && !self.is_volatile).then(|| Columns::unpack(rows, self.needed_columns()))
    }

    /// Whether the bounds of its columns show that every row of `source` is dropped.
    pub fn excludes(&self, source: &dyn ColumnSource) -> bool {
        let excludes = |step: &Step| matches!(step, Step::Filter(it) if frame::excludes(it, &self.slots, source));
        self.steps.iter().any(excludes)
    }

    /// The results for `rows`, a column for each output. Nothing if they have to be evaluated one by one.
    pub fn apply_columns(&self, source: &dyn ColumnSource, rows: Selection, bindings: Bindings) -> Option<Columns> {
        if self.is_volatile {
            return None;
        }
        let mut frame = Frame::new(source, &self.slots, rows, bindings);
        for step in &self.steps {
            match step {
                Step::Pass(_) | Step::Decode(..) => {}
                Step::Map(scalar, slot) => frame.map(scalar, *slot)?,
                Step::Filter(scalar) => frame.filter(scalar)?,
            }
        }
        let mut columns = Vec::new();
        for output in &self.outputs {
            match output {
                Output::Copy(run) => run.clone().try_for_each(|it| frame.input(it).map(|it| columns.push(it)))?,
                Output::Value(slot) | Output::Key(slot, _) => columns.push(frame.slot(*slot)?),
            }
        }
        let results = Columns { columns, diffs: source.diffs(frame.rows()).ok()?, len: frame.rows().len() };
        (results.len <= 1 || results.bytes() <= LARGEST_BYTES).then_some(results)
    }

    /// Begins to evaluate a batch. [`Self::resume`] gives the results.
    pub fn start(&self, batch: Batch, bindings: Bindings) -> Evaluation {
        let apply = |columns: &Columns| self.apply_columns(columns, Selection::all(columns.len), bindings);
        let ready = match &batch {
            Batch::Columns(columns) => apply(columns),
            Batch::Rows(rows) if self.computes() => self.unpack(rows).as_ref().and_then(apply),
            Batch::Rows(_) => None,
        };
        Evaluation { input: if ready.is_some() { Batch::default() } else { batch }, ready, next_row: 0, failure: None }
    }

    /// The same, for `rows` of a source. It fails only if that cannot be read.
    pub fn start_on(&self, source: &dyn ColumnSource, rows: Selection, bindings: Bindings) -> Result<Evaluation> {
        let ready = self.apply_columns(source, rows.clone(), bindings);
        let mut input = Batch::default();
        if ready.is_none() {
            let column = |(index, is_needed)| source.column(if is_needed { index } else { usize::MAX }, &rows);
            let columns = self.needed_columns().into_iter().enumerate().map(column).collect::<Result<_>>()?;
            input = Batch::Columns(Columns { columns, diffs: source.diffs(&rows)?, len: rows.len() });
        }
        Ok(Evaluation { ready, input, next_row: 0, failure: None })
    }

    /// The next results, which are not empty, or the error of the next row with that row's diff. They come in the
    /// order of the input.
    pub fn resume(&self, evaluation: &mut Evaluation, bindings: Bindings) -> Option<Result<Batch, (Error, Diff)>> {
        let Evaluation { ready, input, next_row, failure } = evaluation;
        if let Some(ready) = ready.take() {
            return (ready.len > 0).then(|| Ok(Batch::Columns(ready)));
        }
        let (mut results, mut arena, mut packed) = (Rows::new(), Arena::new(), Vec::new());
        let full_bytes = if self.is_volatile { 1 } else { BATCH_BYTES };
        while *next_row < input.len() && failure.is_none() && results.bytes() < full_bytes {
            let (row, diff) = match input {
                Batch::Rows(rows) => rows.get(*next_row),
                Batch::Columns(columns) => {
                    packed.clear();
                    columns.push_row(*next_row, &mut packed);
                    (&packed[..], columns.diffs.get(*next_row))
                }
            };
            *next_row += 1;
            match self.apply(row, &bindings.env(&mut arena), results.buffer()) {
                Ok(true) => results.finish_row(diff),
                Ok(false) => {}
                Err(error) => *failure = Some((error, diff)),
            }
        }
        if results.is_empty() { failure.take().map(Err) } else { Some(Ok(Batch::Rows(results))) }
    }
}

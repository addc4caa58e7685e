//! Expressions compiled to a short program that runs on packed rows.
//!
//! The program walks along the input once, no further than the next filter needs, and notes where its columns lie. The
//! commonest filters and arithmetic read them there, and a run of them reaches the output as one copy. For any other
//! expression a column is decoded, into a slot; the results of maps go to slots too. A program that only picks columns,
//! in their order, needs no notes at all.

mod formula;
mod test;
mod walk;

use std::collections::BTreeMap;
use std::ops::Range;

use freshet_value::{Datum, Error, Order, Result, key, row};

use self::formula::Formula;
use self::test::Test;
use self::walk::Walk;
use crate::{Context, Env, Linear, Scalar, SortKey, columns_needed};

/// Goes from a packed row to a packed row or a key. It unpacks only the columns that it computes with, and copies
/// the bytes of those that it passes on. Its scratch space is in the arena of the [`Env`]: reset that between rows.
///
/// It is specialized to the context that it was compiled with, and must be applied in the same one.
#[derive(Clone, Debug)]
pub struct Evaluator {
    /// How many input columns there are up to the last that is needed.
    reach: usize,
    slot_count: usize,
    steps: Vec<Step>,
    outputs: Vec<Output>,
    /// The same program, if it can be said as what becomes of each input column in turn.
    picks: Option<Vec<Pick>>,
}

#[derive(Clone, Copy, Debug)]
enum Pick {
    Skip,
    Copy,
    /// A program that has these copies nothing.
    Key(Order),
}

#[derive(Clone, Debug)]
enum Step {
    /// Walks on until this many input columns are behind.
    Pass(usize),
    Test(Test),
    /// `general` is the same expression, over the first `arity` input columns, for where the formula gives up.
    Formula {
        formula: Formula,
        slot: usize,
        general: Scalar,
        arity: usize,
    },
    /// From an input column into a slot.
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

impl Linear {
    pub fn compile(&self, context: &Context) -> Evaluator {
        let mut compiler = Compiler::new(self.input_arity, &self.maps, context);
        self.filters.iter().for_each(|filter| compiler.filter(filter));
        self.projection.iter().for_each(|&column| compiler.output(&Scalar::Column(column)));
        compiler.finish()
    }
}

impl Evaluator {
    /// Gives the values of `scalars` as a packed row, and drops no row.
    pub fn for_scalars(scalars: &[Scalar], context: &Context) -> Self {
        let mut compiler = Compiler::new(usize::MAX, &[], context);
        scalars.iter().for_each(|scalar| compiler.output(scalar));
        compiler.finish()
    }

    /// Gives the values of `keys` as a key, and drops no row.
    pub fn for_keys(keys: &[SortKey], context: &Context) -> Self {
        let mut compiler = Compiler::new(usize::MAX, &[], context);
        for key in keys {
            let slot = compiler.compute(&key.value);
            compiler.program.outputs.push(Output::Key(slot, key.order));
        }
        compiler.finish()
    }

    /// Appends the result to `out` and returns true, unless a filter drops the row. Otherwise, and on an error, `out`
    /// is untouched. Extra columns of `row` are ignored, and those that it lacks are NULL.
    #[inline]
    pub fn apply(&self, row: &[u8], env: &Env, out: &mut Vec<u8>) -> Result<bool> {
        self.apply_pair(row, &[], env, out)
    }

    /// As [`Self::apply`], on all the columns of `left` followed by those of `right`.
    #[inline]
    pub fn apply_pair(&self, left: &[u8], right: &[u8], env: &Env, out: &mut Vec<u8>) -> Result<bool> {
        let Some(picks) = &self.picks else { return self.compute(left, right, env, out) };
        pick(picks, left, right, out);
        Ok(true)
    }

    fn as_picks(&self) -> Option<Vec<Pick>> {
        if !self.steps.iter().all(|step| matches!(step, Step::Pass(_) | Step::Decode(..))) {
            return None;
        }
        let mut picks = Vec::new();
        for output in &self.outputs {
            let (columns, pick) = match output {
                Output::Copy(columns) => (columns.clone(), Pick::Copy),
                Output::Key(slot, order) => {
                    let column = self.steps.iter().find_map(|step| match step {
                        Step::Decode(column, filled) if filled == slot => Some(*column),
                        _ => None,
                    })?;
                    (column..column + 1, Pick::Key(*order))
                }
                Output::Value(_) => return None,
            };
            if columns.start < picks.len() {
                return None;
            }
            picks.resize(columns.start, Pick::Skip);
            picks.resize(columns.end, pick);
        }
        Some(picks)
    }

    fn compute(&self, left: &[u8], right: &[u8], env: &Env, out: &mut Vec<u8>) -> Result<bool> {
        let slots = env.arena.alloc_slice_fill_copy(self.slot_count, Datum::Null);
        let mut input = Walk::new(left, right, env.arena.alloc_slice_fill_copy(self.reach + 1, 0));
        for (position, step) in self.steps.iter().enumerate() {
            match self.run(step, &mut input, slots, env) {
                Ok(true) => {}
                Ok(false) => return Ok(false),
                Err(error) => return self.recover(error, position, &mut input, slots, env),
            }
        }
        for output in &self.outputs {
            match output {
                Output::Copy(columns) => input.copy(columns, out),
                Output::Value(slot) => row::push(out, slots[*slot]),
                Output::Key(slot, order) => key::push(out, slots[*slot], *order),
            }
        }
        Ok(true)
    }

    /// Whether the row survives the step.
    #[inline(always)]
    fn run<'a>(&self, step: &'a Step, input: &mut Walk<'a>, slots: &mut [Datum<'a>], env: &Env<'a>) -> Result<bool> {
        match step {
            Step::Pass(count) => input.pass(*count),
            Step::Test(test) => return Ok(test.holds(input)),
            Step::Formula { formula, slot, general, arity } => match formula.value(input) {
                Some(value) => slots[*slot] = value,
                None => slots[*slot] = general.eval(input.decode(*arity, env.arena), env)?,
            },
            Step::Decode(column, slot) => match input.at(*column).next_int() {
                Some(value) => slots[*slot] = Datum::Int(value),
                None => slots[*slot] = input.at(*column).next().unwrap_or_default(),
            },
            Step::Map(scalar, slot) => slots[*slot] = scalar.eval(slots, env)?,
            Step::Filter(scalar) => return scalar.holds(slots, env),
        }
        Ok(true)
    }

    /// Step `failed` gave `error`, which counts only if no filter that can still be evaluated drops the row.
    #[cold]
    fn recover<'a>(
        &'a self,
        error: Error,
        failed: usize,
        input: &mut Walk<'a>,
        slots: &mut [Datum<'a>],
        env: &Env<'a>,
    ) -> Result<bool> {
        let end = self
            .steps
            .iter()
            .rposition(|step| matches!(step, Step::Filter(_) | Step::Test(_)))
            .map_or(0, |last| last + 1);
        let mut spoiled = vec![false; self.slot_count];
        for (position, step) in self.steps.iter().enumerate().take(end).skip(failed) {
            let reads_spoiled = matches!(step, Step::Map(scalar, _) | Step::Filter(scalar)
                if scalar.contains(&|node| node.as_column().is_some_and(|slot| spoiled[slot])));
            let outcome =
                if position == failed || reads_spoiled { None } else { self.run(step, input, slots, env).ok() };
            match (outcome, step) {
                (Some(false), _) => return Ok(false),
                (None, Step::Map(_, slot) | Step::Formula { slot, .. }) => spoiled[*slot] = true,
                _ => {}
            }
        }
        Err(error)
    }
}

fn pick<'a>(picks: &[Pick], left: &'a [u8], mut right: &'a [u8], out: &mut Vec<u8>) {
    let copy = |start: &[u8], rest: &[u8], out: &mut Vec<u8>| {
        if start.len() > rest.len() {
            out.extend_from_slice(&start[..start.len() - rest.len()]);
        }
    };
    // The columns from `uncopied` up to `datums` are to be copied.
    let (mut datums, mut uncopied) = (row::iter(left), left);
    for pick in picks {
        if datums.rest().is_empty() {
            copy(uncopied, &[], out);
            uncopied = if right.is_empty() { row::ONE_NULL } else { std::mem::take(&mut right) };
            datums = row::iter(uncopied);
        }
        match *pick {
            Pick::Copy => {
                datums.skip_datum();
                continue;
            }
            Pick::Skip => {
                copy(uncopied, datums.rest(), out);
                datums.skip_datum();
            }
            Pick::Key(order) => match datums.next_int() {
                Some(value) => key::push(out, Datum::Int(value), order),
                None => key::push(out, datums.next().unwrap_or_default(), order),
            },
        }
        uncopied = datums.rest();
    }
    copy(uncopied, datums.rest(), out);
}

/// Emits each step just before the first that needs it, so what nothing needs is never evaluated.
struct Compiler<'c> {
    input_arity: usize,
    maps: &'c [Scalar],
    context: &'c Context,
    /// The slots of the columns, input or mapped, that have one so far.
    slots: BTreeMap<usize, usize>,
    program: Evaluator,
}

impl<'c> Compiler<'c> {
    fn new(input_arity: usize, maps: &'c [Scalar], context: &'c Context) -> Self {
        let program = Evaluator { reach: 0, slot_count: 0, steps: Vec::new(), outputs: Vec::new(), picks: None };
        Self { input_arity, maps, context, slots: BTreeMap::new(), program }
    }

    fn finish(self) -> Evaluator {
        Evaluator { picks: self.program.as_picks(), ..self.program }
    }

    fn new_slot(&mut self) -> usize {
        self.program.slot_count += 1;
        self.program.slot_count - 1
    }

    fn read_through(&mut self, column: usize) {
        let Evaluator { reach, steps, .. } = &mut self.program;
        if column < *reach {
            return;
        }
        *reach = column + 1;
        // One walk is enough where no row is dropped in between.
        match steps.iter_mut().rfind(|step| matches!(step, Step::Pass(_) | Step::Test(_) | Step::Filter(_))) {
            Some(Step::Pass(count)) => *count = *reach,
            _ => steps.push(Step::Pass(*reach)),
        }
    }

    fn filter(&mut self, filter: &Scalar) {
        let mut specialized = filter.clone();
        specialized.specialize(self.context);
        let Some((test, arity)) = Test::of(&specialized).zip(self.inputs_read(&specialized)) else {
            let filter = self.over_slots(specialized);
            return self.program.steps.push(Step::Filter(filter));
        };
        self.read_through(arity - 1);
        let absorbs = |step: &mut Step| if let Step::Test(earlier) = step { earlier.absorb(&test) } else { false };
        if !self.program.steps.iter_mut().any(absorbs) {
            self.program.steps.push(Step::Test(test));
        }
    }

    /// How many input columns there are up to the last that `scalar` reads, if it reads some of them and no map.
    fn inputs_read(&self, scalar: &Scalar) -> Option<usize> {
        Some(columns_needed([scalar])).filter(|arity| (1..=self.input_arity).contains(arity))
    }

    fn slot_of(&mut self, column: usize) -> usize {
        if let Some(&slot) = self.slots.get(&column) {
            return slot;
        }
        let slot = match column.checked_sub(self.input_arity) {
            Some(map) => self.compute(&self.maps[map]),
            None => {
                let slot = self.new_slot();
                self.read_through(column);
                self.program.steps.push(Step::Decode(column, slot));
                slot
            }
        };
        self.slots.insert(column, slot);
        slot
    }

    /// `scalar` over slots, after the steps that fill them.
    fn over_slots(&mut self, mut scalar: Scalar) -> Scalar {
        scalar.visit_mut(&mut |node| {
            if let Scalar::Column(column) = node {
                *column = self.slot_of(*column);
            }
        });
        scalar
    }

    /// A slot that holds the value of `scalar`.
    fn compute(&mut self, scalar: &Scalar) -> usize {
        let mut scalar = scalar.clone();
        scalar.specialize(self.context);
        if let Some((formula, arity)) = Formula::of(&scalar).zip(self.inputs_read(&scalar)) {
            let slot = self.new_slot();
            self.read_through(arity - 1);
            self.program.steps.push(Step::Formula { formula, slot, general: scalar, arity });
            return slot;
        }
        let scalar = self.over_slots(scalar);
        scalar.as_column().unwrap_or_else(|| {
            let slot = self.new_slot();
            self.program.steps.push(Step::Map(scalar, slot));
            slot
        })
    }

    fn output(&mut self, scalar: &Scalar) {
        let Some(column) = scalar.as_column().filter(|&column| column < self.input_arity) else {
            let slot = self.compute(scalar);
            return self.program.outputs.push(Output::Value(slot));
        };
        self.read_through(column);
        match self.program.outputs.last_mut() {
            Some(Output::Copy(run)) if run.end == column => run.end += 1,
            _ => self.program.outputs.push(Output::Copy(column..column + 1)),
        }
    }
}

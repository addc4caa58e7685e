//! From expressions to the steps of an [`Evaluator`].

use std::collections::BTreeMap;

use super::{Evaluator, Output, Step};
use crate::{Context, Linear, Scalar, SortKey, Volatility};

impl Linear {
    pub fn compile(&self, context: &Context) -> Evaluator {
        let mut compiler = Compiler::new(self.input_arity, &self.maps, context);
        for filter in &self.filters {
            let filter = compiler.over_slots(filter);
            compiler.program.steps.push(Step::Filter(filter));
        }
        self.projection.iter().for_each(|&column| compiler.output(&Scalar::Column(column)));
        compiler.program
    }
}

impl Evaluator {
    /// Gives the values of `scalars`, and drops no row.
    pub fn for_scalars(scalars: &[Scalar], context: &Context) -> Self {
        let mut compiler = Compiler::new(usize::MAX, &[], context);
        scalars.iter().for_each(|scalar| compiler.output(scalar));
        compiler.program
    }

    /// Gives the values of `keys`, which a packed row has as a key, and drops no row.
    pub fn for_keys(keys: &[SortKey], context: &Context) -> Self {
        let mut compiler = Compiler::new(usize::MAX, &[], context);
        for key in keys {
            let slot = compiler.compute(&key.value);
            compiler.program.outputs.push(Output::Key(slot, key.order));
        }
        compiler.program
    }

    /// Gives a key that is equal for the rows on which `scalars` are.
    pub fn for_group_key(scalars: &[Scalar], context: &Context) -> Self {
        let ascending = |value: &Scalar| SortKey { value: value.clone(), order: freshet_value::Order::ASCENDING };
        Self::for_keys(&Vec::from_iter(scalars.iter().map(ascending)), context)
    }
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
        Self { input_arity, maps, context, slots: BTreeMap::new(), program: Evaluator::default() }
    }

    fn new_slot(&mut self, input: Option<usize>) -> usize {
        self.program.slots.push(input);
        self.program.slots.len() - 1
    }

    fn read_through(&mut self, column: usize) {
        let Evaluator { reach, steps, .. } = &mut self.program;
        if column < *reach {
            return;
        }
        *reach = column + 1;
        // One walk is enough where no row is dropped in between.
        match steps.iter_mut().rfind(|step| matches!(step, Step::Pass(_) | Step::Filter(_))) {
            Some(Step::Pass(count)) => *count = *reach,
            _ => steps.push(Step::Pass(*reach)),
        }
    }

    fn slot_of(&mut self, column: usize) -> usize {
        if let Some(&slot) = self.slots.get(&column) {
            return slot;
        }
        let slot = match column.checked_sub(self.input_arity) {
            Some(map) => self.compute(&self.maps[map]),
            None => {
                let slot = self.new_slot(Some(column));
                self.read_through(column);
                self.program.steps.push(Step::Decode(column, slot));
                slot
            }
        };
        self.slots.insert(column, slot);
        slot
    }

    /// `scalar`, specialized and over slots, after the steps that fill them.
    fn over_slots(&mut self, scalar: &Scalar) -> Scalar {
        let mut scalar = scalar.clone();
        scalar.specialize(self.context);
        scalar.visit_mut(&mut |node| match node {
            Scalar::Column(column) => *column = self.slot_of(*column),
            Scalar::Call(function, _) => self.program.is_volatile |= function.volatility() == Volatility::Volatile,
            _ => {}
        });
        scalar
    }

    /// A slot that holds the value of `scalar`.
    fn compute(&mut self, scalar: &Scalar) -> usize {
        let scalar = self.over_slots(scalar);
        scalar.as_column().unwrap_or_else(|| {
            let slot = self.new_slot(None);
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

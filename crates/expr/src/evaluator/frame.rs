//! Evaluating a column at a time. Each part of an expression sees exactly the rows that it would see one by one.
//!
//! Whatever returns `None` here has given up, and leaves the batch to be evaluated row by row.

use arrow_array::Array;
use arrow_buffer::NullBuffer;
use freshet_batch::{Column, ColumnBuilder, ColumnSource, Selection};
use freshet_value::{Arena, Datum, Word, allowance};

use super::LARGEST_BYTES;
use crate::eval::search;
use crate::function::Form;
use crate::{Bindings, Comparison, Function, Scalar, kernel};

/// What a call counts for towards the next poll for a cancel.
const WORK_OF_CALL: usize = 256;

/// Some rows of a source, and the slots that have been filled for them.
pub(super) struct Frame<'a> {
    source: &'a dyn ColumnSource,
    inputs: &'a [Option<usize>],
    rows: Selection,
    slots: Vec<Option<Column>>,
    bindings: Bindings<'a>,
}

#[derive(Clone, Copy)]
enum Callee<'a> {
    Function(&'a Function),
    /// `IN`, of literals in ascending order.
    Search(&'a [Scalar]),
}

/// The slot, the comparison and the constant of a filter that has that form.
fn as_limit(filter: &Scalar) -> Option<(usize, Comparison, Datum<'_>)> {
    match filter.as_comparison()? {
        (comparison, Scalar::Column(slot), other) => Some((*slot, comparison, other.as_literal()?)),
        (comparison, other, column) => Some((column.as_column()?, comparison.flipped(), other.as_literal()?)),
    }
}

/// Whether `filter` is sure to hold for no row of `source`.
pub(super) fn excludes(filter: &Scalar, inputs: &[Option<usize>], source: &dyn ColumnSource) -> bool {
    let is_apart = || {
        let (slot, comparison, constant) = as_limit(filter)?;
        let bounds = source.bounds(inputs[slot]?)?;
        let allowed = kernel::allowed_words(bounds.word, comparison, constant)?;
        Some(bounds.greatest < *allowed.start() || *allowed.end() < bounds.least)
    };
    is_apart() == Some(true)
}

impl<'a> Frame<'a> {
    pub fn new(
        source: &'a dyn ColumnSource,
        inputs: &'a [Option<usize>],
        rows: Selection,
        bindings: Bindings<'a>,
    ) -> Self {
        Self { source, inputs, rows, slots: vec![None; inputs.len()], bindings }
    }

    pub fn rows(&self) -> &Selection {
        &self.rows
    }

    pub fn input(&mut self, column: usize) -> Option<Column> {
        // Most programs have few slots; with many, looking for this one would cost more than reading it again.
        match self.inputs.iter().take(64).position(|input| *input == Some(column)) {
            Some(slot) => self.slot(slot),
            None => self.fetch(column),
        }
    }

    fn fetch(&self, column: usize) -> Option<Column> {
        self.source.column(if self.rows.is_empty() { usize::MAX } else { column }, &self.rows).ok()
    }

    pub fn slot(&mut self, slot: usize) -> Option<Column> {
        if self.slots[slot].is_none() {
            self.slots[slot] = self.fetch(self.inputs[slot]?);
        }
        self.slots[slot].clone()
    }

    pub fn map(&mut self, scalar: &Scalar, slot: usize) -> Option<()> {
        self.slots[slot] = Some(self.value(scalar)?);
        Some(())
    }

    pub fn filter(&mut self, filter: &Scalar) -> Option<()> {
        let kept = self.matching(filter)?;
        if kept.len() < self.rows.len() {
            *self = self.narrowed(&kept);
        }
        Some(())
    }

    /// An input is fetched again if it is wanted again, which costs no more than to narrow it.
    fn narrowed(&self, kept: &Selection) -> Self {
        let narrow = |(column, input): (&Option<Column>, &Option<usize>)| {
            column.as_ref().filter(|_| input.is_none()).map(|column| column.select(kept))
        };
        let slots = self.slots.iter().zip(self.inputs).map(narrow).collect();
        Self { rows: self.rows.narrowed(kept), slots, ..*self }
    }

    /// The places at which `filter` is true.
    fn matching(&mut self, filter: &Scalar) -> Option<Selection> {
        let all = Selection::all(self.rows.len());
        let bounds = |slot: usize| self.source.bounds(self.inputs[slot]?).filter(|bounds| !bounds.has_nulls);
        if filter.as_not().and_then(Scalar::as_is_null).and_then(Scalar::as_column).and_then(bounds).is_some() {
            return Some(all);
        }
        if let Some((slot, comparison, constant)) = as_limit(filter) {
            let allowed = |word| kernel::allowed_words(word, comparison, constant);
            if bounds(slot).is_some_and(|it| {
                allowed(it.word).is_some_and(|allowed| allowed.contains(&it.least) && allowed.contains(&it.greatest))
            }) {
                return Some(all);
            }
            if let Column::Words(word, values) = self.slot(slot)?
                && values.null_count() == 0
                && let Some(allowed) = allowed(word)
            {
                let (low, width) = (*allowed.start(), allowed.end().abs_diff(*allowed.start()));
                return Some(Selection::of(values.values().iter().map(|it| it.wrapping_sub(low) as u64 <= width)));
            }
        }
        Some(where_is(&self.value(filter)?, true, true))
    }

    fn value(&mut self, scalar: &Scalar) -> Option<Column> {
        let len = self.rows.len();
        match scalar {
            _ if len == 0 => Some(Column::constant(Datum::Null, 0)),
            Scalar::Column(slot) => self.slot(*slot),
            Scalar::Literal(value) => Some(Column::Constant(value.as_bytes().into(), len)),
            Scalar::Parameter(_) | Scalar::Outer { .. } | Scalar::Failure(_) => {
                Some(Column::constant(scalar.eval(&[], &self.bindings.env(&mut Arena::new())).ok()?, len))
            }
            Scalar::Call(Function(Form::InList { sorted: true }), arguments) => {
                let (sought, list) = arguments.split_first()?;
                let sought = self.value(sought)?;
                self.call(Callee::Search(list), &[sought], len)
            }
            Scalar::Call(function, arguments) => {
                let arguments: Vec<_> = arguments.iter().map(|it| self.value(it)).collect::<Option<_>>()?;
                self.call(Callee::Function(function), &arguments, len)
            }
            Scalar::And(terms) => self.connect(terms, false),
            Scalar::Or(terms) => self.connect(terms, true),
            Scalar::Case(arms, otherwise) => {
                let (mut open, mut parts) = (Selection::all(len), Vec::new());
                for (condition, result) in arms {
                    let holds = self.value_at(condition, &open)?;
                    let taken = open.narrowed(&where_is(&holds, true, true));
                    open = open.narrowed(&where_is(&holds, true, false));
                    parts.push((self.value_at(result, &taken)?, taken));
                }
                parts.push((self.value_at(otherwise, &open)?, open));
                interleave(parts, len)
            }
            Scalar::Coalesce(terms) => {
                let (mut open, mut parts) = (Selection::all(len), Vec::new());
                for term in terms {
                    let values = self.value_at(term, &open)?;
                    let nulls = |wanted| Selection::of((0..values.len()).map(|row| values.is_null(row) == wanted));
                    let present = nulls(false);
                    parts.push((values.select(&present), open.narrowed(&present)));
                    open = open.narrowed(&nulls(true));
                }
                parts.push((Column::constant(Datum::Null, open.len()), open));
                interleave(parts, len)
            }
        }
    }

    /// The values at some places, which ascend.
    fn value_at(&mut self, scalar: &Scalar, places: &Selection) -> Option<Column> {
        match places.len() {
            0 => Some(Column::constant(Datum::Null, 0)),
            len if len == self.rows.len() => self.value(scalar),
            _ => self.narrowed(places).value(scalar),
        }
    }

    /// OR if `decisive` is true, else AND.
    fn connect(&mut self, terms: &[Scalar], decisive: bool) -> Option<Column> {
        let len = self.rows.len();
        let (mut open, mut has_null) = (Selection::all(len), None::<Vec<bool>>);
        for term in terms {
            let values = self.value_at(term, &open)?;
            if !matches!(&values, Column::Words(_, values) if values.null_count() == 0) {
                let has_null = has_null.get_or_insert_with(|| vec![false; len]);
                open.iter().enumerate().for_each(|(place, row)| has_null[row] |= values.is_null(place));
            }
            open = open.narrowed(&where_is(&values, decisive, false));
        }
        let mut results = vec![i64::from(decisive); len];
        open.iter().for_each(|row| results[row] = i64::from(!decisive));
        let is_valid = |(has_null, result): (bool, &i64)| !has_null || *result == i64::from(decisive);
        let nulls = has_null.map(|it| NullBuffer::from_iter(it.into_iter().zip(&results).map(is_valid)));
        Some(Column::words(Word::Bool, results, nulls))
    }

    fn call(&self, callee: Callee, arguments: &[Column], len: usize) -> Option<Column> {
        let resized = |len: usize, other: Option<Column>| {
            Vec::from_iter(arguments.iter().map(|argument| match (argument, &other) {
                (Column::Constant(value, _), _) => Column::Constant(value.clone(), len),
                (_, other) => other.as_ref().unwrap_or(argument).clone(),
            }))
        };
        let mut varying = arguments.iter().filter(|argument| !matches!(argument, Column::Constant(..)));
        match (varying.next(), varying.next()) {
            (None, _) => return Some(Column::constant(self.call_each(callee, &resized(1, None), 1)?.datum(0), len)),
            // An error there may be for a value that no row has.
            (Some(Column::Dictionary(codes, values)), None) if 2 * values.len() <= len => {
                let arguments = resized(values.len(), Some(Column::Packed(values.clone())));
                if let Some(results) = self.call_each(callee, &arguments, values.len()) {
                    return Some(results.select(&Selection::Listed(codes.clone())));
                }
            }
            _ => {}
        }
        let by_kernel = if let Callee::Function(it) = callee { kernel::apply(it, arguments, len) } else { None };
        by_kernel.or_else(|| self.call_each(callee, arguments, len))
    }

    /// The one loop that serves every function that has no kernel.
    fn call_each(&self, callee: Callee, arguments: &[Column], len: usize) -> Option<Column> {
        let (mut results, mut arena) = (ColumnBuilder::new(len), Arena::new());
        let mut datums = Vec::from_iter(arguments.iter().map(|argument| argument.datum(0)));
        for row in 0..len {
            for (datum, argument) in datums.iter_mut().zip(arguments) {
                if !matches!(argument, Column::Constant(..)) {
                    *datum = argument.datum(row);
                }
            }
            let env = self.bindings.env(&mut arena);
            let result = match callee {
                Callee::Function(function) => function.apply(&datums, &env).ok()?,
                Callee::Search(list) => search(datums[0], list),
            };
            if results.packed_bytes() + result.borrowed_bytes() > LARGEST_BYTES {
                return None;
            }
            results.push(result);
        }
        allowance::spend(len * WORK_OF_CALL).ok().map(|()| results.finish())
    }
}

/// The places at which a boolean is `value`, if `wanted`; otherwise the others.
fn where_is(column: &Column, value: bool, wanted: bool) -> Selection {
    match column {
        Column::Words(Word::Bool, words) if words.null_count() == 0 => {
            Selection::of(words.values().iter().map(|word| (*word == i64::from(value)) == wanted))
        }
        _ => Selection::of((0..column.len()).map(|row| (column.datum(row).as_bool() == Some(value)) == wanted)),
    }
}

/// One column of parts, which each have the values of some places.
fn interleave(mut parts: Vec<(Column, Selection)>, len: usize) -> Option<Column> {
    parts.retain(|(_, places)| !places.is_empty());
    if parts.len() == 1 {
        return parts.pop().map(|(column, _)| column);
    }
    let mut positions = vec![0; len];
    parts
        .iter()
        .flat_map(|(_, places)| places.iter())
        .zip(0..)
        .for_each(|(place, position)| positions[place] = position);
    let columns = Vec::from_iter(parts.iter().map(|(column, _)| column));
    let is_small = columns.iter().map(|column| column.bytes()).sum::<usize>() <= LARGEST_BYTES;
    is_small.then(|| Column::concat(&columns).select(&positions.into()))
}

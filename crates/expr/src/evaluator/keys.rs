//! The keys of a batch's rows, for whatever sorts or arranges them.

use freshet_batch::{Batch, Column, Columns, Part, Selection};
use freshet_value::{Arena, Order, Result};

use super::{Evaluator, Output};
use crate::Bindings;

pub struct Keys<'a> {
    /// Absent if each row's key is computed when it is asked for.
    parts: Option<Vec<(Column, Order)>>,
    evaluator: &'a Evaluator,
    batch: &'a Batch,
    bindings: Bindings<'a>,
    arena: Arena,
}

impl Evaluator {
    /// Its outputs must be keys.
    pub fn keys<'a>(&'a self, batch: &'a Batch, bindings: Bindings<'a>) -> Keys<'a> {
        let apply = |columns: &Columns| self.apply_columns(columns, Selection::all(batch.len()), bindings);
        let unpacked = if let Batch::Rows(rows) = batch { self.unpack(rows) } else { None };
        let values =
            if let Batch::Columns(columns) = batch { Some(columns) } else { unpacked.as_ref() }.and_then(apply);
        let orders =
            self.outputs.iter().filter_map(|it| if let Output::Key(_, order) = it { Some(*order) } else { None });
        let parts = values.map(|values| values.columns.into_iter().zip(orders).collect());
        Keys { parts, evaluator: self, batch, bindings, arena: Arena::new() }
    }
}

impl Keys<'_> {
    /// For [`freshet_batch::stage`] to make the keys, unless they have to be computed one by one.
    pub fn parts(&self) -> Option<impl Iterator<Item = Part<'_>>> {
        Some(self.parts.as_ref()?.iter().map(|(column, order)| Part::Key(column, *order)))
    }

    /// Appends the key of a row. On an error, `out` is untouched.
    #[inline(always)]
    pub fn push(&mut self, row: usize, out: &mut Vec<u8>) -> Result<()> {
        let Some(parts) = &self.parts else { return self.compute(row, out) };
        parts.iter().for_each(|(column, order)| column.push_key(row, *order, out));
        Ok(())
    }

    fn compute(&mut self, row: usize, out: &mut Vec<u8>) -> Result<()> {
        let (env, mut packed) = (self.bindings.env(&mut self.arena), Vec::new());
        let row = match self.batch {
            Batch::Rows(rows) => rows.get(row).0,
            Batch::Columns(columns) => {
                columns.push_row(row, &mut packed);
                &packed
            }
        };
        self.evaluator.apply(row, &env, out).map(drop)
    }
}

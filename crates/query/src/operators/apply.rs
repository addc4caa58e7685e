//! Nested loops: runs a subquery for each input row.

use freshet_expr::OuterRow;
use freshet_plan::ApplyKind;
use freshet_value::{Datum, Error, SqlState, row};

use crate::flow::{Emit, Flow, Node, Operator, Outbox, Scope, has_rows, pair_count, run_rows};

pub(super) struct Apply<'a> {
    input: Node<'a>,
    subquery: Node<'a>,
    kind: ApplyKind,
    /// Stands for the subquery's row when it has none.
    nulls: Vec<u8>,
    output: Vec<u8>,
}

impl<'a> Apply<'a> {
    pub fn new(input: Node<'a>, subquery: Node<'a>, subquery_arity: usize, kind: ApplyKind) -> Self {
        Self { input, subquery, kind, nulls: row::ONE_NULL.repeat(subquery_arity), output: Vec::new() }
    }
}

impl Operator for Apply<'_> {
    fn run(&mut self, scope: Scope, emit: &Emit) -> Flow {
        let Self { input, subquery, kind, nulls, output } = self;
        let mut apply = |row: &[u8], count, out: &mut Outbox| {
            let outer = OuterRow { row, parent: scope.lane.bindings.outer };
            let inner = scope.under(&outer);
            output.clear();
            output.extend_from_slice(row);
            let mut found = false;
            match kind {
                ApplyKind::Exists => {
                    row::push(output, Datum::Bool(has_rows(&mut **subquery, inner)?));
                    return out.push(output, count);
                }
                ApplyKind::Scalar => run_rows(&mut **subquery, inner.stopping(), |appended, copies| {
                    if std::mem::replace(&mut found, true) || copies > 1 {
                        return Err(more_than_one_row().into());
                    }
                    output.extend_from_slice(appended);
                    Ok(())
                })?,
                ApplyKind::Cross | ApplyKind::Left => {
                    run_rows(&mut **subquery, inner, |appended, copies| {
                        found = true;
                        output.truncate(row.len());
                        output.extend_from_slice(appended);
                        out.push(output, pair_count(count, copies)?)
                    })?;
                    if found || *kind == ApplyKind::Cross {
                        return Ok(());
                    }
                }
            }
            if !found {
                output.extend_from_slice(nulls);
            }
            out.push(output, count)
        };
        Outbox::fill(scope, emit, |out| run_rows(&mut **input, scope, |row, count| apply(row, count, out)))
    }
}

fn more_than_one_row() -> Error {
    Error::new(SqlState::CARDINALITY_VIOLATION, "more than one row returned by a subquery used as an expression")
}

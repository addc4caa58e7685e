//! Nested loops: runs a subquery for each input row.

use freshet_expr::OuterRow;
use freshet_plan::ApplyKind;
use freshet_value::{Datum, Error, SqlState, row};

use crate::flow::{Emit, Flow, Node, Operator, Scope, has_rows, pair_count, run_to_end};
use crate::transform::nulls;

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
        Self { input, subquery, kind, nulls: nulls(subquery_arity), output: Vec::new() }
    }
}

impl Operator for Apply<'_> {
    fn run(&mut self, scope: Scope, emit: &mut Emit) -> Flow {
        let Self { input, subquery, kind, nulls, output } = self;
        input.run(scope, &mut |row, count| {
            let outer = OuterRow { row, parent: scope.outer };
            let inner = Scope { outer: Some(&outer), ..scope };
            output.clear();
            output.extend_from_slice(row);
            let mut found = false;
            match kind {
                ApplyKind::Exists => {
                    row::push(output, Datum::Bool(has_rows(&mut **subquery, inner)?));
                    return emit(output, count);
                }
                ApplyKind::Scalar => run_to_end(&mut **subquery, inner, |appended, copies| {
                    if std::mem::replace(&mut found, true) || copies > 1 {
                        return Err(more_than_one_row());
                    }
                    output.extend_from_slice(appended);
                    Ok(())
                })?,
                ApplyKind::Cross | ApplyKind::Left => {
                    subquery.run(inner, &mut |appended, copies| {
                        found = true;
                        output.truncate(row.len());
                        output.extend_from_slice(appended);
                        emit(output, pair_count(count, copies)?)
                    })?;
                    if found || *kind == ApplyKind::Cross {
                        return Ok(());
                    }
                }
            }
            if !found {
                output.extend_from_slice(nulls);
            }
            emit(output, count)
        })
    }
}

fn more_than_one_row() -> Error {
    Error::new(SqlState::CARDINALITY_VIOLATION, "more than one row returned by a subquery used as an expression")
}

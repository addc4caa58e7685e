//! The step before a stateful operator: it gives each row a key, and sends it to the worker that keeps that key.

use freshet_batch::Batch;
use freshet_expr::Evaluator;

use super::operator::{Operator, Turn};
use super::rowwise::each_batch;

/// Routes each row by `key`. Its value is the key that `rank` gives, if there is one, and then its columns: with an
/// `arity`, only so many.
pub fn route_rows(key: Evaluator, rank: Option<Evaluator>, arity: Option<usize>) -> Box<dyn Operator> {
    each_batch(move |_, batch, turn| route_batch(&batch, (&key, rank.as_ref(), arity), turn))
}

fn route_batch(batch: &Batch, (key, rank, arity): (&Evaluator, Option<&Evaluator>, Option<usize>), turn: &mut Turn) {
    let (mut keys, mut buffer) = (key.keys(batch, turn.scratch.bindings), Vec::new());
    let mut ranks = rank.map(|rank| rank.keys(batch, turn.scratch.bindings));
    if let (Batch::Columns(columns), Some(key)) = (batch, keys.parts()) {
        let mut parts = Vec::from_iter(key);
        let key_parts = parts.len();
        if ranks.as_ref().is_none_or(|ranks| ranks.parts().map(|rank| parts.extend(rank)).is_some()) {
            parts.extend(columns.parts().take(arity.unwrap_or(usize::MAX)));
            return turn.output.route_columns(&parts, key_parts, columns.len, &columns.diffs);
        }
    }
    for row in 0..batch.len() {
        buffer.clear();
        let key_len = keys.push(row, &mut buffer).map(|()| buffer.len());
        match key_len
            .and_then(|key_len| ranks.as_mut().map_or(Ok(()), |it| it.push(row, &mut buffer)).map(|()| key_len))
        {
            Ok(key_len) => {
                turn.output.route_with(&buffer, key_len, batch.diff(row), |out| batch.push_row(row, arity, out))
            }
            Err(error) => turn.output.error(&error, batch.diff(row)),
        }
    }
}

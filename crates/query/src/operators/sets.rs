//! UNION ALL and EXCEPT ALL.

use freshet_batch::KeySet;
use freshet_value::{Diff, key};

use crate::flow::{Emit, Flow, Node, Operator, Outbox, Scope, run_rows, run_to_end};

pub(super) struct Union<'a>(pub Vec<Node<'a>>);

impl Operator for Union<'_> {
    fn run(&mut self, scope: Scope, emit: &Emit) -> Flow {
        self.0.iter_mut().try_for_each(|input| input.run(scope, emit))
    }
}

/// Counts the right rows, then streams the left ones past them.
pub(super) struct Except<'a> {
    pub left: Node<'a>,
    pub right: Node<'a>,
}

/// The key of all of a row's columns, written over `buffer`.
fn whole_key<'b>(row: &[u8], buffer: &'b mut Vec<u8>) -> &'b [u8] {
    buffer.clear();
    key::push_row(buffer, row);
    buffer
}

impl Operator for Except<'_> {
    fn run(&mut self, scope: Scope, emit: &Emit) -> Flow {
        let (mut keys, mut key) = (KeySet::default(), Vec::new());
        let (mut to_remove, memory) = (Vec::<Diff>::new(), scope.runtime.reserve());
        run_to_end(&mut *self.right, scope, |batch| {
            batch.try_for_each(|row, count| {
                keys.insert(whole_key(row, &mut key)).map(|inserted| match inserted {
                    (_, true) => to_remove.push(count),
                    (number, false) => to_remove[number] = to_remove[number].saturating_add(count),
                })
            })?;
            memory.resize(keys.bytes() + size_of_val(&to_remove[..]))
        })?;
        Outbox::fill(scope, emit, |out| {
            run_rows(&mut *self.left, scope, |row, mut count| {
                if let Some(number) = keys.find(whole_key(row, &mut key)) {
                    let removed = count.min(to_remove[number]);
                    to_remove[number] -= removed;
                    count -= removed;
                }
                if count > 0 { out.push(row, count) } else { Ok(()) }
            })
        })
    }
}

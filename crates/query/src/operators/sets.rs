//! UNION ALL and EXCEPT ALL.

use freshet_value::Diff;

use crate::flow::{Emit, Flow, Node, Operator, Scope, run_to_end};
use crate::hash::KeySet;
use crate::transform::whole_key;

pub(super) struct Union<'a>(pub Vec<Node<'a>>);

impl Operator for Union<'_> {
    fn run(&mut self, scope: Scope, emit: &mut Emit) -> Flow {
        self.0.iter_mut().try_for_each(|input| input.run(scope, emit))
    }
}

/// Counts the right rows, then streams the left ones past them.
pub(super) struct Except<'a> {
    pub left: Node<'a>,
    pub right: Node<'a>,
}

impl Operator for Except<'_> {
    fn run(&mut self, scope: Scope, emit: &mut Emit) -> Flow {
        let (mut keys, mut key) = (KeySet::new(scope.runtime), Vec::new());
        let (mut to_remove, mut memory) = (Vec::<Diff>::new(), scope.runtime.reserve());
        run_to_end(&mut *self.right, scope, |row, count| {
            match keys.insert(whole_key(row, &mut key))? {
                (_, true) => to_remove.push(count),
                (number, false) => to_remove[number] = to_remove[number].saturating_add(count),
            }
            memory.resize(size_of_val(&to_remove[..]))
        })?;
        self.left.run(scope, &mut |row, mut count| {
            if let Some(number) = keys.find(whole_key(row, &mut key)) {
                let removed = count.min(to_remove[number]);
                to_remove[number] -= removed;
                count -= removed;
            }
            if count > 0 { emit(row, count) } else { Ok(()) }
        })
    }
}

//! GROUP BY and DISTINCT, by hashing.

use freshet_expr::{Aggregate, AggregateState, Context, Scalar, columns_needed, unpack};
use freshet_value::{Arena, Result, row};

use crate::flow::{Buffer, Emit, Flow, Node, Operator, Scope, has_rows, run_to_end};
use crate::hash::KeySet;
use crate::runtime::Runtime;
use crate::transform::{Transform, whole_key};

pub(super) struct Reduce<'a> {
    input: Node<'a>,
    /// Gives a row's group columns, unless all rows are one group.
    group: Option<Transform>,
    aggregates: Vec<Aggregate>,
    /// What a row gives each of them.
    values: Vec<Scalar>,
    columns_needed: usize,
    arena: Arena,
    output: Vec<u8>,
}

impl<'a> Reduce<'a> {
    pub fn new(input: Node<'a>, group: &[Scalar], aggregates: &[Aggregate], context: &Context) -> Self {
        let aggregates: Vec<_> = aggregates.iter().map(|aggregate| aggregate.specialized(context)).collect();
        Self {
            input,
            group: (!group.is_empty()).then(|| Transform::values(group, context)),
            values: aggregates.iter().map(Aggregate::value).collect(),
            columns_needed: columns_needed(aggregates.iter().flat_map(Aggregate::scalars)),
            aggregates,
            arena: Arena::new(),
            output: Vec::new(),
        }
    }
}

impl Operator for Reduce<'_> {
    fn run(&mut self, scope: Scope, emit: &mut Emit) -> Flow {
        let Self { input, group, aggregates, values, columns_needed, arena, output } = self;
        if group.is_none() && aggregates.is_empty() {
            return if has_rows(&mut **input, scope)? { emit(&[], 1) } else { Ok(()) };
        }
        let width = aggregates.len();
        let mut grouping = group.as_mut().map(|columns| (columns, Groups::new(scope.runtime)));
        // The states of group `n` are `width` in a row, from `n * width` on.
        let mut states: Vec<AggregateState> = Vec::new();
        if grouping.is_none() {
            states.extend(aggregates.iter().map(Aggregate::start));
        }
        let (mut heap_bytes, mut memory) = (0, scope.runtime.reserve());
        run_to_end(&mut **input, scope, |row, count| {
            let number = match &mut grouping {
                Some((columns, groups)) => groups.number(columns.compute(row, scope)?)?,
                None => 0,
            };
            if states.len() == number * width {
                states.extend(aggregates.iter().map(Aggregate::start));
            }
            let env = scope.env(arena);
            let columns = unpack(row, *columns_needed, env.arena);
            for ((state, aggregate), value) in states[number * width..].iter_mut().zip(&*aggregates).zip(&*values) {
                let before = state.heap_bytes();
                state.update(aggregate, value, columns, count, &env)?;
                heap_bytes = (heap_bytes + state.heap_bytes()).saturating_sub(before);
            }
            memory.resize(size_of_val(&states[..]) + heap_bytes)
        })?;

        let groups = grouping.as_ref().map(|(_, groups)| groups);
        for number in 0..groups.map_or(1, Groups::count) {
            scope.runtime.tick()?;
            output.clear();
            output.extend_from_slice(groups.map_or(&[], |groups| groups.columns(number)));
            let env = scope.env(arena);
            for (state, aggregate) in states[number * width..].iter().zip(&*aggregates) {
                row::push(output, state.finish(aggregate, &env)?);
            }
            emit(output, 1)?;
        }
        Ok(())
    }
}

/// Numbers the groups. Equal values may be spelled differently (1.0 and 1.00): the least bytes stand for a group.
struct Groups<'a> {
    keys: KeySet<'a>,
    key: Vec<u8>,
    spellings: Buffer<'a>,
    /// For each group, the position of its least spelling so far.
    chosen: Vec<usize>,
}

impl<'a> Groups<'a> {
    fn new(runtime: &'a Runtime) -> Self {
        Self { keys: KeySet::new(runtime), key: Vec::new(), spellings: Buffer::new(runtime), chosen: Vec::new() }
    }

    /// The number of the group that has these columns. A new group gets the next one.
    #[inline]
    fn number(&mut self, columns: &[u8]) -> Result<usize> {
        let (number, is_new) = self.keys.insert(whole_key(columns, &mut self.key))?;
        if is_new {
            self.chosen.push(0);
        }
        if is_new || columns < self.columns(number) {
            self.chosen[number] = self.spellings.rows.len();
            self.spellings.push(columns, 1)?;
        }
        Ok(number)
    }

    fn count(&self) -> usize {
        self.chosen.len()
    }

    #[inline]
    fn columns(&self, number: usize) -> &[u8] {
        self.spellings.rows.get(self.chosen[number]).0
    }
}

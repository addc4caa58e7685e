//! The table of groups: what a query's GROUP BY holds, and what a dataflow sums up before it exchanges.

use std::ops::Range;
use std::sync::Arc;

use freshet_batch::{Column, ColumnBuilder, Columns, Diffs, KeyTable, Sameness, Selection};
use freshet_value::{Arena, Datum, Diff, Result, Type, Word};

use super::dyadic::Wide;
use super::state::State;
use super::{Accumulator, Aggregate, Reduction, Statistic, Strategy};
use crate::{Bindings, Context, Evaluator, Scalar, columns_needed};

/// With larger diffs, a total of 128 bits might overflow.
const LARGEST_DIFF: u64 = 1 << 30;

const FEW_GROUPS: usize = 64;

/// A GROUP BY, compiled.
pub struct Grouping {
    /// Gives what [`Groups::add`] takes: the group's columns, a value for each aggregate, and then the input's first
    /// columns, if some aggregate reads whole rows.
    pub evaluator: Evaluator,
    arity: usize,
    aggregates: Vec<Aggregate>,
}

/// Groups by number. Values that are equal but display differently (1.0 and 1.00) are apart until it is finished.
pub struct Groups {
    grouping: Arc<Grouping>,
    keys: KeyTable,
    states: Vec<States>,
}

/// Groups that take no more rows.
pub struct FinishedGroups {
    grouping: Arc<Grouping>,
    pub keys: Columns,
    states: Vec<States>,
}

/// One aggregate of every group: the sum of two parts, either of which may be shorter than the groups.
#[derive(Default)]
struct States {
    /// What the totals are of.
    word: Option<Word>,
    /// A count of words, and their sum or the best of them.
    totals: Vec<(Diff, Wide)>,
    /// For all other values.
    general: Vec<State>,
    heap_bytes: usize,
}

/// The group of each row of a batch.
#[derive(Clone, Copy)]
struct Placed<'a> {
    groups: &'a [u32],
    /// How many rows each group has, if the groups are few and every diff is one.
    sizes: Option<&'a [Diff]>,
}

/// The sum for each of a few groups, unless it might overflow. Neighbouring rows add to different totals, so that none
/// waits for the one before.
fn sum_few(groups: &[u32], values: &[i64]) -> Option<[i64; FEW_GROUPS]> {
    let (mut sums, mut magnitudes) = ([[0_i64; FEW_GROUPS]; 4], 0);
    for (row, (group, value)) in groups.iter().zip(values).enumerate() {
        let sum = &mut sums[row % 4][*group as usize % FEW_GROUPS];
        *sum = sum.wrapping_add(*value);
        magnitudes |= value ^ (value >> 63);
    }
    (magnitudes + i64::from(magnitudes < i64::MAX)).checked_mul(values.len() as i64)?;
    Some(std::array::from_fn(|group| sums.iter().map(|sums| sums[group]).sum()))
}

fn reads_rows(aggregate: &Aggregate) -> bool {
    matches!(aggregate.start(), State::Inputs(_))
}

impl Grouping {
    pub fn new(group: &[Scalar], aggregates: &[Aggregate], context: &Context) -> Arc<Self> {
        let aggregates = Vec::from_iter(aggregates.iter().map(|aggregate| aggregate.specialized(context)));
        let values = aggregates.iter().map(|it| if reads_rows(it) { Scalar::null() } else { it.value() });
        let read = columns_needed(aggregates.iter().filter(|it| reads_rows(it)).flat_map(Aggregate::scalars));
        let scalars = Vec::from_iter(group.iter().cloned().chain(values).chain((0..read).map(Scalar::Column)));
        Arc::new(Self { evaluator: Evaluator::for_scalars(&scalars, context), arity: group.len(), aggregates })
    }

    /// Whether a result may be as large as its group.
    pub fn has_large_results(&self) -> bool {
        self.aggregates.iter().any(|aggregate| aggregate.strategy() == Strategy::Whole)
    }
}

impl Groups {
    pub fn new(grouping: &Arc<Grouping>) -> Self {
        let states = grouping.aggregates.iter().map(|_| States::default()).collect();
        Self { grouping: grouping.clone(), keys: KeyTable::new(grouping.arity, Sameness::Identical), states }
    }

    pub fn len(&self) -> usize {
        self.keys.len()
    }

    pub fn is_empty(&self) -> bool {
        self.keys.is_empty()
    }

    pub fn bytes(&self) -> usize {
        let bytes = |it: &States| size_of_val(&it.totals[..]) + size_of_val(&it.general[..]) + it.heap_bytes;
        self.keys.bytes() + self.states.iter().map(bytes).sum::<usize>()
    }

    /// Makes the group with no columns exist even without rows.
    pub fn keep_empty_group(&mut self) -> Result<()> {
        self.keys.insert(&[], 1).map(drop)
    }

    /// Takes what the grouping's evaluator gave. Only an aggregate that accumulates can take a negative diff.
    pub fn add(&mut self, rows: &Columns, bindings: Bindings) -> Result<()> {
        let (keys, rest) = rows.columns.split_at(self.grouping.arity);
        let (values, inputs) = rest.split_at(self.states.len());
        let groups = self.keys.insert(keys, rows.len)?;
        let are_few = self.keys.len() <= FEW_GROUPS && rows.len >= 4 * FEW_GROUPS && matches!(rows.diffs, Diffs::Ones);
        let sizes = are_few.then(|| sum_few(&groups, &vec![1; rows.len])).flatten();
        let placed = Placed { groups: &groups, sizes: sizes.as_ref().map(|sizes| &sizes[..self.keys.len()]) };
        for ((states, aggregate), values) in self.states.iter_mut().zip(&self.grouping.aggregates).zip(values) {
            states.totals.resize(self.keys.len(), (0, Wide::new(0)));
            if reads_rows(aggregate) || !states.add_words(aggregate, placed, values, &rows.diffs) {
                let (mut arena, mut datums) = (Arena::new(), Vec::new());
                for (row, &group) in groups.iter().enumerate() {
                    let diff = rows.diffs.get(row);
                    states.change(aggregate, group as usize, |state| match state {
                        State::Inputs(collected) => {
                            datums.clear();
                            datums.extend(inputs.iter().map(|column| column.datum(row)));
                            collected.add(aggregate, &datums, diff, &bindings.env(&mut arena))
                        }
                        _ => state.add(aggregate, values.datum(row), diff),
                    })?;
                }
            }
        }
        Ok(())
    }

    /// Takes in the groups of another thread.
    pub fn merge(&mut self, other: Self) -> Result<()> {
        let len = other.len();
        self.keys.reserve(len);
        let groups = self.keys.insert(&other.keys.into_keys(), len)?;
        merge(&mut self.states, other.states, &self.grouping.aggregates, &groups)
    }

    /// Leaves the groups as they are.
    pub fn into_parts(self) -> FinishedGroups {
        let keys = Columns { len: self.len(), columns: self.keys.into_keys(), diffs: Diffs::Ones };
        FinishedGroups { grouping: self.grouping, keys, states: self.states }
    }

    /// Makes one of the groups that are equal. The least bytes stand for it.
    pub fn finish(self) -> Result<FinishedGroups> {
        if !self.keys.has_equal_spellings() {
            return Ok(self.into_parts());
        }
        let FinishedGroups { grouping, keys, states: parts } = self.into_parts();
        let groups = KeyTable::new(grouping.arity, Sameness::Equal).insert(&keys.columns, keys.len)?;
        let (spellings, mut least) = (keys.to_rows(), Vec::new());
        for (&group, part) in groups.iter().zip(0..) {
            match least.get_mut(group as usize) {
                None => least.push(part),
                Some(least) if spellings.get(part as usize) < spellings.get(*least as usize) => *least = part,
                Some(_) => {}
            }
        }
        let mut states = Groups::new(&grouping).states;
        merge(&mut states, parts, &grouping.aggregates, &groups)?;
        Ok(FinishedGroups { grouping, keys: keys.select(&least.into()), states })
    }
}

/// Adds each group of `others` to the one that `groups` gives for it.
fn merge(states: &mut [States], others: Vec<States>, aggregates: &[Aggregate], groups: &[u32]) -> Result<()> {
    let count = groups.iter().max().map_or(0, |last| *last as usize + 1);
    for ((states, other), aggregate) in states.iter_mut().zip(others).zip(aggregates) {
        states.totals.resize(states.totals.len().max(count), (0, Wide::new(0)));
        let is_alike = other.word.is_none_or(|word| *states.word.get_or_insert(word) == word);
        for (number, (&(count, total), &group)) in other.totals.iter().zip(groups).enumerate() {
            let own = &mut states.totals[group as usize];
            match aggregate.strategy() {
                _ if !is_alike => {
                    states.change(aggregate, group as usize, |it| other.add_total(aggregate, number, it))?
                }
                Strategy::Extreme(_) if count == 0 => {}
                Strategy::Extreme(order) => improve(own, total.get() as i64, order.descending),
                _ => *own = (own.0.wrapping_add(count), Wide::new(own.1.get().wrapping_add(total.get()))),
            }
        }
        for (state, &group) in other.general.into_iter().zip(groups) {
            states.change(aggregate, group as usize, |own| own.merge(aggregate, state))?;
        }
    }
    Ok(())
}

#[inline(always)]
fn improve(best: &mut (Diff, Wide), value: i64, is_greatest: bool) {
    if best.0 == 0 || (i128::from(value) > best.1.get()) == is_greatest {
        *best = (1, Wide::new(value.into()));
    }
}

impl States {
    /// Adds `values` to the totals, and returns true, if they are fit for them.
    fn add_words(&mut self, aggregate: &Aggregate, placed: Placed, values: &Column, diffs: &Diffs) -> bool {
        let Placed { groups, sizes } = placed;
        let reduction = aggregate.function.reduction();
        let has_nulls = match values {
            Column::Words(_, words) => arrow_array::Array::null_count(words) > 0,
            Column::Constant(..) => !values.is_empty() && values.is_null(0),
            _ => true,
        };
        let present = || groups.iter().enumerate().filter(|(row, _)| !has_nulls || !values.is_null(*row));
        if let Reduction::Accumulate(Statistic::Count) = reduction {
            let mut count = |group: usize, more: Diff| self.totals[group].0 = self.totals[group].0.wrapping_add(more);
            match sizes {
                _ if has_nulls => present().for_each(|(row, &group)| count(group as usize, diffs.get(row))),
                Some(sizes) => sizes.iter().enumerate().for_each(|(group, size)| count(group, *size)),
                None => groups.iter().enumerate().for_each(|(row, &group)| count(group as usize, diffs.get(row))),
            }
            return true;
        }
        let Some((word, words)) = values.as_words() else { return false };
        let is_fit = match reduction {
            Reduction::Accumulate(Statistic::Sum | Statistic::Average | Statistic::All | Statistic::Any) => {
                matches!(word, Word::Int | Word::Decimal(_) | Word::Bool)
                    && !matches!(diffs, Diffs::Each(all) if all.iter().any(|it| it.unsigned_abs() > LARGEST_DIFF))
            }
            Reduction::Extreme(_) => word != Word::Float,
            _ => false,
        };
        if !is_fit || *self.word.get_or_insert(word) != word {
            return false;
        }
        let (words, totals) = (&words.values()[..], &mut self.totals[..]);
        let mut add = |group: u32, value: i128, diff: Diff| {
            let (count, sum) = &mut totals[group as usize];
            (*count, *sum) = (count.wrapping_add(diff), Wide::new(sum.get().wrapping_add(value * i128::from(diff))));
        };
        match (reduction, diffs) {
            (Reduction::Extreme(order), _) => {
                present().for_each(|(row, &group)| improve(&mut totals[group as usize], words[row], order.descending));
            }
            _ if let Some(sizes) = sizes.filter(|_| !has_nulls)
                && let Some(sums) = sum_few(groups, words) =>
            {
                for ((count, sum), (size, more)) in totals.iter_mut().zip(sizes.iter().zip(sums)) {
                    (*count, *sum) = (count.wrapping_add(*size), Wide::new(sum.get().wrapping_add(more.into())));
                }
            }
            (_, Diffs::Ones) if !has_nulls => {
                groups.iter().zip(words).for_each(|(group, it)| add(*group, (*it).into(), 1))
            }
            _ => present().for_each(|(row, &group)| add(group, words[row].into(), diffs.get(row))),
        }
        true
    }

    #[inline]
    fn change(
        &mut self,
        aggregate: &Aggregate,
        group: usize,
        change: impl FnOnce(&mut State) -> Result<()>,
    ) -> Result<()> {
        if group >= self.general.len() {
            self.general.resize_with(group + 1, || aggregate.start());
        }
        let state = &mut self.general[group];
        let before = state.heap_bytes();
        change(state)?;
        self.heap_bytes = (self.heap_bytes + state.heap_bytes()).saturating_sub(before);
        Ok(())
    }

    /// Adds a group's total to a state of the general kind.
    #[inline]
    fn add_total(&self, aggregate: &Aggregate, group: usize, state: &mut State) -> Result<()> {
        let Some(&(count, total)) = self.totals.get(group) else { return Ok(()) };
        match (state, self.word) {
            (State::Total(accumulator), word) => accumulator.add_words(word, count, total.get()),
            (state, Some(word)) if count != 0 => state.add(aggregate, word.datum(total.get() as i64), 1)?,
            _ => {}
        }
        Ok(())
    }

    /// Both parts together, for an aggregate that does not read rows.
    #[inline]
    fn state(&self, aggregate: &Aggregate, group: usize) -> Result<State> {
        let mut state = self.general.get(group).cloned().unwrap_or_else(|| aggregate.start());
        self.add_total(aggregate, group, &mut state).map(|()| state)
    }
}

impl FinishedGroups {
    /// For each of `groups`, its columns and then the aggregates' results.
    pub fn results(&self, groups: Range<usize>, bindings: Bindings) -> Result<Columns> {
        let (mut rows, mut arena) = (self.keys.select(&Selection::Range(groups.clone())), Arena::new());
        for (states, aggregate) in self.states.iter().zip(&self.grouping.aggregates) {
            let mut results = ColumnBuilder::new(groups.len());
            let is_count = matches!(aggregate.function.reduction(), Reduction::Accumulate(Statistic::Count));
            let is_plain_sum = matches!(aggregate.function.reduction(), Reduction::Accumulate(Statistic::Sum))
                && matches!(aggregate.function.0.result, Type::Int8 | Type::Numeric(_));
            let sum_word = states.word.filter(|_| is_plain_sum).map(|word| match word {
                Word::Int if aggregate.function.0.result != Type::Int8 => Word::Decimal(0),
                word => word,
            });
            for group in groups.clone() {
                if let (Some(word), None, Some((1.., total))) =
                    (sum_word, states.general.get(group), states.totals.get(group))
                    && let Ok(total) = total.get().try_into()
                {
                    results.push(word.datum(total));
                    continue;
                }
                let env = bindings.env(&mut arena);
                match states.general.get(group) {
                    Some(inputs @ State::Inputs(_)) => results.push(inputs.finish(aggregate, &env)?),
                    None if is_count => results.push(Datum::Int(states.totals.get(group).map_or(0, |total| total.0))),
                    _ => results.push(states.state(aggregate, group)?.finish(aggregate, &env)?),
                }
            }
            rows.columns.push(results.finish());
        }
        Ok(rows)
    }

    /// What a group has given the aggregate at `position`, which accumulates.
    pub fn accumulator(&self, group: usize, position: usize) -> Accumulator {
        match self.states[position].state(&self.grouping.aggregates[position], group) {
            Ok(State::Total(accumulator)) => accumulator,
            _ => Accumulator::default(),
        }
    }

    /// The same as columns of counts and of totals, if all the values were words and no total is too large for one.
    pub fn totals(&self, position: usize) -> Option<[Column; 2]> {
        let States { word, totals, general, .. } = &self.states[position];
        let sums = totals.iter().map(|(_, total)| total.get().try_into().ok()).collect::<Option<_>>();
        let word = word.filter(|word| matches!(word, Word::Decimal(_))).unwrap_or(Word::Int);
        let counts = Column::words(Word::Int, totals.iter().map(|(count, _)| *count).collect(), None);
        Some([counts, Column::words(word, sums.filter(|_| general.is_empty())?, None)])
    }
}

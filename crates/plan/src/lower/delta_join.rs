//! Delta joins: where every input has the indexes for it, a join of three or more keeps no intermediate results.
//!
//! Each input has a path, along which its changes are looked up in the others, one after another.

use freshet_expr::{Linear, Scalar, SortKey};

use super::linear::LinearExt;
use crate::access::usable_indexes;
use crate::facts::Facts;
use crate::join_graph::{Class, JoinGraph, is_inner_join};
use crate::planner::Planner;
use crate::scalars::{ScalarExt, columns_of};
use crate::{DataflowOperator, DataflowPlan, DeltaPath, DeltaStep, IndexShape, Plan, Relation};

/// The plan's size is the square of this.
const MOST_INPUTS: usize = 16;

struct Input {
    /// From the indexed relation's rows to the input's.
    linear: Linear,
    indexes: Vec<IndexShape>,
    facts: Facts,
}

struct DeltaJoin<'r> {
    graph: JoinGraph<'r>,
    classes: Vec<Class>,
    inputs: Vec<Input>,
}

/// A path, as far as it has been built.
struct Progress {
    /// For each of the graph's columns, where the row so far has it.
    places: Vec<Option<usize>>,
    joined: Vec<bool>,
    pending: Vec<Scalar>,
}

impl Planner<'_> {
    /// `above` applied to `join`, if the indexes make that free.
    pub(super) fn delta_join(&self, join: &Relation, above: &Linear) -> Option<DataflowPlan> {
        if count_scans(join, MOST_INPUTS).is_none_or(|scans| scans < 3) {
            return None;
        }
        let mut graph = JoinGraph::new(join);
        if graph.leaves.len() < 3 || graph.predicates.iter().any(Scalar::reads_clock) {
            return None;
        }
        let input = |leaf: &&Relation| {
            let (id, linear) = self.as_scan(leaf)?;
            let indexes = usable_indexes(self.objects, id, linear.input_arity);
            Some(Input { facts: Facts::of_object(self, id, linear.input_arity), linear, indexes })
        };
        let inputs = graph.leaves.iter().map(input).collect::<Option<_>>()?;
        let unread = graph.outputs.iter_mut().zip(above.demand()).filter(|(_, is_read)| !is_read);
        unread.for_each(|(output, _)| *output = Scalar::null());
        let join = DeltaJoin { classes: graph.take_classes(), graph, inputs };
        let paths = (0..join.inputs.len()).map(|start| join.path(start, above)).collect::<Option<_>>()?;
        Some(Plan::Own(DataflowOperator::DeltaJoin { paths }))
    }
}

/// How many scans a tree of inner joins has, if it has nothing else, and at most `most`.
fn count_scans(relation: &Relation, most: usize) -> Option<usize> {
    match relation.core() {
        Relation::Get { .. } => Some(1),
        join if is_inner_join(join) && most > 1 => {
            let count = join.children().map(|child| count_scans(child, most - 1)).sum::<Option<usize>>()?;
            (count <= most).then_some(count)
        }
        _ => None,
    }
}

impl DeltaJoin<'_> {
    fn path(&self, start: usize, above: &Linear) -> Option<DeltaPath> {
        let mut progress = Progress {
            places: vec![None; self.graph.owners.len()],
            joined: vec![false; self.inputs.len()],
            pending: self.graph.predicates.clone(),
        };
        let index = self.inputs[start].indexes.iter().min_by_key(|index| index.can_fail())?;
        let linear = self.add_input(&mut progress, Linear::identity(0), start, index, above);
        let mut path = DeltaPath { index: index.id, linear, steps: Vec::new() };
        while progress.joined.contains(&false) {
            let lookups = (0..self.inputs.len()).filter(|&input| !progress.joined[input]).flat_map(|input| {
                let progress = &progress;
                let keyed = move |index| Some((input, index, self.key(progress, input, index)?));
                self.inputs[input].indexes.iter().filter_map(keyed)
            });
            // A unique index cannot multiply the rows, and a filtered input lessens them.
            let (input, index, key) = lookups.min_by_key(|&(input, index, _)| {
                (!self.is_unique(input, index), self.inputs[input].linear.filters.is_empty())
            })?;
            let previous = path.steps.last_mut().map_or(&mut path.linear, |step| &mut step.linear);
            let strict = key.iter().filter(|(_, class)| !class.matches_nulls).map(|(part, _)| part.value.clone());
            *previous = previous.clone().filter(strict.map(Scalar::is_not_null).collect()).tidy();
            let so_far = Linear::identity(previous.output_arity());
            let key = key.into_iter().map(|(part, _)| part).collect();
            let linear = self.add_input(&mut progress, so_far, input, index, above);
            path.steps.push(DeltaStep { input, index: index.id, key, linear });
        }
        Some(path)
    }

    fn is_unique(&self, input: usize, index: &IndexShape) -> bool {
        self.inputs[input].facts.is_unique_by(index.key.iter().map(|part| &part.value))
    }

    /// The key with which the row so far looks into `index`, if it has one, and no other equality is left to filter by.
    fn key(&self, progress: &Progress, input: usize, index: &IndexShape) -> Option<Vec<(SortKey, &Class)>> {
        let mut known = Vec::new();
        for class in &self.classes {
            let Some(place) = class.columns.iter().find_map(|&column| progress.places[column]) else { continue };
            for column in class.columns.iter().filter(|&&column| self.graph.owners[column] == input) {
                let value = self.inputs[input].linear.source_of(&Scalar::Column(column - self.graph.starts[input]))?;
                known.push((value, place, class));
            }
        }
        let uses_all = known.iter().all(|(value, ..)| index.key.iter().any(|part| part.value == *value));
        let part = |part: &SortKey| {
            let &(_, place, class) = known.iter().find(|(value, ..)| *value == part.value)?;
            Some((SortKey { value: Scalar::Column(place), order: part.order }, class))
        };
        (uses_all || self.is_unique(input, index)).then(|| index.key.iter().map(part).collect())?
    }

    /// The step that follows the row so far with a row of `index`: it applies the predicates that can now be, and keeps
    /// the columns that are still needed. After the last input, that is the join's result.
    fn add_input(
        &self,
        progress: &mut Progress,
        so_far: Linear,
        input: usize,
        index: &IndexShape,
        above: &Linear,
    ) -> Linear {
        let (owners, width) = (&self.graph.owners, so_far.output_arity());
        let own = self.inputs[input].linear.clone().widened(index.arity);
        (0..own.output_arity()).for_each(|at| progress.places[self.graph.starts[input] + at] = Some(width + at));
        progress.joined[input] = true;
        let is_last = !progress.joined.contains(&false);
        let is_ready =
            |test: &mut Scalar| is_last || !(test.can_fail() || test.reads(|at| !progress.joined[owners[at]]));
        let mut filters: Vec<_> = progress.pending.extract_if(.., is_ready).collect();
        let mut needed = columns_of(progress.pending.iter().chain(&self.graph.outputs));
        for class in &self.classes {
            let mut present: Vec<_> =
                class.columns.iter().copied().filter(|&at| progress.places[at].is_some()).collect();
            present.sort_by_key(|&column| progress.places[column]);
            let new = present.iter().skip(1).filter(|&&column| owners[column] == input);
            filters.extend(new.map(|&column| class.equate(present[0], column)));
            needed.extend(present.first().filter(|_| class.columns.iter().any(|&at| !progress.joined[owners[at]])));
        }
        let placed = |scalar: Scalar| scalar.renumbered(|column| progress.places[column].unwrap_or_default());
        let linear = so_far.beside(own).filter(filters.into_iter().map(placed).collect());
        if is_last {
            let (start, outputs) = (linear.output_arity(), self.graph.outputs.iter().cloned().map(placed));
            let (mut maps, mut columns) = (Vec::new(), Vec::new());
            for output in outputs {
                columns.push(output.as_column().unwrap_or(start + maps.len()));
                maps.extend(output.as_column().is_none().then_some(output));
            }
            return linear.map(maps).project(&columns).then(above.clone());
        }
        let mut kept = Vec::new();
        for (column, place) in progress.places.iter_mut().enumerate() {
            *place = place.filter(|_| needed.contains(&column)).map(|old| {
                kept.push(old);
                kept.len() - 1
            });
        }
        linear.project(&kept).tidy()
    }
}

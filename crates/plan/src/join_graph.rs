//! A tree of inner joins as what it says and no more: some inputs, predicates over them, and the columns computed.

use freshet_expr::Scalar;

use crate::scalars::{Equality, ScalarExt, column_range};
use crate::{JoinKind, Relation};

/// Bounds the work on a tall stack of views that each compute from the one below.
const MOST_NESTED_MAPS: usize = 6;

/// Its expressions read the columns of all the leaves, side by side.
#[derive(Default)]
pub(crate) struct JoinGraph<'r> {
    pub leaves: Vec<&'r Relation>,
    /// For each column, the leaf that it belongs to.
    pub owners: Vec<usize>,
    /// For each leaf, its first column.
    pub starts: Vec<usize>,
    pub predicates: Vec<Scalar>,
    pub outputs: Vec<Scalar>,
}

/// Columns that the predicates make equal.
pub(crate) struct Class {
    pub columns: Vec<usize>,
    /// Whether they may all be NULL.
    pub matches_nulls: bool,
}

pub(crate) fn is_inner_join(relation: &Relation) -> bool {
    matches!(relation, Relation::Join { kind: JoinKind::Inner, .. })
}

impl<'r> JoinGraph<'r> {
    pub fn new(relation: &'r Relation) -> Self {
        let mut graph = Self::default();
        graph.outputs = graph.add(relation, MOST_NESTED_MAPS);
        graph
    }

    /// Adds a relation, looking through at most `maps` levels of `Map`, and returns its columns.
    fn add(&mut self, relation: &'r Relation, maps: usize) -> Vec<Scalar> {
        let (leaves, columns, predicates) = (self.leaves.len(), self.owners.len(), self.predicates.len());
        self.dissolve(relation, maps).unwrap_or_else(|| {
            self.leaves.truncate(leaves);
            self.starts.truncate(leaves);
            self.owners.truncate(columns);
            self.predicates.truncate(predicates);
            self.leaves.push(relation);
            self.starts.push(columns);
            self.owners.resize(columns + relation.arity(), leaves);
            column_range(columns..self.owners.len())
        })
    }

    /// Adds the parts of an operator, unless it has to be a leaf. A `Map` that can fail is taken apart even above a
    /// leaf, so that it is evaluated only for the rows that survive the joins.
    fn dissolve(&mut self, relation: &'r Relation, maps: usize) -> Option<Vec<Scalar>> {
        let (outputs, predicates) = match relation {
            Relation::Join { left, right, kind: JoinKind::Inner, on } => {
                let mut outputs = self.add(left, maps);
                outputs.extend(self.add(right, maps));
                (outputs, on)
            }
            Relation::Filter { input, predicates } if is_inner_join(input.core()) => {
                (self.add(input, maps), predicates)
            }
            Relation::Project { input, columns } => {
                let inputs = self.add(input, maps);
                return Some(columns.iter().map(|&column| inputs[column].clone()).collect());
            }
            Relation::Map { input, scalars } if is_inner_join(input.core()) || scalars.iter().any(Scalar::can_fail) => {
                let mut outputs = self.add(input, maps.checked_sub(1)?);
                for scalar in scalars {
                    outputs.push(scalar.substituted(&outputs).filter(|scalar| !scalar.is_volatile())?);
                }
                return Some(outputs);
            }
            _ => return None,
        };
        for predicate in predicates {
            self.predicates.push(predicate.substituted(&outputs)?);
        }
        Some(outputs)
    }

    /// Takes the equalities between columns out of the predicates.
    pub fn take_classes(&mut self) -> Vec<Class> {
        let mut parents: Vec<_> = (0..self.owners.len()).collect();
        let root = |parents: &mut [usize], mut column: usize| {
            while parents[column] != column {
                parents[column] = parents[parents[column]];
                column = parents[column];
            }
            column
        };
        let mut never_null = Vec::new();
        self.predicates.retain(|predicate| {
            let Some((left, right, matches_nulls)) = Equality::columns(predicate).filter(|(a, b, _)| a != b) else {
                return true;
            };
            let (left_root, right_root) = (root(&mut parents, left), root(&mut parents, right));
            parents[left_root.max(right_root)] = left_root.min(right_root);
            never_null.extend((!matches_nulls).then_some(left));
            false
        });
        let mut classes: Vec<_> = parents.iter().map(|_| Class { columns: Vec::new(), matches_nulls: true }).collect();
        for column in 0..parents.len() {
            classes[root(&mut parents, column)].columns.push(column);
        }
        for column in never_null {
            classes[root(&mut parents, column)].matches_nulls = false;
        }
        classes.retain(|class| class.columns.len() > 1);
        classes
    }
}

impl Class {
    pub fn equate(&self, left: usize, right: usize) -> Scalar {
        let (left, right) = (Scalar::Column(left), Scalar::Column(right));
        Equality { left, right, matches_nulls: self.matches_nulls }.into_predicate()
    }
}

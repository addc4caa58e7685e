//! What every pass shares: the catalog, the target, and the names and facts of local relations.

use std::collections::HashMap;

use crate::facts::Facts;
use crate::{LocalId, Objects, Relation, Target};

pub(crate) struct Planner<'o> {
    pub objects: &'o dyn Objects,
    pub target: Target,
    /// Valid for a `Let` that the current walk has passed, since passes change the columns of its value.
    pub locals: HashMap<LocalId, Facts>,
    next_local: u32,
}

impl<'o> Planner<'o> {
    pub fn new(objects: &'o dyn Objects, target: Target) -> Self {
        Self { objects, target, locals: HashMap::new(), next_local: 0 }
    }

    pub fn fresh_local(&mut self) -> LocalId {
        self.next_local += 1;
        LocalId(self.next_local - 1)
    }

    /// Records the facts of `value`, for the uses of `id`.
    pub fn define(&mut self, id: LocalId, value: &Relation) {
        let facts = self.facts(value);
        self.locals.insert(id, facts);
    }

    /// Rewrites each child of `relation`. The body of a `Let` can ask for the facts of its value.
    pub fn descend(&mut self, relation: &mut Relation, mut rewrite: impl FnMut(&mut Self, &mut Relation)) {
        if let Relation::Let { id, value, body } = relation {
            rewrite(self, value);
            self.define(*id, value);
            rewrite(self, body);
        } else {
            relation.children_mut().for_each(|child| rewrite(self, child));
        }
    }

    /// Rewrites every operator, children first, knowing the facts of its children. A rewrite keeps the operator's
    /// rows and columns, and so its facts.
    pub fn rewrite_with_facts(
        &mut self,
        relation: &mut Relation,
        rewrite: &impl Fn(&Self, &mut Relation, &[Facts]),
    ) -> Facts {
        let defines = if let Relation::Let { id, .. } = relation { Some(*id) } else { None };
        let mut inputs = Vec::new();
        for child in relation.children_mut() {
            let facts = self.rewrite_with_facts(child, rewrite);
            self.remember_value(defines, &inputs, &facts);
            inputs.push(facts);
        }
        let facts = Facts::derive(self, relation, &inputs);
        rewrite(self, relation, &inputs);
        facts
    }

    pub fn facts(&mut self, relation: &Relation) -> Facts {
        let defines = if let Relation::Let { id, .. } = relation { Some(*id) } else { None };
        let mut inputs = Vec::new();
        for child in relation.children() {
            let facts = self.facts(child);
            self.remember_value(defines, &inputs, &facts);
            inputs.push(facts);
        }
        Facts::derive(self, relation, &inputs)
    }

    /// The first child of a `Let` is its value.
    fn remember_value(&mut self, defines: Option<LocalId>, earlier: &[Facts], child: &Facts) {
        if let (Some(id), []) = (defines, earlier) {
            self.locals.insert(id, child.clone());
        }
    }
}

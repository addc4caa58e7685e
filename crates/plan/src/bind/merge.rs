//! MERGE: each row of the source, with the rows of the target that it matches, and the first clause that fits them.

use freshet_expr::Scalar;
use freshet_sql::ast::{self, MergeAction};
use freshet_value::{Datum, Result, Type};

use super::Binder;
use super::clause::Clause;
use super::variable::{Origin, Variable};
use super::write::Target;
use crate::{Action, ColumnDefault, Write};

impl Binder<'_> {
    pub(super) fn merge(&mut self, merge: &ast::Merge) -> Result<Write> {
        let target = self.target(&merge.table, "merge into")?;
        let mut rows = self.bind_from(std::slice::from_ref(&merge.source))?;
        let of_source = self.level.ranges.len();
        let (mut stored, old) = self.add_target(&target, merge.table.alias.as_ref())?;
        self.check_range_names(0, of_source)?;
        let on = self.conjuncts(Some(&merge.on), Clause::JOIN, "JOIN/ON")?;
        let [matched, chosen] =
            [Type::Bool, Type::Int4].map(|ty| self.variables.add(Origin::Column, ty, self.depth(), 0));
        stored.map(matched, Scalar::boolean(true));
        old.iter().for_each(|column| self.variables[*column].nullable = true);
        self.left_join(&mut rows, stored, on);

        let defaults = target.shape.table.iter().flat_map(|rules| &rules.defaults);
        let flags = defaults.filter(|default| matches!(default, ColumnDefault::Serial { .. })).count();
        let (mut actions, mut choices, mut new) = (Vec::new(), Vec::new(), vec![Vec::new(); old.len() + flags]);
        self.level.clause = Clause::MERGE;
        for clause in &merge.clauses {
            let unseen = self.level.ranges.split_off(if clause.is_matched { of_source + 1 } else { of_source });
            let mut fits = if clause.is_matched { matched.scalar().is_not_null() } else { matched.scalar().is_null() };
            if let Some(condition) = &clause.condition {
                fits = Scalar::Case(vec![(fits, self.boolean(condition, "WHEN")?)], Box::new(Scalar::boolean(false)));
            }
            let action = self.merge_action(&target, &old, &clause.action)?;
            self.level.ranges.extend(unseen);
            let number = Scalar::literal(Datum::Int(actions.len() as i64));
            choices.push((fits, if action.is_some() { number.clone() } else { Scalar::null() }));
            if let Some((action, values)) = action {
                let is_chosen = Scalar::is_not_distinct(chosen.scalar(), number);
                new.iter_mut().zip(values).for_each(|(cases, value)| cases.push((is_chosen.clone(), value)));
                actions.push(action);
            }
        }
        let first_of = |cases: Vec<(Scalar, Scalar)>| match cases.is_empty() {
            true => Scalar::null(),
            false => Scalar::Case(cases, Box::new(Scalar::null())),
        };
        let mut choice = first_of(choices);
        rows.lower(&mut self.variables, &mut choice);
        rows.map(chosen, choice);
        rows.filter(&mut self.variables, vec![chosen.scalar().is_not_null()]);
        let outputs = old.iter().map(|it| it.scalar()).chain(new.into_iter().map(first_of)).chain([chosen.scalar()]);
        let changes_rows = actions.iter().any(|action| !matches!(action, Action::Insert { .. }));
        Ok(Write {
            rows: rows.select(&mut self.variables, outputs.collect()),
            replaced: (0..old.len()).filter(|_| changes_rows).collect(),
            table: target.shape,
            action: Action::Merge(actions),
            returning: Vec::new(),
            reads_table: true,
        })
    }

    /// With the new row. Nothing for DO NOTHING.
    fn merge_action(
        &mut self,
        target: &Target,
        old: &[Variable],
        action: &MergeAction,
    ) -> Result<Option<(Action, Vec<Scalar>)>> {
        Ok(Some(match action {
            MergeAction::Nothing => return Ok(None),
            MergeAction::Delete => (Action::Delete, Vec::new()),
            MergeAction::Update(assignments) => (Action::Update, self.assigned_row(target, old, assignments)?),
            MergeAction::Insert { columns, overriding, values } => {
                let row = self.one_inserted_row(target, (columns, *overriding), values)?;
                (Action::Insert { on_conflict: None }, row)
            }
        }))
    }
}

//! Makes a failing case small enough to read.

use std::collections::HashSet;
use std::fmt;

use super::choices::Chooser;
use super::history::History;
use super::query::Query;
use super::trial::step_sql;
use crate::support::Form;

/// How many candidates one pass may try.
const ATTEMPTS: usize = 200;

/// Each pass lists the cases that are one edit simpler. The history goes first, since it makes every attempt cheaper.
const PASSES: &[fn(&Case) -> Vec<Case>] = &[
    without_a_step,
    without_a_statement,
    with_a_simpler_query,
    without_a_statement,
    without_a_row,
    with_a_simpler_query,
];

#[derive(Clone)]
pub struct Case {
    pub history: History,
    pub query: Query,
    pub form: Form,
}

impl Case {
    /// The smallest case found that `still_fails`. A candidate that the oracle rejects must count as passing.
    pub fn shrink(mut self, mut still_fails: impl FnMut(&Self) -> bool) -> Self {
        for pass in PASSES {
            let mut tried = HashSet::new();
            loop {
                let size = self.to_string().len();
                let mut candidates: Vec<_> = pass(&self).into_iter().map(|case| (case.to_string(), case)).collect();
                candidates.retain(|(sql, _)| sql.len() < size);
                candidates.sort_by_key(|(sql, _)| sql.len());
                let smaller = candidates
                    .into_iter()
                    .find(|(sql, case)| tried.len() < ATTEMPTS && tried.insert(sql.clone()) && still_fails(case));
                let Some((_, smaller)) = smaller else { break };
                self = smaller;
            }
        }
        self
    }

    fn edited(&self, edit: impl FnOnce(&mut History)) -> Self {
        let mut copy = self.clone();
        edit(&mut copy.history);
        copy
    }

    /// The step and the position of every statement.
    fn places(&self) -> impl Iterator<Item = (usize, usize)> {
        let steps = self.history.steps.iter().enumerate();
        steps.flat_map(|(step, statements)| (0..statements.len()).map(move |position| (step, position)))
    }
}

fn without_a_step(case: &Case) -> Vec<Case> {
    let truncated = |step| case.edited(|history| history.steps.truncate(step));
    let removed = |step| case.edited(|history| drop(history.steps.remove(step)));
    (1..case.history.steps.len()).flat_map(|step| [truncated(step), removed(step)]).collect()
}

fn without_a_statement(case: &Case) -> Vec<Case> {
    case.places().map(|(step, position)| case.edited(|history| drop(history.steps[step].remove(position)))).collect()
}

fn without_a_row(case: &Case) -> Vec<Case> {
    let cases = case.places().flat_map(|(step, position)| {
        let rows = 0..case.history.steps[step][position].rows.len();
        rows.map(move |row| case.edited(|history| drop(history.steps[step][position].rows.remove(row))))
    });
    cases.collect()
}

fn with_a_simpler_query(case: &Case) -> Vec<Case> {
    let queries = case.query.choices.simplifications().into_iter();
    let queries = queries.map(|choices| Query::generate(Chooser::replay(choices), &case.history.tables));
    queries.map(|query| Case { query, history: case.history.clone(), form: case.form }).collect()
}

/// A script for psql.
impl fmt::Display for Case {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let (definition, select) = self.form.definition("v", self.query.arity, &self.query.sql);
        for (step, statements) in self.history.steps.iter().enumerate() {
            let definition = if step == 0 { &definition[..] } else { &[] };
            step_sql(step, statements).iter().chain(definition).try_for_each(|sql| writeln!(formatter, "{sql};"))?;
            writeln!(formatter, "{select}; -- step {step}")?;
        }
        Ok(())
    }
}
